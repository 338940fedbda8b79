package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/topology"
)

// A tree is a tracked tuple with its descendants. In one process a count does what Storm's XOR does.
type tree struct {
	id        any
	unsettled atomic.Int32 // tuples that are queued, executing, held or not yet saved
	settled   atomic.Bool
	failed    bool
	extended  atomic.Int64 // a holder's deadline, in nanoseconds after the cohort began
	cohort    *cohort
}

// A cohort is the trees of one call of Next. They share a timer.
type cohort struct {
	tracker *ackTracker
	trees   []*tree
	left    atomic.Int32
	began   time.Time
	timeout time.Duration
	timer   *time.Timer
}

// trees has, for each row of a frame, the trees that it belongs to. It may stop short of the last row.
type trees [][]*tree

func (ts trees) of(row int) []*tree {
	if row < 0 || row >= len(ts) {
		return nil
	}
	return ts[row]
}

func (ts *trees) attach(row int, more ...*tree) {
	if len(more) == 0 {
		return
	}
	for len(*ts) <= row {
		*ts = append(*ts, nil)
	}
	// Anchors that follow each other mostly have the same trees. Listing those again at every stage would multiply.
	if had := (*ts)[row]; had == nil {
		(*ts)[row] = slices.Clip(more)
	} else if !slices.Equal(had[max(len(had)-len(more), 0):], more) {
		(*ts)[row] = append(had, more...)
	}
}

func (ts trees) pick(rows []int32) (picked trees) {
	if ts != nil {
		for i, row := range rows {
			picked.attach(i, ts.of(int(row))...)
		}
	}
	return picked
}

func (ts trees) add(delta int32) {
	for _, row := range ts {
		for _, t := range row {
			if t.unsettled.Add(delta) == 0 {
				t.settle(false)
			}
		}
	}
}

func (t *tree) settle(failed bool) {
	if t.settled.Swap(true) {
		return
	}
	t.failed = failed
	tracker := t.cohort.tracker
	tracker.mu.Lock()
	defer tracker.mu.Unlock()
	if t.cohort.left.Add(-1) == 0 {
		t.cohort.timer.Stop()
		delete(tracker.cohorts, t.cohort)
	}
	if tracker.settled = append(tracker.settled, t); tracker.interrupt != nil {
		tracker.interrupt()
	}
	tracker.news.raise()
}

// extend gives a holder with the given tick period time to get to the tuple.
func (t *tree) extend(period time.Duration) {
	if deadline := int64(time.Since(t.cohort.began) + period + t.cohort.timeout); deadline > t.extended.Load() {
		t.extended.Store(deadline)
	}
}

func (c *cohort) expire() {
	age, next := time.Since(c.began), time.Duration(0)
	for _, t := range c.trees {
		if left := time.Duration(t.extended.Load()) - age; left <= 0 {
			t.settle(true)
		} else if !t.settled.Load() && (next == 0 || left < next) {
			next = left
		}
	}
	c.tracker.mu.Lock()
	defer c.tracker.mu.Unlock()
	if next > 0 && c.tracker.cohorts[c] {
		c.timer.Reset(next)
	}
}

// An ackTracker follows one spout task's trees, and brings the outcomes back to its goroutine.
type ackTracker struct {
	acker   topology.Acker
	news    signal
	pending atomic.Int64 // tracked, and not yet reported
	forming *cohort

	mu        sync.Mutex
	cohorts   map[*cohort]bool
	settled   []*tree
	interrupt context.CancelFunc
}

func (a *ackTracker) track(id any) *tree {
	if a.acker == nil {
		panic(errors.New("a Reader that tracks tuples needs the methods Ack and Fail"))
	}
	if a.forming == nil {
		a.forming = &cohort{tracker: a}
	}
	t := &tree{id: id, cohort: a.forming}
	t.unsettled.Store(1)
	a.forming.trees = append(a.forming.trees, t)
	return t
}

// begin starts the clock of the trees tracked since the last call, before their tuples are sent.
func (a *ackTracker) begin(timeout time.Duration) {
	c := a.forming
	if c == nil {
		return
	}
	a.forming, c.began, c.timeout = nil, time.Now(), timeout
	c.left.Store(int32(len(c.trees)))
	a.pending.Add(int64(len(c.trees)))
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.cohorts == nil {
		a.cohorts = map[*cohort]bool{}
	}
	a.cohorts[c], c.timer = true, time.AfterFunc(timeout, c.expire)
}

// interruptible calls next with a context that also ends when a tree settles.
func (a *ackTracker) interruptible(ctx context.Context, next func(context.Context) error) (interrupted bool, err error) {
	if a.pending.Load() > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		a.mu.Lock()
		a.interrupt = cancel
		waiting := len(a.settled) > 0
		a.mu.Unlock()
		if waiting {
			return true, nil
		}
	}
	err = next(ctx)
	return err != nil && ctx.Err() != nil, err
}

func (a *ackTracker) abandon() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for c := range a.cohorts {
		c.timer.Stop()
	}
	a.cohorts = nil
}

// report tells the Reader of the trees that have settled.
func (t *spoutTask) report() {
	a := &t.acks
	if a.pending.Load() == 0 {
		return
	}
	a.mu.Lock()
	settled := a.settled
	a.settled = nil
	a.mu.Unlock()
	for _, tree := range settled {
		if t.node.engine.options.Debug {
			t.node.log.Info("settled", "id", tree.id, "acked", !tree.failed)
		}
		if tree.failed {
			a.acker.Fail(tree.id)
			t.exhausted.Store(false)
		} else {
			a.acker.Ack(tree.id)
		}
	}
	if a.pending.Add(-int64(len(settled))) == 0 {
		t.node.engine.mayEnd.raise()
	}
}

// awaitLastAcks gives a stopping spout's tracked tuples a moment to settle, so that it need not emit them again.
func (t *spoutTask) awaitLastAcks() {
	ctx, cancel := context.WithTimeout(t.node.engine.reading, checkpointInterval)
	defer cancel()
	for t.report(); t.acks.pending.Load() > 0 && ctx.Err() == nil; t.report() {
		t.sleep(ctx, time.Hour)
	}
}
