package keyed

import "unsafe"

// A large table misses the cache at every step, and a miss takes longer than a row's work. So each loop over keys or
// records asks for the memory that it will need a few turns later.
const (
	// lookahead is how many turns ahead a record is asked for. What leads to it is asked for twice as early.
	lookahead = 8
	// maxPrefetch is the most bytes of a record to ask for. The processor follows a longer one by itself.
	maxPrefetch = 384
)

// Prefetch comes before each row, and prepares for the keys of later ones. It covers the neighbouring parts too.
func (t *Table) Prefetch(keys []Key, row int) {
	if later := row + 2*lookahead; later < len(keys) {
		t.prefetchKey(keys[later])
	}
	if row+lookahead >= len(keys) {
		return
	}
	key := keys[row+lookahead]
	x, place := &t.groups[key.group].index, key.pairPlace()
	for probe := place; ; probe++ {
		switch e := *x.home(probe); {
		case e.first == 0 && probe != place:
			return
		case e.first != 0 && e.place-place <= 1:
			t.prefetchRecord(e.first)
		}
	}
}

func (t *Table) prefetchKey(key Key) { t.prefetchPlace(key.group, key.pairPlace()) }

// prefetchPlace asks for an entry of the index, and for the few after it that a search is likely to look at.
func (t *Table) prefetchPlace(group uint8, place uint32) {
	prefetch(unsafe.Pointer(t.groups[group].index.home(place)), 4*entrySize)
}

// prefetchRecord goes by the usual size of a record, since reading its own would be the very miss to avoid.
func (t *Table) prefetchRecord(r Ref) {
	prefetch(unsafe.Pointer(t.header(r)), min(3*t.used/(2*t.count+1), maxPrefetch))
}

// prefetchExpiring comes before each timer, and prepares for removing the records of later ones.
func (t *Table) prefetchExpiring(timers []handle) {
	if 2*lookahead < len(timers) {
		prefetch(unsafe.Pointer(t.header(timers[2*lookahead].ref)), 2*headerSize)
	}
	if lookahead < len(timers) {
		h := t.header(timers[lookahead].ref)
		t.prefetchPlace(h.group, h.place)
	}
}
