package graph

import (
	"fmt"
	"slices"

	"github.com/downspout-go/downspout/tuple"
)

type tap struct {
	see func(stream string, frame *tuple.Frame)
}

// Tap shows see every frame that a component emits, until remove is called.
func (g *Graph) Tap(component string, see func(stream string, frame *tuple.Frame)) (remove func(), err error) {
	n := g.node(component)
	if n == nil {
		return nil, fmt.Errorf("there is no component %q", component)
	}
	change := func(edit func([]*tap) []*tap) {
		n.tapping.Lock()
		defer n.tapping.Unlock()
		var taps []*tap
		if old := n.taps.Load(); old != nil {
			taps = slices.Clone(*old)
		}
		taps = edit(taps)
		n.taps.Store(&taps)
	}
	added := &tap{see}
	change(func(taps []*tap) []*tap { return append(taps, added) })
	return func() {
		change(func(taps []*tap) []*tap { return slices.DeleteFunc(taps, func(t *tap) bool { return t == added }) })
	}, nil
}

func (n *node) observe(stream string, frame *tuple.Frame) {
	if taps := n.taps.Load(); taps != nil {
		for _, tap := range *taps {
			tap.see(stream, frame)
		}
	}
	if n.graph.settings.Debug {
		for row := range frame.Len() {
			n.Log.Info("emit", "stream", stream, "tuple", string(frame.Tuple(row).AppendJSON(nil)))
		}
	}
}
