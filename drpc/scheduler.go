package drpc

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/downspout-go/downspout/internal/rows"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

const (
	// turnLength is how long one call may keep a task from the others.
	turnLength = 250 * time.Microsecond
	// maxBacklog is how many tuples a task takes off its queue ahead of executing them. Past it, senders wait.
	maxBacklog = 256 * tuple.FrameRows
	// skippedTicks follow each long call's turn. The engine chooses evenly between a tick and a frame, so they
	// let the queue empty before the next turn.
	skippedTicks = 16
)

// A scheduler is one task of a Bolt. It sorts its input by call, and gives the calls turns. Between turns
// it returns to the engine, which brings the tuples of newer calls and takes its checkpoints.
type scheduler struct {
	bolt    *Bolt
	task    *topology.Task
	reports int

	jobs     map[int64]*job
	ready    []*job // those with something to do, in the order of their turns
	finished []int64
	backlog  int
	skips    int

	out   topology.Output
	rows  rows.Writer
	began time.Time // of the current turn
}

// Execute lets the calls that have needed little time so far go ahead of the line.
func (s *scheduler) Execute(ctx context.Context, in *tuple.Frame, out topology.Output) error {
	var fresh []*job
	ids, isDone := in.Named(RequestField).Ints(), s.task.Inputs[out.Input()].Stream == Done
	for from, to := 0, 0; from < len(ids); from = to {
		for to < len(ids) && ids[to] == ids[from] {
			to++
		}
		j := s.job(ids[from])
		if !isDone {
			j.enqueue(span{in, from, to, out.Input()})
		} else if j.awaited -= to - from; j.awaited > 0 {
			continue
		} else {
			j.finishes = reaches(s.task, in.Tuple(from))
		}
		switch {
		case j.isReady:
		case j.spent < turnLength:
			j.isReady, fresh = true, append(fresh, j)
		default:
			j.isReady, s.ready = true, append(s.ready, j)
		}
	}
	s.out = out
	for _, j := range fresh {
		s.turn(j)
	}
	for s.backlog > maxBacklog && ctx.Err() == nil {
		s.turn(s.take(0))
	}
	s.conclude()
	if len(s.ready) > 0 {
		s.task.Wake()
	}
	return nil
}

func (s *scheduler) job(id int64) *job {
	j := s.jobs[id]
	if j == nil {
		j = &job{scheduler: s, id: id, call: findCall(id), awaited: s.reports}
		s.jobs[id] = j
		s.task.Meter("calls_open").Add(1)
	}
	return j
}

// Tick gives one turn to the call that has waited longest, of those that can go on.
func (s *scheduler) Tick(_ context.Context, _ time.Time, out topology.Output) error {
	if s.skips > 0 {
		s.skips--
		s.task.Wake()
		return nil
	}
	next := slices.IndexFunc(s.ready, (*job).canGoOn)
	if next < 0 {
		return nil
	}
	s.out = out
	s.turn(s.take(next))
	s.conclude()
	if len(s.ready) > 0 {
		s.skips = skippedTicks
		s.task.Wake()
	}
	out.Flush()
	runtime.Gosched() // Go would let this task run for 10 ms while others wait for a core.
	return nil
}

func (s *scheduler) take(i int) *job {
	j := s.ready[i]
	s.ready = slices.Delete(s.ready, i, i+1)
	return j
}

// turn runs a job for a while, and then puts it at the end of the line if it has more to do.
func (s *scheduler) turn(j *job) {
	if j.isReady = false; j.call.isOver() {
		j.drop()
	} else {
		s.rows.Begin(s.out)
		s.began = time.Now()
		j.isReady = j.resume()
		j.spent += time.Since(s.began)
		full := false
		for frame := range s.rows.Touched {
			stamp(frame, j.id)
			full = full || frame.Len() >= tuple.FrameRows
		}
		if full {
			s.out.Flush()
		}
	}
	if j.isReady {
		s.ready = append(s.ready, j)
	} else if j.awaited <= 0 {
		j.drop()
		delete(s.jobs, j.id)
		s.finished = append(s.finished, j.id)
	}
}

// conclude tells the next bolts of the calls that this task has finished.
func (s *scheduler) conclude() {
	if len(s.finished) == 0 {
		return
	}
	s.out.Flush() // The tuples must be queued before the news that there are no more.
	done := s.out.Frame(Done)
	for _, id := range s.finished {
		done.EndRow(tuple.NoParent)
		stamp(done, id)
	}
	s.task.Meter("calls_open").Add(-int64(len(s.finished)))
	s.finished = s.finished[:0]
}

// stamp gives the id to the frame's rows that have none yet.
func stamp(frame *tuple.Frame, id int64) {
	if column := frame.Named(RequestField); column != nil {
		for range frame.Len() - column.Len() {
			column.AppendInt(id)
		}
	}
}

func (s *scheduler) Close() error {
	for _, j := range s.jobs {
		j.drop()
	}
	return nil
}
