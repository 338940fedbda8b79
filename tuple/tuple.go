package tuple

import (
	"fmt"
	"net/netip"
	"time"
)

// A Tuple is a view of one row of a frame, valid as long as the frame is. What its methods return is
// safe to keep.
//
// A null reads as the zero value. Asking for a field that does not exist, or for a value that cannot be
// converted to the method's type, panics; in a bolt that makes the tuple a dead letter.
type Tuple struct {
	frame *Frame
	row   int
}

// Frame returns the frame that holds the tuple, for borrowing from its columns.
func (t Tuple) Frame() *Frame { return t.frame }

// Row returns the tuple's row in its frame.
func (t Tuple) Row() int { return t.row }

// Origin returns the spout's tuple that this one was made from, if it is known.
func (t Tuple) Origin() (Tuple, bool) {
	if t.frame.isSpouts() {
		return t, true
	}
	parent := int(t.frame.parents[t.row])
	return Tuple{t.frame.origin, parent}, t.frame.origin != nil && parent != NoParent
}

// Clone returns a copy that outlives the frame.
func (t Tuple) Clone() Tuple {
	frame := t.frame.schema.allocate() // A recycled frame would pin a whole frame's buffers.
	frame.AppendRange(t.frame, t.row, t.row+1)
	return Tuple{frame: frame}
}

// IsNull reports whether the field is null.
func (t Tuple) IsNull(field string) bool { return t.column(field).IsNull(t.row) }

// String returns the field as text.
func (t Tuple) String(field string) string { return string(t.text(field)) }

// text is apart so that String is inlined, and a short string that is not kept needs no allocation.
func (t Tuple) text(field string) []byte {
	column, row := t.as(field, String)
	return column.Bytes(row)
}

// Int returns the field as an integer.
func (t Tuple) Int(field string) int64 {
	column, row := t.as(field, Int)
	return column.Ints()[row]
}

// Uint returns the field as an unsigned integer.
func (t Tuple) Uint(field string) uint64 {
	column, row := t.as(field, Uint)
	return column.Uints()[row]
}

// Float returns the field as a floating-point number.
func (t Tuple) Float(field string) float64 {
	column, row := t.as(field, Float)
	return column.Floats()[row]
}

// Bool returns the field as a truth value.
func (t Tuple) Bool(field string) bool {
	column, row := t.as(field, Bool)
	return column.Bool(row)
}

// Time returns the field as a time in UTC.
func (t Tuple) Time(field string) time.Time {
	if column, row := t.as(field, Time); !column.IsNull(row) {
		return column.Time(row)
	}
	return time.Time{}
}

// Addr returns the field as an IP address.
func (t Tuple) Addr(field string) netip.Addr {
	if column, row := t.as(field, IP); !column.IsNull(row) {
		return column.Addr(row)
	}
	return netip.Addr{}
}

// Value returns the field as [Column.Value] does.
func (t Tuple) Value(field string) any { return t.column(field).Value(t.row) }

func (t Tuple) column(field string) *Column {
	// Comparing a few names is quicker than hashing one.
	if columns := t.frame.columns; len(columns) <= 16 {
		for _, column := range columns {
			if column.field.Name == field {
				return column
			}
		}
	}
	i, err := t.frame.schema.Lookup(field)
	if err != nil {
		panic(err)
	}
	return t.frame.columns[i]
}

// as returns where the field's value is held as the wanted type.
func (t Tuple) as(field string, wanted Type) (*Column, int) {
	column := t.column(field)
	if column.field.Type == wanted {
		return column, t.row
	}
	converted := NewColumn(Field{Name: field, Type: wanted})
	if err := new(Converter).Convert(converted, column, t.row); err != nil {
		panic(fmt.Errorf("field %q: %w", field, err))
	}
	return converted, 0
}
