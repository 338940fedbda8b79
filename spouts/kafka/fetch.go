package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/downspout-go/downspout/internal/kafkaclient"
	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/option"
)

const (
	// idleWait is how long a broker holds a fetch that it has nothing for. A resumed partition may wait as long.
	idleWait = 500 * time.Millisecond
	// pausedWait is how soon a paused partition is considered again.
	pausedWait = 50 * time.Millisecond
	// linger spaces the fetches that keep up with a live topic, since a fetch costs as much as a thousand messages.
	// franz-go fetches one round ahead, so a message can wait twice this long.
	linger = 50 * time.Millisecond
	// A partition is paused for movingPause while its leader moves, and for faultPause after any other error.
	movingPause = 100 * time.Millisecond
	faultPause  = time.Second
)

// A chunk is some of one partition's records, in order. It may have none, and only move the position.
type chunk struct {
	*partition
	records []*kgo.Record
	// next is the position after the records.
	next int64
	// refusal, if set, is why all up to next is one dead letter, whose text is refused.
	refusal error
	refused []byte
}

// A fetcher is franz-go's consumer for one term. franz-go follows the leaders, and reads ahead from each on its own.
// The fetcher never lets it move a position: whatever would ends the term, and the next is planned with care.
//
// Its methods belong to Next, except for the hooks.
type fetcher struct {
	*source
	term     *term
	budget   *budget
	consumer *kgo.Client
	cursors  map[topicIndex]*cursor
	brokers  int

	paused   int           // how many cursors are
	behind   bool          // some cursor that is not paused has more to fetch
	nextPoll time.Time     // see linger
	starved  time.Duration // how long polls have waited since the last that brought something
	// sawEmpty has the topicIndex of each partition in which a batch gave no records.
	sawEmpty sync.Map
	// piecemeal, if set, is being read in place of polling.
	piecemeal *piecemeal
}

type topicIndex struct {
	topic string
	index int32
}

// A cursor is a partition that is being fetched.
type cursor struct {
	*partition
	paused bool
	// hasMore says that the broker had further records when it last sent any.
	hasMore bool
	// retryAt is when a partition that gave an error is tried again.
	retryAt time.Time
	// adrift says that the consumer must first be set to the position.
	adrift bool
	// blocked says that the consumer has stopped at a batch that it may not open.
	blocked bool
	// served is when the consumer last brought records.
	served time.Time
}

// upToGoal returns a chunk without the records that are not to be read.
func (c *cursor) upToGoal(records []*kgo.Record, next int64) chunk {
	for len(records) > 0 && records[len(records)-1].Offset >= c.goal {
		records = records[:len(records)-1]
	}
	return chunk{partition: c.partition, records: records, next: min(next, c.goal)}
}

// newFetcher starts reading partitions from their positions.
func newFetcher(src *source, t *term, partitions []*partition) (*fetcher, error) {
	f := &fetcher{source: src, term: t, budget: newBudget(src.task.Memory), cursors: map[topicIndex]*cursor{}}
	var leaders []string // They have just answered, so the consumer does not begin at a silent or outdated broker.
	starts := map[string]map[int32]kgo.Offset{}
	for _, p := range partitions {
		f.cursors[topicIndex{p.topic, p.index}] = &cursor{partition: p}
		if starts[p.topic] == nil {
			starts[p.topic] = map[int32]kgo.Offset{}
		}
		starts[p.topic][p.index] = kgo.NewOffset().At(p.offset.Load()).WithEpoch(p.readEpoch)
		if !slices.Contains(leaders, p.leader) {
			leaders = append(leaders, p.leader)
		}
	}
	f.brokers = len(leaders)
	size := f.budget.fetchSize(f.brokers, firstExpansion)
	var err error
	f.consumer, err = kgo.NewClient(append(src.client.Options(leaders...),
		kgo.WithContext(t.ctx), kgo.ConsumePartitions(starts), kgo.Rack(src.rack), kgo.WithHooks(f),
		// By default an outdated leader could send it back to the start, and a batch that the broker finds corrupt
		// would stall it silently.
		kgo.ConsumeResetOffset(kgo.NoResetOffset()), kgo.KeepRetryableFetchErrors(),
		// The markers that end transactions are kept, so that a position moves past them.
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.FetchMaxWait(idleWait), kgo.FetchMaxBytes(size), kgo.FetchMaxPartitionBytes(min(size, maxPartitionBytes)),
		kgo.WithDecompressor(f.budget), kgo.WithPools(f.budget),
		kgo.MetadataMinAge(250*time.Millisecond),
	)...)
	return f, err
}

