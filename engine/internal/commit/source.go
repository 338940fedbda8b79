// Package commit keeps a spout's positions: it saves them in checkpoints, and tells the source of those whose rows
// have all been delivered.
package commit

import (
	"maps"
	"slices"
	"sync"

	"github.com/downspout-go/downspout/engine/internal/run"
	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/topology"
)

// maxCuts bounds what is remembered through a long outage. Leaving cuts out only makes commits coarser.
const maxCuts = 1024

// A Sink is an outbox that a spout's rows can reach. It numbers its batches in order.
type Sink interface {
	// Opened returns the number of the newest batch.
	Opened() uint64
	// DeliveredThrough returns the highest number up to which every batch has been delivered.
	DeliveredThrough() uint64
}

// A Source is one component's positions. It is a [checkpoint.Part], and is safe for concurrent use.
type Source struct {
	run       *run.Run
	component *run.Component

	mu sync.Mutex
	// positions is copied before it is changed, if it has been handed out.
	positions map[string]topology.Position
	changed   bool // positions has been copied since the last cut
	version   uint64

	sinks      []Sink
	committers []*committer
	saving     cut
	cuts       []cut // saved, and not yet committed
}

// A cut is the positions that one checkpoint has.
type cut struct {
	positions map[string]topology.Position
	version   uint64
	batches   []uint64 // for each sink: every row before the cut is in a batch up to this number
}

// NewSource returns a Source that stands at the given positions.
func NewSource(r *run.Run, component *run.Component, positions map[string]topology.Position) *Source {
	return &Source{run: r, component: component, positions: positions}
}

// Follow makes commits wait for the sinks' deliveries. Call it before the first checkpoint.
func (s *Source) Follow(sinks ...Sink) { s.sinks = append(s.sinks, sinks...) }

// Position returns one position, or the zero value.
func (s *Source) Position(key string) topology.Position {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.positions[key]
}

// Move sets positions. A nil one is forgotten.
func (s *Source) Move(moves map[string]*topology.Position) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, position := range moves {
		old, found := s.positions[key]
		switch {
		case position == nil && found:
			delete(s.own(), key)
		case position != nil && (!found || old != *position):
			s.own()[key] = *position
		}
	}
}

// own returns positions that no cut shares.
func (s *Source) own() map[string]topology.Position {
	if !s.changed {
		shared := s.positions
		s.positions = make(map[string]topology.Position, len(shared)+1)
		maps.Copy(s.positions, shared)
		s.changed = true
		s.version++
	}
	return s.positions
}

// AddTo implements checkpoint.Part.
func (s *Source) AddTo(draft *checkpoint.Draft) {
	s.mu.Lock()
	defer s.mu.Unlock()
	draft.Component(s.component.Name).Positions = s.positions
	draft.ChangedIf(s.changed)
	s.changed = false
	s.saving = cut{positions: s.positions, version: s.version}
	for _, sink := range s.sinks {
		s.saving.batches = append(s.saving.batches, sink.Opened())
	}
}

// Saved implements checkpoint.Part.
func (s *Source) Saved() {
	s.mu.Lock()
	last := len(s.cuts) - 1
	if last >= 0 && (len(s.cuts) >= maxCuts || slices.Equal(s.cuts[last].batches, s.saving.batches)) {
		s.cuts = s.cuts[:last]
	}
	s.cuts = append(s.cuts, s.saving)
	s.mu.Unlock()
	s.Advance()
}

// Advance commits the newest cut whose rows have all been delivered. Call it after each delivery.
func (s *Source) Advance() {
	s.mu.Lock()
	defer s.mu.Unlock()
	done := len(s.cuts)
	for i, sink := range s.sinks {
		through := sink.DeliveredThrough()
		for done > 0 && s.cuts[done-1].batches[i] > through {
			done--
		}
	}
	if done == 0 {
		return
	}
	for _, c := range s.committers {
		c.offer(s.cuts[done-1])
	}
	s.cuts = s.cuts[done:]
}
