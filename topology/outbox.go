package topology

import (
	"context"
	"fmt"

	"github.com/downspout-go/downspout/tuple"
)

// An Outbox is how a bolt's rows leave exactly once: a batch is saved in a checkpoint, and only then
// handed to the Courier. No method blocks. The engine seals the open batch itself when memory is short
// and when the run stops. Package batching decides when to seal, and is what most sinks use.
type Outbox interface {
	// Append copies the rows from up to to of frame into the open batch.
	Append(frame *tuple.Frame, from, to int)
	// Open returns the size of the open batch.
	Open() (rows, bytes int)
	// Waiting returns how many of the component's sealed batches are not yet delivered.
	Waiting() int
	// Seal closes the open batch, if it has rows.
	Seal()
	// Compress has the component's batches saved compressed, which spares the disk and takes some CPU. In a shared
	// state they always are.
	Compress()
}

// A Courier delivers saved batches, one at a time, on a goroutine of its own.
type Courier interface {
	// Deliver returns nil once the batch is durable at its destination. After a [Refusal] the batch is
	// changed as it says. After any other error the same batch comes again, for as long as it takes.
	Deliver(ctx context.Context, batch Batch) error
}

// A Batch is rows that are delivered together. It is read-only, and valid during Deliver.
type Batch struct {
	// Token is the same each time the batch is sent, and is never used for other rows.
	Token string
	// Frames have the same fields. After a restart they may be those of an earlier config.
	Frames []*tuple.Frame
	// Resent says that an earlier attempt may have reached the destination.
	Resent bool
	// Stalled names the destinations for which older rows still wait: see [Stall].
	Stalled []string
}

// Len returns the number of rows.
func (b Batch) Len() int {
	rows := 0
	for _, frame := range b.Frames {
		rows += frame.Len()
	}
	return rows
}

// A Refusal says that a batch can never be delivered as it is. Rows are numbered through the whole batch.
// The change is saved before anything more is sent.
type Refusal struct {
	// Rejected rows become dead letters.
	Rejected map[int]error
	// Parts, if set, has a part number for every row, and each part becomes a batch with a new token. That
	// is safe only if nothing of the batch can have landed. Without Parts the other rows keep the token.
	Parts []int
	// Delivered, if set, says of every row whether it is durable already, as when a batch goes to several
	// servers. Those rows leave the batch.
	Delivered []bool
	// Stalls are the rows whose destinations cannot take them yet. They cannot be combined with Parts.
	Stalls []Stall
}

// A Stall is the rows of a batch for one of a sink's several destinations, such as a shard. They come again as a
// batch of their own, with the same token, and later batches go past them. A courier must send nothing to a
// destination in [Batch.Stalled], and stalls those rows too, so that each destination gets its batches in order.
type Stall struct {
	Destination string
	Rows        []int
	// Err is why the destination did not take the rows, or nil if they were not sent to it.
	Err error
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("batch refused, with %d rows rejected", len(r.Rejected))
}
