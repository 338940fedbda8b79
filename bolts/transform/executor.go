package transform

import (
	"context"
	"fmt"
	"slices"

	"github.com/downspout-go/downspout/bolts/relay"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// Open implements topology.Bolt. It leaves out the steps whose result nothing uses.
func (b *Bolt) Open(_ context.Context, task *topology.Task) (topology.Executor, error) {
	layout, steps, err := b.compile(b.declaration)
	if err != nil {
		return nil, err
	}
	e := &executor{Relay: layout.Open(task)}
	var read []int
	for _, s := range slices.Backward(steps) {
		if e.Used(s.column) || slices.Contains(read, s.column) {
			e.steps, read = append(e.steps, s), append(read, s.program.Columns...)
		}
	}
	slices.Reverse(e.steps)
	return e, nil
}

type executor struct {
	*relay.Relay
	steps []step
}

func (e *executor) Execute(_ context.Context, in *tuple.Frame, out topology.Output) error {
	e.Begin(in, out)
	for _, s := range e.steps {
		dst := e.Columns[s.column]
		for row := range in.Len() {
			if err := s.program.Append(dst, e.Columns, row); err != nil {
				e.Reject(row, fmt.Errorf("field %q: %w", s.name, err))
			}
		}
	}
	e.SendAll()
	return nil
}
