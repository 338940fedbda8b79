package graph

import (
	"slices"
	"strings"

	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A way is the bolts that a tuple passes in order to reach the last of them.
type way []hop

// A hop is a bolt, and the input by which a way enters it.
type hop struct {
	node  *node
	input int
}

func (h hop) subscription() topology.Input { return h.node.Inputs[h.input] }

// lacks returns a field that the bolt uses and an old tuple does not have, or "".
func (h hop) lacks(old tuple.Tuple) string { return h.node.missingField(h.input, old.Frame().Schema()) }

// maxWays ends the search early: only a tuple that has one way can be sent along it.
const maxWays = 16

func (n *node) hasInput(name string) bool {
	return slices.ContainsFunc(n.Inputs, func(input topology.Input) bool { return inputName(input) == name })
}

// waysFromStream is waysFrom for a stream as inputName writes it.
func (n *node) waysFromStream(name string) []way {
	component, stream, _ := strings.Cut(name, ".")
	if from := n.graph.node(component); from != nil {
		return n.waysFrom(from, stream)
	}
	return nil
}

// recipeOf returns the recipe of a stream's tuples. It is that of all the bolt's inputs if the stream is not known, or
// no longer leads here.
func (n *node) recipeOf(stream string) string {
	if ways := n.waysFromStream(stream); len(ways) > 0 {
		return ways[0][0].node.cameBy(ways[0][0].input).Recipe
	}
	return n.InputRecipe
}

// waysFrom returns the ways to the bolt from one of a component's streams, or from any if stream is "".
func (n *node) waysFrom(from *node, stream string) (ways []way) {
	g := n.graph
	for i, input := range n.Inputs {
		switch {
		case input.From == from.Name && (stream == "" || stream == input.Stream):
			ways = append(ways, way{{n, i}})
		case len(ways) < maxWays && g.plan.Reaches(from.Name, input.From):
			for _, above := range g.node(input.From).waysFrom(from, stream) {
				ways = append(ways, append(above, hop{n, i}))
			}
		}
	}
	return ways
}

// isRepeatable reports whether the bolts before the last can be given a tuple a second time, with nothing counted twice.
func (w way) isRepeatable() bool {
	return !slices.ContainsFunc(w[:len(w)-1], func(h hop) bool {
		n := h.node
		return len(n.bolts) == 0 || n.bolts[0].keepsState || n.outbox != nil || n.clock.Acts || n.Tick > 0
	})
}
