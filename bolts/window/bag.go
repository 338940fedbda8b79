package window

import (
	"bytes"
	"encoding/binary"
	"slices"
	"unsafe"

	"github.com/downspout-go/downspout/tuple"
)

// A bag is an aggregate of no fixed size. It is kept as items in the tail of a window's value: a row adds
// an item, and two windows merge by joining their tails. The bag itself holds no window: it takes in
// the items of one at a time, and reduces them to fewer, or to a result. What comes out never depends on
// the order of the items. Values are kept as text, so that state outlasts a change of a field's type.
type bag interface {
	// observe appends the item for a value that is not null, or nothing if the row does not count.
	observe(dst []byte, column *tuple.Column, row int, at moment) []byte
	reset()
	// size returns the bytes that the bag keeps for reuse.
	size() int
	// absorb takes in an item, which it may borrow until the next reset.
	absorb(item []byte) error
	// compact emits items that say the same as those absorbed.
	compact(emit func(item []byte))
	result(column *tuple.Column, a *Aggregate) error
}

// A moment orders rows: by time, and then by their place in the source, since logs often have whole seconds.
type moment struct{ time, offset int64 }

const momentSize = 16

// The signs of an edge: how the best item so far compares with a better one.
const (
	keepsFirst = 1
	keepsLast  = -1
)

// An edge is the first or last value. An item is the time and the offset, each a big-endian uint64 with
// the sign bit flipped so that items sort as bytes, and then the value as text.
type edge struct {
	sign      int
	best      []byte
	converter tuple.Converter
}

func (*edge) observe(dst []byte, column *tuple.Column, row int, at moment) []byte {
	dst = binary.BigEndian.AppendUint64(dst, uint64(at.time)^1<<63)
	return column.AppendText(binary.BigEndian.AppendUint64(dst, uint64(at.offset)^1<<63), row)
}

func (e *edge) reset() { e.best = nil }

func (*edge) size() int { return 0 }

func (e *edge) absorb(item []byte) error {
	if e.best == nil || bytes.Compare(e.best, item) == e.sign {
		e.best = item
	}
	return nil
}

func (e *edge) compact(emit func([]byte)) {
	if e.best != nil {
		emit(e.best)
	}
}

func (e *edge) result(column *tuple.Column, _ *Aggregate) error {
	if e.best == nil {
		column.AppendNull()
		return nil
	}
	return e.converter.Parse(column, e.best[momentSize:])
}

// A sequence is the first or last few values, in order of time. Its items are those of an edge.
type sequence struct {
	edge
	limit int
	items [][]byte
}

func (s *sequence) reset() {
	clear(s.items)
	s.items = s.items[:0]
}

func (s *sequence) size() int { return cap(s.items) * int(unsafe.Sizeof(s.best)) }

func (s *sequence) absorb(item []byte) error {
	s.items = append(s.items, item)
	if len(s.items)/2 > s.limit {
		s.settle()
	}
	return nil
}

// settle sorts the items, and drops those beyond the limit.
func (s *sequence) settle() {
	slices.SortFunc(s.items, bytes.Compare)
	switch excess := len(s.items) - s.limit; {
	case excess <= 0:
	case s.sign == keepsFirst:
		s.items = slices.Delete(s.items, s.limit, len(s.items))
	default:
		s.items = slices.Delete(s.items, 0, excess)
	}
}

func (s *sequence) compact(emit func([]byte)) {
	s.settle()
	for _, item := range s.items {
		emit(item)
	}
}

func (s *sequence) result(column *tuple.Column, _ *Aggregate) error {
	s.settle()
	defer column.EndList()
	for _, item := range s.items {
		if err := s.converter.Parse(column.Items(), item[momentSize:]); err != nil {
			return err
		}
	}
	return nil
}
