package service

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/downspout-go/downspout/topology"
)

// plan returns p's components, checked, in an order in which each comes after its inputs.
func (p *pipeline) plan() ([]*topology.Node, error) {
	plan, err := topology.NewPlan(p.topology)
	if err != nil {
		return nil, p.locate(err)
	}
	return plan.Nodes, nil
}

// rewire makes a topology of nodes from plan, which the caller may have replaced or left out. A bolt has
// tasks as the config says, or else the given number.
func (p *pipeline) rewire(nodes []*topology.Node, tasks int) *topology.Topology {
	t := topology.New(p.Name)
	for _, n := range nodes {
		if n.Spout != nil {
			t.Spout(n.Name, n.Spout).Timeout(n.Timeout).MaxPending(n.MaxPending)
			continue
		}
		bolt := t.Bolt(n.Name, n.Bolt).TickEvery(n.Tick).Parallelism(cmp.Or(p.parallelism(n.Name), tasks))
		for _, input := range n.Inputs {
			bolt.Grouped(input.From+"."+input.Stream, input.Grouping)
		}
	}
	return t
}

// parallelism returns the number of tasks that the config gives a component, or zero.
func (p *pipeline) parallelism(name string) int {
	text, _, _ := p.config.Text(p.paths[name] + ".parallelism") // Loading has checked it.
	tasks, _ := strconv.Atoi(text)
	return tasks
}

// upstream returns the named node, after all that feed it.
func upstream(nodes []*topology.Node, name string) (kept []*topology.Node) {
	needed := []string{name}
	for _, n := range slices.Backward(nodes) {
		if slices.Contains(needed, n.Name) {
			kept = append(kept, n)
			for _, input := range n.Inputs {
				needed = append(needed, input.From)
			}
		}
	}
	slices.Reverse(kept)
	return kept
}
