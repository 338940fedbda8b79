package parse_test

import (
	"context"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/plan"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

func TestABadLineIsRejectedAndReplayedAlone(t *testing.T) {
	state, rows := t.TempDir(), &topologytest.Collector{Demand: uses("bytes", "_raw", "_offset")}
	message := "\ufeff" + combined + "\r\n\r\n" + common + "\r\n" + combined + "\n"
	start := func(bolt *parse.Bolt) result {
		r := topologytest.Start(t, pipeline(topologytest.Messages("", message), bolt, rows), engine.Options{State: state})
		if err := r.Wait(); err != nil {
			t.Fatal(err)
		}
		return result{r, rows}
	}
	const row = `{"bytes":12,"_offset":1}`
	r := start(formats("combined")).has(t, row, row).rejects(t, "does not fit combined")
	if letter := r.DeadLetters()[0]; letter.Raw != common || letter.Offset != 1 || letter.Spout != "in" {
		t.Errorf("the dead letter is %+v", letter)
	}
	saved, err := engine.OpenSaved(t.Context(), state)
	if err != nil {
		t.Fatal(err)
	}
	if err := saved.RequestReplay(); err != nil {
		t.Fatal(err)
	}
	start(formats("combined", "common")).has(t, row, row, row).rejects(t)
	if got := rows.Strings("_raw"); !slices.Equal(got, []string{combined, combined, common}) {
		t.Errorf("_raw is %q, want each row's own line", got)
	}
}

func TestAMessageWithMoreLinesThanAFrame(t *testing.T) {
	const lines = 5 * tuple.FrameRows
	r := run(t, formats("$status"), uses("status", "_offset"), strings.Repeat("200\n", lines)+"x", "404").rejects(t, "a number")
	if got := r.rows.JSON(); len(got) != lines+1 || got[lines-1] != `{"status":200,"_offset":0}` || got[lines] != `{"status":404,"_offset":1}` {
		t.Errorf("got %d rows, ending in %v", len(got), got[len(got)-2:])
	}
}

func TestALargeFieldRepeatedForEachLineIsSentInParts(t *testing.T) {
	fields := []tuple.Field{{Name: tuple.RawField, Type: tuple.String}, {Name: "_key", Type: tuple.String}}
	sizes, topo := &frameSizes{}, topology.New("test")
	topo.Spout("in", topologytest.Rows(fields, []any{strings.Repeat("200\n", 50), strings.Repeat("k", tuple.FrameBytes/2)}))
	topo.Bolt("parse", formats("$status")).From("in")
	topo.Bolt("sizes", sizes).From("parse")
	topologytest.Run(t, topo)
	if sizes.rows != 50 || sizes.largest > 3*tuple.FrameBytes {
		t.Errorf("got %d rows, in frames of up to %d bytes", sizes.rows, sizes.largest)
	}
}

type frameSizes struct{ rows, largest int }

func (*frameSizes) Declare(*topology.Declaration) error { return nil }

func (f *frameSizes) Open(context.Context, *topology.Task) (topology.Executor, error) { return f, nil }

func (f *frameSizes) Execute(_ context.Context, in *tuple.Frame, _ topology.Output) error {
	f.rows, f.largest = f.rows+in.Len(), max(f.largest, in.Size(0, in.Len()))
	return nil
}

func TestOneParseFeedsAnother(t *testing.T) {
	chain := func(outer, inner *parse.Bolt, demand topology.Demand, message string) result {
		rows, topo := &topologytest.Collector{Demand: demand}, topology.New("test")
		topo.Spout("in", topologytest.Messages(message))
		topo.Bolt("outer", outer).From("in")
		topo.Bolt("inner", inner).From("outer")
		topo.Bolt("out", rows).From("inner")
		return result{topologytest.Run(t, topo), rows}
	}
	r := chain(&parse.Bolt{Format: []string{"json"}, Fields: []parse.Field{{Name: "message"}, {Name: "pod", From: "kubernetes.pod"}}},
		&parse.Bolt{Format: []string{"$status"}, Field: "message"}, everything, `{"message":"200","kubernetes":{"pod":"p"}}`)
	if got := r.rows.JSON(); !slices.Equal(got, []string{`{"status":200,"pod":"p"}`}) {
		t.Errorf("got %v", got)
	}
	chain(formats("json"), &parse.Bolt{Format: []string{"json"}, Field: "records"}, uses("n:int", "site", "_offset"),
		`{"site":"outer","records":[{"n":1},{"n":"x"},{"n":2,"site":"own"}]}`,
	).has(t, `{"n":1,"site":"outer","_offset":0}`, `{"n":2,"site":"own"}`).rejects(t, `"x" is not`)
	chain(formats("json"), &parse.Bolt{Format: []string{"json"}, Field: "message"}, uses("n"), `{}`).has(t).rejects(t, `"message" is null`)
}

func TestOnlyWantedFieldsAreMade(t *testing.T) {
	r := run(t, formats("combined"), uses("path"), strings.Replace(combined, "10/Mar", "99/Mar", 1))
	if got := r.rows.JSON(); !slices.Equal(got, []string{`{"path":"/a"}`}) {
		t.Errorf("got %v", got)
	}
	if _, err := settle(t, formats("combined"), uses("path")).Outputs[topology.Default].Lookup("useragent"); err == nil || !strings.Contains(err.Error(), `"user_agent"`) {
		t.Errorf("a misspelt field gives %v", err)
	}
}

func TestParallelism(t *testing.T) {
	for format, want := range map[string]int{"combined": runtime.GOMAXPROCS(0), "w3c": 1, "cloudfront": 1, "csv": 1} {
		topo := topology.New("test")
		topo.Spout("in", topologytest.Messages())
		topo.Bolt("parse", formats(format)).From("in")
		p, err := plan.New(topo)
		if err == nil {
			err = p.Settle(t.Context(), quiet, true)
		}
		if err != nil || p.Node("parse").Tasks != want {
			t.Errorf("%s: %d tasks and error %v, want %d", format, p.Node("parse").Tasks, err, want)
		}
	}
}

func TestMistakesInOptions(t *testing.T) {
	json := []string{"json"}
	for want, bolt := range map[string]*parse.Bolt{
		"format: is required":                       {},
		`did you mean "combined"?`:                  formats("combinde"),
		"format.1: the quote that starts":           formats("json", "log_format a '$status"),
		`escape cannot be "xml"`:                    formats("log_format a escape=xml '$status';"),
		"give each format as an item":               formats("log_format a '$status'; log_format b '$host';"),
		"it has no variables":                       formats("log_format a 'text';"),
		"spans several lines":                       formats("$status\n$host"),
		"%J is not a directive":                     formats("%h %J"),
		"the time code %V":                          formats("%{%V}t"),
		"missing closing )":                         formats("(?P<a>x"),
		`zone: there is no zone "Berlin"`:           {Format: json, Zone: "Berlin"},
		`envelope: there is no envelope "sislog"`:   {Format: json, Envelope: []string{"sislog"}},
		"envelope_key: is for a json envelope":      {Format: json, EnvelopeKey: "log"},
		"separator: cannot be":                      {Format: json, Separator: "::"},
		`field: there is no field "message"`:        {Format: json, Field: "message"},
		`field: "_offset" is of type int`:           {Format: json, Field: "_offset"},
		`fields.1.name: "a" is listed twice`:        {Format: json, Fields: []parse.Field{{Name: "a"}, {Name: "a"}}},
		`no field "statsu"; did you mean "status"?`: {Format: []string{"common"}, Fields: []parse.Field{{Name: "code", From: "statsu"}}},
	} {
		if _, err := planFor(bolt, everything); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
