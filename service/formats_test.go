package service_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/internal/dev/workload"
	"github.com/downspout-go/downspout/service"
)

// An initTrial has init write a config for lines of one shape, and checks the table that the config fills.
type initTrial struct {
	*testing.T
	db    *servertest.Database
	shape workload.Shape
	table string
}

const trialRows = 20

func newInitTrial(t *testing.T, db *servertest.Database, shape workload.Shape) initTrial {
	inFolder(t)
	return initTrial{t, db, shape, strings.NewReplacer("/", "_", "-", "_").Replace(t.Name())}
}

func (i initTrial) lines() iter.Seq[[]byte] { return workload.New(1).Lines(i.shape, 0, trialRows) }

// init runs the command, and calls publish over and over until it has its sample.
func (i initTrial) init(publish func(), args ...string) {
	i.Helper()
	args = append(args, "--wait", "5m", "--table", i.table, "--clickhouse", i.db.URL(), "--set", "http=none",
		"--set", "sinks.warehouse.batch.size="+strconv.Itoa(trialRows))
	var output bytes.Buffer
	var status int
	ended := make(chan struct{}, 1)
	go func() {
		status = service.New().Execute(i.Context(), append([]string{"init"}, args...), &output, &output)
		ended <- struct{}{}
	}()
	for publish != nil && len(ended) == 0 {
		publish()
	}
	<-ended
	if status != 0 || strings.Contains(output.String(), "dead letters") {
		i.Fatal(output.String())
	}
}

func (i initTrial) awaitTable() {
	i.Helper()
	var statuses, seconds int64
	for event := range workload.New(1).Events(0, trialRows) {
		statuses += int64(event.Status)
		seconds += event.Time.Unix()
	}
	i.db.Await("SELECT count(), sum(status), sum(toUnixTimestamp(time)) FROM "+i.table, fmt.Sprintf("%d\t%d\t%d", trialRows, statuses, seconds))
}

func TestInitWritesAWorkingConfig(t *testing.T) {
	db := servertest.ClickHouse(t, devserver.ClickHouseOptions{})
	inFiles := strings.Fields("cloudflare gcp_lb otlp haproxy envoy tomcat pasted-haproxy pasted-envoy in-syslog in-cri in-docker in-otlp-json")
	for _, name := range inFiles {
		t.Run(name, func(t *testing.T) {
			shape := workload.Formats[slices.IndexFunc(workload.Formats, func(s workload.Shape) bool { return s.Name == name })]
			trial, args := newInitTrial(t, db, shape), []string{"access.log"}
			succeed(t, rig.File{Path: "access.log"}.Publish(t.Context(), trial.lines()))
			if strings.Contains(shape.Format, "%") {
				args = append(args, "--format", shape.Format)
			}
			trial.init(nil, args...)
			downspout(t, 0, "run")
			trial.awaitTable()
		})
	}

	server := servertest.Redis(t)
	for _, shape := range append(slices.Clone(workload.Encodings), inConfluentsFrame(workload.Encodings)...) {
		t.Run(shape.Name, func(t *testing.T) {
			trial, channel := newInitTrial(t, db, shape), rig.Channel(server.Addr)
			args := []string{"--redis", "redis://" + server.Addr, "--channel", channel.Spout()["channels"].([]string)[0]}
			if strings.HasSuffix(shape.Name, "-registry") {
				args = append(args, "--registry", registryOf(t, shape))
			} else if schema := map[string]string{"avro": "hit.avsc", "protobuf": "hit.proto"}[shape.Format]; schema != "" {
				inFolder(t, schema, shape.Schema)
				args = append(args, "--schema", schema)
			}
			trial.init(func() { succeed(t, channel.Publish(t.Context(), repeated(trial.lines()))) }, args...)
			start(t, service.New()).awaitLog("msg=running", 1)
			servertest.Eventually(t, func() error { return channel.Subscribed(t.Context()) })
			succeed(t, channel.Publish(t.Context(), trial.lines()))
			trial.awaitTable()
		})
	}

	for _, sample := range []string{"live", "saved"} {
		t.Run("syslog-"+sample, func(t *testing.T) {
			trial, sender := newInitTrial(t, db, workload.Combined), rig.Syslog{Network: "tcp", Addr: devserver.FreeAddr()}
			if sample == "live" { // Sending fails before init listens, and after.
				trial.init(func() { _ = sender.Publish(t.Context(), repeated(trial.lines())) }, "--syslog", sender.Addr)
			} else {
				inFolder(t, "saved.log", "Mar 10 08:00:00 web nginx: "+strings.TrimSpace(goodLine)+"\n")
				trial.init(nil, "saved.log", "--syslog", sender.Addr)
			}
			start(t, service.New()).awaitLog("msg=running", 1)
			servertest.Eventually(t, func() error { return sender.Listening(t.Context()) })
			succeed(t, sender.Publish(t.Context(), trial.lines()))
			trial.awaitTable()
		})
	}
}

// inConfluentsFrame returns those of the shapes that have a schema, as Confluent's serializers write them.
func inConfluentsFrame(shapes []workload.Shape) (framed []workload.Shape) {
	frames := map[string]string{"avro": "\x00\x00\x00\x00\x07", "protobuf": "\x00\x00\x00\x00\x07\x00"}
	for _, bare := range shapes {
		if frame := frames[bare.Format]; frame != "" {
			shape := bare
			shape.Name += "-registry"
			shape.Append = func(message []byte, e workload.Event) []byte { return bare.Append(append(message, frame...), e) }
			framed = append(framed, shape)
		}
	}
	return framed
}

// registryOf returns the URL of a schema registry that gives the shape's schema for any id.
func registryOf(t *testing.T, shape workload.Shape) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]string{"schema": shape.Schema, "schemaType": strings.ToUpper(shape.Format)})
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// repeated yields the lines often enough to fill a sample in a few calls.
func repeated(lines iter.Seq[[]byte]) iter.Seq[[]byte] {
	var kept [][]byte
	for line := range lines {
		kept = append(kept, bytes.Clone(line))
	}
	return slices.Values(slices.Repeat(kept, 100))
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestInitKeepsHAProxysVariablesAndWarnsOfRowsWithNoStatus(t *testing.T) {
	const line = `192.0.2.1:4 [10/Mar/2026:08:00:00.123] f b/s 0/0/0/1/5 -1 9 - - ---- 1/1/0/0/0 0/0 "GET / HTTP/1.1"`
	inFolder(t, "whole.log", line, "short.log", "192.0.2.1\t[10/Mar/2026:08:00:00.123]\t-1")
	args := " --force --clickhouse clickhouse://" + devserver.FreeAddr()
	const warning = "1 of 1 rows have no status"
	if stdout, _ := downspout(t, 0, "init whole.log --format ${HAPROXY_HTTP_LOG_FMT}"+args); strings.Contains(stdout, warning) {
		t.Errorf("the table takes such rows, but init says:\n%s", stdout)
	}
	stdout, _ := downspout(t, 0, `init short.log --format %ci\t[%tr]\t%ST`+args)
	expectContains(t, stdout, warning)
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
