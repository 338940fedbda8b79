package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/downspout-go/downspout/internal/kafkaclient"
	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/topology"
)

const (
	adminTimeoutMillis = 5000
	// safeReplicas is how many copies a message needs to outlast the loss of a broker while another is being restarted.
	safeReplicas = 3
	// defaultReplicas leaves the number to the brokers, whose own default is one.
	defaultReplicas = -1
)

// topicConfigs keep a message until it is read, and take the largest row. Managed services refuse most others.
var topicConfigs = [][2]string{{"cleanup.policy", "delete"}, {"retention.ms", "-1"}, {"max.message.bytes", "8388608"}}

// An exchangeTopic has at least one partition for each worker.
type exchangeTopic struct {
	client       *kafkaclient.Client
	broker, name string
	partitions   int
}

// await provides the topic, and waits until the brokers know of it.
func (t exchangeTopic) await(ctx context.Context) error {
	for {
		if command, err := t.provide(ctx, false); err != nil || command == "" {
			return err
		}
		_ = outage.Sleep(ctx, 250*time.Millisecond)
	}
}

// provide creates or grows the topic, or only asks whether it may. It returns the command that does the same,
// or "" if the topic is as it should be.
func (t exchangeTopic) provide(ctx context.Context, onlyAsk bool) (command string, err error) {
	found, err := t.client.Topic(ctx, t.name)
	if err != nil {
		return "", err
	}
	command = fmt.Sprintf("kafka-topics.sh --bootstrap-server %s --topic %s --partitions %d", t.broker, t.name, t.partitions)
	var code int16
	switch {
	case kafka.Error(found.Code) == kafka.UnknownTopicOrPartition:
		command += fmt.Sprintf(" --create --replication-factor %d", t.replicas())
		for _, config := range topicConfigs {
			command += " --config " + config[0] + "=" + config[1]
		}
		code, err = t.create(ctx, t.replicas(), onlyAsk)
		if refusal := kafka.Error(code); refusal == kafka.InvalidReplicationFactor || refusal == kafka.PolicyViolation {
			code, err = t.create(ctx, defaultReplicas, onlyAsk)
		}
	case found.Code != 0:
		return "", t.failure(found.Code, "Read, Write and Delete")
	case len(found.Partitions) < t.partitions:
		command += " --alter"
		code, err = t.grow(ctx, onlyAsk)
	default:
		return "", nil
	}
	switch refusal := kafka.Error(code); {
	case err != nil, code == 0:
		return command, err
	case refusal == kafka.TopicAlreadyExists, refusal == kafka.InvalidPartitionNumber: // Another worker was quicker.
		return command, nil
	case refusal.Temporary():
		return "", t.failure(code, "")
	default:
		return "", settingErrorf("workers",
			"tuples cross workers through a topic that Downspout may not set up (%w); run: %s",
			kafkaclient.Failure(code, t.name), command)
	}
}

// replicas is how many the topic should have. It holds the only copy of tuples that their source has let go of.
func (t exchangeTopic) replicas() int { return min(safeReplicas, len(t.client.Brokers())) }

// fragility returns a warning if the topic has one replica in a cluster that could hold more, and otherwise nothing.
func (t exchangeTopic) fragility(ctx context.Context) []string {
	found, err := t.client.Topic(ctx, t.name)
	if err != nil || len(found.Partitions) == 0 || found.Partitions[0].Replicas > 1 || t.replicas() == 1 {
		return nil
	}
	return []string{fmt.Sprintf("topic %s has one replica, so the loss of a broker loses the tuples on it; "+
		"give it %d with kafka-reassign-partitions.sh", t.name, t.replicas())}
}

func (t exchangeTopic) failure(code int16, permissions string) error {
	err := kafkaclient.TopicFailure(code, "name", t.name, permissions)
	if kafkaclient.IsMistake(err) {
		return SettingError{err}
	}
	return err
}

var errNoAnswer = errors.New("the broker did not answer for the topic")

func (t exchangeTopic) create(ctx context.Context, replicas int, onlyAsk bool) (code int16, err error) {
	topic := kmsg.CreateTopicsRequestTopic{Topic: t.name, NumPartitions: int32(t.partitions), ReplicationFactor: int16(replicas)}
	for _, config := range topicConfigs {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: config[0], Value: &config[1]})
	}
	reply, err := (&kmsg.CreateTopicsRequest{
		Topics: []kmsg.CreateTopicsRequestTopic{topic}, TimeoutMillis: adminTimeoutMillis, ValidateOnly: onlyAsk,
	}).RequestWith(ctx, t.client.Controller())
	if err != nil || len(reply.Topics) != 1 {
		return 0, cmp.Or(err, errNoAnswer)
	}
	return reply.Topics[0].ErrorCode, nil
}

func (t exchangeTopic) grow(ctx context.Context, onlyAsk bool) (code int16, err error) {
	reply, err := (&kmsg.CreatePartitionsRequest{
		Topics:        []kmsg.CreatePartitionsRequestTopic{{Topic: t.name, Count: int32(t.partitions)}},
		TimeoutMillis: adminTimeoutMillis, ValidateOnly: onlyAsk,
	}).RequestWith(ctx, t.client.Controller())
	if err != nil || len(reply.Topics) != 1 {
		return 0, cmp.Or(err, errNoAnswer)
	}
	return reply.Topics[0].ErrorCode, nil
}

// trim deletes the messages before a worker's positions.
func (t exchangeTopic) trim(ctx context.Context, worker int, positions map[string]topology.Position) error {
	found, err := t.client.Topic(ctx, t.name)
	if err != nil {
		return err
	}
	for index := worker; index < len(found.Partitions); index += t.partitions {
		position := positions[fmt.Sprintf("%s/%d", t.name, index)]
		before := kmsg.DeleteRecordsRequestTopicPartition{Partition: int32(index), Offset: position.Offset}
		reply, err := (&kmsg.DeleteRecordsRequest{
			TimeoutMillis: adminTimeoutMillis,
			Topics:        []kmsg.DeleteRecordsRequestTopic{{Topic: t.name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{before}}},
		}).RequestWith(ctx, t.client.Broker(found.Partitions[index].Leader))
		if err != nil || len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != 1 {
			return cmp.Or(err, errNoAnswer)
		}
		if err := t.failure(reply.Topics[0].Partitions[0].ErrorCode, "Delete"); err != nil {
			return err
		}
	}
	return nil
}
