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

// IsUrgent reports whether the spout is read even when memory is short.
func (n *Node) IsUrgent() bool { return n.declaration.Urgent }

// IsSingle reports whether the component declared that it has one task.
func (n *Node) IsSingle() bool { return n.declaration.Single }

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
