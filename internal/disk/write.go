package disk

import (
	"iter"
	"sync"
)

const (
	chunkSize = 2 << 20
	// blockSize is what a write past the page cache must be a multiple of.
	blockSize = 4096
)

// Go aligns an allocation of this size to a page, as such a write also needs.
var chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// writeAll writes the joined parts a chunk at a time. A large file goes past the page cache: it is synced at
// once and seldom read, and filling and freeing its pages took a sixth of the whole process's CPU.
func writeAll(file File, parts iter.Seq[[]byte]) error {
	chunk := chunks.Get().(*[chunkSize]byte)
	defer chunks.Put(chunk)
	var written int64
	filled := 0
	for part := range parts {
		for len(part) > 0 {
			n := copy(chunk[filled:], part)
			if part, filled = part[n:], filled+n; filled < chunkSize {
				continue
			}
			if written == 0 {
				bypassCache(file)
			}
			if _, err := file.WriteAt(chunk[:], written); err != nil {
				return err
			}
			written, filled = written+chunkSize, 0
		}
	}
	if written == 0 {
		_, err := file.WriteAt(chunk[:filled], 0)
		return err
	}
	if _, err := file.WriteAt(chunk[:(filled+blockSize-1)/blockSize*blockSize], written); err != nil {
		return err
	}
	return file.Truncate(written + int64(filled))
}
