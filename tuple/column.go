package tuple

import (
	"math"
	"net/netip"
	"slices"
	"time"
	"unsafe"
)

const addrSize = 16

// A Column holds one field's values for the rows of a frame. A null reads as its type's zero.
//
// Read and append with the methods of the column's type only. Slices that a column returns are borrowed:
// they must not be changed, and last as long as the frame does.
type Column struct {
	words []uint64 // Int, Uint, Float, Bool and Time
	bytes []byte   // String and JSON end to end; IP at 16 bytes each
	ends  []uint32 // where each row ends in bytes or items
	nulls []bool   // stops at the last null, so that most columns have none
	items *Column
	field Field
}

// NewColumn returns an empty column that belongs to no frame.
func NewColumn(field Field) *Column {
	column := &Column{field: field}
	if field.Type.IsList() {
		column.items = NewColumn(Field{Name: field.Name, Type: field.Type.Item(), Zone: field.Zone})
	}
	return column
}

// Field returns the field that the column holds.
func (c *Column) Field() Field { return c.field }

// Type returns the type of the column's values.
func (c *Column) Type() Type { return c.field.Type }

// Len returns the number of values.
func (c *Column) Len() int {
	if c.field.Type == IP {
		return len(c.bytes) / addrSize
	}
	return len(c.words) + len(c.ends)
}

func (c *Column) inWords() bool { return c.field.Type >= Int && c.field.Type <= Time }

// IsNull reports whether the value in row is null.
func (c *Column) IsNull(row int) bool { return row < len(c.nulls) && c.nulls[row] }

// Nulls returns which rows are null. Rows past its end are not.
func (c *Column) Nulls() []bool { return c.nulls }

// Ints returns the values of an Int column, or those of a Time column as Unix nanoseconds.
func (c *Column) Ints() []int64 { return cast[int64](c.words) }

// Uints returns the values of a Uint column, or those of a Bool column as 0 and 1.
func (c *Column) Uints() []uint64 { return c.words }

// Floats returns the values of a Float column.
func (c *Column) Floats() []float64 { return cast[float64](c.words) }

// Addrs returns the values of an IP column, with IPv4 addresses mapped into IPv6.
func (c *Column) Addrs() [][addrSize]byte { return cast[[addrSize]byte](c.bytes) }

// Strings returns the values of a String or JSON column end to end, and where each of them ends.
func (c *Column) Strings() (joined []byte, ends []uint32) { return c.bytes, c.ends }

// Bytes returns the value in row of a String or JSON column.
func (c *Column) Bytes(row int) []byte {
	end := c.ends[row]
	return c.bytes[c.start(row):end:end]
}

// Bool returns the value in row of a Bool column.
func (c *Column) Bool(row int) bool { return c.words[row] != 0 }

// Time returns the value in row of a Time column, in UTC.
func (c *Column) Time(row int) time.Time { return time.Unix(0, int64(c.words[row])).UTC() }

// Addr returns the value in row of an IP column.
func (c *Column) Addr(row int) netip.Addr { return netip.AddrFrom16(c.Addrs()[row]).Unmap() }

// Items returns the column that holds the items of all of a list column's rows.
func (c *Column) Items() *Column { return c.items }

// Span returns which of a list column's Items belong to row.
func (c *Column) Span(row int) (from, to int) { return int(c.start(row)), int(c.ends[row]) }

func (c *Column) start(row int) uint32 {
	if row == 0 {
		return 0
	}
	return c.ends[row-1]
}

// AppendInt adds a value to an Int column, or Unix nanoseconds to a Time column.
func (c *Column) AppendInt(v int64) { c.words = append(c.words, uint64(v)) }

// AppendUint adds a value to a Uint column.
func (c *Column) AppendUint(v uint64) { c.words = append(c.words, v) }

// AppendFloat adds a value to a Float column.
func (c *Column) AppendFloat(v float64) { c.words = append(c.words, math.Float64bits(v)) }

// AppendBool adds a value to a Bool column.
func (c *Column) AppendBool(v bool) {
	var word uint64
	if v {
		word = 1
	}
	c.words = append(c.words, word)
}

// AppendAddr adds a value to an IP column.
func (c *Column) AppendAddr(v netip.Addr) {
	mapped := v.As16()
	c.bytes = append(c.bytes, mapped[:]...)
}

