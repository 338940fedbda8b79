package graph

import (
	"fmt"
	"slices"

	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// Held tuples, dead letters and frames from other workers reach a bolt from outside the graph, and may have
// been made under another config.

// inputFor returns the subscription with a saved name, or the first if the bolt has been rewired since.
func (n *node) inputFor(name string) int {
	return max(0, slices.IndexFunc(n.Inputs, func(input topology.Input) bool { return inputName(input) == name }))
}

// missingField returns the name of a field that the bolt uses of an input and that old tuples lack, or "".
// Making the field would take the bolts above, which have counted the tuples already.
func (n *node) missingField(input int, old *tuple.Schema) string {
	for _, field := range n.Inputs[input].Schema.Fields() {
		if old.Index(field.Name) < 0 && n.Uses(input, field) {
			return field.Name
		}
	}
	return ""
}

// appendByName adds t to a frame with other fields. Those that t lacks are null.
func appendByName(frame *tuple.Frame, t tuple.Tuple, parent int) error {
	var converter tuple.Converter
	for i, field := range frame.Schema().Fields() {
		if source := t.Frame().Named(field.Name); source == nil {
			frame.Column(i).AppendNull()
		} else if err := converter.Convert(frame.Column(i), source, t.Row()); err != nil {
			frame.Truncate(frame.Len())
			return fmt.Errorf("field %q: %w", field.Name, err)
		}
	}
	frame.EndRow(parent)
	return nil
}

// inject gives the bolt a frame that none of this worker's tasks sent. Unless keys decide, the given task
// gets it, or one that stands in for it here.
func (n *node) inject(input, task int, p parcel) error {
	if p.sender == fromReplay {
		p.frame.SetReplayed()
	}
	defer p.frame.Release()
	if p.frame.Len() == 0 {
		return nil
	}
	n.graph.run.Active.Store(true)
	route := newRoute(n, input, nil)
	if route.kind == topology.KindFields || len(n.here) == 0 {
		return route.send(p)
	}
	task %= n.Tasks
	if n.queues[task] == nil {
		task = n.here[task%len(n.here)]
	}
	return route.sendWhole(task, p)
}
