package keyed

import "slices"

// A large table misses the cache at every step. Go has no instruction to prefetch, but a tight loop of
// loads does as well: its misses overlap, where the real work would wait for each in turn.
const (
	prefetchRun   = 64
	prefetchBytes = 320 // of each record; the processor follows a longer one by itself
	cacheLine     = 64
)

// Prefetch prepares for the next run of keys, if row is the first of a run. It covers the neighbouring parts too.
func (t *Table) Prefetch(keys []Key, row int) {
	if row%prefetchRun == 0 {
		t.prefetchKeys(keys[row:min(row+prefetchRun, len(keys))])
	}
}

// prefetchKeys looks only at the first few entries for each key, and has no branch that could be mispredicted.
func (t *Table) prefetchKeys(keys []Key) {
	const probes = 3
	var wanted [prefetchRun*probes + 1]Ref
	count := 0
	for i := range keys {
		x, place := &t.groups[keys[i].group].index, keys[i].place()-uint32(keys[i].Part&1)
		for probe := range uint32(probes) {
			e := *x.home(place + probe)
			if wanted[count] = e.first; e.place-place <= 1 {
				count++
			}
		}
	}
	t.wanted = slices.DeleteFunc(append(t.wanted[:0], wanted[:count]...), func(r Ref) bool { return r == 0 })
	t.prefetchWanted()
}

func (t *Table) prefetchWanted() {
	var sum uint32
	for _, r := range t.wanted {
		sum += t.header(r).size
	}
	for _, r := range t.wanted {
		h, slot := t.header(r), t.slot(r)
		last := min(headerSize+int(h.keySize+h.size), prefetchBytes) - 1
		for at := cacheLine; at < last; at += cacheLine {
			sum += uint32(slot[at])
		}
		sum += uint32(slot[last])
	}
	t.fetched = sum
}

func (t *Table) prefetchEntries(entries []entry) {
	t.wanted = t.wanted[:0]
	for _, e := range entries {
		if e.first != 0 {
			t.wanted = append(t.wanted, e.first)
		}
	}
	t.prefetchWanted()
}

func (t *Table) prefetchLive(handles []handle) {
	t.findLive(handles)
	t.prefetchWanted()
}

func (t *Table) prefetchExpiring(handles []handle) {
	t.findLive(handles)
	var sum uint32
	for _, r := range t.wanted {
		h := t.header(r)
		x := &t.groups[h.group].index
		sum += x.home(h.place).place + x.home(h.place+4).place + uint32(t.slot(r)[headerSize+int(h.keySize)-1])
	}
	t.fetched = sum
}

func (t *Table) findLive(handles []handle) {
	var sum uint32
	for _, to := range handles {
		sum += uint32(t.header(to.ref).id)
	}
	t.fetched, t.wanted = sum, t.wanted[:0]
	for _, to := range handles {
		if t.resolve(to) != nil {
			t.wanted = append(t.wanted, to.ref)
		}
	}
}
