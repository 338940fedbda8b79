package plan

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/downspout-go/downspout/internal/guard"
	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A Node is a component in a plan. A bolt's Tasks and all schemas are set by [Plan.Settle].
type Node struct {
	topology.Spec
	Tasks int
	// Spread says that the Tasks are those of all workers, task i being in worker i mod Workers.
	// Otherwise each worker has that many of its own.
	Spread bool

	Input   *tuple.Schema // the merged inputs, if the bolt asked for them
	Outputs map[string]*tuple.Schema

	// Recipe changes with the options of the bolt, and of any bolt above it. InputRecipe leaves out its own.
	// Both are empty for a spout.
	Recipe, InputRecipe string

	declaration topology.Declaration
	streams     []topology.StreamSpec
	needs       topology.Demand
	confined    bool
	timeField   string // empty if no bolt below it has declared one
	idleBelow   time.Duration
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
	return slices.ContainsFunc(n.streams, func(s topology.StreamSpec) bool {
		return slices.ContainsFunc(s.Fields, func(f tuple.Field) bool { return f.Name == field })
	})
}

// Uses reports whether a bolt reads a field of one of its inputs, which may be there for another subscriber.
func (n *Node) Uses(input int, field tuple.Field) bool {
	return n.needs.Wants(field) || slices.Contains(n.Inputs[input].Grouping.Fields, field.Name)
}

// FedByOtherWorkers reports whether tuples of one of a bolt's inputs also come from other workers.
func (n *Node) FedByOtherWorkers(input topology.Input) bool {
	return n.Spread && (reachesOtherWorkers(input.Grouping) || n.IsSingle())
}

func (n *Node) isDirect(stream string) bool {
	return slices.ContainsFunc(n.streams, func(s topology.StreamSpec) bool { return s.Name == stream && s.Direct })
}

func newNode(spec topology.Spec, names []string) (*Node, error) {
	node := &Node{Spec: spec}
	node.Timeout = cmp.Or(spec.Timeout, defaultTimeout)
	switch {
	case !validName.MatchString(spec.Name):
		return nil, errors.New("a name is letters, digits, _ and -, and starts with a letter or digit")
	case spec.Parallelism < 0 || spec.Parallelism > maxTasks:
		return nil, option.Errorf("parallelism", "must be from 1 to %d", maxTasks)
	case spec.Spout != nil && len(spec.Inputs) > 0:
		return nil, option.Errorf("input", "a spout has no input")
	case spec.Spout != nil:
		if err := option.Complete(spec.Spout); err != nil {
			return nil, err
		}
		return node, node.declare(spec.Spout.Declare, topology.Demand{Rest: true, Facts: true})
	}
	others := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == spec.Name })
	if len(spec.Inputs) == 0 {
		return nil, option.Errorf("input", "is required; name one of %s", strings.Join(others, ", "))
	}
	for i, input := range spec.Inputs {
		if !slices.Contains(names, input.From) {
			return nil, option.Errorf("input", "there is no component %q; %s", input.From, suggest.Hint(input.From, others))
		}
		isSame := func(other topology.Input) bool { return other.From == input.From && other.Stream == input.Stream }
		if slices.ContainsFunc(spec.Inputs[:i], isSame) {
			return nil, option.Errorf("input", "%q is listed twice, which would double its tuples", input.From)
		}
	}
	return node, option.Complete(spec.Bolt)
}

func (n *Node) declare(declare func(*topology.Declaration) error, wanted topology.Demand, read ...string) error {
	n.declaration = topology.Declaration{Inputs: n.Inputs, Wanted: wanted, Read: read, Parallelism: 1}
	if err := guard.Call(func() error { return declare(&n.declaration) }); err != nil {
		return err
	}
	n.streams, n.Input = n.declaration.Declared()
	for _, stream := range n.streams {
		if _, err := tuple.NewSchema(stream.Fields...); err != nil {
			return fmt.Errorf("stream %q: %w", stream.Name, err)
		}
	}
	return nil
}
