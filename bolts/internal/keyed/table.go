// Package keyed is what join, window and dedupe share: a table of records that checkpoints save, and the
// clock that expires them.
//
// The table holds no pointers, so its size does not slow the garbage collector. Saving it costs what has
// changed, and expiry costs what has expired.
package keyed

import (
	"hash/maphash"
	"iter"
	"math"

	"github.com/downspout-go/downspout/topology"
)

// Never is the due time of a record that does not expire.
const Never = math.MaxInt64

// Shape is how a bolt uses its table.
type Shape struct {
	// Layout says what the keys and values mean. State that was saved with another is refused.
	Layout string
	// Head is the length of the start of each value that may be changed in place. The rest is only appended to.
	Head int
	// Grain is what due times are rounded up to. A coarse one makes expiry cheap.
	Grain int64
	// Sorted keeps the records of a key in the order of their due times, and not of their arrival.
	Sorted bool
	// Scratch, if there is any, counts towards the table's size.
	Scratch Scratch
}

// A Table holds any number of records for each key. A record is a value and a due time.
type Table struct {
	slab
	shape  Shape
	groups [topology.KeyGroups]group
	owned  []int
	timers timers
	seed   maphash.Seed

	count     int
	lastID    uint64
	indexSize int

	keyText []byte
	keys    []Key
}

type group struct {
	index   index
	changed []handle
	removed []byte         // log entries
	loaded  map[uint64]Ref // by id, during the restore
}

// Open returns the task's table as of the last checkpoint.
func Open(task *topology.Task, shape Shape) (*Table, error) {
	var owned []int
	for group := range topology.KeyGroups {
		if topology.Owner(group, task.Count) == task.Index {
			owned = append(owned, group)
		}
	}
	t := newTable(shape, owned)
	err := task.Restore("table", "table 1; "+shape.Layout, (*log)(t))
	for i := range t.groups {
		t.groups[i].loaded = nil
	}
	return t, err
}

// Unsaved returns an empty table that no checkpoint saves, for work that is done within one call.
func Unsaved(shape Shape) *Table { return newTable(shape, nil) }

func newTable(shape Shape, owned []int) *Table {
	t := &Table{shape: shape, owned: owned, seed: maphash.MakeSeed()}
	t.timers = timers{grain: shape.Grain, open: map[int64]*bucket{}}
	for i := range t.groups {
		t.groups[i].index.entries = make([]entry, 8)
	}
	return t
}

// First returns the key's first record, or zero.
func (t *Table) First(key Key) Ref { return t.groups[key.group].index.entries[t.find(key)].first }

// Last returns the last of the records that start with first, which may be zero.
func (t *Table) Last(first Ref) Ref {
	if first == 0 {
		return 0
	}
	return t.header(first).prev
}

// After returns the record that follows r among those that start with first, or zero.
func (t *Table) After(r, first Ref) Ref {
	if next := t.header(r).next; next != first {
		return next
	}
	return 0
}

// Before returns the record that precedes r among those that start with first, or zero.
func (t *Table) Before(r, first Ref) Ref {
	if r == first {
		return 0
	}
	return t.header(r).prev
}

// Value returns a record's value, for reading.
func (t *Table) Value(r Ref) []byte {
	h := t.header(r)
	return t.slot(r)[headerSize+int(h.keySize):][:h.size:h.size]
}

// Part returns the part of a record's key.
func (t *Table) Part(r Ref) int64 { return t.header(r).part }

// Due returns a record's due time.
func (t *Table) Due(r Ref) int64 { return t.header(r).due }

// Update returns a record's value, for changing its head.
func (t *Table) Update(r Ref) []byte {
	t.touch(r)
	return t.Value(r)
}

func (t *Table) touch(r Ref) {
	if h := t.header(r); !h.changed {
		h.changed = true
		g := &t.groups[h.group]
		g.changed = append(g.changed, handle{r, uint32(h.id)})
	}
}

// Add gives the key another record, with a copy of value.
func (t *Table) Add(key Key, due int64, value []byte) Ref {
	t.lastID++
	r := t.insert(key, t.lastID, due, value)
	t.touch(r)
	return r
}

func (t *Table) insert(key Key, id uint64, due int64, value []byte) Ref {
	r, class := t.allocate(headerSize + len(key.text) + len(value))
	h, body := t.header(r), t.slot(r)[headerSize:]
	*h = header{
		due: due, part: key.Part, id: id, prev: r, next: r, place: key.place(),
		keySize: uint32(len(key.text)), size: uint32(len(value)), group: key.group, class: class,
	}
	copy(body[copy(body, key.text):], value)
	t.count++
	t.schedule(r)

	x := &t.groups[key.group].index
	t.indexSize += x.reserve(key.group)
	e := &x.entries[t.find(key)]
	if e.first == 0 {
		*e = entry{key.place(), r}
		x.count++
		return r
	}
	h.next = e.first
	for t.shape.Sorted && t.Due(t.header(h.next).prev) > due {
		h.next = t.header(h.next).prev
		if h.next == e.first {
			e.first = r
			break
		}
	}
	h.prev = t.header(h.next).prev
	t.header(h.prev).next, t.header(h.next).prev = r, r
	return r
}

