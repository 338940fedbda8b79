package graph

import (
	"errors"
	"slices"
	"time"

	"github.com/downspout-go/downspout/engine/internal/acks"
	"github.com/downspout-go/downspout/engine/internal/deadletter"
	"github.com/downspout-go/downspout/internal/guard"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

func (t *boltTask) Input() int  { return t.current.in.input }
func (t *boltTask) Sender() int { return max(t.current.in.sender, 0) }

func (t *boltTask) Disorder() []time.Duration { return t.current.in.order.Disorder }

// Replaying reports whether the frame being executed is made of replayed dead letters.
func (t *boltTask) Replaying() bool { return t.current.in.sender == fromReplay }

func (t *boltTask) Flush() []int {
	t.wait.takeTurn()
	t.current.repeatable = false
	t.received = t.received[:0]
	if t.current.flushErr == nil {
		t.current.flushErr = guard.Call(t.flush)
	}
	if t.current.flushErr != nil {
		t.discard() // A call that goes on emitting would otherwise fill the memory.
	}
	return t.received
}

func (t *boltTask) flush() error {
	current := &t.current
	for _, stream := range t.streams {
		p, err := stream.take()
		if err != nil {
			return err
		}
		if p.frame == nil {
			continue
		}
		if current.in.trees != nil {
			for row, parent := range p.frame.Parents() {
				p.trees.Attach(row, current.in.trees.Of(int(parent))...)
			}
		}
		t.node.turns.await(t.node.graph.run.Life, current.in.turn)
		p.order = t.clock.Derive(p.frame, current.view, current.in.order, t.holds.frames != nil)
		if current.view != nil {
			p.frame.Descend(current.view)
		}
		if err := t.send(stream, p); err != nil {
			return err
		}
	}
	t.postLetters()
	t.node.graph.awaitCheckpoint(current.awaitSave)
	for _, tree := range current.failed {
		tree.Fail()
	}
	current.awaitSave, current.failed = nil, nil
	t.releaseHolds()
	return nil
}

func (t *boltTask) Reject(rejected tuple.Tuple, reason error) {
	current := &t.current
	var tracked []*acks.Tree
	isInput := rejected.Frame() == current.view
	if isInput {
		tracked = current.in.trees.Of(rejected.Row())
	}
	if len(tracked) > 0 && errors.Is(reason, topology.ErrFail) {
		current.failed = append(current.failed, tracked...)
		return
	}
	input := t.node.cameBy(current.in.input)
	if slices.ContainsFunc(t.streams, func(s *outStream) bool { return s.filling.frame == rejected.Frame() }) {
		input.Stage = deadletter.FromOutput
	}
	t.addLetter(deadletter.New(t.node.Name, input, rejected, reason, isInput && t.Replaying()), rejected, isInput, tracked)
}

// addLetter keeps a letter for the call's output. The trees of its tuple are acked once it is saved.
func (t *boltTask) addLetter(letter deadletter.Letter, rejected tuple.Tuple, isInput bool, trees []*acks.Tree) {
	// A tuple that is not of the input is a piece of one, whose other pieces have been processed.
	t.quoter.Quote(&letter, rejected, func(message *tuple.Frame) bool { return isInput && t.node.graph.isMessage(message) })
	t.rejected = append(t.rejected, letter)
	if len(trees) > 0 {
		t.current.awaitSave = append(t.current.awaitSave, trees)
	}
}
