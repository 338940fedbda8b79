package batching

import (
	"context"

	"github.com/downspout-go/downspout/topology"
)

// Bolt is a sink that writes every field of its input through Writer.
type Bolt struct {
	Limits Limits `option:"batch" doc:"When a batch is sealed."`
	// Writer is shared by the bolt's tasks, so with a parallelism above 1 it is called concurrently.
	Writer topology.Courier
}

// WriterFunc is a writer that is just a function.
type WriterFunc func(ctx context.Context, batch topology.Batch) error

// Deliver implements topology.Courier.
func (write WriterFunc) Deliver(ctx context.Context, batch topology.Batch) error {
	return write(ctx, batch)
}

// Needs implements topology.Needer.
func (*Bolt) Needs(context.Context, topology.Inquiry) (topology.Demand, error) {
	return topology.Demand{Rest: true}, nil
}

// Declare implements topology.Bolt.
func (*Bolt) Declare(d *topology.Declaration) error {
	_, err := d.Input()
	return err
}

// Open implements topology.Bolt. The Writer stays its owner's to close.
func (b *Bolt) Open(_ context.Context, task *topology.Task) (topology.Executor, error) {
	return Open(task, b.Limits, Target{Columns: Columns(task.Input), Writer: WriterFunc(b.Writer.Deliver)})
}
