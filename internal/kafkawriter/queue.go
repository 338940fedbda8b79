package kafkawriter

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"time"

	"github.com/segmentio/kafka-go/compress"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// recordBatchBytes is half of what a topic takes by default.
const recordBatchBytes = 512 << 10

// A queue is the messages that wait for one partition.
type queue struct {
	messages []message
	// front is how many of them were last encoded, and limit how many may be.
	front, limit int
}

// An encoder makes Kafka's record batches, and reuses its buffers.
type encoder struct {
	compression compress.Compression
	record      []byte
	records     []byte
	compressed  bytes.Buffer
}

// encodeFront returns the messages at the front of a queue as one record batch.
func (e *encoder) encodeFront(q *queue) ([]byte, error) {
	e.records = e.records[:0]
	for q.front = 0; q.front < min(len(q.messages), q.limit) && len(e.records) < recordBatchBytes; q.front++ {
		m := q.messages[q.front]
		e.record = (&kmsg.Record{OffsetDelta: int32(q.front), Key: m.key, Value: m.value}).AppendTo(e.record[:0])
		body := e.record[1:] // after a length of zero
		e.records = append(binary.AppendVarint(e.records, int64(len(body))), body...)
	}
	payload := e.records
	if codec := e.compression.Codec(); codec != nil {
		e.compressed.Reset()
		writer := codec.NewWriter(&e.compressed)
		_, err := writer.Write(payload)
		if err := errors.Join(err, writer.Close()); err != nil {
			return nil, err
		}
		payload = e.compressed.Bytes()
	}

	const lengthEnd, checksumAt, checksumEnd, headerSize = 12, 17, 21, 61
	now := time.Now().UnixMilli()
	batch := (&kmsg.RecordBatch{
		Length: int32(headerSize - lengthEnd + len(payload)), PartitionLeaderEpoch: -1, Magic: 2, Attributes: int16(e.compression),
		LastOffsetDelta: int32(q.front - 1), FirstTimestamp: now, MaxTimestamp: now,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, NumRecords: int32(q.front), Records: payload,
	}).AppendTo(make([]byte, 0, headerSize+len(payload)))
	binary.BigEndian.PutUint32(batch[checksumAt:], crc32.Checksum(batch[checksumEnd:], crc32.MakeTable(crc32.Castagnoli)))
	return batch, nil
}
