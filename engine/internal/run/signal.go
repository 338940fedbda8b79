package run

import (
	"context"
	"sync"
)

// A Signal wakes one waiter, and remembers one wake-up.
type Signal chan struct{}

// NewSignal returns a Signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Lower forgets a wake-up that nobody has taken.
func (s Signal) Lower() {
	select {
	case <-s:
	default:
	}
}

// A Broadcast wakes every goroutine that waits for a condition, so that each looks at it again.
type Broadcast struct {
	mu      sync.Mutex
	waiters chan struct{}
}

// Raise is called after a change that may have made a condition true.
func (b *Broadcast) Raise() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiters != nil {
		close(b.waiters)
		b.waiters = nil
	}
}

// Await returns once ready has returned true, or with ctx's error.
func (b *Broadcast) Await(ctx context.Context, ready func() bool) error {
	for ctx.Err() == nil {
		raised := b.next() // Taken before the look, so that no change can fall between the two.
		if ready() {
			return nil
		}
		select {
		case <-raised:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (b *Broadcast) next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiters == nil {
		b.waiters = make(chan struct{})
	}
	return b.waiters
}
