// Package eventtime works out each component's watermark, and keeps the spouts' partitions abreast of each other.
//
// Watermarks move during waves. Everything that was emitted before a wave has been processed when it arrives, so it
// does not matter to a watermark that frames overtake each other in between. All times are Unix nanoseconds.
package eventtime

import (
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/engine/internal/run"
	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/internal/plan"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// Interval is how often a wave moves the watermarks.
const Interval = 100 * time.Millisecond

// The times before and after all others.
const (
	StartOfTime = math.MinInt64
	EndOfTime   = math.MaxInt64
)

// Clocks is event time in one run. It is a [checkpoint.Part].
type Clocks struct {
	// Remote returns the other workers' clocks for one of a bolt's inputs. Set it before Trace.
	Remote func(bolt *run.Component, input topology.Input) []checkpoint.Clock
	// Frozen keeps every watermark where it was saved, for a run in which no spout says how far behind it is.
	Frozen bool
	// Draining says that the spouts end with what their sources held at the start, so their silence means nothing.
	Draining bool
	// Floor, unless it is zero, is a time that a test has moved every component to. Set it between waves.
	Floor int64

	run         *run.Run
	all         []*Clock // each after its inputs
	used        bool
	frames      atomic.Int64          // how many the spouts have numbered
	standstills map[string]standstill // by spout
	ahead       atomic.Pointer[map[tuple.Source]bool]

	mu         sync.Mutex
	partitions map[tuple.Source]*partition
	spouts     map[string]*listening
	tickedAt   time.Time
}

// New returns the clocks of the components, each of which comes after its inputs.
func New(r *run.Run, components []*run.Component) *Clocks {
	cs := &Clocks{run: r, partitions: map[tuple.Source]*partition{}, spouts: map[string]*listening{}}
	cs.Remote = func(*run.Component, topology.Input) []checkpoint.Clock { return nil }
	for _, component := range components {
		cs.all = append(cs.all, &Clock{clocks: cs, component: component})
		if component.Spout != nil {
			cs.spouts[component.Name] = new(listening)
		}
	}
	return cs
}

// Of returns the named component's clock.
func (cs *Clocks) Of(name string) *Clock {
	return cs.all[slices.IndexFunc(cs.all, func(c *Clock) bool { return c.component.Name == name })]
}

// Used reports whether any bolt acts on event time.
func (cs *Clocks) Used() bool { return cs.used }

// Trace finds the components that event time concerns, and restores their watermarks. Call it once every task is open.
func (cs *Clocks) Trace() {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.tickedAt = time.Now()
	for _, spout := range cs.spouts {
		spout.freeAt = cs.tickedAt
	}
	for _, c := range slices.Backward(cs.all) {
		c.reset()
		c.matters = c.matters || c.Acts
		if c.matters {
			cs.used = true
			c.traceInputs()
		}
	}
	for _, c := range cs.all {
		c.traceAbove()
		if saved := cs.run.Last.Load().Components[c.component.Name]; saved != nil && c.matters {
			c.restore(saved.EventTime)
		}
	}
}

func (c *Clock) traceInputs() {
	for _, schema := range c.component.Outputs {
		c.makesTime = c.makesTime || plan.HasTime(schema, c.component.TimeField())
	}
	for _, input := range c.component.Inputs {
		c.clocks.Of(input.From).matters = true
		c.makesTime = c.makesTime && !c.component.HasTime(input)
	}
}

// traceAbove is called after it has been for the component's inputs.
func (c *Clock) traceAbove() {
	c.spoutsAbove = map[string]bool{}
	if c.component.Spout != nil {
		c.spoutsAbove[c.component.Name] = true
	}
	for _, input := range c.component.Inputs {
		from := c.clocks.Of(input.From)
		maps.Copy(c.spoutsAbove, from.spoutsAbove)
		c.isBelowActor = c.isBelowActor || from.Acts || from.isBelowActor
	}
}

// TimeColumn returns the named field of a frame if it holds times, and otherwise nil.
func TimeColumn(frame *tuple.Frame, field string) *tuple.Column {
	if !plan.HasTime(frame.Schema(), field) {
		return nil
	}
	return frame.Named(field)
}

// Earliest returns the earliest time in the named field of a frame, or EndOfTime.
func Earliest(frame *tuple.Frame, field string) int64 {
	earliest := int64(EndOfTime)
	if times := TimeColumn(frame, field); times != nil {
		for row, at := range times.Ints() {
			if !times.IsNull(row) {
				earliest = min(earliest, at)
			}
		}
	}
	return earliest
}
