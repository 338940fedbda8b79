package clickhouse

import (
	"errors"
	"slices"
	"strconv"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/internal/clickhouse/native"
	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// mapping returns where Columns names a column, or -1.
func (s *Sink) mapping(column string) int {
	return slices.IndexFunc(s.Columns, func(c Column) bool { return c.Name == column })
}

// source returns the name of the field that fills a column.
func (s *Sink) source(column string) string {
	if i := s.mapping(column); i >= 0 {
		return s.Columns[i].From
	}
	return column
}

// omits reports whether Omit names a column, or the ALIAS that the column stands behind.
func (s *Sink) omits(t *table, c column) bool {
	d, isVerbatim := t.derivationOf(c)
	return slices.Contains(s.Omit, c.Name) || isVerbatim && slices.Contains(s.Omit, d.name)
}

// encoder returns a new encoder for a column. A missing event time is never made up. Other times take their
// own DEFAULT: JSON input has a field for every column, so day DEFAULT toDate(time) would else reject each row.
// For the same reason, a time column that was added later takes the default of its type.
func (s *Sink) encoder(c column) (*native.Encoder, error) {
	isEventTime := s.source(c.Name) == tuple.TimeField || c.inKey && unrepeatable.MatchString(c.Expression)
	return native.New(c.Type, (c.hasDefault() || slices.Contains(s.added, c.Name)) && !isEventTime)
}

// demand asks for a field for each column, in the column's type and zone.
func (s *Sink) demand() topology.Demand {
	demand := topology.Demand{Rest: s.table == nil || s.Rest != ""}
	for _, c := range s.Columns {
		demand = demand.With(c.From)
	}
	if s.table == nil {
		return demand
	}
	// Dates come last, so that a field which also fills a DateTime is read in the zone of that.
	var dates topology.Demand
	for _, c := range s.table.columns {
		if !c.insertable() || c.Name == s.Rest || s.omits(s.table, c) {
			continue
		}
		field := tuple.Field{Name: s.sourceIn(s.table, c)}
		if encoder, err := s.encoder(c); err == nil {
			field.Type = encoder.Field
			field.Zone = s.table.zoneOf(encoder)
			if encoder.Days {
				dates.Fields = append(dates.Fields, field)
				field.Zone = nil
			}
		}
		demand = demand.Union(topology.Demand{Fields: []tuple.Field{field}}).With(s.formerNames(s.table, c)...)
	}
	return demand.Union(dates)
}

// match returns what fills each column of t that the sink inserts.
func (s *Sink) match(t *table, input *tuple.Schema) ([]batching.Column, error) {
	if err := s.checkNames(t); err != nil {
		return nil, err
	}
	var columns []batching.Column
	var unfilled []column
	for _, c := range t.columns {
		if !c.insertable() || s.omits(t, c) {
			continue
		}
		if err := s.checkRenamed(t, c, input); err != nil && c.Name != s.Rest {
			return nil, err
		}
		wasAdded := slices.Contains(s.added, c.Name) && s.mapping(c.Name) < 0 && c.Name != s.Rest
		_, isVerbatim := t.derivationOf(c)
		switch filled, err := s.fill(t, c, input); {
		case err == nil:
			columns = append(columns, filled)
		case wasAdded:
		case !errors.Is(err, errNoField):
			return nil, err
		case c.hasDefault(), isVerbatim, s.omitsUnfilled(t) && !s.wouldBeUndated(t, c):
		default:
			unfilled = append(unfilled, c)
		}
	}
	if len(unfilled) > 0 {
		return nil, s.explainUnfilled(t, unfilled, input)
	}
	t.spareDerived(columns, input)
	if i := slices.IndexFunc(columns, func(c batching.Column) bool { return c.Name == s.Rest }); i >= 0 {
		columns[i].Make = gatherRest(input, columns, columns[i].Type)
	}
	if len(columns) == 0 {
		return nil, option.Errorf("columns", "no column of %s has a field; name one with columns: [{name: COLUMN, from: FIELD}]", t)
	}
	if s.Delivery == AtLeastOnce {
		return columns, nil
	}
	return columns, t.checkPartitionKey(columns)
}

var errNoField = errors.New("the input has no field for the column")

// fill returns what fills one column, or errNoField.
func (s *Sink) fill(t *table, c column, input *tuple.Schema) (batching.Column, error) {
	filled := batching.Column{Name: c.Name}
	source := input.Index(s.sourceIn(t, c))
	if source < 0 && c.Name != s.Rest {
		return filled, errNoField
	}
	encoder, err := s.encoder(c)
	if err != nil {
		return filled, option.Errorf("table", "column %q: %w; leave it out with omit: [%q]", c.Name, err, c.Name)
	}
	filled.Type = encoder.Field
	if c.Name == s.Rest {
		if encoder.Field != tuple.JSON && encoder.Wire != "String" {
			return filled, option.Errorf("rest", "column %q is %s; name a Map, JSON or String column", c.Name, c.Type)
		}
		return filled, nil
	}
	field := input.Fields()[source]
	if !convertible(field.Type, encoder.Field) {
		return filled, option.Errorf("columns", "column %q is %s, which field %q (%s) can never fit; "+
			"fill it from another field, or change its type", c.Name, c.Type, field.Name, field.Type)
	}
	filled.From = field.Name
	filled.Make = t.localTimes(encoder, input, source)
	return filled, nil
}

// fills reports whether one of columns has the name.
func fills(columns []batching.Column, name string) bool {
	return slices.ContainsFunc(columns, func(c batching.Column) bool { return c.Name == name })
}

// checkNames refuses options that name a column which t lacks.
func (s *Sink) checkNames(t *table) error {
	names := t.names()
	check := func(key, name string) error {
		i := slices.Index(names, name)
		if i < 0 {
			return option.Errorf(key, "%s has no column %q; %s", t, name, suggest.Hint(name, names))
		}
		if c := t.columns[i]; !c.insertable() && key != "omit" {
			return option.Errorf(key, "column %q is %s, so only the server can fill it; remove this line", name, c.Kind)
		}
		return nil
	}
	for i, c := range s.Columns {
		if err := check("columns."+strconv.Itoa(i)+".name", c.Name); err != nil {
			return err
		}
	}
	for _, name := range s.Omit {
		if err := check("omit", name); err != nil && s.design() == nil && name != Unfilled {
			return err
		}
	}
	if s.Rest != "" {
		return check("rest", s.Rest)
	}
	return nil
}

// convertible reports whether any value of one type converts to the other.
func convertible(from, to tuple.Type) bool {
	if from.IsList() && to == tuple.JSON {
		return true
	}
	switch from, to = from.Item(), to.Item(); {
	case from == to, from == tuple.String, from == tuple.JSON, to == tuple.String:
		return true
	case from == tuple.IP, to == tuple.IP, to == tuple.JSON:
		return false
	}
	return (from != tuple.Bool || to != tuple.Time) && (from != tuple.Time || to != tuple.Bool)
}
