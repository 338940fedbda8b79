//go:build compat

package kafka

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/servertest"
)

func TestCompatOldKafka(t *testing.T) {
	for _, version := range []string{"2.4.1", "2.8.2"} {
		t.Run(version, func(t *testing.T) {
			oldBroker = servertest.OldKafka(t, version)
			defer func() { oldBroker = "" }()
			tests := map[string]func(*testing.T){
				"codecs": TestEveryCodec, "fields": TestFields, "transactions": TestOnlyCommittedTransactionsAreRead,
				"compaction": TestCompactedTopic, "patterns": TestPatternsAndAddedPartitions, "ranges": TestRangesOfTimeMeetExactly,
				"check": TestCheckReportsStartAndBacklog, "kills": TestKillsLoseAndDoubleNothing, "standby": TestSecondCopyIsAStandby,
				"retention": TestRetentionGapIsReported, "workers": TestOneProcessBecomesWorkersThatChangeInNumber,
			}
			if version >= "2.8" {
				tests["a recreated topic"] = TestRecreatedTopicIsReadFromItsStart
			}
			t.Run("spout", func(t *testing.T) { // It returns once its parallel tests have ended.
				for name, test := range tests {
					t.Run(name, test)
				}
			})
		})
	}
}

// A trio is three real brokers. Broker 2 keeps the groups, and is never harmed.
type trio struct{ *devserver.KafkaCluster }

func TestCompatThreeBrokers(t *testing.T) {
	cluster, err := devserver.StartKafkaCluster(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	c := trio{cluster}
	f := &fixture{T: t, broker: c.Brokers[2].Addr, topic: "__consumer_offsets"}
	c.create(f, []int32{2})
	t.Run("a leader that is cut off", c.testStaleLeader)
	t.Run("a silent broker", c.testSilentBroker)
	t.Run("an unclean election", c.testUncleanElection)
}

// fixture makes a topic with a partition on each list of replicas.
func (c trio) fixture(t *testing.T, replicas ...[]int32) *fixture {
	f := &fixture{T: t, broker: c.Brokers[2].Addr, topic: fmt.Sprint("test-", time.Now().UnixNano()), state: t.TempDir(), sink: newSink()}
	c.create(f, replicas...)
	for index, nodes := range replicas {
		f.awaitLeader(int32(index), nodes[0], len(nodes))
	}
	return f
}

func (trio) create(f *fixture, replicas ...[]int32) {
	topic := kmsg.CreateTopicsRequestTopic{Topic: f.topic, NumPartitions: -1, ReplicationFactor: -1}
	topic.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: "unclean.leader.election.enable", Value: new("true")}}
	for index, nodes := range replicas {
		assignment := kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(index), Replicas: nodes}
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, assignment)
	}
	f.producer = f.client()
	f.admin = kadm.NewClient(f.producer)
	request := &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{topic}, TimeoutMillis: 30_000}
	reply, err := request.RequestWith(f.Context(), f.producer.SeedBrokers()[0])
	if err != nil || reply.Topics[0].ErrorCode != 0 {
		f.Fatal(reply, err)
	}
}

// awaitLeader waits until the fixture's broker knows of a partition's leader, and of so many replicas in sync.
// It then makes a producer that knows the leader too.
func (f *fixture) awaitLeader(index, leader int32, inSync int) {
	f.Helper()
	servertest.Eventually(f, func() error {
		request := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &f.topic}}}
		reply, err := request.RequestWith(f.Context(), f.producer.SeedBrokers()[0])
		if err != nil {
			return err
		}
		for _, p := range reply.Topics[0].Partitions {
			if p.Partition == index && p.Leader == leader && len(p.ISR) == inSync {
				return nil
			}
		}
		return fmt.Errorf("the topic is %+v", reply.Topics[0])
	})
	f.producer = f.client(kgo.UnknownTopicRetries(-1))
	f.admin = kadm.NewClient(f.producer)
}

func (c trio) spout(f *fixture, nodes ...int) *Spout {
	spout := f.spout()
	spout.Brokers, spout.surveyPeriod = nil, time.Second
	for _, node := range nodes {
		spout.Brokers = append(spout.Brokers, c.Brokers[node].Addr)
	}
	return spout
}

func (c trio) testStaleLeader(t *testing.T) {
	f := c.fixture(t, []int32{0, 1})
	run := f.start(c.spout(f, 0))
	f.send(2000)
	f.expect(f.sent)
	c.CutOff(0)
	f.awaitLeader(0, 1, 1)
	f.send(2000)
	f.expect(f.sent)
	f.must(run.Stop())

	request := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &f.topic}}}
	stale, err := request.RequestWith(t.Context(), f.client(kgo.SeedBrokers(c.Brokers[0].Addr)).SeedBrokers()[0])
	if err != nil || stale.Topics[0].Partitions[0].Leader != 0 {
		t.Fatalf("broker 0 does not claim to lead: %+v, %v", stale, err)
	}
	for range 4 {
		f.send(500)
		f.expectMeter(f.drain(c.spout(f, 0)), "gaps_total", 0)
		f.expect(f.sent)
	}
	c.Reconnect(0)
	f.awaitLeader(0, 1, 2)
}

// The partition on the frozen broker has no other replica, so it stays unreadable after the broker is fenced.
func (c trio) testSilentBroker(t *testing.T) {
	f := c.fixture(t, []int32{1}, []int32{0})
	spout := func() *Spout {
		s := c.spout(f, 0, 1, 2)
		s.patience = 10 * time.Minute // The test would time out if anything waited for the silent broker.
		return s
	}
	run := f.start(spout())
	f.send(2000, 0, 1)
	f.expect(f.sent)
	c.Brokers[0].Freeze()
	defer c.Brokers[0].Thaw()
	f.send(1000, 0)
	f.expect(f.sent)
	f.expectLog(run, "reading from Kafka failed")
	f.must(run.Stop())

	f.send(1000, 0)
	run = f.start(spout())
	f.expect(f.sent)
	c.Brokers[0].Thaw()
	f.awaitLeader(1, 0, 1)
	f.send(1000, 0, 1)
	f.expect(f.sent)
	f.expectMeter(run, "gaps_total", 0)
}

// One spout runs through the election, and one is stopped for it.
func (c trio) testUncleanElection(t *testing.T) {
	f := c.fixture(t, []int32{0, 1})
	f.send(2000)
	c.Brokers[1].Kill()
	f.awaitLeader(0, 0, 1)
	f.send(2000)
	running := f.start(c.spout(f, 2))
	f.expect(f.sent)
	stopped, other := *f, c.spout(f, 2)
	stopped.sink, stopped.state, other.Group = newSink(), t.TempDir(), f.topic+"-stopped"
	stopped.drain(other)

	c.Brokers[0].Kill()
	f.must(c.Brokers[1].Start(t.Context()))
	f.awaitLeader(0, 1, 1)
	f.send(4000)
	f.expect(f.sent)
	restarted := stopped.drain(other)
	stopped.expect(f.sent)
	for _, logs := range []string{running.Logs(), restarted.Logs()} {
		if !strings.Contains(logs, "/0 at 2000 (2000 read and since lost)") {
			t.Errorf("the loss is not reported:\n%s", logs)
		}
	}
	if gaps := []int64{running.Meter("in", "gaps_total"), restarted.Meter("in", "gaps_total")}; !slices.Equal(gaps, []int64{1, 1}) {
		t.Errorf("the gaps are %v", gaps)
	}
}
