// Package kafkawriter delivers saved batches to a Kafka topic, each partition's messages in order.
package kafkawriter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/compress"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/downspout-go/downspout/internal/kafkaclient"
	"github.com/downspout-go/downspout/topology"
)

const (
	allReplicas = -1
	// replicationWait is how long a leader may wait for its replicas.
	replicationWait = 20 * time.Second
)

// These name a batch's columns, so that one saved under an earlier config is still written as it was meant.
// Without a value, a message is the other columns as a JSON object.
const (
	KeyColumn   = "_kafka_key"
	ValueColumn = "_kafka_value"
)

// A Writer writes batches. It remembers how far it got, so a retry sends only what was not confirmed.
type Writer struct {
	client  *kafkaclient.Client
	topic   string
	least   int // how many partitions the topic must have
	encoder encoder
	leaders []string // by partition; nil after a failure

	token    string
	dealer   dealer
	rejected map[int]error
}

// New returns a Writer that owns the client.
func New(client *kafkaclient.Client, topic string, compression compress.Compression) *Writer {
	return &Writer{client: client, topic: topic, encoder: encoder{compression: compression}}
}

// NewAddressed returns a Writer of rows that are a partition's number and a message. It refuses none: a
// message that the topic does not take holds up those behind it.
func NewAddressed(client *kafkaclient.Client, topic string, partitions int) *Writer {
	w := New(client, topic, compress.Lz4)
	w.dealer.addressed, w.least = true, partitions
	return w
}

// Deliver implements topology.Courier.
func (w *Writer) Deliver(ctx context.Context, batch topology.Batch) error {
	if w.leaders == nil {
		if err := w.locate(ctx); err != nil {
			return err
		}
	}
	if batch.Token != w.token || len(w.leaders) != len(w.dealer.queues) {
		w.token, w.rejected = batch.Token, map[int]error{}
		w.dealer.reset(len(w.leaders))
	}
	for w.dealer.deal(batch, w.leaders) {
		if err := w.send(ctx); err != nil {
			w.leaders = nil
			return err
		}
	}
	w.leaders = nil // The next batch sees added partitions.
	if len(w.rejected) > 0 {
		return &topology.Refusal{Rejected: w.rejected, Delivered: slices.Repeat([]bool{true}, batch.Len())}
	}
	return nil
}

func (w *Writer) locate(ctx context.Context) error {
	topics, err := w.client.Topics(ctx, w.topic)
	if err != nil {
		return err
	}
	if len(topics) != 1 {
		return fmt.Errorf("the broker did not describe topic %q", w.topic)
	}
	if err := w.client.Problem(ctx, topics[0], "topic", "Write"); err != nil {
		return err
	}
	if len(topics[0].Leaders) < w.least {
		return fmt.Errorf("topic %q has %d partitions, and needs %d", w.topic, len(topics[0].Leaders), w.least)
	}
	if !slices.ContainsFunc(topics[0].Leaders, isLeader) {
		return fmt.Errorf("no partition of topic %q has a leader", w.topic)
	}
	w.leaders = topics[0].Leaders
	return nil
}

func isLeader(addr string) bool { return addr != "" }

// Try counts the topic's partitions, and tests the permission with a request that has no messages. A broker refuses
// that in any case, but looks at the permission first.
func (w *Writer) Try(ctx context.Context) (partitions int, err error) {
	if err := w.locate(ctx); err != nil {
		return 0, err
	}
	index := slices.IndexFunc(w.leaders, isLeader)
	answers, err := w.produce(ctx, w.leaders[index], []kmsg.ProduceRequestTopicPartition{{Partition: int32(index), Records: []byte{}}})
	for _, answer := range answers {
		if refusal := w.failure(answer); kafkaclient.IsMistake(refusal) {
			return 0, refusal
		}
	}
	return len(w.leaders), err
}

// send writes the front of each partition's queue, to all leaders at once.
func (w *Writer) send(ctx context.Context) error {
	parts := map[string][]kmsg.ProduceRequestTopicPartition{}
	for i := range w.dealer.queues {
		if q := &w.dealer.queues[i]; len(q.messages) > 0 {
			records, err := w.encoder.encodeFront(q)
			if err != nil {
				return err
			}
			parts[w.leaders[i]] = append(parts[w.leaders[i]], kmsg.ProduceRequestTopicPartition{Partition: int32(i), Records: records})
		}
	}
	var (
		sending sync.WaitGroup
		mu      sync.Mutex
		failure error
	)
	for leader, partitions := range parts {
		sending.Go(func() {
			answers, err := w.produce(ctx, leader, partitions)
			mu.Lock()
			defer mu.Unlock()
			for _, answer := range answers {
				err = cmp.Or(err, w.settle(&w.dealer.queues[answer.Partition], w.failure(answer)))
			}
			failure = cmp.Or(failure, err)
		})
	}
	sending.Wait()
	return failure
}

// settle acts on the answer to a queue's front. Messages that are refused for what they are get halved,
// until the one at fault stands alone.
func (w *Writer) settle(q *queue, err error) error {
	switch {
	case err == nil:
		q.limit = min(2*q.limit, math.MaxInt32)
	case !errors.Is(err, kafka.MessageSizeTooLarge) && !errors.Is(err, kafka.RecordListTooLarge) && !errors.Is(err, kafka.InvalidRecord):
		return err
	case q.front > 1:
		q.limit = q.front / 2
		return nil
	case w.dealer.addressed:
		return fmt.Errorf("%w; raise the topic's max.message.bytes above %d", err, len(q.messages[0].value))
	default:
		w.rejected[q.messages[0].row] = err
	}
	q.messages = q.messages[q.front:]
	return nil
}

func (w *Writer) produce(ctx context.Context, leader string, partitions []kmsg.ProduceRequestTopicPartition) ([]kmsg.ProduceResponseTopicPartition, error) {
	if !isLeader(leader) {
		return nil, fmt.Errorf("partition %s/%d has no leader", w.topic, partitions[0].Partition)
	}
	reply, err := (&kmsg.ProduceRequest{
		Version: 9, Acks: allReplicas, TimeoutMillis: int32(replicationWait.Milliseconds()),
		Topics: []kmsg.ProduceRequestTopic{{Topic: w.topic, Partitions: partitions}},
	}).RequestWith(ctx, w.client.Broker(leader))
	if err != nil {
		return nil, err
	}
	if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != len(partitions) {
		return nil, fmt.Errorf("the broker at %s did not answer for every partition", leader)
	}
	return reply.Topics[0].Partitions, nil
}

func (w *Writer) failure(answer kmsg.ProduceResponseTopicPartition) error {
	err := kafkaclient.TopicFailure(answer.ErrorCode, "topic", w.topic, "Write")
	if errors.Is(err, kafka.InvalidRecord) && len(answer.ErrorRecords) > 0 && answer.ErrorRecords[0].ErrorMessage != nil {
		return fmt.Errorf("%w: %s", err, *answer.ErrorRecords[0].ErrorMessage)
	}
	return err
}

// Close drops the connections.
func (w *Writer) Close() error {
	w.client.Close()
	return nil
}
