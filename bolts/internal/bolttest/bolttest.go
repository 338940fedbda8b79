// Package bolttest runs one bolt over JSON lines, for the tests of the bolts that pass rows on.
package bolttest

import (
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/internal/plan"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
)

// Name is that of the bolt under test.
const Name = "bolt"

// A Pipeline is a spout, the parse bolt, the bolt under test and a Collector.
type Pipeline struct {
	*topology.Topology
	Sink *topologytest.Collector
}

// New returns a pipeline that keeps the order of its lines. The sink asks for the named fields, or else for all.
func New(spout topology.Spout, format string, bolt topology.Bolt, fields ...string) Pipeline {
	p := Pipeline{topology.New("test"), &topologytest.Collector{Demand: topology.Demand{}.With(fields...)}}
	p.Spout("lines", spout)
	p.Bolt("parse", &parse.Bolt{Format: []string{format}}).From("lines").Parallelism(1)
	p.Bolt(Name, bolt).From("parse").Parallelism(1)
	p.Bolt("sink", p.Sink).From(Name)
	return p
}

// JSON is New for JSON lines, with the fields parted by spaces.
func JSON(bolt topology.Bolt, fields string, lines ...string) Pipeline {
	return New(topologytest.Messages(lines...), "json", bolt, strings.Fields(fields)...)
}

// Gives runs the pipeline, and expects the rows as JSON, and one dead letter with each of the reasons.
func (p Pipeline) Gives(t testing.TB, rows []string, reasons ...string) *topologytest.Running {
	t.Helper()
	run := topologytest.Run(t, p.Topology)
	if got := p.Sink.JSON(); !slices.Equal(got, rows) {
		t.Errorf("got rows\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(rows, "\n"))
	}
	var got []string
	for _, letter := range run.DeadLetters() {
		got = append(got, letter.Reason)
	}
	if !slices.EqualFunc(got, reasons, strings.Contains) {
		t.Errorf("got dead letters %q, want %q", got, reasons)
	}
	return run
}

// Settle returns the pipeline's plan, with its schemas.
func (p Pipeline) Settle(t testing.TB) (*plan.Plan, error) {
	planned, err := plan.New(p.Topology)
	if err != nil {
		return nil, err
	}
	return planned, planned.Settle(t.Context(), slog.New(slog.DiscardHandler), true)
}

// IsRefused expects an error at start that has the given words.
func (p Pipeline) IsRefused(t testing.TB, words string) {
	t.Helper()
	_, err := p.Settle(t)
	Says(t, err, words)
}

// Says expects an error that has the given words.
func Says(t testing.TB, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got error %v, want one with %q", err, words)
	}
}

// Combined returns a pipeline over one line in the combined format.
func Combined(bolt topology.Bolt, fields ...string) Pipeline {
	const line = `203.0.113.77 - - [10/Mar/2026:08:00:00 +0000] "GET /users/42?token=s3cret HTTP/1.1" 200 512 "-" "curl/8.5.0"`
	return New(topologytest.Messages(line), "combined", bolt, fields...)
}
