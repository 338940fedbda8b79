package bench

import (
	"context"
	"fmt"
	"io"
	"iter"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/workload"
	"github.com/downspout-go/downspout/internal/outage"
)

// Steady traffic comes from many producers, each with its own connection. They take turns, one in each
// millisecond, so a producer's batch is a thousandth of a second's messages.
const (
	producers    = 32
	producerTurn = time.Millisecond
	steadyTime   = 10 * time.Second
)

// steadyCases are a service that keeps up with its traffic, as most do. Its start is not counted.
func steadyCases() (cases []Case) {
	for _, rate := range []int{1000, 20_000, 100_000} {
		add := func(name string, source Opener) {
			cases = append(cases, Case{
				Name: fmt.Sprintf("steady-%s-%d", name, rate), Source: source, Shape: workload.Text, MaxRows: rate * int(steadyTime.Seconds()),
			})
		}
		batch := rate / int(time.Second/producerTurn)
		add("kafka", steadyKafka(batch))
		add("pubsub", steadyPubSub(batch))
	}
	return cases
}

// A producer connects, and sends each batch as it comes.
type producer func(ctx context.Context, batches iter.Seq[[][]byte]) error

// inTurns deals the messages out among the producers, and gives each batch to its producer when it is due.
func inTurns(ctx context.Context, messages [][]byte, batchSize int, produce producer) error {
	batches := slices.Collect(slices.Chunk(messages, batchSize))
	group, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	for first := range producers {
		group.Go(func() error {
			return produce(ctx, func(yield func([][]byte) bool) {
				for turn := first; turn < len(batches); turn += producers {
					time.Sleep(time.Until(began.Add(time.Duration(turn) * producerTurn)))
					if !yield(batches[turn]) {
						return
					}
				}
			})
		})
	}
	return group.Wait()
}

func steadyKafka(batchSize int) Opener {
	return func(_ context.Context, site *site, messages iter.Seq[[]byte]) (*feed, error) {
		made, f := collect(messages), &feed{steady: true}
		// Each run has a new topic, or it would find the last run's messages waiting.
		f.refill = func(ctx context.Context) error {
			empty, err := kafka(4)(ctx, site, slices.Values([][]byte{}))
			if err == nil {
				f.Source = empty.Source
			}
			return err
		}
		f.ready = func(ctx context.Context) error { return outage.Sleep(ctx, 2*time.Second) } // to join the group
		f.live = func(ctx context.Context) error {
			return inTurns(ctx, made, batchSize, kafkaProducer(f.Source.(*rig.Topic)))
		}
		return f, nil
	}
}

func kafkaProducer(topic *rig.Topic) producer {
	return func(ctx context.Context, batches iter.Seq[[][]byte]) error {
		client, err := kgo.NewClient(kgo.SeedBrokers(topic.Broker), kgo.DefaultProduceTopic(topic.Name),
			kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.RecordPartitioner(kgo.StickyPartitioner()))
		if err != nil {
			return err
		}
		defer client.Close()
		for batch := range batches {
			var records []*kgo.Record
			for _, message := range batch {
				records = append(records, kgo.SliceRecord(message))
			}
			if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
				return err
			}
		}
		return nil
	}
}

func steadyPubSub(batchSize int) Opener {
	return func(ctx context.Context, site *site, messages iter.Seq[[]byte]) (*feed, error) {
		server, err := devserver.StartRedis(ctx)
		if err != nil {
			return nil, err
		}
		site.onClose(server.Close)
		made, channel := collect(messages), rig.Channel(server.Addr)
		produce := func(ctx context.Context, batches iter.Seq[[][]byte]) error {
			return channel.Pipeline(ctx, func(conn io.Writer) error {
				for batch := range batches {
					if err := channel.Encode(conn, slices.Values(batch)); err != nil {
						return err
					}
				}
				return nil
			})
		}
		live := func(ctx context.Context) error { return inTurns(ctx, made, batchSize, produce) }
		return &feed{Source: channel, steady: true, ready: channel.Subscribed, live: live}, nil
	}
}
