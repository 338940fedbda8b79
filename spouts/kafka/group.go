package kafka

import (
	"cmp"
	"context"
	"errors"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/downspout-go/downspout/internal/kafkaclient"
	"github.com/downspout-go/downspout/option"
)

// A group is a consumer group's coordinator and offsets.
type group struct{ kafkaclient.Group }

// errFenced ends the run whenever it happens: rejoining would only fence the other process in turn.
var errFenced = errors.New("another process has joined with a copy of this state; give each process a state of its own")

func newGroup(client *kafkaclient.Client, name string) *group {
	return &group{kafkaclient.Group{Client: client, Name: name, Mistakes: map[kafka.Error]error{
		kafka.GroupAuthorizationFailed:  option.Errorf("group", "access to group %q is denied; grant this client Read on it, or choose another", name),
		kafka.InconsistentGroupProtocol: option.Errorf("group", "other kinds of consumer are in group %q; stop them, or choose another", name),
		kafka.InvalidSessionTimeout:     option.Errorf("session_timeout", "the brokers refuse it; by default they take 6s to 30m"),
		kafka.FencedInstanceID:          option.Under("group", errFenced),
	}}}
}

// A groupOffset is what a group holds for one partition.
type groupOffset struct {
	topic    string
	index    int32
	offset   int64
	metadata string
}

// offsets returns what the group holds for the topics, by partition name.
func (g *group) offsets(ctx context.Context, counts map[string]int) (map[string]groupOffset, error) {
	offsets := map[string]groupOffset{}
	if len(counts) == 0 {
		return offsets, nil
	}
	return offsets, g.Ask(ctx, func(coordinator kmsg.Requestor) error {
		request := &kmsg.OffsetFetchRequest{Version: 7, Group: g.Name}
		for topic, count := range counts {
			request.Topics = append(request.Topics, kmsg.OffsetFetchRequestTopic{Topic: topic, Partitions: indexes(count)})
		}
		reply, err := request.RequestWith(ctx, coordinator)
		if err != nil {
			return err
		}
		err = g.Failure(reply.ErrorCode)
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

// commit stores offsets, unless the group has moved on from the lease. Without one it commits as a non-member.
func (g *group) commit(ctx context.Context, held *lease, offsets []groupOffset) error {
	if len(offsets) == 0 {
		return nil
	}
	return g.Ask(ctx, func(coordinator kmsg.Requestor) error {
		request := &kmsg.OffsetCommitRequest{Version: 8, Group: g.Name, Generation: -1, RetentionTimeMillis: -1}
		if held != nil {
			request.Generation, request.MemberID, request.InstanceID = held.Generation, held.MemberID, &held.Instance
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
		if kafkaclient.Outdated(err) && held == nil {
			return g.occupied()
		}
		if kafkaclient.Outdated(err) {
			held.end(errReplan)
		}
		return err
	})
}

func (g *group) failureOn(code int16, topic string) error {
	if kafka.Error(code) == kafka.TopicAuthorizationFailed {
		return kafkaclient.TopicFailure(code, "topics", topic, "Read")
	}
	return g.Failure(code)
}

func indexes(count int) []int32 {
	all := make([]int32, count)
	for i := range all {
		all[i] = int32(i)
	}
	return all
}
