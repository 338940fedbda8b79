package parse_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/bolts/parse/internal/format"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

func TestJSONValues(t *testing.T) {
	const clean, noon = `{"status":200,"ua":"😀"}`, `{"time":"2026-03-10T00:30:00Z"}`
	check(t, formats("json"), uses("ua:string", "status:uint", "upstream_time:float", "id:uint", "time:time", "tags:[]string", "ok:bool"), []lineCase{
		{`{"ua":"caf\xC3\xA9 \x22x\x22"}`, `{"ua":"café \"x\""}`},
		{`{"status":200,"upstream_time":-}`, `{"status":200,"upstream_time":null}`},
		{`{"upstream_time":"-","ua":"-"}`, `{"upstream_time":null,"ua":null}`},
		{`{"upstream_time":"","ua":""}`, `{"upstream_time":null,"ua":""}`},
		{`{"upstream_time":null,"status":000}`, `{"upstream_time":null,"status":0}`},
		{clean, clean},
		{`{"ua":"😀","status":"200"}`, clean},
		{` { "x" : {"status":1,"y":[{},"}",[]]} , "st\u0061tus" : 2e2 ,"ua": "\ud83d\ude00" } `, clean},
		{`{"status":1,"status":200,"ua":"😀"}`, clean},
		{`{}`, `{"status":null}`},
		{`{"id":9007199254740993,"ok":true}`, `{"id":9007199254740993,"ok":true}`},
		{`{"time":1773102600.25}`, `{"time":"2026-03-10T00:30:00.25Z"}`},
		{`{"time":1773102600000}`, noon},
		{`{"time":"2026-03-10T01:30:00+01:00"}`, noon},
		{`{"time":"2026-03-10 00:30:00"}`, noon},
		{`{"tags":["a\n",null,7],"ua":{"a":1}}`, `{"tags":["a\n",null,"7"],"ua":"{\"a\":1}"}`},
		{`{"time":"10.03.2026 00:30:00"}`, noon},
		{`{"time":"10 Mar 2026 00:30:00"}`, noon},
		{`{"time":"10/03/2026 00:30:00"}`, "its day or its month first"},
		{`[`, "each event on a line of its own"},
		{`{"tags":"a"}`, `{"tags":["a"]}`},
		{`{"status":"oops"}`, `field "status": "oops" is not a whole number`},
		{`{"status":-1}`, "out of range"},
		{`{"status":oops}`, "expected a value at byte 11"},
		{`{"status":200`, "expected a comma or }, but the line ends"},
		{`{"ua":"cut`, "the line ends"},
		{`{"status":200,}`, "expected a key"},
		{`{"status":200} x`, "expected the end of the line"},
		{`[{"status":200}`, "expected a JSON object"},
		{`plain text`, "expected a JSON object"},
	})
}

func TestZoneAppliesToTimesWithoutOne(t *testing.T) {
	run(t, &parse.Bolt{Format: []string{"json"}, Zone: "Europe/Berlin"}, uses("time"),
		`{"time":"2026-07-10 02:30:00"}`, `{"time":"2026-07-10T00:30:00Z"}`,
	).has(t, `{"time":"2026-07-10T00:30:00Z"}`, `{"time":"2026-07-10T00:30:00Z"}`)
}

func TestJSONKeepsEveryKeyWhenAllIsWanted(t *testing.T) {
	r := check(t, formats("json"), everything, []lineCase{
		{`{"time_iso8601":"2026-03-10T08:00:00+00:00","request":"GET /a?b HTTP/1.1","body_bytes_sent":"7","http_user_agent":"x","id":9007199254740993}`,
			`{"time":"2026-03-10T08:00:00Z","method":"GET","path":"/a","query":"b","bytes":7,"user_agent":"x","id":9007199254740993}`},
		{`{"uri":"/own","request_uri":"/other","http_host":"h.test:1"}`, `{"uri":"/other","document_uri":"/own","host":"h.test","http_host":"h.test:1"}`},
		{`{"request":"GET /a HTTP/1.1","request_method":"PUT"}`, `{"method":"PUT","uri":"/a"}`},
		{`{"a":-,"b":"\x22","c":{"d":[-,007,"\xC3\xA9",true,false,null,1e3]},"e\"":"-"}`, `{"a":null,"b":"\"","c":{"d":[null,"007","é",true,false,null,1e3]},"e\"":null}`},
	})
	if got := r.rows.Strings(tuple.ExtraField)[0]; got != `{"id":9007199254740993}` {
		t.Errorf("extra is %s", got)
	}
	got := run(t, formats("json"), uses("id", "extra"), `{"id":1,"status":2,"x":"y"}`).rows.Strings(tuple.ExtraField)
	if !slices.Equal(got, []string{`{"status":2,"x":"y"}`}) {
		t.Errorf("extra is %s", got)
	}
}

