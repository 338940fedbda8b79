package kafka

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/downspout-go/downspout/internal/kafkaclient"
)

// This file has the questions that are put to partitions' leaders. Each names the leader's epoch, so that a broker
// which is out of date refuses it.

// What ListOffsets takes in place of a time.
const (
	latest   = -1
	earliest = -2
)

// Isolation levels.
const (
	uncommitted = 0
	committed   = 1
)

// An answer is what a leader says of one partition.
type answer struct {
	offset int64
	code   int16
}

// A question asks one leader about its partitions. It returns the answers by the partitions' names.
type question func(leader kafkaclient.Broker, partitions []*partition) (map[string]answer, error)

// ask puts a question to the leaders of the partitions that have no fault, and returns the offsets that they give.
// A leader that fails, or is silent, faults only its own partitions.
func (s *source) ask(ctx context.Context, partitions []*partition, q question) map[*partition]int64 {
	led := map[string][]*partition{}
	for _, p := range partitions {
		if p.fault == nil {
			led[p.leader] = append(led[p.leader], p)
		}
	}
	offsets := map[*partition]int64{}
	replies := kafkaclient.Gather(ctx, s.client, slices.Collect(maps.Keys(led)), func(addr string) (map[string]answer, error) {
		return q(s.client.Broker(addr), led[addr])
	})
	for _, reply := range replies {
		for _, p := range led[reply.Addr] {
			a, answered := reply.Value[p.name]
			p.fault = cmp.Or(reply.Err, s.failure(a.code, p.topic))
			if p.fault == nil && !answered {
				p.fault = fmt.Errorf("the broker at %s gave no answer for %s", p.leader, p.name)
			}
			if p.fault == nil {
				offsets[p] = a.offset
			}
		}
	}
	return offsets
}

func byTopic(partitions []*partition) map[string][]*partition {
	topics := map[string][]*partition{}
	for _, p := range partitions {
		topics[p.topic] = append(topics[p.topic], p)
	}
	return topics
}

// listOffsets returns each partition's first offset at a time, which is -1 if no message is as late.
func (s *source) listOffsets(ctx context.Context, found *survey, moment int64, isolation int8) map[*partition]int64 {
	defer found.blamePartitions()
	return s.ask(ctx, found.partitions, func(leader kafkaclient.Broker, led []*partition) (map[string]answer, error) {
		request := kmsg.NewPtrListOffsetsRequest()
		request.IsolationLevel = isolation
		request.TimeoutMillis = 0 // It is for tiered storage, and would add to the wait for a silent broker.
		if moment >= 0 {
			request.TimeoutMillis = tieredLookupMillis
		}
		for topic, partitions := range byTopic(led) {
			asked := kmsg.ListOffsetsRequestTopic{Topic: topic}
			for _, p := range partitions {
				asked.Partitions = append(asked.Partitions, kmsg.ListOffsetsRequestTopicPartition{
					Partition: p.index, CurrentLeaderEpoch: p.epoch, Timestamp: moment,
				})
			}
			request.Topics = append(request.Topics, asked)
		}
		reply, err := request.RequestWith(ctx, leader)
		if err != nil {
			return nil, err
		}
		answers := map[string]answer{}
		for _, topic := range reply.Topics {
			for _, p := range topic.Partitions {
				answers[partitionName(topic.Topic, p.Partition)] = answer{p.Offset, p.ErrorCode}
			}
		}
		return answers, nil
	})
}

// tieredLookupMillis is how long a broker may search remote storage for a time.
const tieredLookupMillis = 30_000

// findDivergences returns, for each partition whose leader has changed since its position was reached, the offset up
// to which the new leader's log is the same as the old one's.
func (s *source) findDivergences(ctx context.Context, resumptions map[*partition]resumption) map[*partition]int64 {
	epochs := map[*partition]int32{}
	for p, r := range resumptions {
		if r.epoch != noEpoch && r.epoch < p.epoch {
			epochs[p] = r.epoch
		}
	}
	changed := slices.Collect(maps.Keys(epochs))
	divergences := s.ask(ctx, changed, func(leader kafkaclient.Broker, led []*partition) (map[string]answer, error) {
		request := kmsg.NewPtrOffsetForLeaderEpochRequest()
		request.ReplicaID = -1
		for topic, partitions := range byTopic(led) {
			asked := kmsg.OffsetForLeaderEpochRequestTopic{Topic: topic}
			for _, p := range partitions {
				asked.Partitions = append(asked.Partitions, kmsg.OffsetForLeaderEpochRequestTopicPartition{
					Partition: p.index, CurrentLeaderEpoch: p.epoch, LeaderEpoch: epochs[p],
				})
			}
			request.Topics = append(request.Topics, asked)
		}
		reply, err := request.RequestWith(ctx, leader)
		if err != nil {
			return nil, err
		}
		answers := map[string]answer{}
		for _, topic := range reply.Topics {
			for _, p := range topic.Partitions {
				answers[partitionName(topic.Topic, p.Partition)] = answer{p.EndOffset, p.ErrorCode}
			}
		}
		return answers, nil
	})
	maps.DeleteFunc(divergences, func(_ *partition, offset int64) bool { return offset < 0 }) // The leader cannot tell.
	return divergences
}

// peek fetches the batch at an offset, outside the consumer.
func (s *source) peek(ctx context.Context, p *partition, offset int64) (*kmsg.FetchResponseTopicPartition, error) {
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition = p.index
	wanted.FetchOffset = offset
	wanted.PartitionMaxBytes = 1 // A broker sends the first batch whole in any case.
	request := kmsg.NewPtrFetchRequest()
	request.ReplicaID = -1
	request.IsolationLevel = committed
	request.Topics = []kmsg.FetchRequestTopic{{Topic: p.topic, TopicID: p.topicID}}
	request.Topics[0].Partitions = append(request.Topics[0].Partitions, wanted)
	reply, err := request.RequestWith(ctx, s.client.Broker(p.leader))
	if err != nil {
		return nil, err
	}
	if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
		return nil, fmt.Errorf("the broker at %s gave no answer for %s", p.leader, p.name)
	}
	fetched := &reply.Topics[0].Partitions[0]
	return fetched, s.failure(fetched.ErrorCode, p.topic)
}

// tryReading returns the mistake, if any, that a fetch at the end of each topic shows. Nothing else needs Read.
func (s *source) tryReading(ctx context.Context, found *survey) error {
	for _, partitions := range byTopic(found.readable()) {
		if _, err := s.peek(ctx, partitions[0], partitions[0].end); kafkaclient.IsMistake(err) {
			return err
		}
	}
	return nil
}
