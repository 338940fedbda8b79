// Package route is the bolt that sorts tuples into named streams by conditions. See docs/transforms.md.
package route

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/downspout-go/downspout/bolts/internal/expression"
	"github.com/downspout-go/downspout/bolts/relay"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// Bolt sends each tuple to the stream whose condition it meets, or else to the default stream.
type Bolt struct {
	Streams   []Stream `option:"streams,required" doc:"The streams, each of which is read as bolt.name."`
	Match     string   `option:"match" default:"first" choices:"first,all" doc:"Whether a tuple takes the first stream that fits, or every one."`
	Unmatched string   `option:"unmatched" default:"keep" choices:"keep,drop" doc:"Whether a tuple that meets no condition leaves on the main stream, or is dropped."`

	layout *relay.Layout
}

// A Stream is one way out.
type Stream struct {
	Name string `option:"name,required" doc:"The stream's name."`
	When string `option:"when,required" doc:"The condition for a tuple to take it, such as status >= 500."`
}

// Needs implements topology.Needer.
func (b *Bolt) Needs(_ context.Context, inquiry topology.Inquiry) (topology.Demand, error) {
	needs := inquiry.Wanted
	for _, stream := range b.Streams {
		needs = needs.With(expression.Reads(stream.When)...)
	}
	return needs, nil
}

// Declare implements topology.Bolt.
func (b *Bolt) Declare(d *topology.Declaration) (err error) {
	if b.layout, err = relay.NewLayout(d); err != nil {
		return err
	}
	var names []string
	for i, stream := range b.Streams {
		if stream.Name == topology.Default || slices.Contains(names, stream.Name) {
			return option.Errorf(fmt.Sprintf("streams.%d.name", i), "there is a stream %q already; choose another name", stream.Name)
		}
		names = append(names, stream.Name)
	}
	if _, err := b.compile(); err != nil {
		return err
	}
	takesAll := slices.ContainsFunc(b.Streams, func(s Stream) bool { return strings.TrimSpace(s.When) == "true" })
	switch isRead := slices.Contains(d.Read, topology.Default); {
	case isRead && b.Unmatched == "drop":
		return option.Errorf("unmatched", "is drop, so the default stream, which something reads, would be empty; remove one")
	case isRead:
		names = append(names, topology.Default)
	case b.Unmatched != "drop" && !takesAll:
		return option.Errorf("streams", "a tuple that meets none of these conditions would be thrown away; "+
			"read such tuples by this bolt's name alone, or add the line unmatched: drop")
	}
	for _, name := range names {
		d.Stream(name, b.layout.Fields()...)
	}
	return nil
}

func (b *Bolt) compile() ([]way, error) {
	var ways []way
	for i, stream := range b.Streams {
		when, err := expression.CompileCondition(stream.When, b.layout)
		if err != nil {
			return nil, option.Under(fmt.Sprintf("streams.%d.when", i), err)
		}
		ways = append(ways, way{name: stream.Name, when: when})
	}
	return ways, nil
}

// Open implements topology.Bolt.
func (b *Bolt) Open(_ context.Context, task *topology.Task) (topology.Executor, error) {
	ways, err := b.compile()
	for _, name := range slices.Sorted(maps.Keys(task.Outputs)) {
		if task.Index == 0 && len(task.Subscribers[name]) == 0 {
			task.Log.Warn("nothing reads this stream, so its tuples are dropped", "stream", name)
		}
	}
	return &executor{
		Relay: b.layout.Open(task), ways: ways, all: b.Match == "all",
		drops: b.Unmatched == "drop", unmatched: task.Meter("unmatched_total"),
	}, err
}

type way struct {
	name string
	when *expression.Program
	rows []int32
}

type executor struct {
	*relay.Relay
	ways      []way
	all       bool
	drops     bool // the unmatched
	unmatched *atomic.Int64
	met       []*way
	rest      []int32
}

func (e *executor) Execute(_ context.Context, in *tuple.Frame, out topology.Output) error {
	e.Begin(in, out)
	e.rest = e.rest[:0]
	for i := range e.ways {
		e.ways[i].rows = e.ways[i].rows[:0]
	}
	for row := range in.Len() {
		if err := e.match(row); err != nil {
			e.Reject(row, err)
			continue
		}
		for _, way := range e.met {
			way.rows = append(way.rows, int32(row))
		}
		if len(e.met) == 0 {
			e.rest = append(e.rest, int32(row))
		}
	}
	for _, way := range e.ways {
		e.Send(way.name, way.rows)
	}
	if !e.drops {
		e.Send(topology.Default, e.rest)
	}
	e.unmatched.Add(int64(len(e.rest)))
	return nil
}

// match finds all of a row's ways before it takes any, since replaying its dead letter would take them again.
func (e *executor) match(row int) error {
	e.met = e.met[:0]
	for i := 0; i < len(e.ways) && (e.all || len(e.met) == 0); i++ {
		holds, err := e.ways[i].when.Holds(e.Columns, row)
		if err != nil {
			return fmt.Errorf("stream %q: %w", e.ways[i].name, err)
		}
		if holds {
			e.met = append(e.met, &e.ways[i])
		}
	}
	return nil
}
