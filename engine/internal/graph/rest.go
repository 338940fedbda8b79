package graph

import (
	"context"
	"slices"

	"github.com/downspout-go/downspout/internal/guard"
	"github.com/downspout-go/downspout/topology"
)

func (g *Graph) spoutTasks(yield func(*spoutTask) bool) {
	for _, n := range g.nodes {
		for _, t := range n.spouts {
			if !yield(t) {
				return
			}
		}
	}
}

// Rest is how near the spouts are to having nothing left to do.
type Rest struct {
	// Exhausted says that no spout has more to read, and Finite that they all came to a true end.
	Exhausted, Finite bool
	// Settled says that every tracked tuple has been reported to its spout.
	Settled bool
}

// Rest returns how near the spouts are to having nothing left to do.
func (g *Graph) Rest() Rest {
	rest := Rest{Exhausted: true, Finite: true, Settled: true}
	for t := range g.spoutTasks {
		// This comes first, since a Fail revives the spout before its tuple stops counting.
		rest.Settled = rest.Settled && t.trees.Pending() == 0
		rest.Exhausted = rest.Exhausted && t.exhausted.Load()
		rest.Finite = rest.Finite && !t.endless.Load()
	}
	return rest
}

// Emitted returns how many rows the spouts have emitted.
func (g *Graph) Emitted() (rows int64) {
	for _, n := range g.nodes {
		if n.Spout != nil {
			rows += n.rowsOut.Load()
		}
	}
	return rows
}

// Waiting reports whether any bolt is retrying a call.
func (g *Graph) Waiting() bool {
	return slices.ContainsFunc(g.nodes, func(n *node) bool { return n.waiting.Load() > 0 })
}

// StopSpouts returns once every spout has stopped. Those that hold messages may emit them until ctx ends.
func (g *Graph) StopSpouts(ctx context.Context) {
	defer g.stopReading()
	defer context.AfterFunc(ctx, g.stopReading)()
	for t := range g.spoutTasks {
		stopper, holdsMessages := t.reader.(topology.Stopper)
		if !holdsMessages || ctx.Err() != nil {
			continue
		}
		err := guard.Call(func() error {
			stopper.Stop()
			return nil
		})
		if err != nil {
			g.run.Abort(t.node.Fault(err))
		}
	}
	g.run.Budget.Room.Raise()
	for t := range g.spoutTasks {
		<-t.done
	}
}
