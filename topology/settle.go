package topology

import (
	"context"
	"log/slog"
	"maps"
	"slices"

	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/tuple"
)

// Settle fixes every stream's schema: demands travel from the sinks to the spouts, and declarations
// back. Offline, no component asks a server. After a [Temporary] error it may be called again.
func (p *Plan) Settle(ctx context.Context, log *slog.Logger, offline bool) error {
	for _, node := range slices.Backward(p.Nodes) {
		node.needs = Demand{Rest: true, Facts: true}
		if needer, ok := node.Bolt.(Needer); ok {
			var err error
			inquiry := Inquiry{Wanted: p.wanted(node, ""), Offline: offline, Log: log.With("component", node.Name)}
			inquiry.WantedOf = func(stream string) Demand { return p.wanted(node, stream) }
			if node.needs, err = needer.Needs(ctx, inquiry); err != nil {
				return &Error{node.Name, err}
			}
		}
	}
	for _, node := range p.Nodes {
		if node.Bolt != nil {
			if err := p.declareBolt(node); err != nil {
				return &Error{node.Name, err}
			}
		}
		node.Outputs = map[string]*tuple.Schema{}
		for _, stream := range node.declaration.streams {
			wanted := p.wanted(node, stream.name)
			if node.Spout != nil {
				wanted = wanted.With(tuple.RawField, tuple.OffsetField)
			}
			node.Outputs[stream.name] = tuple.MustSchema(stream.fields...).Keep(wanted.Wants, node.declaration.schemas()...)
		}
	}
	return nil
}

// wanted returns what is used of one of a node's streams, or of all of them if stream is "".
func (p *Plan) wanted(node *Node, stream string) Demand {
	var wanted Demand
	for _, subscriber := range p.Nodes {
		for _, input := range subscriber.Inputs {
			if input.From == node.Name && (stream == "" || stream == input.Stream) {
				wanted = wanted.Union(subscriber.needs).With(input.Grouping.Fields...)
			}
		}
	}
	return wanted
}

func (p *Plan) declareBolt(node *Node) error {
	for i, input := range node.Inputs {
		streams := p.Node(input.From).Outputs
		if node.Inputs[i].Schema = streams[input.Stream]; node.Inputs[i].Schema == nil {
			return option.Errorf("input", "%q has no stream %q; %s", input.From, input.Stream,
				suggest.Hint(input.Stream, slices.Sorted(maps.Keys(streams))))
		}
	}
	if err := node.declare(node.Bolt.Declare, p.wanted(node, "")); err != nil {
		return err
	}
	p.place(node)
	for _, input := range node.Inputs {
		if err := input.Grouping.validate(input.Schema, p.Node(input.From).declaration.isDirect(input.Stream)); err != nil {
			return option.Errorf("input", "grouping of %q: %w", input.From, err)
		}
	}
	return nil
}