func TestJSONFieldsAndPaths(t *testing.T) {
	bolt := &parse.Bolt{Format: []string{"json"}, Fields: []parse.Field{
		{Name: "agent", From: "req.headers.User-Agent.0"},
		{Name: "app", From: "labels.app.example.test/name"},
		{Name: "n", From: "req.n", Type: tuple.Int},
		{Name: "req", Type: tuple.JSON},
		{Name: "time", From: "at"},
		{Name: "upstream_response_time"},
	}}
	r := check(t, bolt, everything, []lineCase{
		{`{"req":{"n":"3","headers":{"User-Agent":["a\/b","c"]}},"labels":{"app.example.test/name":"shop"},"at":1773102600,"status":200}`,
			`{"agent":"a/b","app":"shop","n":3,"req":{"n":"3","headers":{"User-Agent":["a/b","c"]}},"time":"2026-03-10T00:30:00Z"}`},
		{`{"req.n":4,"req":"text","upstream_response_time":"0.5, 1"}`, `{"agent":null,"n":4,"req":"text","upstream_response_time":[0.5,1]}`},
	})
	if got := len(r.rows.Tuples()[0].Frame().Schema().Fields()); got != len(bolt.Fields) {
		t.Errorf("got %d fields, want only the listed ones", got)
	}
}

func TestJSONArraysAndDocuments(t *testing.T) {
	r := run(t, formats("json"), uses("n:int"),
		`[{"n":1}, {"n":"x"}, {"n":2}, 5]`, "{\r\n  \"n\": 3\r\n}\r\n", "{\"n\":4}\n{\"n\":5}\n", "[\n{\"n\":6}\n]", "[]",
	).has(t, `{"n":1}`, `{"n":2}`, `{"n":3}`, `{"n":4}`, `{"n":5}`, `{"n":6}`).rejects(t, `"x" is not`, "a JSON object")
	if raw := r.DeadLetters()[0].Raw; raw != `{"n":"x"}` {
		t.Errorf("the dead letter holds %s, want the one event", raw)
	}
}

func TestJSONLimits(t *testing.T) {
	nested := func(depth int) string {
		return `{"n":1,"x":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
	}
	wide := func(keys int) string {
		var text strings.Builder
		for i := range keys - 1 {
			fmt.Fprintf(&text, `"k%d":0,`, i)
		}
		return "{" + text.String() + `"n":1}`
	}
	check(t, formats("json"), uses("n:int"), []lineCase{
		{nested(format.MaxDepth), `{"n":1}`},
		{nested(format.MaxDepth + 1), "at most 64 deep"},
		{nested(1 << 20), "at most 64 deep"},
		{wide(format.MaxKeys), `{"n":1}`},
		{wide(format.MaxKeys + 1), "at most 10000 keys"},
		{`{"n":2}`, `{"n":2}`},
	})
}

func TestAbsentKeysAreCountedAndNamed(t *testing.T) {
	for _, rows := range []int{3, 9000} {
		messages := slices.Repeat([]string{`{"userid":"u","status":200}`, `{"userid":"u"}`, `{"status":"oops"}`}, rows/3)
		sink := &topologytest.Collector{Demand: uses("user_id", "status")}
		topo := pipeline(topologytest.Messages(messages...), formats("json"), sink)
		r := topologytest.Run(t, topo)
		if user, status := r.Meter("parse", "absent_user_id_total"), r.Meter("parse", "absent_status_total"); user != int64(rows/3*2) || status != int64(rows/3) {
			t.Errorf("%d rows: counted %d without user_id and %d without status", rows, user, status)
		}
		if logs := r.Logs(); strings.Count(logs, "no line has had the key") != 1 || !strings.Contains(logs, `did you mean \"userid\"?`) {
			t.Errorf("%d rows: the log is\n%s", rows, logs)
		}
	}
}
