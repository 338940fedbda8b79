package drpc

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/downspout-go/downspout/internal/guard"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A job is one task's work on one call. It runs as a coroutine, so that its turn can end in the middle of a
// tuple that emits millions.
type job struct {
	scheduler *scheduler
	id        int64
	call      *call

	queue    []span
	awaited  int // reports from upstream tasks
	finishes bool
	isReady  bool
	spent    time.Duration
	gauge    *gauge

	next func() (more, running bool)
	stop func()
}

// A span is a run of one call's rows.
type span struct {
	frame    *tuple.Frame
	from, to int
	input    int
}

// resume runs the job for one turn, and reports whether it has more to do.
func (j *job) resume() bool {
	if j.next == nil {
		if len(j.queue) == 0 && !j.finishes {
			return false
		}
		j.next, j.stop = iter.Pull(func(yield func(more bool) bool) {
			out := &Emitter{job: j, yield: yield}
			if err := guard.Call(func() error { return j.run(out) }); err != nil {
				j.call.end(fmt.Errorf("%w: %s: %w", ErrFailed, j.scheduler.task.Component, err))
			}
		})
	}
	more, _ := j.next()
	return more
}

func (j *job) run(out *Emitter) error {
	executor := j.scheduler.bolt.New()
	for !out.dropped && (len(j.queue) > 0 || j.awaited > 0) {
		if len(j.queue) == 0 {
			out.pause(false)
			continue
		}
		work := j.queue[0]
		for row := work.from; row < work.to && !out.dropped; row++ {
			if err := executor.Execute(work.frame.Tuple(row), out); err != nil {
				return err
			}
			out.step()
		}
		j.release()
	}
	if last, ok := executor.(Finisher); ok && j.finishes && !out.dropped {
		return last.Finish(out)
	}
	return nil
}

func (j *job) enqueue(work span) {
	work.frame.Retain()
	j.queue = append(j.queue, work)
	j.count(work.to - work.from)
}

func (j *job) release() {
	done := j.queue[0]
	done.frame.Release()
	j.queue = j.queue[1:]
	j.count(done.from - done.to)
}

func (j *job) count(rows int) {
	if j.scheduler.backlog += rows; j.call == nil {
		return
	}
	if j.gauge == nil {
		j.gauge = j.call.gauge(j.scheduler.task.Component)
	}
	j.gauge.add(rows)
}

// canGoOn reports whether the bolts after this one have room for the call's tuples.
func (j *job) canGoOn() bool {
	s := j.scheduler
	return j.call.isOver() || !slices.ContainsFunc(s.task.Subscribers[Done], func(next topology.Subscriber) bool {
		return j.call.gauge(next.Component).isFull(s)
	})
}

// drop frees the executor and the tuples that wait for it.
func (j *job) drop() {
	if j.stop != nil {
		j.stop()
	}
	for len(j.queue) > 0 {
		j.release()
	}
}

// An Emitter is the output of a [Bolt] for one call. Values are as for a [topology.Emitter], without the
// request id.
//
// Emitting may give the task's other calls their turn before it returns, so hold no lock that they need.
type Emitter struct {
	job     *job
	yield   func(more bool) bool
	dropped bool
	// The clock is read after one step, then after two more, and so on: slow steps are noticed at once,
	// and quick ones pay little.
	stride, steps int
}

const maxStride = 63

// Emit emits a tuple on the default stream.
func (e *Emitter) Emit(values ...any) { e.EmitTo(topology.Default, values...) }

// EmitTo emits a tuple on a named stream.
func (e *Emitter) EmitTo(stream string, values ...any) {
	e.write(stream, false, values)
	e.step()
}

// EmitDirect emits a tuple on a direct stream, to the task with the given id.
func (e *Emitter) EmitDirect(task int, stream string, values ...any) {
	s := e.job.scheduler
	e.write(stream, true, values)
	if err := guard.Call(func() error { s.out.Direct(stream, task); return nil }); err != nil {
		frame := s.out.Frame(stream)
		frame.Truncate(frame.Len() - 1) // A row without a task would end the run.
		panic(err)
	}
	e.step()
}

func (e *Emitter) write(stream string, direct bool, values []any) {
	if e.dropped {
		panic(context.Canceled) // Unwinds an executor that would go on emitting for nobody.
	}
	if err := e.job.scheduler.rows.Write(stream, direct, tuple.NoParent, values); err != nil {
		panic(err)
	}
}

// Context ends when the call is over: answered, failed, timed out or cancelled.
func (e *Emitter) Context() context.Context { return e.job.call.ctx }

// Task returns the task that the executor runs on.
func (e *Emitter) Task() *topology.Task { return e.job.scheduler.task }

// Input returns the subscription that the tuple being executed came by. It is nil in Finish.
func (e *Emitter) Input() *topology.Input {
	if len(e.job.queue) == 0 {
		return nil
	}
	return &e.Task().Inputs[e.job.queue[0].input]
}

func (e *Emitter) step() {
	if e.steps++; e.steps > e.stride {
		e.checkTurn()
	}
}

func (e *Emitter) checkTurn() {
	e.steps, e.stride = 0, min(2*e.stride+1, maxStride)
	if s := e.job.scheduler; s.rows.Count >= 4*tuple.FrameRows || time.Since(s.began) >= turnLength {
		e.pause(true)
	}
}

func (e *Emitter) pause(more bool) {
	e.dropped = !e.yield(more)
	e.steps, e.stride = 0, 0
}
