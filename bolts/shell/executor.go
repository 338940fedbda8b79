package shell

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/downspout-go/downspout/internal/multilang"
	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/internal/rows"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

const (
	heartbeatPeriod = time.Second
	// maxStrikes is how many of the program's deaths a tuple may be suspected of.
	maxStrikes = 3
)

// An executor keeps one program supplied and alive. A heartbeat follows each frame, and its answer shows that
// the program has read the frame; what the program says later wakes the task.
type executor struct {
	bolt   *Bolt
	task   *topology.Task
	fields [][]string // for each input
	child  *multilang.Child
	outage *outage.Tracker

	pending map[int64]*pending
	lastID  int64
	unsure

	alarm              *time.Timer
	nextBeat, nextTick time.Time

	// The engine's current call.
	in   *tuple.Frame
	out  topology.Output
	rows rows.Writer
}

// A pending tuple has been sent, and neither acked nor failed.
type pending struct {
	id      int64
	held    topology.Held
	message []byte
	strikes int
}

func (e *executor) begin(in *tuple.Frame, out topology.Output) {
	e.in, e.out = in, out
	e.rows.Begin(out)
}

func (e *executor) Execute(ctx context.Context, in *tuple.Frame, out topology.Output) error {
	e.begin(in, out)
	input := e.task.Inputs[out.Input()]
	head := fmt.Appendf(nil, `{"comp":%s,"stream":%s,"task":%d,"id":"`,
		tuple.AppendQuoted(nil, []byte(input.From)), tuple.AppendQuoted(nil, []byte(input.Stream)), out.Sender())
	for row := 0; row < in.Len(); {
		if roomy, err := e.awaitPending(ctx, e.bolt.MaxPending-1); err != nil {
			return err
		} else if !roomy {
			return option.Errorf("max_pending", "the program has neither acked nor failed any of its %d tuples for %s; have it ack each one, or raise this limit",
				len(e.pending), e.patience())
		}
		for ; row < in.Len() && len(e.pending) < e.bolt.MaxPending; row++ {
			e.lastID++
			p := &pending{id: e.lastID, held: out.Hold(in.Tuple(row)), message: encode(head, e.lastID, in.Tuple(row), e.fields[out.Input()])}
			e.pending[p.id] = p
			e.child.Send(p.message)
		}
		if err := e.survive(ctx, e.sync(ctx)); err != nil {
			return err
		}
	}
	return nil
}

func encode(head []byte, id int64, t tuple.Tuple, fields []string) []byte {
	message := append(strconv.AppendInt(slices.Clip(head), id, 10), `","tuple":[`...)
	for i, name := range fields {
		if i > 0 {
			message = append(message, ',')
		}
		message = t.Frame().Named(name).AppendJSON(message, t.Row())
	}
	return append(message, "]}"...)
}

func (e *executor) Tick(ctx context.Context, _ time.Time, out topology.Output) error {
	e.begin(nil, out)
	return e.survive(ctx, e.attend(ctx, 0))
}

func (e *executor) Finish(ctx context.Context, out topology.Output) error {
	e.begin(nil, out)
	done, err := e.awaitPending(ctx, 0)
	if !done && err == nil {
		e.task.Log.Warn("the input has ended, but the program has not acked all of it; the rest is kept for the next run", "tuples", len(e.pending))
	}
	return err
}

func (e *executor) Close() error {
	e.alarm.Stop()
	e.child.Close()
	return nil
}

// patience is how long the program may settle no tuple while the task waits for it. Some act on every second tick.
func (e *executor) patience() time.Duration { return e.bolt.Timeout + 2*e.task.TickPeriod }

// awaitPending reports whether the number of pending tuples came down to most.
func (e *executor) awaitPending(ctx context.Context, most int) (bool, error) {
	for had, since := len(e.pending), time.Now(); len(e.pending) > most; {
		if err := e.survive(ctx, e.attend(ctx, e.untilDue())); err != nil {
			return false, err
		}
		if len(e.pending) < had {
			had, since = len(e.pending), time.Now()
		} else if time.Since(since) > e.patience() {
			return false, nil
		}
	}
	return true, nil
}

