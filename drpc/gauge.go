package drpc

import (
	"sync"

	"github.com/downspout-go/downspout/tuple"
)

// A gauge counts one call's tuples that wait in one bolt. While there are many, the bolts before it give
// that call no turns. Letting them run into a full queue instead would hold up every other call as well.
type gauge struct {
	mu      sync.Mutex
	rows    int
	waiters map[*scheduler]bool
}

const maxWaiting = 32 * tuple.FrameRows

func (c *call) gauge(component string) *gauge {
	g, _ := c.gauges.LoadOrStore(component, new(gauge))
	return g.(*gauge)
}

func (g *gauge) add(rows int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.rows += rows; g.rows <= maxWaiting/2 && len(g.waiters) > 0 {
		for waiter := range g.waiters {
			waiter.task.Wake()
		}
		clear(g.waiters)
	}
}

// isFull arranges for the asker to be woken if it is.
func (g *gauge) isFull(asker *scheduler) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.rows <= maxWaiting {
		return false
	}
	if g.waiters == nil {
		g.waiters = map[*scheduler]bool{}
	}
	g.waiters[asker] = true
	return true
}
