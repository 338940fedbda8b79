package engine

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/downspout-go/downspout/topology"
)

// A sharedClock is a component's place in event time in one worker. It travels behind the tuples that it
// speaks for, so a bolt's watermark covers what every worker has sent it.
type sharedClock struct {
	Component string `json:"component"`
	Worker    int    `json:"worker"`
	// Generation is the state's. A clock from before a change in the number of workers no longer holds.
	Generation int   `json:"generation"`
	Progress   int64 `json:"progress"`
	Hold       int64 `json:"hold"`
	Idle       bool  `json:"idle,omitempty"`
}

func (c sharedClock) key() string {
	return fmt.Sprintf("clock of %s in worker %d", c.Component, c.Worker)
}

func (x *exchange) hearClock(c sharedClock) {
	if c.Generation != x.node.engine.store.Generation() {
		return
	}
	text, _ := json.Marshal(c) // Strings and numbers cannot fail.
	x.node.positions.set(c.key(), topology.Position{Note: string(text)})
}

const settlingKey = "settling"

// settling is true from a start after a clean stop until the messages from before it have been read, through
// any crashes. If the number of workers has changed, their tuples are passed on to others, behind no clock.
func (x *exchange) settling() bool { return x.node.positions.get(settlingKey).Offset != 0 }

// crosses reports whether other workers feed one of the bolt's inputs.
func (n *node) crosses(input topology.Input) bool {
	return n.FedByOtherWorkers(input)
}

// clocksFor returns the other workers' clocks for one of a bolt's inputs. One that has not been heard of
// holds the watermark back.
func (x *exchange) clocksFor(n *node, input topology.Input) []sharedClock {
	if x == nil || !n.crosses(input) {
		return nil
	}
	if x.settling() {
		return []sharedClock{{Hold: endOfTime}}
	}
	var clocks []sharedClock
	for worker, self := 0, n.engine.worker; worker < self.Count; worker++ {
		if worker != self.Index {
			c := sharedClock{Component: input.From, Worker: worker}
			if _ = json.Unmarshal([]byte(x.node.positions.get(c.key()).Note), &c); c.Generation != n.engine.store.Generation() {
				c = sharedClock{Hold: endOfTime}
			}
			clocks = append(clocks, c)
		}
	}
	return clocks
}

// furthest returns the latest event time that this worker knows of. An idle worker lets the others go only that
// far, and so has to go on agreeing: once it has stopped, its partitions may fill without anyone seeing.
func (x *exchange) furthest() int64 {
	furthest := int64(startOfTime)
	for _, n := range x.node.engine.nodes {
		if !n.clock.matters {
			continue
		}
		furthest = max(furthest, n.clock.progress)
		for _, input := range n.Inputs {
			for _, remote := range x.clocksFor(n, input) {
				furthest = max(furthest, remote.Progress)
			}
		}
	}
	return furthest
}

// shareClocks sends the clocks that a wave has changed.
func (x *exchange) shareClocks(s survey) {
	if x == nil || x.node.engine.stopping.Err() != nil { // A worker that stops has not gone idle.
		return
	}
	for source, p := range s.partitions {
		if x.settling() && source.Spout == InboundName && p.lag == topology.Behind {
			return
		}
	}
	x.node.positions.apply(map[string]*topology.Position{settlingKey: nil})
	e, furthest := x.node.engine, sync.OnceValue(x.furthest)
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, from := range e.nodes {
		heard := slices.ContainsFunc(e.nodes, func(to *node) bool {
			return to.clock.matters && slices.ContainsFunc(to.Inputs, func(input topology.Input) bool {
				return input.From == from.Name && to.crosses(input) && hasEventTime(input.Schema)
			})
		})
		c := sharedClock{
			Component: from.Name, Worker: e.worker.Index, Generation: e.store.Generation(),
			Progress: from.clock.progress, Hold: from.clock.hold, Idle: from.clock.idle,
		}
		if heard && c.Idle {
			c.Hold = min(c.Hold, furthest())
		}
		if !heard || x.clocks[from.Name] == c {
			continue
		}
		x.clocks[from.Name] = c
		for worker := range e.worker.Count {
			if worker != e.worker.Index {
				x.post(worker, header{Clock: &c}, nil)
			}
		}
	}
}
