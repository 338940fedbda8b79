package kafkawriter

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/internal/kafkaclient"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

func TestMain(m *testing.M) { servertest.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newWriter returns an addressed Writer on a new topic of two partitions, and a batch for the second.
func newWriter(t *testing.T, messages []string, configs map[string]*string) (*Writer, topology.Batch) {
	broker := servertest.Kafka(t)
	client, err := kafkaclient.New([]string{broker}, nil, nil)
	must(t, err)
	t.Cleanup(client.Close)
	w := NewAddressed(client, servertest.Topic(t, broker, 2, configs), 2)
	frame := tuple.MustSchema(tuple.Field{Name: "partition", Type: tuple.Int}, tuple.Field{Name: "message", Type: tuple.String}).NewFrame()
	for _, message := range messages {
		frame.Column(0).AppendInt(1)
		frame.Column(1).AppendString(message)
		frame.EndRow(tuple.NoParent)
	}
	servertest.Eventually(t, func() error {
		_, err := w.Try(t.Context())
		return err
	})
	return w, topology.Batch{Token: "token", Frames: []*tuple.Frame{frame}}
}

// The first request of many is confirmed, and then an attempt fails.
func TestRetryRepeatsNothingThatWasConfirmed(t *testing.T) {
	var want, got []string
	for i := range 5000 {
		want = append(want, fmt.Sprintf("%01000d", i))
	}
	w, batch := newWriter(t, want, nil)
	w.token = batch.Token
	w.dealer.reset(2)
	w.dealer.deal(batch, w.leaders)
	servertest.Eventually(t, func() error { return w.send(t.Context()) })
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	w.client.Disconnect()
	if w.Deliver(ended, batch) == nil {
		t.Fatal("the delivery was not interrupted")
	}
	must(t, w.Deliver(t.Context(), batch))

	consumer, err := kgo.NewClient(kgo.SeedBrokers(servertest.Kafka(t)), kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{w.topic: {1: kgo.NewOffset().AtStart()}}))
	must(t, err)
	defer consumer.Close()
	for len(got) < len(want) {
		fetches := consumer.PollFetches(t.Context())
		must(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { got = append(got, string(r.Value)) })
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %d messages, which are not the %d that were sent, in order", len(got), len(want))
	}
}

func TestAnAddressedMessageThatIsTooLargeIsNotGivenUp(t *testing.T) {
	w, batch := newWriter(t, []string{strings.Repeat("large", 1e5)}, map[string]*string{"max.message.bytes": new("500")})
	servertest.Eventually(t, func() error {
		if err := w.Deliver(t.Context(), batch); !strings.Contains(fmt.Sprint(err), "raise the topic's max.message.bytes") {
			return fmt.Errorf("the delivery gives: %w", err)
		}
		return nil
	})
}
