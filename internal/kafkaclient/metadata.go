package kafkaclient

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"syscall"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

// A Topic is what the cluster says of one.
type Topic struct {
	Name string
	// ID changes when the topic is made anew. It is zero before Kafka 2.8.
	ID [16]byte
	// Leaders has the address of each partition's leader, or "" while it has none.
	Leaders []string
	// Code is the error that kept the topic from being described.
	Code int16
}

// Topics describes the named topics, or without names all but Kafka's own, in order of name.
func (c *Client) Topics(ctx context.Context, names ...string) ([]Topic, error) {
	request := &kmsg.MetadataRequest{Version: 12}
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	reply, err := request.RequestWith(ctx, c.Broker(""))
	if err != nil {
		return nil, c.suspectSASL(err)
	}
	brokers := map[int32]string{}
	for _, broker := range reply.Brokers {
		brokers[broker.NodeID] = address(broker.Host, broker.Port)
	}
	c.mu.Lock()
	c.known, c.controller = slices.Collect(maps.Values(brokers)), brokers[reply.ControllerID]
	c.mu.Unlock()

	var topics []Topic
	for _, described := range reply.Topics {
		if described.Topic == nil || described.IsInternal && len(names) == 0 {
			continue
		}
		topic := Topic{Name: *described.Topic, ID: described.TopicID, Code: described.ErrorCode}
		slices.SortFunc(described.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return cmp.Compare(a.Partition, b.Partition) })
		for _, partition := range described.Partitions {
			topic.Leaders = append(topic.Leaders, brokers[partition.Leader])
		}
		topics = append(topics, topic)
	}
	slices.SortFunc(topics, func(a, b Topic) int { return cmp.Compare(a.Name, b.Name) })
	return topics, nil
}

// Controller returns the broker that creates topics, as of the last call of Topics.
func (c *Client) Controller() Broker {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.Broker(c.controller)
}

// suspectSASL explains a hang-up on the very first request, which is all that a broker does when it
// wants SASL. One that is shutting down does the same, so the error is temporary.
func (c *Client) suspectSASL(err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sasl == nil && c.known == nil && (errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)) {
		return topology.Temporary(option.Errorf("sasl", "the broker hung up on the first request, as one that expects credentials does; set sasl"))
	}
	return err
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
	if nearest := suggest.Nearest(topic.Name, names); nearest != "" {
		return option.Errorf(key, "there is no topic %q; did you mean %q?", topic.Name, nearest)
	}
	return option.Errorf(key, "there is no topic %q; create it, or correct the name", topic.Name)
}
