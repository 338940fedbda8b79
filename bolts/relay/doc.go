// Package relay helps to write a bolt that passes tuples on with a few fields changed, whatever other
// fields they have. It copies whole columns, and only those that something downstream uses.
//
// A bolt has three steps, which the example shows:
//
//   - Needs asks for what is wanted downstream, [Without] the fields that the bolt makes, and with those
//     that it reads.
//   - Declare builds a [Layout]: it looks up the fields to read, and makes, renames or drops others.
//   - Open gives each task a [Relay], which fills the new columns of each frame and sends its rows on.
//
// The packages bolts/filter and bolts/split are built this way, and are short enough to copy. A copy of
// filter needs a condition of its own, written in Go, since the expression language is not public.
package relay
