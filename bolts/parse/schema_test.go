package parse_test

import (
	"encoding/json"
	"math/big"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bufbuild/protocompile"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

const (
	avroHit = `{"type":"record","name":"Hit","namespace":"shop","fields":[
		{"name":"referer","type":["null","string"]}, {"name":"time","type":{"type":"long","logicalType":"timestamp-micros"}},
		{"name":"request","type":"string"}, {"name":"status","type":"int"}, {"name":"request_time","type":"float"},
		{"name":"cache","type":{"type":"enum","name":"Cache","symbols":["HIT","MISS"]}}, {"name":"tls","type":"boolean"},
		{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}},
		{"name":"tags","type":{"type":"map","values":{"type":"array","items":"long"}}},
		{"name":"hop","type":{"type":"record","name":"Hop","fields":[{"name":"ip","type":"string"},{"name":"next","type":["null","Hop"]}]}}]}`

	protoHit = `syntax = "proto3"; package shop;
		import "google/protobuf/timestamp.proto"; import "google/protobuf/duration.proto";
		import "google/protobuf/struct.proto"; import "google/protobuf/wrappers.proto";
		message Hop { string ip = 1; Hop next = 2; }
		message Hit {
			optional string referer = 1; google.protobuf.Timestamp time = 2; string request = 3; int32 status = 4;
			google.protobuf.Duration request_time = 5; Cache cache = 6; bool tls = 7; map<string, sint64> tags = 9; Hop hop = 10;
			repeated int32 codes = 11; google.protobuf.Struct more = 12; google.protobuf.StringValue host = 100; uint64 bytes = 13;
			enum Cache { HIT = 0; MISS = 1; }
			message Inner { string method = 1; }
		}`

	decodedHit = `"time":"2026-03-10T08:00:00.25Z","method":"GET","query":"b","status":200,"request_time":0.1,"referer":null,"cache":"MISS",` +
		`"tls":true,"hop":{"ip":"192.0.2.1","next":{"ip":"a\"b"`
)

func avroMessage(schema string, value map[string]any) string {
	return string(sure(avro.MustParse(schema).Encode(value)))
}

var avroExample = avroMessage(avroHit, map[string]any{
	"referer": nil, "time": time.Date(2026, 3, 10, 8, 0, 0, 250e6, time.UTC), "request": "GET /a?b HTTP/1.1", "status": 200,
	"request_time": float32(0.1), "cache": "MISS", "tls": true, "price": big.NewRat(-1234, 100), "tags": map[string]any{"a": []any{1, -2}},
	"hop": map[string]any{"ip": "192.0.2.1", "next": map[string]any{"ip": `a"b`, "next": nil}},
})

// protoMessage encodes a message of a schema, given in JSON.
func protoMessage(t testing.TB, schema, name, value string) string {
	sources := &protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(map[string]string{"a.proto": schema})}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(sources)}
	file := sure(compiler.Compile(t.Context(), "a.proto"))[0]
	message := dynamicpb.NewMessage(file.FindDescriptorByName(protoreflect.FullName(name)).(protoreflect.MessageDescriptor))
	sure(0, protojson.Unmarshal([]byte(value), message))
	return string(sure(proto.Marshal(message)))
}

func protoExample(t testing.TB) string {
	return protoMessage(t, protoHit, "shop.Hit", `{"time":"2026-03-10T08:00:00.25Z","request":"GET /a?b HTTP/1.1","status":200,"request_time":"0.1s",
		"cache":"MISS","tls":true,"tags":{"a":-2},"hop":{"ip":"192.0.2.1","next":{"ip":"a\"b"}},"codes":[1,-2],"more":{"x":[1,null,"y"]},"host":"h.test"}`)
}

func framed(id int, index []int, message string) string {
	return string(sure(new(sr.ConfluentHeader).AppendEncode(nil, id, index))) + message
}

func withSchema(t testing.TB, format, schema string) *parse.Bolt {
	return &parse.Bolt{Format: []string{format}, Schema: writeFile(t, "schema", schema)}
}

