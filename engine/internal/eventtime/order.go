package eventtime

import (
	"time"

	"github.com/downspout-go/downspout/tuple"
)

// Whether a row is late must not depend on when a wave happens to pass. So the component that gives a row its time also
// notes how far its partition had come before it, and the row carries that down to the bolts that act on time.

// An Order travels with a frame, and says where its rows stand in their partition. The zero Order knows nothing.
type Order struct {
	// Number is that of the spout's frame that the rows come from. Later frames have higher ones.
	Number int64
	// Disorder has, for each row, how far its partition's time was past the row's own. It is nil if no row was behind.
	Disorder []time.Duration
}

// Select returns the Order of a frame that is made of the listed rows.
func (o Order) Select(rows []int32) Order {
	selected := Order{Number: o.Number}
	if o.Disorder == nil {
		return selected
	}
	selected.Disorder = make([]time.Duration, len(rows))
	for i, row := range rows {
		if row != tuple.NoParent {
			selected.Disorder[i] = o.Disorder[row]
		}
	}
	return selected
}

// A place is a message's position in its partition.
type place struct {
	number int64
	row    int32
}

func (p place) before(other place) bool {
	return p.number < other.number || p.number == other.number && p.row < other.row
}

// NextOrder returns the Order of a spout's next frame. Frames have none if their partition has no one sequence: when
// tasks read it side by side, or it is divided among streams.
func (t *Task) NextOrder(partition string) Order {
	c := t.clock
	if !c.matters || len(c.component.Outputs) > 1 || partition == "" && c.component.Tasks > 1 {
		return Order{}
	}
	return Order{Number: c.clocks.frames.Add(1)}
}

// KeepsOrder reports whether the component's tasks must send frames on in the order in which they were given them.
// Below a bolt that acts on time, rows leave in no order of their partition's.
func (c *Clock) KeepsOrder() bool { return c.matters && !c.Acts && !c.isBelowActor }

// Derive returns the Order of a bolt's frame, whose parents are still rows of in, or NoParent. It also finds out whether
// the bolt changes times. In is nil for a frame that is made on a tick. Holds says that the bolt has held tuples, so a
// row may have the time of another tuple than its parent.
func (t *Task) Derive(out, in *tuple.Frame, order Order, holds bool) Order {
	c := t.clock
	if !c.matters {
		return Order{}
	}
	times := TimeColumn(out, c.component.TimeField())
	if times == nil || in == nil {
		return Order{Number: order.Number}
	}
	given := TimeColumn(in, c.component.InputTimeField())
	if given == nil {
		return Order{Number: order.Number}
	}
	shift, changed := compareTimes(times, given, out.Parents())
	mixes := holds || c.Acts
	switch {
	case !mixes:
		c.noteShift(shift, changed)
	case changed || len(c.component.Inputs) > 1:
		return Order{Number: order.Number}
	}
	return order.Select(out.Parents())
}

// compareTimes returns the least that was added to a parent's time, or EndOfTime, and whether any time differs.
func compareTimes(made, given *tuple.Column, parents []int32) (shift int64, changed bool) {
	shift = EndOfTime
	givenTimes := given.Ints()
	for row, at := range made.Ints() {
		parent := parents[row]
		if parent == tuple.NoParent || at <= 0 { // A null is 0.
			continue
		}
		was := givenTimes[parent]
		changed = changed || at != was
		if was > 0 {
			shift = min(shift, at-was)
		}
	}
	return shift, changed
}

// noteShift makes the component follow the times that it emits, from the first that it changes.
func (c *Clock) noteShift(shift int64, changed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changesTime = c.changesTime || changed
	if shift == EndOfTime {
		return
	}
	if !c.shiftIsCurrent || shift < c.shift {
		c.shift = shift
	}
	c.shiftIsCurrent = true
}
