// Package shell runs a bolt that is written in another language, with Storm's multilang protocol.
//
// Each task has a process of its own. A tuple is held until the program acks it, so it comes again after a
// crash of either. What the program emits for a tuple counts together with the ack, and so exactly once,
// unless it is unanchored, the program asks for its task ids, or the ack comes after the next heartbeat.
package shell

import (
	"context"
	"slices"
	"time"

	"github.com/downspout-go/downspout/internal/multilang"
	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

type (
	// Program says what is run, and what it emits.
	Program = multilang.Program
	// Stream is one of a program's named streams.
	Stream = multilang.Stream
)

// Bolt passes its input to a program.
type Bolt struct {
	Program
	Fields     []string `option:"fields" doc:"The fields to send, in order. By default, all that do not start with _, or else _raw."`
	MaxPending int      `option:"max_pending" default:"10000" doc:"The most tuples that a task's program may have neither acked nor failed."`
}

// Needs implements topology.Needer.
func (b *Bolt) Needs(context.Context, topology.Inquiry) (topology.Demand, error) {
	return topology.Demand{Rest: len(b.Fields) == 0}.With(b.Fields...), nil
}

// Declare implements topology.Bolt.
func (b *Bolt) Declare(d *topology.Declaration) error {
	for _, name := range b.Fields {
		if !slices.ContainsFunc(d.Inputs, func(input topology.Input) bool { return input.Schema.Index(name) >= 0 }) {
			_, err := d.Inputs[0].Schema.Lookup(name)
			return option.Under("fields", err)
		}
	}
	return multilang.Declare(&b.Program, d)
}

// sent returns the names of the fields that the program gets of an input.
func (b *Bolt) sent(schema *tuple.Schema) []string {
	names := slices.Clone(b.Fields)
	if len(names) == 0 {
		for _, field := range schema.Fields() {
			if !field.IsFact() {
				names = append(names, field.Name)
			}
		}
	}
	if len(names) == 0 {
		names = []string{tuple.RawField}
	}
	return slices.DeleteFunc(names, func(name string) bool { return schema.Index(name) < 0 })
}

// Check implements topology.Checker.
func (b *Bolt) Check(context.Context, *topology.Task) ([]string, error) {
	return multilang.Find(&b.Program)
}

// Open implements topology.Bolt.
func (b *Bolt) Open(ctx context.Context, task *topology.Task) (topology.Executor, error) {
	if _, err := multilang.Find(&b.Program); err != nil {
		return nil, err
	}
	e := &executor{
		bolt: b, task: task, rows: multilang.Writer(&b.Program), pending: map[int64]*pending{},
		outage: outage.Track(task.Log, "running the program"), nextTick: time.Now().Add(task.TickPeriod),
	}
	for _, input := range task.Inputs {
		e.fields = append(e.fields, b.sent(input.Schema))
	}
	if err := e.start(ctx); err != nil {
		return nil, option.Under("command", err)
	}
	e.alarm = time.AfterFunc(0, task.Wake)
	return e, nil
}
