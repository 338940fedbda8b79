package engine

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
	r.steady, r.latest = max(r.steady, to.steady), max(r.latest, to.latest)
}

// partitionTimes are what a task has emitted since the last wave. A zero reach stands for future times only.
type partitionTimes map[tuple.Source]reach

func (p *partitionTimes) note(frame *tuple.Frame) {
	times := eventTimes(frame)
	if times == nil {
		return
	}
	seen, counted, future := reach{steady: endOfTime}, 0, false
	limit := time.Now().Add(futureLimit).UnixNano()
	for _, t := range slices.Backward(times.Ints()) {
		switch {
		case t > limit:
			future = true
		case t > 0: // A null is 0.
			if seen.latest, counted = max(seen.latest, t), counted+1; counted <= steadyRows {
				seen.steady = min(seen.steady, t)
			}
		}
	}
	if counted == 0 && !future {
		return
	}
	if *p == nil {
		*p = partitionTimes{}
	}
	total := (*p)[frame.Source()]
	if counted > 0 {
		total.extend(seen)
	}
	(*p)[frame.Source()] = total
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

// A sourceClock is what an origin has heard from one partition.
type sourceClock struct {
	reach
	heardAt     time.Duration
	futureSince time.Time
}

// hear takes in what one of an origin's tasks has emitted.
func (n *node) hear(times partitionTimes, s survey) {
	c := &n.clock
	for source, seen := range times {
		clock := c.sources[source]
		switch {
		case seen.latest > 0:
			clock.futureSince = time.Time{}
		case clock.futureSince.IsZero():
			clock.futureSince = time.Now()
		case time.Since(clock.futureSince) >= futurePatience:
			seen = reach{time.Now().UnixNano(), time.Now().UnixNano()}
			if !c.warnedOfFuture {
				c.warnedOfFuture = true
				n.log.Warn("a partition's times are all in the future, so joins and windows will be that much later; check its clock and time zone",
					"spout", source.Spout, "partition", source.Partition)
			}
		}
		if clock.extend(seen); seen.latest > 0 {
			clock.heardAt, c.furthest = s.listened, max(c.furthest, seen.latest)
		}
		c.sources[source] = clock
	}
	clear(times)
}

// originProgress returns where the slowest of the partitions that hold the watermark stands.
func (c *nodeClock) originProgress(s survey) progress {
	combined := progress{furthest: c.furthest}
	for source := range c.sources {
		if _, current := s.partitions[source]; !current {
			delete(c.sources, source)
		}
	}
	for source, state := range s.partitions {
		switch clock := c.sources[source]; {
		case !c.spouts[source.Spout] || !s.holds(state, clock.heardAt):
		case state.lag == topology.Behind:
			combined.add(clock.steady, true)
		default:
			combined.add(clock.latest, true)
		}
	}
	return combined
}