func (e *executor) untilDue() time.Duration {
	if e.task.TickPeriod > 0 && e.nextTick.Before(e.nextBeat) {
		return time.Until(e.nextTick)
	}
	return time.Until(e.nextBeat)
}

// attend acts on what the program has said, or says within wait, and sends the tick or heartbeat that is due.
func (e *executor) attend(ctx context.Context, wait time.Duration) error {
	defer func() { e.alarm.Reset(e.untilDue()) }()
	for range tuple.FrameRows { // A program that never pauses must not keep the task from its queue.
		message, err := e.child.Receive(ctx, wait)
		if err != nil {
			return err
		}
		if wait = 0; message == nil {
			break
		}
		if err := e.handle(message); err != nil {
			return err
		}
	}
	if e.untilDue() > 0 {
		return nil
	}
	if period := e.task.TickPeriod; period > 0 && time.Until(e.nextTick) <= 0 {
		e.nextTick = time.Now().Add(period - time.Since(e.nextTick)%period)
		e.child.Send(fmt.Appendf(nil, `{"id":"-1","comp":"__system","stream":"__tick","task":-1,"tuple":[%v]}`, period.Seconds()))
	}
	return e.sync(ctx)
}

var heartbeat = []byte(`{"id":"-2","comp":null,"stream":"__heartbeat","task":-1,"tuple":[]}`)

// sync sends a heartbeat, and acts on what the program says until it answers.
func (e *executor) sync(ctx context.Context) error {
	e.child.Send(heartbeat)
	for previous := ""; ; {
		message, err := e.child.Await(ctx)
		// pystorm adds a sync to each error, and other libraries do not. Only silence shows that it was the answer.
		if err == nil && message.Command == "sync" && previous == "error" {
			if message, err = e.child.Receive(ctx, heartbeatPeriod); message == nil && err == nil {
				return e.sync(ctx)
			}
		}
		if err != nil {
			return err
		}
		if previous = message.Command; previous == "sync" {
			e.nextBeat = time.Now().Add(heartbeatPeriod)
			e.confirm()
			return nil
		}
		if err := e.handle(message); err != nil {
			return err
		}
	}
}

// start returns once the program answers a heartbeat, which shows that it is past its own preparations.
func (e *executor) start(ctx context.Context) error {
	child, err := multilang.Start(ctx, &e.bolt.Program, e.task, e.fields, e.task.Wake)
	if err != nil {
		return err
	}
	e.child, e.unsure = child, unsure{}
	if err = e.sync(ctx); err != nil {
		child.Kill()
	}
	return err
}

// survive restarts the program after a fault. It sends the pending tuples again one at a time, so that the
// next fault points to one of them.
func (e *executor) survive(ctx context.Context, fault error) error {
	if fault == nil {
		return nil
	}
	for suspects := e.inOrder(); fault != nil; {
		e.child.Kill()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		e.task.Meter("restarts_total").Add(1)
		for _, p := range suspects {
			if p.strikes++; p.strikes >= maxStrikes && e.forget(p) {
				p.held.Reject(fmt.Errorf("tried %d times: %w", maxStrikes, fault))
			}
		}
		if err := errors.Join(e.outage.Failed(ctx, fault), e.outage.Retry(ctx, func() error { return e.start(ctx) })); err != nil {
			return err
		}
		fault = nil
		for _, p := range e.inOrder() {
			e.child.Send(p.message)
			if fault = e.sync(ctx); fault != nil {
				suspects = []*pending{p}
				break
			}
		}
	}
	return nil
}

func (e *executor) inOrder() (tuples []*pending) {
	for _, id := range slices.Sorted(maps.Keys(e.pending)) {
		tuples = append(tuples, e.pending[id])
	}
	return tuples
}
