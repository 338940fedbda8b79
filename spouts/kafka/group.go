package kafka

import (
	"cmp"
	"context"
	"errors"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/offsetcommit"
	"github.com/segmentio/kafka-go/protocol/offsetfetch"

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
	topic string
	index int32
	position
}

// offsets returns what the group holds for the topics, by partition name.
func (g *group) offsets(ctx context.Context, counts map[string]int) (map[string]groupOffset, error) {
	offsets := map[string]groupOffset{}
	if len(counts) == 0 {
		return offsets, nil
	}
	request := &offsetfetch.Request{GroupID: g.Name}
	for topic, count := range counts {
		request.Topics = append(request.Topics, offsetfetch.RequestTopic{Name: topic, PartitionIndexes: indexes(count)})
	}
	return offsets, g.Ask(ctx, func(coordinator kafkaclient.Broker) error {
		reply, err := kafkaclient.RoundTrip[*offsetfetch.Response](ctx, coordinator, request, 0)
		if err != nil {
			return err
		}
		err = g.Failure(reply.ErrorCode)
		for _, topic := range reply.Topics {
			for _, p := range topic.Partitions {
				err = cmp.Or(err, g.failureOn(p.ErrorCode, topic.Name))
				if p.CommittedOffset >= 0 {
					held := committedPosition(p.CommittedOffset, p.ComittedLeaderEpoch, p.Metadata)
					offsets[partitionName(topic.Name, p.PartitionIndex)] = groupOffset{topic.Name, p.PartitionIndex, held}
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
	request := &offsetcommit.Request{GroupID: g.Name, GenerationID: -1, RetentionTimeMs: -1}
	if held != nil {
		request.GenerationID = held.Generation
		request.MemberID = held.MemberID
		request.GroupInstanceID = held.Instance
	}
	for _, o := range offsets {
		if n := len(request.Topics); n == 0 || request.Topics[n-1].Name != o.topic {
			request.Topics = append(request.Topics, offsetcommit.RequestTopic{Name: o.topic})
		}
		topic := &request.Topics[len(request.Topics)-1]
		topic.Partitions = append(topic.Partitions, offsetcommit.RequestPartition{
			PartitionIndex: o.index, CommittedOffset: o.offset, CommittedLeaderEpoch: o.epoch, CommittedMetadata: o.metadata(),
		})
	}
	return g.Ask(ctx, func(coordinator kafkaclient.Broker) error {
		reply, err := kafkaclient.RoundTrip[*offsetcommit.Response](ctx, coordinator, request, 0)
		if err != nil {
			return err
		}
		for _, topic := range reply.Topics {
			for _, p := range topic.Partitions {
				err = cmp.Or(err, g.failureOn(p.ErrorCode, topic.Name))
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
