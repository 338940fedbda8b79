// Package kafka is the sink that writes each row to a Kafka topic, at least once.
//
//	t.Bolt("errors", &kafka.Sink{Brokers: []string{"localhost:9092"}, Topic: "errors", Key: "host"}).From("filter")
package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/segmentio/kafka-go/compress"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/internal/kafkaclient"
	"github.com/downspout-go/downspout/internal/kafkawriter"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/sinks/internal/fields"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// SASL is the sasl option: a Mechanism, with Username and Password, Token, TokenURL or Region.
type SASL = kafkaclient.SASL

// Sink writes rows as JSON objects, or one field of each as it is. A message counts as written once all
// in-sync replicas have it. A crash or a lost reply can repeat messages, and never loses one.
type Sink struct {
	Brokers     []string        `option:"brokers,required" doc:"Some of the cluster's brokers, as host:port."`
	TLS         *option.TLS     `option:"tls" doc:"Connect with TLS."`
	SASL        *SASL           `option:"sasl" doc:"Authenticate with SASL."`
	Topic       string          `option:"topic,required" doc:"The topic to write to. It must exist."`
	Key         string          `option:"key" doc:"The field whose text is the message's key. It picks the partition that Java's producer would."`
	Value       string          `option:"value" doc:"The field whose text is the whole message, such as _raw. By default, the row as a JSON object."`
	Fields      []string        `option:"fields" doc:"The fields of the JSON object. By default, all that do not start with _."`
	Compression string          `option:"compression" default:"lz4" choices:"none,gzip,snappy,lz4,zstd" doc:"How messages are compressed."`
	Batch       batching.Limits `option:"batch" doc:"When rows are written."`
}

// Needs implements topology.Needer.
func (s *Sink) Needs(context.Context, topology.Inquiry) (topology.Demand, error) {
	demand := topology.Demand{Rest: s.Value == "" && len(s.Fields) == 0}.With(s.Fields...)
	for _, name := range []string{s.Key, s.Value} {
		if name != "" {
			demand = demand.With(name)
		}
	}
	return demand, nil
}

// Declare implements topology.Bolt.
func (s *Sink) Declare(d *topology.Declaration) error {
	d.Single = true // Batches go out in order, so that the messages of a key do.
	input, err := d.Input()
	if err != nil {
		return err
	}
	if _, err := s.columns(input); err != nil {
		return err
	}
	_, err = kafkaclient.New(s.Brokers, s.TLS, s.SASL)
	return err
}

func (s *Sink) columns(input *tuple.Schema) ([]batching.Column, error) {
	columns, err := fields.Columns(input, s.Fields)
	switch {
	case s.Value != "" && len(s.Fields) > 0:
		return nil, option.Errorf("fields", "is for JSON messages, and value makes the message one field; remove one of them")
	case err != nil:
		return nil, err
	case s.Value != "":
		if _, err := input.Lookup(s.Value); err != nil {
			return nil, option.Under("value", err)
		}
		columns = []batching.Column{{Name: kafkawriter.ValueColumn, From: s.Value, Check: rejectNulls}}
	}
	if s.Key != "" {
		if _, err := input.Lookup(s.Key); err != nil {
			return nil, option.Under("key", err)
		}
		columns = append(columns, batching.Column{Name: kafkawriter.KeyColumn, From: s.Key})
	}
	return columns, nil
}

var errNullValue = errors.New("the value is null, and Kafka would take a message without a value for a deletion")

func rejectNulls(values *tuple.Column, reject func(row int, reason error)) {
	for row, null := range values.Nulls() {
		if null {
			reject(row, errNullValue)
		}
	}
}

// Check implements topology.Checker.
func (s *Sink) Check(ctx context.Context, _ *topology.Task) ([]string, error) {
	c, err := s.courier()
	if err != nil {
		return nil, err
	}
	defer c.Close()
	partitions, err := c.Try(ctx)
	if err != nil {
		return nil, err
	}
	return []string{fmt.Sprintf("at least once, to the %d partitions of topic %s: a crash or a lost reply can repeat messages", partitions, s.Topic)}, nil
}

// Open implements topology.Bolt.
func (s *Sink) Open(ctx context.Context, task *topology.Task) (topology.Executor, error) {
	columns, err := s.columns(task.Input)
	if err != nil {
		return nil, err
	}
	c, err := s.courier()
	if err != nil {
		return nil, err
	}
	if !task.DryRun {
		if _, err := c.Try(ctx); err != nil {
			_ = c.Close()
			if !kafkaclient.IsMistake(err) {
				err = topology.Temporary(err)
			}
			return nil, err
		}
	}
	// A window of one keeps what a crash repeats to one batch.
	return batching.Open(task, s.Batch, batching.Target{Columns: columns, Writer: c, Window: 1})
}

func (s *Sink) courier() (*kafkawriter.Writer, error) {
	var compression compress.Compression
	if err := compression.UnmarshalText([]byte(s.Compression)); err != nil {
		return nil, option.Under("compression", err)
	}
	client, err := kafkaclient.New(s.Brokers, s.TLS, s.SASL)
	if err != nil {
		return nil, err
	}
	return kafkawriter.New(client, s.Topic, compression), nil
}
