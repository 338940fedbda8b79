package native

import (
	"encoding/binary"
	"math"

	"github.com/zeebo/xxh3"

	"github.com/downspout-go/downspout/tuple"
)

// texts holds strings. They are most of a batch and always fit, so they go from its frames to the writer
// with no copy of the whole in between.
type texts struct{ columns []*tuple.Column }

func (t *texts) Add(values *tuple.Column, _ Reject) { t.columns = append(t.columns, values) }

func (t *texts) Reset() {
	clear(t.columns)
	t.columns = t.columns[:0]
}

func (t *texts) write(w *Writer) {
	for _, column := range t.columns {
		w.strings(column.Strings())
	}
}

// A dictionary holds LowCardinality(String) values. The server would take plain strings too, but it is
// slower at building the dictionary than we are.
type dictionary struct {
	entries *tuple.Column
	slots   []uint32 // an open-addressed table of entry numbers plus one, at most half full
	keys    []uint32
	keys8   []uint8
	keys16  []uint16
	recent  [256]shortEntry
}

// A shortEntry finds the key of a value of up to 8 bytes, such as a method, with no call and no loop.
type shortEntry struct {
	word      uint64
	size, key uint32
}

const (
	dictionaryVersion = 1
	// The block brings its own entries, which replace earlier ones. The low byte is the log of the keys' size.
	ownDictionary = 1<<9 | 1<<10
)

func newDictionary() *Encoder {
	return &Encoder{
		Field: tuple.String, Wire: "LowCardinality(String)", takesAll: true,
		prefix: binary.LittleEndian.AppendUint64(nil, dictionaryVersion),
		body:   &dictionary{entries: tuple.NewColumn(tuple.Field{Type: tuple.String}), slots: make([]uint32, 256)},
	}
}

func (d *dictionary) Add(values *tuple.Column, _ Reject) {
	joined, ends := values.Strings()
	keys, start := extend(&d.keys, len(ends)), uint32(0)
	for row, end := range ends {
		if size := end - start; size-1 < 8 && int(start)+8 <= len(joined) {
			const golden = 0x9e3779b97f4a7c15
			word := binary.LittleEndian.Uint64(joined[start:]) & (math.MaxUint64 >> ((64 - 8*size) & 63))
			entry := &d.recent[word*golden>>56]
			if entry.word != word || entry.size != size {
				*entry = shortEntry{word, size, d.key(joined[start:end])}
			}
			keys[row] = entry.key
		} else {
			keys[row] = d.key(joined[start:end])
		}
		start = end
	}
}

func (d *dictionary) slot(value []byte) *uint32 {
	for i := xxh3.Hash(value); ; i++ {
		slot := &d.slots[i&uint64(len(d.slots)-1)]
		if *slot == 0 || string(d.entries.Bytes(int(*slot-1))) == string(value) {
			return slot
		}
	}
}

func (d *dictionary) key(value []byte) uint32 {
	if slot := d.slot(value); *slot != 0 {
		return *slot - 1
	}
	if 2*d.entries.Len() >= len(d.slots) {
		d.slots = make([]uint32, 4*len(d.slots))
		for i := range d.entries.Len() {
			*d.slot(d.entries.Bytes(i)) = uint32(i + 1)
		}
	}
	slot := d.slot(value)
	d.entries.AppendBytes(value)
	*slot = uint32(d.entries.Len())
	return *slot - 1
}

func (d *dictionary) Reset() {
	d.entries.Truncate(0)
	clear(d.slots)
	clear(d.recent[:])
	d.keys = d.keys[:0]
}

func (d *dictionary) write(w *Writer) {
	if len(d.keys) == 0 { // Every Map of the block is empty.
		return
	}
	keys, sizeLog := memory(d.keys), uint64(2)
	switch {
	case d.entries.Len() <= math.MaxUint8:
		keys, sizeLog = narrow(&d.keys8, d.keys), 0
	case d.entries.Len() <= math.MaxUint16:
		keys, sizeLog = narrow(&d.keys16, d.keys), 1
	}
	w.bytes(memory([]uint64{ownDictionary | sizeLog, uint64(d.entries.Len())}))
	w.strings(d.entries.Strings())
	w.bytes(memory([]uint64{uint64(len(d.keys))}))
	w.bytes(keys)
}

// narrow copies keys into a buffer of a smaller type that they fit, and returns its memory.
func narrow[T uint8 | uint16](buffer *[]T, keys []uint32) []byte {
	*buffer = (*buffer)[:0]
	narrowed := extend(buffer, len(keys))
	for i, key := range keys {
		narrowed[i] = T(key)
	}
	return memory(narrowed)
}
