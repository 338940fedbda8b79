package engine_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

var fieldN = topology.FieldsOf("n:int")

// An ackRig is a tracked feeder with a chain of bolts.
type ackRig struct {
	*topologytest.Feeder
	t     *testing.T
	topo  *topology.Topology
	spout *topology.Component
	last  string
	fed   int
}

func withAcks(t *testing.T, test func(r *ackRig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &ackRig{Feeder: topologytest.NewFeeder(fieldN...), t: t, topo: topology.New("test"), last: "in"}
		r.Tracked, r.spout = true, r.topo.Spout("in", r.Feeder)
		test(r)
	})
}

func (r *ackRig) then(name string, bolt topology.Bolt) *topology.Component {
	defer func() { r.last = name }()
	return r.topo.Bolt(name, bolt).Grouped(r.last, topology.Shuffle())
}

func (r *ackRig) start() *topologytest.Running {
	return topologytest.Start(r.t, r.topo, engine.Options{})
}

func (r *ackRig) feed(count int) {
	for range count {
		r.Feed(r.fed)
		r.fed++
	}
}

// after lets time pass, and compares the acked and the failed ids.
func (r *ackRig) after(wait time.Duration, want string) {
	r.t.Helper()
	time.Sleep(wait)
	synctest.Wait()
	if got := fmt.Sprint(r.Acked(), r.Failed()); got != want {
		r.t.Fatalf("acked and failed are %s, want %s", got, want)
	}
}

// A gatherer holds its tuples. When it has enough, and on a tick, it emits their count anchored to them all.
type gatherer struct {
	size    int
	verdict func(topology.Held)
	held    []topology.Held
}

func gathering(size int, verdict func(topology.Held)) *topology.Basic {
	return &topology.Basic{Streams: topology.Streams{Emits: fieldN}, New: func(context.Context, *topology.Task) (topology.TupleExecutor, error) {
		return &gatherer{size: size, verdict: verdict}, nil
	}}
}

func (g *gatherer) Execute(_ tuple.Tuple, out *topology.Emitter) error {
	if g.held = append(g.held, out.Hold()); len(g.held) == g.size {
		return g.Tick(time.Time{}, out)
	}
	return nil
}

func (g *gatherer) Tick(_ time.Time, out *topology.Emitter) error {
	if len(g.held) > 0 {
		out.Emit(len(g.held))
		out.Anchor(g.held...)
	}
	for _, held := range g.held {
		g.verdict(held)
	}
	g.held = nil
	return nil
}

func failingOn(bad int64, err error) *topology.Basic {
	return topology.Each(func(t tuple.Tuple, out *topology.Emitter) error {
		if out.Emit(t.Int("n")); t.Int("n") == bad {
			return err
		}
		return nil
	}, fieldN...)
}

func tripling() *topology.Basic {
	return topology.Each(func(t tuple.Tuple, out *topology.Emitter) error {
		for i := range int64(3) {
			out.Emit(3*t.Int("n") + i)
		}
		return nil
	}, fieldN...)
}

func TestATupleWithoutSubscribersIsAcked(t *testing.T) {
	withAcks(t, func(r *ackRig) {
		r.start()
		r.feed(2)
		r.after(0, "[0 1] []")
	})
}

func TestOneFailedDescendantFailsItsRootOnly(t *testing.T) {
	withAcks(t, func(r *ackRig) {
		r.then("triple", tripling()).Parallelism(2)
		r.then("fail", failingOn(4, fmt.Errorf("wrapped: %w", topology.ErrFail))).Parallelism(3)
		r.then("reject", failingOn(7, errors.New("hopeless")))
		run := r.start()
		r.feed(4)
		r.after(0, "[0 2 3] [1]")
		r.after(time.Hour, "[0 2 3] [1]")
		if letters := run.DeadLetters(); len(letters) != 1 || letters[0].Reason != "hopeless" {
			r.t.Errorf("dead letters %v", letters)
		}
	})
}

func TestAnUnanchoredTupleDoesNotConcernTheSpout(t *testing.T) {
	withAcks(t, func(r *ackRig) {
		r.then("loose", topology.Each(func(t tuple.Tuple, out *topology.Emitter) error {
			out.Emit(t.Int("n"))
			out.Unanchor()
			return nil
		}, fieldN...))
		r.then("hold", gathering(-1, nil))
		r.start()
		r.feed(2)
		r.after(0, "[0 1] []")
	})
}

func TestATupleAnchoredToSeveralDecidesForThemAll(t *testing.T) {
	withAcks(t, func(r *ackRig) {
		r.then("gather", gathering(3, topology.Held.Ack)).TickEvery(10 * time.Second)
		r.then("fail", failingOn(2, topology.ErrFail))
		r.start()
		r.feed(2)
		r.after(time.Second, "[] []")
		r.feed(3)
		r.after(0, "[0 1 2] []")
		r.after(9*time.Second, "[0 1 2] [3 4]")
	})
}

func TestAnchorsAreTakenBackWithTheirTuple(t *testing.T) {
	withAcks(t, func(r *ackRig) {
		var first topology.Held
		r.then("fickle", topology.Each(func(t tuple.Tuple, out *topology.Emitter) error {
			switch t.Int("n") {
			case 0:
				first = out.Hold()
			case 1:
				out.Emit(1)
				out.Anchor(first)
				return topology.ErrFail
			case 2:
				out.Emit(2)
				first.Ack()
			}
			return nil
		}, fieldN...))
		r.then("fail", failingOn(2, topology.ErrFail))
		r.feed(3)
		r.start()
		r.after(0, "[0] [1 2]")
	})
}

