package kafka

import (
	"sync/atomic"
	"testing"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topologytest"
)

// These faults need several brokers or an old one, so they are injected into a fake cluster.
func fakeCluster(t *testing.T, partitions int, options ...kfake.Opt) (*kfake.Cluster, *fixture) {
	t.Parallel()
	cluster, err := kfake.NewCluster(append(options, kfake.NumBrokers(3))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	return cluster, fixtureAt(t, cluster.ListenAddrs()[0], partitions)
}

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