// poll returns what has been fetched, or soon returns nothing. The chunks of the last poll must all have been emitted.
func (f *fetcher) poll(ctx context.Context) (chunks []chunk) {
	f.budget.emitted()
	if f.piecemeal == nil {
		f.piecemeal = f.unblock()
	}
	if f.piecemeal != nil {
		piece, last := f.piecemeal.next()
		if last {
			f.piecemeal = nil
		}
		return []chunk{piece}
	}
	f.pace()
	if wait := time.Until(f.nextPoll); wait > 0 && !f.behind {
		_ = outage.Sleep(ctx, wait) // The poll then returns at once.
	}
	wait := idleWait
	if f.paused > 0 {
		wait = pausedWait
	}
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	opened, began := f.budget.opened.Load(), time.Now()
	fetches := f.consumer.PollFetches(waiting)
	if waiting.Err() != nil && errors.Is(fetches.Err0(), waiting.Err()) {
		f.starved += time.Since(began)
		return nil
	}
	f.starved = 0
	f.budget.polled(opened, fetches)
	if expansion := f.budget.expansion(); expansion > 0 {
		size := f.budget.fetchSize(f.brokers, expansion)
		f.consumer.UpdateFetchMaxBytes(size, min(size, maxPartitionBytes))
	}
	for _, fetch := range fetches {
		for _, topic := range fetch.Topics {
			for i := range topic.Partitions {
				got := &topic.Partitions[i]
				if c := f.cursors[topicIndex{topic.Topic, got.Partition}]; c != nil {
					chunks = f.receive(chunks, c, topic.TopicID, got)
				}
			}
		}
	}
	if len(chunks) > 0 {
		f.nextPoll = time.Now().Add(linger)
	}
	return chunks
}

// receive appends what a fetch brought for one partition.
func (f *fetcher) receive(chunks []chunk, c *cursor, topicID [16]byte, got *kgo.FetchPartition) []chunk {
	if topicID != c.topicID && topicID != [16]byte{} && c.topicID != [16]byte{} {
		f.term.end(fmt.Errorf("topic %q has been replaced", c.topic))
	}
	c.hearEnd(got.HighWatermark)
	next := c.offset.Load()
	if records := got.Records; len(records) > 0 {
		next = records[len(records)-1].Offset + 1
		chunks = append(chunks, c.upToGoal(records, next))
		c.served = time.Now()
		c.hasMore = next < got.LastStableOffset
	}
	switch {
	case got.Err == nil, errors.Is(got.Err, errNoRoom), next >= c.goal:
	case errors.As(got.Err, new(*kgo.ErrDecompressTooLarge)):
		c.blocked = true
	default:
		f.failed(c, next, got.Err)
	}
	return chunks
}

// failed acts on a partition's error. One that concerns its position ends the term; after any other only that
// partition waits.
func (f *fetcher) failed(c *cursor, offset int64, err error) {
	code := kafkaclient.Code(err)
	pause := faultPause
	switch {
	case errors.As(err, new(*kgo.ErrDataLoss)), code == kafka.OffsetOutOfRange:
		f.term.end(fmt.Errorf("the leader of %s does not have offset %d", c.name, offset))
	case slices.Contains(movingCodes, code):
		pause = movingPause
		signal(f.term.troubles.nudge) // The watcher reports it if it lasts.
	case code != 0 && code != kafka.InvalidMessage:
		f.term.troubles.report(f.failure(int16(code), c.topic), pause)
	case errors.As(err, new(*option.Error)), errors.As(err, new(net.Error)):
		f.term.troubles.report(err, pause)
	default:
		c.adrift = true // franz-go steps over the first message of a batch whose format is unknown.
		f.term.troubles.report(unreadable(c.partition, offset, err), pause)
	}
	c.retryAt = time.Now().Add(pause)
}

