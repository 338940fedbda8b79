package redis

import (
	"context"
	"fmt"
	"math"

	"github.com/downspout-go/downspout/internal/spool"
	"github.com/downspout-go/downspout/topology"
)

// spoolKey names PubSub's one partition, and its position.
const spoolKey = "spool"

func savedCheckpoint(task *topology.Task) spool.Checkpoint {
	position := task.Positions[spoolKey]
	return spool.Checkpoint{ID: position.Note, Position: position.Offset}
}

// spooled is PubSub's Reader. It emits what the intake has put in the spool.
type spooled struct {
	task   *topology.Task
	intake *intake
	cursor *spool.Cursor
	end    int64
}

func (in *intake) newReader(task *topology.Task) *spooled {
	in.current.Store(task)
	in.measure()
	position, warning := in.spool.Resume(savedCheckpoint(task))
	if warning != "" {
		task.Log.Warn(warning, "spool", task.Dir)
	}
	r := &spooled{task: task, intake: in, cursor: in.spool.Cursor(position), end: math.MaxInt64}
	if task.Drain {
		r.end = in.spool.End()
	}
	task.SetLag(spoolKey, topology.Behind)
	in.subscribe()
	return r
}

func (r *spooled) Next(ctx context.Context, out topology.SpoutOutput) error {
	if err := r.await(ctx); err != nil {
		return err
	}
	if r.intake.stopping.Err() == nil && r.task.Ahead(spoolKey) {
		return sleep(ctx, aheadPause)
	}
	r.intake.yield()
	err := r.emit(out)
	out.SetPosition(spoolKey, topology.Position{Offset: r.cursor.Position(), Note: r.intake.spool.ID()})
	if r.report(); err != nil {
		return topology.Temporary(fmt.Errorf("read the spool: %w", err))
	}
	return nil
}

// await returns nil once there is something to read.
func (r *spooled) await(ctx context.Context) error {
	for {
		refusal := r.intake.refusal.Load()
		switch {
		case refusal != nil:
			return *refusal
		case r.cursor.Position() >= r.end:
			return topology.ErrDrained
		case r.cursor.Position() < r.intake.spool.End():
			return nil
		}
		r.report()
		select {
		case <-r.intake.changed:
		case <-r.intake.stopped:
			r.end = min(r.end, r.intake.spool.End())
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (r *spooled) report() {
	backlog, lag := r.intake.spool.End()-r.cursor.Position(), topology.Behind
	if backlog == 0 && r.intake.up() {
		lag = topology.CaughtUp
	}
	r.task.SetLag(spoolKey, lag)
	r.task.Meter("lag_bytes").Store(backlog)
}

func (r *spooled) emit(out topology.SpoutOutput) error {
	rows := newRows(out, spoolKey)
	for !rows.full() && r.cursor.Position() < r.end {
		record, err := r.cursor.Next()
		if record == nil {
			return err
		}
		switch record.Kind {
		case spool.Message:
			rows.add(record.Payload, record.Position, record.Channel, record.Time)
		case spool.Oversize:
			out.Reject(record.Payload, record.Position, errOversize)
			rows.bytes += len(record.Payload)
		case spool.Damage:
			size := r.cursor.Position() - record.Position
			r.task.Meter("spool_damaged_bytes_total").Add(size)
			r.task.Log.Error("part of the spool is damaged, or was cut short by a crash; its messages are skipped",
				"spool", r.task.Dir, "position", record.Position, "bytes", size)
		}
	}
	return nil
}

func (r *spooled) Stop() { r.intake.stop() }

func (r *spooled) Commit(_ context.Context, positions map[string]topology.Position) error {
	position := positions[spoolKey]
	if position.Note != r.intake.spool.ID() {
		return nil
	}
	defer r.intake.measure()
	return r.intake.spool.Release(position.Offset)
}

func (r *spooled) Close() error {
	r.cursor.Close()
	return nil
}
