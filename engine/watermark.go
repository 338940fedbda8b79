package engine

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// Watermarks move during waves. Everything that was emitted before a wave has been processed when it
// arrives, so it does not matter that frames overtake each other in between.
const watermarkInterval = 100 * time.Millisecond

const (
	startOfTime = math.MinInt64
	endOfTime   = math.MaxInt64
)

// A nodeClock is a component's place in event time, in Unix nanoseconds. Only waves touch it.
type nodeClock struct {
	// acts is set if the component acts on event time, matters if it or some bolt below it does, and
	// isOrigin if it is also where its tuples get their time.
	acts, matters, isOrigin bool
	spouts                  map[string]bool // those that its event times come from

	progress int64 // how far the slowest active partition above has come; if all are idle, the furthest
	idle     bool
	hold     int64 // the earliest time that the component, or one above it, may still emit
	// given is the watermark last given to its tasks, and is saved. An origin that does not act saves furthest in it.
	given int64

	// At an origin: each partition's times, and the latest of all.
	sources        map[tuple.Source]sourceClock
	furthest       int64
	warnedOfFuture bool
}

// trace finds the components that event time concerns.
func (et *eventTime) trace(nodes []*node) {
	e := nodes[0].engine
	et.mu.Lock()
	defer et.mu.Unlock()
	et.blocked = func() bool { return e.budget.spent() || e.letters.full.Load() || e.stopping.Err() != nil }
	et.tickedAt, et.freeAt = time.Now(), time.Now()
	for _, n := range slices.Backward(nodes) {
		c := &n.clock
		n.resetClock()
		if len(n.bolts) > 0 {
			_, c.acts = n.bolts[0].executor.(topology.Watermarker)
		}
		if c.matters = c.matters || c.acts; !c.matters {
			continue
		}
		et.used = true
		for _, schema := range n.Outputs {
			c.isOrigin = c.isOrigin || hasEventTime(schema)
		}
		for _, input := range n.Inputs {
			e.node(input.From).clock.matters = true
			c.isOrigin = c.isOrigin && !hasEventTime(input.Schema)
		}
		// It is read from the manifest, since a component that has nothing else saved starts with nothing.
		if saved := e.manifest.Load().Components[n.Name]; saved != nil && saved.Watermark != 0 {
			c.given, c.furthest = saved.Watermark, saved.Watermark
		}
		for _, t := range n.bolts {
			t.watermark = c.given
		}
	}
	for _, n := range nodes {
		n.traceSpouts()
	}
}

// traceSpouts is called after it has been for the component's inputs.
func (n *node) traceSpouts() {
	c := &n.clock
	c.spouts = map[string]bool{}
	for _, other := range n.engine.nodes {
		if c.isOrigin && other.Spout != nil && (other == n || n.isBelow(other.Name)) {
			c.spouts[other.Name] = true
		}
	}
	for _, input := range n.Inputs {
		if hasEventTime(input.Schema) {
			maps.Copy(c.spouts, n.engine.node(input.From).clock.spouts)
		}
	}
}

func (n *node) resetClock() {
	c := &n.clock
	c.progress, c.hold, c.given, c.idle = startOfTime, endOfTime, startOfTime, true
	c.sources, c.furthest = map[tuple.Source]sourceClock{}, 0
	for _, t := range n.bolts {
		t.watermark, t.eventHold = startOfTime, endOfTime
	}
}

// inputWatermark combines the clocks of the component's inputs, which the wave has passed.
func (n *node) inputWatermark() int64 {
	c := &n.clock
	if !c.matters {
		return startOfTime
	}
	if n.engine.options.ReplayOnly {
		return c.given // No spout is open to say which partitions are behind.
	}
	var combined progress
	c.hold = endOfTime
	for _, input := range n.Inputs {
		if from := &n.engine.node(input.From).clock; hasEventTime(input.Schema) {
			combined.add(from.progress, !from.idle)
			c.hold = min(c.hold, from.hold)
			for _, remote := range n.engine.exchange.clocksFor(n, input) {
				combined.add(remote.Progress, !remote.Idle)
				c.hold = min(c.hold, remote.Hold)
			}
		}
	}
	c.progress, c.idle = combined.result()
	if c.given = max(c.given, min(c.progress, c.hold)); c.acts && c.given > 0 {
		n.meters.get(meterWatermark).Store(c.given / int64(time.Second))
	}
	return c.given
}

// advanceClock takes in what the component's tasks report, while they wait at the barrier.
func (n *node) advanceClock(s survey, finished bool) {
	c := &n.clock
	if !c.matters {
		return
	}
	for _, t := range n.spouts {
		n.hear(t.times, s)
	}
	for _, t := range n.bolts {
		n.hear(t.times, s)
		c.hold = min(c.hold, t.eventHold)
		for frame := range t.holds.frames {
			c.hold = min(c.hold, frame.earliest)
		}
	}
	switch {
	case finished:
		n.resetClock() // Input that is loaded later starts afresh.
	case c.isOrigin:
		if c.progress, c.idle = c.originProgress(s).result(); !c.acts && c.furthest > 0 {
			c.given = c.furthest
		}
	}
}

// progress combines event times. Zero is a time that is not known yet.
type progress struct {
	slowest, furthest int64
	active            bool
}

func (p *progress) add(t int64, active bool) {
	if p.furthest = max(p.furthest, t); active && (!p.active || t < p.slowest) {
		p.slowest, p.active = t, true
	}
}

func (p progress) result() (t int64, idle bool) {
	if t = p.furthest; p.active {
		t = p.slowest
	}
	if t <= 0 {
		t = startOfTime
	}
	return t, !p.active
}

// advanceWatermark calls the bolt at every wave, since what it holds changes even when the mark does not.
func (t *boltTask) advanceWatermark(mark int64) error {
	bolt, acts := t.executor.(topology.Watermarker)
	if !acts || mark == startOfTime {
		return nil
	}
	e := t.node.engine
	if mark != t.watermark {
		t.watermark = mark
		e.active.Store(true)
	}
	if err := t.giveWatermark(bolt); err != nil {
		return err
	}
	// A bolt with much to close does it bit by bit, on the ticks that it wakes itself for. When the spouts
	// are done, this wave may be the last, so it waits for them.
	if exhausted, _, _ := e.spoutsAtRest(); !exhausted || len(t.woken) == 0 {
		return nil
	}
	for len(t.woken) > 0 && e.stopping.Err() == nil {
		<-t.woken
		if err := t.tick(time.Now()); err != nil {
			return err
		}
	}
	return t.giveWatermark(bolt)
}

func (t *boltTask) giveWatermark(bolt topology.Watermarker) error {
	return t.call(envelope{}, func() error {
		given := time.Unix(0, t.watermark).UTC()
		passed, err := bolt.Watermark(t.node.engine.life, given, t)
		if t.eventHold = endOfTime; passed.Before(given) {
			t.eventHold = max(passed.Unix(), 0)*int64(time.Second) + int64(passed.Nanosecond())
		}
		return err
	})
}
