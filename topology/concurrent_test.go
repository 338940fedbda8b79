package topology_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
)

type number struct{ N int }

type square struct{ Square int }

func numbers(count int) *topologytest.Feeder {
	feeder := topologytest.NewFeeder(topology.FieldsOf("n:int")...)
	for n := range count {
		feeder.Feed(n)
	}
	feeder.End()
	return feeder
}

func expectSquares(t *testing.T, sink *topologytest.Collector, count int, except ...int) {
	t.Helper()
	var want []string
	for n := range count {
		if !slices.Contains(except, n) {
			want = append(want, fmt.Sprintf(`{"n":%d,"square":%d}`, n, n*n))
		}
	}
	if got := sink.JSON(); !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestSlowCallsRunUpToTheLimitAndKeepTheirOrder(t *testing.T) {
	for _, frameRows := range []int{1, 2048} {
		synctest.Test(t, func(t *testing.T) {
			var mu sync.Mutex
			running, most := 0, 0
			count := func(change int) {
				mu.Lock()
				defer mu.Unlock()
				running += change
				most = max(most, running)
			}
			feeder := numbers(200)
			feeder.FrameRows = frameRows
			topo, sink := between(feeder, topology.ProcessConcurrently(20, time.Second, func(ctx context.Context, in number) (square, error) {
				count(1)
				defer count(-1)
				return square{in.N * in.N}, pause(ctx, time.Duration(100-in.N%7)*time.Millisecond)
			}).PassingOn())
			began := time.Now()
			run := topologytest.Run(t, topo)
			expectSquares(t, sink, 200)
			if took := time.Since(began); most != 20 || took > 1200*time.Millisecond || strings.Contains(run.Logs(), "WARN") {
				t.Errorf("in frames of %d, %d calls ran at once, and ten rounds took %s:\n%s", frameRows, most, took, run.Logs())
			}
		})
	}
}

func TestASlowCallThatFailsCostsOnlyItsTuple(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		topo, sink := between(numbers(10), topology.ProcessConcurrently(4, time.Second, func(ctx context.Context, in number) (square, error) {
			switch {
			case in.N == 2:
				return square{}, pause(ctx, time.Hour)
			case in.N == 4:
				panic("four")
			case in.N > 5 && time.Since(began) < time.Minute:
				return square{}, topology.Temporary(errors.New("the service is down"))
			}
			return square{in.N * in.N}, nil
		}).PassingOn())
		letters := topologytest.Run(t, topo).DeadLetters()
		expectSquares(t, sink, 10, 2, 4)
		if len(letters) != 2 || !strings.Contains(letters[0].Reason, "did not return within 1s") {
			t.Errorf("dead letters: %v", letters)
		}
	})
}

func TestSlowCallsHoldUpNoCheckpointAndCountOnceThroughAKill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hangs atomic.Bool
		hangs.Store(true)
		feeder, options := numbers(30), engine.Options{State: t.TempDir()}
		feeder.FrameRows = 7
		topo, sink := between(feeder, topology.ProcessConcurrently(8, time.Hour, func(ctx context.Context, in number) (square, error) {
			if in.N == 10 && hangs.Load() {
				return square{}, pause(ctx, time.Hour)
			}
			return square{in.N * in.N}, nil
		}).PassingOn())
		beside := new(topologytest.Collector)
		topo.Bolt("beside", beside).From("in")
		run := topologytest.Start(t, topo, options)
		time.Sleep(3 * time.Second)
		expectSquares(t, sink, 10) // A batch is delivered only after a checkpoint.
		if beside.Len() != 30 {
			t.Errorf("another sink has %d of 30 rows", beside.Len())
		}
		run.Kill()
		hangs.Store(false)
		if err := topologytest.Start(t, topo, options).Wait(); err != nil {
			t.Fatal(err)
		}
		expectSquares(t, sink, 30)
	})
}
