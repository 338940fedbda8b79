package kafka

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
)

func TestEveryCodec(t *testing.T) {
	f := newFixture(t, 3)
	for _, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		f.produce(f.client(kgo.ProducerBatchCompression(codec), kgo.ProducerLinger(50*time.Millisecond)), f.records(5000, 0, 1, 2)...)
	}
	run := f.drain(f.spout())
	f.expect(f.sent)
	f.expectCommitted(len(f.sent))
	f.expectMeter(run, topology.ProgressGoal, 25000)
	f.expectMeter(run, topology.ProgressDone, 25000)
	f.expectMeter(run, "lag_messages", 0)
	f.expectNoWarning(run)
}

// The broker recompresses, so these are the bytes that Java writes.
func TestJavasCodecs(t *testing.T) {
	for _, codec := range []string{"gzip", "snappy", "lz4", "zstd"} {
		t.Run(codec, func(t *testing.T) {
			f := newFixture(t, 1, "compression.type="+codec)
			f.produce(f.client(kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(50*time.Millisecond)), f.records(4000)...)
			f.drain(f.spout())
			f.expect(f.sent)
		})
	}
}

func TestFields(t *testing.T) {
	f := newFixture(t, 2)
	at := time.Now().UTC().Truncate(time.Second)
	f.produce(f.producer,
		&kgo.Record{Partition: 1, Key: []byte("k"), Value: []byte("v"), Timestamp: at, Headers: []kgo.RecordHeader{
			{Key: "trace-id", Value: []byte("old")}, {Key: "none"}, {Key: "trace-id", Value: []byte(`"new"`)},
		}},
		&kgo.Record{Partition: 1, Key: []byte("tombstone")},
		&kgo.Record{Partition: 1, Value: []byte{}, Timestamp: at.Add(time.Second)})
	f.sink.Demand = topology.Demand{Facts: true}
	spout := f.spout()
	spout.Headers = []string{"Trace-Id"}
	f.drain(spout)
	want := []string{
		fmt.Sprintf(`{"_raw":"v","_offset":0,"_topic":%q,"_partition":1,"_key":"k","_received_at":%q,"_headers":{"none":null,"trace-id":"\"new\""},"_header_trace_id":"\"new\""}`, f.topic, at.Format(time.RFC3339)),
		fmt.Sprintf(`{"_raw":"","_offset":2,"_topic":%q,"_partition":1,"_key":null,"_received_at":%q,"_headers":{},"_header_trace_id":null}`, f.topic, at.Add(time.Second).Format(time.RFC3339)),
	}
	if got := f.sink.JSON(); !slices.Equal(got, want) {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestOnlyCommittedTransactionsAreRead(t *testing.T) {
	f := newFixture(t, 1)
	a, b := f.client(kgo.TransactionalID(f.topic+"a")), f.client(kgo.TransactionalID(f.topic+"b"))
	doomed := func() *kgo.Record { return kgo.StringRecord("aborted") }
	for range 2 {
		f.must(a.BeginTransaction())
		f.must(b.BeginTransaction())
		f.produce(a, doomed())
		f.produce(b, f.records(2)...)
		f.send(1)
		f.produce(a, doomed())
		f.must(a.EndTransaction(t.Context(), kgo.TryAbort))
		f.must(b.EndTransaction(t.Context(), kgo.TryCommit))
		a, b = b, a
	}
	run := f.start(f.spout())
	f.expect(f.sent)
	f.expectCommitted(14) // With the markers.

	f.must(a.BeginTransaction())
	f.produce(a, doomed())
	f.must(run.Stop())
	f.drain(f.spout()) // An open transaction does not hold up a drain.
	f.must(a.EndTransaction(t.Context(), kgo.TryAbort))
	f.send(1)
	f.start(f.spout())
	f.expect(f.sent)
}

func TestADrainEndsAfterAnAbortedTransactionThatAnOpenOneOverlaps(t *testing.T) {
	f := newFixture(t, 1)
	aborted, open := f.client(kgo.TransactionalID(f.topic+"a")), f.client(kgo.TransactionalID(f.topic+"b"))
	f.send(2)
	for _, producer := range []*kgo.Client{aborted, open} {
		f.must(producer.BeginTransaction())
		f.produce(producer, kgo.StringRecord("not committed"))
	}
	f.must(aborted.EndTransaction(t.Context(), kgo.TryAbort))
	servertest.Eventually(t, func() error {
		if stable, err := f.admin.ListCommittedOffsets(t.Context(), f.topic); err != nil || stable[f.topic][0].Offset != 3 {
			return fmt.Errorf("the stable offset is %v: %w", stable, err)
		}
		return nil
	})
	f.drain(f.spout())
	f.expect(f.sent)
	f.expectCommitted(3)
}

func TestCompactedTopic(t *testing.T) {
	f := newFixture(t, 1, "cleanup.policy=compact", "segment.ms=1", "min.cleanable.dirty.ratio=0", "delete.retention.ms=0")
	keyed := kgo.KeyStringRecord
	f.produce(f.client(), keyed("a", "old"), keyed("b", "kept"), keyed("c", "old"))
	f.produce(f.client(), keyed("a", "old")) // The last batch of a producer stays, empty.
	f.produce(f.producer, keyed("a", "new"), &kgo.Record{Key: []byte("c")})
	servertest.Eventually(t, func() error {
		f.produce(f.producer, &kgo.Record{Key: []byte("rolls the segment")})
		f.sink = newSink()
		f.must(topologytest.Start(t, f.topology(f.spout()), engine.Options{Drain: true, DryRun: true, Divert: f.sink}).Wait())
		if got := f.sink.Strings("_raw"); !slices.Equal(got, []string{"kept", "new"}) {
			time.Sleep(200 * time.Millisecond)
			return fmt.Errorf("read %q", got)
		}
		return nil
	})
}

func TestOversizedMessagesAreDeadLetters(t *testing.T) {
	f := newFixture(t, 1, "max.message.bytes=50000000")
	producer := f.client(kgo.ProducerBatchMaxBytes(40<<20), kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.ProducerLinger(50*time.Millisecond))
	sized := func(size int) *kgo.Record { return kgo.SliceRecord(bytes.Repeat([]byte("x"), size)) }
	f.produce(producer, slices.Concat(f.records(1), []*kgo.Record{sized(topology.MaxMessageSize + 1), sized(9 << 20), sized(topology.MaxMessageSize)}, f.records(1))...)
	run := f.drain(f.spout())
	f.expect(append(f.sent, strings.Repeat("x", topology.MaxMessageSize)))
	letters := run.DeadLetters()
	if len(letters) != 2 {
		t.Fatalf("%d dead letters, want 2", len(letters))
	}
	for i, letter := range letters {
		if letter.Offset != int64(i+1) || letter.Partition != f.topic+"/0" || !strings.HasPrefix(letter.Raw, "xxx") || !strings.Contains(letter.Reason, "at most 4.0MiB") {
			t.Errorf("dead letter of %s at %d: %.10q, %s", letter.Partition, letter.Offset, letter.Raw, letter.Reason)
		}
	}
}

func TestPatternsAndAddedPartitions(t *testing.T) {
	f := newFixture(t, 1)
	f.send(3)
	f.sent = nil
	spout := func() *Spout {
		s := f.spout()
		s.Topics, s.TopicPattern, s.Start = nil, f.topic+"|"+f.topic+`-\d`, "latest"
		return s
	}
	sendTo := func(topic string, records ...*kgo.Record) {
		f.produce(f.client(kgo.DefaultProduceTopic(topic)), records...)
	}
	addPartition := func(count int) {
		_, err := f.admin.UpdatePartitions(t.Context(), count, f.topic)
		f.must(err)
		f.awaitTopic(f.topic, count)
		sendTo(f.topic, f.records(2, int32(count-1))...)
	}
	run := f.start(spout())
	f.expectLog(run, "reading from Kafka")
	addPartition(2)
	f.createTopic(f.topic + "-1")
	f.createTopic(f.topic + "-10")
	sendTo(f.topic+"-10", kgo.StringRecord("only the start of this topic's name matches"))
	sendTo(f.topic+"-1", f.records(2)...)
	f.expect(f.sent)
	f.must(run.Stop())

	// What appears while it is down is new too, and is read from its start.
	addPartition(3)
	f.createTopic(f.topic + "-2")
	sendTo(f.topic+"-2", f.records(2)...)
	f.drain(spout())
	f.expect(f.sent)
}

func TestStartAtATime(t *testing.T) {
	f := newFixture(t, 2)
	now := time.Now().Truncate(time.Second)
	records := f.records(6, 0, 0, 0, 0, 0, 1)
	for i, record := range records[:5] {
		record.Timestamp = now.Add(time.Duration(i-10) * time.Minute)
	}
	records[5].Timestamp = now.Add(-time.Hour)
	f.produce(f.producer, records...)
	spout := f.spout()
	spout.Start = now.Add(-8 * time.Minute).Format(time.RFC3339)
	f.drain(spout)
	f.expect(f.sent[2:5])
}

// Timestamps need not be in order. Ranges that meet at one time still read each message once.
func TestRangesOfTimeMeetExactly(t *testing.T) {
	f := newFixture(t, 3)
	now := time.Now().Truncate(time.Second)
	records := f.records(8, 0, 0, 0, 0, 0, 0, 1, 1)
	for i, minutes := range []int{-50, -40, -45, -30, -35, -10, -55, -38} {
		records[i].Timestamp = now.Add(time.Duration(minutes) * time.Minute)
	}
	f.produce(f.producer, records...)
	read := func(start, end string) {
		spout := f.spout()
		spout.Group, spout.Start, spout.End = f.topic+start, start, end
		run := topologytest.Start(t, f.topology(spout), engine.Options{})
		f.must(run.Wait()) // It ends by itself.
		f.expectNoWarning(run)
	}
	ago := func(minutes time.Duration) string { return now.Add(-minutes * time.Minute).Format(time.RFC3339) }
	read("earliest", ago(40))
	f.expect([]string{f.sent[0], f.sent[6]})
	read(ago(40), ago(20))
	f.expect(slices.Delete(slices.Clone(f.sent), 5, 6))
	read(ago(20), ago(1))
	f.expect(f.sent)
}

func TestDryRunsBesideAPipelineThatHasCaughtUp(t *testing.T) {
	f := newFixture(t, 3)
	f.send(2, 0)
	f.send(20, 1)
	f.start(f.spout())
	f.expectCommitted(22)
	dryRun := func(spout topology.Spout, want []string) {
		dry := *f
		dry.sink = newSink()
		run := topologytest.Start(t, dry.topology(spout), engine.Options{Drain: true, DryRun: true, Divert: dry.sink})
		f.must(run.Wait())
		dry.expect(want)
		f.expectNoWarning(run)
	}
	dryRun(f.spout(), nil)
	dryRun(f.spout().Latest(9), slices.Concat(f.sent[:2], f.sent[15:]))
}

func TestDryRunLeavesTheGroupAlone(t *testing.T) {
	f := newFixture(t, 2)
	f.send(10, 0, 1)
	f.must(topologytest.Start(t, f.topology(f.spout()), engine.Options{Drain: true, DryRun: true, Divert: f.sink}).Wait())
	f.expect(f.sent)
	if _, err := f.check(f.spout()); err != nil {
		t.Fatal(err)
	}
	groups, err := f.admin.ListGroups(t.Context())
	if _, exists := groups[f.topic]; err != nil || exists {
		t.Errorf("the group exists: %v, %v", exists, err)
	}
}

func TestCheckReportsStartAndBacklog(t *testing.T) {
	f := newFixture(t, 2)
	expect := func(backlog, start string) {
		t.Helper()
		want := fmt.Sprintf("topic %s, in group %[1]s: a backlog of %s messages\n  would start at partition:offset %s", f.topic, backlog, start)
		if got, err := f.check(f.spout()); err != nil || got != want {
			t.Errorf("got  %s, %v\nwant %s", got, err, want)
		}
	}
	f.send(1201, 0, 1)
	expect("1,201", "[0:0 1:0], as start says")
	f.drain(f.spout())
	f.send(4, 1)
	expect("4", "[0:601 1:600], from the checkpoint")
}
