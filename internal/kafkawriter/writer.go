// Package kafkawriter delivers saved batches to a Kafka topic, each partition's messages in order.
package kafkawriter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/compress"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/produce"
	"golang.org/x/sync/errgroup"

	"github.com/downspout-go/downspout/internal/guard"
	"github.com/downspout-go/downspout/internal/kafkaclient"
	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/topology"
)

const (
	allReplicas = -1
	// replicationWait is how long a leader may wait for its replicas.
	replicationWait = 20 * time.Second
	// layoutLife is how long the topic's partitions and leaders are taken as known, while nothing fails.
	layoutLife = time.Second
)

// These name a batch's columns, so that one saved under an earlier config is still written as it was meant.
// Without a value, a message is the other columns as a JSON object.
const (
	KeyColumn   = "_kafka_key"
	ValueColumn = "_kafka_value"
)

// A Writer writes batches. It remembers how far it got, so a retry sends only what was not confirmed.
type Writer struct {
	client      *kafkaclient.Client
	topic       string
	least       int // how many partitions the topic must have
	compression compress.Compression

	leaders []string  // by partition
	located time.Time // when leaders was read; zero after a failure
	// throttled has the time until which each broker has asked, for a quota, to be sent nothing.
	throttled map[string]time.Time

	token    string
	dealer   dealer
	rejected map[int]error
}

// New returns a Writer that owns the client.
func New(client *kafkaclient.Client, topic string, compression compress.Compression) *Writer {
	client.Written = topic
	return &Writer{client: client, topic: topic, compression: compression, throttled: map[string]time.Time{}}
}

// NewAddressed returns a Writer of rows that are a partition's number and a message. It refuses none: a
// message that the topic does not take holds up those behind it. It compresses with LZ4 unless the brokers
// refuse that, as Event Hubs does.
func NewAddressed(client *kafkaclient.Client, topic string, partitions int) *Writer {
	w := New(client, topic, compress.Lz4)
	w.dealer.addressed = true
	w.least = partitions
	return w
}

// Deliver implements topology.Courier.
func (w *Writer) Deliver(ctx context.Context, batch topology.Batch) error {
	if time.Since(w.located) > layoutLife {
		if _, err := w.locate(ctx); err != nil {
			return err
		}
	}
	if batch.Token != w.token || len(w.leaders) != len(w.dealer.queues) {
		w.token, w.rejected = batch.Token, map[int]error{}
		w.dealer.reset(len(w.leaders))
	}
	for w.dealer.deal(batch, w.leaders) {
		if err := w.send(ctx); err != nil {
			w.located = time.Time{}
			w.client.Disconnect() // A leader may have moved, which kafka-go would not notice.
			return err
		}
	}
	if len(w.rejected) > 0 {
		return &topology.Refusal{Rejected: w.rejected, Delivered: slices.Repeat([]bool{true}, batch.Len())}
	}
	return nil
}

// locate reads the topic's leaders.
func (w *Writer) locate(ctx context.Context) (kafkaclient.Topic, error) {
	topic, err := w.client.Topic(ctx, w.topic)
	if err != nil {
		return topic, err
	}
	if err := w.client.Problem(ctx, topic, "topic", "Write"); err != nil {
		return topic, err
	}
	var leaders []string
	for _, partition := range topic.Partitions {
		leaders = append(leaders, partition.Leader)
	}
	if len(leaders) < w.least {
		return topic, fmt.Errorf("topic %q has %d partitions, and needs %d", w.topic, len(leaders), w.least)
	}
	if !slices.ContainsFunc(leaders, isLeader) {
		return topic, fmt.Errorf("no partition of topic %q has a leader", w.topic)
	}
	if w.leaders != nil && !slices.Equal(leaders, w.leaders) {
		w.client.Disconnect() // kafka-go would go on routing by the leaders that it has cached.
	}
	w.leaders = leaders
	w.located = time.Now()
	return topic, nil
}

func isLeader(addr string) bool { return addr != "" }

