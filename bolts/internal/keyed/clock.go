package keyed

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// Late is the stream of tuples that came too late to count.
const Late = "late"

// NoTime stands for a time that is missing, or that is too near the limits of a time to add a span to.
const NoTime = math.MinInt64

const maxTime = int64(math.MaxInt64 - 12*maxSpan)

var errNoTime = errors.New("its time is null or centuries away; if another field holds it, name that in time_field, " +
	"or write clock: arrival to go by the wall clock")

// expiryStep is how many records expire in one go. Frames and checkpoints get their turn in between, so
// closing millions of windows at once does not stall the stream.
const expiryStep = 2 * tuple.FrameRows

// Timing is how a bolt uses its clock.
type Timing struct {
	Time
	// Hold is the furthest that a record's due time lies beyond the time of its tuple.
	Hold int64
	// Delay is how far the time of a tuple that the bolt emits may lie before the due time that causes it.
	// Zero means that the bolt holds no tuple back.
	Delay int64
	// Expire deals with a record that is due: it removes the record or postpones it.
	Expire func(Ref, topology.Output)
	// Expiries is how many more calls of Expire than one a single tuple may lead to.
	Expiries int
}

// A Clock expires a table's records, by event time or by arrival. An Executor embeds it to become a
// Ticker, a Watermarker and a Finisher.
type Clock struct {
	// Horizon is the time up to which records are due. By event time it is the watermark less the lateness,
	// and is saved, so that what has closed stays closed when the lateness is raised.
	Horizon int64
	// Remedy, if set, tells the reader of a late tuple's dead letter how to get it counted.
	Remedy string
	// closed has each key group's horizon as it was saved. Groups that come from several workers differ,
	// and Horizon starts at the earliest.
	closed [topology.KeyGroups]int64

	timing     Timing
	task       *topology.Task
	table      *Table
	times      []int64
	disorder   []time.Duration
	rowHorizon int64
	arrived    int64
	future     int64 // the latest time that a row of the current frame may have
	behind     bool  // the last step left records that are due
	owed       int   // the expiries that the tuples since then may lead to
	lateRead   bool
	late       *atomic.Int64
}

// NewClock returns the clock of a task's table.
func NewClock(task *topology.Task, table *Table, timing Timing) *Clock {
	c := &Clock{
		Horizon: Never, rowHorizon: NoTime, timing: timing, task: task, table: table,
		lateRead: len(task.Subscribers[Late]) > 0, late: task.Meter("late_total"),
	}
	for _, group := range table.owned {
		c.closed[group] = NoTime
		if saved := table.Note(group, horizonNote); saved != nil {
			c.closed[group] = int64(binary.LittleEndian.Uint64(saved))
		}
		c.Horizon = min(c.Horizon, c.closed[group])
	}
	if len(table.owned) == 0 {
		c.Horizon = NoTime
	}
	if timing.Clock == ByArrival {
		task.TickEvery(100 * time.Millisecond)
	}
	if limit := c.futureLimit(); limit != Never {
		if count := table.dueAfter(limit + timing.Hold + table.shape.Grain); count > 0 {
			task.Log.Warn("the saved state has records from further in the future than max_future; "+
				"they stay until their time comes, or until `downspout state drop` discards the bolt's state", "records", count)
		}
	}
	return c
}

func (c *Clock) futureLimit() int64 {
	if c.timing.Clock == ByArrival || c.timing.MaxFuture <= 0 {
		return Never
	}
	return time.Now().Add(c.timing.MaxFuture).UnixNano()
}

// IsFuture reports whether a row must be refused, since it would stay in the table until a distant day.
func (c *Clock) IsFuture(time int64) bool { return time > c.future }

// Now returns how far the bolt's time has come, or NoTime.
func (c *Clock) Now() int64 {
	if c.timing.Clock == ByArrival || c.Horizon == NoTime {
		return c.Horizon
	}
	return c.Horizon + int64(max(c.timing.Lateness, 0))
}

// BeginRow comes before each row of the frame that Times was given. What a row's own partition has left behind is closed
// for that row, whether or not a watermark has said so yet. So the same rows are late at any pace.
func (c *Clock) BeginRow(row int) {
	c.rowHorizon = NoTime
	if c.disorder != nil && c.disorder[row] > 0 && c.timing.Clock == ByEvent && c.times[row] != NoTime {
		c.rowHorizon = c.times[row] + int64(c.disorder[row]-max(c.timing.Lateness, 0))
	}
}

// Closed returns the time before which a key's tuples are late.
func (c *Clock) Closed(key Key) int64 { return max(c.Horizon, c.closed[key.group], c.rowHorizon) }

