package window

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/bolts/internal/keyed"
	"github.com/downspout-go/downspout/tuple"
)

// A summary works out a bolt's aggregates. What it keeps of a window is a record's value:
//
//	value   [first-time last-time tuples] {tally} {item}
//	tally   count [high low]
//	item    bag:uvarint length:uvarint bytes
//
// Times and counts are little-endian int64s, and high and low are float64s. Tumbling windows lack the part
// in brackets, their span. Tallies and bags are numbered as in the layout, where aggregates that need the
// same one share it. All before the items is the head.
type summary struct {
	head    int
	sources []*source
	tallies []tally
	bags    []sourcedBag
	results []result
	layout  string

	offsets *tuple.Column
	item    []byte
	tail    []byte
}

const spanSize = 24

type sourcedBag struct {
	bag
	source *source
}

// A result is an aggregate, and the tally or bag that it is read from.
type result struct {
	*Aggregate
	tally *tally
	bag   bag
}

// A source is an aggregated field in the current frame.
type source struct {
	index     int
	numeric   bool
	column    *tuple.Column
	converted *tuple.Column
	converter tuple.Converter
}

// A need is a tally or a bag of one field.
type need struct{ kind, field string }

func needOf(a Aggregate) need {
	switch a.Function {
	case "avg":
		return need{"sum", a.Field}
	case "top":
		return need{"distinct", a.Field}
	}
	return need{a.Function, a.Field}
}

func (n need) String() string { return n.kind + "(" + n.field + ")" }

func newBag(kind string) bag {
	switch kind {
	case "first":
		return &edge{sign: 1}
	case "last":
		return &edge{sign: -1}
	case "distinct":
		return new(census)
	case "approx_distinct":
		return new(cardinality)
	case "quantile":
		return newDistribution()
	}
	return nil
}

// newSummary sorts the needs, so that renaming or reordering aggregates leaves saved state usable.
func newSummary(aggregates []Aggregate, input *tuple.Schema, head int) *summary {
	var needs []need
	for _, a := range aggregates {
		needs = append(needs, needOf(a))
	}
	slices.SortFunc(needs, func(a, b need) int { return strings.Compare(a.String(), b.String()) })
	needs = slices.Compact(needs)
	// Results point into tallies, which therefore must not grow.
	s := &summary{head: head, layout: fmt.Sprint(needs), tallies: make([]tally, 0, len(needs))}
	holders := map[need]result{}
	for _, n := range needs {
		from := s.source(input, n)
		if b := newBag(n.kind); b != nil {
			s.bags, holders[n] = append(s.bags, sourcedBag{b, from}), result{bag: b}
			continue
		}
		s.tallies = append(s.tallies, tally{kind: tallyKind(n.kind), source: from, at: s.head})
		t := &s.tallies[len(s.tallies)-1]
		s.head, holders[n] = s.head+t.size(), result{tally: t}
	}
	for i, a := range aggregates {
		holder := holders[needOf(a)]
		holder.Aggregate = &aggregates[i]
		s.results = append(s.results, holder)
	}
	return s
}

func (s *summary) source(input *tuple.Schema, n need) *source {
	if n.field == "" {
		return nil
	}
	from := &source{index: input.Index(n.field), numeric: slices.Contains([]string{"sum", "min", "max", "quantile"}, n.kind)}
	for _, other := range s.sources {
		if other.index == from.index && other.numeric == from.numeric {
			return other
		}
	}
	if t := input.Fields()[from.index].Type; from.numeric && numberType(t) != t {
		from.converted = tuple.NewColumn(tuple.Field{Name: n.field, Type: numberType(t)})
	}
	s.sources = append(s.sources, from)
	return from
}

// maxNumber leaves sums and sketches room below the largest float.
const maxNumber = 1e290

// read prepares for a frame's rows, and returns the faults of those that cannot be aggregated.
func (s *summary) read(in *tuple.Frame) (faults map[int]error) {
	fail := func(row int, from *source, err error) {
		if faults == nil {
			faults = map[int]error{}
		}
		faults[row] = fmt.Errorf("field %q: %w", from.column.Field().Name, err)
	}
	if s.offsets = in.Named(tuple.OffsetField); s.offsets != nil && s.offsets.Type() != tuple.Int {
		s.offsets = nil
	}
	for _, from := range s.sources {
		if from.column = in.Column(from.index); from.converted != nil {
			from.column = from.converter.ConvertAll(from.converted, from.column, func(row int, err error) { fail(row, from, err) })
		}
		if from.numeric && from.column.Type() == tuple.Float {
			for row, value := range from.column.Floats() {
				if !(math.Abs(value) <= maxNumber) {
					fail(row, from, fmt.Errorf("%g cannot be aggregated", value))
				}
			}
		}
	}
	return faults
}

// observe adds a row to a window, and returns its Ref from now on.
func (s *summary) observe(table *keyed.Table, r keyed.Ref, row int, time int64) keyed.Ref {
	head := table.Update(r)
	for i := range s.tallies {
		s.tallies[i].observe(head, row)
	}
	if len(s.bags) == 0 {
		return r
	}
	return s.extend(table, r, s.items(row, time))
}

func (s *summary) items(row int, time int64) []byte {
	at, items := moment{time: time}, s.item[:0]
	if s.offsets != nil {
		at.offset = s.offsets.Ints()[row]
	}
	for i, b := range s.bags {
		if !b.source.column.IsNull(row) {
			s.tail = b.observe(s.tail[:0], b.source.column, row, at)
			items = appendItem(items, i, s.tail)
		}
	}
	s.item = items
	return items
}

func appendItem(items []byte, bag int, item []byte) []byte {
	return keyed.AppendBytes(binary.AppendUvarint(items, uint64(bag)), item)
}

// minCompacted is the size of a tail below which compacting is not worth its while.
const minCompacted = 512

// extend appends items. A value that is full is compacted first, and is left at least half empty, so
// compacting takes constant time for each item.
func (s *summary) extend(table *keyed.Table, r keyed.Ref, items []byte) keyed.Ref {
	if table.Room(r) < len(items) && len(table.Value(r))-s.head >= minCompacted {
		r = s.compact(table, r)
		r = table.Grow(r, len(table.Value(r)))
	}
	return table.Append(r, items)
}

func (s *summary) compact(table *keyed.Table, r keyed.Ref) keyed.Ref {
	s.reset()
	s.absorb(table.Value(r))
	s.tail = s.tail[:0]
	for i, b := range s.bags {
		b.compact(func(item []byte) {
			if len(item) > 0 {
				s.tail = appendItem(s.tail, i, item)
			}
		})
	}
	table.Truncate(r, s.head)
	return table.Append(r, s.tail)
}

func (s *summary) reset() {
	for _, b := range s.bags {
		b.reset()
	}
}

// absorb puts a value's items in the bags.
func (s *summary) absorb(value []byte) {
	for items := value[s.head:]; len(items) > 0; {
		bag, n := binary.Uvarint(items)
		size, m := binary.Uvarint(items[n:])
		end := n + m + int(size)
		if err := s.bags[bag].absorb(items[n+m : end]); err != nil {
			panic(fmt.Errorf("a saved sketch cannot be read: %w", err))
		}
		items = items[end:]
	}
}

func (s *summary) mergeTallies(head, other []byte) {
	for i := range s.tallies {
		s.tallies[i].merge(head, other)
	}
}

// appendTo adds the result for a head, whose items have been absorbed.
func (r result) appendTo(column *tuple.Column, head []byte) error {
	if r.bag != nil {
		return r.bag.result(column, r.Aggregate)
	}
	return r.tally.result(column, head, r.Function)
}
