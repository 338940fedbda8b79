package parse_test

import (
	"log/slog"
	"sync/atomic"
	"testing"

	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

var quiet = slog.New(slog.DiscardHandler)

// A direct calls one task with no engine, for benchmarks and fuzzing.
type direct struct {
	topology.Output
	topology.Host

	t        testing.TB
	executor topology.Executor
	in, out  *tuple.Frame
	meter    atomic.Int64
	reasons  []error
}

func newDirect(t testing.TB, bolt *parse.Bolt, demand topology.Demand) *direct {
	t.Helper()
	node := settle(t, bolt, demand)
	d := &direct{t: t, in: node.Input.NewFrame(), out: node.Outputs[topology.Default].NewFrame()}
	var err error
	task := &topology.Task{Host: d, Count: 1, Log: quiet, Input: node.Input, Outputs: node.Outputs}
	if d.executor, err = bolt.Open(t.Context(), task); err != nil {
		t.Fatal(err)
	}
	return d
}

func (d *direct) Frame(string) *tuple.Frame                         { return d.out }
func (d *direct) Flush() []int                                      { return nil }
func (d *direct) Reject(_ tuple.Tuple, reason error)                { d.reasons = append(d.reasons, reason) }
func (d *direct) Meter(string) *atomic.Int64                        { return &d.meter }
func (d *direct) Restore(string, string, topology.KeyedState) error { return nil }

func (d *direct) frameOf(messages ...string) *tuple.Frame {
	frame := d.in.Schema().NewFrame()
	for i, message := range messages {
		frame.Named(tuple.RawField).AppendString(message)
		frame.Named(tuple.OffsetField).AppendInt(int64(i))
		frame.EndRow(tuple.NoParent)
	}
	return frame
}

// execute returns the rows of a frame, which last until the next call.
func (d *direct) execute(in *tuple.Frame) *tuple.Frame {
	d.out.Truncate(0)
	d.reasons = nil
	if err := d.executor.Execute(d.t.Context(), in, d); err != nil {
		d.t.Fatal(err)
	}
	return d.out
}
