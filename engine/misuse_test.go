package engine_test

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/health"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

func TestACourierThatPanicsGivesAnErrorAndLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options, sink := engine.Options{State: t.TempDir()}, new(topologytest.Collector)
		broken := &batching.Bolt{Writer: batching.WriterFunc(func(context.Context, topology.Batch) error { panic("oops") })}
		for range 2 {
			expectError(t, topologytest.Start(t, chain(finiteNumbers(10, 10), broken), options).Wait(), "out: panic: oops", "misuse_test.go")
		}
		run := topologytest.Start(t, chain(listening{numbers(10, 10)}, broken), options)
		time.Sleep(time.Minute)
		expectCondition(t, run, "out", health.Waiting, "panic: oops")
		run.Kill()
		finish(t, topologytest.Start(t, chain(finiteNumbers(10, 10), sink), options))
		expectIDs(t, sink, upTo(10))
	})
}

// halfway is a spout whose Next panics after it has emitted rows and set its position.
type halfway struct {
	*topologytest.Feeder
	topology.Reader
}

func (h halfway) Open(ctx context.Context, task *topology.Task) (_ topology.Reader, err error) {
	h.Reader, err = h.Feeder.Open(ctx, task)
	return h, err
}

func (h halfway) Next(ctx context.Context, out topology.SpoutOutput) error {
	err := h.Reader.Next(ctx, out)
	if frame := out.Frame(topology.Default); frame.Tuple(0).Int("id") == 20 {
		frame.Truncate(5)
		panic("oops")
	}
	return err
}

func TestAReaderThatPanicsGivesAnErrorAndItsStepDoesNotCount(t *testing.T) {
	options, sink := engine.Options{State: t.TempDir()}, new(topologytest.Collector)
	expectError(t, topologytest.Start(t, chain(halfway{Feeder: numbers(50, 10)}, sink), options).Wait(), "in: panic: oops")
	finish(t, topologytest.Start(t, chain(finiteNumbers(50, 10), sink), options))
	expectIDs(t, sink, upTo(50))
}

func TestASpoutThatCallsABoltsMethodsIsToldSo(t *testing.T) {
	for want, misuse := range map[string]func(*topology.Task){
		"in: only a bolt can have keyed state": func(task *topology.Task) { _, _ = topology.OpenState[int](task, "count") },
		"in: only a bolt can call TickEvery":   func(task *topology.Task) { task.TickEvery(time.Second) },
		"in: only a bolt can call Wake":        func(task *topology.Task) { task.Wake() },
		"in: only a bolt can have an outbox":   func(task *topology.Task) { task.Outbox(nil, 0).Seal() },
	} {
		spout := &topology.BasicSpout{
			Streams: topology.Streams{Emits: []tuple.Field{idField}},
			New: func(_ context.Context, task *topology.Task) (topology.TupleReader, error) {
				misuse(task)
				return topology.ReaderFunc(func(context.Context, *topology.SpoutEmitter) error { return io.EOF }), nil
			},
		}
		expectError(t, topologytest.Start(t, chain(spout, new(topologytest.Collector)), engine.Options{}).Wait(), want)
	}
}

type ignoring struct{}

func (ignoring) Execute(tuple.Tuple, *topology.Emitter) error { return nil }

type (
	misspelt       struct{ ignoring }
	wrongKind      struct{ ignoring }
	wrongSignature struct{ ignoring }
	byValue        struct{ ignoring }
	closesOddly    struct{ ignoring }
	hasHelpers     struct{ ignoring }
)

func (misspelt) Finnish(*topology.Emitter) error                            { return nil }
func (wrongKind) Watermark(time.Time, *topology.Emitter) (time.Time, error) { return time.Time{}, nil }
func (wrongSignature) Tick(*topology.Emitter) error                         { return nil }
func (*byValue) Finish(*topology.Emitter) error                             { return nil }
func (closesOddly) Close()                                                  {}
func (hasHelpers) Report(*topology.Emitter) error                           { return nil }
func (hasHelpers) Commit(string) error                                      { return nil }

func TestAMethodThatWillNeverBeCalledIsReported(t *testing.T) {
	run := func(executor topology.TupleExecutor) *topologytest.Running {
		bolt := &topology.Basic{New: func(context.Context, *topology.Task) (topology.TupleExecutor, error) { return executor, nil }}
		return topologytest.Start(t, chain(finiteNumbers(1, 1), bolt), engine.Options{})
	}
	expectError(t, run(misspelt{}).Wait(), "out: the method Finnish", "did you mean Finish?")
	expectError(t, run(wrongKind{}).Wait(), "out: the method Watermark", "the executor of a Basic bolt does not")
	expectError(t, run(wrongSignature{}).Wait(), "out: the method Tick", "func(time.Time, *topology.Emitter) error")
	expectError(t, run(byValue{}).Wait(), "out: the method Finish", "return a pointer")
	if logs := finish(t, run(closesOddly{})).Logs(); !strings.Contains(logs, "method=Close") {
		t.Errorf("the log has %q", logs)
	}
	if logs := finish(t, run(hasHelpers{})).Logs(); logs != "" {
		t.Errorf("the log has %q", logs)
	}
}
