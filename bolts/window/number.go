package window

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/downspout-go/downspout/tuple"
)

// A number is the sum of two floats, the second within the rounding error of the first. Its 106 bits
// hold any integer or time exactly, whatever the field's type, and make a sum independent of its order.
type number struct{ high, low float64 }

func numberAt(column *tuple.Column, row int) number {
	word := column.Uints()[row]
	switch t := column.Type(); {
	case t == tuple.Float:
		return number{high: math.Float64frombits(word)}
	case word < 1<<53:
		return number{high: float64(int64(word))}
	case t == tuple.Uint:
		return twoSum(float64(word>>32<<32), float64(uint32(word)))
	default:
		return twoSum(float64(int64(word>>32<<32)), float64(uint32(word)))
	}
}

// twoSum is Knuth's: low is exactly what rounding took from high.
func twoSum(a, b float64) number {
	sum := a + b
	if math.IsInf(sum, 0) {
		return number{high: sum}
	}
	ofB := sum - a
	return number{sum, (a - (sum - ofB)) + (b - ofB)}
}

func (n number) plus(m number) number {
	sum := twoSum(n.high, m.high)
	return twoSum(sum.high, sum.low+n.low+m.low)
}

func (n number) less(m number) bool { return n.high < m.high || n.high == m.high && n.low < m.low }

func (n number) appendTo(column *tuple.Column) error {
	if column.Type() == tuple.Float {
		column.AppendFloat(n.high)
		return nil
	}
	least, end := number{high: -(1 << 63)}, number{high: 1 << 63}
	if column.Type() == tuple.Uint {
		least, end = number{}, number{high: 1 << 64}
	}
	if n.less(least) || !n.less(end) || n.high != math.Trunc(n.high) {
		return fmt.Errorf("%g does not fit the type %s", n.high, column.Type())
	}
	// The upper half goes apart, since high may have been rounded up to just past the range.
	upper := math.Floor(n.high / (1 << 32))
	column.AppendInt(int64(upper)<<32 + int64(n.high-upper*(1<<32)) + int64(n.low))
	return nil
}

// numberSize is the length of a saved number.
const numberSize = 16

func (n number) appendBytes(dst []byte) []byte {
	dst = append(dst, make([]byte, numberSize)...)
	n.put(dst[len(dst)-numberSize:])
	return dst
}

func readNumber(b []byte) number {
	return number{math.Float64frombits(binary.LittleEndian.Uint64(b)), math.Float64frombits(binary.LittleEndian.Uint64(b[8:]))}
}

func (n number) put(b []byte) {
	binary.LittleEndian.PutUint64(b, math.Float64bits(n.high))
	binary.LittleEndian.PutUint64(b[8:], math.Float64bits(n.low))
}

func readInt(b []byte) int64   { return int64(binary.LittleEndian.Uint64(b)) }
func putInt(b []byte, v int64) { binary.LittleEndian.PutUint64(b, uint64(v)) }
