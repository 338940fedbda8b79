package kafka

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/internal/dev/workload"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// An output is a topology.SpoutOutput that keeps one frame at a time.
type output struct {
	topology.SpoutOutput
	frame     *tuple.Frame
	partition string
	moves     int
}

func newOutput() *output {
	raw, offset := tuple.Field{Name: tuple.RawField, Type: tuple.String}, tuple.Field{Name: tuple.OffsetField, Type: tuple.Int}
	return &output{frame: tuple.MustSchema(raw, offset).NewFrame()}
}

func (o *output) Frame(string) *tuple.Frame             { return o.frame }
func (o *output) Partition(name string)                 { o.partition = name }
func (o *output) SetPosition(string, topology.Position) { o.moves++ }

// A driver stands in for the engine, to see and steer each call of Next.
type driver struct {
	topology.Host
	*output
	t      testing.TB
	reader *reader
	rows   map[string]int // by partition
	total  int

	ahead, lags sync.Map
}

func drive(t testing.TB, spout *Spout, task topology.Task) *driver {
	d := &driver{t: t, output: newOutput(), rows: map[string]int{}}
	task.Host, task.Topology, task.Log = d, spout.Topics[0], slog.New(slog.DiscardHandler)
	if err := option.Complete(spout); err != nil {
		t.Fatal(err)
	}
	opened, err := spout.Open(t.Context(), &task)
	if err != nil {
		t.Fatal(err)
	}
	d.reader = opened.(*reader)
	t.Cleanup(func() { _ = d.reader.Close() })
	return d
}

func (*driver) Meter(string) *atomic.Int64                  { return new(atomic.Int64) }
func (d *driver) SetLag(partition string, lag topology.Lag) { d.lags.Store(partition, lag) }

func (d *driver) Ahead(partition string) bool {
	_, ahead := d.ahead.Load(partition)
	return ahead
}

func (d *driver) expectLag(partition string, want topology.Lag) {
	d.t.Helper()
	if got, _ := d.lags.Load(partition); got != want {
		d.t.Errorf("the lag of %s is %v, want %v", partition, got, want)
	}
}

func (d *driver) next(limit time.Duration) error {
	ctx, cancel := context.WithTimeout(d.t.Context(), limit)
	defer cancel()
	d.frame.Truncate(0)
	err := d.reader.Next(ctx, d.output)
	d.rows[d.partition] += d.frame.Len()
	d.total += d.frame.Len()
	return err
}

func (d *driver) readUntil(total int) {
	d.t.Helper()
	for d.total < total {
		if err := d.next(time.Minute); err != nil {
			d.t.Fatalf("after %d rows: %v", d.total, err)
		}
	}
}

func (d *driver) expectSilence() {
	d.t.Helper()
	moves := d.moves
	if err := d.next(500 * time.Millisecond); !errors.Is(err, context.DeadlineExceeded) || d.moves != moves || d.frame.Len() > 0 {
		d.t.Errorf("Next returned %v, with %d rows and %d positions", err, d.frame.Len(), d.moves-moves)
	}
}

func TestPartitionThatIsAheadWaitsAndIdlenessIsSilent(t *testing.T) {
	f := newFixture(t, 3)
	f.send(20, 0, 1)
	d := drive(t, f.spout(), topology.Task{})
	d.ahead.Store(f.topic+"/1", true)
	d.readUntil(10)
	d.expectSilence()
	d.expectLag(f.topic+"/0", topology.CaughtUp)
	d.expectLag(f.topic+"/1", topology.Behind)
	d.expectLag(f.topic+"/2", topology.CaughtUp)
	d.ahead.Clear()
	d.readUntil(20)
	d.expectLag(f.topic+"/1", topology.CaughtUp)
	d.expectSilence()
}

