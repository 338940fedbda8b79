// Package spooled is the common part of the spouts whose source keeps nothing, such as Pub/Sub and syslog.
// Their messages go straight to a spool on disk, and count exactly once from there:
//
//	source → Intake → spool → Reader → frames
//
// An [Intake] receives for as long as the process lives. A [Reader] belongs to one run of the topology.
package spooled

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/internal/disk"
	"github.com/downspout-go/downspout/internal/guard"
	"github.com/downspout-go/downspout/internal/health"
	"github.com/downspout-go/downspout/internal/spool"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

// MinSize is the smallest spool. It leaves room for several of the largest messages.
const MinSize = 16 * option.MiB

// CheckSize checks the option spool_size.
func CheckSize(size option.Size) error {
	if size < MinSize {
		return option.Errorf("spool_size", "is too small for the largest message; make it at least %s", MinSize)
	}
	return nil
}

// A Source is what fills an Intake. Its methods are called from any goroutine.
type Source interface {
	// Up reports whether the source is receiving, so that an empty spool means that nothing has been sent.
	Up() bool
	// Starved reports whether receiving is short of CPU.
	Starved() bool
	// Dropped says that the spool has had to drop some of the source's messages.
	Dropped()
	// Heard returns when the source was last known to be receiving, in Unix nanoseconds.
	Heard() int64
}

// An Intake is a spool and the goroutines that fill it. It outlives a reload, so it reports to whichever task
// was attached last.
type Intake struct {
	Spool *spool.Spool
	// HeardBefore is when the previous process last heard from the source, in Unix nanoseconds, or zero.
	HeardBefore int64

	source  Source
	writer  *spool.Writer
	task    atomic.Pointer[topology.Task]
	read    atomic.Int64 // how far the Reader has come
	failure atomic.Pointer[error]
	changed chan struct{} // wakes the Reader

	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	dropping, syncing *health.Reporter
	syncFailing       bool
}

// Open returns the intake of the spool in the task's folder.
func Open(task *topology.Task, limit option.Size, source Source) (*Intake, error) {
	opened, err := spool.Open(disk.OS, task.Dir, int64(limit), checkpoint(task.Positions[Key]))
	if err != nil {
		return nil, err
	}
	heard, err := opened.LastHeard()
	if err != nil {
		return nil, err
	}
	in := &Intake{
		Spool:       opened,
		HeardBefore: heard,
		source:      source,
		changed:     make(chan struct{}, 1),
		dropping:    health.For(task.Log, "writing the spool"),
		syncing:     health.For(task.Log, "syncing the spool"),
	}
	in.life, in.end = context.WithCancel(context.Background())
	in.Attach(task, limit)
	in.writer = spool.NewWriter(opened, observer{in})
	return in, nil
}

// Attach makes the intake report to a task, and take that task's limit on the spool.
func (in *Intake) Attach(task *topology.Task, limit option.Size) {
	in.task.Store(task)
	in.Spool.SetLimit(int64(limit))
	in.measure()
}

// Task returns the task that was attached last.
func (in *Intake) Task() *topology.Task { return in.task.Load() }

// Go runs part of the source until the intake closes, which ends ctx. A panic ends the run with an error.
func (in *Intake) Go(receive func(ctx context.Context)) {
	in.running.Go(func() {
		err := guard.Call(func() error {
			receive(in.life)
			return nil
		})
		if err != nil {
			in.Fail(err)
		}
	})
}

// Add hands a batch to the spool's writer, and returns an empty one.
func (in *Intake) Add(batch *spool.Batch) *spool.Batch {
	if batch.Empty() {
		return batch
	}
	return in.writer.Add(batch)
}

// Flush waits until all that was added is in the spool, or has been dropped.
func (in *Intake) Flush() { in.writer.Flush() }

// Release deletes what the spool holds before a position.
func (in *Intake) Release(position int64) error {
	defer in.measure()
	return in.Spool.Release(position)
}

// Wake has the Reader look at the spool and the source again.
func (in *Intake) Wake() {
	select {
	case in.changed <- struct{}{}:
	default:
	}
}

// Fail ends the run that reads the spool, now or later. Nil withdraws the error, since a standby can live to
// see the fault cured.
func (in *Intake) Fail(why error) {
	in.failure.Store(&why)
	in.Wake()
}

func (in *Intake) failed() error {
	if why := in.failure.Load(); why != nil {
		return *why
	}
	return nil
}

// ReportGap logs and counts a span of Unix nanoseconds whose messages are missing.
func (in *Intake) ReportGap(message string, from, to int64, details ...any) {
	task := in.Task()
	length := time.Duration(max(to-from, 0)).Round(time.Millisecond)
	task.Meter("gaps_total").Add(1)
	task.Meter("gap_milliseconds_total").Add(length.Milliseconds())
	details = append(details, "from", time.Unix(0, from).UTC(), "to", time.Unix(0, to).UTC(), "length", length)
	task.Log.Warn(message, details...)
}

// Close stops the source, and leaves all that was received on disk, with the time at which the gap starts.
func (in *Intake) Close() error {
	in.end()
	in.running.Wait()
	in.writer.Close()
	in.syncing.Clear()
	return in.Spool.Close(in.source.Heard())
}

// measure is called by the writer too, since the Reader may be paused while its lag grows.
func (in *Intake) measure() {
	task := in.Task()
	task.Meter("spool_bytes").Store(in.Spool.Size())
	task.Meter("lag_bytes").Store(max(0, in.Spool.End()-in.read.Load()))
}

// An observer turns what the spool's writer does into meters, log lines and the component's condition.
type observer struct{ *Intake }

func (o observer) Wrote() {
	o.measure()
	o.Wake()
}

func (o observer) Dropped(messages int64, cause error, first bool) {
	o.source.Dropped()
	o.dropping.Set(health.Losing, cause.Error())
	task := o.Task()
	task.Meter("spool_dropped_total").Add(messages)
	switch {
	case first && errors.Is(cause, spool.ErrFull):
		task.Log.Error("the spool is full, and new messages are dropped until there is room; " +
			"raise spool_size to ride out longer outages")
	case first:
		task.Log.Error("the spool cannot be written, and new messages are dropped until it can", "error", cause)
	}
}

func (o observer) Resumed(messages int64, from, to time.Time) {
	o.dropping.Clear()
	o.Task().Log.Warn("the spool no longer drops messages", "dropped", messages, "from", from.UTC(), "to", to.UTC())
}

func (o observer) Panicked(err error) { o.Fail(err) }

func (o observer) Restored(err error) {
	task := o.Task()
	if err != nil {
		task.Log.Error("the spool cannot be listed, or was deleted and cannot be written again yet; do not stop Downspout", "error", err)
	} else {
		task.Log.Error("the spool's files were deleted while it ran, and have been written again", "spool", task.Dir)
	}
}

func (o observer) Synced(err error) {
	wasFailing := o.syncFailing
	o.syncFailing = err != nil
	if err == nil {
		o.syncing.Clear()
		return
	}
	o.syncing.Set(health.Losing, err.Error())
	if !wasFailing {
		o.Task().Log.Error("the spool cannot be synced, so a power cut would lose messages; retrying", "error", err)
	}
}
