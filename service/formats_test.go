package service_test

import (
	"bytes"
	"strings"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/internal/dev/workload"
	"github.com/downspout-go/downspout/service"
)

func TestInitRecognisesMessagesThatAreNotText(t *testing.T) {
	server := servertest.Redis(t)
	client := goredis.NewClient(&goredis.Options{Addr: server.Addr})
	defer client.Close()
	for _, shape := range workload.Encodings {
		t.Run(shape.Name, func(t *testing.T) {
			schema := map[string]string{"avro": "hit.avsc", "protobuf": "hit.proto"}[shape.Format]
			args := "init --channel logs --wait 5m --redis redis://" + server.Addr + " --clickhouse clickhouse://" + server.Addr
			inFolder(t)
			if schema != "" {
				inFolder(t, schema, shape.Schema)
				args += " --schema " + schema
			}
			var output bytes.Buffer
			status := make(chan int, 1)
			go func() { status <- service.New().Execute(t.Context(), strings.Fields(args), &output, &output) }()
			for message := range workload.New(1).Lines(shape, 0, 1) {
				for len(status) == 0 {
					pipe := client.Pipeline()
					for range 500 {
						pipe.Publish(t.Context(), "logs", message)
					}
					_, _ = pipe.Exec(t.Context()) // A failure shows as a sample that never fills.
				}
			}
			if <-status != 0 || strings.Contains(output.String(), "cannot be read") {
				t.Fatal(output.String())
			}
			expectContains(t, textOf(t, "downspout.yaml"), "format: "+shape.Format)
			expectContains(t, textOf(t, "downspout.sql"), "DateTime64", "user_agent")
		})
	}
}

func TestOTLPFillsClickStacksTableAsItIs(t *testing.T) {
	db := servertest.ClickHouse(t, devserver.ClickHouseOptions{})
	db.Exec(`CREATE TABLE otel_logs (
		Timestamp DateTime64(9), TimestampTime DateTime DEFAULT toDateTime(Timestamp), TraceId String, SpanId String, TraceFlags UInt8,
		SeverityText LowCardinality(String), SeverityNumber UInt8, ServiceName LowCardinality(String), Body String,
		ResourceSchemaUrl LowCardinality(String), ResourceAttributes Map(LowCardinality(String), String),
		ScopeSchemaUrl LowCardinality(String), ScopeName String, ScopeVersion LowCardinality(String),
		ScopeAttributes Map(LowCardinality(String), String), LogAttributes Map(LowCardinality(String), String)
	) ENGINE = MergeTree PARTITION BY toDate(TimestampTime) ORDER BY (ServiceName, TimestampTime, Timestamp)
	SETTINGS non_replicated_deduplication_window = 1000`)
	inFolder(t, "logs.json", `{"resourceLogs":[{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":"shop"}}]},`+
		`"scopeLogs":[{"logRecords":[{"timeUnixNano":"1773129600000000001","severityNumber":9,"body":{"stringValue":"a \"b\""},`+
		`"attributes":[{"key":"tries","value":{"intValue":"2"}}]}]}]}]}`+"\n",
		"downspout.yaml", `
name: otel
state: ./state
http: none
spouts: {logs: {type: file, paths: [logs.json]}}
bolts: {parse: {type: parse, input: logs, format: otlp}}
sinks: {stack: {type: clickhouse, input: parse, table: otel_logs, url: "`+db.URL()+`"}}`)
	downspout(t, 0, "run")
	db.Await("SELECT toUnixTimestamp64Nano(Timestamp), ServiceName, SeverityNumber, Body, LogAttributes['tries'], "+
		"ResourceAttributes['service.name'] FROM otel_logs", "1773129600000000001\tshop\t9\ta \"b\"\t2\tshop")
}
