package engine_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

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
