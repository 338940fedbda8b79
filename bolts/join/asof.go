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

func (w *asOf) place(keys []keyed.Key, _ []int64, side int) {
	for i := range keys {
		keys[i].Part = 2 * int64(max(side, 1))
	}
}

// isLate lets any value in: an old one is still the newest of its key, unless there is a newer.
func (w *asOf) isLate(key keyed.Key, side int, time int64) bool {
	return side == 0 && (time == keyed.NoTime || time < w.Closed(key))
}

func (w *asOf) add(key keyed.Key, side int, time int64, value []byte, out topology.Output) {
	byArrival := w.plan.clock == keyed.ByArrival
	switch {
	case side == 0 && byArrival:
		w.match(key, time, value, out)
	case side == 0:
		w.table.Add(key.In(-1-max(time, 0)/2), time+1, value)
	case byArrival || time == keyed.NoTime:
		w.enforce(key, withTime(value, time))
	default:
		key.Part++
		if last := w.table.Last(w.table.First(key)); last != 0 && timeOf(w.table.Value(last)) == time {
			w.table.Remove(last) // Logs often have whole seconds, and no tuple could be paired with it now.
		}
		w.table.Add(key, time+2*asOfGrain, withTime(value, time))
	}
}

// withTime adds the time as one more cell.
func withTime(value []byte, time int64) []byte {
	return binary.LittleEndian.AppendUint64(append(value, 9), uint64(time))
}

func timeOf(value []byte) int64 { return int64(binary.LittleEndian.Uint64(value[len(value)-8:])) }

// enforce makes a value the one in force, unless that is newer. One with no time always takes over, and lasts.
func (w *asOf) enforce(key keyed.Key, value []byte) {
	time, due := timeOf(value), int64(keyed.Never)
	if old := w.table.First(key); old != 0 {
		if time != keyed.NoTime && time < timeOf(w.table.Value(old)) {
			return
		}
		w.table.Remove(old)
	}
	if w.Within > 0 && time != keyed.NoTime {
		due = time + int64(w.Within) + 2*asOfGrain
	}
	w.table.Add(key, due, value)
}

func (w *asOf) match(key keyed.Key, time int64, value []byte, out topology.Output) {
	complete := true
	for side := 1; side < len(w.chosen); side++ {
		if found := w.valueAt(key.In(2*int64(side)), time); found != nil {
			w.choose(found)
		} else {
			w.omit(side)
			complete = false
		}
	}
	if !complete && w.Kind == inner {
		w.emitUnmatched(value, out)
		return
	}
	if !complete {
		w.unmatched.Add(1)
	}
	w.choose(value)
	w.emit(w.joined, 0, out)
}

func (w *asOf) valueAt(key keyed.Key, time int64) (value []byte) {
	if r := w.table.First(key); r != 0 {
		value = w.table.Value(r)
	}
	first := w.table.First(key.In(key.Part + 1))
	for r := first; r != 0 && timeOf(w.table.Value(r)) <= time; r = w.table.After(r, first) {
		if newer := w.table.Value(r); value == nil || timeOf(newer) >= timeOf(value) {
			value = newer
		}
	}
	if value != nil && w.Within > 0 && timeOf(value) != keyed.NoTime && timeOf(value) < time-int64(w.Within) {
		return nil
	}
	return value
}

func (w *asOf) expire(r keyed.Ref, out topology.Output) {
	switch key := w.table.KeyOf(r); {
	case key.Part < 0:
		w.match(key, w.table.Due(r)-1, w.table.Value(r), out)
	case key.Part%2 == 1:
		// Records that are due together come in any order, and of values with one time the last must win.
		for done := false; !done; {
			first := w.table.First(key)
			w.enforce(key.In(key.Part-1), w.table.Value(first))
			if done = first == r; !done {
				w.table.Remove(first)
			}
		}
	}
	w.table.Remove(r)
}
