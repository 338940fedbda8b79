package engine_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

func TestAStopDoesNotFailTheTuplesOfABoltThatKeptItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := &topology.Basic{
			Streams: topology.Streams{Emits: []tuple.Field{idField}},
			New: func(ctx context.Context, _ *topology.Task) (topology.TupleExecutor, error) {
				return topology.TupleFunc(func(t tuple.Tuple, out *topology.Emitter) error {
					time.Sleep(time.Second)
					out.Emit(t.Int("id"))
					return ctx.Err()
				}), nil
			},
		}
		sink := new(topologytest.Collector)
		run := topologytest.Start(t, chain(numbers(5, 5), slow, sink), engine.Options{})
		time.Sleep(2 * time.Second)
		if err := run.Stop(); err != nil {
			t.Fatal(err)
		}
		expectIDs(t, sink, upTo(5))
	})
}

// onTick ignores its input, and acts on ticks.
type onTick func(out *topology.Emitter) error

func (onTick) Execute(tuple.Tuple, *topology.Emitter) error       { return nil }
func (tick onTick) Tick(_ time.Time, out *topology.Emitter) error { return tick(out) }

func tickedEvery(period time.Duration, tick onTick) *topology.Basic {
	return &topology.Basic{
		Streams: topology.Streams{Emits: []tuple.Field{idField}},
		New: func(_ context.Context, task *topology.Task) (topology.TupleExecutor, error) {
			task.TickEvery(period)
			return tick, nil
		},
	}
}

func TestABoltsOwnCancellationIsNoCleanEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failing := tickedEvery(time.Second, func(*topology.Emitter) error { return fmt.Errorf("refreshing: %w", context.Canceled) })
		if err := topologytest.Start(t, chain(numbers(1, 1), failing), engine.Options{}).Wait(); !errors.Is(err, context.Canceled) {
			t.Errorf("the run ended with %v", err)
		}
	})
}

func TestARunEndsThoughTicksEmitFasterThanBatchesAreDelivered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		chatty := tickedEvery(100*time.Millisecond, func(out *topology.Emitter) error { out.Emit(1); return nil })
		slow := batching.WriterFunc(func(context.Context, topology.Batch) error { time.Sleep(250 * time.Millisecond); return nil })
		spout := paced{Feeder: finiteNumbers(1, 1), period: time.Second}
		run := topologytest.Start(t, chain(spout, chatty, &batching.Bolt{Writer: slow}), engine.Options{})
		deadline := time.AfterFunc(10*time.Second, run.Kill)
		if finish(t, run); !deadline.Stop() {
			t.Error("the run did not end")
		}
	})
}
