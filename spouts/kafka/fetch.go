package kafka

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/downspout-go/downspout/internal/kafkaclient"
	"github.com/downspout-go/downspout/internal/outage"
)

const (
	// fetchesAhead is the replies held for each broker: one being emitted, and the next.
	fetchesAhead = 2

	minFetchBytes     = 64 << 10
	maxFetchBytes     = 4 << 20
	maxPartitionBytes = 1 << 20

	// idleWait is how long a broker holds a fetch that it has nothing for.
	idleWait = 5 * time.Second
	// aheadWait is how soon a partition whose event time was ahead of the others' is considered again.
	aheadWait = 50 * time.Millisecond
	// linger spaces the fetches that keep up with a live topic, so that each brings more than a message.
	linger = 10 * time.Millisecond
)

// A fetch is one reply, whose chunks borrow from its buffer.
type fetch struct {
	chunks []chunk
	first  bool // of its fetcher
	buffer []byte
	home   chan *fetch
}

// A chunk is whole, checked batches of one partition. It may have none, and only report a new end.
type chunk struct {
	*partition
	batches []byte
	aborted []kmsg.FetchResponseTopicPartitionAbortedTransaction
	// next is the position after the batches, and highWater the partition's end as of the reply.
	next, highWater int64
}

// A fetcher reads ahead from one broker.
type fetcher struct {
	*source
	broker   kafkaclient.Broker
	maxBytes int
	// queue is in the order of asking. A broker fills its reply from the front, so those served go to the back.
	queue []*cursor
}

type cursor struct {
	*partition
	next, highWater int64
	served          bool
}

func newFetcher(src *source, leader string, partitions []*partition, memory int) *fetcher {
	f := &fetcher{source: src, broker: src.client.Broker(leader), maxBytes: min(max(memory/fetchesAhead, minFetchBytes), maxFetchBytes)}
	for _, p := range partitions {
		f.queue = append(f.queue, &cursor{partition: p, next: p.position.Load(), highWater: p.end})
	}
	return f
}

func (f *fetcher) run(t *term) error {
	free := make(chan *fetch, fetchesAhead)
	for range fetchesAhead {
		free <- &fetch{home: free}
	}
	for first := true; len(f.queue) > 0; {
		var reply *fetch
		select {
		case reply = <-free:
		case <-t.ctx.Done():
			return nil
		}
		// A partition that has caught up is always asked for, or the engine would take it for idle.
		wanted := slices.DeleteFunc(slices.Clone(f.queue), func(c *cursor) bool {
			return c.next < c.highWater && !t.unpaced.Load() && f.task.Ahead(c.name)
		})
		wait, asked := idleWait, time.Now()
		switch {
		case len(wanted) == 0:
			free <- reply
			_ = outage.Sleep(t.ctx, aheadWait)
			continue
		case first:
			wait = 0
		case len(wanted) < len(f.queue):
			wait = aheadWait
		}
		if err := f.fetch(t.ctx, wanted, wait, reply); err != nil {
			return err
		}
		reply.first, first = first, false
		full := len(reply.buffer) >= minFetchBytes/2
		t.fetched <- reply // It has room for every buffer.
		if behind := f.requeue(); !behind || !full {
			_ = outage.Sleep(t.ctx, linger-time.Since(asked))
		}
	}
	return nil
}

// requeue reports whether any partition has more to fetch.
func (f *fetcher) requeue() (behind bool) {
	var waiting, served []*cursor
	for _, c := range f.queue {
		switch {
		case c.next >= c.goal:
			continue
		case c.served:
			served = append(served, c)
		default:
			waiting = append(waiting, c)
		}
		c.served, behind = false, behind || c.next < c.highWater
	}
	f.queue = append(waiting, served...) //nolint:gocritic // The queue is made anew.
	return behind
}

// fetchKey finds a reply's partition, whose topic is given by id from version 13 on, and before that by name.
type fetchKey struct {
	topic   string
	topicID [16]byte
	index   int32
}

func (f *fetcher) fetch(ctx context.Context, cursors []*cursor, wait time.Duration, into *fetch) error {
	request := &kmsg.FetchRequest{
		Version: 13, ReplicaID: -1, SessionEpoch: -1, IsolationLevel: committed,
		MaxWaitMillis: int32(wait.Milliseconds()), MinBytes: 1, MaxBytes: int32(f.maxBytes),
	}
	request.ReplicaState.Default()
	asked := make(map[fetchKey]*cursor, 2*len(cursors))
	for _, c := range cursors {
		if c.topicID == [16]byte{} {
			request.Version = 12
		}
		if n := len(request.Topics); n == 0 || request.Topics[n-1].Topic != c.topic {
			request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: c.topic, TopicID: c.topicID})
		}
		wanted := kmsg.NewFetchRequestTopicPartition()
		wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = c.index, c.next, maxPartitionBytes
		topic := &request.Topics[len(request.Topics)-1]
		topic.Partitions = append(topic.Partitions, wanted)
		asked[fetchKey{topic: c.topic, index: c.index}], asked[fetchKey{topicID: c.topicID, index: c.index}] = c, c
	}
	f.broker.Buffer, into.chunks = &into.buffer, into.chunks[:0]
	reply, err := request.RequestWith(ctx, f.broker)
	if err != nil {
		return err
	}
	if err := kafkaclient.Failure(reply.ErrorCode, "fetch"); err != nil {
		return err
	}
	for _, topic := range reply.Topics {
		for _, answer := range topic.Partitions {
			c := asked[fetchKey{topic.Topic, topic.TopicID, answer.Partition}]
			if c == nil {
				continue
			}
			if err := f.failure(answer.ErrorCode, c.topic); err != nil {
				return err
			}
			batches, next, err := wholeBatches(answer.RecordBatches, c.next, c.goal)
			if err != nil {
				return fmt.Errorf("partition %s: %w", c.name, err)
			}
			if c.served = next > c.next; c.served || answer.HighWatermark != c.highWater {
				c.next, c.highWater = next, answer.HighWatermark
				slices.SortFunc(answer.AbortedTransactions, func(a, b kmsg.FetchResponseTopicPartitionAbortedTransaction) int {
					return cmp.Compare(a.FirstOffset, b.FirstOffset)
				})
				into.chunks = append(into.chunks, chunk{c.partition, batches, answer.AbortedTransactions, next, c.highWater})
			}
		}
	}
	return nil
}