func TestTheFirstVerdictOnAHeldTupleCounts(t *testing.T) {
	withAcks(t, func(r *ackRig) {
		r.then("gather", gathering(3, func(held topology.Held) {
			switch held.Tuple().Int("n") {
			case 0:
				held.Ack()
			case 1:
				held.Reject(errors.New("hopeless"))
			}
			held.Fail(nil)
			held.Ack()
		}))
		run := r.start()
		r.feed(3)
		if r.after(0, "[0 1] [2]"); len(run.DeadLetters()) != 1 {
			r.t.Errorf("dead letters %v", run.DeadLetters())
		}
	})
}

func TestATupleTimesOutOnceAndOnTime(t *testing.T) {
	withAcks(t, func(r *ackRig) {
		r.spout.Timeout(10 * time.Second)
		r.then("gather", gathering(2, topology.Held.Ack))
		r.start()
		r.feed(1)
		r.after(10*time.Second-1, "[] []")
		r.after(1, "[] [0]")
		r.feed(1)
		r.after(time.Minute, "[1] [0]")
	})
}

func TestHoldingForAFiveMinuteTickDoesNotTimeOut(t *testing.T) {
	withAcks(t, func(r *ackRig) {
		r.then("gather", gathering(100, topology.Held.Ack)).TickEvery(5 * time.Minute)
		r.then("again", gathering(100, topology.Held.Ack)).TickEvery(7 * time.Minute)
		r.start()
		r.feed(2)
		r.after(7*time.Minute-1, "[] []")
		r.after(1, "[0 1] []")
	})
}

// A replayer is a reliable spout as Storm's users write one. The race detector checks that it needs no lock.
type replayer struct {
	queue               []int
	acks                map[int]int
	pending, mostAtOnce int
	fails               int
	closed              bool
}

func (r *replayer) NextTuple(_ context.Context, out *topology.SpoutEmitter) error {
	if len(r.queue) == 0 {
		return io.EOF
	}
	out.Emit(r.queue[0])
	out.Track(r.queue[0])
	r.queue, r.pending, r.mostAtOnce = r.queue[1:], r.pending+1, max(r.mostAtOnce, r.pending+1)
	return nil
}

func (r *replayer) Ack(id any) {
	r.acks[id.(int)]++
	r.pending--
}

func (r *replayer) Fail(id any) {
	r.queue, r.pending, r.fails = append(r.queue, id.(int)), r.pending-1, r.fails+1
}

func (r *replayer) Close() error {
	r.closed = true
	return nil
}

func TestAReplayingSpoutGetsOneOutcomePerEmitWithinMaxPending(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spout, topo := &replayer{acks: map[int]int{}}, topology.New("test")
		for n := range 2000 {
			spout.queue = append(spout.queue, n)
		}
		topo.Spout("in", &topology.BasicSpout{Streams: topology.Streams{Emits: fieldN},
			New: func(context.Context, *topology.Task) (topology.TupleReader, error) { return spout, nil }}).MaxPending(50)
		topo.Bolt("triple", tripling()).Parallelism(2).Grouped("in", topology.Shuffle())
		random := rand.New(rand.NewPCG(1, 2))
		topo.Bolt("flaky", gathering(7, func(held topology.Held) {
			switch random.IntN(20) {
			case 0:
				held.Fail(nil)
			case 1: // Forgotten, so it times out.
			default:
				held.Ack()
			}
		})).From("triple").TickEvery(time.Second)
		run := topologytest.Run(t, topo)
		if len(spout.acks) != 2000 || spout.fails == 0 || spout.pending != 0 || spout.mostAtOnce != 50 || !spout.closed ||
			run.Meter("in", "rows_out_total") != int64(2000+spout.fails) {
			t.Errorf("%d acked, %d failed, %d pending, at most %d, closed %t", len(spout.acks), spout.fails, spout.pending, spout.mostAtOnce, spout.closed)
		}
	})
}

func TestAnAckWaitsUntilTheRowIsSaved(t *testing.T) {
	withAcks(t, func(r *ackRig) {
		sink, options := new(topologytest.Collector), engine.Options{State: r.t.TempDir()}
		sink.Limits.Interval = time.Hour
		r.then("out", sink)
		run := topologytest.Start(r.t, r.topo, options)
		r.feed(2)
		r.after(0, "[0 1] []")
		run.Kill()
		r.End()
		if err := topologytest.Start(r.t, r.topo, options).Wait(); err != nil || !slices.Equal(sink.Strings("n"), []string{"0", "1"}) {
			r.t.Errorf("got %v, %v", sink.Strings("n"), err)
		}
		r.after(0, "[0 1] []")
	})
}

func TestDebugLogsEveryTupleAndOutcome(t *testing.T) {
	withAcks(t, func(r *ackRig) {
		r.then("triple", tripling())
		r.then("fail", failingOn(5, topology.ErrFail))
		run := topologytest.Start(r.t, r.topo, engine.Options{Debug: true})
		r.feed(2)
		r.after(0, "[0] [1]")
		for want, times := range map[string]int{"msg=emit component=in": 2, "msg=emit component=triple": 6, `{\"n\":5}`: 1, "id=0 acked=true": 1, "id=1 acked=false": 1} {
			if got := strings.Count(run.Logs(), want); got != times {
				r.t.Errorf("%q is logged %d times, want %d", want, got, times)
			}
		}
	})
}
