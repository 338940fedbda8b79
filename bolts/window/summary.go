package window

import (
	"cmp"
	"encoding/binary"
	"fmt"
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
	sources
	head    int
	tallies []tally
	bags    []sourcedBag
	results []result
	layout  string

	item []byte
	tail []byte
}

const spanSize = 24

type sourcedBag struct {
	bag
	need           need
	source, weight *source
}

// A result is a field of the output, and the tally or bag that it is read from.
type result struct {
	Aggregate
	holder
}

// A holder is the place of a tally, or else of a bag.
type holder struct {
	index int
	isBag bool
}

// A need is a tally or a bag of one field.
type need struct {
	kind, field, where, weight string
	limit                      int // of a sequence
}

func needOf(a Aggregate) need {
	n := need{kind: a.Function, field: a.Field, where: a.Where, weight: a.Weight}
	switch {
	case a.Function == "avg":
		n.kind = "sum"
	case a.Function == "top":
		n.kind = "distinct"
	case a.isOrdered():
		n.limit = a.K
	}
	return n
}

// String is part of the layout of saved state.
func (n need) String() string {
	text := n.kind + "(" + n.field
	if n.limit > 0 {
		text += fmt.Sprint(", ", n.limit)
	}
	if n.weight != "" {
		text += " by " + n.weight
	}
	if n.where != "" {
		text += " where " + strings.Join(strings.Fields(n.where), " ")
	}
	return text + ")"
}

func (n need) isNumeric() bool {
	return slices.Contains([]string{"sum", "min", "max", "quantile"}, n.kind)
}

// newBag returns nil for a need that a tally meets.
func newBag(n need, weight *source) bag {
	sign := keepsFirst
	switch n.kind {
	case "last":
		sign = keepsLast
		fallthrough
	case "first":
		if n.limit > 0 {
			return &sequence{edge: edge{sign: sign}, limit: n.limit}
		}
		return &edge{sign: sign}
	case "distinct":
		return &census{weight: weight}
	case "approx_distinct":
		return new(cardinality)
	case "quantile":
		return newDistribution()
	}
	return nil
}

// newSummary sorts the needs, so that renaming or reordering aggregates leaves saved state usable.
func newSummary(aggregates []Aggregate, input *tuple.Schema, head int) (*summary, error) {
	var needs []need
	for _, a := range aggregates {
		needs = append(needs, needOf(a))
	}
	slices.SortFunc(needs, func(a, b need) int {
		return cmp.Or(strings.Compare(a.String(), b.String()), strings.Compare(a.where, b.where))
	})
	needs = slices.Compact(needs)
	s := &summary{sources: sources{input: input, conditions: map[string]*condition{}}, head: head, layout: fmt.Sprint(needs)}
	holders := map[need]holder{}
	for _, n := range needs {
		var err error
		if holders[n], err = s.meet(n); err != nil {
			return nil, err
		}
	}
	for _, a := range aggregates {
		s.results = append(s.results, result{a, holders[needOf(a)]})
		if a.Counts != "" {
			s.results = append(s.results, result{Aggregate{Name: a.Counts, Function: topCounts, K: a.K}, holders[needOf(a)]})
		}
	}
	return s, nil
}

// meet adds the tally or the bag for a need.
func (s *summary) meet(n need) (holder, error) {
	from, err := s.source(n.field, n.isNumeric(), n.where)
	var weight *source
	if err == nil && n.weight != "" {
		weight, err = s.source(n.weight, true, n.where)
	}
	if err != nil {
		return holder{}, err
	}
	if b := newBag(n, weight); b != nil {
		s.bags = append(s.bags, sourcedBag{b, n, from, weight})
		return holder{index: len(s.bags) - 1, isBag: true}, nil
	}
	t := tally{kind: tallyKind(n.kind), source: from, at: s.head}
	s.tallies = append(s.tallies, t)
	s.head += t.size()
	return holder{index: len(s.tallies) - 1}, nil
}

// Size implements keyed.Scratch.
func (s *summary) Size() int {
	size := cap(s.item) + cap(s.tail)
	for _, b := range s.bags {
		size += b.size()
	}
	return size
}

// Release implements keyed.Scratch.
func (s *summary) Release() {
	s.item, s.tail = nil, nil
	for i, b := range s.bags {
		s.bags[i].bag = newBag(b.need, b.weight)
	}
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
	for i := range s.bags {
		b := &s.bags[i]
		if b.source.lacks(row) {
			continue
		}
		s.tail = b.observe(s.tail[:0], b.source.column, row, at)
		if len(s.tail) > 0 {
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
	s.absorb(table.Value(r))
	s.tail = s.tail[:0]
	for i, b := range s.bags {
		b.compact(func(item []byte) {
			if len(item) > 0 {
				s.tail = appendItem(s.tail, i, item)
			}
		})
	}
	s.reset()
	table.Truncate(r, s.head)
	return table.Append(r, s.tail)
}

func (s *summary) reset() {
	for i := range s.bags {
		s.bags[i].reset()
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

// appendResult adds a result for a head, whose items have been absorbed.
func (s *summary) appendResult(column *tuple.Column, r *result, head []byte) error {
	if r.isBag {
		return s.bags[r.index].result(column, &r.Aggregate)
	}
	return s.tallies[r.index].result(column, head, r.Function)
}
