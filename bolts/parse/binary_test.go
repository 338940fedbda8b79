package parse_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	commonpb "go.opentelemetry.io/proto/slim/otlp/common/v1"
	logspb "go.opentelemetry.io/proto/slim/otlp/logs/v1"
	resourcepb "go.opentelemetry.io/proto/slim/otlp/resource/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/tuple"
)

// sure is for what cannot fail on a test's own input.
func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func compressed(kind, text string) string {
	var buffer bytes.Buffer
	var w io.WriteCloser
	switch kind {
	case "gzip":
		w = sure(gzip.NewWriterLevel(&buffer, gzip.BestSpeed))
	case "zstd":
		w = sure(zstd.NewWriter(&buffer, zstd.WithEncoderLevel(zstd.SpeedFastest)))
	default:
		w = zlib.NewWriter(&buffer)
	}
	sure(io.WriteString(w, text))
	sure(0, w.Close())
	return buffer.String()
}

func TestCompressedMessages(t *testing.T) {
	for _, kind := range []string{"gzip", "zstd"} {
		batch := compressed(kind, common+"\njunk\r\n"+common+"\n")
		r := run(t, formats("common"), everything, batch, common, batch[:len(batch)-3], compressed(kind, common+"\n")+compressed(kind, common)).
			has(t, theRow, theRow, theRow, theRow, theRow).rejects(t, "does not fit", kind+" that is damaged or cut short")
		if raw := r.DeadLetters()[0].Raw; raw != "junk" {
			t.Errorf("the dead letter holds %q, want its own line", raw)
		}
		newDirect(t, formats("json"), everything).check(kind, lineCase{compressed(kind, "[\n"+`{"uri":"\/"}]`), `{"uri":"/"}`})
	}
}

func TestAMessageThatOpensPastTheLimit(t *testing.T) {
	bomb := strings.Repeat(compressed("zstd", strings.Repeat("\n", 1<<20)), 10*parse.MaxOpened>>20)
	newDirect(t, formats("common"), everything).check("zstd", lineCase{bomb, "more than 64 MiB when opened"})
}

func TestABinaryMessageIsOneDeadLetter(t *testing.T) {
	d := newDirect(t, formats("combined"), everything)
	for message, name := range map[string]string{
		"\x00\x00\x00\x00\x07\x0aabc\ndef\x02":     "Confluent's frame",
		string(sure(proto.Marshal(otlpLogs()))):    "looks like Protobuf",
		"Obj\x01\x04\navro.schema\n":               "Avro container",
		compressed("zlib", combined+"\n"+common):   "zlib",
		"\x82\xa1a\x0a\xa1b\x0d":                   "MessagePack",
		"\x06GET\x0a/shop\x90\x03\x0d\x01":         "is binary",
		"\xff\xfe1\x00\n\x002\x00\n\x00":           "UTF-16",
		"junk\x16\x03\n" + combined + "\nmore\x01": "",
	} {
		if name != "" {
			d.check(name, lineCase{message, name})
		} else if out := d.execute(d.frameOf(message)); out.Len() != 1 || len(d.reasons) != 2 {
			t.Errorf("text with a few odd bytes gave %d rows and %v", out.Len(), d.reasons)
		}
	}
}

func textValue(text string) *commonpb.AnyValue {
	return &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: text}}
}

func otlpLogs() *logspb.LogsData {
	pair := func(key string, value *commonpb.AnyValue) *commonpb.KeyValue {
		return &commonpb.KeyValue{Key: key, Value: value}
	}
	list := &commonpb.ArrayValue{Values: []*commonpb.AnyValue{
		{Value: &commonpb.AnyValue_BoolValue{BoolValue: true}}, {Value: &commonpb.AnyValue_DoubleValue{DoubleValue: 0.5}},
		{Value: &commonpb.AnyValue_BytesValue{BytesValue: []byte{0xff}}}, {},
		{Value: &commonpb.AnyValue_KvlistValue{KvlistValue: &commonpb.KeyValueList{Values: []*commonpb.KeyValue{pair("k", textValue("v\n"))}}}},
	}}
	of := func(pod string, records ...*logspb.LogRecord) *logspb.ResourceLogs {
		attributes := []*commonpb.KeyValue{pair("service.name", textValue("shop")), pair("k8s.pod.name", textValue(pod))}
		return &logspb.ResourceLogs{
			Resource:  &resourcepb.Resource{Attributes: attributes},
			ScopeLogs: []*logspb.ScopeLogs{{Scope: &commonpb.InstrumentationScope{Name: "filelog"}, LogRecords: records}},
		}
	}
	return &logspb.LogsData{ResourceLogs: []*logspb.ResourceLogs{
		of("a", &logspb.LogRecord{
			TimeUnixNano: 1773129601500000000, SeverityText: "INFO", SeverityNumber: 9, Body: textValue(common), Flags: 1,
			Attributes: []*commonpb.KeyValue{
				pair("http.response.status_code", &commonpb.AnyValue{Value: &commonpb.AnyValue_IntValue{IntValue: 201}}),
				pair("list", &commonpb.AnyValue{Value: &commonpb.AnyValue_ArrayValue{ArrayValue: list}}),
			},
		}, &logspb.LogRecord{ObservedTimeUnixNano: 1773129600000000000, Body: textValue("junk")}),
		of("b", &logspb.LogRecord{Body: textValue(common)}),
	}}
}

