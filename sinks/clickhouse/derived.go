package clickhouse

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/internal/clickhouse/native"
	"github.com/downspout-go/downspout/internal/clickhouse/sqltext"
	"github.com/downspout-go/downspout/tuple"
)

// A derivation says how a field nearly always follows from others, so that a table need not store it twice.
//
// The field's column is an ALIAS that joins the parts. Beside it is a verbatim column, which is null in the
// rows where that gives the field's value, and holds the value in all others: a request that is not HTTP,
// or a path that a bolt has changed. So the ALIAS always answers with the field.
type derivation struct {
	name      string
	parts     []string
	separator byte
	// optionalEnd says that a last part which is empty has no separator before it.
	optionalEnd bool
	// sql is the format of an expression that joins the parts, in the way that joins expects.
	sql string
}

// The path is stored and the URI derived, and not the other way round, since queries go by the path.
var derivations = []derivation{
	{"uri", []string{"path", "query"}, '?', true, "concat(%[1]s, if(empty(%[2]s), '', '?'), %[2]s)"},
	{"request", []string{"method", "uri", "protocol"}, ' ', false, "concat(%s, ' ', %s, ' ', %s)"},
}

func (d derivation) verbatim() string { return d.name + "_verbatim" }

// withDerived turns into aliases the columns of a new table that follow from others, unless they must be stored.
func withDerived(columns []storedColumn, mustStore func(name string) bool) []storedColumn {
	index := func(name string) int {
		return slices.IndexFunc(columns, func(c storedColumn) bool { return c.Name == name })
	}
	unusable := func(name string) bool {
		i := index(name)
		return i < 0 || columns[i].field.Name != name || columns[i].field.Type != tuple.String || !isText(columns[i].Type)
	}
	for _, d := range derivations {
		if unusable(d.name) || slices.ContainsFunc(d.parts, unusable) || mustStore(d.name) || index(d.verbatim()) >= 0 {
			continue
		}
		// Each ALIAS is spelt out in stored columns. On ClickHouse 24.8 a view cannot read one that names another.
		var parts []any
		for _, name := range d.parts {
			parts = append(parts, cmp.Or(columns[index(name)].Expression, sqltext.Name(name)))
		}
		alias := &columns[index(d.name)]
		alias.Kind = "ALIAS"
		alias.Expression = "ifNull(" + sqltext.Name(d.verbatim()) + ", " + fmt.Sprintf(d.sql, parts...) + ")"
		alias.codec = ""
		verbatim := column{Name: d.verbatim(), Type: "Nullable(String)"}
		columns = append(columns, storedColumn{column: verbatim, codec: generalCodec})
	}
	return columns
}

// isText reports whether a column of the type stores any text as it is, and a null as empty text.
func isText(columnType string) bool {
	return columnType == "String" || columnType == "LowCardinality(String)"
}

// derivationOf returns the derivation whose verbatim column is c, if t has it.
func (t *table) derivationOf(c column) (derivation, bool) {
	for _, d := range derivations {
		isAlias := func(other column) bool { return other.Name == d.name && other.Kind == "ALIAS" }
		if c.Name == d.verbatim() && c.Type == "Nullable(String)" && slices.ContainsFunc(t.columns, isAlias) {
			return d, true
		}
	}
	return derivation{}, false
}

// sourceIn returns the name of the field that fills a column of t.
func (s *Sink) sourceIn(t *table, c column) string {
	if d, found := t.derivationOf(c); found && s.mapping(c.Name) < 0 {
		return d.name
	}
	return s.source(c.Name)
}

// spareDerived makes the verbatim columns null where their ALIAS can do without them.
func (t *table) spareDerived(columns []batching.Column, input *tuple.Schema) {
	sources := map[string]int{} // the text field that a query of each column answers with
	for _, filled := range columns {
		c, _ := t.column(filled.Name)
		source := input.Index(filled.From)
		if source < 0 || input.Fields()[source].Type != tuple.String {
			continue
		}
		if d, isVerbatim := t.derivationOf(c); isVerbatim {
			sources[d.name] = source
		} else if isText(c.Type) && !c.hasDefault() {
			sources[c.Name] = source
		}
	}
	for i, filled := range columns {
		c, _ := t.column(filled.Name)
		if d, isVerbatim := t.derivationOf(c); isVerbatim {
			columns[i].Make = d.exceptions(input.Index(filled.From), sources)
		}
	}
}

// exceptions returns the maker of the verbatim column for the input's field whole. If a part has no source,
// what the ALIAS would make of it is not known, so the column gets every value.
func (d derivation) exceptions(whole int, sources map[string]int) maker {
	var fields []int
	for _, name := range d.parts {
		if source, found := sources[name]; found {
			fields = append(fields, source)
		}
	}
	derivable := len(fields) == len(d.parts)
	var converter tuple.Converter
	spare := tuple.NewColumn(tuple.Field{Type: tuple.String})
	values := tuple.NewColumn(tuple.Field{Type: tuple.String})
	parts := make([]*tuple.Column, len(fields))
	return func(in *tuple.Frame, reject native.Reject) *tuple.Column {
		texts := converter.ConvertAll(spare, in.Column(whole), reject)
		for i, field := range fields {
			parts[i] = in.Column(field)
		}
		values.Truncate(0)
		for row := range in.Len() {
			if text := texts.Bytes(row); derivable && d.joins(parts, row, text) {
				values.AppendNull()
			} else {
				values.AppendBytes(text)
			}
		}
		return values
	}
}

// joins reports whether the parts in a row, joined, are text.
func (d *derivation) joins(parts []*tuple.Column, row int, text []byte) bool {
	for i, column := range parts {
		part := column.Bytes(row)
		if i > 0 && (len(part) > 0 || !d.optionalEnd) {
			if len(text) == 0 || text[0] != d.separator {
				return false
			}
			text = text[1:]
		}
		if !bytes.HasPrefix(text, part) {
			return false
		}
		text = text[len(part):]
	}
	return len(text) == 0
}
