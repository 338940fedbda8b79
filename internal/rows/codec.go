package rows

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"net/netip"
	"reflect"
	"time"
	"unsafe"

	"github.com/downspout-go/downspout/tuple"
)

// A codec moves the Go values of one type out of, and into, columns of its own type. It is chosen once, by
// reflection, and then works on the value's memory. A named type uses the codec of the type beneath it.
type codec struct {
	column tuple.Type
	read   func(src *tuple.Column, row int, value unsafe.Pointer) error
	write  func(dst *tuple.Column, value unsafe.Pointer) error
}

// A family is the codecs of a type T, of *T, whose nil is a null, and of []T.
type family struct{ plain, pointer, slice codec }

var familyOfType = map[reflect.Type]family{
	reflect.TypeFor[time.Time]():       newFamily(tuple.Time, readTime, writeTime),
	reflect.TypeFor[time.Duration]():   newFamily(tuple.Float, readDuration, writeDuration),
	reflect.TypeFor[netip.Addr]():      newFamily(tuple.IP, readAddr, writeAddr),
	reflect.TypeFor[[]byte]():          newFamily(tuple.String, readBytes, writeBytes),
	reflect.TypeFor[json.RawMessage](): newFamily(tuple.JSON, readBytes, writeJSON),
}

var familyOfKind = map[reflect.Kind]family{
	reflect.String: newFamily(tuple.String, readString, writeString),
	reflect.Bool:   newFamily(tuple.Bool, readBool, writeBool),

	reflect.Int: signed[int](), reflect.Int8: signed[int8](), reflect.Int16: signed[int16](),
	reflect.Int32: signed[int32](), reflect.Int64: signed[int64](),

	reflect.Uint: unsigned[uint](), reflect.Uint8: unsigned[uint8](), reflect.Uint16: unsigned[uint16](),
	reflect.Uint32: unsigned[uint32](), reflect.Uint64: unsigned[uint64](),

	reflect.Float32: floating[float32](), reflect.Float64: floating[float64](),
}

func familyOf(t reflect.Type) (family, bool) {
	if found, known := familyOfType[t]; known {
		return found, true
	}
	found, known := familyOfKind[t.Kind()]
	return found, known
}

func codecOf(t reflect.Type) (codec, error) {
	if found, known := familyOf(t); known {
		return found.plain, nil
	}
	switch t.Kind() {
	case reflect.Pointer:
		if found, known := familyOf(t.Elem()); known {
			return found.pointer, nil
		}
	case reflect.Slice:
		if found, known := familyOf(t.Elem()); known {
			return found.slice, nil
		}
	case reflect.Map, reflect.Struct, reflect.Array:
	default:
		return codec{}, fmt.Errorf("a Go %s cannot be a field's value", t)
	}
	return jsonCodec(t), nil
}

func newFamily[T any](column tuple.Type, read func(*tuple.Column, int) (T, error), write func(*tuple.Column, T) error) family {
	plain := codec{
		column: column,
		read: func(src *tuple.Column, row int, value unsafe.Pointer) (err error) {
			*(*T)(value), err = read(src, row)
			return err
		},
		write: func(dst *tuple.Column, value unsafe.Pointer) error { return write(dst, *(*T)(value)) },
	}
	return family{plain: plain, pointer: pointerTo[T](plain), slice: sliceOf[T](plain)}
}

func pointerTo[T any](plain codec) codec {
	return codec{
		column: plain.column,
		read: func(src *tuple.Column, row int, value unsafe.Pointer) error {
			target := new(T)
			*(**T)(value) = target
			return plain.read(src, row, unsafe.Pointer(target))
		},
		write: func(dst *tuple.Column, value unsafe.Pointer) error {
			target := *(**T)(value)
			if target == nil {
				dst.AppendNull()
				return nil
			}
			return plain.write(dst, unsafe.Pointer(target))
		},
	}
}

func sliceOf[T any](plain codec) codec {
	return codec{
		column: tuple.ListOf(plain.column),
		read: func(src *tuple.Column, row int, value unsafe.Pointer) error {
			from, to := src.Span(row)
			items := make([]T, to-from)
			*(*[]T)(value) = items
			for i := range items {
				if src.Items().IsNull(from + i) {
					continue
				}
				if err := plain.read(src.Items(), from+i, unsafe.Pointer(&items[i])); err != nil {
					return err
				}
			}
			return nil
		},
		write: func(dst *tuple.Column, value unsafe.Pointer) error {
			items := *(*[]T)(value)
			for i := range items {
				if err := plain.write(dst.Items(), unsafe.Pointer(&items[i])); err != nil {
					return err
				}
			}
			dst.EndList()
			return nil
		},
	}
}

