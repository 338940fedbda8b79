package kafka

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

// A batch is a record batch of format 2, which Kafka has written since 0.11. Its methods read the header.
type batch []byte

const (
	batchPrefixSize = 12 // the base offset and the length of the rest
	batchMagicAt    = 16
	batchChecksumAt = 17
	batchHeaderSize = 61
)

// A batch's attributes.
const (
	codecMask     = 0x07
	appendTimeBit = 0x08
	inTransaction = 0x10
	controlBit    = 0x20
)

func (b batch) baseOffset() int64 { return int64(binary.BigEndian.Uint64(b)) }
func (b batch) size() int         { return batchPrefixSize + int(binary.BigEndian.Uint32(b[8:])) }
func (b batch) attributes() byte  { return b[22] }
func (b batch) baseTime() int64   { return int64(binary.BigEndian.Uint64(b[27:])) }
func (b batch) maxTime() int64    { return int64(binary.BigEndian.Uint64(b[35:])) }
func (b batch) producer() int64   { return int64(binary.BigEndian.Uint64(b[43:])) }
func (b batch) count() int        { return int(int32(binary.BigEndian.Uint32(b[57:]))) }

// nextOffset is the offset after the batch, even if compaction has removed its last records, or all.
func (b batch) nextOffset() int64 { return b.baseOffset() + int64(binary.BigEndian.Uint32(b[23:])) + 1 }

var (
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)
	errChecksum = errors.New("fails its checksum")
)

// wholeBatches returns the sound batches that data starts with, up to the offset goal, and the offset
// after them. A broker cuts its reply at any byte. A damaged batch is an error once it comes first.
func wholeBatches(data []byte, from, goal int64) (batches []byte, next int64, err error) {
	size, next := 0, from
	for b := batch(data); len(b) > batchMagicAt && b.size() <= len(b) && next < goal; b = data[size:] {
		if b.baseOffset() >= goal {
			return data[:size], goal, nil
		}
		if err := b.verify(); err != nil && next == from {
			return nil, from, fmt.Errorf("the batch at offset %d %w; if that lasts, reset the group's offset to after it", from, err)
		} else if err != nil {
			break
		}
		size, next = size+b.size(), max(next, b.nextOffset())
	}
	return data[:size], next, nil
}

func (b batch) verify() error {
	if magic := b[batchMagicAt]; magic != 2 {
		return fmt.Errorf("has message format %d, and only format 2 can be read", magic)
	}
	if b.size() < batchHeaderSize || crc32.Checksum(b[batchChecksumAt+4:b.size()], castagnoli) != binary.BigEndian.Uint32(b[batchChecksumAt:]) {
		return errChecksum
	}
	return nil
}
