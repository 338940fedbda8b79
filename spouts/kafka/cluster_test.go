package kafka

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
)

func TestLeadersAndTheCoordinatorMove(t *testing.T) {
	cluster, f := fakeCluster(t, 6)
	spout := f.spout()
	spout.Brokers = cluster.ListenAddrs()[2:]
	f.start(spout)
	for _, move := range []func(){
		cluster.ShufflePartitionLeaders, cluster.RehashCoordinators, cluster.ShufflePartitionLeaders,
		func() { f.must(cluster.RemoveNode(2)) }, // The only one that the options name.
		func() {},
	} {
		f.send(60, indexes(6)...)
		f.expect(f.sent)
		move()
	}
	f.expectCommitted(len(f.sent))
}

func TestOfflinePartitionHoldsUpNoOther(t *testing.T) {
	cluster, f := fakeCluster(t, 2)
	f.must(cluster.MoveTopicPartition(f.topic, 0, 0))
	f.must(cluster.MoveTopicPartition(f.topic, 1, 1))
	f.send(5, 0)
	f.send(5, 1)
	var back atomic.Bool
	cluster.ControlKey(int16(kmsg.ListOffsets), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if cluster.KeepControl(); back.Load() || cluster.CurrentNode() != 1 {
			return nil, nil, false
		}
		reply := request.ResponseKind().(*kmsg.ListOffsetsResponse)
		reply.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: f.topic, Partitions: []kmsg.ListOffsetsResponseTopicPartition{
			{Partition: 1, ErrorCode: int16(kafka.LeaderNotAvailable)},
		}}}
		return reply, nil, true
	})
	run := topologytest.Start(t, f.topology(f.spout()), engine.Options{Drain: true})
	f.expect(f.sent[:5])
	f.expectLog(run, "leader not available")
	back.Store(true)
	f.must(run.Wait())
	f.expect(f.sent)
}

func TestBrokersWithoutTopicIDs(t *testing.T) {
	_, f := fakeCluster(t, 3, kfake.MaxVersions(kversion.V2_4_0()))
	for range 2 {
		f.send(30, 0, 1, 2)
		f.expectNoWarning(f.drain(f.spout()))
		f.expect(f.sent)
		f.expectCommitted(len(f.sent))
	}
}

// besideCoordinator returns the group's coordinator, and then the two other brokers.
func (f *fixture) besideCoordinator(cluster *fake) (coordinator, second, third int32) {
	coordinator = cluster.CoordinatorFor(f.topic)
	return coordinator, (coordinator + 1) % 3, (coordinator + 2) % 3
}

// cutOff has a broker go on saying what it says now: that it leads partition 0, which ends at end.
func (f *fixture) cutOff(cluster *fake, node int32, end int64) {
	request := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &f.topic}}}
	known, err := request.RequestWith(f.Context(), f.producer)
	f.must(err)
	intercept(cluster, func(*kmsg.MetadataRequest) kmsg.Response {
		if cluster.CurrentNode() != node {
			return nil
		}
		return new(*known)
	})
	intercept(cluster, func(*kmsg.ListOffsetsRequest) kmsg.Response {
		if cluster.CurrentNode() != node {
			return nil
		}
		partitions := []kmsg.ListOffsetsResponseTopicPartition{{Offset: end}}
		return &kmsg.ListOffsetsResponse{Topics: []kmsg.ListOffsetsResponseTopic{{Topic: f.topic, Partitions: partitions}}}
	})
	intercept(cluster, func(*kmsg.FetchRequest) kmsg.Response {
		if cluster.CurrentNode() != node {
			return nil
		}
		cluster.SleepControl(func() { time.Sleep(50 * time.Millisecond) })
		return new(kmsg.FetchResponse) // It has nothing new.
	})
}