// jsonCodec is for maps and nested structs. It is the only codec that reflects on each value.
func jsonCodec(t reflect.Type) codec {
	return codec{
		column: tuple.JSON,
		read: func(src *tuple.Column, row int, value unsafe.Pointer) error {
			return json.Unmarshal(src.Bytes(row), reflect.NewAt(t, value).Interface())
		},
		write: func(dst *tuple.Column, value unsafe.Pointer) error {
			text, err := json.Marshal(reflect.NewAt(t, value).Interface())
			if err != nil {
				return err
			}
			if string(text) == "null" {
				dst.AppendNull()
			} else {
				dst.AppendBytes(text)
			}
			return nil
		},
	}
}

func signed[T int | int8 | int16 | int32 | int64]() family {
	read := func(src *tuple.Column, row int) (T, error) { return narrowed[T](src.Ints()[row]) }
	return newFamily(tuple.Int, read, func(dst *tuple.Column, value T) error {
		dst.AppendInt(int64(value))
		return nil
	})
}

func unsigned[T uint | uint8 | uint16 | uint32 | uint64]() family {
	read := func(src *tuple.Column, row int) (T, error) { return narrowed[T](src.Uints()[row]) }
	return newFamily(tuple.Uint, read, func(dst *tuple.Column, value T) error {
		dst.AppendUint(uint64(value))
		return nil
	})
}

type integer interface {
	int | int8 | int16 | int32 | int64 | uint | uint8 | uint16 | uint32 | uint64
}

func narrowed[To, From integer](value From) (To, error) {
	if From(To(value)) != value {
		return 0, fmt.Errorf("%d does not fit in a Go %T", value, To(0))
	}
	return To(value), nil
}

func floating[T float32 | float64]() family {
	read := func(src *tuple.Column, row int) (T, error) {
		value := src.Floats()[row]
		if math.IsInf(float64(T(value)), 0) && !math.IsInf(value, 0) {
			return 0, fmt.Errorf("%g does not fit in a Go %T", value, T(0))
		}
		return T(value), nil
	}
	return newFamily(tuple.Float, read, func(dst *tuple.Column, value T) error {
		dst.AppendFloat(float64(value))
		return nil
	})
}

func readString(src *tuple.Column, row int) (string, error)   { return string(src.Bytes(row)), nil }
func readBytes(src *tuple.Column, row int) ([]byte, error)    { return bytes.Clone(src.Bytes(row)), nil }
func readBool(src *tuple.Column, row int) (bool, error)       { return src.Bool(row), nil }
func readTime(src *tuple.Column, row int) (time.Time, error)  { return src.Time(row), nil }
func readAddr(src *tuple.Column, row int) (netip.Addr, error) { return src.Addr(row), nil }

// A duration is a number of seconds, as request_time is.
func readDuration(src *tuple.Column, row int) (time.Duration, error) {
	seconds := src.Floats()[row]
	nanoseconds := math.Round(seconds * float64(time.Second))
	if math.IsNaN(seconds) || math.Abs(nanoseconds) >= math.MaxInt64 {
		return 0, fmt.Errorf("%g seconds do not fit in a Go time.Duration", seconds)
	}
	return time.Duration(nanoseconds), nil
}

func writeDuration(dst *tuple.Column, value time.Duration) error {
	dst.AppendFloat(value.Seconds())
	return nil
}

func writeString(dst *tuple.Column, value string) error {
	dst.AppendString(value)
	return nil
}

func writeBytes(dst *tuple.Column, value []byte) error {
	dst.AppendBytes(value)
	return nil
}

func writeJSON(dst *tuple.Column, value []byte) error { return new(tuple.Converter).Parse(dst, value) }

func writeBool(dst *tuple.Column, value bool) error {
	dst.AppendBool(value)
	return nil
}

func writeTime(dst *tuple.Column, value time.Time) error {
	switch nanoseconds := value.UnixNano(); {
	case value.IsZero():
		dst.AppendNull()
	case time.Unix(0, nanoseconds).Equal(value):
		dst.AppendInt(nanoseconds)
	default:
		return fmt.Errorf("%s is not in the years 1678 to 2261", value.Format(time.RFC3339))
	}
	return nil
}

func writeAddr(dst *tuple.Column, value netip.Addr) error {
	if value.IsValid() {
		dst.AppendAddr(value)
	} else {
		dst.AppendNull()
	}
	return nil
}