// Remove deletes a record.
func (t *Table) Remove(r Ref) {
	if h := t.header(r); h.logged {
		g := &t.groups[h.group]
		g.removed = appendRemoval(g.removed, h.id)
	}
	t.unlink(r)
}

func (t *Table) unlink(r Ref) {
	h := t.header(r)
	x, at := &t.groups[h.group].index, t.locate(r)
	if h.next == r {
		x.delete(at)
	} else if x.entries[at].first == r {
		x.entries[at].first = h.next
	}
	t.header(h.prev).next, t.header(h.next).prev = h.next, h.prev
	t.count--
	t.release(r)
}

// Room returns how many bytes can be appended to a record's value before it has to move.
func (t *Table) Room(r Ref) int {
	h := t.header(r)
	return slotSize(h.class) - headerSize - int(h.keySize+h.size)
}

// Append adds to a record's value, and returns its Ref from now on.
func (t *Table) Append(r Ref, tail []byte) Ref {
	r = t.extend(r, tail)
	t.touch(r)
	return r
}

// Truncate keeps the first size bytes of a record's value.
func (t *Table) Truncate(r Ref, size int) {
	h := t.header(r)
	h.size = uint32(size)
	h.saved = min(h.saved, h.size)
	t.touch(r)
}

func (t *Table) extend(r Ref, tail []byte) Ref {
	if t.Room(r) < len(tail) {
		r = t.Grow(r, len(tail)+int(t.header(r).size))
	}
	h := t.header(r)
	copy(t.slot(r)[headerSize+int(h.keySize+h.size):], tail)
	h.size += uint32(len(tail))
	return r
}

// Grow makes sure of the room for more bytes, and returns the record's Ref from now on.
func (t *Table) Grow(old Ref, more int) Ref {
	if t.Room(old) >= more {
		return old
	}
	was := t.header(old)
	size := headerSize + int(was.keySize+was.size)
	r, class := t.allocate(size + more)
	copy(t.slot(r), t.slot(old)[:size])
	h := t.header(r)
	h.class = class
	if h.next == old {
		h.prev, h.next = r, r
	} else {
		t.header(h.prev).next, t.header(h.next).prev = r, r
	}
	if e := &t.groups[h.group].index.entries[t.locate(old)]; e.first == old {
		e.first = r
	}
	t.release(old)
	t.schedule(r)
	if h.changed {
		h.changed = false
		t.touch(r)
	}
	return r
}

// Groups returns the key groups that the task owns.
func (t *Table) Groups() []int { return t.owned }

// Records returns a group's records as they are now, those of each key in their order. Notes are left out.
func (t *Table) Records(group int) []Ref {
	var records []Ref
	for r := range t.all(group) {
		if t.Part(r) > lastNote {
			records = append(records, r)
		}
	}
	return records
}

func (t *Table) all(group int) iter.Seq[Ref] {
	return func(yield func(Ref) bool) {
		entries := t.groups[group].index.entries
		for i, e := range entries {
			// Most entries are empty, so this looks further than other loops do.
			if later := i + 4*lookahead; later < len(entries) && entries[later].first != 0 {
				t.prefetchRecord(entries[later].first)
			}
			for r := e.first; r != 0; r = t.After(r, e.first) {
				if !yield(r) {
					return
				}
			}
		}
	}
}

// A Note is a fact about all of a group's records, which goes wherever the group does. It is kept as a
// record with no key, whose part is the Note.
type Note int64

// The notes that there are.
const (
	horizonNote Note = math.MinInt64 + iota
	// FieldsNote is for the names and types of what the values hold.
	FieldsNote

	lastNote = int64(FieldsNote)
)

// Note returns a group's note, or nil.
func (t *Table) Note(group int, note Note) []byte {
	if r := t.First(t.key(group, nil, int64(note))); r != 0 {
		return t.Value(r)
	}
	return nil
}

// SetNote replaces a group's note.
func (t *Table) SetNote(group int, note Note, value []byte) {
	key := t.key(group, nil, int64(note))
	if r := t.First(key); r == 0 {
		t.Add(key, Never, value)
	} else if string(t.Value(r)) != string(value) {
		t.Truncate(r, 0)
		t.Append(r, value)
	}
}
