package checkpoint

import (
	"hash/crc32"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"

	"github.com/downspout-go/downspout/tuple"
)

// A Blob gathers records that will be needed for about as long as each other.
type Blob struct {
	// Compressed makes the records several times smaller, for about a tenth more CPU in a plain pipeline. It is set
	// from the start in a shared store, where each byte crosses the network. Set it before adding a record.
	Compressed bool

	place   Ref // only says which blob this is
	records []record
}

type record struct {
	ref   *Ref
	parts [][]byte
	// encode, if set, appends the record, in place of parts.
	encode func(dst []byte) []byte
}

// NewBlob adds a blob to the draft. An empty one is not written.
func (d *Draft) NewBlob() *Blob {
	blob := &Blob{Compressed: d.shared, place: Ref{Checkpoint: d.ID, Blob: len(d.blobs)}}
	d.blobs = append(d.blobs, blob)
	return blob
}

// NewAheadBlob returns a blob for [Store.WriteAhead].
func (s *Store) NewAheadBlob() *Blob {
	return &Blob{Compressed: s.shared, place: Ref{Checkpoint: s.lastID.Add(1)}}
}

// WriteAhead writes records now, so that their memory can go. The next draft must refer to them, and must not be
// made before this returns. After a crash before that draft is saved, they are removed.
func (s *Store) WriteAhead(blob *Blob) error { return s.saveBlob(blob) }

// Add adds a record. To keep the engine's pause short, the Ref is completed only when the blob is saved.
func (b *Blob) Add(data []byte) *Ref { return b.add(record{parts: [][]byte{data}}) }

// AddRows is Add for the rows from up to to of a frame. Rows may be added to the frame meanwhile, but none removed.
func (b *Blob) AddRows(frame *tuple.Frame, from, to int) *Ref {
	if b.Compressed {
		return b.add(record{encode: frame.EncodeCompact(from, to)})
	}
	return b.add(record{parts: frame.Encode(nil, from, to)})
}

func (b *Blob) add(r record) *Ref {
	r.ref = new(b.place)
	b.records = append(b.records, r)
	return r.ref
}

// saveBlob checksums each part just after it is written, while its bytes are in the cache.
func (s *Store) saveBlob(blob *Blob) error {
	return s.blobs.Put(recordsFolder+"/"+blob.place.blobName(), func(yield func([]byte) bool) {
		var offset int64
		for _, record := range blob.records {
			ref, parts := record.ref, record.parts
			if blob.Compressed {
				var stored []byte
				stored, ref.Size = record.compress()
				ref.Compressed = len(stored)
				parts = [][]byte{stored}
			} else {
				ref.Size = sizeOf(parts)
			}
			ref.CRC = 0
			ref.Offset = offset
			offset += int64(ref.storedSize())
			for _, part := range parts {
				if !yield(part) {
					return
				}
				ref.CRC = crc32.Update(ref.CRC, castagnoli, part)
			}
		}
	})
}

// A workbench is the buffers for compressing one record.
type workbench struct{ encoded, compressed []byte }

var workbenches = sync.Pool{New: func() any { return new(workbench) }}

// compress returns a record of a compressed blob as it is stored, and its size before that.
func (r record) compress() (stored []byte, size int) {
	if r.encode == nil {
		return s2.Encode(nil, r.parts[0]), len(r.parts[0])
	}
	w := workbenches.Get().(*workbench)
	defer workbenches.Put(w)
	w.encoded = r.encode(w.encoded[:0])
	w.compressed = s2.Encode(w.compressed, w.encoded)
	return slices.Clone(w.compressed), len(w.encoded)
}

func sizeOf(parts [][]byte) (size int) {
	for _, part := range parts {
		size += len(part)
	}
	return size
}
