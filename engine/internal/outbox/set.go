// Package outbox keeps the sinks' batches, from their first row until their delivery is saved.
//
// A batch is saved in a checkpoint, and only then sent, under a token that it keeps for life. Since it is on disk
// anyway, its memory can be given up and its rows read back when its turn comes. That is how a sink that is down
// leaves room for the others, and how one message can become more rows than memory holds.
package outbox

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/engine/internal/run"
	"github.com/downspout-go/downspout/internal/checkpoint"
)

// A Set is the outboxes of one run. It is a [checkpoint.Part].
type Set struct {
	// OnDelivered is called, with no lock held, after a batch has left an outbox. Set it before Launch.
	OnDelivered func()

	run          *run.Run
	backlogLimit int64
	unsavedBytes atomic.Int64
	// writingAhead is held by the one task that moves batches to disk.
	writingAhead chan struct{}

	// mu guards every outbox and batch, except the rows of an open batch: those are its task's between cuts.
	mu  sync.Mutex
	all []*Outbox
	// borrowed says that a checkpoint is being written from the batches' frames, so that none may be recycled.
	borrowed bool
}

// NewSet returns a set without outboxes. Each outbox may have backlogLimit bytes waiting on disk.
func NewSet(r *run.Run, backlogLimit int64) *Set {
	return &Set{run: r, backlogLimit: backlogLimit, writingAhead: make(chan struct{}, 1), OnDelivered: func() {}}
}

// Launch starts delivering.
func (s *Set) Launch() {
	for _, o := range s.all {
		for _, sender := range o.senders {
			s.run.Goroutines.Go(sender.serve)
		}
	}
}

// UnsavedBytes returns how much has been added to batches since the last checkpoint.
func (s *Set) UnsavedBytes() int64 { return s.unsavedBytes.Load() }

// Sealed returns the number of batches that wait for delivery.
func (s *Set) Sealed() (batches int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range s.all {
		batches += o.sealed + o.aside
	}
	return batches
}

// Delivering reports whether any batch waits for a sink that works, or that has been down for less than patience.
func (s *Set) Delivering(patience time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range s.all {
		if o.sealed > 0 && (o.failing == 0 || time.Since(o.downSince) < patience) {
			return true
		}
		for _, siding := range o.sidings {
			if o.failing == 0 && (siding.verdict == working || time.Since(siding.downSince) < patience) {
				return true
			}
		}
	}
	return false
}

// MayHaveRecovered reports whether a sink that was down has not been tried since the stop began.
func (s *Set) MayHaveRecovered() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range s.all {
		for _, sender := range o.senders {
			if sender.verdict == wasDown {
				return true
			}
		}
		for _, siding := range o.sidings {
			if o.failing == 0 && siding.verdict == wasDown {
				return true
			}
		}
	}
	return false
}

// UndeliveredRows returns the rows in all batches, open ones included.
func (s *Set) UndeliveredRows() (rows int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range s.all {
		rows += o.undelivered.Load()
	}
	return rows
}

// RelievePressure seals the open batches if they are what keeps the spouts waiting. No tuple may move meanwhile.
func (s *Set) RelievePressure() {
	if !s.run.Budget.Spent() || s.Delivering(0) {
		return
	}
	for _, o := range s.all {
		for _, a := range o.appenders {
			a.sealUnderPressure()
		}
	}
}

// AddTo implements checkpoint.Part.
func (s *Set) AddTo(draft *checkpoint.Draft) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsavedBytes.Store(0)
	s.borrowed = true
	for _, o := range s.all {
		o.addTo(draft)
	}
}

// Saved implements checkpoint.Part.
func (s *Set) Saved() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.borrowed = false
	for _, o := range s.all {
		o.markSaved()
	}
}
