package kafka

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
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/downspout-go/downspout/internal/kafkaclient"
	"github.com/downspout-go/downspout/topology"
)

const (
	allReplicas = -1
	// replicationWait is how long a leader may wait for its replicas.
	replicationWait = 20 * time.Second
)

// A courier writes batches. It remembers how far it got, so a retry sends only what was not confirmed.
type courier struct {
	client  *kafkaclient.Client
	topic   string
	encoder encoder
	leaders []string // by partition; nil after a failure

	token    string
	dealer   dealer
	rejected map[int]error
	refused  bool // all else of the batch is written, and its rejected rows were reported
}

// Deliver implements topology.Courier.
func (c *courier) Deliver(ctx context.Context, batch topology.Batch) error {
	if batch.Token == c.token && c.refused {
		return nil
	}
	if c.leaders == nil {
		if err := c.locate(ctx); err != nil {
			return err
		}
	}
	if batch.Token != c.token || len(c.leaders) != len(c.dealer.queues) {
		c.token, c.rejected, c.refused = batch.Token, map[int]error{}, false
		c.dealer.reset(len(c.leaders))
	}
	for c.dealer.deal(batch, c.leaders) {
		if err := c.send(ctx); err != nil {
			c.leaders = nil
			return err
		}
	}
	if c.refused = len(c.rejected) > 0; c.refused {
		return &topology.Refusal{Rejected: c.rejected}
	}
	c.leaders = nil // The next batch sees added partitions.
	return nil
}

func (c *courier) locate(ctx context.Context) error {
	topics, err := c.client.Topics(ctx, c.topic)
	if err != nil {
		return err
	}
	if len(topics) != 1 {
		return fmt.Errorf("the broker did not describe topic %q", c.topic)
	}
	if err := c.client.Problem(ctx, topics[0], "topic", "Write"); err != nil {
		return err
	}
	if !slices.ContainsFunc(topics[0].Leaders, isLeader) {
		return fmt.Errorf("no partition of topic %q has a leader", c.topic)
	}
	c.leaders = topics[0].Leaders
	return nil
}

func isLeader(addr string) bool { return addr != "" }

// try finds the topic, and tests the permission with a request that has no messages. A broker refuses
// that in any case, but looks at the permission first.
func (c *courier) try(ctx context.Context) error {
	if err := c.locate(ctx); err != nil {
		return err
	}
	index := slices.IndexFunc(c.leaders, isLeader)
	answers, err := c.produce(ctx, c.leaders[index], []kmsg.ProduceRequestTopicPartition{{Partition: int32(index), Records: []byte{}}})
	for _, answer := range answers {
		if refusal := c.failure(answer); kafkaclient.IsMistake(refusal) {
			return refusal
		}
	}
	return err
}

// send writes the front of each partition's queue, to all leaders at once.
func (c *courier) send(ctx context.Context) error {
	parts := map[string][]kmsg.ProduceRequestTopicPartition{}
	for i := range c.dealer.queues {
		if q := &c.dealer.queues[i]; len(q.messages) > 0 {
			records, err := c.encoder.encodeFront(q)
			if err != nil {
				return err
			}
			parts[c.leaders[i]] = append(parts[c.leaders[i]], kmsg.ProduceRequestTopicPartition{Partition: int32(i), Records: records})
		}
	}
	var (
		sending sync.WaitGroup
		mu      sync.Mutex
		failure error
	)
	for leader, partitions := range parts {
		sending.Go(func() {
			answers, err := c.produce(ctx, leader, partitions)
			mu.Lock()
			defer mu.Unlock()
			for _, answer := range answers {
				err = cmp.Or(err, c.settle(&c.dealer.queues[answer.Partition], c.failure(answer)))
			}
			failure = cmp.Or(failure, err)
		})
	}
	sending.Wait()
	return failure
}

// settle acts on the answer to a queue's front. Messages that are refused for what they are get halved,
// until the one at fault stands alone.
func (c *courier) settle(q *queue, err error) error {
	switch {
	case err == nil:
		q.limit = min(2*q.limit, math.MaxInt32)
	case !errors.Is(err, kafka.MessageSizeTooLarge) && !errors.Is(err, kafka.RecordListTooLarge) && !errors.Is(err, kafka.InvalidRecord):
		return err
	case q.front > 1:
		q.limit = q.front / 2
		return nil
	default:
		c.rejected[q.messages[0].row] = err
	}
	q.messages = q.messages[q.front:]
	return nil
}

func (c *courier) produce(ctx context.Context, leader string, partitions []kmsg.ProduceRequestTopicPartition) ([]kmsg.ProduceResponseTopicPartition, error) {
	if !isLeader(leader) {
		return nil, fmt.Errorf("partition %s/%d has no leader", c.topic, partitions[0].Partition)
	}
	reply, err := (&kmsg.ProduceRequest{
		Version: 9, Acks: allReplicas, TimeoutMillis: int32(replicationWait.Milliseconds()),
		Topics: []kmsg.ProduceRequestTopic{{Topic: c.topic, Partitions: partitions}},
	}).RequestWith(ctx, c.client.Broker(leader))
	if err != nil {
		return nil, err
	}
	if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != len(partitions) {
		return nil, fmt.Errorf("the broker at %s did not answer for every partition", leader)
	}
	return reply.Topics[0].Partitions, nil
}

func (c *courier) failure(answer kmsg.ProduceResponseTopicPartition) error {
	err := kafkaclient.TopicFailure(answer.ErrorCode, "topic", c.topic, "Write")
	if errors.Is(err, kafka.InvalidRecord) && len(answer.ErrorRecords) > 0 && answer.ErrorRecords[0].ErrorMessage != nil {
		return fmt.Errorf("%w: %s", err, *answer.ErrorRecords[0].ErrorMessage)
	}
	return err
}

// Close drops the connections.
func (c *courier) Close() error {
	c.client.Close()
	return nil
}