func TestAvroWithASchemaFile(t *testing.T) {
	const want = `{` + decodedHit + `,"next":null}},"price":-12.34,"tags":{"a":[1,-2]}}`
	bolt := withSchema(t, "avro", avroHit)
	d := newDirect(t, bolt, everything)
	for _, c := range []lineCase{
		{avroExample, want}, {framed(7, nil, avroExample), want}, {compressed("gzip", avroExample), want},
		{avroExample[:len(avroExample)-2], "ends before its schema does"}, {avroExample + "\n", "written with another schema"},
	} {
		d.check("avro", c)
	}
	bolt.Format = []string{"avro", "json"}
	bolt.Fields = []parse.Field{{Name: "remote_addr", From: "hop.ip"}, {Name: "next", From: "hop.next.ip"}}
	run(t, bolt, everything, avroExample, "{\"hop\":{\"ip\":\"::1\"}}\n{}").
		has(t, `{"remote_addr":"192.0.2.1","next":"a\"b"}`, `{"remote_addr":"::1"}`, `{"next":null}`)
}

func TestProtobufWithASchemaFile(t *testing.T) {
	const want = `{` + decodedHit + `}},"tags":{"a":-2},"codes":[1,-2],"more":{"x":[1,null,"y"]},"host":"h.test","bytes":0}`
	example := protoExample(t)
	d := newDirect(t, withSchema(t, "protobuf", protoHit), everything)
	for _, c := range []lineCase{
		{example, want}, {framed(7, []int{1}, example), want}, {example + "\xf8\x07\x01", want}, // The last has a newer field.
		{example[:len(example)-1], "not a whole Protobuf message"}, {"\x22\x01x", "field status is not of the type"}, {combined, "does not fit"},
	} {
		d.check("protobuf", c)
	}
	two := withSchema(t, "protobuf", protoHit+"message Other { string uri = 1; }")
	if _, err := planFor(two, everything); err == nil || !strings.Contains(err.Error(), "name one of shop.Hit, shop.Other in schema_message") {
		t.Errorf("a file of two messages gives %v", err)
	}
	two.SchemaMessage = "Other"
	newDirect(t, two, everything).check("named", lineCase{"\x0a\x02/a", `{"path":"/a"}`})
}

// serveRegistry answers the registry's paths with schemas, except while it is down.
func serveRegistry(t *testing.T, schemas map[string]sr.Schema) (registry *parse.Registry, down *atomic.Bool) {
	down = new(atomic.Bool)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		schema, known := schemas[r.URL.Path]
		switch _, password, _ := r.BasicAuth(); {
		case down.Load() || password != "secret":
			w.WriteHeader(http.StatusServiceUnavailable)
		case !known:
			http.Error(w, `{"error_code":40403,"message":"Schema not found"}`, http.StatusNotFound)
		default:
			sure(0, json.NewEncoder(w).Encode(schema))
		}
	}))
	t.Cleanup(server.Close)
	return &parse.Registry{URL: option.Secret(strings.Replace(server.URL, "://", "://key:secret@", 1))}, down
}

