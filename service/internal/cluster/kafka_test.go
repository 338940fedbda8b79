package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/spouts/kafka"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

func TestMain(m *testing.M) { servertest.Main(m) }

// A joiner is a member that is in a Kafka group.
type joiner struct {
	given atomic.Value
	leave context.CancelFunc
	ended chan error
}

func joinKafka(t *testing.T, pipeline, id string, timeout time.Duration) *joiner {
	ctx, leave := context.WithCancel(t.Context())
	j, k := &joiner{leave: leave, ended: make(chan error, 1)}, &Kafka{Brokers: []string{servertest.Kafka(t)}}
	member := Member{Pipeline: pipeline, ID: id, Started: time.Now(), Workers: 3, Timeout: timeout, Log: slog.New(slog.DiscardHandler)}
	go func() { j.ended <- k.Join(ctx, member, func(workers []int) { j.given.Store(workers) }) }()
	return j
}

func expectGiven(t *testing.T, want string, joiners ...*joiner) {
	t.Helper()
	servertest.Eventually(t, func() error {
		var given []any
		for _, j := range joiners {
			given = append(given, j.given.Load())
		}
		if got := fmt.Sprint(given...); got != want {
			return fmt.Errorf("the members have %s, want %s", got, want)
		}
		return nil
	})
}

func TestKafkaMovesAsFewWorkersAsItCan(t *testing.T) {
	t.Parallel()
	name := rand.Text()
	a := joinKafka(t, name, "a", time.Minute)
	expectGiven(t, "[0 1 2]", a)
	b := joinKafka(t, name, "b", time.Minute)
	expectGiven(t, "[0 1] [2]", a, b)
	c := joinKafka(t, name, "c", time.Minute)
	expectGiven(t, "[0] [2] [1]", a, b, c)
	standby := joinKafka(t, name, "d", time.Minute)
	expectGiven(t, "[0] [2] [1] []", a, b, c, standby)
	a.leave()
	expectGiven(t, "[2] [1] [0]", b, c, standby)

	// A restart has its workers back, and its previous life is told if it is still there.
	expectGiven(t, "[2]", joinKafka(t, name, "b", time.Minute))
	if err := <-b.ended; !errors.Is(err, errTwin) {
		t.Errorf("the earlier twin ended with %v", err)
	}
}

func TestATimeoutThatKafkaRefusesIsNamed(t *testing.T) {
	t.Parallel()
	if err := <-joinKafka(t, rand.Text(), "a", 24*time.Hour).ended; !strings.HasPrefix(fmt.Sprint(err), "member_timeout: the brokers refuse") {
		t.Errorf("got %v", err)
	}
}

func TestACopyWithoutSharedStateStandsByForThoseWithIt(t *testing.T) {
	t.Parallel()
	broker := servertest.Kafka(t)
	topic := servertest.Topic(t, broker, 1, nil)
	member := joinKafka(t, topic, "a", time.Minute)
	expectGiven(t, "[0 1 2]", member)
	topo := topology.New(topic)
	topo.Spout("in", &kafka.Spout{Brokers: []string{broker}, TopicPattern: topic})
	topo.Bolt("out", new(topologytest.Collector)).From("in")
	run := topologytest.Start(t, topo, engine.Options{})
	for _, line := range []string{"this one is a standby; to share the work", `msg="reading from Kafka" `} {
		servertest.Eventually(t, func() error {
			if !strings.Contains(run.Logs(), line) {
				return fmt.Errorf("the log lacks %q:\n%s", line, run.Logs())
			}
			return nil
		})
		member.leave()
	}
}

