package kafka

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"github.com/downspout-go/downspout/internal/kafkaclient"
	"github.com/downspout-go/downspout/topology"
)

// noGoal is a partition's goal while nothing ends the reading.
const noGoal = math.MaxInt64

// A place is a partition and where it is served.
type place struct {
	name    string // topic/index, in checkpoints and logs
	topic   string
	topicID [16]byte
	index   int32
	leader  string
	epoch   int32 // the leader's
	// confirmed says that more than one broker's word was heard, or that there is only one.
	confirmed bool
}

func partitionName(topic string, index int32) string { return fmt.Sprintf("%s/%d", topic, index) }

// A partition is a place, what it holds, and how far it has been read.
type partition struct {
	place
	// fault is why it cannot be read now. The offsets below are then unknown.
	fault error
	// doubted says that the fault is a doubt about the position, which stands until the brokers say something else.
	doubted bool
	// first is the oldest offset, stable the first in an open transaction, and end the next to be written.
	first, stable, end int64
	// start is the first offset at the time that the start option names, or else stable.
	start int64
	// last is the first offset at the time that the end option names, or else end. Without that option it is noGoal.
	last int64

	offset  atomic.Int64 // the next to emit
	seenEnd atomic.Int64 // end, as last heard of

	// These belong to Next.
	readEpoch int32        // the epoch of the position
	stamp     string       // the stamp of the position
	goal      int64        // where reading ends
	lag       topology.Lag // what the engine was last told
}

// hearEnd takes news of the partition's end, which may be older than what has been heard.
func (p *partition) hearEnd(end int64) {
	for seen := p.seenEnd.Load(); end > seen && !p.seenEnd.CompareAndSwap(seen, end); {
		seen = p.seenEnd.Load()
	}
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
		found.counts[topic.Name] = len(topic.Partitions)
		for i, served := range topic.Partitions {
			p := &partition{last: noGoal, place: place{
				name: partitionName(topic.Name, int32(i)), topic: topic.Name, topicID: topic.ID, index: int32(i),
				leader: served.Leader, epoch: served.Epoch, confirmed: topic.Confirmed,
			}}
			if p.leader == "" {
				p.fault = fmt.Errorf("partition %s has no leader", p.name)
			}
			found.partitions = append(found.partitions, p)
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

func (s *survey) blamePartitions() {
	for _, p := range s.partitions {
		s.blame(p.fault)
	}
}

// key returns the option that brought in a topic.
func (s *source) key(topic string) string {
	if slices.Contains(s.topics, topic) {
		return "topics"
	}
	return "topic_pattern"
}

// measure asks the leaders for their partitions' offsets.
func (s *source) measure(ctx context.Context, found *survey) {
	// In this order first <= stable <= end, whatever is written meanwhile.
	for p, offset := range s.listOffsets(ctx, found, earliest, committed) {
		p.first = offset
	}
	for p, offset := range s.listOffsets(ctx, found, latest, committed) {
		p.stable = offset
		p.start = offset
	}
	for p, offset := range s.listOffsets(ctx, found, latest, uncommitted) {
		p.end = offset
	}
	if s.start >= 0 {
		for p, offset := range s.listOffsets(ctx, found, s.start, committed) {
			if offset >= 0 {
				p.start = min(offset, p.stable)
			}
		}
	}
	if s.end >= 0 {
		for p, offset := range s.listOffsets(ctx, found, s.end, uncommitted) {
			p.last = p.end
			if offset >= 0 {
				p.last = min(offset, p.end)
			}
		}
	}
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