func TestTheRegistryThroughChangesOfSchema(t *testing.T) {
	const older = `{"type":"record","name":"Hit","fields":[{"name":"status","type":"int"},{"name":"uri","type":"string"}]}`
	const peer = `{"type":"record","name":"Peer","namespace":"net","fields":[{"name":"ip","type":"string"}]}`
	const newer = `{"type":"record","name":"Hit","fields":[{"name":"peer","type":%s},{"name":"status","type":"long"}]}`
	registry, down := serveRegistry(t, map[string]sr.Schema{
		"/schemas/ids/1": {Schema: older},
		"/schemas/ids/2": {
			Schema: strings.Replace(newer, "%s", `"net.Peer"`, 1), References: []sr.SchemaReference{{Name: "net.Peer", Subject: "peer", Version: 3}},
		},
		"/subjects/peer/versions/3": {Schema: peer},
		"/schemas/ids/3":            {Schema: protoHit, Type: sr.TypeProtobuf},
		"/schemas/ids/4": {
			Schema: `syntax = "proto3"; import "hit.proto"; import "confluent/meta.proto"; message Seen { shop.Hop hop = 1; }`, Type: sr.TypeProtobuf,
			References: []sr.SchemaReference{{Name: "hit.proto", Subject: "hit", Version: 1}},
		},
		"/subjects/hit/versions/1": {Schema: protoHit, Type: sr.TypeProtobuf},
	})
	first := framed(1, nil, avroMessage(older, map[string]any{"status": 200, "uri": "/a"}))
	second := framed(2, nil, avroMessage(strings.Replace(newer, "%s", peer, 1), map[string]any{"status": 404, "peer": map[string]any{"ip": "::1"}}))
	check(t, &parse.Bolt{Format: []string{"avro"}, Registry: registry}, everything, []lineCase{
		{first, `{"status":200,"path":"/a"}`}, {second, `{"status":404,"uri":null,"peer":{"ip":"::1"}}`}, {first, `{"status":200}`},
		{framed(9, nil, "x"), "the registry has no schema 9"}, {framed(3, nil, "x"), "is one for PROTOBUF"}, {"\x02a", "Confluent's serializers"},
	})
	check(t, &parse.Bolt{Format: []string{"protobuf"}, Registry: registry}, everything, []lineCase{
		{framed(3, []int{1}, protoExample(t)), `{"status":200}`}, {framed(3, []int{1, 1}, "\x0a\x03GET"), `{"method":"GET"}`},
		{framed(4, []int{0}, "\x0a\x03\x0a\x01a"), `{"hop":{"ip":"a"}}`}, {framed(3, []int{5}, ""), "picks a message that its schema lacks"},
	})

	d := newDirect(t, &parse.Bolt{Format: []string{"avro"}, Registry: registry}, everything)
	d.check("up", lineCase{first, `{"status":200}`})
	down.Store(true)
	d.check("known", lineCase{first, `{"status":200}`})
	d.out.Truncate(0)
	err := d.executor.Execute(t.Context(), d.frameOf(first, second), d)
	if !topology.IsTemporary(err) || strings.Contains(err.Error(), "secret") || d.out.Len()+len(d.reasons) > 0 {
		t.Errorf("with the registry down, got %v, %d rows and %v", err, d.out.Len(), d.reasons)
	}
	down.Store(false)
	d.check("back", lineCase{second, `{"status":404}`})
}

func fuzzSchema(f *testing.F, format, schema, example string) {
	f.Add(example)
	f.Add(framed(1, []int{1}, example))
	var tasks [2]*direct
	for i := range tasks {
		tasks[i] = newDirect(f, withSchema(f, format, schema), everything.Union(uses("hop.next.ip")))
	}
	f.Fuzz(func(t *testing.T, message string) { survive(t, tasks, message) })
}

func FuzzAvro(f *testing.F)     { fuzzSchema(f, "avro", avroHit, avroExample) }
func FuzzProtobuf(f *testing.F) { fuzzSchema(f, "protobuf", protoHit, protoExample(f)) }

func TestDamagedBinaryMessages(t *testing.T) {
	const rounds = 500
	random := rand.New(rand.NewPCG(7, 8))
	for message, bolt := range map[string]*parse.Bolt{
		avroExample:                withSchema(t, "avro", avroHit),
		protoExample(t):            withSchema(t, "protobuf", protoHit),
		otlpMessages()["protobuf"]: formats("otlp"),
		otlpMessages()["json"]:     formats("otlp"),
	} {
		tasks := twoTasks(t, bolt, "")
		for range rounds {
			damaged := []byte(message)
			for range 1 + random.IntN(3) {
				at := random.IntN(len(damaged))
				switch random.IntN(3) {
				case 0:
					damaged[at] ^= 1 << random.IntN(8)
				case 1:
					damaged[at] = damaged[random.IntN(len(damaged))]
				default:
					damaged = slices.Delete(damaged, at, at+1)
				}
			}
			survive(t, tasks, string(damaged))
		}
	}
}
