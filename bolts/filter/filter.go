// Package filter is the bolt that keeps the tuples of which a condition is true. See docs/transforms.md.
package filter

import (
	"context"
	"sync/atomic"

	"github.com/downspout-go/downspout/bolts/internal/expression"
	"github.com/downspout-go/downspout/bolts/relay"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// Bolt drops the other tuples, and counts them. A tuple for which the condition fails is a dead letter.
type Bolt struct {
	When string `option:"when,required" doc:"The condition for keeping a tuple, such as status >= 500 && path != '/health'."`

	layout *relay.Layout
}

// Needs implements topology.Needer.
func (b *Bolt) Needs(_ context.Context, inquiry topology.Inquiry) (topology.Demand, error) {
	return inquiry.Wanted.With(expression.Reads(b.When)...), nil
}

// Declare implements topology.Bolt.
func (b *Bolt) Declare(d *topology.Declaration) (err error) {
	if b.layout, err = relay.NewLayout(d); err != nil {
		return err
	}
	if _, err := expression.CompileCondition(b.When, b.layout); err != nil {
		return option.Under("when", err)
	}
	d.Stream(topology.Default, b.layout.Fields()...)
	return nil
}

// Open implements topology.Bolt.
func (b *Bolt) Open(_ context.Context, task *topology.Task) (topology.Executor, error) {
	when, err := expression.CompileCondition(b.When, b.layout)
	return &executor{Relay: b.layout.Open(task), when: when, dropped: task.Meter("dropped_total")}, err
}

type executor struct {
	*relay.Relay
	when    *expression.Program
	dropped *atomic.Int64
	kept    []int32
}

func (e *executor) Execute(_ context.Context, in *tuple.Frame, out topology.Output) error {
	e.Begin(in, out)
	e.kept = e.kept[:0]
	var dropped int64
	for row := range in.Len() {
		switch holds, err := e.when.Holds(e.Columns, row); {
		case err != nil:
			e.Reject(row, err)
		case holds:
			e.kept = append(e.kept, int32(row))
		default:
			dropped++
		}
	}
	e.dropped.Add(dropped)
	e.Send(topology.Default, e.kept)
	return nil
}
