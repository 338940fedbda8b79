// Package plan checks a topology, orders its components, and settles the fields of every stream.
package plan

import (
	"cmp"
	"errors"
	"slices"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

// A Plan is a topology that has been checked, as the engine runs it.
type Plan struct {
	Name    string
	Workers int
	// Nodes has the spouts first, and every bolt after its inputs.
	Nodes []*Node
}

// New checks the graph and the options, and declares the spouts. It uses no network.
func New(t *topology.Topology) (*Plan, error) { return NewFor(t, 1) }

// NewFor is New for a topology that is split among workers.
func NewFor(t *topology.Topology, workers int) (*Plan, error) {
	if workers < 1 || workers > topology.KeyGroups {
		return nil, option.Errorf("workers", "must be from 1 to %d", topology.KeyGroups)
	}
	var names []string
	for _, spec := range t.Specs() {
		if slices.Contains(names, spec.Name) {
			return nil, fault(spec.Name, errors.New("two components have this name; rename one"))
		}
		names = append(names, spec.Name)
	}
	plan := &Plan{Name: t.Name(), Workers: workers}
	var bolts []*Node
	for _, spec := range t.Specs() {
		node, err := newNode(spec, names)
		switch {
		case err != nil:
			return nil, fault(spec.Name, err)
		case node.Spout != nil:
			plan.place(node)
			plan.Nodes = append(plan.Nodes, node)
		default:
			bolts = append(bolts, node)
		}
	}
	if len(plan.Nodes) == 0 {
		return nil, errors.New("the topology has no spout")
	}
	for len(bolts) > 0 {
		next := slices.IndexFunc(bolts, plan.hasInputsOf)
		if next < 0 {
			return nil, fault(bolts[0].Name, option.Errorf("input", "leads into a cycle; tuples must flow one way"))
		}
		plan.noteRecipe(bolts[next])
		plan.Nodes = append(plan.Nodes, bolts[next])
		bolts = slices.Delete(bolts, next, next+1)
	}
	return plan, nil
}

func fault(component string, err error) error { return &topology.Error{Component: component, Err: err} }

func (p *Plan) hasInputsOf(bolt *Node) bool {
	return !slices.ContainsFunc(bolt.Inputs, func(input topology.Input) bool { return p.Node(input.From) == nil })
}

// Node returns the named component, or nil.
func (p *Plan) Node(name string) *Node {
	for _, node := range p.Nodes {
		if node.Name == name {
			return node
		}
	}
	return nil
}

// IsRead reports whether any bolt subscribes to the named component.
func (p *Plan) IsRead(name string) bool { return len(p.readStreams(p.Node(name))) > 0 }

// Reaches reports whether tuples from one component can reach another.
func (p *Plan) Reaches(from, to string) bool {
	reached := map[string]bool{}
	for _, node := range p.Nodes {
		reached[node.Name] = slices.ContainsFunc(node.Inputs, func(input topology.Input) bool {
			return input.From == from || reached[input.From]
		})
	}
	return reached[to]
}

// place decides how many tasks a declared node has, and where.
func (p *Plan) place(n *Node) {
	d := n.declaration
	n.confined = d.Confined
	crossed := false
	for _, input := range n.Inputs {
		n.confined = n.confined || p.Node(input.From).confined
		crossed = crossed || reachesOtherWorkers(input.Grouping)
	}
	n.Spread = !n.confined && (n.Spout != nil || crossed)
	// A bolt's parallelism counts all workers, and is rounded up to give each the same number.
	inEach := cmp.Or((n.Parallelism+p.Workers-1)/p.Workers, d.Parallelism)
	switch {
	case d.Single:
		n.Tasks = 1
	case d.PerWorker && n.Spread:
		n.Tasks = p.Workers
	case n.Spout != nil || n.confined:
		n.Tasks = cmp.Or(n.Parallelism, d.Parallelism)
	case n.Spread:
		n.Tasks = inEach * p.Workers
	default:
		n.Tasks = inEach
	}
}

// Crosses reports whether any tuples of a settled plan pass from one worker to another.
func (p *Plan) Crosses() bool {
	return p.Workers > 1 && slices.ContainsFunc(p.Nodes, func(n *Node) bool { return n.Bolt != nil && n.Spread })
}
