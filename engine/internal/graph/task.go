package graph

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/internal/guard"
	"github.com/downspout-go/downspout/topology"
)

// newTask returns what a task is told of itself.
func (n *node) newTask(index int, host topology.Host) *topology.Task {
	g := n.graph
	task := &topology.Task{
		Host: host, Topology: g.plan.Name, Identity: g.settings.Identity,
		Component: n.Name, Index: index, Count: n.Tasks, Log: n.Log,
		Worker: g.run.Worker, Workers: g.run.Workers, Shared: g.run.Shared,
		Drain: g.settings.Drain, DryRun: g.settings.DryRun,
		StateID: g.run.Last.Load().StateID, Dir: g.Dir(n.Name),
		Ran:       g.run.Last.Load().Ran,
		Positions: n.Restored.Positions, MaxPending: n.MaxPending,
		Inputs: n.Inputs, Input: n.Input, TickPeriod: n.Tick,
	}
	if n.Spout != nil {
		task.Memory = g.settings.ReadAhead / g.countTasks(func(n *node) bool { return n.Spout != nil })
		return task
	}
	task.Memory = g.settings.Batches / g.countTasks((*node).mayBatch)
	n.describeGraph(task)
	return task
}

// mayBatch tells the sinks that batch before any is opened: package batching needs the inputs merged.
func (n *node) mayBatch() bool { return n.Input != nil && len(n.Outputs) == 0 }

func (g *Graph) countTasks(counts func(*node) bool) int {
	tasks := 0
	for _, n := range g.nodes {
		if counts(n) {
			tasks += len(n.localTasks())
		}
	}
	return max(tasks, 1)
}

// describeGraph tells a task what is known only once the plan is settled.
func (n *node) describeGraph(task *topology.Task) {
	task.Outputs = n.Outputs
	task.TaskIDs = map[string][]int{}
	task.Subscribers = map[string][]topology.Subscriber{}
	for _, other := range n.graph.nodes {
		for i := range other.Tasks {
			task.TaskIDs[other.Name] = append(task.TaskIDs[other.Name], other.firstTask+i)
		}
		for _, input := range other.Inputs {
			if input.From == n.Name {
				subscriber := topology.Subscriber{Component: other.Name, Grouping: input.Grouping}
				task.Subscribers[input.Stream] = append(task.Subscribers[input.Stream], subscriber)
			}
		}
	}
}

// Check asks a component whether it would work, in place of opening it.
func (g *Graph) Check(ctx context.Context, component string, checker topology.Checker) (lines []string, err error) {
	err = guard.Call(func() error {
		lines, err = checker.Check(ctx, g.node(component).newTask(0, nil))
		return err
	})
	return lines, err
}

// Listen starts the spouts that are Listeners, in place of opening them.
func (g *Graph) Listen() error {
	for _, n := range g.nodes {
		listener, listens := n.Spout.(topology.Listener)
		if !listens {
			continue
		}
		for _, index := range n.localTasks() {
			task := n.newTask(index, host{node: n, index: index})
			if err := guard.Call(func() error { return listener.Listen(task) }); err != nil {
				return n.Fault(err)
			}
		}
	}
	return nil
}

// A host is a topology.Host that does what spouts and bolts have alike. Each kind of task embeds it, and replaces the
// methods of its own kind. Those that are left are mistakes, which end the run.
type host struct {
	node  *node
	index int
}

func (h host) id() int { return h.node.firstTask + h.index }

func (h host) Meter(name string) *atomic.Int64 { return h.node.Meters.Get(name) }

func (h host) Keep(settings string, open func() (io.Closer, error)) (io.Closer, error) {
	return h.node.graph.settings.Keep(h.node.Name, h.index, settings, open)
}

// misuse ends the run rather than panic, since the call may come from a goroutine of the component's own.
func (h host) misuse(mistake string) error {
	err := errors.New(mistake)
	h.node.graph.run.Abort(h.node.Fault(err))
	return err
}

func (h host) Restore(string, string, topology.KeyedState) error {
	return h.misuse("only a bolt can have keyed state; a spout saves what it needs with SetPosition")
}

func (h host) TickEvery(time.Duration) {
	_ = h.misuse("only a bolt can call TickEvery; a spout can wait in Next")
}

func (h host) Wake() { _ = h.misuse("only a bolt can call Wake; a spout can wait in Next") }

func (h host) Outbox(topology.Courier, int) topology.Outbox {
	_ = h.misuse("only a bolt can have an outbox")
	return nil
}

func (h host) SetLag(string, topology.Lag) { _ = h.misuse("only a spout that is open can call SetLag") }

func (h host) Ahead(string) bool {
	_ = h.misuse("only a spout that is open can call Ahead")
	return false
}

// Dir returns a component's own folder.
func (g *Graph) Dir(name string) string { return filepath.Join(g.settings.Dir, "components", name) }
