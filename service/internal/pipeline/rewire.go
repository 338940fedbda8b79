package pipeline

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/downspout-go/downspout/internal/plan"
	"github.com/downspout-go/downspout/topology"
)

// Plan returns p's components, checked, in an order in which each comes after its inputs.
func (p *Pipeline) Plan() ([]*plan.Node, error) {
	planned, err := plan.New(p.Topology)
	if err != nil {
		return nil, p.Locate(err)
	}
	return planned.Nodes, nil
}

// Rewire makes a topology of nodes from plan, which the caller may have replaced or left out. A bolt has
// tasks as the config says, or else the given number.
func (p *Pipeline) Rewire(nodes []*plan.Node, tasks int) *topology.Topology {
	t := topology.New(p.Name)
	for _, n := range nodes {
		if n.Spout != nil {
			t.Spout(n.Name, n.Spout).Timeout(n.Timeout).MaxPending(n.MaxPending)
			continue
		}
		bolt := t.Bolt(n.Name, n.Bolt).TickEvery(n.Tick).Parallelism(cmp.Or(p.Parallelism(n.Name), tasks))
		for _, input := range n.Inputs {
			bolt.Grouped(input.From+"."+input.Stream, input.Grouping)
		}
	}
	return t
}

// Parallelism returns the number of tasks that the config gives a component, or zero.
func (p *Pipeline) Parallelism(name string) int {
	text, _, _ := p.Config.Text(p.Paths[name] + ".parallelism") // Loading has checked it.
	tasks, _ := strconv.Atoi(text)
	return tasks
}

// Upstream returns the named node, after all that feed it.
func Upstream(nodes []*plan.Node, name string) (kept []*plan.Node) {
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
