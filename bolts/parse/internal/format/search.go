package format

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"unsafe"
)

const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// indexFrom returns where b next is from pos on, or len(text).
func indexFrom(text []byte, pos int, b byte) int {
	return pos + int(min(uint(bytes.IndexByte(text[pos:], b)), uint(len(text)-pos))) // -1 is the largest uint.
}

// indexNear is indexFrom for a byte that is often close: looking at two words costs less than a call.
func indexNear(text []byte, pos int, b byte) int {
	if end := inWord(text, pos, b); end < 8 {
		return min(pos+end, len(text))
	} else if end = inWord(text, pos+8, b); end < 8 {
		return min(pos+8+end, len(text))
	}
	return indexFrom(text, pos, b)
}

// wordAt returns the eight bytes at pos, which the caller has checked to be within text's capacity.
// Slicing would check that again, at a tenth of the cost of a line.
func wordAt(text []byte, pos int) uint64 {
	return binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(text)), pos))[:])
}

// marks sets the top bit of the first byte of word that is b, and perhaps those of later bytes.
func marks(word uint64, b byte) uint64 {
	word ^= lowBits * uint64(b)
	return (word - lowBits) &^ word & highBits
}

// allMarks sets the top bit of each byte of word that is b, and no other.
func allMarks(word uint64, b byte) uint64 {
	word ^= lowBits * uint64(b)
	return ^(word&^highBits + ^uint64(highBits) | word) & highBits
}

// appendStops appends each place of b in text, and then len(text). Finding them all at once is quicker than
// one by one, where each search has to wait for the result of the last.
func appendStops(stops []int, text []byte, b byte) []int {
	base := 0
	for ; base < len(text) && base+32 <= cap(text); base += 32 {
		for found := places((*[32]byte)(text[base:base+32]), b); found != 0; found &= found - 1 {
			stops = append(stops, base+bits.TrailingZeros64(found))
		}
	}
	for len(stops) > 0 && stops[len(stops)-1] >= len(text) {
		stops = stops[:len(stops)-1]
	}
	for ; base < len(text); base++ {
		if text[base] == b {
			stops = append(stops, base)
		}
	}
	return append(stops, len(text))
}

// places returns a bit for each byte of block that is b.
func places(block *[32]byte, b byte) uint64 {
	word := func(at int) uint64 {
		const gather = 0x0002040810204081 // Multiplying by it brings the marks together in the top byte.
		return allMarks(binary.LittleEndian.Uint64(block[at:]), b) * gather >> 56 << at
	}
	return word(0) | word(8) | word(16) | word(24)
}

// inWord returns how far b is from pos, or 8 if it is further or that many bytes cannot be read. It may
// find b past the end of text, in its spare capacity.
func inWord(text []byte, pos int, b byte) int {
	if pos+8 > cap(text) {
		return 8
	}
	return bits.TrailingZeros64(marks(wordAt(text, pos), b)) >> 3
}

// A literal is fixed text that is compared a word at a time.
type literal struct {
	text         string
	words, masks [2]uint64 // for surelyAt
}

func newLiteral(text string) literal {
	var start, mask [16]byte
	copy(mask[:copy(start[:], text)], bytes.Repeat([]byte{0xff}, 16))
	if len(text) > len(start) {
		return literal{text: text, words: [2]uint64{1}} // No masked word is equal to that.
	}
	return literal{text, [2]uint64{wordAt(start[:], 0), wordAt(start[:], 8)}, [2]uint64{wordAt(mask[:], 0), wordAt(mask[:], 8)}}
}

// at reports whether the literal is in line at pos.
func (l *literal) at(line []byte, pos int) bool {
	return pos+len(l.text) <= len(line) && string(line[pos:pos+len(l.text)]) == l.text
}

// surelyAt is a quicker at, which is false for a long literal and near the end of line's capacity.
func (l *literal) surelyAt(line []byte, pos int) bool {
	return pos+16 <= cap(line) && pos+len(l.text) <= len(line) &&
		(wordAt(line, pos)&l.masks[0]^l.words[0])|(wordAt(line, pos+8)&l.masks[1]^l.words[1]) == 0
}

func skipSpace(text []byte, pos int) int {
	for pos < len(text) && text[pos] <= ' ' && (text[pos] == ' ' || text[pos]-'\t' <= '\r'-'\t') {
		pos++
	}
	return pos
}

func isDigit(b byte) bool { return b-'0' <= 9 }
