package window

import (
	"math"

	"github.com/downspout-go/downspout/bolts/internal/keyed"
	"github.com/downspout-go/downspout/topology"
)

// knownKey is the part of the record that gives a key its empty windows. The record is due when the key's
// next window ends, and its value is the end of the last one that had tuples.
const knownKey = math.MaxInt64 - 1

// A periodic kind has windows at known times, whether or not there are tuples for them.
type periodic interface {
	// bounds returns the start of the window that ends at a time, and the end of the next window.
	bounds(end int64) (start, nextEnd int64)
	// hasTuples reports whether the key has a window that ends at a time and is yet to be emitted.
	hasTuples(key keyed.Key, end int64) bool
}

// remember notes that a record's key has had a window with tuples.
func (w *windows) remember(kind periodic, r keyed.Ref, end int64) {
	if w.emptyFor == 0 {
		return
	}
	var value [8]byte
	putInt(value[:], end)
	_, nextEnd := kind.bounds(end)
	key := w.table.KeyOf(r).In(knownKey)
	known := w.table.First(key)
	if known == 0 {
		w.table.Add(key, nextEnd, value[:])
		return
	}
	w.table.Truncate(known, 0)
	w.table.SetDue(w.table.Append(known, value[:]), nextEnd)
}

// emitEmpty deals with a knownKey record that is due.
func (w *windows) emitEmpty(kind periodic, known keyed.Ref, out topology.Output) {
	end := w.table.Due(known)
	start, nextEnd := kind.bounds(end)
	if !kind.hasTuples(w.table.KeyOf(known), end) {
		if end-readInt(w.table.Value(known)) > w.emptyFor || start > w.inputEnd {
			w.table.Remove(known)
			return
		}
		w.emit(heading{w.table.KeyBytes(known), start, end, start, w.status}, w.blank, out)
	}
	w.table.SetDue(known, nextEnd)
}
