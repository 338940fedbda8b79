package commit

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/engine/internal/run"
	"github.com/downspout-go/downspout/internal/guard"
	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/topology"
)

// spacing keeps tiny batches from flooding a source with commits.
const spacing = 100 * time.Millisecond

// A committer tells one Reader of delivered positions, skipping to the newest.
type committer struct {
	target    topology.Committer
	newest    atomic.Pointer[cut]
	committed *cut
	offered   run.Signal
	closing   chan struct{}
	closed    chan struct{}
}

// Tell has target told of the positions as they are delivered. Call it before the first checkpoint.
func (s *Source) Tell(target topology.Committer) {
	c := &committer{target: target, offered: run.NewSignal(), closing: make(chan struct{}), closed: make(chan struct{})}
	s.committers = append(s.committers, c)
	s.run.Goroutines.Go(func() { c.serve(s.run.Life, outage.Track(s.component.Log, "committing positions")) })
}

// Finish makes the last commits, and waits for them until ctx ends.
func (s *Source) Finish(ctx context.Context) {
	for _, c := range s.committers {
		close(c.closing)
		select {
		case <-c.closed:
		case <-ctx.Done():
		}
	}
}

// offer is called with the source's mu held.
func (c *committer) offer(delivered cut) {
	newest := c.newest.Load()
	if len(delivered.positions) > 0 && (newest == nil || newest.version != delivered.version) {
		c.newest.Store(&delivered)
		c.offered.Raise()
	}
}

func (c *committer) serve(ctx context.Context, tracker *outage.Tracker) {
	defer close(c.closed)
	commit := func() error { return c.commit(ctx) }
	for ctx.Err() == nil {
		select {
		case <-c.offered:
			_ = tracker.Retry(ctx, commit) // It fails only when ctx has ended.
			select {
			case <-time.After(spacing):
			case <-c.closing:
			case <-ctx.Done():
			}
		case <-c.closing:
			_ = tracker.Retry(ctx, commit)
			return
		case <-ctx.Done():
		}
	}
}

func (c *committer) commit(ctx context.Context) error {
	newest := c.newest.Load()
	if newest == c.committed {
		return nil
	}
	err := guard.Call(func() error { return c.target.Commit(ctx, newest.positions) })
	if err == nil {
		c.committed = newest
	}
	return err
}
