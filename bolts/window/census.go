package window

import (
	"cmp"
	"encoding/binary"
	"hash/maphash"
	"slices"
	"strings"
	"unsafe"

	"github.com/downspout-go/downspout/tuple"
)

// A census counts each value, for distinct and top. It is exact, because the sketches for top-k depend on
// the order of their input. An item is a count as a uvarint, or else the sum of a weight as a number, and
// then the value as text.
type census struct {
	weight *source // nil if values are counted
	values []frequency
	// slots is a hash table of the places in values, each plus one. It takes a fifth of the memory of a map,
	// and emptying it costs only what the last window used.
	slots     []uint32
	best      []frequency
	item      []byte
	converter tuple.Converter
}

type frequency struct {
	text   string
	amount number
}

// fewValues are searched in turn, without the hash table.
const fewValues = 8

var censusSeed = maphash.MakeSeed()

func (c *census) observe(dst []byte, column *tuple.Column, row int, _ moment) []byte {
	switch {
	case c.weight == nil:
		dst = append(dst, 1)
	case c.weight.lacks(row):
		return dst
	default:
		dst = numberAt(c.weight.column, row).appendBytes(dst)
	}
	return column.AppendText(dst, row)
}

func (c *census) reset() {
	// The texts are borrowed, and would keep a record's memory alive after it has moved.
	clear(c.values)
	clear(c.best[:cap(c.best)])
	c.values, c.slots, c.best = c.values[:0], c.slots[:0], c.best[:0]
}

func (c *census) size() int {
	return (cap(c.values)+cap(c.best))*int(unsafe.Sizeof(frequency{})) + 4*cap(c.slots) + cap(c.item)
}

func (c *census) absorb(item []byte) error {
	var amount number
	if c.weight == nil {
		count, size := binary.Uvarint(item)
		amount, item = number{high: float64(count)}, item[size:]
	} else {
		amount, item = readNumber(item), item[numberSize:]
	}
	found := c.find(unsafe.String(unsafe.SliceData(item), len(item)))
	found.amount = found.amount.plus(amount)
	return nil
}

// find adds the text if it is new.
func (c *census) find(text string) *frequency {
	if len(c.values) < fewValues {
		if i := slices.IndexFunc(c.values, func(f frequency) bool { return f.text == text }); i >= 0 {
			return &c.values[i]
		}
		c.values = append(c.values, frequency{text: text})
		return &c.values[len(c.values)-1]
	}
	if 2*len(c.values) >= len(c.slots) {
		c.rehash(max(2*len(c.slots), 8*fewValues))
	}
	slot := c.slot(text)
	if *slot == 0 {
		c.values = append(c.values, frequency{text: text})
		*slot = uint32(len(c.values))
	}
	return &c.values[*slot-1]
}

// slot returns where the text is, or where it would go.
func (c *census) slot(text string) *uint32 {
	mask := uint64(len(c.slots) - 1)
	for i := maphash.String(censusSeed, text) & mask; ; i = (i + 1) & mask {
		if place := c.slots[i]; place == 0 || c.values[place-1].text == text {
			return &c.slots[i]
		}
	}
}

func (c *census) rehash(size int) {
	c.slots = slices.Grow(c.slots[:0], size)[:size]
	clear(c.slots)
	for i, value := range c.values {
		*c.slot(value.text) = uint32(i + 1)
	}
}

func (c *census) compact(emit func([]byte)) {
	for _, value := range c.values {
		if c.weight == nil {
			c.item = binary.AppendUvarint(c.item[:0], uint64(value.amount.high))
		} else {
			c.item = value.amount.appendBytes(c.item[:0])
		}
		c.item = append(c.item, value.text...)
		emit(c.item)
	}
}

// topCounts stands for a function in the result that holds the option counts.
const topCounts = "top counts"

func (c *census) result(column *tuple.Column, a *Aggregate) (err error) {
	if a.Function == "distinct" {
		column.AppendInt(int64(len(c.values)))
		return nil
	}
	defer column.EndList()
	for _, value := range c.top(cmp.Or(a.K, 10)) {
		if a.Function == topCounts {
			err = value.amount.appendTo(column.Items())
		} else {
			c.item = append(c.item[:0], value.text...)
			err = c.converter.Parse(column.Items(), c.item)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// top returns the k values with the largest amounts. It sorts only those that may be among them.
func (c *census) top(k int) []frequency {
	c.best = c.best[:0]
	trimmed := false
	for _, value := range c.values {
		if trimmed && byRank(value, c.best[k-1]) > 0 {
			continue
		}
		c.best = append(c.best, value)
		if len(c.best)/2 >= k {
			slices.SortFunc(c.best, byRank)
			c.best = c.best[:k]
			trimmed = true
		}
	}
	slices.SortFunc(c.best, byRank)
	return c.best[:min(k, len(c.best))]
}

func byRank(a, b frequency) int {
	switch {
	case b.amount.less(a.amount):
		return -1
	case a.amount.less(b.amount):
		return 1
	}
	return strings.Compare(a.text, b.text)
}
