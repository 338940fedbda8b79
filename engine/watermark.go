package engine

import (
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
	// matters is set if some bolt at or below the component acts on event time, and isOrigin if the
	// component is also where its tuples get their time.
	matters, isOrigin bool

	progress int64 // how far the slowest active partition above has come; if all are idle, the furthest
	idle     bool
	hold     int64 // the earliest time that the component, or one above it, may still emit
	given    int64 // the watermark last given to its tasks

	latest map[tuple.Source]int64 // at an origin, the latest time from each partition
}

// partitionTimes are the latest event times that a task has emitted since the last wave.
type partitionTimes map[tuple.Source]int64

// futureLimit keeps a client with a wrong clock from closing everyone's windows.
const futureLimit = 30 * time.Second

func (p *partitionTimes) note(frame *tuple.Frame) {
	times := eventTimes(frame)
	if times == nil || frame.Source().Spout == "" {
		return
	}
	if *p == nil {
		*p = partitionTimes{}
	}
	latest, limit := (*p)[frame.Source()], time.Now().Add(futureLimit).UnixNano()
	for _, t := range times.Ints() { // A null is 0.
		if t > latest && t <= limit {
			latest = t
		}
	}
	(*p)[frame.Source()] = latest
}

func eventTimes(frame *tuple.Frame) *tuple.Column {
	if column := frame.Named(tuple.TimeField); column != nil && column.Type() == tuple.Time {
		return column
	}
	return nil
}

func hasEventTime(schema *tuple.Schema) bool {
	i := schema.Index(tuple.TimeField)
	return i >= 0 && schema.Fields()[i].Type == tuple.Time
}

// trace finds the components that event time concerns.
func (et *eventTime) trace(nodes []*node) {
	for _, n := range slices.Backward(nodes) {
		n.clock.progress, n.clock.hold, n.clock.given, n.clock.idle = startOfTime, endOfTime, startOfTime, true
		if n.saved.Watermark != 0 {
			n.clock.given = n.saved.Watermark
		}
		if len(n.bolts) > 0 {
			_, acts := n.bolts[0].executor.(topology.Watermarker)
			n.clock.matters = n.clock.matters || acts
		}
		if !n.clock.matters {
			continue
		}
		et.used = true
		for _, schema := range n.Outputs {
			n.clock.isOrigin = n.clock.isOrigin || hasEventTime(schema)
		}
		for _, input := range n.Inputs {
			n.engine.node(input.From).clock.matters = true
			n.clock.isOrigin = n.clock.isOrigin && !hasEventTime(input.Schema)
		}
		n.clock.latest = map[tuple.Source]int64{}
	}
}

// inputWatermark combines the clocks of the component's inputs, which the wave has passed.
func (n *node) inputWatermark() int64 {
	c := &n.clock
	if !c.matters {
		return startOfTime
	}
	var combined progress
	c.hold = endOfTime
	for _, input := range n.Inputs {
		if from := &n.engine.node(input.From).clock; hasEventTime(input.Schema) {
			combined.add(from.progress, !from.idle)
			c.hold = min(c.hold, from.hold)
		}
	}
	c.progress, c.idle = combined.result()
	c.given = max(c.given, min(c.progress, c.hold))
	return c.given
}

// advanceClock takes in what the component's tasks report, while they wait at the barrier.
func (n *node) advanceClock(active map[tuple.Source]topology.Lag, finished bool) {
	c := &n.clock
	if !c.matters {
		return
	}
	var emitters []*emitter
	for _, t := range n.spouts {
		emitters = append(emitters, &t.emitter)
	}
	for _, t := range n.bolts {
		emitters = append(emitters, &t.emitter)
		c.hold = min(c.hold, t.eventHold)
		for frame := range t.holds.frames {
			c.hold = min(c.hold, frame.earliest)
		}
	}
	if finished {
		c.given = startOfTime // Input that is loaded later starts afresh.
	}
	if !c.isOrigin {
		return
	}
	for _, em := range emitters {
		for source, latest := range em.times {
			c.latest[source] = max(c.latest[source], latest)
			n.engine.eventTime.heardFrom(source, active)
		}
		clear(em.times)
	}
	var combined progress
	for _, latest := range c.latest {
		combined.add(latest, false)
	}
	for source := range active {
		if source.Spout == n.Name || n.isBelow(source.Spout) {
			combined.add(c.latest[source], true)
		}
	}
	c.progress, c.idle = combined.result()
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

func (p *progress) result() (t int64, idle bool) {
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
	return t.call(envelope{}, func() error {
		given := time.Unix(0, mark).UTC()
		passed, err := bolt.Watermark(e.life, given, t)
		if t.eventHold = endOfTime; passed.Before(given) {
			t.eventHold = max(passed.Unix(), 0)*int64(time.Second) + int64(passed.Nanosecond())
		}
		return err
	})
}
