// Package acks follows the tuples that a spout tracks, until each is acked, failed or timed out.
package acks

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/internal/checkpoint"
)

// A Tree is a tracked tuple with its descendants. In one process a count does what Storm's XOR does.
type Tree struct {
	id        any
	unsettled atomic.Int32 // tuples that are queued, executing, held or not yet saved
	settled   atomic.Bool
	failed    bool
	extended  atomic.Int64 // a holder's deadline, in nanoseconds after the cohort began
	cohort    *cohort
}

// Fail ends the tree as failed, unless it has ended already.
func (t *Tree) Fail() { t.settle(true) }

// Hold counts one more tuple, and gives a holder with the given tick period time to get to it.
func (t *Tree) Hold(period time.Duration) {
	t.unsettled.Add(1)
	deadline := int64(time.Since(t.cohort.began) + period + t.cohort.timeout)
	if deadline > t.extended.Load() {
		t.extended.Store(deadline)
	}
}

func (t *Tree) settle(failed bool) {
	if !t.settled.Swap(true) {
		t.failed = failed
		t.cohort.tracker.note(t)
	}
}

// Trees has, for each row of a frame, the trees that it belongs to. It may stop short of the last row.
type Trees [][]*Tree

// Of returns one row's trees.
func (ts Trees) Of(row int) []*Tree {
	if row < 0 || row >= len(ts) {
		return nil
	}
	return ts[row]
}

// Attach makes a row belong to more trees. The row counts in them from the next Retain.
func (ts *Trees) Attach(row int, more ...*Tree) {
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

// Select returns the trees of a frame that is made of the given rows.
func (ts Trees) Select(rows []int32) (selected Trees) {
	if ts != nil {
		for i, row := range rows {
			selected.Attach(i, ts.Of(int(row))...)
		}
	}
	return selected
}

// Retain counts each row as one more unfinished tuple of its trees.
func (ts Trees) Retain() { ts.add(1) }

// Release takes back a Retain. A tree that has no unfinished tuple left is acked.
func (ts Trees) Release() { ts.add(-1) }

func (ts Trees) add(delta int32) {
	for _, row := range ts {
		for _, t := range row {
			if t.unsettled.Add(delta) == 0 {
				t.settle(false)
			}
		}
	}
}

// Unsaved keeps trees from being acked until a checkpoint has saved what their tuples did.
// It is a [checkpoint.Part].
type Unsaved struct {
	mu      sync.Mutex
	waiting Trees
	saving  Trees
}

// Add retains trees until the next checkpoint is saved. It reports whether there were any.
func (u *Unsaved) Add(trees Trees) bool {
	if !slices.ContainsFunc(trees, func(row []*Tree) bool { return len(row) > 0 }) {
		return false
	}
	trees.Retain()
	u.mu.Lock()
	defer u.mu.Unlock()
	u.waiting = append(u.waiting, trees...)
	return true
}

// AddTo implements checkpoint.Part.
func (u *Unsaved) AddTo(*checkpoint.Draft) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.saving = u.waiting
	u.waiting = nil
}

// Saved implements checkpoint.Part.
func (u *Unsaved) Saved() {
	u.saving.Release()
	u.saving = nil
}
