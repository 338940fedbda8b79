package kafka

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/segmentio/kafka-go/compress"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

const (
	// maxRecordSize leaves a message of the largest size room for its key and headers.
	maxRecordSize = topology.MaxMessageSize + 1<<20
	// batchHeaderSize is the bytes between a batch's Length and its Records.
	batchHeaderSize = 49
)

var errMalformed = errors.New("a record is malformed")

// A piecemeal reads one batch that the consumer cannot hand over: one that would not fit in the memory, one that is
// malformed, or one that compaction has left empty, which the consumer steps over without a word. It decompresses
// about a frame of records at a time, and has franz-go decode those as a batch of their own.
type piecemeal struct {
	*cursor
	fetched kmsg.FetchResponseTopicPartition
	batch   kmsg.RecordBatch
	records *bufio.Reader
	left    int32 // of the records
}

// newPiecemeal returns nil if nothing was fetched.
func newPiecemeal(c *cursor, fetched *kmsg.FetchResponseTopicPartition) (*piecemeal, error) {
	if len(fetched.RecordBatches) == 0 {
		return nil, nil
	}
	// With an offset beyond the batch, franz-go verifies the checksum and opens nothing.
	verified, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: math.MaxInt64}, fetched, nil, nil)
	if verified.Err != nil {
		return nil, verified.Err
	}
	m := &piecemeal{cursor: c, fetched: *fetched}
	if err := m.batch.ReadFrom(fetched.RecordBatches); err != nil {
		return nil, err
	}
	var stream io.Reader = bytes.NewReader(m.batch.Records)
	if codec := compress.Compression(m.batch.Attributes & codecMask).Codec(); codec != nil {
		stream = codec.NewReader(stream) // Closing it would only return it to a pool.
	}
	m.records = bufio.NewReader(stream)
	m.left = m.batch.NumRecords
	return m, nil
}

// codecMask is the bits of a batch's attributes that name its compression.
const codecMask = 0x07

// next returns the next piece, and whether it is the last.
func (m *piecemeal) next() (piece chunk, last bool) {
	from, after := m.offset.Load(), m.batch.FirstOffset+int64(m.batch.LastOffsetDelta)+1
	records, err := m.decode(from)
	if err != nil { // The checksum was right, so fetching again would not help.
		refusal := fmt.Errorf("offsets %d to %d cannot be decoded: %w", max(from, m.batch.FirstOffset), after-1, err)
		return chunk{partition: m.partition, next: after, refusal: refusal, refused: m.batch.Records}, true
	}
	switch {
	case m.left <= 0:
		from = after
	case len(records) > 0:
		from = records[len(records)-1].Offset + 1
	}
	return m.upToGoal(records, from), m.left <= 0 || from >= m.goal
}

func (m *piecemeal) decode(from int64) (_ []*kgo.Record, err error) {
	part := m.batch
	part.Attributes &^= codecMask
	part.Records = nil
	part.NumRecords = 0
	for m.left > 0 && len(part.Records) < tuple.FrameBytes && part.NumRecords < tuple.FrameRows {
		if part.Records, err = appendRecord(part.Records, m.records); err != nil {
			return nil, err
		}
		part.NumRecords++
		m.left--
	}
	part.Length = int32(batchHeaderSize + len(part.Records))
	m.fetched.RecordBatches = part.AppendTo(nil)
	options := kgo.ProcessFetchPartitionOpts{
		Offset: from, IsolationLevel: kgo.ReadCommitted(), KeepControlRecords: true, DisableCRCValidation: true,
	}
	decoded, _ := kgo.ProcessFetchPartition(options, &m.fetched, nil, func(read kgo.FetchBatchMetrics) {
		if read.NumRecords != int(part.NumRecords) {
			err = errMalformed
		}
	})
	return decoded.Records, cmp.Or(decoded.Err, err)
}

// appendRecord copies one record, with the length that it starts with. It cuts short one that is too large.
func appendRecord(dst []byte, src *bufio.Reader) ([]byte, error) {
	size, err := binary.ReadVarint(src)
	if err != nil || size < 1 {
		return nil, cmp.Or(err, errMalformed)
	}
	start, kept := len(dst), int(min(size, maxRecordSize))
	dst = slices.Grow(binary.AppendVarint(dst, size), kept)
	body := dst[len(dst) : len(dst)+kept]
	if _, err := io.ReadFull(src, body); err != nil {
		return nil, err
	}
	if size <= maxRecordSize {
		return dst[:len(dst)+kept], nil
	}
	if _, err := src.Discard(int(size) - kept); err != nil {
		return nil, err
	}
	body = stillTooLarge(body)
	return append(binary.AppendVarint(dst[:start], int64(len(body))), body...), nil
}

// stillTooLarge makes a whole record of the start of one. It has the same offset, and enough of a value to be refused.
func stillTooLarge(start []byte) []byte {
	fields := kbin.Reader{Src: start}
	record := kmsg.Record{Attributes: fields.Int8(), TimestampDelta64: fields.Varlong(), OffsetDelta: fields.Varint()}
	fields.VarintBytes() // the key
	fields.Varint()      // the length of the value
	record.Value = make([]byte, topology.MaxMessageSize+1)
	copy(record.Value, fields.Src)
	return record.AppendTo(nil)[1:] // after a length of zero
}
