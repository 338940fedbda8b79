// Package graph runs a topology's tasks, and moves frames between them.
//
// Each task is a goroutine, and a bolt's task has a short queue. A wave drains the graph, so that a checkpoint
// finds nothing in flight.
package graph

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"

	"github.com/downspout-go/downspout/engine/internal/acks"
	"github.com/downspout-go/downspout/engine/internal/commit"
	"github.com/downspout-go/downspout/engine/internal/deadletter"
	"github.com/downspout-go/downspout/engine/internal/eventtime"
	"github.com/downspout-go/downspout/engine/internal/exchange"
	"github.com/downspout-go/downspout/engine/internal/outbox"
	"github.com/downspout-go/downspout/engine/internal/run"
	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/internal/guard"
	"github.com/downspout-go/downspout/internal/plan"
	"github.com/downspout-go/downspout/topology"
)

// Settings are what tasks are told, and how they are run.
type Settings struct {
	Identity string
	// Dir is where the components' own folders go.
	Dir string
	// ReadAhead is the memory that the spouts share for messages that they have not emitted, and Batches the memory
	// that the sinks' open batches share.
	ReadAhead, Batches int

	Drain, DryRun, ReplayOnly, Debug bool
	// Divert, if set, replaces every sink's courier.
	Divert topology.Courier
	// Keep does the work of topology.Host's Keep.
	Keep func(component string, task int, settings string, open func() (io.Closer, error)) (io.Closer, error)
}

// Parts are the other parts of the engine, which tasks hand things to.
type Parts struct {
	Outboxes *outbox.Set
	Letters  *deadletter.Box
	Clocks   *eventtime.Clocks
	Exchange *exchange.Exchange // nil unless tuples cross workers
}

// A Graph is the tasks of one run. It is a [checkpoint.Part] that comes after the outboxes.
type Graph struct {
	run      *run.Run
	plan     *plan.Plan
	settings Settings
	parts    Parts
	nodes    []*node // in the order of a wave

	// reading ends the spouts that are given time to stop by themselves.
	reading     context.Context
	stopReading context.CancelFunc

	unsaved   acks.Unsaved
	ticksOff  atomic.Bool
	stateFull atomic.Bool
}

// New returns a graph of the components, each of which comes after all that feed it. No task is open yet.
func New(r *run.Run, p *plan.Plan, components []*run.Component, parts Parts, settings Settings) *Graph {
	g := &Graph{run: r, plan: p, settings: settings, parts: parts}
	g.reading, g.stopReading = context.WithCancel(r.Life)
	for _, component := range components {
		g.nodes = append(g.nodes, newNode(g, component))
	}
	parts.Outboxes.OnDelivered = g.commitDelivered
	return g
}

// node returns the named component, or nil.
func (g *Graph) node(name string) *node {
	i := slices.IndexFunc(g.nodes, func(n *node) bool { return n.Name == name })
	if i < 0 {
		return nil
	}
	return g.nodes[i]
}

// OpenSpouts opens every spout's tasks. The plan need not be settled.
func (g *Graph) OpenSpouts() error {
	for _, n := range g.nodes {
		if n.Spout == nil {
			continue
		}
		if err := n.openSpouts(); err != nil {
			return n.Fault(err)
		}
	}
	return nil
}

// OpenBolts opens every bolt's tasks, once the plan is settled. It passes each attempt to patiently.
func (g *Graph) OpenBolts(patiently func(attempt func() error) error) error {
	next := 1 // As in Storm, where 0 means no task.
	for _, n := range g.nodes {
		n.firstTask = next
		next += n.Tasks
		n.makeQueues()
	}
	for _, n := range g.nodes {
		if n.Bolt == nil {
			continue
		}
		if err := n.openBolts(patiently); err != nil {
			return err
		}
	}
	for _, n := range g.nodes {
		n.traceBelow()
	}
	return nil
}

// Launch sets the tasks going. Bolts get back the tuples that they held before any spout is read.
func (g *Graph) Launch() error {
	for _, n := range g.nodes {
		n.takeTurns()
	}
	for _, n := range g.nodes {
		for _, t := range n.bolts {
			g.run.Goroutines.Go(t.serve)
		}
	}
	for _, n := range g.nodes {
		if err := n.returnHeld(); err != nil {
			return n.Fault(err)
		}
	}
	for t := range g.spoutTasks {
		t.launch()
	}
	return nil
}

// Close closes every reader and executor that was opened. No goroutine of the run may be left.
func (g *Graph) Close() error {
	var errs []error
	for _, n := range slices.Backward(g.nodes) {
		for _, opened := range n.opened {
			if closer, closes := opened.(io.Closer); closes {
				errs = append(errs, n.Fault(guard.Call(closer.Close)))
			}
		}
	}
	return errors.Join(errs...)
}

// AddTo implements checkpoint.Part.
func (g *Graph) AddTo(draft *checkpoint.Draft) {
	g.unsaved.AddTo(draft)
	for _, n := range g.nodes {
		n.addTo(draft)
	}
}

// Saved implements checkpoint.Part.
func (g *Graph) Saved() {
	for source := range g.sources {
		source.Saved()
	}
	g.unsaved.Saved()
}

func (g *Graph) sources(yield func(*commit.Source) bool) {
	for _, n := range g.nodes {
		if n.source != nil && !yield(n.source) {
			return
		}
	}
}

func (g *Graph) commitDelivered() {
	for source := range g.sources {
		source.Advance()
	}
}

// FinishCommits tells the sources of the last positions, and waits for that until ctx ends.
func (g *Graph) FinishCommits(ctx context.Context) {
	for source := range g.sources {
		source.Finish(ctx)
	}
}

// SetTicks turns the bolts' periodic ticks on or off. They are off when only deliveries keep a run from ending,
// since ticks could add more for ever.
func (g *Graph) SetTicks(on bool) { g.ticksOff.Store(!on) }

// Visit queues a call of visit for each of a bolt's executors.
func (g *Graph) Visit(component string, visit func(topology.Executor)) {
	for _, t := range g.node(component).bolts {
		select {
		case t.queue <- envelope{visit: visit}:
		case <-g.run.Life.Done():
		}
	}
}
