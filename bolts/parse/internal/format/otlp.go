package format

import "github.com/downspout-go/downspout/tuple"

// otlpKeys are the keys of a record as package otlp writes it, each with the column that holds it in the otel_logs table
// of ClickStack and of the collector's ClickHouse exporter.
var otlpKeys = []struct {
	name, key, column string
	kind              tuple.Type
}{
	{"time", "time", "Timestamp", tuple.Time},
	{"service", "resource.service.name", "ServiceName", tuple.String},
	{"severity", "severity", "SeverityText", tuple.String},
	{"severity_number", "severity_number", "SeverityNumber", tuple.Int},
	{"body", "body", "Body", tuple.String},
	{"trace_id", "trace_id", "TraceId", tuple.String},
	{"span_id", "span_id", "SpanId", tuple.String},
	{"trace_flags", "trace_flags", "TraceFlags", tuple.Int},
	{"event_name", "event_name", "EventName", tuple.String},
	{"attributes", "attributes", "LogAttributes", tuple.JSON},
	{"resource", "resource", "ResourceAttributes", tuple.JSON},
	{"resource_schema_url", "resource_schema_url", "ResourceSchemaUrl", tuple.String},
	{"scope_name", "scope_name", "ScopeName", tuple.String},
	{"scope_version", "scope_version", "ScopeVersion", tuple.String},
	{"scope_attributes", "scope_attributes", "ScopeAttributes", tuple.JSON},
	{"scope_schema_url", "scope_schema_url", "ScopeSchemaUrl", tuple.String},
}

// otlpAttributes are where OpenTelemetry's conventions, present and past, put the common fields and a record's origin.
var otlpAttributes = [][]string{
	{"namespace", "resource.k8s.namespace.name"},
	{"pod", "resource.k8s.pod.name"},
	{"container", "resource.k8s.container.name", "resource.container.name"},
	{"node", "resource.k8s.node.name"},
	{"hostname", "resource.host.name"},
	{"file", "attributes.log.file.path"},
	{"stream", "attributes.log.iostream"},
	{"remote_addr", "attributes.client.address", "attributes.http.client_ip"},
	{"host", "attributes.server.address", "attributes.http.host"},
	{"method", "attributes.http.request.method", "attributes.http.method"},
	{"uri", "attributes.http.target"},
	{"path", "attributes.url.path"},
	{"query", "attributes.url.query"},
	{"status", "attributes.http.response.status_code", "attributes.http.status_code"},
	{"bytes", "attributes.http.response.body.size", "attributes.http.response_content_length"},
	{"user_agent", "attributes.user_agent.original", "attributes.http.user_agent"},
}

// otlpRecords returns the layout in which each log record is a row.
func otlpRecords() *Layout {
	l := newJSON("severity_number")
	l.addOTLP()
	l.addCommon()
	for _, names := range otlpAttributes { // They are in attributes and resource too, and most records lack them.
		l.hide(names[0])
	}
	return l
}

func (l *Layout) addOTLP() {
	for _, k := range otlpKeys {
		l.offer(k.name, l.key(k.key)).Type = k.kind
		column := l.offer(k.column, l.key(k.key))
		column.Type = k.kind
		column.Hidden = true
	}
	for _, names := range otlpAttributes {
		l.take(names[0], names[1:]...)
	}
}
