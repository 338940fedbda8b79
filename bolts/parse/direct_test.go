package parse_test

import (
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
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
	task     *topology.Task
	meters   map[string]*atomic.Int64
	reasons  []error
}

func newDirect(t testing.TB, bolt *parse.Bolt, demand topology.Demand) *direct {
	t.Helper()
	node := settle(t, bolt, demand)
	d := &direct{t: t, in: node.Input.NewFrame(), out: node.Outputs[topology.Default].NewFrame()}
	var err error
	d.meters = map[string]*atomic.Int64{}
	d.task = &topology.Task{Host: d, Count: 1, Log: quiet, Input: node.Input, Outputs: node.Outputs}
	if d.executor, err = bolt.Open(t.Context(), d.task); err != nil {
		t.Fatal(err)
	}
	return d
}

func (d *direct) Frame(string) *tuple.Frame                         { return d.out }
func (d *direct) Flush() []int                                      { return nil }
func (d *direct) Reject(_ tuple.Tuple, reason error)                { d.reasons = append(d.reasons, reason) }
func (d *direct) Restore(string, string, topology.KeyedState) error { return nil }

func (d *direct) Meter(name string) *atomic.Int64 {
	if d.meters[name] == nil {
		d.meters[name] = new(atomic.Int64)
	}
	return d.meters[name]
}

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
	if err := d.executor.Execute(context.Background(), in, d); err != nil {
		d.t.Fatal(err)
	}
	return d.out
}

// check parses one message, which makes one row or one dead letter.
func (d *direct) check(name string, c lineCase) {
	d.t.Helper()
	out := d.execute(d.frameOf(c.line))
	got := fmt.Sprint(d.reasons)
	if out.Len() > 0 {
		got = string(out.Tuple(0).AppendJSON(nil))
	}
	right := out.Len() == 0 && strings.Contains(got, c.want)
	if strings.HasPrefix(c.want, "{") {
		right = out.Len() == 1 && hasMembers(d.t, got, c.want)
	}
	if !right || out.Len()+len(d.reasons) != 1 {
		d.t.Errorf("%s\n line: %.300q\n  got: %s %v\n want: %s", name, c.line, got, d.reasons, c.want)
	}
}

func hasMembers(t testing.TB, row, want string) bool {
	got := object(t, row)
	for name, value := range object(t, want) {
		if have, present := got[name]; !present || !reflect.DeepEqual(have, value) {
			return false
		}
	}
	return true
}
