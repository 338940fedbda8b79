package tuple

import (
	"fmt"
	"net/netip"
	"time"
)

// Value returns the value in row as nil, a string, int64, uint64, float64, bool, time.Time or netip.Addr,
// or a []any of these. JSON is a string. It allocates, so it is for the edges of a program.
func (c *Column) Value(row int) any {
	if c.IsNull(row) {
		return nil
	}
	switch c.field.Type {
	case String, JSON:
		return string(c.Bytes(row))
	case Int:
		return c.Ints()[row]
	case Uint:
		return c.words[row]
	case Float:
		return c.Floats()[row]
	case Bool:
		return c.Bool(row)
	case Time:
		return c.Time(row)
	case IP:
		return c.Addr(row)
	default:
		from, to := c.Span(row)
		items := make([]any, 0, to-from)
		for i := from; i < to; i++ {
			items = append(items, c.items.Value(i))
		}
		return items
	}
}

// Append adds a Go value to dst, converted to its type. It takes what [Column.Value] returns, any other
// number, string or bool, named or not, and slices of these. A time.Duration is a number of seconds. A map from
// strings to any, string, int, int64, float64 or bool is a JSON object.
func (v *Converter) Append(dst *Column, value any) error {
	switch value := value.(type) {
	case nil:
		dst.AppendNull()
		return nil
	case string:
		if dst.field.Type == String {
			dst.AppendString(value)
			return nil
		}
		return v.through(dst, String, func(c *Column) { c.AppendString(value) })
	case []byte:
		return v.through(dst, String, func(c *Column) { c.AppendBytes(value) })
	case int:
		return v.through(dst, Int, func(c *Column) { c.AppendInt(int64(value)) })
	case int32:
		return v.Append(dst, int(value))
	case int64:
		return v.through(dst, Int, func(c *Column) { c.AppendInt(value) })
	case uint32:
		return v.Append(dst, uint64(value))
	case uint64:
		return v.through(dst, Uint, func(c *Column) { c.AppendUint(value) })
	case float32:
		return v.Append(dst, float64(value))
	case float64:
		return v.through(dst, Float, func(c *Column) { c.AppendFloat(value) })
	case bool:
		return v.through(dst, Bool, func(c *Column) { c.AppendBool(value) })
	case time.Time:
		nanos, err := unixNanos(value)
		if err != nil {
			return err
		}
		return v.through(dst, Time, func(c *Column) { c.AppendInt(nanos) })
	case netip.Addr:
		if !value.IsValid() {
			return v.Append(dst, nil)
		}
		return v.through(dst, IP, func(c *Column) { c.AppendAddr(value) })
	case []string: // Calling Append with an item would make every caller's values escape to the heap.
		return appendList(dst, len(value), func(i int) error { return v.Parse(dst.items, []byte(value[i])) })
	case []any:
		return appendList(dst, len(value), func(i int) error { return v.Append(dst.items, value[i]) })
	default:
		return v.appendOther(dst, value)
	}
}

// through writes one value of type t, straight to dst if that is its type.
func (v *Converter) through(dst *Column, t Type, write func(*Column)) error {
	if dst.field.Type == t {
		write(dst)
		return nil
	}
	if v.scratch[t] == nil {
		v.scratch[t] = NewColumn(Field{Type: t})
	}
	scratch := v.scratch[t]
	scratch.Truncate(0)
	write(scratch)
	return v.Convert(dst, scratch, 0)
}

// appendList adds a list of n items, or nothing if one of them fails.
func appendList(dst *Column, n int, appendItem func(i int) error) error {
	if dst.items == nil {
		return fmt.Errorf("a list is not a %s", dst.field.Type)
	}
	for i := range n {
		if err := appendItem(i); err != nil {
			dst.Truncate(dst.Len())
			return err
		}
	}
	dst.EndList()
	return nil
}
