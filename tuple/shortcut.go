package tuple

import (
	"encoding/binary"
	"math/bits"

	"github.com/downspout-go/downspout/internal/short"
)

// TryDigits appends to an Int or Uint column a number of up to eight digits, and reports whether text was
// one. It is a short cut for a parser's inner loop, to try before [Converter.Parse]. It has no branch that
// depends on the number, for which it reads, and ignores, text's spare capacity.
func (c *Column) TryDigits(text []byte) bool {
	if uint(len(text)-1) >= 8 || cap(text) < 8 {
		return false
	}
	word := digitsIn(binary.LittleEndian.Uint64(text[:8]), len(text))
	if notDigits(word) != 0 {
		return false
	}
	c.words = append(c.words, valueOf(word))
	return true
}

// digitsIn returns the first one to eight bytes of word as digits, with zeros before them.
func digitsIn(word uint64, size int) uint64 { return (word ^ zeroDigits) << (uint(64-8*size) & 63) }

// valueOf returns the number that eight digits spell.
func valueOf(word uint64) uint64 {
	word = (word*10 + word>>8) & 0x00ff00ff00ff00ff
	word = (word*100 + word>>16) & 0x0000ffff0000ffff
	return (word*10000 + word>>32) & 0xffffffff
}

const zeroDigits = 0x3030303030303030

// notDigits marks the first byte of word that is above 9, and perhaps later bytes.
func notDigits(word uint64) uint64 { return (word | (word + 0x0606060606060606)) & 0xf0f0f0f0f0f0f0f0 }

// TryIPv4 is to an IP column what [Column.TryDigits] is to a number's.
func (c *Column) TryIPv4(text []byte) bool {
	if cap(text) < 16 {
		return false
	}
	// Finding the dots first lets the processor read the four numbers side by side.
	window := (*[16]byte)(text[:16])
	end := uint64(1) << (len(text) & 15)
	stops := dotsIn(binary.LittleEndian.Uint64(window[:8])) | dotsIn(binary.LittleEndian.Uint64(window[8:]))<<8
	stops = stops&(end-1) | end
	var addr, wrong uint64
	start := uint(0)
	for range 4 {
		stop := uint(bits.TrailingZeros64(stops))
		size := stop - start
		word := uint64(binary.LittleEndian.Uint32(window[min(start, 12):])) ^ zeroDigits
		word = word << ((24 - 8*size) & 63) & 0xffffff
		octet := word&0xff*100 + word>>8&0xff*10 + word>>16
		wrong |= notDigits(word) | octet>>8 | (octet-leastOctet[size&3])>>8 | uint64(size>>2)
		addr = addr<<8 | octet
		stops &= stops - 1
		start = stop + 1
	}
	if wrong|stops != 0 || len(text) >= len(window) {
		return false
	}
	c.bytes = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(c.bytes, 0), 0xffff<<32|addr)
	return true
}

// dotsIn returns a bit for each byte of word that is a dot.
func dotsIn(word uint64) uint64 {
	const lowSevens, gather = 0x7f7f7f7f7f7f7f7f, 0x0002040810204081 // Multiplying by gather brings the top bits together.
	word ^= 0x2e2e2e2e2e2e2e2e
	return ^(word&lowSevens + lowSevens | word | lowSevens) * gather >> 56
}

// leastOctet refuses an empty number, and leading zeros, which some read as octal. It is indexed by the number of digits.
var leastOctet = [4]uint64{256, 0, 10, 100}

// TryShortText is to a String column what [Column.TryDigits] is to a number's. It takes up to 64 bytes.
func (c *Column) TryShortText(text []byte) bool {
	const most = short.Size
	had := len(c.bytes)
	if len(text) > most || cap(text) < most || cap(c.bytes)-had < most {
		return false
	}
	short.Copy((*[most]byte)(c.bytes[had:had+most]), (*[most]byte)(text[:most]))
	c.bytes = c.bytes[:had+len(text)]
	c.ends = append(c.ends, uint32(len(c.bytes)))
	return true
}
