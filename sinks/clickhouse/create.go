package clickhouse

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/internal/clickhouse/sqltext"
	"github.com/downspout-go/downspout/tuple"
)

const (
	timeType = "DateTime64(3, 'UTC')"
	restType = "Map(LowCardinality(String), String)"
)

// fewValues are the text fields of access logs that repeat a small set of values.
var fewValues = []string{
	"method", "request_method", "protocol", "server_protocol", "scheme", "host", "server_name", "ssl_protocol", "ssl_cipher",
	"upstream_cache_status", "country", "continent", "browser", "os", "device", "_topic", "_channel",
}

// plan returns the table that create makes for the input.
func (s *Sink) plan(input *tuple.Schema) *table {
	t := named(s.Table)
	t.planned, t.Engine, t.window, t.SortingKey = true, "MergeTree", goodWindow, "tuple()"
	var lines []string
	add := func(name string, field tuple.Field) {
		if _, taken := t.column(name); taken || slices.Contains(s.Omit, name) {
			return
		}
		columnType, codec := storage(field)
		if field.Name == tuple.TimeField && field.Type == tuple.Time {
			t.SortingKey, t.PartitionKey = sqltext.Name(name), "toYYYYMM("+sqltext.Name(name)+")"
		}
		t.columns = append(t.columns, column{Name: name, Type: columnType})
		lines = append(lines, fmt.Sprintf("%s %s CODEC(%s)", sqltext.Name(name), columnType, codec))
	}
	own := batching.Columns(input)
	for _, field := range input.Fields() {
		renamed := false
		for _, c := range s.Columns {
			if c.From == field.Name {
				renamed = true
				add(c.Name, field)
			}
		}
		isOwn := slices.ContainsFunc(own, func(c batching.Column) bool { return c.Name == field.Name })
		inRest := s.Rest != "" && (field.Name == tuple.ExtraField || field.Name == s.Rest)
		if isOwn && !renamed && !inRest && s.mapping(field.Name) < 0 {
			add(field.Name, field)
		}
	}
	if s.Rest != "" {
		add(s.Rest, tuple.Field{Name: tuple.ExtraField, Type: tuple.JSON})
	}
	t.Definition = fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s) ENGINE = MergeTree PARTITION BY %s ORDER BY %s SETTINGS %s = %d",
		t.quoted(), strings.Join(lines, ", "), cmp.Or(t.PartitionKey, "tuple()"), t.SortingKey, t.windowSetting(), goodWindow)
	return t
}

// storage chooses a field's column. Numbers are Nullable, since a zero in place of a missing one would skew
// averages; status and bytes, which every line has, are spared the cost.
func storage(field tuple.Field) (columnType, codec string) {
	const general = "ZSTD(1)"
	whole := field.Type == tuple.Int || field.Type == tuple.Uint
	switch {
	case field.Name == tuple.TimeField && field.Type == tuple.Time:
		return timeType, "Delta, " + general
	case field.Name == "status" && whole:
		return "UInt16", general
	case field.Name == "bytes" && whole:
		return "UInt64", "T64, " + general
	case field.Name == tuple.ExtraField && field.Type == tuple.JSON:
		return restType, general
	case field.Type == tuple.String && slices.Contains(fewValues, field.Name):
		return "LowCardinality(String)", general
	}
	columnType = map[tuple.Type]string{
		tuple.String: "String", tuple.JSON: "String", tuple.Bool: "Bool", tuple.IP: "IPv6",
		tuple.Int: "Nullable(Int64)", tuple.Uint: "Nullable(UInt64)", tuple.Float: "Nullable(Float64)", tuple.Time: "Nullable(" + timeType + ")",
	}[field.Type.Item()]
	if field.Type.IsList() {
		columnType = "Array(" + columnType + ")"
	}
	return columnType, general
}

// CreateStatement returns what Create would run for an input, with a line for each column.
func (s *Sink) CreateStatement(input *tuple.Schema) string {
	definition := s.plan(input).Definition
	head, columns := sqltext.Call(definition)
	engine := strings.TrimPrefix(definition, head+"("+strings.Join(columns, ", ")+") ")
	return strings.TrimSpace(head) + "\n(\n    " + strings.Join(columns, ",\n    ") + "\n)\n" + engine + ";\n"
}
