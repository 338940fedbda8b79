package eventtime

import (
	"slices"
	"time"

	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

const (
	// futureLimit keeps a client with a wrong clock from closing everyone's windows.
	futureLimit = 30 * time.Second
	// futurePatience is how long a partition may give only future times before they count as the present.
	futurePatience = time.Minute
	// steadyRows is how many rows must agree that a backlog has reached a time.
	steadyRows = 8
)

// A reach is how far a partition's event times have come. Zero is not known.
//
// In a backlog, a time from a wrong clock is no longer in the future, and cannot be told by that. So a
// partition that is behind stands at steady, the earliest of the last few rows of a frame, and not at latest.
type reach struct{ steady, latest int64 }

func (r *reach) extend(to reach) {
	r.steady = max(r.steady, to.steady)
	r.latest = max(r.latest, to.latest)
}

// Emitted notes the times of a frame that the task sends, if its component is where tuples get their time.
func (t *Task) Emitted(frame *tuple.Frame) {
	if !t.clock.isOrigin {
		return
	}
	times := TimeColumn(frame, t.clock.component.TimeField())
	if times == nil {
		return
	}
	seen := reach{steady: EndOfTime}
	counted, future := 0, false
	limit := time.Now().Add(futureLimit).UnixNano()
	for _, at := range slices.Backward(times.Ints()) {
		switch {
		case at > limit:
			future = true
		case at > 0: // A null is 0.
			counted++
			seen.latest = max(seen.latest, at)
			if counted <= steadyRows {
				seen.steady = min(seen.steady, at)
			}
		}
	}
	if counted == 0 && !future {
		return
	}
	total := t.emitted[frame.Source()]
	if counted > 0 {
		total.extend(seen)
	}
	t.emitted[frame.Source()] = total
}

// A sourceClock is what an origin has heard from one partition.
type sourceClock struct {
	reach
	heardAt     time.Duration // on its spout's clock of listening
	futureSince time.Time
}

// hear takes in what one of an origin's tasks has emitted.
func (c *Clock) hear(emitted map[tuple.Source]reach, s Survey) {
	for source, seen := range emitted {
		clock := c.sources[source]
		switch {
		case seen.latest > 0:
			clock.futureSince = time.Time{}
		case clock.futureSince.IsZero():
			clock.futureSince = time.Now()
		case time.Since(clock.futureSince) >= futurePatience:
			now := time.Now().UnixNano()
			seen = reach{steady: now, latest: now}
			c.warnOfFuture(source)
		}
		clock.extend(seen)
		if seen.latest > 0 {
			clock.heardAt = s.spouts[source.Spout].listened
			c.furthest = max(c.furthest, seen.latest)
		}
		c.sources[source] = clock
	}
	clear(emitted)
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
	for source := range c.sources {
		if _, current := s.partitions[source]; !current {
			delete(c.sources, source)
		}
	}
	for source, state := range s.partitions {
		switch clock := c.sources[source]; {
		case !c.spouts[source.Spout] || s.isIdle(source, clock.heardAt):
		case state.lag == topology.Behind:
			combined.add(clock.steady, true)
		default:
			combined.add(clock.latest, true)
		}
	}
	return combined
}
