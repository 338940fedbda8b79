package eventtime

import (
	"time"

	"github.com/downspout-go/downspout/tuple"
)

const (
	// futureLimit keeps a client with a wrong clock from closing everyone's windows.
	futureLimit = 30 * time.Second
	// futurePatience is how long a partition may give only future times before they count as the present.
	futurePatience = time.Minute
	// briefPause is after how much quiet a leap is believed in a partition whose rows are few and far between.
	// In one that has been steady, a leap is more likely a wrong clock, and waits until the partition is idle.
	briefPause = 500 * time.Millisecond
	// absencePatience is how long a partition that no spout reports is remembered. After a restart, a spout takes a
	// while to find its partitions.
	absencePatience = time.Minute
)

// A sourceClock is what an origin has heard from one partition.
type sourceClock struct {
	reach
	last place // of the furthest row

	// Since the last wave, it has given times that count, or times in the future.
	gaveTimes, gaveFuture bool

	isHeard     bool          // it has given a time in this run
	heardAt     time.Duration // on its spout's clock of listening
	futureSince time.Time
	absentSince time.Time
}

// isOrigin reports whether the component's progress is measured on the tuples that it emits. Below a bolt that acts on
// time, tuples belong to no partition, so a component that changes their times shifts its input's progress instead.
func (c *Clock) isOrigin() bool { return c.makesTime || c.changesTime && !c.isBelowActor }

// Emitted notes the times of a frame that the task sends, and returns the frame's Order from then on.
func (t *Task) Emitted(frame *tuple.Frame, order Order) Order {
	c := t.clock
	if !c.matters {
		return order
	}
	times := TimeColumn(frame, c.component.TimeField())
	if times == nil {
		return order
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hasEmitted = true
	if !c.isOrigin() {
		return order
	}
	if c.sources[frame.Source()] == nil {
		c.sources[frame.Source()] = new(sourceClock)
	}
	order.Disorder = c.sources[frame.Source()].follow(times.Ints(), frame.Parents(), order.Number)
	// A row could be judged by rows that came after it, if they took another stream or were held back less.
	if order.Number == 0 || len(c.component.Outputs) > 1 || c.isBelowActor {
		order.Disorder = nil
	}
	return order
}

// follow takes a frame's times, and returns their disorder. Rows says which message of the spout's frame each row is
// from. A row that has been overtaken on its way is given no disorder, since the reach includes later rows by then.
func (s *sourceClock) follow(times []int64, rows []int32, number int64) (disorder []time.Duration) {
	limit := time.Now().Add(futureLimit).UnixNano()
	for i, at := range times {
		if at <= 0 { // A null is 0.
			continue
		}
		if at > limit {
			s.gaveFuture = true
			continue
		}
		if here := (place{number, rows[i]}); !here.before(s.last) {
			s.last = here
			if at < s.reached {
				if disorder == nil {
					disorder = make([]time.Duration, len(times))
				}
				disorder[i] = time.Duration(s.reached - at)
			}
		}
		s.gaveTimes = true
		s.add(at)
	}
	return disorder
}

// hear takes in what an origin's tasks have emitted since the last wave.
func (c *Clock) hear(s Survey, finished bool) {
	for source, clock := range c.sources {
		c.hearFuture(source, clock)
		if clock.gaveTimes {
			clock.isHeard = true
			clock.heardAt = s.spouts[source.Spout].listened
		}
		clock.gaveTimes, clock.gaveFuture = false, false
		if finished || s.hasPaused(source, clock) && c.clocks.run.Stopping.Err() == nil {
			clock.settle()
		}
		c.furthest = max(c.furthest, clock.reached)

		switch _, isPresent := s.partitions[source]; {
		case isPresent:
			clock.absentSince = time.Time{}
		case clock.absentSince.IsZero():
			clock.absentSince = time.Now()
		case time.Since(clock.absentSince) > absencePatience:
			delete(c.sources, source)
		}
	}
}

// hasPaused reports whether a partition's last row will be its last for a while.
func (s Survey) hasPaused(source tuple.Source, clock *sourceClock) bool {
	p, isPresent := s.partitions[source]
	if !isPresent {
		return clock.isHeard
	}
	patience := briefPause
	if clock.isSteady() {
		patience = idleAfter
	}
	return p.readToEnd || s.isQuiet(source, clock.heardAt, patience)
}

func (c *Clock) hearFuture(source tuple.Source, clock *sourceClock) {
	switch {
	case clock.gaveTimes:
		clock.futureSince = time.Time{}
	case !clock.gaveFuture:
	case clock.futureSince.IsZero():
		clock.futureSince = time.Now()
	case time.Since(clock.futureSince) >= futurePatience:
		clock.reach = reach{reached: max(clock.reached, time.Now().UnixNano())}
		clock.gaveTimes = true
		c.warnOfFuture(source)
	}
}

func (c *Clock) warnOfFuture(source tuple.Source) {
	if !c.warnedOfFuture {
		c.warnedOfFuture = true
		c.component.Log.Warn("a partition's times are all in the future, so joins and windows will be that much later; "+
			"check its clock and time zone", "spout", source.Spout, "partition", source.Partition)
	}
}

// originProgress returns where the slowest of the partitions that hold the watermark stands.
func (c *Clock) originProgress(s Survey) progress {
	combined := progress{furthest: c.furthest}
	for source := range s.partitions {
		var clock sourceClock
		if heard := c.sources[source]; heard != nil {
			clock = *heard
		}
		if c.spoutsAbove[source.Spout] && !s.isIdle(source, clock.heardAt) {
			combined.add(clock.reached, true)
		}
	}
	return combined
}

// origins returns the components that the times of the component's input were last set by.
func (c *Clock) origins() (origins []*Clock) {
	for _, input := range c.component.Inputs {
		switch from := c.clocks.Of(input.From); {
		case !c.component.HasTime(input):
		case from.isOrigin():
			origins = append(origins, from)
		default:
			origins = append(origins, from.origins()...)
		}
	}
	return origins
}
