package keyed

import (
	"iter"
	"time"
)

// A Reach finds a key's records that lie within a bound of some time, without looking at all of them.
// Time is cut into slices of eight times the bound, and a record's part is its slice × sides + its side.
type Reach struct{ within, slice, sides int64 }

// NewReach returns the Reach for records of so many sides.
func NewReach(within time.Duration, sides int) Reach {
	return Reach{within: int64(within), slice: 8 * int64(within), sides: int64(sides)}
}

// Place gives each key the part in which a record with its row's time belongs.
func (r Reach) Place(table *Table, keys []Key, times []int64, side int) {
	var slice, start int64
	for i, t := range times {
		if t != NoTime && (t < start || t-r.slice >= start) {
			slice = FloorDiv(t, r.slice)
			start = slice * r.slice
		}
		keys[i].Part = slice*r.sides + int64(side)
		// Near will look in the next slice too, which Table.Prefetch does not cover.
		if t < start+r.within {
			table.prefetchKey(keys[i].In(keys[i].Part - r.sides))
		} else if t >= start+r.slice-r.within {
			table.prefetchKey(keys[i].In(keys[i].Part + r.sides))
		}
	}
}

// Near yields a side's records within the bound of a time, given when a record of that time is due.
func (r Reach) Near(t *Table, key Key, side int, due, time int64) iter.Seq[Ref] {
	return func(yield func(Ref) bool) {
		for slice := FloorDiv(time-r.within, r.slice); slice*r.slice <= time+r.within; slice++ {
			first := t.First(key.In(slice*r.sides + int64(side)))
			for record := first; record != 0; record = t.After(record, first) {
				if apart := t.Due(record) - due; apart >= -r.within && apart <= r.within && !yield(record) {
					return
				}
			}
		}
	}
}
