package topology

import (
	"cmp"
	"errors"
	"slices"

	"github.com/downspout-go/downspout/option"
)

// A Plan is a topology that has been checked, as the engine runs it.
type Plan struct {
	Name    string
	Workers int
	// Nodes has the spouts first, and every bolt after its inputs.
	Nodes []*Node
}

// NewPlan checks the graph and the options, and declares the spouts. It uses no network.
func NewPlan(t *Topology) (*Plan, error) { return NewPlanFor(t, 1) }

// NewPlanFor is NewPlan for a topology that is split among workers.
func NewPlanFor(t *Topology, workers int) (*Plan, error) {
	if workers < 1 || workers > KeyGroups {
		return nil, option.Errorf("workers", "must be from 1 to %d", KeyGroups)
	}
	plan := &Plan{Name: t.name, Workers: workers}
	var names []string
	for _, component := range t.components {
		if slices.Contains(names, component.name) {
			return nil, &Error{component.name, errors.New("two components have this name; rename one")}
		}
		names = append(names, component.name)
	}
	var bolts []*Node
	for _, component := range t.components {
		node, err := newNode(component, names)
		switch {
		case err != nil:
			return nil, &Error{component.name, err}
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
		next := slices.IndexFunc(bolts, func(bolt *Node) bool {
			return !slices.ContainsFunc(bolt.Inputs, func(input Input) bool { return plan.Node(input.From) == nil })
		})
		if next < 0 {
			return nil, &Error{bolts[0].Name, option.Errorf("input", "leads into a cycle; tuples must flow one way")}
		}
		plan.Nodes = append(plan.Nodes, bolts[next])
		bolts = slices.Delete(bolts, next, next+1)
	}
	return plan, nil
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

// place decides how many tasks a declared node has, and where.
func (p *Plan) place(n *Node) {
	d := n.declaration
	n.confined = d.Confined || slices.ContainsFunc(n.Inputs, func(input Input) bool { return p.Node(input.From).confined })
	n.Spread = !n.confined && (n.Spout != nil || slices.ContainsFunc(n.Inputs, func(input Input) bool { return input.Grouping.Crosses() }))
	// A bolt's parallelism counts all workers, and is rounded up to give each the same number.
	inEach := cmp.Or((n.parallelism+p.Workers-1)/p.Workers, d.Parallelism)
	switch {
	case d.Single:
		n.Tasks = 1
	case d.PerWorker && n.Spread:
		n.Tasks = p.Workers
	case n.Spout != nil || n.confined:
		n.Tasks = cmp.Or(n.parallelism, d.Parallelism)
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
