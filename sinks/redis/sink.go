// Package redis is the sink that writes rows to Redis: as a cache of the latest values, to streams, or
// to channels.
package redis

import (
	"context"
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/internal/redisclient"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/option/redisconn"
	"github.com/downspout-go/downspout/sinks/internal/fields"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// What a Sink can write.
const (
	String    = "string"
	Hash      = "hash"
	SortedSet = "sorted_set"
	Stream    = "stream"
	Publish   = "publish"
)

// Sink writes each row under a key. Writing strings, hashes and sorted sets again changes nothing, so
// they end up as if written exactly once. Streams and channels get each row at least once.
type Sink struct {
	URL option.Secret `option:"url" default:"redis://localhost:6379" doc:"The server, as redis://[user:password@]host[:port][/database]; rediss:// is TLS."`
	redisconn.Options
	Write   string          `option:"write,required" choices:"string,hash,sorted_set,stream,publish" doc:"What each row becomes. A string or a hash is replaced by its key's latest row."`
	Key     string          `option:"key,required" doc:"The key or channel. With by, it is the start of the name, such as \"user:\"."`
	By      []string        `option:"by" doc:"The fields whose values follow key, joined by colons. A row with a null among them is a dead letter."`
	Fields  []string        `option:"fields" doc:"The fields of the hash, the entry or the JSON object. By default, all that do not start with _."`
	Value   string          `option:"value" doc:"The one field to write, as plain text, instead of fields."`
	Score   string          `option:"score" doc:"For a sorted set, the field that orders it: a number, or a time, which counts as Unix seconds."`
	TTL     time.Duration   `option:"ttl" doc:"A key expires this long after it was last written. The default is never."`
	MaxLen  int             `option:"max_len" doc:"Keep about this many of a stream's newest entries, or exactly this many of a sorted set's highest members."`
	Sharded bool            `option:"sharded" doc:"Publish to shard channels, with SPUBLISH."`
	Batch   batching.Limits `option:"batch" doc:"When a batch is sealed."`
}

// A batch has these columns beside the fields to write, so that it keeps its meaning when the config changes.
const (
	byColumn    = "#by" // followed by a number
	scoreColumn = "#score"
)

// Needs implements topology.Needer.
func (s *Sink) Needs(context.Context, topology.Inquiry) (topology.Demand, error) {
	demand := topology.Demand{Rest: len(s.written()) == 0}.With(s.written()...).With(s.By...)
	if s.Score != "" {
		demand = demand.With(s.Score)
	}
	return demand, nil
}

func (s *Sink) written() []string {
	if s.Value != "" {
		return []string{s.Value}
	}
	return s.Fields
}

// Declare implements topology.Bolt.
func (s *Sink) Declare(d *topology.Declaration) error {
	d.Single = true // Batches that overtook each other would leave an older value in place.
	switch {
	case s.Value != "" && len(s.Fields) > 0:
		return option.Errorf("value", "cannot be combined with fields; keep one of them")
	case s.Write == SortedSet && s.Score == "":
		return option.Errorf("score", "is required for a sorted set; name the field that orders it")
	case s.Write != SortedSet && s.Score != "":
		return option.Errorf("score", "is only for a sorted set; remove it")
	case s.MaxLen > 0 && s.Write != SortedSet && s.Write != Stream:
		return option.Errorf("max_len", "is only for a stream or a sorted set; remove it")
	case s.TTL > 0 && s.Write == Publish:
		return option.Errorf("ttl", "means nothing to a channel; remove it")
	case s.TTL > 0 && s.TTL < time.Millisecond:
		return option.Errorf("ttl", "must be at least 1ms")
	case s.Sharded && s.Write != Publish:
		return option.Errorf("sharded", "is only for publish; remove it")
	}
	input, err := d.Input()
	if err != nil {
		return err
	}
	if _, err := s.columns(input); err != nil {
		return err
	}
	return redisclient.Validate(s.URL, s.Options)
}

func (s *Sink) columns(input *tuple.Schema) ([]batching.Column, error) {
	columns, err := fields.Columns(input, s.Fields)
	add := func(key string, column batching.Column) {
		if _, unknown := input.Lookup(column.From); unknown != nil && err == nil {
			err = option.Under(key, unknown)
		}
		columns = append(columns, column)
	}
	if s.Value != "" {
		columns = nil
		add("value", batching.Column{Name: s.Value, From: s.Value, Check: present})
	}
	for i, name := range s.By {
		add("by", batching.Column{Name: byColumn + strconv.Itoa(i), From: name, Check: present})
	}
	if s.Score != "" {
		score := batching.Column{Name: scoreColumn, From: s.Score, Type: tuple.Float, Check: present}
		if i := input.Index(s.Score); i >= 0 && input.Fields()[i].Type == tuple.Time {
			score.Type = tuple.Time
		}
		add("score", score)
	}
	return columns, err
}

var errNoValue = errors.New("it has no value")

// present rejects the rows that have no value that Redis could use.
func present(values *tuple.Column, reject func(row int, reason error)) {
	for row := range values.Len() {
		if values.IsNull(row) || values.Type() == tuple.Float && math.IsNaN(values.Floats()[row]) {
			reject(row, errNoValue)
		}
	}
}

// Open implements topology.Bolt.
func (s *Sink) Open(ctx context.Context, task *topology.Task) (topology.Executor, error) {
	columns, err := s.columns(task.Input)
	if err != nil {
		return nil, err
	}
	client, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	return batching.Open(task, s.Batch, batching.Target{Columns: columns, Writer: &writer{Sink: s, client: client}})
}

// Check implements topology.Checker.
func (s *Sink) Check(ctx context.Context, _ *topology.Task) ([]string, error) {
	client, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	guarantee := "as if exactly once: a batch that is written again leaves the same values"
	if s.Write == Stream || s.Write == Publish {
		guarantee = "at least once: a batch may repeat after a crash or a lost reply"
	}
	return []string{guarantee}, client.Close()
}
