package graph

import (
	"fmt"
	"slices"

	"github.com/downspout-go/downspout/engine/internal/deadletter"
	"github.com/downspout-go/downspout/engine/internal/exchange"
)

// below is what a component's tuples can reach, the component itself included.
type below struct {
	nodes []*node
	sinks []*node // those with an outbox, and the exchange if the tuples cross workers
	// hasOtherEnd says that some tuples end in a bolt without an outbox, such as one that writes for itself.
	hasOtherEnd bool
}

// traceBelow is called once every bolt is open.
func (n *node) traceBelow() {
	g := n.graph
	crosses := false
	for _, other := range g.nodes {
		if other.isExchange() || !n.reaches(other) {
			continue
		}
		n.below.nodes = append(n.below.nodes, other)
		crosses = crosses || other.Bolt != nil && other.Spread
		if other.outbox != nil {
			n.below.sinks = append(n.below.sinks, other)
		} else if other.Bolt != nil && len(other.Outputs) == 0 {
			n.below.hasOtherEnd = true
		}
	}
	if crosses && g.parts.Exchange != nil {
		n.below.sinks = append(n.below.sinks, g.node(exchange.Name))
	}
	if n.source != nil {
		for _, sink := range n.below.sinks {
			n.source.Follow(sink.outbox)
		}
	}
}

func (n *node) reaches(other *node) bool {
	g := n.graph
	if g.parts.Exchange != nil && (n.Name == exchange.InboundName || n.isExchange()) {
		for _, entry := range g.nodes { // Other workers feed every bolt that is spread over the workers.
			if entry.Bolt != nil && entry.Spread && (entry == other || g.plan.Reaches(entry.Name, other.Name)) {
				return true
			}
		}
	}
	return n == other || g.plan.Reaches(n.Name, other.Name)
}

// A holdUp is a reason not to read. Trouble is empty if it is only that the rest of the graph has yet to catch up.
type holdUp struct {
	held    bool
	trouble string
	// news says that nothing else has told the log of the trouble.
	news bool
}

func troubled(format string, args ...any) holdUp {
	return holdUp{held: true, trouble: fmt.Sprintf(format, args...)}
}

// spoutHoldUp returns why a spout must not be read now, if there is a reason.
func (n *node) spoutHoldUp() holdUp {
	switch {
	case n.IsUrgent():
		return holdUp{}
	// The stream of dead letters goes on: a replay waits for it, and only a replay or a drop makes room.
	case n.graph.parts.Letters.Full() && !n.streamsLetters():
		return holdUp{held: true, trouble: deadletter.FullCause}
	default:
		return n.holdUp()
	}
}

// holdUp returns why the component must not be given more now. Only trouble below it counts.
func (n *node) holdUp() holdUp {
	g := n.graph
	for _, other := range n.below.nodes {
		if other.troubled.Load() > 0 {
			return troubled("reading is paused until %q works again", other.Name)
		}
		if other.waiting.Load() > 0 && slices.ContainsFunc(other.bolts, func(t *boltTask) bool { return t.wait.isCrowded() }) {
			return holdUp{held: true}
		}
		if g.stateFull.Load() && other.stateSize.Load() > 0 {
			return troubled("reading is paused, because %q keeps state and state_memory is used up", other.Name)
		}
	}
	if why := n.sinksHoldUp(); why.held {
		return why
	}
	return holdUp{held: g.run.Budget.Spent()}
}

// sinksHoldUp paces reading by the slowest sink that works. One that is down lets its batches wait on disk for as
// long as something else has a use for the tuples.
func (n *node) sinksHoldUp() holdUp {
	r := n.graph.run
	// A worker that is leaving moves what only its own disk has into the shared state.
	worthReading := n.below.hasOtherEnd || r.Shared && r.Stopping.Err() != nil
	var stuck holdUp
	for _, sink := range n.below.sinks {
		pace := sink.outbox.Pace()
		why := holdUp{held: true}
		if pace.Down {
			why = troubled("reading is paused until %q can deliver again", sink.Name)
		}
		switch onDisk := pace.OnDisk && !sink.isExchange(); {
		case pace.Full && pace.Down:
			why = troubled("reading is paused, because the batches that wait for %q have reached backlog_limit", sink.Name)
			why.news = true
			return why
		case pace.Full, pace.BackedUp && !onDisk:
			return why
		case pace.BackedUp:
			stuck = why
		case !onDisk && !pace.Down && !sink.isExchange():
			worthReading = true
		}
	}
	if worthReading {
		return holdUp{}
	}
	return stuck
}

// HeldBack reports whether a spout is kept from reading.
func (g *Graph) HeldBack(spout string) bool {
	return g.run.Stopping.Err() != nil || g.node(spout).spoutHoldUp().held
}

// SetStateFull pauses the spouts that feed any state, or lets them go on.
func (g *Graph) SetStateFull(full bool) {
	if g.stateFull.Swap(full) != full {
		g.run.Budget.Room.Raise()
	}
}
