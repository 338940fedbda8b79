package deadletter

import (
	"slices"
	"time"

	"github.com/downspout-go/downspout/tuple"
)

// rawRepeated is how much of a message goes into each of its letters after the first. One message may have
// made thousands of tuples.
const rawRepeated = 1 << 10

// A Quoter gives one task's letters the messages that their tuples were made from. The zero Quoter is ready.
type Quoter struct{ last messageID }

// A messageID tells a spout's tuple from those before it, though their frame is recycled.
type messageID struct {
	origin   tuple.Tuple
	received time.Time
	offset   int64
}

// Quote sets the letter's Raw and Offset, if the rejected tuple comes from a message.
//
// If remakes says that the message would give this tuple again, the letter keeps all of the message, so that a
// replay can start from it.
func (q *Quoter) Quote(letter *Letter, rejected tuple.Tuple, remakes func(message *tuple.Frame) bool) {
	origin, known := rejected.Origin()
	if !known {
		return
	}
	if offset := origin.Frame().Named(tuple.OffsetField); offset != nil && offset.Type() == tuple.Int {
		letter.Offset = offset.Ints()[origin.Row()]
	}
	whole := rawText(origin)
	received, _ := origin.Frame().Received()
	id := messageID{origin, received, letter.Offset}
	isRepeat := id == q.last
	// A bolt that splits a message rejects the one line, which is the more useful text.
	raw := rawText(rejected)
	if raw == nil {
		raw = whole
		if isRepeat {
			raw = raw[:min(len(raw), rawRepeated)]
		}
		q.last = id
	}
	letter.Raw = string(raw)
	if !isRepeat && letter.Raw == string(whole) && !hasSibling(rejected) && remakes(origin.Frame()) {
		letter.message = encodeMessage(origin)
	}
}

// hasSibling reports whether the row beside a tuple was made from the same message.
func hasSibling(t tuple.Tuple) bool {
	origin, _ := t.Origin()
	return slices.ContainsFunc([]int{t.Row() - 1, t.Row() + 1}, func(row int) bool {
		if row < 0 || row >= t.Frame().Len() {
			return false
		}
		other, known := t.Frame().Tuple(row).Origin()
		return known && other == origin
	})
}

// rawText borrows a tuple's message, or returns nil.
func rawText(t tuple.Tuple) []byte {
	switch raw := t.Frame().Named(tuple.RawField); {
	case raw == nil || raw.IsNull(t.Row()):
		return nil
	case raw.Type() == tuple.String:
		return raw.Bytes(t.Row())
	default:
		return raw.AppendText(nil, t.Row())
	}
}
