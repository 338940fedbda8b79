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
	m := &interval{executor: e, reach: keyed.NewReach(e.Within, sides), options: make([][]keyed.Ref, sides)}
	for side := range sides {
		if m.holds = append(m.holds, int64(e.Within)+1); side > 0 && sides > 2 {
			m.holds[side] += int64(e.Within) + grain
		}
	}
	return m
}

func (m *interval) place(keys []keyed.Key, times []int64, side int) {
	m.reach.Place(m.table, keys, times, side)
}

func (m *interval) isLate(key keyed.Key, _ int, time int64) bool {
	return time == keyed.NoTime || time < m.Closed(key)
}

func (m *interval) add(key keyed.Key, side int, time int64, value []byte, out topology.Output) {
	m.fresh, m.options[side] = value, append(m.options[side][:0], fresh)
	if side == 0 {
		if m.gather(key, time, side) {
			m.emitAll(out)
		}
	} else {
		m.lefts = m.near(m.lefts[:0], key, 0, time, m.Match == once && len(m.options) == 2)
		for _, left := range m.lefts {
			m.options[0] = append(m.options[0][:0], left)
			if m.gather(key, m.table.Due(left)-m.holds[0], side) {
				if m.emitAll(out); m.Match == once {
					break
				}
			}
		}
	}
	if m.Match != once || value[matchedAt] == 0 {
		m.table.Add(key, time+m.holds[side], value)
	}
}

func (m *interval) near(found []keyed.Ref, key keyed.Key, side int, time int64, justOne bool) []keyed.Ref {
	for r := range m.reach.Near(m.table, key, side, time+m.holds[side], time) {
		if found = append(found, r); justOne {
			break
		}
	}
	return found
}

// gather finds the options for a left tuple of some time on each right side but one, and reports whether
// all of them have any.
func (m *interval) gather(key keyed.Key, time int64, except int) (complete bool) {
	complete = true
	for side := 1; side < len(m.options); side++ {
		if side != except {
			m.options[side] = m.near(m.options[side][:0], key, side, time, m.Match == once)
			complete = complete && len(m.options[side]) > 0
		}
	}
	return complete
}

// emitAll emits every combination of the options, and notes that they have been matched.
func (m *interval) emitAll(out topology.Output) {
	m.combine(0, out)
	for _, options := range m.options {
		for _, r := range options {
			switch {
			case r == fresh:
				m.fresh[matchedAt] = 1
			case m.Match == once:
				m.table.Remove(r)
			case m.table.Value(r)[matchedAt] == 0:
				m.table.Update(r)[matchedAt] = 1
			}
		}
	}
}

func (m *interval) combine(side int, out topology.Output) {
	if side == len(m.options) {
		m.emit(m.joined, 0, out)
		return
	}
	if len(m.options[side]) == 0 {
		m.omit(side)
		m.combine(side+1, out)
	}
	for _, r := range m.options[side] {
		if r == fresh {
			m.choose(m.fresh)
		} else {
			m.choose(m.table.Value(r))
		}
		m.combine(side+1, out)
	}
}

func (m *interval) expire(r keyed.Ref, out topology.Output) {
	switch value := m.table.Value(r); {
	case value[matchedAt] != 0:
	case sideOf(value) == 0 && len(m.options) > 2 && m.Kind != inner:
		// Some of the sides may have matches for it.
		m.unmatched.Add(1)
		m.fresh, m.options[0] = value, append(m.options[0][:0], fresh)
		m.gather(m.table.KeyOf(r), m.table.Due(r)-m.holds[0], 0)
		m.emitAll(out)
	default:
		m.emitUnmatched(value, out)
	}
	m.table.Remove(r)
}
