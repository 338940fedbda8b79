package engine

import (
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/internal/plan"
	"github.com/downspout-go/downspout/topology"
)

// A node is a component at run time: its tasks, and what they share.
type node struct {
	*plan.Node
	engine *Engine
	log    *slog.Logger
	meters meters
	saved  checkpoint.Component // as of the start

	firstTask int
	opened    []any // readers and executors, for closing

	spouts    []*spoutTask
	positions positions

	bolts  []*boltTask
	here   []int           // the tasks in this worker
	queues []chan envelope // by task; nil for those in other workers
	outbox *outbox
	states map[string]*checkpoint.State

	clock nodeClock
	taps  atomic.Pointer[[]*tap]

	rowsIn, rowsOut, busy *atomic.Int64
}

func newNode(e *Engine, planned *plan.Node) *node {
	n := &node{Node: planned, engine: e, log: e.keeper.board.Logger(e.log.With("component", planned.Name), planned.Name), states: map[string]*checkpoint.State{}}
	n.rowsIn, n.rowsOut, n.busy = n.meters.get(meterRowsIn), n.meters.get(meterRowsOut), n.meters.get(meterBusy)
	return n
}

// node returns the named component, or nil.
func (e *Engine) node(name string) *node {
	i := slices.IndexFunc(e.nodes, func(n *node) bool { return n.Name == name })
	if i < 0 {
		return nil
	}
	return e.nodes[i]
}

// wire numbers the tasks and makes their queues, once the plan is settled.
func (e *Engine) wire() {
	next := 1 // As in Storm, where 0 means no task.
	for _, n := range e.nodes {
		n.firstTask, next = next, next+n.Tasks
		if n.Bolt != nil {
			n.queues, n.here = make([]chan envelope, n.Tasks), n.localTasks()
			for _, index := range n.here {
				n.queues[index] = make(chan envelope, queueFrames)
			}
		}
	}
}

// localTasks returns the tasks that this worker runs.
func (n *node) localTasks() (indexes []int) {
	for index := range n.Tasks {
		if worker := n.engine.worker; !n.Spread || index%worker.Count == worker.Index {
			indexes = append(indexes, index)
		}
	}
	return indexes
}

func (n *node) newTask(index int, host topology.Host) *topology.Task {
	e := n.engine
	task := &topology.Task{
		Host: host, Topology: e.plan.Name, Component: n.Name, Index: index, Count: n.Tasks, Log: n.log,
		Identity: e.identity(),
		Worker:   e.worker.Index, Workers: e.worker.Count, Shared: e.options.Worker != nil,
		Drain: e.options.Drain, DryRun: e.options.DryRun, StateID: e.manifest.Load().StateID,
		Dir: filepath.Join(e.dir, "components", n.Name), Positions: n.saved.Positions, MaxPending: n.MaxPending,
		Inputs: n.Inputs, Input: n.Input, TickPeriod: n.Tick,
	}
	if n.Spout != nil {
		task.Memory = int(e.options.Memory) / readAheadShare / e.countTasks(func(n *node) bool { return n.Spout != nil })
		return task
	}
	task.Memory = int(e.options.Memory) / batchShare / e.countTasks((*node).mayBatch)
	n.describeGraph(task)
	return task
}

// mayBatch tells the sinks that batch before any is opened: package batching needs the inputs merged.
func (n *node) mayBatch() bool { return n.Input != nil && len(n.Outputs) == 0 }

// describeGraph tells a task what is known only once the plan is settled.
func (n *node) describeGraph(task *topology.Task) {
	task.Outputs, task.TaskIDs, task.Subscribers = n.Outputs, map[string][]int{}, map[string][]topology.Subscriber{}
	for _, other := range n.engine.nodes {
		for i := range other.Tasks {
			task.TaskIDs[other.Name] = append(task.TaskIDs[other.Name], other.firstTask+i)
		}
		for _, input := range other.Inputs {
			if input.From == n.Name {
				task.Subscribers[input.Stream] = append(task.Subscribers[input.Stream], topology.Subscriber{Component: other.Name, Grouping: input.Grouping})
			}
		}
	}
}

func (e *Engine) countTasks(counts func(*node) bool) int {
	tasks := 0
	for _, n := range e.nodes {
		if counts(n) {
			tasks += len(n.localTasks())
		}
	}
	return max(tasks, 1)
}

// isBelow reports whether tuples from the named component can reach n.
func (n *node) isBelow(name string) bool {
	return slices.ContainsFunc(n.Inputs, func(input topology.Input) bool {
		return input.From == name || n.engine.node(input.From).isBelow(name)
	})
}

// inputName is how a subscription is known in what is saved.
func inputName(input topology.Input) string { return input.From + "." + input.Stream }

// host is the part of topology.Host that spouts and bolts have alike. The embedded interface is nil: it
// stands for the methods of the other kind of task.
type host struct {
	topology.Host
	node  *node
	index int
}

func (h host) Meter(name string) *atomic.Int64 { return h.node.meters.get(name) }

func (h host) Keep(settings string, open func() (io.Closer, error)) (io.Closer, error) {
	return h.node.engine.keeper.keep(keptKey{h.node.Name, h.index}, settings, open)
}

func (h host) id() int { return h.node.firstTask + h.index }
