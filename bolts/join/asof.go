package join

import (
	"encoding/binary"
	"time"

	"github.com/downspout-go/downspout/bolts/internal/keyed"
	"github.com/downspout-go/downspout/topology"
)

// An asOf pairs each left tuple with the newest value of its key on each right side. By event time, the
// tuple waits until the values up to its time have all come.
//
// A right tuple's record has its time, an int64, after its last cell. Records have these parts:
//
//	2×side     the value in force; due just after its time plus within, or never
//	2×side+1   newer values, which tuples that wait may yet precede; due two grains after their time
//	-1-time/2  a left tuple, which is never looked up; due just after its time
type asOf struct{ *executor }

const asOfGrain = int64(100 * time.Millisecond)

func (m *asOf) place(keys []keyed.Key, _ []int64, side int) {
	for i := range keys {
		keys[i].Part = 2 * int64(max(side, 1))
	}
}

// isLate lets any value in: an old one is still the newest of its key, unless there is a newer.
func (m *asOf) isLate(key keyed.Key, side int, time int64) bool {
	return side == 0 && (time == keyed.NoTime || time < m.Closed(key))
}

func (m *asOf) add(key keyed.Key, side int, time int64, value []byte, out topology.Output) {
	byArrival := m.time.Clock == keyed.ByArrival
	switch {
	case side == 0 && byArrival:
		m.match(key, time, value, out)
	case side == 0:
		m.table.Add(key.In(-1-max(time, 0)/2), time+1, value)
	case byArrival || time == keyed.NoTime:
		m.putInForce(key, withTime(value, time))
	default:
		key.Part++
		if last := m.table.Last(m.table.First(key)); last != 0 && timeOf(m.table.Value(last)) == time {
			m.table.Remove(last) // Logs often have whole seconds, and no tuple could be paired with it now.
		}
		m.table.Add(key, time+2*asOfGrain, withTime(value, time))
	}
}

// withTime adds the time as one more cell.
func withTime(value []byte, time int64) []byte {
	return appendWord(value, uint64(time))
}

func timeOf(value []byte) int64 { return int64(binary.LittleEndian.Uint64(value[len(value)-8:])) }

// putInForce makes a value the one in force, unless that is newer. One with no time always takes over, and lasts.
func (m *asOf) putInForce(key keyed.Key, value []byte) {
	time, due := timeOf(value), int64(keyed.Never)
	if old := m.table.First(key); old != 0 {
		if time != keyed.NoTime && time < timeOf(m.table.Value(old)) {
			return
		}
		m.table.Remove(old)
	}
	if m.Within > 0 && time != keyed.NoTime {
		due = time + int64(m.Within) + 2*asOfGrain
	}
	m.table.Add(key, due, value)
}

func (m *asOf) match(key keyed.Key, time int64, value []byte, out topology.Output) {
	complete := true
	for side := 1; side < len(m.chosen); side++ {
		if found := m.valueAt(key.In(2*int64(side)), time); found != nil {
			m.choose(found)
		} else {
			m.omit(side)
			complete = false
		}
	}
	if !complete && m.Kind == inner {
		m.emitUnmatched(value, out)
		return
	}
	if !complete {
		m.unmatched.Add(1)
	}
	m.choose(value)
	m.emit(m.joined, 0, out)
}

func (m *asOf) valueAt(key keyed.Key, time int64) (value []byte) {
	if r := m.table.First(key); r != 0 {
		value = m.table.Value(r)
	}
	first := m.table.First(key.In(key.Part + 1))
	for r := first; r != 0 && timeOf(m.table.Value(r)) <= time; r = m.table.After(r, first) {
		if newer := m.table.Value(r); value == nil || timeOf(newer) >= timeOf(value) {
			value = newer
		}
	}
	if value != nil && m.Within > 0 && timeOf(value) != keyed.NoTime && timeOf(value) < time-int64(m.Within) {
		return nil
	}
	return value
}

func (m *asOf) expire(r keyed.Ref, out topology.Output) {
	switch key := m.table.KeyOf(r); {
	case key.Part < 0:
		m.match(key, m.table.Due(r)-1, m.table.Value(r), out)
	case key.Part%2 == 1:
		// Records that are due together come in any order, and of values with one time the last must win.
		for done := false; !done; {
			first := m.table.First(key)
			m.putInForce(key.In(key.Part-1), m.table.Value(first))
			if done = first == r; !done {
				m.table.Remove(first)
			}
		}
	}
	m.table.Remove(r)
}
