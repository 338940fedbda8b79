package clickhouse

import (
	"fmt"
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

// encoder returns a new encoder for a column. A missing event time is never made up. Other times take their
// own DEFAULT: JSON input has a field for every column, so day DEFAULT toDate(time) would else reject each row.
func (s *Sink) encoder(c column) (*native.Encoder, error) {
	isEventTime := s.source(c.Name) == tuple.TimeField || c.inKey && unrepeatable.MatchString(c.Expression)
	return native.New(c.Type, c.hasDefault() && !isEventTime)
}

func (s *Sink) demand() topology.Demand {
	demand := topology.Demand{Rest: s.table == nil || s.Rest != ""}
	for _, c := range s.Columns {
		demand = demand.With(c.From)
	}
	if s.table == nil {
		return demand
	}
	for _, c := range s.table.columns {
		field := tuple.Field{Name: s.source(c.Name)}
		if encoder, err := s.encoder(c); err == nil {
			field.Type = encoder.Field
		}
		if c.insertable() && c.Name != s.Rest && !slices.Contains(s.Omit, c.Name) {
			demand = demand.Union(topology.Demand{Fields: []tuple.Field{field}})
			for _, former := range s.formerNames(s.table, c) {
				demand = demand.With(former)
			}
		}
	}
	return demand
}

// match returns what fills each column of t that the sink inserts.
func (s *Sink) match(t *table, input *tuple.Schema) ([]batching.Column, error) {
	if err := s.checkNames(t); err != nil {
		return nil, err
	}
	var columns []batching.Column
	for _, c := range t.columns {
		field := tuple.Field{Name: restField, Type: tuple.JSON}
		switch i, renamed := input.Index(s.source(c.Name)), s.checkRenamed(t, c, input); {
		case !c.insertable(), slices.Contains(s.Omit, c.Name):
			continue
		case c.Name == s.Rest:
		case renamed != nil:
			return nil, renamed
		case i >= 0:
			field = input.Fields()[i]
		case c.hasDefault():
			continue
		default:
			return nil, s.unfilled(t, c, input)
		}
		encoder, err := s.encoder(c)
		if err != nil {
			return nil, option.Errorf("table", "column %q: %w; leave it out with omit: [%q]", c.Name, err, c.Name)
		}
		if c.Name == s.Rest && encoder.Field != tuple.JSON && encoder.Wire != "String" {
			return nil, option.Errorf("rest", "column %q is %s; name a Map, JSON or String column", c.Name, c.Type)
		}
		if !convertible(field.Type, encoder.Field) {
			return nil, option.Errorf("columns", "column %q is %s, which field %q (%s) can never fit; fill it from another field, or change its type",
				c.Name, c.Type, field.Name, field.Type)
		}
		columns = append(columns, batching.Column{Name: c.Name, From: field.Name, Type: encoder.Field})
	}
	if len(columns) == 0 {
		return nil, option.Errorf("columns", "no column of %s has a field; name one with columns: [{name: COLUMN, from: FIELD}]", t)
	}
	if s.Delivery == AtLeastOnce {
		return columns, nil
	}
	if _, err := t.safeWindow(1, 1); err != nil {
		return nil, err
	}
	return columns, t.checkPartitionKey(columns)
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
		if err := check("omit", name); err != nil && !s.Create {
			return err
		}
	}
	if s.Rest != "" {
		return check("rest", s.Rest)
	}
	return nil
}

// unfilled explains a column that has neither a field nor a DEFAULT.
func (s *Sink) unfilled(t *table, c column, input *tuple.Schema) error {
	offered := input.Offered()
	spare := slices.DeleteFunc(slices.Clone(offered), func(name string) bool { _, taken := t.column(name); return taken })
	nearest := suggest.Nearest(c.Name, spare)
	if encoder, err := s.encoder(c); err == nil && encoder.Field == tuple.Time && slices.Contains(offered, tuple.TimeField) {
		nearest = tuple.TimeField
	}
	from := strconv.Quote(nearest)
	if nearest == "" {
		from = "FIELD"
	}
	advice := fmt.Sprintf("add columns: [{name: %q, from: %s}], or omit: [%q]", c.Name, from, c.Name)
	if nearest == "" && len(spare) > 0 {
		advice += "; for FIELD, " + suggest.Hint("", spare)
	}
	return option.Errorf("columns", "column %q of %s has no field and no DEFAULT; %s", c.Name, t, advice)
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
