package redis

import (
	"context"
	"fmt"
	"math"

	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/internal/spool"
	"github.com/downspout-go/downspout/topology"
)

// spoolKey names PubSub's one partition, and its position.
const spoolKey = "spool"

func savedCheckpoint(task *topology.Task) spool.Checkpoint {
	return parseBookmark(task.Positions[spoolKey]).Checkpoint
}

// A spoolReader is PubSub's Reader. It emits what the intake has put in the spool.
type spoolReader struct {
	task   *topology.Task
	intake *intake
	cursor *spool.Cursor
	end    int64
	// follower is nil without shared state.
	follower *follower
}

func (in *intake) newReader(task *topology.Task) *spoolReader {
	r := &spoolReader{task: task, intake: in, end: math.MaxInt64}
	position, warning := in.spool.Resume(savedCheckpoint(task))
	if task.Shared {
		r.follower, position = newFollower(in, task)
	} else if warning != "" {
		task.Log.Warn(warning, "spool", task.Dir)
	}
	r.cursor = in.spool.Cursor(position)
	in.read.Store(position)
	if task.Drain {
		r.end = in.spool.End()
	}
	task.SetLag(spoolKey, topology.Behind)
	in.subscribe()
	return r
}

func (r *spoolReader) Next(ctx context.Context, out topology.SpoutOutput) error {
	if r.follower != nil && r.intake.refused() == nil && r.intake.stopping.Err() == nil {
		if err := r.follower.prepare(ctx); err != nil && r.cursor.Position() >= r.intake.spool.End() {
			return topology.Temporary(err)
		}
	}
	if err := r.await(ctx); err != nil {
		return err
	}
	if r.intake.stopping.Err() == nil && r.task.Ahead(spoolKey) {
		return outage.Sleep(ctx, aheadPause)
	}
	r.intake.yield()
	err := r.emit(out)
	if r.follower != nil {
		r.follower.save(out, r.cursor.Position())
	} else {
		out.SetPosition(spoolKey, topology.Position{Offset: r.cursor.Position(), Note: r.intake.spool.ID()})
	}
	if r.report(); err != nil {
		return topology.Temporary(fmt.Errorf("read the spool: %w", err))
	}
	return nil
}

// await returns nil once there is something to read.
func (r *spoolReader) await(ctx context.Context) error {
	for {
		switch refusal := r.intake.refused(); {
		case refusal != nil:
			return refusal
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

func (r *spoolReader) report() {
	backlog, lag := r.intake.spool.End()-r.cursor.Position(), topology.Behind
	if backlog == 0 && r.intake.up() && (r.follower == nil || !r.follower.seeking) {
		lag = topology.CaughtUp
	}
	r.task.SetLag(spoolKey, lag)
	r.intake.read.Store(r.cursor.Position())
	r.intake.measure()
}

// maxSkip is how many bytes one call of Next passes over.
const maxSkip = 64 << 20

func (r *spoolReader) emit(out topology.SpoutOutput) error {
	rows := newRows(out, spoolKey)
	for from := r.cursor.Position(); !rows.full() && r.cursor.Position() < r.end; {
		record, err := r.cursor.Next()
		if record == nil {
			if r.follower != nil {
				r.follower.ranOut()
			}
			return err
		}
		if r.follower != nil && r.follower.skips(record) {
			if r.cursor.Position()-from > maxSkip {
				break
			}
			continue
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

func (r *spoolReader) Stop() { r.intake.stop() }

func (r *spoolReader) Commit(_ context.Context, positions map[string]topology.Position) error {
	defer r.intake.measure()
	switch delivered := parseBookmark(positions[spoolKey]); {
	case r.follower != nil:
		return r.intake.spool.Release(r.follower.commit(delivered))
	case delivered.ID == r.intake.spool.ID():
		return r.intake.spool.Release(delivered.Position)
	}
	return nil
}

func (r *spoolReader) Close() error {
	if r.follower != nil {
		r.intake.beacon.reading.Store(false)
	}
	r.cursor.Close()
	return nil
}
