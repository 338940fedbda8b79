package tuple

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"github.com/downspout-go/downspout/internal/short"
)

// AppendCuts adds to a String column up to 64 values, each of which is in text from one position up to another.
// One that is a dash, as logs write a missing value, or that ends before it begins, is null.
func (c *Column) AppendCuts(text []byte, from, to []uint32) {
	had, count := len(c.ends), len(from)
	c.ends = slices.Grow(c.ends, count)[:had+count]
	ends, joined, to := c.ends[had:], c.bytes, to[:count]
	var nulls uint64
	for i, start := range from {
		size, at := int(to[i])-int(start), len(joined)
		if size > short.Size || size <= 0 || int(start)+short.Size > len(text) || at+short.Size > cap(joined) {
			if size < 0 || size == 1 && text[start] == '-' {
				nulls |= 1 << (i & 63)
			} else {
				joined = append(joined, text[start:to[i]]...)
			}
			ends[i] = uint32(len(joined))
			continue
		}
		value := (*[short.Size]byte)(text[start:])
		short.Copy((*[short.Size]byte)(joined[at:at+short.Size]), value)
		var dash int // Dashes come at random, so this has no branch to guess wrongly.
		if size<<8|int(value[0]) == 1<<8|'-' {
			dash = 1
		}
		nulls |= uint64(dash) << (i & 63)
		joined = joined[:at+size-dash]
		ends[i] = uint32(len(joined))
	}
	c.bytes = joined
	if nulls != 0 {
		c.padNulls(had + bits.Len64(nulls))
	}
	for ; nulls != 0; nulls &= nulls - 1 {
		c.nulls[had+bits.TrailingZeros64(nulls)] = true
	}
}

// TryCuts is a short cut for [Converter.Parse] of several values, each of which is in text from one position up to
// another. It appends them for as long as they are spelt in the usual way, and returns how many it has appended.
func (v *Converter) TryCuts(dst *Column, text []byte, from, to []uint32) int {
	to = to[:len(from)]
	had := len(dst.words)
	if dst.field.Type == IP {
		for i, start := range from {
			if start > to[i] || !dst.TryIPv4(text[start:to[i]]) {
				return i
			}
		}
		return len(from)
	}
	if !dst.inWords() {
		return 0
	}
	words := slices.Grow(dst.words, len(from))[:had+len(from)]
	done := 0
	switch dst.field.Type {
	case Int, Uint:
		done = cutIntegers(words[had:], text, from, to)
	case Float:
		done = cutDecimals(words[had:], text, from, to)
	case Time:
		done = v.last.repeats(words[had:], text, from, to, v.zoneOf(dst))
	default:
	}
	dst.words = words[:had+done]
	return done
}

// shortWord returns the eight bytes at start, unless the value is not from one to eight bytes long or text ends too soon.
func shortWord(text []byte, start, end uint32) (word uint64, ok bool) {
	if end-start-1 >= 8 || int(start)+8 > len(text) {
		return 0, false
	}
	return binary.LittleEndian.Uint64(text[start:]), true
}

func cutIntegers(words []uint64, text []byte, from, to []uint32) int {
	for i, start := range from {
		word, ok := shortWord(text, start, to[i])
		word = digitsIn(word, int(to[i]-start))
		if !ok || notDigits(word) != 0 {
			return i
		}
		words[i] = valueOf(word)
	}
	return len(from)
}

// cutDecimals takes numbers with a point before their last digit. One division of two exact floats rounds correctly.
func cutDecimals(words []uint64, text []byte, from, to []uint32) int {
	for i, start := range from {
		word, ok := shortWord(text, start, to[i])
		word = digitsIn(word, int(to[i]-start))
		point := uint(bits.TrailingZeros64(notDigits(word))) &^ 7 // in bits
		if !ok || point >= 56 || byte(word>>point) != '.'^'0' {
			return i
		}
		whole := word & (1<<point - 1)
		word = word&^(1<<(point+8)-1) | whole<<8
		if notDigits(word) != 0 {
			return i
		}
		words[i] = math.Float64bits(float64(int64(valueOf(word))) / powersOfTen[7-point/8])
	}
	return len(from)
}
