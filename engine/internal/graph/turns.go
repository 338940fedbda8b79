package graph

import (
	"context"
	"slices"
	"sync"

	"github.com/downspout-go/downspout/topology"
)

// turns make a bolt's tasks send frames on in the order in which the bolt was given them, though they work on them side
// by side. Event time needs that, to judge each row by those before it. Frames go to the tasks in rotation, so a task
// seldom waits for long. A task that is in trouble gives up its turns.
//
// Turns count from 1. A frame with none has 0, and a bolt that needs none has nil turns.
type turns struct {
	// entry is held while a frame is numbered and queued, so that each queue is in order of turn.
	entry  chan struct{}
	issued int64

	mu      sync.Mutex
	changed sync.Cond
	current int64
	passed  map[int64]bool // those after the current one that are over
}

// takeTurns is called once event time has been traced.
func (n *node) takeTurns() {
	splitsFrames := slices.ContainsFunc(n.Inputs, func(input topology.Input) bool {
		return input.Grouping.Kind != topology.KindLocalOrShuffle && input.Grouping.Kind != topology.KindNone
	})
	if len(n.here) < 2 || splitsFrames || !n.clock.KeepsOrder() {
		return
	}
	t := &turns{entry: make(chan struct{}, 1), current: 1, passed: map[int64]bool{}}
	t.changed.L = &t.mu
	context.AfterFunc(n.graph.run.Life, t.wake)
	n.turns = t
}

// issue calls queue with the next turn.
func (t *turns) issue(queue func(turn int64) error) error {
	t.entry <- struct{}{}
	defer func() { <-t.entry }()
	t.issued++
	return queue(t.issued)
}

// await returns once all earlier turns are over, or the turn has been given up, or ctx has ended.
func (t *turns) await(ctx context.Context, turn int64) {
	if turn == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for turn > t.current && !t.passed[turn] && ctx.Err() == nil {
		t.changed.Wait()
	}
}

// pass ends a turn, or gives it up.
func (t *turns) pass(turn int64) {
	if turn == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if turn >= t.current {
		t.passed[turn] = true
	}
	for t.passed[t.current] {
		delete(t.passed, t.current)
		t.current++
	}
	t.changed.Broadcast()
}

func (t *turns) wake() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.changed.Broadcast()
}
