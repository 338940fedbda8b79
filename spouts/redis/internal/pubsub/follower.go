package pubsub

import (
	"cmp"
	"context"
	"encoding/binary"
	"maps"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/internal/spool"
	"github.com/downspout-go/downspout/spouts/internal/spooled"
	"github.com/downspout-go/downspout/topology"
)

const takeoverGap = "gap in the takeover: this copy's spool lacks the place where another stopped, " +
	"so any messages in between are skipped"

// A follower is the spooled.Guide of a copy with shared state. It keeps track of the place, and when the
// checkpoint was taken of another copy's spool, it first skips to that place in this one.
//
// Where this spool lacks messages, at that place or at a later break, the follower borrows them from another copy.
// If none has them, reading goes on at the first marker that is sure to lie after the place. From the same server,
// that is any later marker: a place names the last one that its spool had, and has no break since. Otherwise it is
// one published after this copy was given the worker.
type follower struct {
	task    *topology.Task
	intake  *intake
	at      bookmark
	tally   tally        // at's
	reached atomic.Int64 // the last position of this spool that was given to a checkpoint

	seeking  bool
	goal     bookmark
	twin     place // the goal as this copy counts, if its topics differ
	needsNew bool  // the spool may hold no marker that will do
	barrier  int64 // that marker, once it is published

	loan       *loan // the one being read, if any
	askedUntil int64 // the marker of the last loan
	borrowed   bool  // goal is where a loan has come to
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
		f.tally = parseTally(saved.tally)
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

func (f *follower) Next(ctx context.Context, cursor *spool.Cursor) (record *spool.Record, counted bool, err error) {
	if f.loan != nil {
		if record, err := f.borrow(ctx); record != nil || err != nil {
			return record, false, err
		}
	}
	record, err = cursor.Next()
	if record == nil { // A quiet channel would bring no further marker.
		f.needsNew = true
		return nil, false, err
	}
	from, until, known := f.holeAt(record)
	if !known || !f.findTwin(record) {
		cursor.Rewind(record.Position)
		return nil, false, outage.Sleep(ctx, askEvery/10)
	}
	if until.marker > max(from.marker, f.askedUntil) && until.route == from.route && from.marker != 0 {
		f.askedUntil = until.marker
		f.loan = &loan{intake: f.intake, at: from, until: until.marker}
		cursor.Rewind(record.Position) // The record comes again after the loan.
		return nil, false, nil
	}
	return record, f.skips(record, cursor.Position()), nil
}

// findTwin sets the twin, if a record is the goal's marker as heard with other topics. It returns false while the spool
// lacks the records for that.
func (f *follower) findTwin(record *spool.Record) (known bool) {
	if !f.seeking || record.Kind != spool.Marker {
		return true
	}
	own := placeOf(record)
	if own.marker != f.goal.marker || own.server != f.goal.server || own.topics == f.goal.topics {
		return true
	}
	counts := parseTally(f.goal.tally)
	if counts == nil {
		return true
	}
	ahead := f.intake.Spool.Cursor(record.Position)
	defer ahead.Close()
	var err error
	f.twin, known = counts.locate(func() (next *spool.Record) {
		next, err = ahead.Next()
		return next
	})
	f.needsNew = f.needsNew || !known
	return known || err != nil
}

// holeAt returns what this spool lacks before a record, if anything: the messages from a bookmark until a marker.
// That is not known while the marker that ends a break is still to come.
func (f *follower) holeAt(record *spool.Record) (from bookmark, until place, known bool) {
	switch {
	case f.seeking && record.Kind == spool.Marker:
		return f.goal, placeOf(record), true
	case f.seeking || !isBreak(record) || f.at.marker == 0:
		return bookmark{}, place{}, true
	}
	ahead := f.intake.Spool.Cursor(record.Position)
	defer ahead.Close()
	var heldUp time.Time // when the first message that waits for the marker arrived
	for {
		next, err := ahead.Next()
		switch {
		case next == nil:
			overdue := !heldUp.IsZero() && time.Since(heldUp) > f.intake.client.Timeout()
			return bookmark{}, place{}, overdue || err != nil
		case next.Kind == spool.Marker:
			return f.at, placeOf(next), true
		case !isBreak(next) && heldUp.IsZero():
			heldUp = time.Unix(0, next.Time)
		}
	}
}

// borrow returns the loan's next record, or nil at its end. The follower then seeks the place where the loan ended.
func (f *follower) borrow(ctx context.Context) (*spool.Record, error) {
	record, err := f.loan.next(ctx)
	if record != nil {
		f.seeking, f.borrowed = true, true
		f.goal = f.loan.at
		f.twin = place{}
	} else if err == nil {
		if f.loan.messages > 0 {
			f.task.Log.Info("took messages that this copy's spool lacks from another copy's", "messages", f.loan.messages)
		}
		f.loan.close()
		f.loan = nil
	}
	return record, err
}

// skips moves past a record that ends at a position, and reports whether it lies before the goal.
func (f *follower) skips(record *spool.Record, end int64) bool {
	f.at.advance(record, end)
	f.tally = f.tally.pass(record)
	if !f.seeking {
		if record.Kind == spool.Break && len(record.Payload) == 8 {
			f.intake.ReportGap(subscriptionGap, int64(binary.LittleEndian.Uint64(record.Payload)), record.Time)
		}
		return false
	}
	switch {
	case f.at.is(cmp.Or(f.twin, f.goal.place)):
		f.seeking = false
		if f.tally != nil { // A copy that takes over next may have the channels that this one lacks.
			maps.Copy(f.tally, parseTally(f.goal.tally))
		}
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
		return f.goal.position(), f.borrowed
	}
	f.at.Position = position
	if f.tally != nil {
		f.at.tally = f.tally.String()
	}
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
	if f.loan != nil {
		f.loan.close()
	}
	f.intake.beacon.reading.Store(false)
	f.intake.assess()
}
