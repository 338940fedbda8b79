package rig

import (
	"bytes"
	"context"
	"crypto/rand"
	"iter"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A Topic is a Kafka topic with a name of its own. Messages go to its partitions in turn.
type Topic struct {
	Broker string
	Name   string

	client     *kgo.Client
	partitions int
	sent       int
}

// NewTopic creates a topic. Unless the options say otherwise, its batches are large and use LZ4.
func NewTopic(ctx context.Context, broker string, partitions int, options ...kgo.Opt) (*Topic, error) {
	t := &Topic{Broker: broker, Name: "logs-" + rand.Text()[:10], partitions: partitions}
	var err error
	t.client, err = kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(broker), kgo.DefaultProduceTopic(t.Name), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.ProducerLinger(time.Second), kgo.MaxBufferedRecords(50_000),
		// A topic that is new, or on a broker that has just started, is unknown for a moment.
		kgo.UnknownTopicRetries(-1), kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }),
	}, options...)...)
	if err != nil {
		return nil, err
	}
	configs := map[string]*string{"max.message.bytes": new("16777216")}
	if _, err := kadm.NewClient(t.client).CreateTopic(ctx, int32(partitions), 1, configs, t.Name); err != nil {
		t.client.Close()
		return nil, err
	}
	return t, nil
}

// Spout implements Source.
func (t *Topic) Spout() Options {
	return Options{"type": "kafka", "brokers": []string{t.Broker}, "topics": []string{t.Name}}
}

// Publish implements Source. The producer is idempotent, and waits out a broker that is down.
func (t *Topic) Publish(ctx context.Context, messages iter.Seq[[]byte]) error {
	var failure atomic.Pointer[error]
	for message := range messages {
		record := &kgo.Record{Value: bytes.Clone(message), Partition: int32(t.sent % t.partitions)}
		t.client.Produce(ctx, record, func(_ *kgo.Record, err error) {
			if err != nil {
				failure.CompareAndSwap(nil, &err)
			}
		})
		if t.sent++; failure.Load() != nil {
			break
		}
	}
	if err := t.client.Flush(ctx); err != nil || failure.Load() == nil {
		return err
	}
	return *failure.Load()
}

// Close deletes the topic.
func (t *Topic) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	_, _ = kadm.NewClient(t.client).DeleteTopic(ctx, t.Name) // The broker may be gone.
	t.client.Close()
}
