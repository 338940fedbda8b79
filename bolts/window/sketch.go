package window

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/DataDog/sketches-go/ddsketch"
	"github.com/axiomhq/hyperloglog"
	"github.com/zeebo/xxh3"

	"github.com/downspout-go/downspout/tuple"
)

// Both sketches keep what they are given until there is too much of it, so small windows are exact and
// cheap. An item is a run of little-endian 64-bit words, or, if its length is odd, a sketch in its
// library's own encoding followed by one or two bytes of padding, the last of which says how many.
const (
	exactHashes = 2048 // as large as the sketch
	exactValues = 128
)

func isSketch(item []byte) bool { return len(item)%2 == 1 }

func pad(sketch []byte) []byte {
	if len(sketch)%2 == 0 {
		return append(sketch, 1)
	}
	return append(sketch, 2, 2)
}

func unpad(item []byte) []byte { return item[:len(item)-int(item[len(item)-1])] }

// A cardinality estimates the number of distinct values. Its words are the XXH3 hashes of their text, and
// its sketch is a HyperLogLog of 2^14 registers. The library's sparse form is not used: when it gives that
// up depends on the order of the input.
type cardinality struct {
	hashes []uint64
	sketch *hyperloglog.Sketch
	item   []byte
}

func (*cardinality) observe(dst []byte, column *tuple.Column, row int, _ moment) []byte {
	text := column.AppendText(dst, row)
	return binary.LittleEndian.AppendUint64(text[:len(dst)], xxh3.Hash(text[len(dst):]))
}

func (c *cardinality) reset() { c.hashes, c.sketch = c.hashes[:0], nil }

func (c *cardinality) size() int { return 8*cap(c.hashes) + cap(c.item) }

func (c *cardinality) absorb(item []byte) error {
	if !isSketch(item) {
		for ; len(item) > 0; item = item[8:] {
			c.hashes = append(c.hashes, binary.LittleEndian.Uint64(item))
		}
		return nil
	}
	other := c.sketch
	c.sketch = new(hyperloglog.Sketch)
	if err := c.sketch.UnmarshalBinary(bytes.Clone(unpad(item))); err != nil { // It keeps its argument.
		return err
	}
	return c.sketch.Merge(other)
}

func (c *cardinality) settle() {
	if c.sketch == nil {
		slices.Sort(c.hashes)
		if c.hashes = slices.Compact(c.hashes); len(c.hashes) <= exactHashes {
			return
		}
		c.sketch = hyperloglog.NewNoSparse()
	}
	for _, hash := range c.hashes {
		c.sketch.InsertHash(hash)
	}
	c.hashes = c.hashes[:0]
}

func (c *cardinality) compact(emit func([]byte)) {
	c.settle()
	c.item = c.item[:0]
	if c.sketch != nil {
		c.item, _ = c.sketch.AppendBinary(c.item) // Only the sparse form can fail.
		c.item = pad(c.item)
	}
	for _, hash := range c.hashes {
		c.item = binary.LittleEndian.AppendUint64(c.item, hash)
	}
	emit(c.item)
}

func (c *cardinality) result(column *tuple.Column, _ *Aggregate) error {
	c.settle()
	if c.sketch == nil {
		column.AppendInt(int64(len(c.hashes)))
	} else {
		column.AppendInt(int64(c.sketch.Estimate()))
	}
	return nil
}

// A distribution gives quantiles. Its words are floats, and its sketch is a DDSketch with a logarithmic
// mapping of this relative accuracy, which is not encoded.
const accuracy = 0.01

type distribution struct {
	values   []float64
	sketch   *ddsketch.DDSketch
	sketched bool
	item     []byte
}

func newDistribution() *distribution {
	sketch, _ := ddsketch.LogUnboundedDenseDDSketch(accuracy) // Only a wrong accuracy fails.
	return &distribution{sketch: sketch}
}

func (*distribution) observe(dst []byte, column *tuple.Column, row int, _ moment) []byte {
	return binary.LittleEndian.AppendUint64(dst, math.Float64bits(numberAt(column, row).high))
}

func (d *distribution) reset() {
	d.values = d.values[:0]
	if d.sketched {
		d.sketch.Clear()
		d.sketched = false
	}
}

func (d *distribution) size() int { return 8*cap(d.values) + cap(d.item) }

func (d *distribution) absorb(item []byte) error {
	if isSketch(item) {
		d.sketched = true
		return d.sketch.DecodeAndMergeWith(unpad(item))
	}
	for ; len(item) > 0; item = item[8:] {
		d.values = append(d.values, math.Float64frombits(binary.LittleEndian.Uint64(item)))
	}
	return nil
}

func (d *distribution) settle() {
	if d.sketched = d.sketched || len(d.values) > exactValues; d.sketched {
		for _, value := range d.values {
			_ = d.sketch.Add(value) // It refuses only what a source has refused already.
		}
		d.values = d.values[:0]
	}
}

func (d *distribution) compact(emit func([]byte)) {
	d.settle()
	d.item = d.item[:0]
	if d.sketched {
		d.sketch.Encode(&d.item, true)
		d.item = pad(d.item)
	}
	for _, value := range d.values {
		d.item = binary.LittleEndian.AppendUint64(d.item, math.Float64bits(value))
	}
	emit(d.item)
}

// result takes the value of rank level×count, as ClickHouse's quantileExact does. The library's own rank
// would make the lower of two values their 99th percentile.
func (d *distribution) result(column *tuple.Column, a *Aggregate) error {
	d.settle()
	count := float64(len(d.values))
	if d.sketched {
		count = d.sketch.GetCount()
	}
	rank := min(math.Floor(a.Level*count), count-1)
	negatives := d.sketch.GetNegativeValueStore()
	below, zeros := negatives.TotalCount(), d.sketch.GetZeroCount()
	switch {
	case count == 0:
		column.AppendNull()
	case !d.sketched:
		slices.Sort(d.values)
		column.AppendFloat(d.values[int(rank)])
	case rank < below:
		column.AppendFloat(-d.sketch.Value(negatives.KeyAtRank(below - 1 - rank)))
	case rank < below+zeros:
		column.AppendFloat(0)
	default:
		column.AppendFloat(d.sketch.Value(d.sketch.GetPositiveValueStore().KeyAtRank(rank - below - zeros)))
	}
	return nil
}
