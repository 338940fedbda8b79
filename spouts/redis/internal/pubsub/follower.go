package pubsub

import (
	"cmp"
	"context"
	"encoding/binary"
	"sync/atomic"

	"github.com/downspout-go/downspout/internal/spool"
	"github.com/downspout-go/downspout/spouts/internal/spooled"
	"github.com/downspout-go/downspout/topology"
)

const takeoverGap = "gap in the takeover: this copy's spool lacks the place where another stopped, " +
	"so any messages in between are skipped"

// A follower is the spooled.Guide of a copy with shared state. It keeps track of the place, and when the
// checkpoint was taken of another copy's spool, it first skips to that place in this one.
//
// If this spool lacks the place, reading starts at the first marker that is sure to lie after it. From the
// same server, that is any later marker: a place names the last one that its spool had, and has no break
// since. Otherwise it is one published after this copy was given the worker.
type follower struct {
	task    *topology.Task
	intake  *intake
	at      bookmark
	reached atomic.Int64 // the last position of this spool that was given to a checkpoint

	seeking  bool
	goal     bookmark
	needsNew bool  // the spool may hold no marker that will do
	barrier  int64 // that marker, once it is published
}

func (f *follower) Start() int64 {
	in := f.intake
	saved := parseBookmark(f.task.Positions[spooled.Key])
	start, warning := in.Spool.Resume(spool.Checkpoint{})
	switch {
	case saved.ID == "":
		if start < in.opened {
			f.task.Log.Warn(warning, "spool", f.task.Dir)
		}
	case saved.isOf(in.Spool):
		f.at = saved
		start = max(start, saved.Position)
	default:
		f.seeking = true
		f.goal = saved
		f.needsNew = saved.marker == 0
	}
	f.at.ID = in.Spool.ID()
	in.beacon.reading.Store(true)
	in.assess()
	return start
}

// Prepare publishes the marker that seeking waits for, if there is one.
func (f *follower) Prepare(ctx context.Context) (err error) {
	if f.seeking && f.needsNew && f.barrier == 0 {
		f.barrier, err = f.intake.beacon.mark(ctx)
	}
	return err
}

func (f *follower) Skips(record *spool.Record) bool {
	if record == nil { // A quiet channel would bring no further marker.
		f.needsNew = true
		return false
	}
	f.at.pass(record)
	f.at.time = cmp.Or(record.Time, f.at.time)
	if !f.seeking {
		if record.Kind == spool.Break && len(record.Payload) == 8 {
			f.intake.ReportGap(subscriptionGap, int64(binary.LittleEndian.Uint64(record.Payload)), record.Time)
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
		f.intake.ReportGap(takeoverGap, from, record.Time)
	default:
		f.needsNew = true
	}
	return true
}

func (f *follower) Save(position int64) (topology.Position, bool) {
	if f.seeking {
		return topology.Position{}, false
	}
	f.at.Position = position
	f.reached.Store(position)
	return f.at.position(), true
}

// Delivered keeps the last marker, since the worker may move on and come back before the next. But a spool
// that gets no markers must not fill up.
func (f *follower) Delivered(saved topology.Position) int64 {
	in, delivered := f.intake, parseBookmark(saved)
	in.beacon.delivered(delivered.place)
	position := in.beacon.before(delivered.marker)
	if delivered.ID == in.Spool.ID() {
		position = max(position, min(delivered.Position, f.reached.Load())-in.Spool.Limit()/8)
	}
	return position
}

func (f *follower) Close() {
	f.intake.beacon.reading.Store(false)
	f.intake.assess()
}
