package kafka

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
)

func TestMain(m *testing.M) { servertest.Main(m) }

// A fixture is a topic, a group named after it, a state and a sink, all of which outlast a run.
type fixture struct {
	*testing.T
	broker, topic, state string
	producer             *kgo.Client
	admin                *kadm.Client
	sink                 *topologytest.Collector
	sent                 []string
}

// oldBroker, if set, takes the place of the shared one, so that the same tests run on other versions of Kafka.
var oldBroker string

func newFixture(t *testing.T, partitions int, configs ...string) *fixture {
	t.Parallel()
	if oldBroker != "" {
		return fixtureAt(t, oldBroker, partitions, configs...)
	}
	return fixtureAt(t, servertest.Kafka(t), partitions, configs...)
}

func fixtureAt(t *testing.T, broker string, partitions int, configs ...string) *fixture {
	settings := map[string]*string{}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		settings[key] = &value
	}
	f := &fixture{T: t, broker: broker, topic: servertest.Topic(t, broker, partitions, settings), state: t.TempDir(), sink: newSink()}
	f.producer = f.client()
	f.admin = kadm.NewClient(f.producer)
	f.awaitTopic(f.topic, partitions)
	return f
}

func newSink() *topologytest.Collector {
	return &topologytest.Collector{Demand: topology.Demand{}.With("_raw")}
}

func (f *fixture) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(f.broker), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
		kgo.MetadataMinAge(10 * time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }),
		kgo.DefaultProduceTopic(f.topic),
	}, options...)...)
	f.must(err)
	f.Cleanup(client.Close)
	return client
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// awaitTopic waits until the broker serves a topic that the controller has just made.
func (f *fixture) awaitTopic(topic string, partitions int) {
	servertest.Eventually(f, func() error {
		ends, err := f.admin.ListEndOffsets(f.Context(), topic)
		if err != nil || ends.Error() != nil || len(ends[topic]) != partitions {
			return fmt.Errorf("topic %s is not ready: %v", topic, ends)
		}
		return nil
	})
}

func (f *fixture) createTopic(topic string) {
	servertest.Eventually(f, func() error {
		_, err := f.admin.CreateTopic(f.Context(), 1, 1, nil, topic)
		return err
	})
	f.Cleanup(func() { _, _ = f.admin.DeleteTopic(context.Background(), topic) })
	f.awaitTopic(topic, 1)
}

// records makes count messages that differ from all before, and expects them in the sink.
func (f *fixture) records(count int, partitions ...int32) []*kgo.Record {
	if partitions == nil {
		partitions = []int32{0}
	}
	var records []*kgo.Record
	for i := range count {
		f.sent = append(f.sent, fmt.Sprintf("message %06d, which is long enough, long enough, long enough to compress", len(f.sent)))
		records = append(records, &kgo.Record{Value: []byte(f.sent[len(f.sent)-1]), Partition: partitions[i%len(partitions)]})
	}
	return records
}

func (f *fixture) produce(client *kgo.Client, records ...*kgo.Record) {
	f.Helper()
	f.must(client.ProduceSync(f.Context(), records...).FirstErr())
}

func (f *fixture) send(count int, partitions ...int32) {
	f.Helper()
	f.produce(f.producer, f.records(count, partitions...)...)
}

func (f *fixture) spout() *Spout {
	return &Spout{Brokers: []string{f.broker}, Topics: []string{f.topic}, surveyPeriod: 100 * time.Millisecond}
}

func (f *fixture) topology(spout topology.Spout) *topology.Topology {
	topo := topology.New(f.topic)
	topo.Spout("in", spout)
	topo.Bolt("out", f.sink).From("in")
	return topo
}

func (f *fixture) start(spout topology.Spout) *topologytest.Running {
	return topologytest.Start(f, f.topology(spout), engine.Options{State: f.state})
}

func (f *fixture) drain(spout *Spout) *topologytest.Running {
	f.Helper()
	run := topologytest.Start(f, f.topology(spout), engine.Options{State: f.state, Drain: true})
	f.must(run.Wait())
	return run
}

func (f *fixture) check(spout *Spout) (string, error) {
	f.Helper()
	e, err := engine.New(f.topology(spout), engine.Options{State: f.state})
	if err != nil {
		return "", err
	}
	findings, err := e.Check(f.Context(), false)
	f.must(err)
	return strings.Join(findings[0].Lines, "\n"), findings[0].Err
}

// expect waits until the sink has as many messages as want, and then compares them in any order.
func (f *fixture) expect(want []string) {
	f.Helper()
	servertest.Eventually(f, func() error {
		if got := f.sink.Len(); got < len(want) {
			return fmt.Errorf("the sink has %d messages of %d", got, len(want))
		}
		return nil
	})
	got := f.sink.Strings("_raw")
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		f.Fatalf("got %d messages, want %d:\n%.600q\n%.600q", len(got), len(want), got[:min(len(got), 12)], want[:min(len(want), 12)])
	}
}

func (f *fixture) expectLog(run *topologytest.Running, text string) {
	f.Helper()
	servertest.Eventually(f, func() error {
		if !strings.Contains(run.Logs(), text) {
			return fmt.Errorf("the log lacks %q", text)
		}
		return nil
	})
}

func (f *fixture) expectNoWarning(run *topologytest.Running) {
	f.Helper()
	if strings.Contains(run.Logs(), "level=WARN") {
		f.Errorf("the log has a warning:\n%s", run.Logs())
	}
}

func (f *fixture) expectMeter(run *topologytest.Running, name string, want int64) {
	f.Helper()
	servertest.Eventually(f, func() error {
		if got := run.Meter("in", name); got != want {
			return fmt.Errorf("%s is %d, want %d", name, got, want)
		}
		return nil
	})
}

// committed returns the sum of the group's offsets.
func (f *fixture) committed() (sum int64) {
	offsets, _ := f.admin.FetchOffsets(f.Context(), f.topic) // A group that does not exist has none.
	offsets.Each(func(o kadm.OffsetResponse) { sum += o.At })
	return sum
}

func (f *fixture) expectCommitted(want int) {
	f.Helper()
	servertest.Eventually(f, func() error {
		if got := f.committed(); got != int64(want) {
			return fmt.Errorf("the group's offsets add up to %d, want %d", got, want)
		}
		return nil
	})
}

// crashing is a spout that, like a killed process, does not leave its group.
type crashing struct {
	*Spout
	neverCommits bool
}

type crashingReader struct {
	*reader
	neverCommits bool
}

func (c crashing) Open(ctx context.Context, task *topology.Task) (topology.Reader, error) {
	r, err := c.Spout.Open(ctx, task)
	if err != nil {
		return nil, err
	}
	return crashingReader{r.(*reader), c.neverCommits}, nil
}

func (c crashingReader) Commit(ctx context.Context, positions map[string]topology.Position) error {
	if c.neverCommits {
		return nil
	}
	return c.reader.Commit(ctx, positions)
}

func (c crashingReader) Close() error {
	c.cancel()
	c.workers.Wait()
	if c.member != nil {
		c.member.keeping.Wait()
	}
	c.client.Close()
	return nil
}

func (f *fixture) crashing(spout *Spout) crashing {
	f.must(option.Complete(spout))
	return crashing{Spout: spout}
}
