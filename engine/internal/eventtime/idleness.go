package eventtime

import (
	"time"

	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

const (
	// idleAfter is how long a partition that has caught up must be quiet before the watermark goes on without it.
	idleAfter = 5 * time.Second
	// longPause is how long a spout may go unread before "caught up" is in doubt.
	longPause = time.Second
	// recoveryWaves is how many waves it then gets to say where it stands.
	recoveryWaves = 3
)

// listening is the time for which a spout has been free to read. Quiet is measured on this clock, since a
// partition that nobody reads is not idle.
type listening struct {
	listened  time.Duration
	changedAt time.Duration // when the spout last had news
	freeAt    time.Time     // when it was last free
	doubt     int           // the waves until its partitions may be idle again
}

func (l *listening) tick(now time.Time, passed time.Duration, free bool) {
	if l.doubt == 0 && now.Sub(l.freeAt) > longPause {
		l.doubt = recoveryWaves
	} else if l.doubt > 0 && free {
		l.doubt--
	}
	if free {
		l.listened += passed
		l.freeAt = now
	}
}

// Tick is called at each Interval, and reports whether a wave could move a watermark. That spares an idle topology
// its waves. HeldBack says whether a spout is kept from reading.
func (cs *Clocks) Tick(heldBack func(spout string) bool) (mayMove bool) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	now := time.Now()
	passed := min(now.Sub(cs.tickedAt), 2*Interval)
	cs.tickedAt = now
	for name, spout := range cs.spouts {
		spout.tick(now, passed, !heldBack(name))
		mayMove = mayMove || spout.listened-spout.changedAt < 2*idleAfter
	}
	for _, p := range cs.partitions {
		if p.lag == topology.Behind {
			return true
		}
	}
	return mayMove || cs.movesWhenQuiet()
}

// A Survey is the partitions that have not ended, as a wave finds them.
type Survey struct {
	partitions map[tuple.Source]partitionState
	spouts     map[string]listening
}

// Survey begins a wave. No spout may be sending.
func (cs *Clocks) Survey() Survey {
	if !cs.used {
		return Survey{}
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	s := Survey{partitions: map[tuple.Source]partitionState{}, spouts: map[string]listening{}}
	for name, spout := range cs.spouts {
		s.spouts[name] = *spout
	}
	for source, p := range cs.partitions {
		// A Reader that fetched a frame and has gone on to wait has no rows for the change to follow.
		if p.reader.listening.listened-p.nextAt >= idleAfter {
			p.lag = p.next
		}
		if p.lag != topology.Ended {
			s.partitions[source] = p.partitionState
		} else if p.next == topology.Ended {
			delete(cs.partitions, source)
		}
	}
	return s
}

// IsBehind reports whether any of a spout's partitions has unread messages.
func (s Survey) IsBehind(spout string) bool {
	for source, p := range s.partitions {
		if source.Spout == spout && p.lag == topology.Behind {
			return true
		}
	}
	return false
}

// isIdle reports whether the watermark goes on without a partition that last gave a time at heardAt.
func (s Survey) isIdle(source tuple.Source, heardAt time.Duration) bool {
	return s.isQuiet(source, heardAt, idleAfter)
}

func (s Survey) isQuiet(source tuple.Source, heardAt, atLeast time.Duration) bool {
	p, spout := s.partitions[source], s.spouts[source.Spout]
	return p.lag != topology.Behind && spout.doubt == 0 && spout.listened-max(heardAt, p.knownAt) >= atLeast
}