func TestALeaderThatIsCutOffMovesNothingBackAndStallsNothing(t *testing.T) {
	cluster, f := fakeCluster(t, 1, kfake.SleepOutOfOrder())
	coordinator, stale, next := f.besideCoordinator(cluster)
	f.must(cluster.MoveTopicPartition(f.topic, 0, stale))
	spout := func() *Spout {
		s := f.spout()
		s.Brokers = []string{cluster.ListenAddrs()[stale]}
		return s
	}
	run := f.start(spout())
	f.send(30)
	f.expect(f.sent)

	f.cutOff(cluster, stale, 30)
	f.must(cluster.MoveTopicPartition(f.topic, 0, next))
	f.broker = cluster.ListenAddrs()[coordinator]
	f.producer = f.client()
	f.send(30)
	f.expect(f.sent)
	f.must(run.Stop())
	for range 3 {
		f.send(10)
		f.expectNoWarning(f.drain(spout()))
		f.expect(f.sent)
	}

	// With only that broker to ask, it waits and says why.
	f.send(10)
	known, err := new(kmsg.MetadataRequest).RequestWith(t.Context(), f.producer)
	f.must(err)
	known.Topics = nil
	var speechless atomic.Bool
	speechless.Store(true)
	intercept(cluster, func(*kmsg.MetadataRequest) kmsg.Response {
		if cluster.CurrentNode() == stale || !speechless.Load() {
			return nil
		}
		return new(*known)
	})
	run = f.start(spout())
	f.expectLog(run, "that broker is out of date")
	speechless.Store(false)
	f.expect(f.sent)
	f.expectMeter(run, "gaps_total", 0)
}

// The fake cannot lose messages, so the ones that it has after offset 20 stand for the new leader's.
func TestReadingGoesOnWhereANewLeadersLogDiffers(t *testing.T) {
	for _, running := range []bool{true, false} {
		t.Run(fmt.Sprint("running: ", running), func(t *testing.T) {
			cluster, f := fakeCluster(t, 1)
			run := f.start(f.spout())
			f.send(30)
			f.expectCommitted(30)
			if !running {
				f.must(run.Stop())
			}
			old := cluster.PartitionInfo(f.topic, 0).Epoch
			var reported atomic.Bool
			intercept(cluster, func(request *kmsg.OffsetForLeaderEpochRequest) kmsg.Response {
				if request.Topics[0].Partitions[0].LeaderEpoch != old || reported.Load() {
					return nil
				}
				partitions := []kmsg.OffsetForLeaderEpochResponseTopicPartition{{LeaderEpoch: old, EndOffset: 20}}
				topics := []kmsg.OffsetForLeaderEpochResponseTopic{{Topic: f.topic, Partitions: partitions}}
				return &kmsg.OffsetForLeaderEpochResponse{Topics: topics}
			})
			f.must(cluster.MoveTopicPartition(f.topic, 0, (cluster.LeaderFor(f.topic, 0)+1)%3))
			if !running {
				run = f.start(f.spout())
			}
			f.expectLog(run, f.topic+"/0 at 20 (10 read and since lost)")
			reported.Store(true)
			f.send(5)
			f.expect(slices.Concat(f.sent, f.sent[20:30]))
			f.expectMeter(run, "gaps_total", 1)
			f.expectCommitted(35)
		})
	}
}

// The patience is so long that the test would time out if anything waited for the silent broker.
func TestASilentBrokerHoldsUpOnlyItsOwnPartitions(t *testing.T) {
	cluster, f := fakeCluster(t, 2)
	_, healthy, silent := f.besideCoordinator(cluster)
	f.must(cluster.MoveTopicPartition(f.topic, 0, healthy))
	f.must(cluster.MoveTopicPartition(f.topic, 1, silent))
	spout := func() *Spout {
		s := f.spout()
		s.Brokers, s.patience = cluster.ListenAddrs(), 10*time.Minute
		return s
	}
	run := f.start(spout())
	f.send(10, 0, 1)
	f.expect(f.sent)
	cluster.wires[silent].silent.Store(true)
	f.expectLog(run, cluster.ListenAddrs()[silent]+" does not answer")
	f.send(10, 0)
	f.expect(f.sent)
	f.must(run.Stop())

	f.send(10, 0)
	f.expectLog(f.start(spout()), cluster.ListenAddrs()[silent]+" does not answer")
	f.expect(f.sent)
}

