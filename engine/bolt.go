package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/downspout-go/downspout/internal/guard"
	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A boltTask runs one Executor. It is also that Executor's Host and Output.
type boltTask struct {
	emitter
	executor topology.Executor
	ticker   *time.Ticker
	period   time.Duration
	woken    signal
	outage   *outage.Tracker

	// The current call.
	in         envelope     // zero on a tick
	view       *tuple.Frame // in.frame as the Executor sees it
	repeatable bool
	flushErr   error
	failed     []*tree

	batch   *openBatch
	states  []*taskState
	holds   holds
	unsaved trees // settle with the next checkpoint
	rows    int   // since it last asked for one

	// Event time: the last watermark given to the Executor, and the earliest time that it holds back.
	watermark, eventHold int64
}

func (n *node) openBolts() error {
	e := n.engine
	for _, index := range n.here {
		t := &boltTask{woken: newSignal(), ticker: time.NewTicker(time.Hour), outage: outage.Track(n.log, "processing")}
		t.host = host{node: n, index: index}
		t.TickEvery(n.Tick)
		t.connect()
		err := e.patiently("opening "+n.Name, func() (err error) {
			t.states = nil
			// A stop interrupts Open. It must not end a context that the bolt has kept, or the tuples still queued would fail.
			ctx, interrupt := context.WithCancel(e.life)
			defer context.AfterFunc(e.stopping, interrupt)()
			t.executor, err = n.Bolt.Open(ctx, n.newTask(index, t))
			return err
		})
		if err != nil {
			return err
		}
		n.bolts, n.opened = append(n.bolts, t), append(n.opened, t.executor)
		if _, ticks := t.executor.(topology.Ticker); !ticks && t.period > 0 {
			return errors.New("it is given ticks, but has no Tick method")
		}
	}
	if len(n.saved.Batches) > 0 && n.outbox == nil {
		return unusable(n.Name, &n.saved, "is no longer a sink")
	}
	for _, name := range slices.Sorted(maps.Keys(n.saved.States)) {
		if n.states[name] == nil {
			return unusable(n.Name, &n.saved, fmt.Sprintf("no longer keeps the state %q", name))
		}
	}
	if n.outbox != nil {
		return n.outbox.restore(n.saved.Batches)
	}
	return nil
}

func (t *boltTask) TickEvery(period time.Duration) {
	if t.period = period; period > 0 {
		t.ticker.Reset(period)
	} else {
		t.ticker.Stop()
	}
}

func (t *boltTask) Wake() { t.woken.raise() }

func (t *boltTask) run() {
	defer t.ticker.Stop()
	e, queue := t.node.engine, t.node.queues[t.index]
	err := t.advanceWatermark(t.watermark) // Where event time stood at the last checkpoint.
	for err == nil {
		select {
		case now := <-t.ticker.C:
			err = t.tickOnTime(now)
		case <-t.woken:
			err = t.tick(time.Now())
		case message := <-queue:
			// A tick that is due goes first, however many frames are waiting.
			select {
			case now := <-t.ticker.C:
				err = t.tickOnTime(now)
			default:
			}
			if err == nil {
				err = t.receive(message)
			}
		case <-e.life.Done():
			return
		}
	}
	e.abort(&topology.Error{Component: t.node.Name, Err: err})
}

func (t *boltTask) tickOnTime(now time.Time) error {
	if t.node.engine.ticksOff.Load() {
		return nil
	}
	return t.tick(now)
}

func (t *boltTask) tick(now time.Time) error {
	ticker, ticks := t.executor.(topology.Ticker)
	if !ticks {
		return nil
	}
	e := t.node.engine
	if len(t.states)+t.holds.count+len(t.streams) > 0 {
		e.active.Store(true)
	}
	return t.call(envelope{}, func() error { return ticker.Tick(e.life, now, t) })
}

func (t *boltTask) receive(message envelope) error {
	if message.barrier != nil {
		return t.waitAt(message.barrier)
	}
	if message.visit != nil {
		message.visit(t.executor)
		return nil
	}
	n, began := t.node, time.Now()
	n.rowsIn.Add(int64(message.frame.Len()))
	if err := t.execute(message); err != nil {
		return err
	}
	if t.batch != nil || len(t.states) > 0 {
		t.awaitCheckpoint(message.trees...)
	}
	if t.rows += message.frame.Len(); t.rows >= maxUnsavedRows && len(t.states) > 0 {
		t.rows = 0
		n.engine.checkpointDue.raise()
	}
	message.trees.add(-1)
	message.frame.Release()
	n.engine.budget.give(message.size)
	n.busy.Add(int64(time.Since(began)))
	return nil
}

