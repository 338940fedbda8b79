package clickhouse

import (
	"slices"
	"strings"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/internal/clickhouse/sqltext"
	"github.com/downspout-go/downspout/tuple"
)

const (
	timeType = "DateTime64(3, 'UTC')"
	restType = "Map(LowCardinality(String), String)"
	// generalCodec stores access logs in a seventh less than ZSTD(1) does, for the same processor time.
	generalCodec = "ZSTD(3)"
)

// fewValues are the text fields of access logs that repeat their values. The path and the client's address
// often do too, but as LowCardinality they make queries slower, and twice as slow in logs where they do not.
var fewValues = strings.Fields(`
	method request_method protocol server_protocol scheme host server_name referer user_agent _topic _channel
	ssl_protocol ssl_cipher upstream_cache_status proxy_upstream_name proxy_alternative_upstream_name
	frontend backend server termination_state response_flags response_code_details upstream_cluster route_name
	router_name service_url elb target_group_arn domain_name chosen_cert_arn actions_executed
	s_ip s_sitename s_computername x_edge_location x_edge_result_type x_edge_response_result_type sc_content_type
	country continent browser os device geo_continent geo_country geo_country_name geo_region geo_time_zone`)

// balancerFields are found only in the logs of load balancers that write no status when a connection is cut.
var balancerFields = []string{"termination_state", "elb"}

// A storedColumn is a column of a table that is to be made.
type storedColumn struct {
	column
	codec string
	field tuple.Field
}

func (c storedColumn) isEventTime() bool {
	return c.field.Name == tuple.TimeField && c.field.Type == tuple.Time
}

func (c storedColumn) isNullable() bool { return strings.Contains(c.Type, "Nullable(") }

func (c storedColumn) definition() string {
	text := sqltext.Name(c.Name) + " " + c.Type + clause(c.Kind, c.Expression)
	if c.codec != "" {
		text += " CODEC(" + c.codec + ")"
	}
	return text
}

// storedColumns returns a column for each field of the input, as the options name them.
func (s *Sink) storedColumns(input *tuple.Schema) (stored []storedColumn) {
	fromBalancer := slices.ContainsFunc(balancerFields, func(name string) bool { return input.Index(name) >= 0 })
	add := func(name string, field tuple.Field) {
		taken := slices.ContainsFunc(stored, func(c storedColumn) bool { return c.Name == name })
		if taken || slices.Contains(s.Omit, name) {
			return
		}
		c := storedColumn{column: column{Name: name}, field: field}
		c.Type, c.codec = storage(field)
		if fromBalancer && field.Name == statusField && c.Type == "UInt16" {
			c.Kind, c.Expression = "DEFAULT", "0"
		}
		stored = append(stored, c)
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
		inRest := s.Rest != "" && (field.Name == tuple.ExtraField || field.Name == s.Rest)
		if fills(own, field.Name) && !renamed && !inRest && s.mapping(field.Name) < 0 {
			add(field.Name, field)
		}
	}
	if s.Rest != "" {
		add(s.Rest, tuple.Field{Name: tuple.ExtraField, Type: tuple.JSON})
	}
	return stored
}

// storage chooses a field's column. Numbers are Nullable, since a zero in place of a missing one would skew
// averages; status and bytes, which every line has, are spared the cost.
func storage(field tuple.Field) (columnType, codec string) {
	whole := field.Type == tuple.Int || field.Type == tuple.Uint
	switch {
	case field.Name == tuple.TimeField && field.Type == tuple.Time:
		return timeType, "Delta, " + generalCodec
	case field.Name == statusField && whole:
		return "UInt16", generalCodec
	case field.Name == "bytes" && whole:
		return "UInt64", "T64, " + generalCodec
	case field.Name == tuple.ExtraField && field.Type == tuple.JSON:
		return restType, generalCodec
	case field.Type == tuple.String && slices.Contains(fewValues, field.Name):
		return "LowCardinality(String)", generalCodec
	}
	columnType = map[tuple.Type]string{
		tuple.String: "String", tuple.JSON: "String", tuple.Bool: "Bool", tuple.IP: "IPv6",
		tuple.Int: "Nullable(Int64)", tuple.Uint: "Nullable(UInt64)", tuple.Float: "Nullable(Float64)",
		tuple.Time: "Nullable(" + timeType + ")",
	}[field.Type.Item()]
	if field.Type.IsList() {
		columnType = "Array(" + columnType + ")"
	}
	return columnType, generalCodec
}
