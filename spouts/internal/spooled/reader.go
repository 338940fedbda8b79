package spooled

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/internal/spool"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

const (
	// maxSkip is how many bytes one call of Next passes over.
	maxSkip = 64 << 20
	// aheadPause is how long the Reader waits before it asks again whether it is too far ahead in event time.
	aheadPause = 50 * time.Millisecond
	// linger spaces the reads that keep up with the source, since a frame of a few rows costs as much as one of hundreds.
	linger = 50 * time.Millisecond
	// The Reader leaves the CPU to a starved source for up to maxYields pauses at a time.
	yieldPause = 2 * time.Millisecond
	maxYields  = 25
)

// A Format says how a source's records become rows.
type Format struct {
	// Rows returns the function that appends a message's row to a frame.
	Rows func(frame *tuple.Frame) func(message *spool.Record)
	// Oversize is the reason for the dead letter of a message that was too large to keep.
	Oversize error
}

// A Reader is the spout's topology.Reader. It emits what the Intake has put in the spool.
type Reader struct {
	task    *topology.Task
	intake  *Intake
	format  Format
	guide   Guide
	cursor  *spool.Cursor
	end     atomic.Int64 // the position at which this run stops reading
	stopped atomic.Bool
	readAt  time.Time // when it last emitted
}

// NewReader returns a Reader that starts where the guide says.
func NewReader(in *Intake, task *topology.Task, format Format, guide Guide) *Reader {
	r := &Reader{task: task, intake: in, format: format, guide: guide, cursor: in.Spool.Cursor(guide.Start())}
	r.end.Store(math.MaxInt64)
	if task.Drain {
		r.end.Store(in.Spool.End())
	}
	in.read.Store(r.cursor.Position())
	task.SetLag(Key, topology.Behind)
	return r
}

// Next implements topology.Reader.
func (r *Reader) Next(ctx context.Context, out topology.SpoutOutput) error {
	if r.intake.failed() == nil && !r.stopped.Load() {
		if err := r.guide.Prepare(ctx); err != nil && r.cursor.Position() >= r.intake.Spool.End() {
			return topology.Temporary(err)
		}
	}
	if err := r.await(ctx); err != nil {
		return err
	}
	if !r.stopped.Load() && r.task.Ahead(Key) {
		return outage.Sleep(ctx, aheadPause)
	}
	r.yield()
	r.readAt = time.Now()
	err := r.emit(ctx, out)
	if position, found := r.guide.Save(r.cursor.Position()); found {
		out.SetPosition(Key, position)
	}
	r.report()
	if err != nil {
		return topology.Temporary(fmt.Errorf("read the spool: %w", err))
	}
	return nil
}

// await returns nil once there is something to read.
func (r *Reader) await(ctx context.Context) error {
	for {
		switch failure := r.intake.failed(); {
		case failure != nil:
			return failure
		case r.cursor.Position() >= r.end.Load():
			return topology.ErrDrained
		case r.cursor.Position() < r.intake.Spool.End():
			return nil
		}
		r.report()
		if wait := linger - time.Since(r.readAt); wait > 0 {
			if err := outage.Sleep(ctx, wait); err != nil {
				return err
			}
		}
		select {
		case <-r.intake.changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// yield waits, for a short while at most, as long as receiving is short of CPU. Go has no priorities, and
// what the spool holds can wait while what the source holds cannot.
func (r *Reader) yield() {
	for i := 0; i < maxYields && (r.intake.writer.Behind() || r.intake.source.Starved()); i++ {
		time.Sleep(yieldPause)
	}
}

func (r *Reader) report() {
	position := r.cursor.Position()
	lag := topology.Behind
	if position == r.intake.Spool.End() && r.intake.source.Up() {
		if _, found := r.guide.Save(position); found {
			lag = topology.CaughtUp
		}
	}
	r.task.SetLag(Key, lag)
	r.intake.read.Store(position)
	r.intake.measure()
}

// emit reads up to one frame.
func (r *Reader) emit(ctx context.Context, out topology.SpoutOutput) error {
	out.Partition(Key)
	frame := out.Frame(topology.Default)
	addRow := r.format.Rows(frame)
	from, end := r.cursor.Position(), r.end.Load()
	size := 0
	for size < tuple.FrameBytes && frame.Len() < tuple.FrameRows && r.cursor.Position() < min(end, from+maxSkip) {
		record, counted, err := r.guide.Next(ctx, r.cursor)
		if record == nil {
			return err
		}
		if counted {
			continue
		}
		switch record.Kind {
		case spool.Message:
			if frame.Len() == 0 {
				frame.SetReceived(time.Unix(0, record.Time))
			}
			addRow(record)
		case spool.Oversize:
			out.Reject(record.Payload, record.Position, r.format.Oversize)
		case spool.Damage:
			r.reportDamage(record.Position)
		}
		size += len(record.Channel) + len(record.Payload)
	}
	return nil
}

func (r *Reader) reportDamage(position int64) {
	size := r.cursor.Position() - position
	r.task.Meter("spool_damaged_bytes_total").Add(size)
	r.task.Log.Error("part of the spool is damaged, deleted, or was cut short by a crash; its messages are skipped",
		"spool", r.task.Dir, "position", position, "bytes", size)
}

// Stop implements topology.Stopper. It only marks where this run's reading ends: the source goes on filling
// the spool until the process exits, and the next run reads the rest.
func (r *Reader) Stop() {
	r.stopped.Store(true)
	r.intake.Flush()
	r.end.Store(min(r.end.Load(), r.intake.Spool.End()))
	r.intake.Wake()
}

// Commit implements topology.Committer.
func (r *Reader) Commit(_ context.Context, positions map[string]topology.Position) error {
	return r.intake.Release(r.guide.Delivered(positions[Key]))
}

// Close ends the reading. The Intake goes on.
func (r *Reader) Close() error {
	r.guide.Close()
	r.cursor.Close()
	return nil
}