func TestTheExchangesTopicIsListedCreatedGrownAndTrimmed(t *testing.T) {
	t.Parallel()
	name, k := rand.Text(), &Kafka{Brokers: []string{servertest.Kafka(t)}}
	client, err := kgo.NewClient(kgo.SeedBrokers(k.Brokers...), kgo.DefaultProduceTopic(name+"-exchange"), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	defer func() { _, _ = admin.DeleteTopic(t.Context(), name+"-exchange") }()

	var x *Exchange
	for i, want := range []string{"--partitions 2 --create --replication-factor 1 --config", "--partitions 3 --alter"} {
		if x, err = k.Exchange(name, 2+i); err != nil {
			t.Fatal(err)
		}
		for range 2 { // Checking changes nothing.
			if lines, err := x.Check(t.Context(), nil); err != nil || !strings.Contains(lines[1], want) {
				t.Fatalf("check says %q, %v; want %q", lines, err, want)
			}
		}
		if err := x.topic.await(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	defer x.writer.Close()
	if err := client.ProduceSync(t.Context(), &kgo.Record{Partition: 1}, &kgo.Record{Partition: 1}, &kgo.Record{Partition: 1}).FirstErr(); err != nil {
		t.Fatal(err)
	}
	err = x.topic.trim(t.Context(), 1, map[string]topology.Position{x.topic.name + "/1": {Offset: 2}})
	if starts, _ := admin.ListStartOffsets(t.Context(), x.topic.name); err != nil || len(starts[x.topic.name]) != 3 || starts[x.topic.name][1].Offset != 2 {
		t.Errorf("after trimming (%v), the partitions start at %v", err, starts)
	}
}

// The fake refuses what MSK Serverless and Event Hubs are documented to refuse.
func TestTheExchangesTopicIsReplicatedAndSuitsManagedServices(t *testing.T) {
	t.Parallel()
	cluster := kfake.MustCluster(kfake.NumBrokers(4))
	defer cluster.Close()
	var created atomic.Pointer[kmsg.CreateTopicsRequestTopic]
	cluster.ControlKey(int16(kmsg.CreateTopics), func(request kmsg.Request) (kmsg.Response, error, bool) {
		created.Store(&request.(*kmsg.CreateTopicsRequest).Topics[0])
		return nil, nil, false
	})
	cluster.ControlKey(int16(kmsg.Produce), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		topic := request.(*kmsg.ProduceRequest).Topics[0]
		var batch kmsg.RecordBatch
		if batch.ReadFrom(topic.Partitions[0].Records) == nil && batch.Attributes == 0 {
			return nil, nil, false
		}
		reply := request.ResponseKind().(*kmsg.ProduceResponse)
		refusal := []kmsg.ProduceResponseTopicPartition{{ErrorCode: kerr.UnsupportedForMessageFormat.Code}}
		reply.Topics = []kmsg.ProduceResponseTopic{{Topic: topic.Topic, Partitions: refusal}}
		return reply, nil, true
	})
	x, err := (&Kafka{Brokers: cluster.ListenAddrs()[:1]}).Exchange("logs", 2)
	if err != nil {
		t.Fatal(err)
	}
	defer x.writer.Close()
	if err := x.topic.await(t.Context()); err != nil {
		t.Fatal(err)
	}
	if replicas := created.Load().ReplicationFactor; replicas != 3 || x.topic.fragility(t.Context()) != nil {
		t.Errorf("the topic has %d replicas", replicas)
	}
	for _, config := range created.Load().Configs {
		if !slices.Contains([]string{"cleanup.policy", "retention.ms", "retention.bytes", "max.message.bytes"}, config.Name) {
			t.Errorf("the topic sets %s", config.Name)
		}
	}

	frame := tuple.MustSchema(tuple.Field{Name: "to", Type: tuple.Int}, tuple.Field{Name: "message", Type: tuple.String}).NewFrame()
	frame.Column(0).AppendInt(0)
	frame.Column(1).AppendString("tuples")
	frame.EndRow(tuple.NoParent)
	err = x.writer.Deliver(t.Context(), topology.Batch{Token: "token", Frames: []*tuple.Frame{frame}})
	if written := cluster.PartitionInfo(x.topic.name, 0).HighWatermark; err != nil || written != 1 {
		t.Errorf("%d messages were written: %v", written, err)
	}

	x.topic.name = "made-earlier"
	if _, err := x.topic.create(t.Context(), 1, false); err != nil || x.topic.fragility(t.Context()) == nil {
		t.Errorf("one replica goes unremarked: %v", err)
	}
}
