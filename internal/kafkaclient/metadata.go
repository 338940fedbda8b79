package kafkaclient

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/option"
)

// NoEpoch stands for a leader epoch that is not known.
const NoEpoch = -1

// A Topic is what the cluster says of one.
type Topic struct {
	Name string
	// ID changes when the topic is made anew. It is zero before Kafka 2.8.
	ID         [16]byte
	Partitions []Partition
	// Code is the error that kept the topic from being described.
	Code int16
	// Confirmed says that two brokers described this very topic, or that the cluster has only one.
	Confirmed bool
	// operations has a bit for each kmsg.ACLOperation that this client is allowed.
	operations int32
}

// A Partition is the newest that any broker knows of one.
type Partition struct {
	// Leader is an address, or "" while there is none.
	Leader string
	// Epoch goes up with each change of leader.
	Epoch    int32
	Replicas int
}

// DeniesWriting reports whether the brokers say that this client may not write to the topic. They do not all say.
func (t Topic) DeniesWriting() bool {
	return t.operations&(1<<kmsg.ACLOperationDescribe) != 0 && t.operations&(1<<kmsg.ACLOperationWrite) == 0
}

// Brokers returns the addresses in the latest metadata.
func (c *Client) Brokers() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.known
}

// Controller returns the broker that creates topics, as of the last call of Topics.
func (c *Client) Controller() Broker {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.Broker(c.controller)
}

// Topic describes one topic.
func (c *Client) Topic(ctx context.Context, name string) (Topic, error) {
	topics, err := c.Topics(ctx, name)
	if err != nil || len(topics) == 0 {
		return Topic{Name: name, Code: int16(kafka.UnknownTopicOrPartition)}, err
	}
	return topics[0], nil
}

// Topics describes the named topics, or without names all but Kafka's own, in order of name.
func (c *Client) Topics(ctx context.Context, names ...string) ([]Topic, error) {
	replies, err := canvassCluster(ctx, c, func(b Broker) (*kmsg.MetadataResponse, error) {
		request := &kmsg.MetadataRequest{IncludeTopicAuthorizedOperations: c.Written != ""}
		for _, name := range names {
			request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
		}
		return request.RequestWith(ctx, b)
	})
	if err != nil {
		return nil, err
	}
	brokers := c.learnBrokers(replies)
	views := map[string][]Topic{}
	for _, reply := range replies {
		for _, described := range reply.Topics {
			if described.Topic != nil && (len(names) > 0 || !described.IsInternal) {
				views[*described.Topic] = append(views[*described.Topic], newTopic(described, addresses(reply)))
			}
		}
	}
	var topics []Topic
	for _, name := range slices.Sorted(maps.Keys(views)) {
		topics = append(topics, reconcile(views[name], brokers))
	}
	return topics, nil
}

// canvassCluster is canvass of the cluster's brokers. It asks the brokers of the options which those are, the first
// time and whenever none of them answers.
func canvassCluster[T any](ctx context.Context, c *Client, ask func(Broker) (T, error)) ([]T, error) {
	if known := c.Brokers(); len(known) > 0 {
		if values, err := canvass(ctx, c, known, ask); err == nil || slices.Equal(known, c.seeds) {
			return values, err
		}
	}
	replies, err := canvass(ctx, c, slices.Compact(slices.Sorted(slices.Values(c.seeds))),
		func(b Broker) (*kmsg.MetadataResponse, error) {
			return (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}).RequestWith(ctx, b)
		})
	if err != nil {
		return nil, err
	}
	if c.learnBrokers(replies) == 0 {
		return nil, Failure(int16(kafka.BrokerNotAvailable), "the cluster")
	}
	return canvass(ctx, c, c.Brokers(), ask)
}

// learnBrokers notes every broker that some reply names, and returns their number.
func (c *Client) learnBrokers(replies []*kmsg.MetadataResponse) int {
	var known []string
	for _, reply := range replies {
		known = slices.AppendSeq(known, maps.Values(addresses(reply)))
	}
	slices.Sort(known)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.known = slices.Compact(known)
	c.controller = addresses(replies[0])[replies[0].ControllerID]
	return len(c.known)
}

func addresses(reply *kmsg.MetadataResponse) map[int32]string {
	byID := map[int32]string{}
	for _, broker := range reply.Brokers {
		byID[broker.NodeID] = address(broker.Host, broker.Port)
	}
	return byID
}

func newTopic(described kmsg.MetadataResponseTopic, brokers map[int32]string) Topic {
	topic := Topic{
		Name: *described.Topic, ID: described.TopicID, Code: described.ErrorCode, operations: described.AuthorizedOperations,
	}
	slices.SortFunc(described.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int {
		return cmp.Compare(a.Partition, b.Partition)
	})
	for _, p := range described.Partitions {
		topic.Partitions = append(topic.Partitions, Partition{brokers[p.Leader], p.LeaderEpoch, len(p.Replicas)})
	}
	return topic
}

// reconcile makes one Topic of several brokers' views. Most of them decide which topic has the name, and for each
// partition the highest leader epoch wins.
func reconcile(views []Topic, brokers int) Topic {
	var agreeing []Topic
	for _, view := range views {
		same := slices.DeleteFunc(slices.Clone(views), func(other Topic) bool {
			return other.ID != view.ID || other.Code != view.Code
		})
		if len(same) > len(agreeing) || len(same) == len(agreeing) && view.Code == 0 {
			agreeing = same
		}
	}
	topic := agreeing[0]
	topic.Confirmed = len(agreeing) >= min(2, brokers)
	for _, view := range agreeing[1:] {
		for i, p := range view.Partitions {
			if i == len(topic.Partitions) {
				topic.Partitions = append(topic.Partitions, p)
			} else if p.Epoch > topic.Partitions[i].Epoch {
				topic.Partitions[i] = p
			}
		}
	}
	return topic
}

// Problem returns why a topic that the option key names cannot be used, or nil.
func (c *Client) Problem(ctx context.Context, topic Topic, key, permission string) error {
	if kafka.Error(topic.Code) != kafka.UnknownTopicOrPartition {
		return TopicFailure(topic.Code, key, topic.Name, permission)
	}
	all, _ := c.Topics(ctx) // Only for the hint.
	var names []string
	for _, other := range all {
		names = append(names, other.Name)
	}
	if slices.Contains(names, topic.Name) {
		return option.Errorf(key, "the topic %q is so new that not every broker knows it; try again", topic.Name)
	}
	if nearest := suggest.Nearest(topic.Name, names); nearest != "" {
		return option.Errorf(key, "there is no topic %q; did you mean %q?", topic.Name, nearest)
	}
	return option.Errorf(key, "there is no topic %q; create it, or correct the name", topic.Name)
}
