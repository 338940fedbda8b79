package engine

import (
	"context"

	"github.com/downspout-go/downspout/engine/internal/exchange"
	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/internal/disk"
	"github.com/downspout-go/downspout/topology"
)

// A Worker is one of the parts that a topology with shared state is run in. It has its own checkpoints, and
// a fixed share of the partitions, key groups and tasks, and moves between processes whole. Running it takes
// it from whichever process had it, whose run then ends with ErrFenced.
type Worker struct {
	Index, Count int
	// Dir is for what stays on the process's own disk, such as the Pub/Sub spool.
	Dir string

	// Inbound and Outbound carry tuples between workers, and are needed if the plan Crosses. Outbound
	// delivers each row's field "message", in order, to the worker in its field "worker". Inbound emits this
	// worker's messages as tuple.RawField, in that order within each partition. Repeats are harmless.
	Inbound  topology.Spout
	Outbound topology.Courier
}

// InboundName is the name of the spout that a Worker's Inbound becomes.
const InboundName = exchange.InboundName

// ErrFenced ends the run of a worker that another process has taken over.
var ErrFenced = checkpoint.ErrFenced

// Arrange divides shared state among a number of workers, before any of them runs. If it was divided among
// another number, they must all have stopped cleanly.
func Arrange(ctx context.Context, state string, workers int) error {
	blobs, err := checkpoint.Open(ctx, disk.OS, state)
	if err != nil {
		return err
	}
	return checkpoint.Arrange(blobs, workers)
}

// HasExchanged reports whether tuples have ever crossed between the workers on a state. Some may then still
// be on their way, so the workers need an exchange, whatever their plan.
func HasExchanged(ctx context.Context, state string) (bool, error) {
	blobs, err := checkpoint.Open(ctx, disk.OS, state)
	if err != nil {
		return false, err
	}
	return checkpoint.HasComponent(blobs, InboundName)
}

// StandBy takes the place of Run for a worker that another process has. It starts the spouts that are
// Listeners, which go on in the Keeper, so that a later run of the worker finds their messages.
func (e *Engine) StandBy() error {
	if err := e.graph.Listen(); err != nil {
		return err
	}
	return e.keeper.closeUnclaimed()
}
