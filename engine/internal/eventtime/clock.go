package eventtime

import (
	"sync"
	"time"

	"github.com/downspout-go/downspout/engine/internal/run"
	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

const meterWatermark = "watermark_unix_seconds"

// A Clock is one component's place in event time. Once the run has begun, only waves change it.
type Clock struct {
	// Acts says that the component's tasks take watermarks. Set it before Trace.
	Acts bool

	clocks    *Clocks
	component *run.Component
	tasks     []*Task

	matters      bool            // the component, or some bolt below it, acts on event time
	makesTime    bool            // it matters, and its tuples have a time that its input does not
	isBelowActor bool            // some bolt above it acts on event time
	spoutsAbove  map[string]bool // those whose tuples reach it

	progress  int64 // how far the slowest active partition above has come; if all are idle, the furthest
	idle      bool
	quiet     quiet
	holdsBack bool  // one of its tasks has held time back
	hold      int64 // the earliest time that the component, or one above it, may still emit
	given     int64 // the watermark that the last wave brought
	toSave    int64 // what the next run starts from, in given and in furthest

	// blank says that no tuple with a time has come through yet. Until one has, nobody knows whether times are changed
	// on the way, so the progress may be on another scale than the tuples will be.
	blank bool

	furthest       int64 // at an origin, the latest time of any partition
	start          int64 // at a bolt that acts, the earliest time of its input at the first wave that saw any
	warnedOfFuture bool

	// The tasks change these between waves.
	mu             sync.Mutex
	hasEmitted     bool
	changesTime    bool
	shift          int64 // the least that it has added to a time
	shiftIsCurrent bool  // it is from this run, and not from one that may have had another config
	sources        map[tuple.Source]*sourceClock
}

// A Task is one task's part in event time. The task changes it between waves.
type Task struct {
	// Watermark is the last that the task was given.
	Watermark int64
	// Hold is the earliest time that the task may yet emit, or EndOfTime.
	Hold int64

	clock *Clock
}

// NewTask adds a task. Call it before Trace.
func (c *Clock) NewTask() *Task {
	task := &Task{clock: c}
	c.tasks = append(c.tasks, task)
	return task
}

// Matters reports whether the component, or some bolt below it, acts on event time.
func (c *Clock) Matters() bool { return c.matters }

func (c *Clock) reset() {
	c.progress, c.given, c.toSave = StartOfTime, StartOfTime, StartOfTime
	c.hold = EndOfTime
	c.idle = true
	c.quiet = quiet{}
	c.sources = map[tuple.Source]*sourceClock{}
	c.blank = false
	c.furthest = 0
	for _, task := range c.tasks {
		task.Watermark = StartOfTime
		task.Hold = EndOfTime
	}
}

// Arrive returns the watermark for the component's tasks, once a wave has passed all of its inputs.
func (c *Clock) Arrive() int64 {
	if !c.matters || c.clocks.Frozen {
		return c.given
	}
	var combined progress
	c.hold = EndOfTime
	c.blank = true
	for _, input := range c.component.Inputs {
		if !c.component.HasTime(input) {
			continue
		}
		from := c.clocks.Of(input.From)
		combined.add(from.progress, !from.idle)
		c.hold = min(c.hold, from.hold)
		c.blank = c.blank && from.blank
		for _, remote := range c.clocks.Remote(c.component, input) {
			combined.add(remote.Progress, !remote.Idle)
			c.hold = min(c.hold, remote.Hold)
			c.blank = false
		}
	}
	c.progress, c.idle = combined.result()
	c.passQuietTime()
	if floor := c.clocks.Floor; floor != 0 {
		c.progress = max(c.progress, floor)
		c.blank = false
	}
	if !c.blank {
		c.given = max(c.given, min(c.progress, c.hold))
	}
	if c.Acts && c.given > 0 {
		c.component.Meters.Get(meterWatermark).Store(c.given / int64(time.Second))
	}
	return c.given
}

// A Passage is what a wave found at one component.
type Passage struct {
	// Earliest is the earliest time among the tuples that its tasks hold or have yet to process, or EndOfTime.
	Earliest int64
	// Waiting says that it has tuples that it has not processed, and Starved that a bolt above it has.
	Waiting, Starved bool
	// Finished says that its input has ended for good.
	Finished bool
}

// Depart takes in what the component's tasks have done, while they stand at the barrier.
func (c *Clock) Depart(s Survey, passage Passage) {
	if !c.matters {
		return
	}
	// While rows wait above it, a partition that has ended or gone quiet may still have more to give.
	if c.isOrigin() && !passage.Starved && !passage.Waiting {
		c.hear(s, passage.Finished)
	}
	if c.changesTime {
		c.progress = shifted(c.progress, c.shift)
		c.hold = shifted(c.hold, c.shift)
	}
	if passage.Finished {
		reached := c.progress
		if c.isOrigin() {
			reached = shifted(c.furthest, 0)
		}
		c.reset()            // Input that is loaded later starts afresh.
		c.progress = reached // The bolts below learn where the input ended, before they finish too.
		return
	}
	c.hold = min(c.hold, passage.Earliest)
	for _, task := range c.tasks {
		c.hold = min(c.hold, task.Hold)
		c.holdsBack = c.holdsBack || task.Hold != EndOfTime
	}
	c.blank = !c.makesTime && !c.hasEmitted && (c.blank || !c.Acts)
	if c.isOrigin() {
		c.progress, c.idle = c.originProgress(s).result()
	}
	switch {
	case passage.Starved && c.isOrigin(), passage.Waiting && (c.isOrigin() || c.Acts || c.changesTime):
		c.hold = StartOfTime // The tuples that wait may be given any time.
	case c.blank:
	case c.isOrigin() && !c.Acts:
		c.toSave = max(c.toSave, c.furthest)
	default:
		c.toSave = c.given
	}
}

// shifted adds to a time, unless it is unknown or the end of time.
func shifted(t, by int64) int64 {
	switch {
	case t <= 0:
		return StartOfTime
	case t == EndOfTime:
		return t
	default:
		return t + by
	}
}

// progress combines event times. Zero is a time that is not known yet.
type progress struct {
	slowest, furthest int64
	active            bool
}

func (p *progress) add(t int64, active bool) {
	p.furthest = max(p.furthest, t)
	if active && (!p.active || t < p.slowest) {
		p.slowest = t
		p.active = true
	}
}

func (p progress) result() (t int64, idle bool) {
	t = p.furthest
	if p.active {
		t = p.slowest
	}
	if t <= 0 {
		t = StartOfTime
	}
	return t, !p.active
}

// ToShare returns the clocks that bolts in other workers depend on.
func (cs *Clocks) ToShare() (shared []checkpoint.Clock) {
	for _, c := range cs.all {
		if !c.isAwaitedElsewhere() {
			continue
		}
		clock := checkpoint.Clock{Component: c.component.Name, Progress: c.progress, Hold: c.hold, Idle: c.idle}
		if c.idle {
			// An idle worker lets the others go only as far as it knows of, and so has to go on agreeing. Once it has
			// stopped, its partitions may fill without anyone seeing.
			clock.Hold = min(clock.Hold, cs.furthest())
		}
		shared = append(shared, clock)
	}
	return shared
}

func (c *Clock) isAwaitedElsewhere() bool {
	for _, to := range c.clocks.all {
		for _, input := range to.component.Inputs {
			if to.matters && input.From == c.component.Name && crossesWithTime(to.component, input) {
				return true
			}
		}
	}
	return false
}

func crossesWithTime(bolt *run.Component, input topology.Input) bool {
	return bolt.FedByOtherWorkers(input) && bolt.HasTime(input)
}

// furthest returns the latest event time that this worker knows of.
func (cs *Clocks) furthest() int64 {
	furthest := int64(StartOfTime)
	for _, c := range cs.all {
		if !c.matters {
			continue
		}
		furthest = max(furthest, c.progress)
		for _, input := range c.component.Inputs {
			for _, remote := range cs.Remote(c.component, input) {
				furthest = max(furthest, remote.Progress)
			}
		}
	}
	return furthest
}
