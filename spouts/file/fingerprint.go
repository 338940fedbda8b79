package file

import (
	"bytes"
	"hash/crc32"
	"io"

	"github.com/cespare/xxhash/v2"
)

// headSize is how much of a text tells it from most others, even if they share a header.
// It is part of the saved positions, and so cannot change.
const headSize = 2 << 10

// A mark stands for a text that has been read: the start of a file, or all of it.
type mark struct {
	size int64
	sum  uint64 // of the whole text
	head uint32 // of its first headSize bytes; zero for a shorter text
}

// A tail has the checksums of a text's last whole lines, the oldest first. It finds the place again in a file
// that has been edited.
type tail [3]uint32

func (t *tail) push(line uint32) { *t = tail{t[1], t[2], line} }

// An extent is all that is known of a text once it has gone by.
type extent struct {
	mark
	tail  tail
	lines int64
}

// A fingerprint is the extent of the text written to it so far.
type fingerprint struct {
	digest  *xxhash.Digest
	size    int64
	lines   int64
	opening []byte // up to headSize bytes
	tail    tail
	unended uint32 // the checksum of what follows the last line break
}

func newFingerprint() *fingerprint { return &fingerprint{digest: xxhash.New()} }

func (f *fingerprint) Write(text []byte) (int, error) {
	f.opening = append(f.opening, text[:min(len(text), headSize-len(f.opening))]...)
	f.size += int64(len(text))
	f.lines += int64(bytes.Count(text, newline))
	f.followTail(text)
	return f.digest.Write(text)
}

var newline = []byte{'\n'}

func (f *fingerprint) followTail(text []byte) {
	// Only the last few lines are summed.
	before := len(text)
	for i := 0; i <= len(f.tail) && before >= 0; i++ {
		before = bytes.LastIndexByte(text[:before], '\n')
	}
	if before >= 0 {
		text = text[before+1:]
		f.unended = 0
	}
	for line := range bytes.Lines(text) {
		f.unended = crc32.Update(f.unended, crc32.IEEETable, line)
		if line[len(line)-1] == '\n' {
			f.tail.push(f.unended)
			f.unended = 0
		}
	}
}

// readTo takes text until the fingerprint covers size bytes. It returns io.EOF if there are fewer.
func (f *fingerprint) readTo(text io.Reader, size int64) error {
	_, err := io.CopyN(f, text, size-f.size)
	return err
}

func (f *fingerprint) extent() extent {
	m := mark{size: f.size, sum: f.digest.Sum64(), head: headOf(f.opening)}
	return extent{mark: m, tail: f.tail, lines: f.lines}
}

func headOf(opening []byte) uint32 {
	if len(opening) < headSize {
		return 0
	}
	return uint32(xxhash.Sum64(opening))
}
