package keyed

import (
	"encoding/binary"
	"errors"
)

// log is a Table as the engine sees it. What is saved of a key group is a run of these entries:
//
//	1 id:uvarint due:varint part:varint key:bytes value:bytes   a new record, after the key's others
//	2 id:uvarint due:varint head:bytes kept:uvarint tail:bytes  a record keeps so many bytes of its value;
//	                                                            head overwrites their start, and tail follows
//	3 id:uvarint                                                a record is removed
//
// where bytes is a length as a uvarint and then the bytes, and an id is unique in its group. A key is what
// tuple.Frame.AppendKey makes. Each bolt describes its parts and values.
type log Table

const (
	entryNew = 1 + iota
	entryChange
	entryRemoval
)

func (l *log) AppendChanges(dst []byte, group int) []byte {
	g := &l.groups[group]
	dst = append(dst, g.removed...)
	for i, changed := range g.changed {
		if later := i + lookahead; later < len(g.changed) {
			(*Table)(l).prefetchRecord(g.changed[later].ref)
		}
		if h := l.resolve(changed); h != nil && h.changed {
			dst = l.appendRecord(dst, changed.ref, h.logged)
		}
	}
	g.changed, g.removed = g.changed[:0], g.removed[:0]
	return dst
}

func (l *log) AppendAll(dst []byte, group int) []byte {
	g := &l.groups[group]
	for r := range (*Table)(l).all(group) {
		dst = l.appendRecord(dst, r, false)
	}
	g.changed, g.removed = g.changed[:0], g.removed[:0]
	return dst
}

func (l *log) appendRecord(dst []byte, r Ref, asChange bool) []byte {
	t := (*Table)(l)
	h, value := t.header(r), t.Value(r)
	if asChange {
		dst = binary.AppendVarint(binary.AppendUvarint(append(dst, entryChange), h.id), h.due)
		dst = AppendBytes(dst, value[:min(t.shape.Head, int(h.saved))])
		dst = AppendBytes(binary.AppendUvarint(dst, uint64(h.saved)), value[h.saved:])
	} else {
		dst = binary.AppendVarint(binary.AppendUvarint(append(dst, entryNew), h.id), h.due)
		dst = AppendBytes(AppendBytes(binary.AppendVarint(dst, h.part), t.KeyBytes(r)), value)
	}
	h.logged, h.changed, h.saved = true, false, h.size
	return dst
}

func appendRemoval(dst []byte, id uint64) []byte {
	return binary.AppendUvarint(append(dst, entryRemoval), id)
}

// AppendBytes appends the length of bytes as a uvarint, and then the bytes.
func AppendBytes(dst, bytes []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(bytes))), bytes...)
}

// Load passes over entries for records that it does not know: the engine has skipped a damaged part of
// the log, and has said so.
func (l *log) Load(group int, saved []byte) error {
	t, g, in := (*Table)(l), &l.groups[group], reader{rest: saved}
	if g.loaded == nil {
		g.loaded = map[uint64]Ref{}
	}
	for len(in.rest) > 0 {
		kind, id := in.uvarint(), in.uvarint()
		t.lastID = max(t.lastID, id)
		var r Ref
		switch kind {
		case entryNew:
			due, part, key, value := in.varint(), in.varint(), in.bytes(), in.bytes()
			r = t.insert(t.key(group, key, part), id, due, value)
		case entryChange:
			due, head, kept, tail := in.varint(), in.bytes(), in.uvarint(), in.bytes()
			if r = g.loaded[id]; r == 0 || kept > uint64(t.header(r).size) {
				continue
			}
			h := t.header(r)
			sooner := due < h.due
			if h.due, h.size = due, uint32(kept); sooner {
				t.schedule(r)
			}
			copy(t.Value(r), head)
			r = t.extend(r, tail)
		case entryRemoval:
			if r = g.loaded[id]; r != 0 {
				t.unlink(r)
				delete(g.loaded, id)
			}
			continue
		default:
			return errInvalid
		}
		h := t.header(r)
		g.loaded[id], h.logged, h.saved = r, true, h.size
	}
	if in.failed {
		return errInvalid
	}
	return nil
}

var errInvalid = errors.New("an entry is invalid")

// A reader yields zeros once it has failed.
type reader struct {
	rest   []byte
	failed bool
}

func (r *reader) uvarint() uint64 {
	value, size := binary.Uvarint(r.rest)
	r.take(uint64(size), size > 0)
	return value
}

func (r *reader) varint() int64 {
	value, size := binary.Varint(r.rest)
	r.take(uint64(size), size > 0)
	return value
}

func (r *reader) bytes() []byte { return r.take(r.uvarint(), true) }

func (r *reader) take(size uint64, valid bool) (taken []byte) {
	if !valid || size > uint64(len(r.rest)) {
		r.rest, r.failed = nil, true
		return nil
	}
	taken, r.rest = r.rest[:size], r.rest[size:]
	return taken
}
