package parse_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/internal/plan"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

type result struct {
	*topologytest.Running
	rows *topologytest.Collector
}

func pipeline(spout topology.Spout, bolt *parse.Bolt, sink *topologytest.Collector) *topology.Topology {
	topo := topology.New("test")
	topo.Spout("in", spout)
	topo.Bolt("parse", bolt).From("in").Parallelism(1)
	topo.Bolt("out", sink).From("parse")
	return topo
}

func run(t *testing.T, bolt *parse.Bolt, demand topology.Demand, messages ...string) result {
	t.Helper()
	rows := &topologytest.Collector{Demand: demand}
	return result{topologytest.Run(t, pipeline(topologytest.Messages(messages...), bolt, rows)), rows}
}

// plan settles a pipeline without running it, and returns the bolt's place in it.
func planFor(bolt *parse.Bolt, demand topology.Demand) (*plan.Node, error) {
	p, err := plan.New(pipeline(topologytest.Messages(), bolt, &topologytest.Collector{Demand: demand}))
	if err != nil {
		return nil, err
	}
	return p.Node("parse"), p.Settle(context.Background(), quiet, true)
}

func settle(t testing.TB, bolt *parse.Bolt, demand topology.Demand) *plan.Node {
	t.Helper()
	node, err := planFor(bolt, demand)
	if err != nil {
		t.Fatal(err)
	}
	return node
}

// writeFile returns the path of a new file.
func writeFile(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func formats(list ...string) *parse.Bolt { return &parse.Bolt{Format: list} }

var everything = topology.Demand{Rest: true}

// uses returns the demand for fields written as "name" or "name:type".
func uses(fields ...string) topology.Demand {
	var demand topology.Demand
	for _, field := range fields {
		name, typeName, typed := strings.Cut(field, ":")
		used := tuple.Field{Name: name}
		if typed {
			if err := used.Type.UnmarshalText([]byte(typeName)); err != nil {
				panic(err)
			}
		}
		demand.Fields = append(demand.Fields, used)
	}
	return demand
}

func object(t testing.TB, text string) map[string]any {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var members map[string]any
	if err := decoder.Decode(&members); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return members
}

// has checks that there is one row for each of want, with at least its members.
func (r result) has(t *testing.T, want ...string) result {
	t.Helper()
	rows := r.rows.JSON()
	if len(rows) != len(want) {
		t.Fatalf("got %d rows, want %d\nrows: %v\ndead letters: %v", len(rows), len(want), rows, r.reasons())
	}
	for i, row := range rows {
		got := object(t, row)
		for name, value := range object(t, want[i]) {
			if have, present := got[name]; !present || !reflect.DeepEqual(have, value) {
				t.Errorf("row %d: %s is %#v, want %#v\n%s", i, name, have, value, row)
			}
		}
	}
	return r
}

// rejects checks that there is one dead letter for each of want, with that in its reason.
func (r result) rejects(t *testing.T, want ...string) result {
	t.Helper()
	reasons := r.reasons()
	if len(reasons) != len(want) {
		t.Fatalf("got the dead letters %q, want %d", reasons, len(want))
	}
	for i, reason := range reasons {
		if !strings.Contains(reason, want[i]) {
			t.Errorf("reason %d is %q, want it to hold %q", i, reason, want[i])
		}
	}
	return r
}

func (r result) reasons() []string {
	var reasons []string
	for _, letter := range r.DeadLetters() {
		reasons = append(reasons, letter.Reason)
	}
	return reasons
}

// A lineCase is a line with the row that it makes, or with part of the reason why it makes none.
type lineCase struct{ line, want string }

// check parses the cases' lines in one run.
func check(t *testing.T, bolt *parse.Bolt, demand topology.Demand, cases []lineCase) result {
	t.Helper()
	var lines, rows, reasons []string
	for _, c := range cases {
		switch lines = append(lines, c.line); {
		case strings.HasPrefix(c.want, "{"):
			rows = append(rows, c.want)
		case c.want != "":
			reasons = append(reasons, c.want)
		}
	}
	return run(t, bolt, demand, lines...).has(t, rows...).rejects(t, reasons...)
}
