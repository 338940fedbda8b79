package join

import (
	"github.com/downspout-go/downspout/bolts/internal/keyed"
	"github.com/downspout-go/downspout/topology"
)

// An interval pairs tuples that are within a bound of a left one, as soon as every side has one.
//
// Each tuple is a record, with the part that a keyed.Reach gives it. It is due at its time plus its side's
// hold, when nothing that it could be paired with can come any more. With three or more sides, a right
// tuple must outlast any left one that it is near.
type interval struct {
	*executor
	reach keyed.Reach
	holds []int64

	// The results being made: by side, the records to choose from, and the tuple that is not a record yet.
	options [][]keyed.Ref
	lefts   []keyed.Ref
	fresh   []byte
}

// fresh stands for interval.fresh among the options.
const fresh keyed.Ref = 0

func newInterval(e *executor, grain int64) *interval {
	sides := len(e.plan.sides)
	w := &interval{executor: e, reach: keyed.NewReach(e.Within, sides), options: make([][]keyed.Ref, sides)}
	for side := range sides {
		if w.holds = append(w.holds, int64(e.Within)+1); side > 0 && sides > 2 {
			w.holds[side] += int64(e.Within) + grain
		}
	}
	return w
}

func (w *interval) place(keys []keyed.Key, times []int64, side int) { w.reach.Place(keys, times, side) }

func (w *interval) isLate(key keyed.Key, _ int, time int64) bool {
	return time == keyed.NoTime || time < w.Closed(key)
}

func (w *interval) add(key keyed.Key, side int, time int64, value []byte, out topology.Output) {
	w.fresh, w.options[side] = value, append(w.options[side][:0], fresh)
	if side == 0 {
		if w.gather(key, time, side) {
			w.emitAll(out)
		}
	} else {
		w.lefts = w.near(w.lefts[:0], key, 0, time, w.Match == once && len(w.options) == 2)
		for _, left := range w.lefts {
			w.options[0] = append(w.options[0][:0], left)
			if w.gather(key, w.table.Due(left)-w.holds[0], side) {
				if w.emitAll(out); w.Match == once {
					break
				}
			}
		}
	}
	if w.Match != once || value[matchedAt] == 0 {
		w.table.Add(key, time+w.holds[side], value)
	}
}

func (w *interval) near(found []keyed.Ref, key keyed.Key, side int, time int64, justOne bool) []keyed.Ref {
	for r := range w.reach.Near(w.table, key, side, time+w.holds[side], time) {
		if found = append(found, r); justOne {
			break
		}
	}
	return found
}

// gather finds the options for a left tuple of some time on each right side but one, and reports whether
// all of them have any.
func (w *interval) gather(key keyed.Key, time int64, except int) (complete bool) {
	complete = true
	for side := 1; side < len(w.options); side++ {
		if side != except {
			w.options[side] = w.near(w.options[side][:0], key, side, time, w.Match == once)
			complete = complete && len(w.options[side]) > 0
		}
	}
	return complete
}

// emitAll emits every combination of the options, and notes that they have been matched.
func (w *interval) emitAll(out topology.Output) {
	w.combine(0, out)
	for _, options := range w.options {
		for _, r := range options {
			switch {
			case r == fresh:
				w.fresh[matchedAt] = 1
			case w.Match == once:
				w.table.Remove(r)
			case w.table.Value(r)[matchedAt] == 0:
				w.table.Update(r)[matchedAt] = 1
			}
		}
	}
}

func (w *interval) combine(side int, out topology.Output) {
	if side == len(w.options) {
		w.emit(w.joined, 0, out)
		return
	}
	if len(w.options[side]) == 0 {
		w.omit(side)
		w.combine(side+1, out)
	}
	for _, r := range w.options[side] {
		if r == fresh {
			w.choose(w.fresh)
		} else {
			w.choose(w.table.Value(r))
		}
		w.combine(side+1, out)
	}
}

func (w *interval) expire(r keyed.Ref, out topology.Output) {
	switch value := w.table.Value(r); {
	case value[matchedAt] != 0:
	case sideOf(value) == 0 && len(w.options) > 2 && w.Kind != inner:
		// Some of the sides may have matches for it.
		w.unmatched.Add(1)
		w.fresh, w.options[0] = value, append(w.options[0][:0], fresh)
		w.gather(w.table.KeyOf(r), w.table.Due(r)-w.holds[0], 0)
		w.emitAll(out)
	default:
		w.emitUnmatched(value, out)
	}
	w.table.Remove(r)
}
