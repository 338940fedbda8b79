package engine

import "sync"

// A signal wakes one waiter, and remembers one wake-up.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// A broadcast wakes every waiter. Take wait before looking at the condition.
type broadcast struct {
	mu      sync.Mutex
	waiters chan struct{}
}

func (b *broadcast) wait() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiters == nil {
		b.waiters = make(chan struct{})
	}
	return b.waiters
}

func (b *broadcast) raise() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiters != nil {
		close(b.waiters)
		b.waiters = nil
	}
}
