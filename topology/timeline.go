package topology

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/downspout-go/downspout/tuple"
)

const (
	// clockResolution is how often a bolt that goes by arrival looks at its timers.
	clockResolution = 100 * time.Millisecond
	// maxFuture keeps a tuple with a wrong clock from being held until a distant day.
	maxFuture = 48 * time.Hour
)

// An agenda is what a timeline does with each key's tuples and timers.
type agenda interface {
	keyOf(t tuple.Tuple) []byte
	// execute reports whether it keeps a tuple that was held, and will ack it itself.
	execute(key []byte, t tuple.Tuple, out *Emitter) (keep bool, err error)
	fire(key []byte, out *Emitter) error
	expire(key []byte)
}

// A timeline executes a task's tuples and timers in order of time. In event time it holds each tuple until its turn,
// which is also how the tuple is saved.
type timeline struct {
	*timers
	task   *Task
	timing Timing
	agenda agenda
	// delay is how far the time of what a timer emits may lie before the timer's own.
	delay      time.Duration
	hasWindows bool

	waiting  dueQueue[Held]
	horizon  int64 // all before it is due
	now      int64 // the time of the tuple or timer that is being executed
	hasBegun bool  // it has been given a tuple or a watermark
	closing  bool  // the input has ended, and its tuples have all been executed
}

func openTimeline(task *Task, timing Timing, agenda agenda) (*timeline, error) {
	layout := "in event time"
	if timing.ByArrival {
		layout = "by arrival"
		task.TickEvery(clockResolution)
	}
	timers, err := openTimers(task, layout)
	return &timeline{timers: timers, task: task, timing: timing, agenda: agenda, horizon: math.MinInt64}, err
}

// setTimer drops a timer that is set at the end of the input, since one that repeats would never let the run end.
func (l *timeline) setTimer(key []byte, at int64) {
	if !l.closing {
		l.add(key, at)
	}
}

// renew puts off a key's expiry.
func (l *timeline) renew(key []byte) {
	if l.timing.Expiry > 0 {
		l.change(key, func(s *schedule) { s.Expiry = max(s.Expiry, l.now+int64(l.timing.Expiry)) })
	}
}

func (l *timeline) Execute(t tuple.Tuple, out *Emitter) error {
	if l.timing.ByArrival {
		l.now = time.Now().UnixNano()
		_, err := l.agenda.execute(l.agenda.keyOf(t), t, out)
		return err
	}
	at := t.Time(tuple.TimeField)
	l.hasBegun = true
	isSaved := out.Sender() == 0 // It was in time before a restart, or is being replayed.
	if t.Frame().IsReplayed() && l.hasWindows {
		isSaved = false // It would give a second result for a window.
	}
	disorder := out.out.Disorder()
	switch {
	case at.IsZero():
		return errors.New("its time is null")
	case time.Until(at) > maxFuture:
		return fmt.Errorf("its time is too far in the future: %s", at.Format(time.RFC3339))
	case !isSaved && at.UnixNano() < l.horizon, disorder != nil && disorder[t.Row()] > l.timing.lateness():
		l.task.Meter("late_total").Add(1)
		return fmt.Errorf("it is late: its time, %s, is over %s out of order; raise Lateness",
			at.Format(time.RFC3339Nano), l.timing.lateness())
	}
	l.waiting.push(at.UnixNano(), out.Hold())
	return nil
}

func (l *timeline) Tick(now time.Time, out *Emitter) error {
	if l.timing.ByArrival {
		l.horizon = now.UnixNano() + 1
	}
	return l.runUntil(l.horizon, out)
}

func (l *timeline) Finish(out *Emitter) error {
	for l.waiting.Len() > 0 {
		if err := l.runUntil(l.waiting.firstDue()+1, out); err != nil {
			return err
		}
	}
	l.closing = true
	if err := l.runUntil(never, out); err != nil {
		return err
	}
	l.closing = false
	l.horizon = math.MinInt64 // Input that is loaded later starts afresh.
	return nil
}

// runUntil executes all that is due before a time.
func (l *timeline) runUntil(end int64, out *Emitter) error {
	for {
		key, due, isTimer := l.first()
		l.now = min(due, l.waiting.firstDue())
		var err error
		switch {
		case l.now >= end:
			return nil
		case l.now < due:
			err = l.executeFirst(out)
		case isTimer:
			err = l.fireTimer([]byte(key), due, out)
		default:
			l.agenda.expire([]byte(key))
			l.forget([]byte(key))
		}
		if err != nil {
			return err
		}
	}
}

func (l *timeline) executeFirst(out *Emitter) error {
	held := l.waiting.entries[0].item
	keep := false
	err := out.attempt(held, func() (err error) {
		keep, err = l.agenda.execute(l.agenda.keyOf(held.Tuple()), held.Tuple(), out)
		return err
	})
	if IsTemporary(err) {
		return err
	}
	l.waiting.pop()
	if err != nil {
		settleFailed(held, err)
	} else if !keep {
		held.Ack()
	}
	return nil
}

// settleFailed treats a held tuple as one for which Execute had returned the error.
func settleFailed(held Held, err error) {
	if errors.Is(err, ErrFail) {
		held.Fail(err)
	} else {
		held.Reject(err)
	}
}

func (l *timeline) fireTimer(key []byte, due int64, out *Emitter) error {
	l.remove(key, due)
	err := out.attempt(nil, func() error { return l.agenda.fire(key, out) })
	if err != nil {
		l.add(key, due)
	}
	return err
}

// eventTimeExecutor gives a timeline its watermarks.
type eventTimeExecutor struct {
	tickingExecutor
	timeline *timeline
}

func (e eventTimeExecutor) Watermark(ctx context.Context, mark time.Time, out Output) (time.Time, error) {
	l := e.timeline
	l.horizon = max(l.horizon, mark.Add(-l.timing.lateness()).UnixNano())
	var err error
	// After a restart the saved watermark comes first, and no timer may fire until the held tuples are back.
	if l.hasBegun {
		e.emitter.begin(ctx, out, nil)
		err = l.runUntil(l.horizon, &e.emitter)
	}
	l.hasBegun = true
	if IsTemporary(err) { // A tick can wait without holding up checkpoints, and this call cannot.
		l.task.Wake()
		err = nil
	}
	_, due, _ := l.first()
	return time.Unix(0, min(l.horizon, due)).Add(-l.delay), err
}