// HasEnded reports whether the input came to an end, which closed everything, and time has not begun again.
func (c *Clock) HasEnded(key Key) bool {
	return c.Closed(key) == NoTime && c.hasHorizon(int(key.group))
}

func (c *Clock) hasHorizon(group int) bool { return c.table.Note(group, horizonNote) != nil }

// Times returns the time of each row, valid until the next call. No two rows arrive at the same time.
func (c *Clock) Times(in *tuple.Frame, out topology.Output) []int64 {
	c.disorder = out.Disorder()
	c.table.sweep(expiryStep)
	if c.behind {
		c.owed += in.Len() * (1 + c.timing.Expiries)
	}
	c.future = c.futureLimit()
	c.times = c.times[:0]
	column := in.Named(c.timing.field())
	switch {
	case c.timing.Clock == ByArrival:
		c.arrived = max(c.arrived, c.Horizon, time.Now().UnixNano())
		for range in.Len() {
			c.times = append(c.times, c.arrived)
			c.arrived++
		}
	case column == nil || column.Type() != tuple.Time:
		for range in.Len() {
			c.times = append(c.times, NoTime)
		}
	default:
		for row, t := range column.Ints() {
			if column.IsNull(row) || t > maxTime || t < -maxTime {
				t = NoTime
			}
			c.times = append(c.times, t)
		}
	}
	return c.times
}

// Refuse deals with a row that has no time, is in the future or is late. It reports whether the row is for
// the late stream; if not, it has made a dead letter of it.
func (c *Clock) Refuse(in *tuple.Frame, row int, out topology.Output) bool {
	var reason error
	switch t := c.times[row]; {
	case t == NoTime:
		reason = errNoTime
	case c.IsFuture(t):
		reason = fmt.Errorf("its time is too far in the future: %s; mend the clock or the zone of its source, or raise max_future", spell(t))
	case c.lateRead:
		c.late.Add(1)
		return true
	default:
		c.late.Add(1)
		remedy := cmp.Or(c.Remedy, "a replay cannot match it any more")
		reason = fmt.Errorf("it is late: its time is %s, and all before %s is closed; %s. For those to come, raise lateness, or read the stream %s.%s",
			spell(t), spell(max(c.Horizon, c.rowHorizon)), remedy, c.task.Component, Late)
	}
	out.Reject(in.Tuple(row), reason)
	return false
}

func spell(t int64) string { return time.Unix(0, t).UTC().Format(time.RFC3339Nano) }

// Watermark implements topology.Watermarker.
func (c *Clock) Watermark(_ context.Context, mark time.Time, out topology.Output) (time.Time, error) {
	if horizon := mark.UnixNano() - int64(max(c.timing.Lateness, 0)); c.timing.Clock == ByEvent && horizon > c.Horizon {
		c.setHorizon(horizon)
	}
	c.step(out)
	if c.timing.Delay == 0 {
		return mark, nil
	}
	return time.Unix(0, min(c.Horizon, c.table.nextDue())).Add(-time.Duration(c.timing.Delay + c.table.shape.Grain)), nil
}

// Tick implements topology.Ticker.
func (c *Clock) Tick(_ context.Context, _ time.Time, out topology.Output) error {
	c.step(out)
	return nil
}

func (c *Clock) step(out topology.Output) {
	if c.timing.Clock == ByArrival {
		c.Horizon = max(c.Horizon, time.Now().UnixNano())
	}
	// Expiry that is behind takes larger steps while tuples keep coming, or a backlog would outrun it.
	c.behind = !c.table.expire(c.Horizon, 2*expiryStep+c.owed, func(r Ref) { c.timing.Expire(r, out) })
	c.owed = 0
	if c.behind {
		c.task.Wake()
	} else {
		c.table.trim()
	}
}

// Finish implements topology.Finisher. Input that is loaded afterwards starts afresh.
func (c *Clock) Finish(_ context.Context, out topology.Output) error {
	c.table.ExpireAll(func(r Ref) { c.timing.Expire(r, out) })
	for group := range c.closed {
		c.closed[group] = NoTime
	}
	if slices.ContainsFunc(c.table.owned, c.hasHorizon) {
		c.setHorizon(NoTime)
	}
	c.Horizon = NoTime
	return nil
}

func (c *Clock) setHorizon(horizon int64) {
	c.Horizon = horizon
	note := binary.LittleEndian.AppendUint64(nil, uint64(horizon))
	for _, group := range c.table.owned {
		if horizon >= c.closed[group] {
			c.table.SetNote(group, horizonNote, note)
		}
	}
}
