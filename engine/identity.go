package engine

import (
	"github.com/downspout-go/downspout/internal/place"
	"github.com/downspout-go/downspout/topology"
)

// identity returns what tasks get as Task.Identity.
func (e *Engine) identity() string {
	if e.options.Identity != "" {
		return e.options.Identity
	}
	var destinations []string
	for _, n := range e.plan.Nodes {
		if sink, isDestined := n.Bolt.(topology.Destined); isDestined {
			destinations = append(destinations, sink.Destination())
		}
	}
	if e.options.Worker == nil {
		destinations = place.FromHere(destinations)
	}
	return e.plan.Name + "-" + place.Digest(destinations)
}
