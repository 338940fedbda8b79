package format

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// indexFrom returns where b next is from pos on, or len(text).
func indexFrom(text []byte, pos int, b byte) int {
	if i := bytes.IndexByte(text[pos:], b); i >= 0 {
		return pos + i
	}
	return len(text)
}

// indexNear is indexFrom for a byte that is often close: looking at two words costs less than a call.
func indexNear(text []byte, pos int, b byte) int {
	if pos+16 <= len(text) {
		near, pattern := text[pos:pos+16], lowBits*uint64(b)
		if found := zeroBytes(binary.LittleEndian.Uint64(near) ^ pattern); found != 0 {
			return pos + bits.TrailingZeros64(found)/8
		}
		if found := zeroBytes(binary.LittleEndian.Uint64(near[8:]) ^ pattern); found != 0 {
			return pos + 8 + bits.TrailingZeros64(found)/8
		}
		pos += 16
	}
	return indexFrom(text, pos, b)
}

// zeroBytes marks the first zero byte of word, and perhaps later bytes.
func zeroBytes(word uint64) uint64 { return (word - lowBits) &^ word & highBits }

// A literal is fixed text that is compared a word at a time.
type literal struct {
	text       string
	word, mask uint64 // its first eight bytes
}

func newLiteral(text string) literal {
	var word, mask [8]byte
	copy(mask[:copy(word[:], text)], "\xff\xff\xff\xff\xff\xff\xff\xff")
	return literal{text, binary.LittleEndian.Uint64(word[:]), binary.LittleEndian.Uint64(mask[:])}
}

// at reports whether the literal is in line at pos.
func (l *literal) at(line []byte, pos int) bool {
	if pos+8 <= len(line) && len(l.text) <= 8 {
		return binary.LittleEndian.Uint64(line[pos:])&l.mask == l.word
	}
	return pos+len(l.text) <= len(line) && string(line[pos:pos+len(l.text)]) == l.text
}

func skipSpace(text []byte, pos int) int {
	for pos < len(text) && text[pos] <= ' ' && (text[pos] == ' ' || text[pos]-'\t' <= '\r'-'\t') {
		pos++
	}
	return pos
}

func isDigit(b byte) bool { return b-'0' <= 9 }
