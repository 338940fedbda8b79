package spool

import (
	"encoding/binary"
	"slices"

	"github.com/zeebo/xxh3"
)

// A record is a header, a channel name and a payload. The header's numbers are little-endian:
//
//	0   4  the size of the whole record
//	4   4  a tag made from the size and the record's position, by which it is found again after damage
//	8   4  the low half of the XXH3 hash of all that follows
//	12  8  the time, in Unix nanoseconds
//	20  4  the kind in the top byte, and the size of the channel name in the others
const (
	tagAt      = 4
	sumAt      = 8
	timeAt     = 12
	kindAt     = 20
	headerSize = 24

	channelBits = 24
	maxRecord   = 1 << channelBits
)

var le = binary.LittleEndian

// Kind says what a record stands for. The numbers are part of the format.
type Kind uint8

const (
	// Message is a whole message.
	Message Kind = iota
	// Oversize is the start of a message that was too large to keep.
	Oversize
	// Break is no message, but a time at which the source was heard, next to which messages may be missing.
	// Its payload, if it has one, is the time since which they are, as 8 bytes.
	Break
	// Marker is no message, but a place that the source gave to other spools too. Its payload is its
	// number in decimal, and its channel says how it was heard.
	Marker
	// Damage is never written. It stands for bytes that are missing or fail their checksum.
	Damage
)

// A Record is what a [Cursor] reads. It ends where the cursor then stands.
type Record struct {
	Kind     Kind
	Position int64
	Time     int64 // Unix nanoseconds
	Channel  []byte
	Payload  []byte
}

// A Batch is records that are written together.
type Batch struct {
	bytes    []byte
	messages int64
	time     int64
}

// Add copies in a record, whose channel and payload together are under 16 MiB.
func (b *Batch) Add(kind Kind, time int64, channel, payload []byte) {
	start := len(b.bytes)
	b.bytes = append(b.bytes, make([]byte, headerSize)...)
	header := b.bytes[start:][:headerSize]
	le.PutUint32(header, uint32(headerSize+len(channel)+len(payload)))
	le.PutUint64(header[timeAt:], uint64(time))
	le.PutUint32(header[kindAt:], uint32(kind)<<channelBits|uint32(len(channel)))
	b.bytes = append(append(b.bytes, channel...), payload...)
	b.time = time
	if kind < Break {
		b.messages++
	}
}

// markBreak puts a Break before the records.
func (b *Batch) markBreak() {
	var first Batch
	first.Add(Break, b.time, nil, nil)
	b.bytes = slices.Insert(b.bytes, 0, first.bytes...)
}

// Empty reports whether the batch has no record.
func (b *Batch) Empty() bool { return len(b.bytes) == 0 }

// seal fills in the tags and checksums for a batch that starts at position.
func (b *Batch) seal(position int64) {
	for rest := b.bytes; len(rest) > 0; {
		size := le.Uint32(rest)
		le.PutUint32(rest[tagAt:], tag(position, size))
		le.PutUint32(rest[sumAt:], uint32(xxh3.Hash(rest[timeAt:size])))
		rest, position = rest[size:], position+int64(size)
	}
}

func tag(position int64, size uint32) uint32 {
	return uint32((uint64(position)<<channelBits + uint64(size)) * 0x9e3779b97f4a7c15 >> 32)
}

// recordSize returns the size of the record whose header this is, or 0 if none starts at position.
func recordSize(header []byte, position int64) int {
	size := le.Uint32(header)
	if size < headerSize || size >= maxRecord || le.Uint32(header[tagAt:]) != tag(position, size) {
		return 0
	}
	return int(size)
}

// decode fills r from a whole record, and reports whether that is intact.
func (r *Record) decode(record []byte, position int64) bool {
	word := le.Uint32(record[kindAt:])
	payloadAt := headerSize + int(word%maxRecord)
	if payloadAt > len(record) || le.Uint32(record[sumAt:]) != uint32(xxh3.Hash(record[timeAt:])) {
		return false
	}
	r.Kind, r.Position, r.Time = Kind(word>>channelBits), position, int64(le.Uint64(record[timeAt:]))
	r.Channel, r.Payload = record[headerSize:payloadAt], record[payloadAt:]
	return true
}
