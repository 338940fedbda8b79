package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/downspout-go/downspout/internal/kafkaclient"
	"github.com/downspout-go/downspout/option"
)

// A group is a consumer group's coordinator and offsets.
type group struct {
	client      *kafkaclient.Client
	name        string
	coordinator atomic.Pointer[string]
}

// A groupOffset is what a group holds for one partition.
type groupOffset struct {
	topic    string
	index    int32
	offset   int64
	metadata string
}

// ask runs requests against the coordinator, and follows it for a few seconds while it moves or loads.
func (g *group) ask(ctx context.Context, requests func(coordinator kmsg.Requestor) error) error {
	for attempt := 0; ; attempt++ {
		addr, err := g.find(ctx)
		if err == nil {
			err = requests(g.client.Broker(addr))
		}
		if err == nil {
			return nil
		}
		g.coordinator.Store(nil)
		moving := errors.Is(err, kafka.GroupLoadInProgress) || errors.Is(err, kafka.GroupCoordinatorNotAvailable) || errors.Is(err, kafka.NotCoordinatorForGroup)
		if !moving || attempt == 100 || !sleep(ctx, 100*time.Millisecond) {
			return err
		}
	}
}

func (g *group) find(ctx context.Context) (string, error) {
	if addr := g.coordinator.Load(); addr != nil {
		return *addr, nil
	}
	reply, err := (&kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: g.name}).RequestWith(ctx, g.client.Broker(""))
	if err != nil {
		return "", err
	}
	if err := g.failure(reply.ErrorCode); err != nil {
		return "", err
	}
	addr := kafkaclient.Address(reply.Host, reply.Port)
	g.coordinator.Store(&addr)
	return addr, nil
}

// errFenced ends the run whenever it happens: rejoining would only fence the other process in turn.
var errFenced = errors.New("another process has joined with a copy of this state; give each process a state of its own")

func (g *group) failure(code int16) error {
	switch kafka.Error(code) {
	case kafka.GroupAuthorizationFailed:
		return option.Errorf("group", "access to group %q is denied; grant this client Read on it, or choose another", g.name)
	case kafka.InconsistentGroupProtocol:
		return option.Errorf("group", "other kinds of consumer are in group %q; stop them, or choose another", g.name)
	case kafka.InvalidSessionTimeout:
		return option.Errorf("session_timeout", "the brokers refuse it; by default they take 6s to 30m")
	case kafka.FencedInstanceID:
		return option.Under("group", errFenced)
	}
	return kafkaclient.Failure(code, fmt.Sprintf("group %q", g.name))
}

// offsets returns what the group holds for the topics, by partition name.
func (g *group) offsets(ctx context.Context, counts map[string]int) (map[string]groupOffset, error) {
	offsets := map[string]groupOffset{}
	if len(counts) == 0 {
		return offsets, nil
	}
	return offsets, g.ask(ctx, func(coordinator kmsg.Requestor) error {
		request := &kmsg.OffsetFetchRequest{Version: 7, Group: g.name}
		for topic, count := range counts {
			request.Topics = append(request.Topics, kmsg.OffsetFetchRequestTopic{Topic: topic, Partitions: indexes(count)})
		}
		reply, err := request.RequestWith(ctx, coordinator)
		if err != nil {
			return err
		}
		err = g.failure(reply.ErrorCode)
		for _, topic := range reply.Topics {
			for _, p := range topic.Partitions {
				if err = cmp.Or(err, g.failureOn(p.ErrorCode, topic.Topic)); p.Offset >= 0 {
					offsets[partitionName(topic.Topic, p.Partition)] = groupOffset{topic.Topic, p.Partition, p.Offset, *cmp.Or(p.Metadata, new(string))}
				}
			}
		}
		return err
	})
}

// commit stores offsets, unless the group has moved on from the lease.
func (g *group) commit(ctx context.Context, held *lease, offsets []groupOffset) error {
	if len(offsets) == 0 {
		return nil
	}
	return g.ask(ctx, func(coordinator kmsg.Requestor) error {
		request := &kmsg.OffsetCommitRequest{
			Version: 8, Group: g.name, Generation: held.generation, MemberID: held.memberID, InstanceID: &held.instance, RetentionTimeMillis: -1,
		}
		for _, o := range offsets {
			if n := len(request.Topics); n == 0 || request.Topics[n-1].Topic != o.topic {
				request.Topics = append(request.Topics, kmsg.OffsetCommitRequestTopic{Topic: o.topic})
			}
			topic := &request.Topics[len(request.Topics)-1]
			topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitRequestTopicPartition{Partition: o.index, Offset: o.offset, LeaderEpoch: -1, Metadata: &o.metadata})
		}
		reply, err := request.RequestWith(ctx, coordinator)
		if err != nil {
			return err
		}
		for _, topic := range reply.Topics {
			for _, p := range topic.Partitions {
				err = cmp.Or(err, g.failureOn(p.ErrorCode, topic.Topic))
			}
		}
		if errors.Is(err, errFenced) {
			err = kafka.UnknownMemberId // This very process may have joined anew since; the next join tells.
		}
		if outdated(err) {
			held.end(errReplan)
		}
		return err
	})
}

func (g *group) failureOn(code int16, topic string) error {
	if kafka.Error(code) == kafka.TopicAuthorizationFailed {
		return kafkaclient.TopicFailure(code, "topics", topic, "Read")
	}
	return g.failure(code)
}

// outdated reports whether err asks a member to join again.
func outdated(err error) bool {
	return errors.Is(err, kafka.RebalanceInProgress) || errors.Is(err, kafka.IllegalGeneration) || errors.Is(err, kafka.UnknownMemberId)
}

func indexes(count int) []int32 {
	all := make([]int32, count)
	for i := range all {
		all[i] = int32(i)
	}
	return all
}

// sleep reports whether it lasted for the whole duration.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}