func TestACorruptBatchHoldsUpOnlyItsOwnPartition(t *testing.T) {
	cluster, f := fakeCluster(t, 2)
	f.must(cluster.MoveTopicPartition(f.topic, 0, 0))
	f.must(cluster.MoveTopicPartition(f.topic, 1, 0))
	f.send(3, 0)
	f.produce(f.client(kgo.ProducerBatchCompression(kgo.NoCompression())), kgo.StringRecord(fragile))
	cluster.wires[0].faulty.Store(true)
	run := f.start(f.spout())
	f.expectLog(run, "the batch of "+f.topic+"/0 at offset 3 cannot be read")
	f.send(10, 1)
	f.expect(f.sent)

	cluster.wires[0].faulty.Store(false)
	f.expect(append(f.sent, fragile))
	f.expectLog(run, "reading from Kafka works again")
}

func TestQuietPartitionsCostNoTraffic(t *testing.T) {
	const partitions, messages = 1000, 20
	cluster, f := fakeCluster(t, partitions)
	spout := f.spout()
	spout.surveyPeriod = time.Hour
	d := drive(t, spout, topology.Task{})
	trickle := func() (traffic int64) {
		for range messages {
			f.send(1)
			d.readUntil(len(f.sent))
		}
		for _, w := range cluster.wires {
			traffic += w.bytes.Swap(0)
		}
		return traffic
	}
	// Without a session each fetch names a third of the partitions, in over 10 kB. The first rounds set things up.
	servertest.Eventually(t, func() error {
		if traffic := trickle(); traffic > messages*2000 {
			return fmt.Errorf("%d messages took %d bytes", messages, traffic)
		}
		return nil
	})
}

func TestRackIsReadFrom(t *testing.T) {
	cluster, f := fakeCluster(t, 1)
	f.topic += "-replicated"
	_, err := f.admin.CreateTopic(t.Context(), 1, 3, nil, f.topic)
	f.must(err)
	f.producer = f.client()
	f.must(cluster.MoveTopicPartition(f.topic, 0, 0))
	cluster.SetFollowers(f.topic, 0, []int32{1})
	f.send(10)
	id := cluster.TopicInfo(f.topic).TopicID
	var nearby atomic.Bool
	intercept(cluster, func(request *kmsg.FetchRequest) kmsg.Response {
		if request.Rack != "zone-b" {
			return nil
		}
		if cluster.CurrentNode() == 1 {
			nearby.Store(true)
			return nil
		}
		redirect := []kmsg.FetchResponseTopicPartition{{PreferredReadReplica: 1}}
		return &kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{{TopicID: id, Partitions: redirect}}}
	})
	spout := f.spout()
	spout.Rack = "zone-b"
	f.drain(spout)
	f.expect(f.sent)
	if !nearby.Load() {
		t.Error("the follower was not asked")
	}
}

// encodeBatch returns a record batch that spans the offsets from base to next, and has values at the first of them.
func encodeBatch(base, next int64, values ...string) kmsg.RecordBatch {
	batch := kmsg.RecordBatch{Magic: 2, FirstOffset: base, LastOffsetDelta: int32(next - base - 1), NumRecords: int32(len(values))}
	for i, value := range values {
		body := (&kmsg.Record{OffsetDelta: int32(i), Value: []byte(value)}).AppendTo(nil)[1:]
		batch.Records = append(binary.AppendVarint(batch.Records, int64(len(body))), body...)
	}
	return batch
}

// serve has fetches of partition 0 answered with the given batches, one at a time, in place of those it holds.
func (f *fixture) serve(cluster *fake, batches ...kmsg.RecordBatch) {
	const checksumAt, checksumEnd = 17, 21
	id, end := cluster.TopicInfo(f.topic).TopicID, int64(len(f.sent))
	intercept(cluster, func(request *kmsg.FetchRequest) kmsg.Response {
		for _, batch := range batches {
			if len(request.Topics) == 0 || request.Topics[0].Partitions[0].FetchOffset > batch.FirstOffset+int64(batch.LastOffsetDelta) {
				continue
			}
			batch.Length = int32(batchHeaderSize + len(batch.Records))
			served := kmsg.NewFetchResponseTopicPartition()
			served.HighWatermark = end
			served.RecordBatches = batch.AppendTo(nil)
			sum := crc32.Checksum(served.RecordBatches[checksumEnd:], crc32.MakeTable(crc32.Castagnoli))
			binary.BigEndian.PutUint32(served.RecordBatches[checksumAt:], sum)
			topic := kmsg.FetchResponseTopic{TopicID: id, Partitions: []kmsg.FetchResponseTopicPartition{served}}
			return &kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{topic}}
		}
		return nil
	})
}

