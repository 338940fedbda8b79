//go:build amd64 || arm64 || riscv64 || ppc64le || loong64

package tuple

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
)

// The saved form of a frame is its columns' memory, so it builds on little-endian machines only:
//
//	frame   fields:uvarint {name-length:uvarint name type:byte additive:byte} rows:uvarint {column}
//	column  nulls:uvarint {byte}, then by type: {uint64}, {16 bytes}, or
//	        first-start:uvarint {end:uint32} followed by the bytes or the column of items

var errNotAFrame = errors.New("not a valid saved frame")

// Encode appends to parts the saved form of the rows from up to to. The parts borrow the frame's
// memory; rows may be added to it meanwhile, but none removed.
func (f *Frame) Encode(parts [][]byte, from, to int) [][]byte {
	parts = append(parts, f.head(to-from))
	for _, column := range f.columns {
		parts = column.encode(parts, from, to)
	}
	return parts
}

func (f *Frame) head(rows int) []byte {
	head := binary.AppendUvarint(nil, uint64(len(f.columns)))
	for _, field := range f.schema.fields {
		head = append(binary.AppendUvarint(head, uint64(len(field.Name))), field.Name...)
		if head = append(head, byte(field.Type), 0); field.Additive {
			head[len(head)-1] = 1
		}
	}
	return binary.AppendUvarint(head, uint64(rows))
}

func (c *Column) nullsOf(from, to int) []byte {
	return cast[byte](c.nulls[min(from, len(c.nulls)):min(to, len(c.nulls))])
}

func (c *Column) encode(parts [][]byte, from, to int) [][]byte {
	nulls := c.nullsOf(from, to)
	parts = append(parts, binary.AppendUvarint(nil, uint64(len(nulls))), nulls)
	switch {
	case c.inWords():
		return append(parts, cast[byte](c.words[from:to]))
	case c.field.Type == IP:
		return append(parts, c.bytes[from*addrSize:to*addrSize])
	}
	first, last := c.start(from), c.start(to)
	parts = append(parts, binary.AppendUvarint(nil, uint64(first)), cast[byte](c.ends[from:to]))
	if c.items != nil {
		return c.items.encode(parts, int(first), int(last))
	}
	return append(parts, c.bytes[first:last])
}

// Decode returns the frame that Encode or EncodeCompact saved, with its own copy of the data. If the frame has the
// fields of like, which may be nil, it shares that schema.
func Decode(data []byte, like *Schema) (*Frame, error) {
	var d decoder
	d.rest, d.compact = bytes.CutPrefix(data, []byte(compactMark))
	var fields []Field
	for n := d.count(); n > 0 && !d.failed; n-- {
		name := string(d.take(d.count()))
		if flags := d.take(2); !d.failed {
			fields = append(fields, Field{Name: name, Type: Type(flags[0]), Additive: flags[1] != 0})
		}
	}
	schema := like
	if like == nil || !sameFields(like.fields, fields) {
		var err error
		if schema, err = NewSchema(fields...); err != nil {
			return nil, errNotAFrame
		}
	}
	frame, rows := schema.NewFrame(), d.count()
	for _, column := range frame.columns {
		d.column(column, rows)
	}
	if d.failed || len(d.rest) > 0 || len(fields) == 0 && rows > 1<<20 {
		return nil, errNotAFrame
	}
	frame.EndRows(slices.Repeat([]int32{NoParent}, rows))
	return frame, nil
}

// A decoder yields zeros once it has failed.
type decoder struct {
	rest    []byte
	compact bool
	failed  bool
}

func (d *decoder) count() int {
	value, size := binary.Uvarint(d.rest)
	if d.failed = d.failed || size <= 0 || value >= 1<<32; d.failed {
		return 0
	}
	d.rest = d.rest[size:]
	return int(value)
}

func (d *decoder) take(size int) []byte {
	if d.failed = d.failed || size > len(d.rest); d.failed {
		return nil
	}
	taken := d.rest[:size]
	d.rest = d.rest[size:]
	return taken
}

func (d *decoder) column(c *Column, rows int) {
	for _, null := range d.take(d.count()) {
		c.nulls = append(c.nulls, null != 0)
	}
	d.failed = d.failed || len(c.nulls) > rows
	switch {
	case c.inWords() && d.compact && c.field.Type != Float:
		d.differences(c, rows)
		return
	case c.inWords():
		for word := range slices.Chunk(d.take(8*rows), 8) {
			c.words = append(c.words, binary.LittleEndian.Uint64(word))
		}
		return
	case c.field.Type == IP:
		c.bytes = append(c.bytes, d.take(addrSize*rows)...)
		return
	case d.compact:
		d.lengths(c, rows)
	default:
		d.ends(c, rows)
	}
	last := int(c.start(len(c.ends)))
	if c.items != nil {
		d.column(c.items, last)
	} else {
		c.bytes = append(c.bytes, d.take(last)...)
	}
}

func (d *decoder) ends(c *Column, rows int) {
	first, last := uint32(d.count()), uint32(0)
	for word := range slices.Chunk(d.take(4*rows), 4) {
		end := binary.LittleEndian.Uint32(word) - first
		d.failed = d.failed || end < last
		c.ends, last = append(c.ends, end), end
	}
}
