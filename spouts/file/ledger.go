package file

import (
	"errors"
	"io"
	"slices"

	"github.com/downspout-go/downspout/topology"
)

// A ledger is the records of everything that has been read, as the spout's positions hold them.
type ledger struct {
	records map[*record]bool
	byMark  map[mark][]*record
	sizes   map[uint32][]int64 // of the marks with each head, in order
	// lastAt has, for the hash of each path, the record of the latest file that was read there.
	lastAt map[uint32]*record

	// What the positions have yet to be told.
	changed   map[*record]bool
	forgotten []string
}

func newLedger(positions map[string]topology.Position) *ledger {
	l := &ledger{
		records: map[*record]bool{}, byMark: map[mark][]*record{}, sizes: map[uint32][]int64{},
		lastAt: map[uint32]*record{}, changed: map[*record]bool{},
	}
	for key, position := range positions {
		r := recordOf(key, position)
		if r == nil {
			continue
		}
		l.index(r)
		if other := l.lastAt[r.Name]; r.goneAt == 0 && (other == nil || r.size > other.size) {
			l.lastAt[r.Name] = r
		}
	}
	return l
}

func (l *ledger) index(r *record) {
	l.records[r] = true
	l.byMark[r.mark] = append(l.byMark[r.mark], r)
	at, _ := slices.BinarySearch(l.sizes[r.head], r.size)
	l.sizes[r.head] = slices.Insert(l.sizes[r.head], at, r.size)
}

func (l *ledger) unindex(r *record) {
	if !l.records[r] {
		return
	}
	delete(l.records, r)
	l.byMark[r.mark] = slices.DeleteFunc(l.byMark[r.mark], func(other *record) bool { return other == r })
	if len(l.byMark[r.mark]) == 0 {
		delete(l.byMark, r.mark)
	}
	at, _ := slices.BinarySearch(l.sizes[r.head], r.size)
	l.sizes[r.head] = slices.Delete(l.sizes[r.head], at, at+1)
	if len(l.sizes[r.head]) == 0 {
		delete(l.sizes, r.head)
	}
}

// move makes a record, which may be new, stand for another text.
func (l *ledger) move(r *record, to extent) {
	l.unindex(r)
	r.mark, r.tail = to.mark, to.tail
	l.index(r)
	l.changed[r] = true
}

func (l *ledger) remove(r *record) {
	l.unindex(r)
	delete(l.changed, r)
	if l.lastAt[r.Name] == r {
		delete(l.lastAt, r.Name)
	}
	if r.key != "" {
		l.forgotten = append(l.forgotten, r.key)
	}
}

// save passes the changes on to the positions.
func (l *ledger) save(out topology.SpoutOutput) {
	for r := range l.changed {
		if r.key != "" {
			l.forgotten = append(l.forgotten, r.key)
		}
	}
	for _, key := range l.forgotten {
		out.ForgetPosition(key)
	}
	for r := range l.changed {
		key, position := r.position()
		r.key = key
		out.SetPosition(key, position)
	}
	l.forgotten = nil
	l.changed = map[*record]bool{}
}

// A match is what the ledger knows of a text.
type match struct {
	starts  []extent // the marks that the text starts with, the longest first
	length  int64    // how much of the text was looked at, which is more than any of starts unless that is all of it
	opening []byte
}

func (m match) startsWith(wanted mark) bool {
	return slices.ContainsFunc(m.starts, func(start extent) bool { return start.mark == wanted })
}

// match reads text only as far as some mark could reach.
func (l *ledger) match(text io.Reader) (match, error) {
	var starts []extent
	var err error
	seen := newFingerprint()
	reach := func(sizes ...int64) {
		for err == nil {
			next, _ := slices.BinarySearch(sizes, seen.size+1)
			if next == len(sizes) {
				return
			}
			size := sizes[next]
			err = seen.readTo(text, size)
			if start := seen.extent(); err == nil && l.byMark[start.mark] != nil {
				starts = append(starts, start)
			}
		}
	}
	reach(l.sizes[0]...)
	reach(headSize)
	reach(l.sizes[headOf(seen.opening)]...)
	reach(seen.size + 1)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	slices.Reverse(starts)
	return match{starts: starts, length: seen.size, opening: seen.opening}, err
}
