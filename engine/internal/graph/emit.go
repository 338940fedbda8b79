package graph

import (
	"fmt"
	"maps"
	"slices"

	"github.com/downspout-go/downspout/engine/internal/deadletter"
	"github.com/downspout-go/downspout/engine/internal/eventtime"
	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// An emitter is the sending side of a task, spout or bolt.
type emitter struct {
	host
	streams  []*outStream
	received []int // the ids of the tasks that got something since the last flush
	rejected []deadletter.Letter
	quoter   deadletter.Quoter
	clock    *eventtime.Task
}

func newEmitter(n *node, index int) emitter {
	return emitter{host: host{node: n, index: index}, clock: n.clock.NewTask()}
}

// An outStream is one of a task's streams, with the frame that is being filled.
type outStream struct {
	name   string
	schema *tuple.Schema
	routes []*route
	// isDirect is set if the subscribers expect every row to name its task.
	isDirect bool
	filling  parcel
}

func (em *emitter) connect() {
	n := em.node
	for _, name := range slices.Sorted(maps.Keys(n.Outputs)) {
		stream := &outStream{name: name, schema: n.Outputs[name]}
		for _, to := range n.graph.nodes {
			for i, input := range to.Inputs {
				if input.From == n.Name && input.Stream == name {
					stream.routes = append(stream.routes, newRoute(to, i, &em.received))
					stream.isDirect = input.Grouping.Kind == topology.KindDirect
				}
			}
		}
		em.streams = append(em.streams, stream)
	}
}

func (em *emitter) stream(name string) *outStream {
	for _, stream := range em.streams {
		if stream.name == name {
			return stream
		}
	}
	declared := slices.Collect(maps.Keys(em.node.Outputs))
	panic(fmt.Errorf("stream %q was not declared; %s", name, suggest.Hint(name, declared)))
}

func (em *emitter) Frame(name string) *tuple.Frame {
	stream := em.stream(name)
	if stream.filling.frame == nil {
		stream.filling = parcel{frame: stream.schema.NewFrame(), sender: em.id()}
	}
	return stream.filling.frame
}

func (em *emitter) Direct(name string, task int) {
	stream := em.stream(name)
	if !slices.ContainsFunc(stream.routes, func(r *route) bool {
		return r.kind == topology.KindDirect && task >= r.to.firstTask && task < r.to.firstTask+r.to.Tasks
	}) {
		panic(fmt.Errorf("task %d does not read stream %q with the direct grouping", task, name))
	}
	last := stream.filling.frame.Len() - 1
	stream.filling.direct = append(stream.filling.direct[:min(last, len(stream.filling.direct))], task)
}

// take returns the stream's frame, if it has rows.
func (s *outStream) take() (parcel, error) {
	p := s.filling
	if p.frame == nil {
		return parcel{}, nil
	}
	if err := p.frame.Validate(); err != nil {
		return parcel{}, fmt.Errorf("stream %q: %w", s.name, err)
	}
	if p.frame.Len() == 0 {
		s.filling.trees, s.filling.direct = nil, nil // Of rows that were taken back.
		return parcel{}, nil
	}
	if s.isDirect && len(p.direct) < p.frame.Len() {
		return parcel{}, fmt.Errorf("stream %q is direct, so each of its tuples must name a task", s.name)
	}
	s.filling = parcel{}
	p.trees = p.trees[:min(len(p.trees), p.frame.Len())]
	return p, nil
}

// send passes a parcel to the stream's subscribers, and gives up its frame.
func (em *emitter) send(stream *outStream, p parcel) error {
	defer p.frame.Release()
	n := em.node
	n.rowsOut.Add(int64(p.frame.Len()))
	n.observe(stream.name, p.frame)
	p.order = em.clock.Emitted(p.frame, p.order)
	for _, route := range stream.routes {
		if err := route.send(p); err != nil {
			return err
		}
	}
	return nil
}

// discard forgets what has been emitted and not sent.
func (em *emitter) discard() {
	for _, stream := range em.streams {
		if stream.filling.frame != nil {
			stream.filling.frame.Release()
			stream.filling = parcel{}
		}
	}
	if len(em.rejected) > 0 {
		em.rejected = nil
		em.quoter = deadletter.Quoter{} // The letter that had all of its message is gone.
	}
}

func (em *emitter) postLetters() {
	if len(em.rejected) > 0 {
		letters := em.node.graph.parts.Letters
		letters.Post(em.rejected...)
		em.rejected = nil
		letters.MakeRoom()
	}
}
