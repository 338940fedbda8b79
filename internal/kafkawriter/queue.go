package kafkawriter

import (
	"bytes"
	"io"

	"github.com/segmentio/kafka-go"
)

const (
	// recordBatchBytes is half of what a topic takes by default.
	recordBatchBytes = 512 << 10
	// recordOverhead is about what Kafka's format adds to a message.
	recordOverhead = 12
)

// A queue is the messages that wait for one partition.
type queue struct {
	messages []message
	// front is how many of them were last sent, and limit how many may be.
	front, limit int
}

// takeFront returns the messages for the next record batch. They stay in the queue until it is answered.
func (q *queue) takeFront() kafka.RecordReader {
	size := 0
	for q.front = 0; q.front < min(len(q.messages), q.limit) && size < recordBatchBytes; q.front++ {
		size += len(q.messages[q.front].key) + len(q.messages[q.front].value) + recordOverhead
	}
	return &recordReader{messages: q.messages[:q.front]}
}

// A recordReader hands messages to kafka-go, in one Record that it reuses.
type recordReader struct {
	messages   []message
	record     kafka.Record
	key, value payload
}

// payload is a kafka.Bytes.
type payload struct{ bytes.Reader }

func (*payload) Close() error { return nil }

func (r *recordReader) ReadRecord() (*kafka.Record, error) {
	if len(r.messages) == 0 {
		return nil, io.EOF
	}
	m := r.messages[0]
	r.messages = r.messages[1:]
	r.value.Reset(m.value)
	r.record = kafka.Record{Value: &r.value}
	if m.key != nil {
		r.key.Reset(m.key)
		r.record.Key = &r.key
	}
	return &r.record, nil
}