// AppendBytes adds a copy of v to a String or JSON column.
func (c *Column) AppendBytes(v []byte) {
	c.bytes = append(c.bytes, v...)
	c.ends = append(c.ends, uint32(len(c.bytes)))
}

// AppendString adds a value to a String or JSON column.
func (c *Column) AppendString(v string) { c.AppendBytes(unsafe.Slice(unsafe.StringData(v), len(v))) }

// EndList adds a value to a list column: the Items appended since its last value.
func (c *Column) EndList() { c.ends = append(c.ends, uint32(c.items.Len())) }

// AppendNull adds a null to a column of any type.
func (c *Column) AppendNull() {
	c.markNull(c.Len())
	switch {
	case c.inWords():
		c.words = append(c.words, 0)
	case c.field.Type == IP:
		c.bytes = append(c.bytes, make([]byte, addrSize)...)
	default:
		c.ends = append(c.ends, c.start(len(c.ends)))
	}
}

func (c *Column) markNull(row int) {
	c.padNulls(row)
	c.nulls = append(c.nulls, true)
}

func (c *Column) padNulls(rows int) {
	if missing := rows - len(c.nulls); missing > 0 {
		c.nulls = append(c.nulls, make([]bool, missing)...)
	}
}

// AppendRange adds the rows from up to to of src, which has the same type.
func (c *Column) AppendRange(src *Column, from, to int) {
	if from < len(src.nulls) {
		c.padNulls(c.Len())
		c.nulls = append(c.nulls, src.nulls[from:min(to, len(src.nulls))]...)
	}
	switch {
	case c.inWords():
		c.words = append(c.words, src.words[from:to]...)
	case c.field.Type == IP:
		c.bytes = append(c.bytes, src.bytes[from*addrSize:to*addrSize]...)
	default:
		first, last := src.start(from), src.start(to)
		shift, had := c.start(len(c.ends))-first, len(c.ends)
		c.ends = append(c.ends, src.ends[from:to]...)
		for i := had; i < len(c.ends); i++ {
			c.ends[i] += shift
		}
		if c.items != nil {
			c.items.AppendRange(src.items, int(first), int(last))
		} else {
			c.bytes = append(c.bytes, src.bytes[first:last]...)
		}
	}
}

// AppendRows adds the listed rows of src, which has the same type.
func (c *Column) AppendRows(src *Column, rows []int32) {
	if !c.inWords() && c.field.Type != String {
		for _, row := range rows {
			c.AppendRange(src, int(row), int(row)+1)
		}
		return
	}
	if had := c.Len(); len(src.nulls) > 0 {
		for i, row := range rows {
			if src.IsNull(int(row)) {
				c.markNull(had + i)
			}
		}
	}
	if c.inWords() {
		c.words = slices.Grow(c.words, len(rows))
		for _, row := range rows {
			c.words = append(c.words, src.words[row])
		}
		return
	}
	for _, row := range rows {
		c.AppendBytes(src.Bytes(int(row)))
	}
}

// Truncate keeps at most the first rows values.
func (c *Column) Truncate(rows int) {
	rows = min(rows, c.Len())
	c.nulls = c.nulls[:min(rows, len(c.nulls))]
	switch {
	case c.inWords():
		c.words = c.words[:rows]
	case c.field.Type == IP:
		c.bytes = c.bytes[:rows*addrSize]
	case c.items != nil:
		c.ends = c.ends[:rows]
		c.items.Truncate(int(c.start(rows)))
	default:
		c.ends = c.ends[:rows]
		c.bytes = c.bytes[:c.start(rows)]
	}
}

// Size returns the bytes of the values in the rows from up to to.
func (c *Column) Size(from, to int) int {
	switch {
	case c.inWords():
		return 8 * (to - from)
	case c.field.Type == IP:
		return addrSize * (to - from)
	case c.items != nil:
		return 4*(to-from) + c.items.Size(int(c.start(from)), int(c.start(to)))
	default:
		return 4*(to-from) + int(c.start(to)-c.start(from))
	}
}

func (c *Column) footprint() int {
	if c == nil {
		return 0
	}
	return int(unsafe.Sizeof(*c)) + 8*cap(c.words) + cap(c.bytes) + 4*cap(c.ends) + cap(c.nulls) + c.items.footprint()
}

// cast views a slice's memory as another pointer-free type.
func cast[To, From any](s []From) []To {
	var from From
	var to To
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(s))), uintptr(len(s))*unsafe.Sizeof(from)/unsafe.Sizeof(to))
}
