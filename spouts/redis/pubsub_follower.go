package redis

import (
	"context"
	"encoding/binary"

	"github.com/downspout-go/downspout/internal/spool"
	"github.com/downspout-go/downspout/topology"
)

// A follower is what shared state adds to a spool's reader. It keeps track of the place, and when the
// checkpoint was taken of another copy's spool, it first skips to that place in this one.
//
// If this spool lacks the place, reading starts at the first marker that is sure to lie after it. From the
// same server, that is any later marker: a place names the last one that its spool had, and has no break
// since. Otherwise it is one published after this copy was given the worker.
type follower struct {
	task   *topology.Task
	intake *intake
	at     bookmark

	seeking  bool
	goal     bookmark
	needsNew bool  // the spool may hold no marker that will do
	barrier  int64 // that marker, once it is published
}

// newFollower also returns the position to read from.
func newFollower(in *intake, task *topology.Task) (*follower, int64) {
	saved := parseBookmark(task.Positions[spoolKey])
	f := &follower{task: task, intake: in}
	start, warning := in.spool.Resume(spool.Checkpoint{})
	switch saved.ID {
	case "":
		if start < in.opened {
			task.Log.Warn(warning, "spool", task.Dir)
		}
	case in.spool.ID():
		// The spool was opened without the checkpoint, so after a power cut it may use its positions again.
		if saved.Position = min(saved.Position, in.reached.Load()); saved.Position < start {
			task.Log.Warn("the spool starts after the checkpoint; the messages in between are lost with their files", "spool", task.Dir)
			saved.place = place{}
		}
		f.at, start = saved, max(start, saved.Position)
	default:
		f.seeking, f.goal, f.needsNew = true, saved, saved.marker == 0
	}
	f.at.ID = in.spool.ID()
	in.beacon.reading.Store(true)
	return f, start
}

// prepare publishes the marker that seeking waits for, if there is one.
func (f *follower) prepare(ctx context.Context) (err error) {
	if f.seeking && f.needsNew && f.barrier == 0 {
		f.barrier, err = f.intake.beacon.mark(ctx)
	}
	return err
}

// ranOut says that all of the spool has been read. A quiet channel would bring no further marker.
func (f *follower) ranOut() { f.needsNew = true }

// skips moves past a record, and reports whether it lies before the checkpoint.
func (f *follower) skips(record *spool.Record) bool {
	f.at.pass(record)
	f.at.time = max(f.at.time, record.Time)
	if !f.seeking {
		if record.Kind == spool.Break && len(record.Payload) == 8 {
			f.intake.reportGap(subscriptionGap, int64(binary.LittleEndian.Uint64(record.Payload)), record.Time)
		}
		return false
	}
	switch {
	case f.at.is(f.goal.place):
		f.seeking = false
		f.task.Log.Info("going on from where another copy stopped, without a gap")
	case record.Kind != spool.Marker || f.at.marker <= f.goal.marker:
	case f.at.server == f.goal.server || f.barrier != 0 && f.at.marker >= f.barrier:
		f.seeking = false
		from := f.goal.time
		if from == 0 { // A single process's checkpoint has no time.
			from = f.intake.began.UnixNano()
		}
		f.intake.reportGap("gap in the takeover: this copy's spool lacks the place where another stopped, so any messages in between are skipped", from, record.Time)
	default:
		f.needsNew = true
	}
	return true
}

// save sets the position, unless it is still another copy's.
func (f *follower) save(out topology.SpoutOutput, position int64) {
	if !f.seeking {
		f.at.Position = position
		f.intake.reached.Store(max(f.intake.reached.Load(), position))
		out.SetPosition(spoolKey, f.at.position())
	}
}

// commit returns how much of the spool can go. The last marker stays, since the worker may move on and come
// back before the next; but a spool that gets no markers must not fill up.
func (f *follower) commit(delivered bookmark) int64 {
	f.intake.beacon.delivered(delivered.place)
	position := f.intake.beacon.before(delivered.marker)
	if delivered.ID == f.intake.spool.ID() {
		position = max(position, min(delivered.Position, f.intake.reached.Load())-f.intake.spool.Limit()/8)
	}
	return position
}
