package kafka

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/downspout-go/downspout/internal/kafkaclient"
)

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

// noGoal is a partition's goal outside a drain.
const noGoal = math.MaxInt64

// A place is a partition and where it is served.
type place struct {
	name    string // topic/index, in checkpoints and logs
	topic   string
	topicID [16]byte
	index   int32
	leader  string
}

func partitionName(topic string, index int32) string { return fmt.Sprintf("%s/%d", topic, index) }

// A partition is a place, what it holds, and how far it has been read.
type partition struct {
	place
	// fault is why it cannot be read now. The offsets below are then unknown.
	fault error
	// first is the oldest offset, stable the first in an open transaction, and end the next to be written.
	first, stable, end int64
	// start is the first offset at the time that the start option names, or else stable.
	start int64

	stamp    string       // see resume.go
	goal     int64        // where a drain ends
	position atomic.Int64 // the next offset to emit
	seenEnd  atomic.Int64 // end, as last heard of
	caughtUp bool         // what the engine was last told
}

// A survey is the state of the spout's topics at one moment.
type survey struct {
	partitions []*partition
	// counts has the number of partitions of each topic.
	counts map[string]int
	// fault is the first reason why a topic or partition cannot be read.
	fault error
}

// describe finds the partitions and their leaders.
func (s *source) describe(ctx context.Context) (*survey, error) {
	var topics []kafkaclient.Topic
	if s.pattern != nil {
		all, err := s.client.Topics(ctx)
		if err != nil {
			return nil, err
		}
		topics = slices.DeleteFunc(all, func(t kafkaclient.Topic) bool { return !s.matches(t.Name) || slices.Contains(s.topics, t.Name) })
	}
	if len(s.topics) > 0 {
		named, err := s.client.Topics(ctx, s.topics...)
		if err != nil {
			return nil, err
		}
		topics = append(topics, named...)
	}
	found := &survey{counts: map[string]int{}}
	for _, topic := range topics {
		if topic.Code != 0 {
			found.blame(s.client.Problem(ctx, topic, s.key(topic.Name), "Read"))
			continue
		}
		found.counts[topic.Name] = len(topic.Leaders)
		for i, leader := range topic.Leaders {
			found.partitions = append(found.partitions, &partition{place: place{partitionName(topic.Name, int32(i)), topic.Name, topic.ID, int32(i), leader}})
		}
	}
	return found, nil
}

// blame keeps the first fault, unless a later one is the user's to fix.
func (s *survey) blame(fault error) {
	if s.fault == nil || !kafkaclient.IsMistake(s.fault) && kafkaclient.IsMistake(fault) {
		s.fault = fault
	}
}

// key returns the option that brought in a topic.
func (s *source) key(topic string) string {
	if slices.Contains(s.topics, topic) {
		return "topics"
	}
	return "topic_pattern"
}

// measure asks the leaders for their partitions' offsets. A leader that is down faults only its own.
// The start is a time to look up, or earliest or latest, which cost nothing more.
func (s *source) measure(ctx context.Context, found *survey, start int64) {
	var asking sync.WaitGroup
	for leader, partitions := range byLeader(found.partitions) {
		asking.Go(func() {
			if err := s.measureAt(ctx, leader, partitions, start); err != nil {
				for _, p := range partitions {
					p.fault = err
				}
			}
		})
	}
	asking.Wait()
	for _, p := range found.partitions {
		found.blame(p.fault)
	}
}

func (s *source) measureAt(ctx context.Context, leader string, partitions []*partition, start int64) error {
	if leader == "" {
		return fmt.Errorf("partition %s has no leader", partitions[0].name)
	}
	list := func(moment int64, isolation int8, store func(*partition, int64)) error {
		request := &kmsg.ListOffsetsRequest{Version: 6, ReplicaID: -1, IsolationLevel: isolation}
		answers := map[string]kmsg.ListOffsetsResponseTopicPartition{}
		for _, p := range partitions {
			if n := len(request.Topics); n == 0 || request.Topics[n-1].Topic != p.topic {
				request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: p.topic})
			}
			topic := &request.Topics[len(request.Topics)-1]
			topic.Partitions = append(topic.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: p.index, CurrentLeaderEpoch: -1, Timestamp: moment})
		}
		reply, err := request.RequestWith(ctx, s.client.Broker(leader))
		if err != nil {
			return err
		}
		for _, topic := range reply.Topics {
			for _, answer := range topic.Partitions {
				answers[partitionName(topic.Topic, answer.Partition)] = answer
			}
		}
		for _, p := range partitions {
			answer, answered := answers[p.name]
			if !answered {
				return fmt.Errorf("the broker at %s gave no offset for %s", leader, p.name)
			}
			p.fault = cmp.Or(p.fault, s.failure(answer.ErrorCode, p.topic))
			store(p, answer.Offset)
		}
		return nil
	}
	// In this order first <= stable <= end, whatever is written meanwhile.
	if err := list(earliest, committed, func(p *partition, offset int64) { p.first = offset }); err != nil {
		return err
	}
	if err := list(latest, committed, func(p *partition, offset int64) { p.stable, p.start = offset, offset }); err != nil {
		return err
	}
	if err := list(latest, uncommitted, func(p *partition, offset int64) { p.end = offset }); err != nil || start < 0 {
		return err
	}
	return list(start, committed, func(p *partition, offset int64) {
		if offset >= 0 { // No message is as late as a time that gives -1.
			p.start = min(offset, p.stable)
		}
	})
}

func (s *source) failure(code int16, topic string) error {
	if code == 0 {
		return nil
	}
	return kafkaclient.TopicFailure(code, s.key(topic), topic, "Read")
}

// readable returns the partitions without a fault.
func (s *survey) readable() []*partition {
	return slices.DeleteFunc(slices.Clone(s.partitions), func(p *partition) bool { return p.fault != nil })
}

// sameLayout reports whether reading can go on as it was planned.
func (s *survey) sameLayout(other *survey) bool {
	return (s.fault == nil) == (other.fault == nil) && slices.EqualFunc(s.partitions, other.partitions, func(a, b *partition) bool {
		return a.place == b.place && (a.fault == nil) == (b.fault == nil)
	})
}

func byLeader(partitions []*partition) map[string][]*partition {
	leaders := map[string][]*partition{}
	for _, p := range partitions {
		leaders[p.leader] = append(leaders[p.leader], p)
	}
	return leaders
}
