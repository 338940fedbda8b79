package keyed

// Scratch is the memory that a bolt keeps for working on its table's largest values.
type Scratch interface {
	// Size returns its bytes.
	Size() int
	// Release gives it back to the garbage collector.
	Release()
}

// Size counts the free slots too, since the process holds them just the same.
func (l *log) Size() int {
	size := l.held - l.left + l.indexSize + l.timers.size()
	for _, group := range l.owned {
		g := &l.groups[group]
		size += cap(g.changed)*handleSize + cap(g.removed)
	}
	if l.shape.Scratch != nil {
		size += l.shape.Scratch.Size()
	}
	return size
}

// trim gives back memory after the table has shrunk to a fraction of it. Every Ref goes stale.
func (t *Table) trim() {
	isWasteful := func(size int) bool { return size > 4*t.used+arenaSize }
	if scratch := t.shape.Scratch; scratch != nil && isWasteful(scratch.Size()) {
		scratch.Release()
	}
	if isWasteful(t.held) {
		t.repack()
	}
}

// repack moves the records to new memory. What the log knows of them stays true.
func (t *Table) repack() {
	packed := newTable(t.shape, t.owned)
	packed.lastID = t.lastID
	for _, group := range t.owned {
		packed.groups[group].removed = t.groups[group].removed
		for old := range t.all(group) {
			was := t.header(old)
			r := packed.insert(packed.key(group, t.KeyBytes(old), was.part), was.id, was.due, t.Value(old))
			packed.header(r).logged = was.logged
			packed.header(r).saved = was.saved
			if was.changed {
				packed.touch(r)
			}
		}
	}
	*t = *packed
}
