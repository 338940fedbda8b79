package engine

import (
	"github.com/downspout-go/downspout/internal/place"
	"github.com/downspout-go/downspout/topology"
)

// identity returns what tasks get as Task.Identity. A sink that cannot say where it writes is known by the
// topology's name.
func (e *Engine) identity() string {
	if e.options.Identity != "" {
		return e.options.Identity
	}
	var destinations []string
	for _, n := range e.plan.Nodes {
		if sink, isDestined := n.Bolt.(topology.Destined); isDestined && sink.Destination() != "" {
			destinations = append(destinations, sink.Destination())
		} else if n.Bolt != nil && !e.plan.IsRead(n.Name) {
			destinations = append(destinations, e.plan.Name)
		}
	}
	if e.options.Worker == nil {
		destinations = place.FromHere(destinations)
	}
	return place.Digest(destinations)
}
