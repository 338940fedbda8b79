package parse_test

import (
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topologytest"
)

func TestRequiredFields(t *testing.T) {
	bolt := &parse.Bolt{Format: []string{"json"}, Required: []string{"method", "user_id"}}
	r := check(t, bolt, uses("status", "extra"), []lineCase{
		{`{"request":"GET / HTTP/1.1","user_id":0,"status":200}`, `{"status":200,"user_id":0}`},
		{`{"request":"HELLO","user_id":1}`, `field "method" is required`},
		{`{"method":"GET","user_id":""}`, `field "user_id" is required`},
		{`{"method":"GET"}`, `field "user_id" is required`},
	})
	if absent := r.Meter("parse", "absent_status_total"); absent != 0 {
		t.Errorf("counted %d rows without a status, of lines that made none", absent)
	}
	bolt = &parse.Bolt{Format: []string{"common"}, Required: []string{"statsu"}}
	if _, err := planFor(bolt, everything); err == nil || !strings.Contains(err.Error(), `required: the format has no field "statsu"; did you mean`) {
		t.Errorf("a misspelt field gives %v", err)
	}
}

func TestAKeyThatStopsComingIsReportedAtAnyTime(t *testing.T) {
	var log strings.Builder
	d := newDirect(t, formats("json"), uses("status", "error"))
	d.task.Log = slog.New(slog.NewTextHandler(&log, nil))
	feed := func(line string, frames int, stopped int64) {
		t.Helper()
		for range frames {
			d.execute(d.frameOf(slices.Repeat([]string{line}, 60)...))
		}
		if got := d.Meter("stopped_keys").Load(); got != stopped {
			t.Fatalf("after %s, %d keys have stopped, want %d\n%s", line, got, stopped, &log)
		}
	}
	d.execute(d.frameOf(append(slices.Repeat([]string{`{"status":200}`}, 500), `{"status":500,"error":"rare"}`)...))
	feed(`{"status":200}`, 100, 0)
	feed(`{"statuss":503}`, 3, 1)
	feed(`{"status":200}`, 1, 0)
	feed(`{"statuss":503}`, 3, 1)
	if text := log.String(); strings.Count(text, `stopped having the key \"status\"`) != 2 || strings.Count(text, "again") != 1 ||
		!strings.Contains(text, `did you mean \"statuss\"?`) || strings.Contains(text, "error") {
		t.Errorf("the log is\n%s", text)
	}
}

func TestTheLogHasNothingOfALineThatGoesOn(t *testing.T) {
	if logs := run(t, formats("combined"), everything, combined+` "198.51.100.9"`).Logs(); strings.Contains(logs, "198.51") {
		t.Errorf("the log is\n%s", logs)
	}
}

func TestEachEventKeepsItsIndexThroughAReplay(t *testing.T) {
	state, rows := t.TempDir(), &topologytest.Collector{Demand: uses("n:string", "_offset", parse.IndexField)}
	start := func(required ...string) result {
		spout := topologytest.Messages(`[{"n":"a"},{},{"n":"c"}]`, "{\"n\":\"d\"}\n\n{\"n\":\"e\"}", `{"n":"f"}`)
		r := topologytest.Start(t, pipeline(spout, &parse.Bolt{Format: []string{"json"}, Required: required}, rows), engine.Options{State: state})
		if err := r.Wait(); err != nil {
			t.Fatal(err)
		}
		return result{r, rows}
	}
	want := []string{`{"_offset":0,"_index":0}`, `{"_offset":0,"_index":2}`, `{"_offset":1,"_index":0}`, `{"_offset":1,"_index":1}`, `{"_offset":2,"_index":0}`}
	start("n").has(t, want...).rejects(t, "required")
	saved, err := engine.OpenSaved(t.Context(), state)
	if err != nil {
		t.Fatal(err)
	}
	if err := saved.RequestReplay(); err != nil {
		t.Fatal(err)
	}
	start().has(t, append(want, `{"n":null,"_offset":0,"_index":1}`)...).rejects(t)
}