// execute processes a frame, and isolates the rows that make the Executor fail.
func (t *boltTask) execute(message envelope) error {
	e := t.node.engine
	err := t.call(message, func() error { return t.executor.Execute(e.life, t.view, t) })
	if err == nil || !t.repeatable || e.life.Err() != nil {
		return err
	}
	if message.frame.Len() == 1 {
		return t.call(message, func() error { t.Reject(t.view.Tuple(0), err); return nil })
	}
	for row := range int32(message.frame.Len()) {
		single := message
		single.frame, single.trees = message.frame.Select([]int32{row}), message.trees.pick([]int32{row})
		if err := t.execute(single); err != nil {
			return err
		}
		single.frame.Release()
	}
	return nil
}

// call runs one of the Executor's methods and sends on its output, repeating it while it fails temporarily.
func (t *boltTask) call(message envelope, method func() error) error {
	t.in, t.view, t.holds.current = message, t.node.merge(message.frame), nil
	for {
		t.repeatable, t.flushErr = t.batch == nil && len(t.states) == 0, nil
		err := guard.Call(method)
		if err == nil && t.flushErr == nil {
			t.outage.Worked()
			t.Flush()
		}
		if err == nil || t.flushErr != nil {
			return t.flushErr
		}
		if !topology.IsTemporary(err) || message.frame != nil && !t.repeatable {
			t.discard()
			t.failed = nil
			return err
		}
		// What a tick has emitted stays: it will not make the same output again.
		if message.frame != nil {
			t.discard()
			t.failed = nil
		}
		if err := t.outage.Failed(t.node.engine.life, err); err != nil {
			return err
		}
	}
}

// merge returns a frame with the fields of all of the bolt's inputs, if it asked for that.
func (n *node) merge(frame *tuple.Frame) *tuple.Frame {
	if frame == nil || n.Input == nil || n.Input.Equal(frame.Schema()) {
		return frame
	}
	columns := make([]*tuple.Column, len(n.Input.Fields()))
	for i, field := range n.Input.Fields() {
		if columns[i] = frame.Named(field.Name); columns[i] == nil {
			columns[i] = tuple.NewColumn(field)
			for range frame.Len() {
				columns[i].AppendNull()
			}
		}
	}
	return frame.View(n.Input, columns)
}

func (t *boltTask) Input() int  { return t.in.input }
func (t *boltTask) Sender() int { return max(t.in.sender, 0) }

func (t *boltTask) Flush() []int {
	t.repeatable, t.received = false, t.received[:0]
	if t.flushErr == nil {
		t.flushErr = guard.Call(t.flush)
	}
	return t.received
}

func (t *boltTask) flush() error {
	for _, stream := range t.streams {
		p, err := stream.take()
		if err != nil {
			return err
		}
		if p.frame == nil {
			continue
		}
		if t.in.trees != nil {
			for row, parent := range p.frame.Parents() {
				p.trees.attach(row, t.in.trees.of(int(parent))...)
			}
		}
		if t.view != nil {
			p.frame.Descend(t.view)
		}
		if err := t.send(stream, p); err != nil {
			return err
		}
	}
	t.postLetters()
	for _, tree := range t.failed {
		tree.settle(true)
	}
	t.failed = nil
	t.releaseHolds()
	return nil
}

func (t *boltTask) Reject(rejected tuple.Tuple, reason error) {
	var tracked []*tree
	isInput := rejected.Frame() == t.view
	if isInput {
		tracked = t.in.trees.of(rejected.Row())
	}
	if len(tracked) > 0 && errors.Is(reason, topology.ErrFail) {
		t.failed = append(t.failed, tracked...)
		return
	}
	t.awaitCheckpoint(tracked)
	input := inputName(t.node.Inputs[t.in.input])
	if slices.ContainsFunc(t.streams, func(s *outStream) bool { return s.filling.frame == rejected.Frame() }) {
		input = fromOutput
	}
	t.addLetter(input, isInput && t.in.sender == fromReplay, rejected, reason)
}

// awaitCheckpoint keeps trees from being acked until their effects are saved.
func (t *boltTask) awaitCheckpoint(rows ...[]*tree) {
	if slices.ContainsFunc(rows, func(row []*tree) bool { return len(row) > 0 }) {
		trees(rows).add(1)
		t.unsaved = append(t.unsaved, rows...)
		t.node.engine.checkpointDue.raise()
	}
}
