package bench

import "github.com/downspout-go/downspout/internal/workload"

// transformCase is kafka-text with a filter and two computed fields. Every row passes the filter and the
// expressions give back what was logged, so the table is verified by the same sums, and costs ClickHouse the same.
var transformCase = Case{Name: "kafka-transform", Source: kafka(4), Shape: workload.Text, Settings: []string{
	"bolts.wanted.type=filter",
	"bolts.wanted.input=parse",
	`bolts.wanted.when=status >= 200 && method in ["GET", "POST", "PUT", "DELETE", "HEAD"] && uri not startsWith "/healthz"`,
	"bolts.shaped.type=transform",
	"bolts.shaped.input=wanted",
	`bolts.shaped.fields=[{name: uri, expr: "url_decode(uri)"}, {name: request_time, expr: "round(request_time * 1000) / 1000"}]`,
	"sinks.warehouse.input=shaped",
}}