func TestADrainEndsThoughCompactionHasEmptiedTheLastBatches(t *testing.T) {
	cluster, f := fakeCluster(t, 1)
	f.send(10)
	f.serve(cluster, encodeBatch(0, 5, "kept", "too"), encodeBatch(5, 7), encodeBatch(7, 10))
	f.drain(f.spout())
	f.expect([]string{"kept", "too"})
	f.expectCommitted(10)
}

func TestHighlyCompressedBatchesStayWithinTheMemory(t *testing.T) {
	const memory, batches, perBatch, size = 4 << 20, 100, 5, 100 << 10
	_, f := fakeCluster(t, 4)
	producer := f.client(kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerLinger(10*time.Millisecond))
	for i := range batches {
		var records []*kgo.Record
		for range perBatch {
			records = append(records, &kgo.Record{Value: []byte(strings.Repeat("x", size)), Partition: int32(i % 4)})
		}
		f.produce(producer, records...)
	}
	d := drive(t, f.spout(), topology.Task{Memory: memory})
	for d.total < batches*perBatch {
		d.readUntil(d.total + 1)
		var inHand int64
		for _, c := range d.reader.chunks {
			inHand += int64(len(c.records)) * size
		}
		// Each of the three brokers' fetches may begin a batch just before the memory is used up.
		if total := inHand + d.reader.term.fetcher.consumer.BufferedFetchBytes(); total > memory+3*perBatch*size {
			t.Fatalf("%d bytes of messages are in memory", total)
		}
	}
}

func TestBatchesLargerThanTheMemoryAreReadInPieces(t *testing.T) {
	const count = 60_000
	f := newFixture(t, 1, "max.message.bytes=50000000")
	options := []kgo.Opt{
		kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.ProducerBatchMaxBytes(40 << 20),
		kgo.ManualFlushing(), kgo.MaxBufferedRecords(count), kgo.TransactionalID(f.topic),
	}
	producer := f.client(options...)
	transact := func(records []*kgo.Record, outcome kgo.TransactionEndTry) {
		f.must(producer.BeginTransaction())
		for _, record := range records {
			producer.Produce(t.Context(), record, nil)
		}
		f.must(producer.Flush(t.Context()))
		f.must(producer.EndTransaction(t.Context(), outcome))
	}
	transact(f.records(count), kgo.TryAbort)
	transact(f.records(count), kgo.TryCommit)
	f.send(3)

	// A restart in the middle of the batch goes on from there.
	want := f.sent[count:]
	var positions map[string]topology.Position
	for _, left := range []int{count / 2, 0} {
		d := drive(t, f.spout(), topology.Task{StateID: "me", Positions: positions})
		for len(want) > left {
			d.readUntil(d.total + 1)
			for row := range d.frame.Len() {
				if got := string(d.frame.Column(0).Bytes(row)); got != want[row] {
					t.Fatalf("got %q, want %q", got, want[row])
				}
			}
			want = want[d.frame.Len():]
			if chunks := d.reader.chunks; len(chunks) > 0 && len(chunks[0].records) > count/2 {
				t.Fatalf("%d records are in memory", len(chunks[0].records))
			}
		}
		f.must(d.reader.Close())
		positions = d.reader.positions
	}
}

func TestAnUndecodableBatchCostsOnlyItself(t *testing.T) {
	cluster, f := fakeCluster(t, 1)
	f.send(3)
	notGzip := encodeBatch(0, 1, "lost")
	notGzip.Attributes = int16(kgo.CodecGzip)
	cut := encodeBatch(1, 2, "lost")
	cut.Records = cut.Records[:4]
	f.serve(cluster, notGzip, cut, encodeBatch(2, 3, "kept"))
	letters := f.drain(f.spout()).DeadLetters()
	f.expect([]string{"kept"})
	if len(letters) != 2 || letters[1].Offset != 1 || !strings.Contains(letters[1].Reason, "offsets 1 to 1 cannot be decoded") {
		t.Errorf("dead letters: %+v", letters)
	}
}