func TestManyPartitionsShareASmallMemoryFairly(t *testing.T) {
	const partitions, rounds, perBatch = 32, 12, 300
	f := newFixture(t, partitions)
	producer := f.client(kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(50*time.Millisecond))
	for range rounds {
		f.produce(producer, f.records(partitions*perBatch, indexes(partitions)...)...)
	}
	const memory = 256 << 10
	d := drive(t, f.spout(), topology.Task{Memory: memory})
	for d.total < len(f.sent)*3/4 {
		d.readUntil(d.total + 1)
		if held := d.reader.term.fetcher.budget.held.Load(); held > memory*3/2 {
			t.Fatalf("a poll takes %d bytes", held)
		}
	}
	for index := range int32(partitions) {
		if rows := d.rows[partitionName(f.topic, index)]; rows < rounds*perBatch/4 {
			t.Errorf("partition %d gave %d of the first %d rows", index, rows, d.total)
		}
	}
	d.readUntil(len(f.sent))
}

func TestDrainEndsWhereTheTopicDidAtStart(t *testing.T) {
	f := newFixture(t, 2)
	f.send(20, 0, 1)
	d := drive(t, f.spout(), topology.Task{Drain: true})
	d.ahead.Store(f.topic+"/0", true)
	d.ahead.Store(f.topic+"/1", true)
	f.must(d.next(time.Minute))
	f.send(20, 0, 1)
	// Partition 0 stops short of its end, and will never catch up with the other.
	d.ahead.Delete(f.topic + "/0")
	d.readUntil(20)
	if err := d.next(time.Minute); !errors.Is(err, topology.ErrDrained) || d.total != 20 {
		t.Errorf("%v after %d rows", err, d.total)
	}
}

// This is what a process sees when it wakes from a freeze: rows in hand, and a lease that has run out.
func TestNothingIsEmittedUnderAnExpiredLease(t *testing.T) {
	f := newFixture(t, 1)
	f.send(10_000)
	d := drive(t, f.spout(), topology.Task{})
	d.readUntil(1)
	before, term := d.total, d.reader.term
	d.reader.member.mu.Lock() // No heartbeat renews the lease, and it cannot join again for now.
	term.lease.expiry.Store(new(time.Now().Add(-time.Second)))
	_ = d.next(300 * time.Millisecond)
	if d.total != before {
		t.Errorf("%d rows were emitted", d.total-before)
	}
	d.expectLag(f.topic+"/0", topology.Behind)
	d.reader.member.mu.Unlock()
	d.readUntil(10_000)
	if d.expectSilence(); d.total != 10_000 {
		t.Errorf("%d rows in all", d.total)
	}
}

// BenchmarkSocketToFrame reports this process's CPU time for each row of the benchmark's workload.
func BenchmarkSocketToFrame(b *testing.B) {
	const rows = 1_000_000
	for name, shape := range map[string]workload.Shape{"text": workload.Text, "json": workload.JSON} {
		b.Run(name, func(b *testing.B) {
			topic, err := rig.NewTopic(b.Context(), servertest.Kafka(b), 4)
			if err != nil {
				b.Fatal(err)
			}
			defer topic.Close()
			if err := topic.Publish(b.Context(), workload.New(1).Lines(shape, 0, rows)); err != nil {
				b.Fatal(err)
			}
			before, toFirstRow := cpuTime(), time.Duration(0)
			for b.Loop() {
				began := time.Now()
				d := drive(b, &Spout{Brokers: []string{topic.Broker}, Topics: []string{topic.Name}}, topology.Task{Memory: 32 << 20})
				d.readUntil(1)
				toFirstRow += time.Since(began)
				d.readUntil(rows)
				_ = d.reader.Close()
			}
			b.ReportMetric(float64(cpuTime()-before)/float64(b.N*rows), "cpu-ns/row")
			b.ReportMetric(toFirstRow.Seconds()*1000/float64(b.N), "ms-to-first-row")
		})
	}
}

func cpuTime() int64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It cannot fail for this process.
	return usage.Utime.Nano() + usage.Stime.Nano()
}
