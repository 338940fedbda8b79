package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

const (
	// maxLead is how far in event time a partition may run ahead of one that is behind.
	maxLead = 2 * time.Minute
	// stallPatience is how long a spout may hold the watermark still before the log names it.
	stallPatience = time.Minute
)

// pacing is what waves remember in order to keep partitions abreast.
type pacing struct {
	start  int64 // the earliest event time at the first wave that saw any
	stalls map[string]stall
}

// A stall is a spout whose partitions that are behind have stood still since a moment of listening.
type stall struct {
	at     int64 // the sum of their event times
	since  time.Duration
	logged bool
}

// align pauses the partitions that have run far ahead of another that is behind and feeds the same bolt.
func (et *eventTime) align(nodes []*node, s survey) {
	if !et.used {
		return
	}
	reached, earliest := map[tuple.Source]int64{}, int64(endOfTime)
	for _, n := range nodes {
		for source := range s.partitions {
			if t := n.clock.sources[source].steady; t > 0 {
				reached[source], earliest = max(reached[source], t), min(earliest, t)
			}
		}
	}
	if len(reached) > 0 {
		et.pacing.start = cmp.Or(et.pacing.start, earliest)
	}
	ahead := map[tuple.Source]bool{}
	for _, n := range nodes {
		if n.clock.acts {
			et.pacing.findAhead(n.clock.spouts, s, reached, ahead)
		}
	}
	et.ahead.Store(&ahead)
	et.pacing.noteStalls(nodes, s, reached)
}

func (p *pacing) findAhead(spouts map[string]bool, s survey, reached map[tuple.Source]int64, ahead map[tuple.Source]bool) {
	slowest, unheard := int64(endOfTime), map[string]bool{}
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
			limit = min(limit, p.start)
		}
		if spouts[source.Spout] && t-int64(maxLead) > limit {
			ahead[source] = true
		}
	}
}

// noteStalls says why results have stopped coming, once none of a spout's partitions that are behind has moved for long.
func (p *pacing) noteStalls(nodes []*node, s survey, reached map[tuple.Source]int64) {
	stalls := map[string]stall{}
	for source, state := range s.partitions {
		if state.lag == topology.Behind && !state.drained {
			stalls[source.Spout] = stall{at: stalls[source.Spout].at + reached[source], since: s.listened}
		}
	}
	for _, n := range nodes {
		now, behind := stalls[n.Name]
		if was, known := p.stalls[n.Name]; behind && known && was.at == now.at {
			if !was.logged && s.listened-was.since >= stallPatience && n.isAwaited(s) {
				was.logged = true
				n.log.Warn("joins and windows are waiting for this spout, which is not caught up and has given no newer time", "for", stallPatience)
			}
			stalls[n.Name] = was
		}
	}
	p.stalls = stalls
}

// isAwaited reports whether a spout gives event times, and has a partition that is behind and not paused.
func (n *node) isAwaited(s survey) bool {
	for source, state := range s.partitions {
		if source.Spout == n.Name && state.lag == topology.Behind && !n.engine.eventTime.isAhead(source) {
			return slices.ContainsFunc(n.engine.nodes, func(bolt *node) bool { return bolt.clock.acts && bolt.clock.spouts[n.Name] })
		}
	}
	return false
}

func (et *eventTime) isAhead(source tuple.Source) bool {
	ahead := et.ahead.Load()
	return ahead != nil && (*ahead)[source]
}
