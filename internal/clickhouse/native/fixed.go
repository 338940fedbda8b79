package native

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
	"unsafe"

	"github.com/downspout-go/downspout/tuple"
)

// Times are Unix nanoseconds.
const (
	second   = int64(time.Second)
	day      = 24 * int64(time.Hour)
	year1900 = -25567 * day
)

var errNullTime = errors.New("the time is missing, and the column is not Nullable")

type integer interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

// fixed holds values that are sent as they lie in memory: package tuple builds on little-endian machines only.
type fixed[T any] struct {
	data   []T
	encode func(dst []T, values *tuple.Column, reject Reject)
}

func newFixed[T any](field tuple.Type, encode func(dst []T, values *tuple.Column, reject Reject)) *Encoder {
	return &Encoder{Field: field, body: &fixed[T]{encode: encode}}
}

func (f *fixed[T]) Add(values *tuple.Column, reject Reject) {
	f.encode(extend(&f.data, values.Len()), values, reject)
}

func (f *fixed[T]) Reset()          { f.data = f.data[:0] }
func (f *fixed[T]) write(w *Writer) { w.bytes(memory(f.data)) }

// extend lengthens a slice by n items, and returns them. They may hold old values.
func extend[T any](items *[]T, n int) []T {
	had := len(*items)
	*items = slices.Grow(*items, n)[:had+n]
	return (*items)[had:]
}

func memory[T any](items []T) []byte {
	var item T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(items))), len(items)*int(unsafe.Sizeof(item)))
}

func outOfRange(values *tuple.Column, row int, columnType string) error {
	return fmt.Errorf("%s is out of range for %s", values.AppendText(nil, row), columnType)
}

// words takes 64-bit numbers as they are.
func words(field tuple.Type) *Encoder {
	encoder := newFixed(field, func(dst []uint64, values *tuple.Column, _ Reject) { copy(dst, values.Uints()) })
	encoder.takesAll = true
	return encoder
}

// integers needs a field that is signed if T is, so that a value fits if it survives the round trip.
func integers[T integer](name string, field tuple.Type) *Encoder {
	return newFixed(field, func(dst []T, values *tuple.Column, reject Reject) {
		for row, word := range values.Uints() {
			if dst[row] = T(word); uint64(T(word)) != word {
				reject(row, outOfRange(values, row, name))
			}
		}
	})
}

// encodeFloats keeps as many of a Float32's leading bits as T has.
func encodeFloats[T uint16 | uint32](dst []T, values *tuple.Column, reject Reject) {
	for row, value := range values.Floats() {
		narrow := float32(value)
		dst[row] = T(math.Float32bits(narrow) >> (32 - 8*unsafe.Sizeof(dst[0])))
		if (narrow > math.MaxFloat32 || narrow < -math.MaxFloat32) && !math.IsInf(value, 0) {
			reject(row, outOfRange(values, row, "Float32"))
		}
	}
}

// times counts whole units since the epoch, from first to last.
func times[T integer](name string, unit, first, last int64, nullsFilled bool) *Encoder {
	return newFixed(tuple.Time, func(dst []T, values *tuple.Column, reject Reject) {
		var previous, count int64 // Neighbours mostly share their time, and dividing is slow.
		for row, nanos := range values.Ints() {
			if nanos != previous {
				if previous, count = nanos, nanos/unit; nanos%unit < 0 {
					count--
				}
			}
			if dst[row] = T(count); count < first || count > last {
				reject(row, outOfRange(values, row, name))
			}
		}
		for row, null := range values.Nulls() {
			if null && !nullsFilled {
				reject(row, errNullTime)
			}
		}
	})
}

func encodeIPv4(dst []uint32, values *tuple.Column, reject Reject) {
	addrs := values.Addrs()
	for row := range addrs {
		high, low := binary.BigEndian.Uint64(addrs[row][:8]), binary.BigEndian.Uint64(addrs[row][8:])
		if dst[row] = uint32(low); (high != 0 || low>>32 != 0xffff) && !values.IsNull(row) {
			reject(row, fmt.Errorf("%s is not an IPv4 address; an IPv6 column takes both kinds", values.Addr(row)))
		}
	}
}
