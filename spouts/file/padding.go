package file

import (
	"bytes"
)

// Some writers make a file large in advance, and then fill it from its start. The zeros at its end are padding,
// and no part of its text.

// isPadded reports whether the open file ends in padding.
func (f *logFile) isPadded() bool { return f.isPaddedAt(f.info.Size()) }

func (f *logFile) isPaddedAt(size int64) bool {
	var last [1]byte
	n, _ := f.handle.ReadAt(last[:], size-1)
	return n == 1 && last[0] == 0 && f.isPlain()
}

// endOfText returns where the padding starts in the first size bytes of the open file, or else size.
func (f *logFile) endOfText(size int64) int64 {
	if !f.isPaddedAt(size) {
		return size
	}
	block := make([]byte, readSize)
	for end := size; end > 0; end -= readSize {
		start := max(0, end-readSize)
		if used := f.usedOf(block[:end-start], start); used > 0 {
			return start + used
		}
	}
	return 0
}

// endOfTextAfter is endOfText for a file that was padded from a known place on. It reads only what is new.
func (f *logFile) endOfTextAfter(end int64) int64 {
	block := make([]byte, readSize)
	for {
		used := f.usedOf(block, end)
		if used == 0 {
			return end
		}
		end += used
	}
}

var zeros [readSize]byte

// usedOf reads a block, and returns its length without the zeros at its end.
func (f *logFile) usedOf(block []byte, at int64) int64 {
	n, _ := f.handle.ReadAt(block, at) // Reading the text reports the error.
	if bytes.Equal(block[:n], zeros[:n]) {
		return 0
	}
	return int64(len(bytes.TrimRight(block[:n], "\x00")))
}
