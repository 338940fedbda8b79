package graph

import (
	"context"
	"errors"
	"time"

	"github.com/downspout-go/downspout/engine/internal/acks"
	"github.com/downspout-go/downspout/engine/internal/commit"
	"github.com/downspout-go/downspout/engine/internal/eventtime"
	"github.com/downspout-go/downspout/engine/internal/outbox"
	"github.com/downspout-go/downspout/engine/internal/run"
	"github.com/downspout-go/downspout/internal/guard"
	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/internal/plan"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// An envelope is one thing for a bolt's task to do: a frame, a tick, the barrier of a wave, or a visit.
// An empty one only takes a place in the queue.
type envelope struct {
	frame  *tuple.Frame
	input  int
	sender int
	size   int        // taken from the budget
	trees  acks.Trees // nil unless a spout tracks some row
	order  eventtime.Order
	turn   int64

	// Of a frame that is parked.
	record    *parkedRecord
	previewed bool

	tick    time.Time
	barrier *barrier
	visit   func(topology.Executor)
}

// A boltTask runs one Executor. It is also that Executor's Host and Output.
type boltTask struct {
	emitter
	executor topology.Executor
	queue    chan envelope
	ticker   *time.Ticker
	period   time.Duration
	woken    run.Signal
	outage   *outage.Tracker

	current call
	wait    wait

	batch       *outbox.Appender
	keepsState  bool
	holds       holds
	unsavedRows int // since the task last asked for a checkpoint
}

func (n *node) openBolts(patiently func(attempt func() error) error) error {
	g := n.graph
	if n.isExchange() {
		n.source = commit.NewSource(g.run, n.Component, n.Restored.Positions)
		g.parts.Exchange.Attach(n.Component, n.ownOutbox(), n.source, g.receive)
	}
	for _, index := range n.here {
		t := &boltTask{
			emitter: newEmitter(n, index), queue: n.queues[index], ticker: time.NewTicker(time.Hour),
			woken: run.NewSignal(), outage: outage.Track(n.Log, "processing"),
		}
		t.wait.turn = make(chan struct{}, 1)
		t.connect()
		if err := patiently(func() error { return n.Fault(guard.Call(t.open)) }); err != nil {
			return err
		}
		n.bolts = append(n.bolts, t)
		n.opened = append(n.opened, t.executor)
	}
	return n.Fault(n.finishOpening())
}

func (t *boltTask) open() (err error) {
	n, r := t.node, t.node.graph.run
	n.states.Forget(t.index)
	t.TickEvery(n.Tick)
	// A stop interrupts Open. It must not end a context that the bolt has kept, or the tuples still queued would fail.
	ctx, interrupt := context.WithCancel(r.Life)
	defer context.AfterFunc(r.Stopping, interrupt)()
	t.executor, err = n.Bolt.Open(ctx, n.newTask(t.index, t))
	t.keepsState = n.states.Has(t.index)
	return err
}

// finishOpening checks the executors, and that they have a use for all that was saved.
func (n *node) finishOpening() error {
	if len(n.bolts) > 0 {
		first := n.bolts[0]
		if err := plan.CheckBoltMethods(n.Bolt, first.executor, n.Log); err != nil {
			return err
		}
		if _, ticks := first.executor.(topology.Ticker); !ticks && first.period > 0 {
			return errors.New("it is given ticks, but has no Tick method")
		}
		_, n.clock.Acts = first.executor.(topology.Watermarker)
	}
	if n.outbox != nil {
		n.outbox.Restore()
	} else if len(n.Restored.Batches) > 0 {
		return n.Unusable("is no longer a sink")
	}
	return n.states.CheckRestored()
}

func (t *boltTask) TickEvery(period time.Duration) {
	t.period = period
	if period > 0 {
		t.ticker.Reset(period)
	} else {
		t.ticker.Stop()
	}
}

func (t *boltTask) Wake() { t.woken.Raise() }

func (t *boltTask) Restore(name, layout string, state topology.KeyedState) error {
	return t.node.states.Restore(t.index, name, layout, state)
}

// nowhere is the courier of a dry run.
type nowhere struct{}

func (nowhere) Deliver(context.Context, topology.Batch) error { return nil }

func (t *boltTask) Outbox(courier topology.Courier, window int) topology.Outbox {
	switch settings := t.node.graph.settings; {
	case settings.Divert != nil:
		courier, window = settings.Divert, 0
	case settings.DryRun:
		courier, window = nowhere{}, 0
	}
	t.batch = t.node.ownOutbox().Join(t.index, courier, window)
	return t.batch
}

func (t *boltTask) serve() {
	defer t.ticker.Stop()
	err := t.advanceWatermark(t.clock.Watermark) // Where event time stood at the last checkpoint.
	for err == nil {
		message, alive := t.next()
		if !alive {
			return
		}
		var setback *setback
		if setback, err = t.process(message); setback != nil {
			t.waitOut(setback)
		}
	}
	t.fail(err)
}

func (t *boltTask) fail(err error) { t.node.graph.run.Abort(t.node.Fault(err)) }

// next waits for the task's next piece of work, or returns false when the run is over.
func (t *boltTask) next() (envelope, bool) {
	g := t.node.graph
	for g.run.Life.Err() == nil {
		if message, found := t.wait.takeFirst(); found {
			return message, true
		}
		select {
		case now := <-t.ticker.C:
			if !g.ticksOff.Load() {
				return envelope{tick: now}, true
			}
		case <-t.woken:
			return envelope{tick: time.Now()}, true
		case message := <-t.queue:
			return t.afterDueTick(message), true
		case <-g.run.Life.Done():
		}
	}
	return envelope{}, false
}

// afterDueTick lets a tick that is due go first, however many frames are waiting.
func (t *boltTask) afterDueTick(message envelope) envelope {
	select {
	case now := <-t.ticker.C:
		if !t.node.graph.ticksOff.Load() {
			t.wait.putFirst(message)
			return envelope{tick: now}
		}
	default:
	}
	return message
}
