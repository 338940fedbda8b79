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

func readNumber(b []byte) number {
	return number{math.Float64frombits(binary.LittleEndian.Uint64(b)), math.Float64frombits(binary.LittleEndian.Uint64(b[8:]))}
}

func (n number) put(b []byte) {
	binary.LittleEndian.PutUint64(b, math.Float64bits(n.high))
	binary.LittleEndian.PutUint64(b[8:], math.Float64bits(n.low))
}

func readInt(b []byte) int64   { return int64(binary.LittleEndian.Uint64(b)) }
func putInt(b []byte, v int64) { binary.LittleEndian.PutUint64(b, uint64(v)) }

// A tally is an aggregate of fixed size, kept in the head of a window's value: a count, and then a number
// unless the count is all.
type tally struct {
	kind   tallyKind
	source *source // nil when tuples are counted
	at     int
}

type tallyKind string

const (
	counting tallyKind = "count"
	summing  tallyKind = "sum"
	least    tallyKind = "min"
	greatest tallyKind = "max"
)

func (t *tally) size() int {
	if t.kind == counting {
		return 8
	}
	return 24
}

func (t *tally) observe(head []byte, row int) {
	switch {
	case t.source != nil && t.source.column.IsNull(row):
	case t.kind == counting:
		putInt(head[t.at:], readInt(head[t.at:])+1)
	default:
		t.add(head[t.at:], 1, numberAt(t.source.column, row))
	}
}

func (t *tally) merge(head, other []byte) {
	switch count := readInt(other[t.at:]); {
	case t.kind == counting:
		putInt(head[t.at:], readInt(head[t.at:])+count)
	case count > 0:
		t.add(head[t.at:], count, readNumber(other[t.at+8:]))
	}
}

func (t *tally) add(state []byte, count int64, n number) {
	had, old := readInt(state), readNumber(state[8:])
	putInt(state, had+count)
	switch {
	case t.kind == summing:
		old.plus(n).put(state[8:])
	case had == 0, t.kind == least && n.less(old), t.kind == greatest && old.less(n):
		n.put(state[8:])
	}
}

func (t *tally) result(column *tuple.Column, head []byte, function string) error {
	switch count := readInt(head[t.at:]); {
	case t.kind == counting:
		column.AppendInt(count)
	case count == 0:
		column.AppendNull()
	case function == "avg":
		column.AppendFloat(readNumber(head[t.at+8:]).high / float64(count))
	default:
		return readNumber(head[t.at+8:]).appendTo(column)
	}
	return nil
}
