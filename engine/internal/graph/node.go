package graph

import (
	"sync"
	"sync/atomic"

	"github.com/downspout-go/downspout/engine/internal/commit"
	"github.com/downspout-go/downspout/engine/internal/deadletter"
	"github.com/downspout-go/downspout/engine/internal/eventtime"
	"github.com/downspout-go/downspout/engine/internal/keyedstate"
	"github.com/downspout-go/downspout/engine/internal/outbox"
	"github.com/downspout-go/downspout/engine/internal/run"
	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/topology"
)

const (
	meterBusy      = "busy_nanoseconds_total"
	meterStateSize = "state_bytes"
)

const (
	// queueFrames is the length of a task's queue. A short one keeps frames in cache and checkpoints prompt.
	queueFrames = 8
	// placeBytes is the most memory that one place in a queue stands for. A usual frame is well below it.
	placeBytes = 1 << 20
)

// A node is a component's tasks, and what they share.
type node struct {
	*run.Component
	graph     *Graph
	clock     *eventtime.Clock
	firstTask int   // the id of task 0
	opened    []any // readers and executors, for closing
	below     below

	spouts []*spoutTask
	source *commit.Source // a spout's positions, and the exchange's

	bolts     []*boltTask
	here      []int           // the tasks in this worker
	queues    []chan envelope // by task; nil for those in other workers
	turns     *turns
	outbox    *outbox.Outbox
	states    *keyedstate.States
	stateSize atomic.Int64 // of keyed state and held tuples, at the last checkpoint
	waiting   atomic.Int32 // the tasks that are retrying a call
	troubled  atomic.Int32 // those of them whose call has failed, and is not just slow

	tapping sync.Mutex
	taps    atomic.Pointer[[]*tap]

	rowsIn, rowsOut, busy *atomic.Int64
}

func newNode(g *Graph, component *run.Component) *node {
	return &node{
		Component: component, graph: g, clock: g.parts.Clocks.Of(component.Name), states: keyedstate.New(g.run, component),
		rowsIn: component.RowsIn(), rowsOut: component.RowsOut(), busy: component.Meters.Get(meterBusy),
	}
}

// localTasks returns the tasks that this worker runs.
func (n *node) localTasks() (indexes []int) {
	r := n.graph.run
	for index := range n.Tasks {
		if !n.Spread || index%r.Workers == r.Worker {
			indexes = append(indexes, index)
		}
	}
	return indexes
}

func (n *node) makeQueues() {
	if n.Bolt == nil {
		return
	}
	n.here = n.localTasks()
	n.queues = make([]chan envelope, n.Tasks)
	for _, index := range n.here {
		n.queues[index] = make(chan envelope, queueFrames)
	}
}

func (n *node) streamsLetters() bool {
	_, streams := n.Spout.(*deadletter.Spout)
	return streams
}

func (n *node) isExchange() bool {
	x := n.graph.parts.Exchange
	return x != nil && n.Bolt == topology.Bolt(x)
}

// ownOutbox returns the component's outbox, which it has from then on.
func (n *node) ownOutbox() *outbox.Outbox {
	if n.outbox == nil {
		n.outbox = n.graph.parts.Outboxes.Add(n.Component, func(refused outbox.Rejection) {
			from := deadletter.Input{Recipe: n.InputRecipe}
			if len(n.Inputs) == 1 {
				from = n.cameBy(0)
			}
			from.Stage = deadletter.FromOutbox
			n.graph.parts.Letters.Post(deadletter.New(n.Name, from, refused.Row, refused.Reason, refused.Again))
		})
	}
	return n.outbox
}

// addTo saves the component's positions, its keyed state, and the tuples that its tasks have not finished with.
func (n *node) addTo(draft *checkpoint.Draft) {
	if n.source != nil {
		n.source.AddTo(draft)
	}
	n.states.AddTo(draft)
	// The tuples held at the start have been given back, so their old records must go.
	draft.ChangedIf(len(n.Restored.Held) > 0)
	n.Restored = checkpoint.Component{}
	saved, blob := draft.Component(n.Name), draft.NewBlob()
	size := n.states.Size()
	for _, t := range n.bolts {
		saved.Held = append(saved.Held, t.saveHolds(draft, blob)...)
		saved.Held = append(saved.Held, t.saveParked(draft, blob)...)
		size += t.holds.size
	}
	if before := n.stateSize.Swap(int64(size)); before > 0 || size > 0 || n.states.Any() {
		n.Meters.Get(meterStateSize).Store(int64(size))
	}
}

// StateSize returns the memory of all keyed state and held tuples, and the component that has the most.
func (g *Graph) StateSize() (total int64, largest *run.Component, ofLargest int64) {
	for _, n := range g.nodes {
		size := n.stateSize.Load()
		total += size
		if size > ofLargest {
			largest, ofLargest = n.Component, size
		}
	}
	return total, largest, ofLargest
}

// cameBy returns what a dead letter notes of one of the bolt's inputs.
func (n *node) cameBy(input int) deadletter.Input {
	subscription := n.Inputs[input]
	return deadletter.Input{Stream: inputName(subscription), Recipe: n.graph.plan.Node(subscription.From).Recipe}
}

// inputName is how a subscription is known in what is saved.
func inputName(input topology.Input) string { return input.From + "." + input.Stream }
