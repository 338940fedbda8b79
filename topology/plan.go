package topology

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/tuple"
)

// A Plan is a topology that has been checked, as the engine runs it.
type Plan struct {
	Name    string
	Workers int
	// Nodes has the spouts first, and every bolt after its inputs.
	Nodes []*Node
}

// A Node is a component in a plan. A bolt's Tasks and all schemas are set by [Plan.Settle].
type Node struct {
	Name  string
	Spout Spout // nil for a bolt
	Bolt  Bolt  // nil for a spout
	Tasks int
	// Spread says that the Tasks are those of all workers, task i being in worker i mod Workers.
	// Otherwise each worker has that many of its own.
	Spread bool

	Tick       time.Duration
	Timeout    time.Duration
	MaxPending int

	Inputs  []Input
	Input   *tuple.Schema // the merged inputs, if the bolt asked for them
	Outputs map[string]*tuple.Schema

	declaration Declaration
	parallelism int
	needs       Demand
	confined    bool
}

// Names become folders and parts of config paths.
var validName = regexp.MustCompile(`^[\pL\pN][\pL\pN_-]*$`)

const (
	maxTasks       = 1024
	defaultTimeout = 30 * time.Second
)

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

// Urgent reports whether the spout is read even when memory is short.
func (n *Node) Urgent() bool { return n.declaration.Urgent }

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

// IsSingle reports whether the component declared that it has one task.
func (n *Node) IsSingle() bool { return n.declaration.Single }

// Crosses reports whether any tuples of a settled plan pass from one worker to another.
func (p *Plan) Crosses() bool {
	return p.Workers > 1 && slices.ContainsFunc(p.Nodes, func(n *Node) bool { return n.Bolt != nil && n.Spread })
}

// Declares reports whether the component declared the field on any stream, used or not.
func (n *Node) Declares(field string) bool {
	return slices.ContainsFunc(n.declaration.streams, func(s stream) bool {
		return slices.ContainsFunc(s.fields, func(f tuple.Field) bool { return f.Name == field })
	})
}

// Uses reports whether a bolt reads a field of one of its inputs, which may be there for another subscriber.
func (n *Node) Uses(input int, field tuple.Field) bool {
	return n.needs.Wants(field) || slices.Contains(n.Inputs[input].Grouping.Fields, field.Name)
}

func newNode(c *Component, names []string) (*Node, error) {
	node := &Node{
		Name: c.name, Spout: c.spout, Bolt: c.bolt, Inputs: slices.Clone(c.inputs), parallelism: c.parallelism,
		Tick: c.tick, Timeout: cmp.Or(c.timeout, defaultTimeout), MaxPending: c.maxPending,
	}
	switch {
	case !validName.MatchString(c.name):
		return nil, errors.New("a name is letters, digits, _ and -, and starts with a letter or digit")
	case c.parallelism < 0 || c.parallelism > maxTasks:
		return nil, option.Errorf("parallelism", "must be from 1 to %d", maxTasks)
	case c.spout != nil && len(c.inputs) > 0:
		return nil, option.Errorf("input", "a spout has no input")
	case c.spout != nil:
		if err := option.Complete(c.spout); err != nil {
			return nil, err
		}
		return node, node.declare(c.spout.Declare, Demand{Rest: true, Facts: true})
	case len(c.inputs) == 0:
		return nil, option.Errorf("input", "is required; name one of %s", strings.Join(without(names, c.name), ", "))
	}
	for i, input := range c.inputs {
		if !slices.Contains(names, input.From) {
			return nil, option.Errorf("input", "there is no component %q; %s", input.From, suggest.Hint(input.From, without(names, c.name)))
		}
		if slices.ContainsFunc(c.inputs[:i], func(other Input) bool { return other.From == input.From && other.Stream == input.Stream }) {
			return nil, option.Errorf("input", "%q is listed twice, which would double its tuples", input.From)
		}
	}
	return node, option.Complete(c.bolt)
}

func without(names []string, name string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(other string) bool { return other == name })
}

func (n *Node) declare(declare func(*Declaration) error, wanted Demand) error {
	n.declaration = Declaration{Inputs: n.Inputs, Wanted: wanted, Parallelism: 1}
	if err := declare(&n.declaration); err != nil {
		return err
	}
	n.Input = n.declaration.merged
	for _, stream := range n.declaration.streams {
		if _, err := tuple.NewSchema(stream.fields...); err != nil {
			return fmt.Errorf("stream %q: %w", stream.name, err)
		}
	}
	return nil
}
