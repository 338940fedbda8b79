package clickhouse

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/downspout-go/downspout/internal/clickhouse/sqltext"
	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/tuple"
)

// Unfilled stands, in [Sink.Omit], for every column that has no field.
const Unfilled = "unfilled"

// omitsUnfilled is false for a table with a column of that very name, which is then what the option means.
func (s *Sink) omitsUnfilled(t *table) bool {
	return slices.Contains(s.Omit, Unfilled) && !slices.Contains(t.names(), Unfilled)
}

// wouldBeUndated reports whether leaving c to its default would date rows 1970: it holds a time, and no
// other column takes the event's.
func (s *Sink) wouldBeUndated(t *table, c column) bool {
	encoder, err := s.encoder(c)
	if err != nil || encoder.Field != tuple.Time || encoder.Nullable || c.hasDefault() {
		return false
	}
	return !slices.ContainsFunc(t.columns, func(other column) bool {
		return other != c && other.insertable() && s.source(other.Name) == tuple.TimeField
	})
}

// explainUnfilled names the columns that have neither a field nor a DEFAULT, and the lines that settle them.
func (s *Sink) explainUnfilled(t *table, unfilled []column, input *tuple.Schema) error {
	offered := input.Offered()
	spare := slices.DeleteFunc(slices.Clone(offered), func(name string) bool {
		return slices.Contains(t.names(), name)
	})
	var names, mappings, undated []string
	for _, c := range unfilled {
		names = append(names, c.Name)
		nearest := suggest.Nearest(c.Name, spare)
		if s.wouldBeUndated(t, c) {
			undated = append(undated, c.Name)
			if slices.Contains(offered, tuple.TimeField) {
				nearest = tuple.TimeField
			}
		}
		if nearest != "" {
			mappings = append(mappings, fmt.Sprintf("{name: %q, from: %q}", c.Name, nearest))
		}
	}

	list := sqltext.List(names, strconv.Quote)
	fault := fmt.Sprintf("column %s of %s has", list, t)
	if len(names) > 1 {
		fault = fmt.Sprintf("columns %s of %s have", list, t)
	}
	omit := "omit: [" + list + "]"
	if len(undated) == 0 {
		omit += ", or omit: " + Unfilled + " for every such column"
	}
	hint := ""
	if len(mappings) == 0 {
		mappings = []string{fmt.Sprintf("{name: %q, from: FIELD}", names[0])}
		if len(spare) > 0 {
			hint = "; for FIELD, " + suggest.Hint("", spare)
		}
	}
	return option.Errorf("columns", "%s no field and no DEFAULT; add columns: [%s], or %s%s",
		fault, strings.Join(mappings, ", "), omit, hint)
}
