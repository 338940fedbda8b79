package eventtime

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

const (
	// maxLead is how far in event time a partition may run ahead of one that is behind.
	maxLead = 2 * time.Minute
	// standstillPatience is how long a spout may hold the watermark still before the log names it.
	standstillPatience = time.Minute
)

// A standstill is a spout whose partitions that are behind have not moved since a moment of its listening.
type standstill struct {
	at     int64 // the sum of their event times
	since  time.Duration
	logged bool
}

// Align ends a wave. It pauses the partitions that have run far ahead of another that is behind and feeds the same bolt.
func (cs *Clocks) Align(s Survey) {
	if !cs.used {
		return
	}
	ahead := map[tuple.Source]bool{}
	anywhere := map[tuple.Source]int64{}
	for _, c := range cs.all {
		if !c.Acts {
			continue
		}
		spouts, reached := c.timesOfInput(s)
		if len(reached) > 0 {
			c.start = cmp.Or(c.start, slices.Min(slices.Collect(maps.Values(reached))))
		}
		c.findAhead(spouts, s, reached, ahead)
		maps.Copy(anywhere, reached)
	}
	cs.ahead.Store(&ahead)
	cs.noteStandstills(s, anywhere)
}

// timesOfInput returns the spouts that a bolt's event times come from, and where their partitions stand in those times.
func (c *Clock) timesOfInput(s Survey) (spouts map[string]bool, reached map[tuple.Source]int64) {
	spouts, reached = map[string]bool{}, map[tuple.Source]int64{}
	for _, origin := range c.origins() {
		maps.Copy(spouts, origin.spoutsAbove)
		for source, clock := range origin.sources {
			if _, isPresent := s.partitions[source]; isPresent && clock.estimate() > 0 {
				reached[source] = max(reached[source], clock.estimate())
			}
		}
	}
	return spouts, reached
}

func (c *Clock) findAhead(spouts map[string]bool, s Survey, reached map[tuple.Source]int64, ahead map[tuple.Source]bool) {
	slowest := int64(EndOfTime)
	unheard := map[string]bool{}
	for source, state := range s.partitions {
		switch t := reached[source]; {
		case !spouts[source.Spout] || state.lag != topology.Behind || state.drained:
		case t > 0:
			slowest = min(slowest, t)
		default:
			unheard[source.Spout] = true
		}
	}
	for source, t := range reached {
		limit := slowest
		// A partition that has given no time may be anywhere. Its own spout goes on, since it may be next in line there.
		if len(unheard) > 0 && !unheard[source.Spout] {
			limit = min(limit, c.start)
		}
		if spouts[source.Spout] && t-int64(maxLead) > limit {
			ahead[source] = true
		}
	}
}

// noteStandstills says why results have stopped coming, once a spout that is behind has not moved for long.
func (cs *Clocks) noteStandstills(s Survey, reached map[tuple.Source]int64) {
	current := map[string]standstill{}
	for source, state := range s.partitions {
		if state.lag == topology.Behind && !state.drained {
			sum := current[source.Spout].at + reached[source]
			current[source.Spout] = standstill{at: sum, since: s.spouts[source.Spout].listened}
		}
	}
	for spout, now := range current {
		was, known := cs.standstills[spout]
		if !known || was.at != now.at {
			continue
		}
		if !was.logged && now.since-was.since >= standstillPatience && cs.isAwaited(spout, s) {
			was.logged = true
			cs.Of(spout).component.Log.Warn("joins and windows are waiting for this spout, which is not caught up and has "+
				"given no newer time", "for", standstillPatience)
		}
		current[spout] = was
	}
	cs.standstills = current
}

// isAwaited reports whether a spout gives event times, and has a partition that is behind and not paused.
func (cs *Clocks) isAwaited(spout string, s Survey) bool {
	for source, state := range s.partitions {
		if source.Spout == spout && state.lag == topology.Behind && !cs.isAhead(source) {
			return slices.ContainsFunc(cs.all, func(c *Clock) bool {
				spouts, _ := c.timesOfInput(s)
				return c.Acts && spouts[spout]
			})
		}
	}
	return false
}

func (cs *Clocks) isAhead(source tuple.Source) bool {
	ahead := cs.ahead.Load()
	return ahead != nil && (*ahead)[source]
}
