package batching

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/tuple"
)

// A Column is one field of a batch, made from one field of the input.
type Column struct {
	// Name starts with # or _ if the sink made it up. A dead letter's reason then names From instead.
	Name string
	// From is the input field, if its name is not Name.
	From string
	// Make, if set, gives the values in place of From: one of Type for each row. It may reuse the column.
	Make func(in *tuple.Frame, reject func(row int, reason error)) *tuple.Column
	// Type is what the field is converted to, unless it is tuple.Any.
	Type tuple.Type
	// Check, if set, rejects the converted values that the destination cannot hold.
	Check func(values *tuple.Column, reject func(row int, reason error))
}

// label is what the user knows the column as.
func (c Column) label() string {
	if c.From != "" && (strings.HasPrefix(c.Name, "#") || strings.HasPrefix(c.Name, "_")) {
		return fmt.Sprintf("field %q", c.From)
	}
	return fmt.Sprintf("column %q", c.Name)
}

// Columns returns the input's fields as they are. Facts about the source are left out, unless the input
// is a spout's messages and has nothing else.
func Columns(input *tuple.Schema) []Column {
	var columns, facts []Column
	for _, field := range input.Fields() {
		if field.IsFact() {
			facts = append(facts, Column{Name: field.Name})
		} else {
			columns = append(columns, Column{Name: field.Name})
		}
	}
	if columns == nil {
		return facts
	}
	return columns
}

// A shaper turns input frames into frames of a target's columns.
type shaper struct {
	columns   []Column
	schema    *tuple.Schema
	sources   []int
	values    []*tuple.Column
	converted []*tuple.Column
	converter tuple.Converter
	rejected  []rejection
}

type rejection struct {
	row    int
	reason error
}

func newShaper(input *tuple.Schema, columns []Column) (*shaper, error) {
	s := &shaper{
		columns: columns, sources: make([]int, len(columns)),
		values: make([]*tuple.Column, len(columns)), converted: make([]*tuple.Column, len(columns)),
	}
	fields := make([]tuple.Field, len(columns))
	for i, column := range columns {
		if column.Make != nil {
			fields[i] = tuple.Field{Name: column.Name, Type: column.Type}
			continue
		}
		source, err := input.Lookup(cmp.Or(column.From, column.Name))
		if err != nil {
			return nil, err
		}
		given := input.Fields()[source]
		s.sources[i] = source
		to := cmp.Or(column.Type, given.Type)
		fields[i] = tuple.Field{Name: column.Name, Type: to, Additive: given.Additive && to.IsList()}
		s.converted[i] = tuple.NewColumn(fields[i])
	}
	var err error
	s.schema, err = tuple.NewSchema(fields...)
	return s, err
}

// shape returns a view of all of in's rows, and those of them that do not fit, in order.
func (s *shaper) shape(in *tuple.Frame) (*tuple.Frame, []rejection) {
	s.rejected = s.rejected[:0]
	for i, column := range s.columns {
		reject := func(row int, reason error) {
			s.rejected = append(s.rejected, rejection{row, fmt.Errorf("%s: %w", column.label(), reason)})
		}
		if column.Make != nil {
			s.values[i] = column.Make(in, reject)
		} else {
			s.values[i] = s.converter.ConvertAll(s.converted[i], in.Column(s.sources[i]), reject)
		}
		if column.Check != nil {
			column.Check(s.values[i], reject)
		}
	}
	slices.SortStableFunc(s.rejected, func(a, b rejection) int { return a.row - b.row })
	s.rejected = slices.CompactFunc(s.rejected, func(a, b rejection) bool { return a.row == b.row })
	return in.View(s.schema, s.values), s.rejected
}
