package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/topology"
)

// A cut is a saved checkpoint whose positions the sources have not been told of. Both slices go by node.
type cut struct {
	bookmarks []bookmark
	batches   []uint64 // every row before the cut is in a batch up to this number
}

// addCut is called with the ledger held, as commitDelivered is.
func (e *Engine) addCut(c cut) {
	if last := len(e.cuts) - 1; last >= 0 && slices.Equal(e.cuts[last].batches, c.batches) {
		e.cuts = e.cuts[:last]
	}
	e.cuts = append(e.cuts, c)
	e.commitDelivered()
}

// commitDelivered passes on the newest cut whose rows have all been delivered.
func (e *Engine) commitDelivered() {
	done := len(e.cuts)
	for i, n := range e.nodes {
		if n.outbox != nil {
			through := n.outbox.deliveredThrough()
			for done > 0 && e.cuts[done-1].batches[i] > through {
				done--
			}
		}
	}
	if done == 0 {
		return
	}
	for i, n := range e.nodes {
		for _, t := range n.spouts {
			if t.committer != nil {
				t.committer.offer(e.cuts[done-1].bookmarks[i])
			}
		}
	}
	e.cuts = e.cuts[done:]
}

// commitSpacing keeps tiny batches from flooding a source with commits.
const commitSpacing = 100 * time.Millisecond

// A committer tells one Reader of delivered positions, skipping to the newest.
type committer struct {
	node    *node
	target  topology.Committer
	offered signal
	closing chan struct{}
	closed  chan struct{}

	mu     sync.Mutex
	newest *bookmark
}

func newCommitter(n *node, target topology.Committer) *committer {
	return &committer{node: n, target: target, offered: newSignal(), closing: make(chan struct{}), closed: make(chan struct{})}
}

func (c *committer) offer(m bookmark) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(m.positions) > 0 && (c.newest == nil || c.newest.version != m.version) {
		c.newest = &m
		c.offered.raise()
	}
}

func (c *committer) run() {
	defer close(c.closed)
	ctx, tracker := c.node.engine.life, outage.Track(c.node.log, "committing positions")
	var committed *bookmark
	commit := func() error {
		c.mu.Lock()
		newest := c.newest
		c.mu.Unlock()
		if newest == committed {
			return nil
		}
		err := c.target.Commit(ctx, newest.positions)
		if err == nil {
			committed = newest
		}
		return err
	}
	for ctx.Err() == nil {
		select {
		case <-c.offered:
			_ = tracker.Retry(ctx, commit)
			select {
			case <-time.After(commitSpacing):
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

// lastCommitTimeout is short, since the checkpoint already has what the commit would say.
const lastCommitTimeout = 3 * time.Second

func (e *Engine) finishCommits() {
	ctx, cancel := context.WithTimeout(e.life, lastCommitTimeout)
	defer cancel()
	for t := range e.spoutTasks {
		if t.committer != nil {
			close(t.committer.closing)
			select {
			case <-t.committer.closed:
			case <-ctx.Done():
			}
		}
	}
}