func otlpMessages() map[string]string {
	binary := string(sure(proto.Marshal(otlpLogs())))
	return map[string]string{
		"protobuf": binary,
		"gzip":     compressed("gzip", binary),
		"json":     string(sure(protojson.MarshalOptions{UseEnumNumbers: true}.Marshal(otlpLogs()))),
		"indented": string(sure(protojson.MarshalOptions{UseEnumNumbers: true, UseProtoNames: true, Indent: " "}.Marshal(otlpLogs()))),
	}
}

func TestOTLP(t *testing.T) {
	for name, message := range otlpMessages() {
		t.Run(name, func(t *testing.T) {
			bolt := wrapped("common", "otlp")
			bolt.EnvelopeFields = named("pod", "service")
			r := run(t, bolt, everything, message).has(t, `{"bytes":12,"pod":"a","service":"shop",`+atEight+`}`, `{"pod":"b"}`).rejects(t, "does not fit")

			// The dead letter is one record, which the bolt reads as it is.
			bolt = wrapped("$word", "otlp")
			bolt.EnvelopeFields = named("pod", "time")
			newDirect(t, bolt, everything).check("replay", lineCase{r.DeadLetters()[0].Raw, `{"word":"junk","pod":"a",` + atEight + `}`})

			run(t, formats("otlp"), uses("Timestamp", "SeverityNumber", "TraceFlags", "ScopeName", "LogAttributes", "ResourceAttributes", "status"), message).
				has(t, `{"Timestamp":"`+stamp+`","SeverityNumber":9,"TraceFlags":1,"ScopeName":"filelog","status":201,`+
					`"LogAttributes":{"http.response.status_code":201,"list":[true,0.5,"/w==",null,{"k":"v\n"}]},`+
					`"ResourceAttributes":{"service.name":"shop","k8s.pod.name":"a"}}`, `{"LogAttributes":{}}`, `{"Timestamp":null}`)

			d := newDirect(t, wrapped("common", "otlp"), everything)
			if out := d.execute(d.frameOf(message[:len(message)-5])); name != "indented" && (out.Len() != 0 || len(d.reasons) != 1) {
				t.Errorf("a message that is cut short gave %d rows and %v", out.Len(), d.reasons)
			}
		})
	}
}

func TestOTLPIdsAreHexadecimal(t *testing.T) {
	record := &logspb.LogRecord{TraceId: bytes.Repeat([]byte{0xab}, 16), SpanId: bytes.Repeat([]byte{1}, 8)}
	logs := &logspb.LogsData{ResourceLogs: []*logspb.ResourceLogs{{ScopeLogs: []*logspb.ScopeLogs{{LogRecords: []*logspb.LogRecord{record}}}}}}
	trace, d := strings.Repeat("ab", 16), newDirect(t, formats("otlp"), everything)
	d.check("protobuf", lineCase{string(sure(proto.Marshal(logs))), `{"trace_id":"` + trace + `","span_id":"0101010101010101"}`})
	d.check("json", lineCase{`{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"traceId":"` + trace + `","spanId":""}]}]}]}`, `{"trace_id":"` + trace + `"}`})
}

func FuzzOTLP(f *testing.F) {
	for _, message := range otlpMessages() {
		f.Add(message)
	}
	f.Add(compressed("zstd", common))
	var tasks [2]*direct
	for i := range tasks {
		tasks[i] = newDirect(f, formats("otlp > common", "otlp"), everything.Union(uses(tuple.ExtraField, "status")))
	}
	f.Fuzz(func(t *testing.T, message string) { survive(t, tasks, message) })
}