// Try counts the topic's partitions, and looks at the permission to write. It writes nothing.
func (w *Writer) Try(ctx context.Context) (partitions int, err error) {
	topic, err := w.locate(ctx)
	if err == nil && topic.DeniesWriting() {
		err = kafkaclient.TopicFailure(int16(kafka.TopicAuthorizationFailed), "topic", w.topic, "Write")
	}
	return len(topic.Partitions), err
}

// A shipment is one request to one leader.
type shipment struct {
	partitions []produce.RequestPartition
	reply      *produce.Response
}

// send writes the front of each partition's queue, to all leaders at once.
func (w *Writer) send(ctx context.Context) error {
	sent := w.compression
	shipments := map[string]*shipment{}
	for i, leader := range w.leaders {
		q := &w.dealer.queues[i]
		if len(q.messages) == 0 {
			continue
		}
		if shipments[leader] == nil {
			shipments[leader] = new(shipment)
		}
		records := protocol.RecordSet{Attributes: protocol.Attributes(sent), Records: q.takeFront()}
		s := shipments[leader]
		s.partitions = append(s.partitions, produce.RequestPartition{Partition: int32(i), RecordSet: records})
	}
	var sending errgroup.Group
	for leader, s := range shipments {
		sending.Go(func() error { return guard.Call(func() error { return w.ship(ctx, leader, s) }) })
	}
	failure := sending.Wait()
	if failure != nil {
		w.dealer.text = nil // kafka-go may still be reading a request that was given up on, so its bytes are not reused.
	}
	for leader, s := range shipments {
		if s.reply == nil {
			continue
		}
		w.throttled[leader] = time.Now().Add(time.Duration(s.reply.ThrottleTimeMs) * time.Millisecond)
		for _, answer := range s.reply.Topics[0].Partitions {
			failure = cmp.Or(failure, w.settle(&w.dealer.queues[answer.Partition], sent, w.failure(answer)))
		}
	}
	return failure
}

// ship first waits out the leader's throttling. Meanwhile the leader reads nothing, so a request would time out, be
// sent again, and then be written twice.
func (w *Writer) ship(ctx context.Context, leader string, s *shipment) error {
	if !isLeader(leader) {
		return fmt.Errorf("partition %s/%d has no leader", w.topic, s.partitions[0].Partition)
	}
	if err := outage.Sleep(ctx, time.Until(w.throttled[leader])); err != nil {
		return err
	}
	request := &produce.Request{
		Acks: allReplicas, Timeout: int32(replicationWait.Milliseconds()),
		Topics: []produce.RequestTopic{{Topic: w.topic, Partitions: s.partitions}},
	}
	reply, err := kafkaclient.RoundTrip[*produce.Response](ctx, w.client.Broker(leader), request, replicationWait)
	if err != nil {
		return err
	}
	if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != len(s.partitions) {
		return fmt.Errorf("the broker at %s did not answer for every partition", leader)
	}
	s.reply = reply
	return nil
}

// settle acts on the answer to a queue's front. Messages that are refused for what they are get halved,
// until the one at fault stands alone.
func (w *Writer) settle(q *queue, sent compress.Compression, err error) error {
	code := kafkaclient.Code(err)
	switch {
	case err == nil:
		q.limit = min(2*q.limit, math.MaxInt32)
	case w.dealer.addressed && sent != compress.None &&
		(code == kafka.UnsupportedCompressionType || code == kafka.UnsupportedForMessageFormat):
		w.compression = compress.None
		return nil
	case code != kafka.MessageSizeTooLarge && code != kafka.RecordListTooLarge && code != kafka.InvalidRecord:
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

func (w *Writer) failure(answer produce.ResponsePartition) error {
	err := kafkaclient.TopicFailure(answer.ErrorCode, "topic", w.topic, "Write")
	if errors.Is(err, kafka.InvalidRecord) && len(answer.RecordErrors) > 0 {
		return fmt.Errorf("%w: %s", err, answer.RecordErrors[0].BatchIndexErrorMessage)
	}
	return err
}

// Close drops the connections.
func (w *Writer) Close() error {
	w.client.Close()
	return nil
}
