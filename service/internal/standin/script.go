package standin

import (
	"context"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
)

// A Step moves event time on, once the messages before it have been processed.
type Step struct {
	// After is the number of the feeder's messages that come first.
	After int
	To    time.Time
}

// A Script has the feeders of one run take their steps together. Time moves to a step's once every feeder has come
// to that step, to a later one, or to its end.
type Script struct {
	Feeders []*Feeder

	engine *engine.Engine
	mu     sync.Mutex
	// standing has the time that each feeder waits for. A feeder that has ended waits for the end of time.
	standing map[*Feeder]time.Time
	reached  time.Time
}

var endOfTime = time.Unix(0, math.MaxInt64)

// Run is the package's Run, for a topology that has the script's feeders.
func (s *Script) Run(ctx context.Context, t *topology.Topology, log *slog.Logger) ([]engine.DeadLetter, error) {
	s.standing = map[*Feeder]time.Time{}
	for _, f := range s.Feeders {
		f.script = s
	}
	return run(ctx, t, log, func(e *engine.Engine) { s.engine = e })
}

// reach notes that a feeder has sent all that comes before a time, and reports whether time has moved there.
func (s *Script) reach(f *Feeder, to time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.standing[f] = to
	if len(s.standing) == len(s.Feeders) {
		earliest := slices.MinFunc(slices.Collect(maps.Values(s.standing)), time.Time.Compare)
		if earliest.After(s.reached) && earliest.Before(endOfTime) {
			s.engine.AdvanceTime(earliest)
			s.reached = earliest
		}
	}
	return !to.After(s.reached)
}
