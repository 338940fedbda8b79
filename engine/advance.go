package engine

import (
	"time"

	"github.com/downspout-go/downspout/engine/internal/graph"
)

// An advance asks the coordinator to move event time.
type advance struct {
	to   time.Time
	done chan struct{}
}

// AdvanceTime is for tests. It lets the bolts process all that has been emitted, and then moves their watermarks
// to at least a time. It returns once they have acted on that, or the run is over.
func (e *Engine) AdvanceTime(to time.Time) {
	request := advance{to: to, done: make(chan struct{})}
	select {
	case e.advances <- request:
		<-request.done
	case <-e.run.Life.Done():
	}
}

func (e *Engine) advanceTime(request advance) error {
	defer close(request.done)
	e.parts.Clocks.Floor = max(e.parts.Clocks.Floor, request.to.UnixNano())
	_, err := e.graph.Pause(graph.Wave{}, func() {})
	return err
}
