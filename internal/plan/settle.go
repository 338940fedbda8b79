package plan

import (
	"context"
	"log/slog"
	"maps"
	"slices"

	"github.com/downspout-go/downspout/internal/guard"
	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// Settle fixes every stream's schema: demands travel from the sinks to the spouts, and declarations
// back. Offline, no component asks a server. After an error it may be called again.
func (p *Plan) Settle(ctx context.Context, log *slog.Logger, offline bool) error {
	for _, node := range slices.Backward(p.Nodes) {
		if err := guard.Call(func() error { return p.inquire(ctx, node, log, offline) }); err != nil {
			return fault(node.Name, err)
		}
	}
	for _, node := range p.Nodes {
		if node.Bolt != nil {
			if err := p.declareBolt(node); err != nil {
				return fault(node.Name, err)
			}
		}
		p.keepWanted(node)
	}
	return p.traceTime()
}

// inquire asks a bolt which fields it uses.
func (p *Plan) inquire(ctx context.Context, node *Node, log *slog.Logger, offline bool) (err error) {
	needer, says := node.Bolt.(topology.Needer)
	if !says {
		node.needs = topology.Demand{Rest: true, Facts: true}
		return nil
	}
	node.needs, err = needer.Needs(ctx, topology.Inquiry{
		Wanted:   p.wanted(node, ""),
		WantedOf: func(stream string) topology.Demand { return p.wanted(node, stream) },
		Offline:  offline,
		Log:      log.With("component", node.Name),
	})
	return err
}

// keepWanted gives each of a node's streams a schema without the fields that nothing uses.
func (p *Plan) keepWanted(node *Node) {
	inputs := make([]*tuple.Schema, len(node.Inputs))
	for i, input := range node.Inputs {
		inputs[i] = input.Schema
	}
	node.Outputs = map[string]*tuple.Schema{}
	for _, stream := range node.streams {
		wanted := p.wanted(node, stream.Name)
		if node.Spout != nil {
			wanted = wanted.With(tuple.RawField, tuple.OffsetField)
		}
		node.Outputs[stream.Name] = tuple.MustSchema(stream.Fields...).Keep(wanted.Wants, inputs...)
	}
}

// wanted returns what is used of one of a node's streams, or of all of them if stream is "".
func (p *Plan) wanted(node *Node, stream string) topology.Demand {
	var wanted topology.Demand
	for _, subscriber := range p.Nodes {
		for _, input := range subscriber.Inputs {
			if input.From == node.Name && (stream == "" || stream == input.Stream) {
				wanted = wanted.Union(subscriber.needs).With(input.Grouping.Fields...)
			}
		}
	}
	return wanted
}

// readStreams returns the names of a node's streams that have a subscriber.
func (p *Plan) readStreams(node *Node) (streams []string) {
	for _, subscriber := range p.Nodes {
		for _, input := range subscriber.Inputs {
			if input.From == node.Name {
				streams = append(streams, input.Stream)
			}
		}
	}
	return streams
}

func (p *Plan) declareBolt(node *Node) error {
	for i, input := range node.Inputs {
		streams := p.Node(input.From).Outputs
		if streams[input.Stream] == nil {
			return option.Errorf("input", "%q has no stream %q; %s", input.From, input.Stream,
				suggest.Hint(input.Stream, slices.Sorted(maps.Keys(streams))))
		}
		node.Inputs[i].Schema = streams[input.Stream]
	}
	if err := node.declare(node.Bolt.Declare, p.wanted(node, ""), p.readStreams(node)...); err != nil {
		return err
	}
	p.place(node)
	for _, input := range node.Inputs {
		if err := checkGrouping(input.Grouping, input.Schema, p.Node(input.From).isDirect(input.Stream)); err != nil {
			return option.Errorf("input", "grouping of %q: %w", input.From, err)
		}
	}
	return nil
}
