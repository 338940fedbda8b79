package tuple

import (
	"encoding/binary"
	"slices"
)

// The compact form of a frame is for compressing. It differs from the plain one in its numbers, which are varints:
// the length of each value in place of its end, and a whole number's difference from the one before.
//
// It starts with a zero that is spelt in two bytes, which the plain form's count of fields never is.
const compactMark = "\x80\x00"

// EncodeCompact returns a function that appends the compact form of the rows from up to to, which Decode reads.
// The function borrows the frame's memory as the parts of Encode do, and may be called from another goroutine.
func (f *Frame) EncodeCompact(from, to int) func(dst []byte) []byte {
	head := f.head(to - from)
	columns := make([]*Column, len(f.columns))
	for i, column := range f.columns {
		columns[i] = column.asItStands()
	}
	return func(dst []byte) []byte {
		dst = append(dst, compactMark...)
		dst = append(dst, head...)
		for _, column := range columns {
			dst = column.appendCompact(dst, from, to)
		}
		return dst
	}
}

// asItStands returns a column that shares c's values, and does not see those that are added later.
func (c *Column) asItStands() *Column {
	if c == nil {
		return nil
	}
	still := *c
	still.items = c.items.asItStands()
	return &still
}

func (c *Column) appendCompact(dst []byte, from, to int) []byte {
	nulls := c.nullsOf(from, to)
	dst = binary.AppendUvarint(dst, uint64(len(nulls)))
	dst = append(dst, nulls...)
	switch {
	case c.field.Type == Float:
		return append(dst, cast[byte](c.words[from:to])...)
	case c.field.Type == IP:
		return append(dst, c.bytes[from*addrSize:to*addrSize]...)
	case c.inWords():
		var previous int64
		for _, value := range c.Ints()[from:to] {
			dst = binary.AppendVarint(dst, value-previous)
			previous = value
		}
		return dst
	}
	first, last := c.start(from), c.start(to)
	start := first
	for _, end := range c.ends[from:to] {
		dst = binary.AppendUvarint(dst, uint64(end-start))
		start = end
	}
	if c.items != nil {
		return c.items.appendCompact(dst, int(first), int(last))
	}
	return append(dst, c.bytes[first:last]...)
}

// differences reads the words of a column in the compact form.
func (d *decoder) differences(c *Column, rows int) {
	c.words = slices.Grow(c.words, min(rows, len(d.rest)))
	var value int64
	for range rows {
		difference, size := binary.Varint(d.rest)
		if size <= 0 {
			d.failed = true
			return
		}
		d.rest = d.rest[size:]
		value += difference
		c.AppendInt(value)
	}
}

// lengths reads the ends of a column in the compact form.
func (d *decoder) lengths(c *Column, rows int) {
	var end uint32
	for row := 0; row < rows && !d.failed; row++ {
		next := end + uint32(d.count())
		d.failed = d.failed || next < end
		end = next
		c.ends = append(c.ends, end)
	}
}
