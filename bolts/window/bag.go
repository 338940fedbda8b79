package window

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"strings"
	"unsafe"

	"github.com/downspout-go/downspout/tuple"
)

// A bag is an aggregate of no fixed size. It is kept as items in the tail of a window's value: a row adds
// an item, and two windows merge by joining their tails. The bag itself holds no window: it takes in
// the items of one at a time, and reduces them to fewer, or to a result. What comes out never depends on
// the order of the items. Values are kept as text, so that state outlasts a change of a field's type.
type bag interface {
	// observe appends the item for a value that is not null.
	observe(dst []byte, column *tuple.Column, row int, at moment) []byte
	reset()
	// absorb takes in an item, which it may borrow until the next reset.
	absorb(item []byte) error
	// compact emits items that say the same as those absorbed.
	compact(emit func(item []byte))
	result(column *tuple.Column, a *Aggregate) error
}

// A moment orders rows: by time, and then by their place in the source, since logs often have whole seconds.
type moment struct{ time, offset int64 }

// An edge is the first or last value. An item is the time and the offset, each a big-endian uint64 with
// the sign bit flipped so that items sort as bytes, and then the value as text.
type edge struct {
	sign      int // of a comparison with a better item
	best      []byte
	converter tuple.Converter
}

func (*edge) observe(dst []byte, column *tuple.Column, row int, at moment) []byte {
	dst = binary.BigEndian.AppendUint64(dst, uint64(at.time)^1<<63)
	return column.AppendText(binary.BigEndian.AppendUint64(dst, uint64(at.offset)^1<<63), row)
}

func (e *edge) reset() { e.best = nil }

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
	return e.converter.Parse(column, e.best[16:])
}

// A census counts each value, for distinct and top. It is exact, because the sketches for top-k depend on
// the order of their input. An item is a count as a uvarint, and then the value as text.
type census struct {
	places    map[string]int
	values    []frequency
	item      []byte
	converter tuple.Converter
}

type frequency struct {
	text  string
	count uint64
}

// fewValues are searched in turn, which is quicker than a map that must be cleared for each window.
const fewValues = 8

func (*census) observe(dst []byte, column *tuple.Column, row int, _ moment) []byte {
	return column.AppendText(append(dst, 1), row)
}

func (c *census) reset() {
	if len(c.values) > 1024 {
		c.places, c.values = nil, nil // Clearing would cost its full size from now on.
	}
	clear(c.places)
	c.values = c.values[:0]
}

func (c *census) absorb(item []byte) error {
	count, size := binary.Uvarint(item)
	text := unsafe.String(unsafe.SliceData(item[size:]), len(item)-size)
	if i := c.find(text); i >= 0 {
		c.values[i].count += count
		return nil
	}
	c.values = append(c.values, frequency{text, count})
	if len(c.values) > fewValues {
		if c.places == nil {
			c.places = map[string]int{}
		}
		for i := len(c.places); i < len(c.values); i++ {
			c.places[c.values[i].text] = i
		}
	}
	return nil
}

func (c *census) find(text string) int {
	if len(c.values) <= fewValues {
		return slices.IndexFunc(c.values, func(f frequency) bool { return f.text == text })
	}
	if i, found := c.places[text]; found {
		return i
	}
	return -1
}

func (c *census) compact(emit func([]byte)) {
	for _, value := range c.values {
		c.item = append(binary.AppendUvarint(c.item[:0], value.count), value.text...)
		emit(c.item)
	}
}

func (c *census) result(column *tuple.Column, a *Aggregate) error {
	if a.Function == "distinct" {
		column.AppendInt(int64(len(c.values)))
		return nil
	}
	slices.SortFunc(c.values, func(a, b frequency) int {
		if a.count != b.count {
			return cmp.Compare(b.count, a.count)
		}
		return strings.Compare(a.text, b.text)
	})
	defer column.EndList()
	for _, value := range c.values[:min(cmp.Or(a.K, 10), len(c.values))] {
		c.item = append(c.item[:0], value.text...)
		if err := c.converter.Parse(column.Items(), c.item); err != nil {
			return err
		}
	}
	return nil
}
