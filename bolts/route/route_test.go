package route_test

import (
	"strings"
	"testing"

	"github.com/downspout-go/downspout/bolts/internal/bolttest"
	"github.com/downspout-go/downspout/bolts/route"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
)

func TestStreams(t *testing.T) {
	for match, want := range map[string]struct {
		errors, slow string
		reasons      []string
	}{
		"first": {"1 2 5", "3", nil},
		"all":   {"1 2", "2 3", []string{`stream "slow": took: "x" is not a number`}},
	} {
		bolt := &route.Bolt{Match: match, Streams: []route.Stream{
			{Name: "errors", When: "status >= 500"}, {Name: "slow", When: "took > 1"}, {Name: "spare", When: "false"},
		}}
		p := bolttest.JSON(bolt, "status", `{"id":1,"status":500}`, `{"id":2,"status":502,"took":2}`, `{"id":3,"status":200,"took":2}`,
			`{"id":4,"status":204}`, `{"id":5,"status":500,"took":"x"}`)
		errors, slow := &topologytest.Collector{Demand: topology.Demand{}.With("id")}, new(topologytest.Collector)
		slow.Demand = errors.Demand.With("took")
		p.Bolt("errors", errors).From("bolt.errors")
		p.Bolt("slow", slow).From("bolt.slow")
		run := p.Gives(t, []string{`{"status":204}`}, want.reasons...)
		if a, b := strings.Join(errors.Strings("id"), " "), strings.Join(slow.Strings("id"), " "); a != want.errors || b != want.slow {
			t.Errorf("%s: errors are %s, and slow are %s", match, a, b)
		}
		if logs := run.Logs(); strings.Count(logs, "nothing reads") != 1 || !strings.Contains(logs, "stream=spare") {
			t.Error(logs)
		}
	}
}

func TestMistakes(t *testing.T) {
	bolttest.Combined(&route.Bolt{Streams: []route.Stream{{Name: "default", When: "true"}}}).IsRefused(t, "streams.0.name: there is a stream")
	bolttest.Combined(&route.Bolt{Streams: []route.Stream{{Name: "a", When: "byts > 1"}}}).IsRefused(t, "streams.0.when: ")
}

func TestUnmatchedTuplesAreDroppedOnlyIfTheConfigSaysSo(t *testing.T) {
	pipeline := func(unmatched, when string) bolttest.Pipeline {
		p := bolttest.Pipeline{Topology: topology.New("test"), Sink: new(topologytest.Collector)}
		p.Spout("rows", topologytest.Rows(topology.FieldsOf("status:int"), []any{200}, []any{503}))
		p.Bolt("sort", &route.Bolt{Unmatched: unmatched, Streams: []route.Stream{{Name: "errors", When: when}}}).From("rows")
		p.Bolt("sink", p.Sink).From("sort.errors")
		return p
	}
	pipeline("", "status >= 500").IsRefused(t, "add the line unmatched: drop")
	pipeline("", "true").Gives(t, []string{`{"status":200}`, `{"status":503}`})
	if run := pipeline("drop", "status >= 500").Gives(t, []string{`{"status":503}`}); run.Meter("sort", "unmatched_total") != 1 {
		t.Error("the dropped tuple was not counted")
	}
	bolttest.Combined(&route.Bolt{Unmatched: "drop", Streams: []route.Stream{{Name: "a", When: "true"}}}).IsRefused(t, "unmatched: is drop")
}
