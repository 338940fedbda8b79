package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// TimeField returns the field of the node's streams that the bolts below it take for event time.
func (n *Node) TimeField() string { return cmp.Or(n.timeField, tuple.TimeField) }

// InputTimeField returns the field that holds event time in a bolt's inputs.
func (n *Node) InputTimeField() string { return cmp.Or(n.declaration.TimeField, n.TimeField()) }

// HasTime reports whether one of a bolt's inputs brings event time.
func (n *Node) HasTime(input topology.Input) bool {
	return HasTime(input.Schema, n.InputTimeField())
}

// HasTime reports whether a schema has the named field, and as a time.
func HasTime(schema *tuple.Schema, field string) bool {
	i := schema.Index(field)
	return i >= 0 && schema.Fields()[i].Type == tuple.Time
}

// Idle returns after how much quiet the node's event time goes on with the wall clock, or zero. The second result
// is the same for the bolts below it, which wait for any tuples that the node holds.
func (n *Node) Idle() (own, below time.Duration) { return n.declaration.Idle, n.idleBelow }

// traceTime tells each node, from the sinks upwards, what the bolts below it have declared about event time.
func (p *Plan) traceTime() error {
	for _, node := range p.Nodes {
		node.timeField, node.idleBelow = "", 0
	}
	for _, node := range slices.Backward(p.Nodes) {
		field := cmp.Or(node.declaration.TimeField, node.timeField)
		for _, input := range node.Inputs {
			if field == "" || !node.HasTime(input) {
				continue
			}
			from := p.Node(input.From)
			if from.timeField != "" && from.timeField != field {
				return fault(node.Name, option.Errorf("input", "the tuples of %q would go by the time in %s here, and by that in %s "+
					"in another bolt; use one time_field for both, or give each its own parse bolt", input.From, field, from.timeField))
			}
			from.timeField = field
			from.idleBelow = shortest(from.idleBelow, node.idleBelow, node.declaration.Idle)
		}
	}
	return nil
}

// shortest leaves out the durations that are zero, unless all are.
func shortest(durations ...time.Duration) (least time.Duration) {
	for _, d := range durations {
		if least == 0 || d > 0 && d < least {
			least = d
		}
	}
	return least
}