func unreadable(p *partition, offset int64, cause error) error {
	return fmt.Errorf("the batch of %s at offset %d cannot be read (%w); "+
		"if that lasts, reset the group's offset to after it", p.name, offset, cause)
}

// movingCodes are the errors that a change of leader, or of the topic, brings.
var movingCodes = []kafka.Error{
	kafka.NotLeaderForPartition, kafka.LeaderNotAvailable, kafka.ReplicaNotAvailable, kafka.OffsetNotAvailable,
	kafka.FencedLeaderEpoch, kafka.UnknownLeaderEpoch,
	kafka.UnknownTopicOrPartition, kafka.UnknownTopicID, kafka.InconsistentTopicID,
}

// pace pauses the partitions that must wait or are finished, and resumes the others.
func (f *fetcher) pace() {
	pause, resume := map[string][]int32{}, map[string][]int32{}
	f.paused, f.behind = 0, false
	for _, c := range f.cursors {
		waits := f.waits(c)
		f.behind = f.behind || c.hasMore && !waits
		if waits {
			f.paused++
		} else if c.adrift {
			c.adrift = false
			at := kgo.EpochOffset{Epoch: c.readEpoch, Offset: c.offset.Load()}
			f.consumer.SetOffsets(map[string]map[int32]kgo.EpochOffset{c.topic: {c.index: at}})
		}
		switch {
		case waits && !c.paused:
			pause[c.topic] = append(pause[c.topic], c.index)
		case !waits && c.paused:
			resume[c.topic] = append(resume[c.topic], c.index)
		}
		c.paused = waits
	}
	if len(pause) > 0 {
		f.consumer.PauseFetchPartitions(pause)
	}
	if len(resume) > 0 {
		f.consumer.ResumeFetchPartitions(resume)
	}
}

// waits reports whether a partition is not to be read just now. One that has caught up does not wait for being ahead
// in event time, or the engine would take it for idle.
func (f *fetcher) waits(c *cursor) bool {
	offset := c.offset.Load()
	return offset >= c.goal || !c.retryAt.IsZero() && time.Now().Before(c.retryAt) ||
		offset < c.seenEnd.Load() && !f.term.unpaced && f.task.Ahead(c.name)
}

// OnFetchBatchRead implements kgo.HookFetchBatchRead.
func (f *fetcher) OnFetchBatchRead(_ kgo.BrokerMetadata, topic string, index int32, batch kgo.FetchBatchMetrics) {
	// franz-go gives the compressed size twice for a batch that it has not opened.
	unopened := batch.CompressionType != 0 && batch.UncompressedBytes == batch.CompressedBytes && batch.CompressedBytes > 0
	if batch.NumRecords > 0 {
		f.budget.received(batch.CompressedBytes)
	} else if !unopened {
		f.sawEmpty.Store(topicIndex{topic, index}, nil)
	}
}

// OnBrokerConnect implements kgo.HookBrokerConnect. franz-go would try again and again without a word.
func (f *fetcher) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	f.lostTouch(broker, err)
}

// OnBrokerE2E implements kgo.HookBrokerE2E.
func (f *fetcher) OnBrokerE2E(broker kgo.BrokerMetadata, key int16, exchange kgo.BrokerE2E) {
	if key == kmsg.Fetch.Int16() {
		f.lostTouch(broker, exchange.Err())
	}
}

func (f *fetcher) lostTouch(broker kgo.BrokerMetadata, err error) {
	if err != nil && !errors.Is(err, context.Canceled) && !errors.Is(err, net.ErrClosed) && f.term.ctx.Err() == nil {
		addr := net.JoinHostPort(broker.Host, fmt.Sprint(broker.Port))
		f.term.troubles.report(f.client.Explain(addr, err), 0)
	}
}

// followLeaders has the consumer look for new leaders if a survey has found any. It would not notice by itself while
// the old leader, cut off from the others, goes on answering that there is nothing new. The watcher calls it.
func (f *fetcher) followLeaders(found *survey) {
	for _, p := range found.partitions {
		if _, epoch, err := f.consumer.PartitionLeader(p.topic, p.index); err == nil && epoch >= 0 && epoch < p.epoch {
			f.consumer.ForceMetadataRefresh()
			signal(f.term.troubles.nudge) // It may ask that very broker.
			return
		}
	}
}
