package kafka

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

// maxRecordSize leaves a message of the largest size room for its key and headers.
const maxRecordSize = topology.MaxMessageSize + 1<<20

var errMalformed = errors.New("a record is malformed")

// A record is one message. Its slices last until the next is decoded.
type record struct {
	offset int64
	millis int64
	// key is nil if the record has none. headers is still encoded.
	key, value, headers []byte
	// fault, if set, is why the message cannot be emitted; value is then as much as is known of it.
	fault error
}

// A decoder yields the committed messages of a chunk.
type decoder struct {
	record
	// position is the offset after all that has been yielded or passed over.
	position int64

	batches  []byte
	last     int64 // the position after the chunk
	aborted  []kmsg.FetchResponseTopicPartitionAbortedTransaction
	aborting map[int64]bool // the producers that are inside an aborted transaction

	batch  batch
	left   int // of its records
	window window
}

func (d *decoder) open(c *chunk) {
	d.batches, d.aborted, d.position, d.last, d.left = c.batches, c.aborted, c.position.Load(), c.next, 0
	clear(d.aborting)
}

// next decodes the next message into d.record, and reports whether there was one.
func (d *decoder) next() bool {
	for {
		for d.left <= 0 {
			if len(d.batches) == 0 {
				d.position = d.last
				return false
			}
			d.openBatch()
		}
		d.left--
		if err := d.decodeRecord(); err != nil {
			// The checksum was right, so fetching again would not help.
			d.left = 0
			from := max(d.position, d.batch.baseOffset())
			d.record = record{offset: from, value: d.batch, fault: fmt.Errorf("offsets %d to %d cannot be decoded: %w", from, d.batch.nextOffset()-1, err)}
			d.position = d.batch.nextOffset()
			return true
		}
		// A fetch returns the whole batch that its offset lies in. A record without a value is a tombstone.
		if d.offset >= d.position {
			if d.position = d.offset + 1; d.value != nil || d.fault != nil {
				return true
			}
		}
	}
}

func (d *decoder) openBatch() {
	size := batch(d.batches).size()
	d.batch, d.batches = d.batches[:size], d.batches[size:]
	attributes := d.batch.attributes()
	if attributes&(inTransaction|controlBit) != 0 && !d.isCommittedData() || d.batch.nextOffset() <= d.position {
		return
	}
	d.left = d.batch.count()
	d.window.open(attributes&codecMask, d.batch[batchHeaderSize:])
}

// isCommittedData follows the transactions that the broker listed as aborted. Each runs from its first
// offset to its producer's next control batch.
func (d *decoder) isCommittedData() bool {
	for ; len(d.aborted) > 0 && d.aborted[0].FirstOffset < d.batch.nextOffset(); d.aborted = d.aborted[1:] {
		if d.aborting == nil {
			d.aborting = map[int64]bool{}
		}
		d.aborting[d.aborted[0].ProducerID] = true
	}
	if d.batch.attributes()&controlBit != 0 {
		delete(d.aborting, d.batch.producer())
		return false
	}
	return !d.aborting[d.batch.producer()]
}

func (d *decoder) decodeRecord() error {
	w := &d.window
	if err := w.need(binary.MaxVarintLen32); err != nil { // The smallest record is longer than that.
		return err
	}
	size, rest := varint(w.data)
	if rest == nil || size < 1 {
		return errMalformed
	}
	held := int(min(size, maxRecordSize))
	w.data = rest
	if err := w.need(held); err != nil {
		return err
	}
	body := w.data[1:held:held] // after the unused attributes
	w.data, w.excess = w.data[held:], size-int64(held)

	timeDelta, body := varint(body)
	offsetDelta, body := varint(body)
	d.offset, d.millis, d.fault = d.batch.baseOffset()+offsetDelta, d.batch.baseTime()+timeDelta, nil
	if body == nil || offsetDelta < 0 || offsetDelta >= d.batch.nextOffset()-d.batch.baseOffset() {
		return errMalformed
	}
	if d.batch.attributes()&appendTimeBit != 0 {
		d.millis = d.batch.maxTime()
	}
	d.key, body = field(body)
	d.value, d.headers = field(body)
	switch {
	case w.excess > 0 || len(d.value) > topology.MaxMessageSize:
		if d.headers == nil {
			_, d.value = varint(body)
		}
		d.fault = fmt.Errorf("the record has %s, and a message may have at most %s", option.Size(size), option.Size(topology.MaxMessageSize))
	case d.headers == nil:
		return errMalformed
	}
	return nil
}

// varint returns a zigzag number and the bytes after it, which are nil if it is malformed.
func varint(data []byte) (int64, []byte) {
	var zigzag uint64
	for i, b := range data {
		if zigzag |= uint64(b&0x7f) << (7 * uint(i) & 63); b < 0x80 {
			return int64(zigzag>>1) ^ -int64(zigzag&1), data[i+1:]
		}
	}
	return 0, nil
}

// field returns bytes that follow their length, or nil for a null, and the rest as varint does.
func field(data []byte) (value, rest []byte) {
	size, rest := varint(data)
	switch {
	case size < 0:
		return nil, rest
	case size > int64(len(rest)):
		return nil, nil
	}
	return rest[:size], rest[size:]
}
