package kafkaclient

import (
	"context"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kfake"
)

// These show why franz-go has some jobs that kafka-go offers too. When one fails, kafka-go can have that job.

func kafkaGo(t *testing.T) (*kafka.Client, string) {
	cluster := kfake.MustCluster(kfake.NumBrokers(1))
	t.Cleanup(cluster.Close)
	transport := new(kafka.Transport)
	t.Cleanup(transport.CloseIdleConnections)
	addr := cluster.ListenAddrs()[0]
	return &kafka.Client{Addr: kafka.TCP(addr), Transport: transport}, addr
}

func TestKafkaGoMissesTheErrorOfAHeartbeat(t *testing.T) {
	theirs, addr := kafkaGo(t)
	reply, err := theirs.Heartbeat(t.Context(), &kafka.HeartbeatRequest{GroupID: "group", MemberID: "stranger"})
	if err != nil || reply.Error != nil {
		t.Errorf("kafka-go says %+v, %v", reply, err)
	}
	client, err := New([]string{addr}, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if err := (&Group{Client: client, Name: "group"}).heartbeat(t.Context(), Seat{MemberID: "stranger"}); Code(err) == 0 {
		t.Errorf("franz-go says %v", err)
	}
}

func TestKafkaGoWaitsForATopicThatItOnlyAskedAbout(t *testing.T) {
	theirs, _ := kafkaGo(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	topics := []kafka.TopicConfig{{Topic: "logs", NumPartitions: 1, ReplicationFactor: 1}}
	if _, err := theirs.CreateTopics(ctx, &kafka.CreateTopicsRequest{Topics: topics, ValidateOnly: true}); ctx.Err() == nil {
		t.Errorf("it returned by itself, with %v", err)
	}
}
