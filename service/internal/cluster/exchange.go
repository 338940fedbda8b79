package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/downspout-go/downspout/internal/kafkaclient"
	"github.com/downspout-go/downspout/internal/kafkawriter"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/spouts/kafka"
	"github.com/downspout-go/downspout/topology"
)

// trimPeriod is how often the messages that a worker is done with are deleted.
const trimPeriod = 30 * time.Second

// An Exchange is one worker's way to and from the others: the topic <pipeline>-exchange, in which partition i
// is for worker i. It is the spout that reads the topic, and the courier that writes to it.
type Exchange struct {
	topic  exchangeTopic
	spout  *kafka.Spout
	writer *kafkawriter.Writer
	opened chan struct{} // closed once the topic is there
}

// Exchange returns an Exchange for one run. It uses no network.
func (k *Kafka) Exchange(pipeline string, workers int) (*Exchange, error) {
	client, err := k.client()
	if err != nil {
		return nil, err
	}
	name := pipeline + "-exchange"
	x := &Exchange{
		topic:  exchangeTopic{client: client, broker: k.Brokers[0], name: name, partitions: workers},
		spout:  &kafka.Spout{Brokers: k.Brokers, TLS: k.TLS, SASL: k.SASL, Topics: []string{name}, Group: name},
		writer: kafkawriter.NewAddressed(client, name, workers), opened: make(chan struct{}),
	}
	return x, option.Complete(x.spout)
}

// Declare implements topology.Spout.
func (x *Exchange) Declare(d *topology.Declaration) error { return x.spout.Declare(d) }

// Check implements topology.Checker.
func (x *Exchange) Check(ctx context.Context, task *topology.Task) ([]string, error) {
	defer x.topic.client.Disconnect()
	switch command, err := x.topic.provide(ctx, true); {
	case err != nil:
		return nil, err
	case command != "":
		return []string{fmt.Sprintf("tuples cross workers through topic %s, which run will set up. To do that beforehand:", x.topic.name), "  " + command}, nil
	}
	if _, err := x.writer.Try(ctx); err != nil {
		return nil, err
	}
	lines, err := x.spout.Check(ctx, task)
	return append(lines, x.topic.fragility(ctx)...), err
}

// Deliver implements topology.Courier.
func (x *Exchange) Deliver(ctx context.Context, batch topology.Batch) error {
	select {
	case <-x.opened:
		return x.writer.Deliver(ctx, batch)
	case <-ctx.Done():
		return ctx.Err()
	}
}

type committingReader interface {
	topology.Reader
	topology.Committer
	io.Closer
}

type inbound struct {
	committingReader
	exchange *Exchange
	task     *topology.Task
	log      *slog.Logger // silent once it has warned
	trimmed  time.Time
}

// Open implements topology.Spout.
func (x *Exchange) Open(ctx context.Context, task *topology.Task) (topology.Reader, error) {
	reader, err := x.spout.Open(ctx, task)
	if err != nil {
		return nil, err
	}
	return &inbound{committingReader: reader.(committingReader), exchange: x, task: task, log: task.Log}, nil
}

// Next sets the topic up first. If a stop interrupts that, what there is to send may still find the topic.
func (in *inbound) Next(ctx context.Context, out topology.SpoutOutput) error {
	select {
	case <-in.exchange.opened:
		return in.committingReader.Next(ctx, out)
	default:
	}
	err := in.exchange.topic.await(ctx)
	for _, warning := range in.exchange.topic.fragility(ctx) {
		in.task.Log.Warn(warning)
	}
	if err == nil || ctx.Err() != nil {
		close(in.exchange.opened)
	} else if !kafkaclient.IsMistake(err) {
		err = topology.Temporary(err)
	}
	return err
}

// Commit also deletes what has been taken in, since the topic keeps messages for as long as they are unread.
func (in *inbound) Commit(ctx context.Context, positions map[string]topology.Position) error {
	if err := in.committingReader.Commit(ctx, positions); err != nil || time.Since(in.trimmed) < trimPeriod {
		return err
	}
	in.trimmed = time.Now()
	if err := in.exchange.topic.trim(ctx, in.task.Worker, positions); kafkaclient.IsMistake(err) {
		in.log.Warn("the messages that have been read cannot be deleted, so the topic needs a retention of its own", "error", err)
		in.log = slog.New(slog.DiscardHandler)
	}
	return nil
}

func (in *inbound) Close() error {
	return errors.Join(in.committingReader.Close(), in.exchange.writer.Close())
}
