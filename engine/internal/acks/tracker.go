package acks

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A Tracker follows one spout task's trees, and brings the outcomes back to its goroutine.
type Tracker struct {
	timeout time.Duration
	wake    func()
	pending atomic.Int64 // tracked, and not yet reported
	forming *cohort

	mu        sync.Mutex
	cohorts   map[*cohort]bool
	settled   []*Tree
	interrupt context.CancelFunc
}

// A cohort is the trees of one call of Next. They share a timer.
type cohort struct {
	tracker *Tracker
	trees   []*Tree
	left    int // guarded by the tracker's mu
	began   time.Time
	timeout time.Duration
	timer   *time.Timer
}

// NewTracker returns a Tracker whose trees fail after timeout. It calls wake, from any goroutine, when one has ended.
func NewTracker(timeout time.Duration, wake func()) *Tracker {
	return &Tracker{timeout: timeout, wake: wake, cohorts: map[*cohort]bool{}}
}

// Pending returns the number of trees that have begun and have not been reported.
func (t *Tracker) Pending() int { return int(t.pending.Load()) }

// Track returns a new tree. It counts one tuple, the spout's own, which the spout releases once it has sent it.
func (t *Tracker) Track(id any) *Tree {
	if t.forming == nil {
		t.forming = &cohort{tracker: t, timeout: t.timeout}
	}
	tree := &Tree{id: id, cohort: t.forming}
	tree.unsettled.Store(1)
	t.forming.trees = append(t.forming.trees, tree)
	return tree
}

// Begin starts the clock of the trees tracked since the last call. Call it before their tuples are sent.
func (t *Tracker) Begin() {
	c := t.forming
	if c == nil {
		return
	}
	t.forming = nil
	t.pending.Add(int64(len(c.trees)))
	t.mu.Lock()
	defer t.mu.Unlock()
	c.began = time.Now()
	c.left = len(c.trees)
	c.timer = time.AfterFunc(c.timeout, c.expire)
	t.cohorts[c] = true
}

// note takes the news that a tree has ended.
func (t *Tracker) note(tree *Tree) {
	t.mu.Lock()
	defer t.mu.Unlock()
	tree.cohort.left--
	if tree.cohort.left == 0 {
		tree.cohort.timer.Stop()
		delete(t.cohorts, tree.cohort)
	}
	t.settled = append(t.settled, tree)
	if t.interrupt != nil {
		t.interrupt()
	}
	t.wake()
}

// expire fails the trees whose time is up, and sets the timer for those that a holder has extended.
func (c *cohort) expire() {
	age := time.Since(c.began)
	var next time.Duration
	for _, tree := range c.trees {
		if left := time.Duration(tree.extended.Load()) - age; left <= 0 {
			tree.Fail()
		} else if !tree.settled.Load() && (next == 0 || left < next) {
			next = left
		}
	}
	c.tracker.mu.Lock()
	defer c.tracker.mu.Unlock()
	if next > 0 && c.tracker.cohorts[c] {
		c.timer.Reset(next)
	}
}

// Interruptible calls next with a context that also ends when a tree does.
func (t *Tracker) Interruptible(ctx context.Context, next func(context.Context) error) (interrupted bool, err error) {
	if t.Pending() > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		t.mu.Lock()
		t.interrupt = cancel
		hasNews := len(t.settled) > 0
		t.mu.Unlock()
		if hasNews {
			return true, nil
		}
	}
	err = next(ctx)
	return err != nil && ctx.Err() != nil, err
}

// Report passes the outcome of each tree that has ended to tell. A tree is pending until tell has returned.
func (t *Tracker) Report(tell func(id any, failed bool)) {
	t.mu.Lock()
	settled := t.settled
	t.settled = nil
	t.mu.Unlock()
	for _, tree := range settled {
		tell(tree.id, tree.failed)
	}
	t.pending.Add(-int64(len(settled)))
}

// Close stops the timers.
func (t *Tracker) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for c := range t.cohorts {
		c.timer.Stop()
	}
	clear(t.cohorts)
}
