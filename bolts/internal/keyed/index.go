package keyed

import (
	"hash/maphash"
	"unsafe"

	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A Key is the fields that a bolt is grouped by, and a number that tells its uses apart, such as a window's.
// It has four fields in 32 bytes, which is the most that the compiler keeps in registers.
type Key struct {
	text  string // borrowed
	Part  int64
	hash  uint32
	group uint8
}

// In returns the key with another part.
func (k Key) In(part int64) Key {
	k.Part = part
	return k
}

// place puts an even part next to the following odd one, so that a join's two sides share a cache line.
func (k Key) place() uint32 {
	return k.hash + uint32(uint64(k.Part>>1)*0x9e3779b97f4a7c15>>32) + uint32(k.Part&1)
}

// pairPlace is the place of the even part of the key's pair.
func (k Key) pairPlace() uint32 { return k.place() - uint32(k.Part&1) }

// The index is not saved, so its hash can have a secret seed: keys cannot be chosen to collide.
func (t *Table) key(group int, bytes []byte, part int64) Key {
	text := unsafe.String(unsafe.SliceData(bytes), len(bytes))
	return Key{text: text, Part: part, hash: uint32(maphash.Bytes(t.seed, bytes)), group: uint8(group)}
}

// Keys returns the key of each row, valid until the next call.
func (t *Table) Keys(frame *tuple.Frame, fields []int) []Key {
	text, keys := t.keyText[:0], t.keys[:0]
	for row := range frame.Len() {
		start := len(text)
		text = frame.AppendKey(text, row, fields)
		keys = append(keys, t.key(topology.KeyGroup(text[start:]), text[start:], 0))
	}
	t.keyText, t.keys = text, keys
	return keys
}

// KeyOf returns a record's key, valid as long as the Ref is.
func (t *Table) KeyOf(r Ref) Key {
	h := t.header(r)
	return t.key(int(h.group), t.KeyBytes(r), h.part)
}

// KeyBytes returns what [tuple.Frame.AppendKey] gave for a record's key.
func (t *Table) KeyBytes(r Ref) []byte { return t.slot(r)[headerSize:][:t.header(r).keySize] }

// An index is a hash table with linear probing, from keys to the first of their records.
type index struct {
	entries []entry
	count   int
}

type entry struct {
	place uint32
	first Ref
}

const entrySize = 8

func (x *index) home(place uint32) *entry { return &x.entries[place&uint32(len(x.entries)-1)] }

// find returns where the key's entry is, or where it would go.
func (t *Table) find(key Key) uint32 {
	entries, place := t.groups[key.group].index.entries, key.place()
	mask := uint32(len(entries) - 1)
	for i := place & mask; ; i = (i + 1) & mask {
		e := entries[i]
		if e.first == 0 || e.place == place && t.header(e.first).part == key.Part && string(t.KeyBytes(e.first)) == key.text {
			return i
		}
	}
}

// locate returns where the entry of a record's key is, without comparing keys if the record is the first.
func (t *Table) locate(r Ref) uint32 {
	h := t.header(r)
	entries := t.groups[h.group].index.entries
	mask := uint32(len(entries) - 1)
	for i := h.place & mask; entries[i].first != 0; i = (i + 1) & mask {
		if entries[i].first == r {
			return i
		}
	}
	return t.find(t.KeyOf(r))
}

// reserve makes room for one more key, and returns the bytes that it took. Groups fill at the same pace,
// so each grows at another load, from a quarter to a half: all at once would be a pause.
func (x *index) reserve(group uint8) int {
	old := x.entries
	if x.count < len(old)*(256+int(group))/1024 {
		return 0
	}
	x.entries = make([]entry, 2*len(old))
	mask := uint32(len(x.entries) - 1)
	for _, e := range old {
		if e.first != 0 {
			i := e.place & mask
			for x.entries[i].first != 0 {
				i = (i + 1) & mask
			}
			x.entries[i] = e
		}
	}
	return len(old) * entrySize
}

// delete closes the gap with the entries that had been pushed past it.
func (x *index) delete(gap uint32) {
	mask := uint32(len(x.entries) - 1)
	for i := (gap + 1) & mask; x.entries[i].first != 0; i = (i + 1) & mask {
		if (i-x.entries[i].place)&mask >= (i-gap)&mask {
			x.entries[gap], gap = x.entries[i], i
		}
	}
	x.entries[gap] = entry{}
	x.count--
}
