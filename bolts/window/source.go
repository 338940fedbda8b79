package window

import (
	"fmt"
	"math"

	"github.com/downspout-go/downspout/bolts/internal/expression"
	"github.com/downspout-go/downspout/tuple"
)

// sources are what the aggregates read of the current frame. Aggregates that read the same share it.
type sources struct {
	input      *tuple.Schema
	fields     []*source
	conditions map[string]*condition
	ordered    []*condition // so that a row's fault is the same in every run
	columns    []*tuple.Column
	offsets    *tuple.Column
	faults     map[int]error
}

// A source is an aggregated field, in the rows that meet a condition. It may lack either.
type source struct {
	index   int // in the input, or -1
	numeric bool
	where   *condition

	column    *tuple.Column
	converted *tuple.Column
	converter tuple.Converter
}

type condition struct {
	text    string
	program *expression.Program
	holds   []bool // for each row
}

// lacks reports whether a row gives the source nothing to aggregate.
func (s *source) lacks(row int) bool {
	return s.excludes(row) || s.column != nil && s.column.IsNull(row)
}

func (s *source) excludes(row int) bool { return s.where != nil && !s.where.holds[row] }

// source returns the source for a field and a condition, either of which may be empty.
func (s *sources) source(field string, numeric bool, where string) (*source, error) {
	if where != "" && s.conditions[where] == nil {
		program, err := expression.CompileCondition(where, expression.FieldsOf(s.input))
		if err != nil {
			return nil, err
		}
		s.conditions[where] = &condition{text: where, program: program}
		s.ordered = append(s.ordered, s.conditions[where])
	}
	from := &source{index: s.input.Index(field), numeric: numeric, where: s.conditions[where]}
	for _, other := range s.fields {
		if other.index == from.index && other.numeric == from.numeric && other.where == from.where {
			return other, nil
		}
	}
	if numeric {
		if t := s.input.Fields()[from.index].Type; numberType(t) != t {
			from.converted = tuple.NewColumn(tuple.Field{Name: field, Type: numberType(t)})
		}
	}
	s.fields = append(s.fields, from)
	return from, nil
}

// read prepares for a frame's rows, and returns the faults of those that cannot be aggregated.
func (s *sources) read(in *tuple.Frame) map[int]error {
	s.faults = nil
	s.offsets = in.Named(tuple.OffsetField)
	if s.offsets != nil && s.offsets.Type() != tuple.Int {
		s.offsets = nil
	}
	s.columns = s.columns[:0]
	for i := range s.input.Fields() {
		s.columns = append(s.columns, in.Column(i))
	}
	for _, c := range s.ordered {
		s.test(c, in.Len())
	}
	for _, from := range s.fields {
		if from.index >= 0 {
			s.load(from)
		}
	}
	return s.faults
}

func (s *sources) fail(row int, err error) {
	if s.faults == nil {
		s.faults = map[int]error{}
	}
	s.faults[row] = err
}

func (s *sources) test(c *condition, rows int) {
	c.holds = c.holds[:0]
	for row := range rows {
		holds, err := c.program.Holds(s.columns, row)
		if err != nil {
			s.fail(row, fmt.Errorf("where %s: %w", c.text, err))
		}
		c.holds = append(c.holds, holds)
	}
}

// maxNumber leaves sums and sketches room below the largest float.
const maxNumber = 1e290

func (s *sources) load(from *source) {
	from.column = s.columns[from.index]
	fail := func(row int, err error) {
		if !from.excludes(row) {
			s.fail(row, fmt.Errorf("field %q: %w", from.column.Field().Name, err))
		}
	}
	if from.converted != nil {
		from.column = from.converter.ConvertAll(from.converted, from.column, fail)
	}
	if from.numeric && from.column.Type() == tuple.Float {
		for row, value := range from.column.Floats() {
			if !(math.Abs(value) <= maxNumber) {
				fail(row, fmt.Errorf("%g cannot be aggregated", value))
			}
		}
	}
}
