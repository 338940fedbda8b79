// Package batching gathers rows into batches by count, bytes and tick, and hands each batch to a writer
// once it is saved. It knows no database.
//
//	t.Bolt("archive", &batching.Bolt{Limits: batching.Limits{Size: 100}, Writer: myWriter}).From("parse")
//
// A writer is a [topology.Courier]. If it ignores a batch whose token it has seen, delivery is exactly once.
package batching

import (
	"context"
	"io"
	"math"
	"sort"
	"time"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// Limits say when a batch is sealed: at whichever is reached first.
type Limits struct {
	Size     int           `option:"size,none" default:"100000" doc:"Seal a batch at exactly this many rows."`
	Bytes    option.Size   `option:"bytes" doc:"Seal a batch at this size in memory. The default, and the most, is a third of memory, shared among the sinks."`
	Interval time.Duration `option:"interval,none" default:"1s" doc:"Seal a batch this long after the previous one."`
}

// A Target is where one task's batches go.
type Target struct {
	// Columns are the fields of the batches.
	Columns []Column
	// Writer delivers them. If it is an io.Closer, it is closed after the last delivery.
	Writer topology.Courier
	// Window limits how many batches a crash can make the writer see again: see [topology.Host].
	Window int
	// Compress has the batches saved compressed: see [topology.Outbox].
	Compress bool
}

// An Executor is one task of a sink. One that wraps it should embed it, to keep all of its methods.
type Executor interface {
	topology.Executor
	topology.Ticker
	io.Closer
	// Retune sets new limits, from the task's own goroutine. The open batch stays open.
	Retune(limits Limits) error
}

// Open returns the executor of a sink whose Declare called [topology.Declaration.Input].
func Open(task *topology.Task, limits Limits, target Target) (Executor, error) {
	if err := option.Complete(&limits); err != nil {
		return nil, err
	}
	shaper, err := newShaper(task.Input, target.Columns)
	if err != nil {
		return nil, err
	}
	b := &batcher{task: task, shaper: shaper, writer: target.Writer, outbox: task.Outbox(target.Writer, target.Window)}
	if target.Compress {
		b.outbox.Compress()
	}
	b.limit(limits)
	return b, nil
}

func (b *batcher) Retune(limits Limits) error {
	if err := option.Complete(&limits); err != nil {
		return err
	}
	b.limit(limits)
	if rows, bytes := b.outbox.Open(); rows >= b.maxRows || bytes >= b.maxBytes {
		b.sealFull("batches_sealed_by_size_total")
	}
	return nil
}

func (b *batcher) limit(limits Limits) {
	b.maxRows, b.maxBytes = limits.Size, b.task.Memory
	if limits.Size == option.None {
		b.maxRows = math.MaxInt
	}
	b.bytesExplained = limits.Bytes > 0 && int(limits.Bytes) <= b.maxBytes
	if b.bytesExplained {
		b.maxBytes = int(limits.Bytes)
	}
	if interval := max(limits.Interval, 0); interval != b.interval {
		b.interval = interval
		b.task.TickEvery(interval)
	}
	b.task.Meter("batch_limit_rows").Store(int64(max(limits.Size, 0)))
	b.task.Meter("batch_limit_bytes").Store(int64(b.maxBytes))
	b.task.Meter("batch_limit_nanoseconds").Store(int64(b.interval))
}

type batcher struct {
	task   *topology.Task
	shaper *shaper
	writer topology.Courier
	outbox topology.Outbox

	maxRows        int
	maxBytes       int
	interval       time.Duration
	bytesExplained bool
}

func (b *batcher) Execute(_ context.Context, in *tuple.Frame, out topology.Output) error {
	frame, rejected := b.shaper.shape(in)
	from := 0
	for _, bad := range rejected {
		b.append(frame, from, bad.row)
		out.Reject(in.Tuple(bad.row), bad.reason)
		from = bad.row + 1
	}
	b.append(frame, from, frame.Len())
	return nil
}

func (b *batcher) append(frame *tuple.Frame, from, to int) {
	for from < to {
		rows, bytes := b.outbox.Open()
		take := min(to-from, b.maxRows-rows)
		room := b.maxBytes - bytes
		overflows := frame.Size(from, from+take) > room
		if overflows {
			take = sort.Search(take, func(n int) bool { return frame.Size(from, from+n+1) > room })
			if rows == 0 {
				take = max(take, 1) // A row larger than the limit travels alone.
			}
		}
		b.outbox.Append(frame, from, from+take)
		from += take
		switch {
		case rows+take == b.maxRows:
			b.sealFull("batches_sealed_by_size_total")
		case overflows:
			b.explainBytes(rows + take)
			b.sealFull("batches_sealed_by_bytes_total")
		}
	}
}

// sealFull also restarts the interval, so that a fast stream makes full batches only.
func (b *batcher) sealFull(meter string) {
	b.outbox.Seal()
	b.task.Meter(meter).Add(1)
	b.task.TickEvery(b.interval)
}

func (b *batcher) explainBytes(rows int) {
	if !b.bytesExplained {
		b.bytesExplained = true
		b.task.Log.Info("batches are sealed at their share of the memory budget; raise memory for larger ones",
			"rows", rows, "bytes", option.Size(b.maxBytes))
	}
}

// backlog is how many undelivered batches for each task make ticks pass. Sealing would deliver nothing sooner,
// and a destination that is slow or down catches up better on a few large batches than on many small ones.
const backlog = 8

func (b *batcher) Tick(context.Context, time.Time, topology.Output) error {
	if rows, _ := b.outbox.Open(); rows > 0 && b.outbox.Waiting() < backlog*b.task.Count {
		b.outbox.Seal()
		b.task.Meter("batches_sealed_by_tick_total").Add(1)
	}
	return nil
}

func (b *batcher) Close() error {
	if closer, ok := b.writer.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
