// Package lookup is the bolt that adds fields from a CSV file, a ClickHouse query or Redis, by key.
// See docs/transforms.md.
package lookup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/downspout-go/downspout/bolts/internal/refresh"
	"github.com/downspout-go/downspout/bolts/relay"
	"github.com/downspout-go/downspout/internal/redisclient"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// Bolt adds to each tuple the fields that its source has for the tuple's key, or nulls. It has one source.
type Bolt struct {
	By      []string      `option:"by,required" doc:"The fields of the key. A key with a null in it matches nothing."`
	Match   []string      `option:"match" doc:"The columns of the file or the query that hold the key, if they are not named as in by."`
	Fields  []Field       `option:"fields,required" doc:"The fields to add: names, or {name, from, type}."`
	Refresh time.Duration `option:"refresh,none" default:"1m" doc:"How often the file or the query is read again, and how long an answer from Redis is cached."`
	MaxSize option.Size   `option:"max_size" default:"256MiB" doc:"The most memory for the file's or the query's rows. A refresh briefly holds two copies."`

	CSV        *CSV        `option:"csv" doc:"Look up in a CSV file, held in memory."`
	ClickHouse *ClickHouse `option:"clickhouse" doc:"Look up in the result of a ClickHouse query, held in memory."`
	Redis      *Redis      `option:"redis" doc:"Look up in Redis."`

	layout   *relay.Layout
	by, made []int // columns of the layout
	table    *refresh.Data[table]
}

// A Field is one field to add.
type Field struct {
	Name string     `option:"name,required" doc:"The field's name. It replaces any of that name."`
	From string     `option:"from" doc:"The column, hash field or JSON key to take it from, if not its name."`
	Type tuple.Type `option:"type" doc:"Its type, such as int or []string. By default, string."`
}

// UnmarshalText reads the short form, a name.
func (f *Field) UnmarshalText(text []byte) error {
	f.Name = string(text)
	return nil
}

// sourceNames returns what the fields are called in the source.
func (b *Bolt) sourceNames() (names []string) {
	for _, field := range b.Fields {
		names = append(names, cmp.Or(field.From, field.Name))
	}
	return names
}

// Needs implements topology.Needer.
func (b *Bolt) Needs(_ context.Context, inquiry topology.Inquiry) (topology.Demand, error) {
	needs := inquiry.Wanted
	for _, field := range b.Fields {
		needs = relay.Without(needs, field.Name)
	}
	return needs.With(b.By...), nil
}

// Declare implements topology.Bolt.
func (b *Bolt) Declare(d *topology.Declaration) (err error) {
	if err := b.validate(); err != nil {
		return err
	}
	if b.layout, err = relay.NewLayout(d); err != nil {
		return err
	}
	if b.by, err = b.layout.LookupAll("by", b.By); err != nil {
		return err
	}
	b.made = nil
	for i, field := range b.Fields {
		if slices.ContainsFunc(b.Fields[:i], func(other Field) bool { return other.Name == field.Name }) {
			return option.Errorf(fmt.Sprintf("fields.%d", i), "%q is listed twice; remove one", field.Name)
		}
		b.made = append(b.made, b.layout.Make(tuple.Field{Name: field.Name, Type: cmp.Or(field.Type, tuple.String)}))
	}
	d.Stream(topology.Default, b.layout.Fields()...)
	b.table = &refresh.Data[table]{Load: b.load, Every: b.Refresh}
	if b.CSV != nil {
		b.table.Files = []string{b.CSV.Path}
	}
	return nil
}

func (b *Bolt) validate() error {
	sources := 0
	for _, given := range []bool{b.CSV != nil, b.ClickHouse != nil, b.Redis != nil} {
		if given {
			sources++
		}
	}
	switch {
	case sources != 1:
		return fmt.Errorf("it needs one source, and has %d; set one of csv, clickhouse and redis", sources)
	case len(b.Match) > 0 && b.Redis != nil:
		return option.Errorf("match", "is for a file or a query, since Redis has no columns; remove it")
	case len(b.Match) > 0 && len(b.Match) != len(b.By):
		return option.Errorf("match", "needs one column for each of the %d fields in by", len(b.By))
	case b.CSV != nil:
		return option.Under("csv", b.CSV.validate())
	case b.ClickHouse != nil:
		_, err := b.ClickHouse.client()
		return option.Under("clickhouse", err)
	case b.Redis.Read == "string" && len(b.Fields) > 1:
		return option.Errorf("fields", "a string is one value; list one field, or set redis.read to json or hash")
	default:
		return option.Under("redis", redisclient.Validate(b.Redis.URL, b.Redis.Options))
	}
}

// Open implements topology.Bolt.
func (b *Bolt) Open(ctx context.Context, task *topology.Task) (topology.Executor, error) {
	if b.Redis != nil {
		return b.openRedis(ctx, task)
	}
	if err := b.table.Open(ctx, task); err != nil {
		return nil, err
	}
	return &tableExecutor{Relay: b.layout.Open(task), Data: b.table, bolt: b, unmatched: task.Meter("unmatched_total")}, nil
}

// Check implements topology.Checker.
func (b *Bolt) Check(ctx context.Context, _ *topology.Task) ([]string, error) {
	if b.Redis != nil {
		client, err := b.connectRedis(ctx)
		if err != nil {
			return nil, err
		}
		return []string{fmt.Sprintf("Redis lets it read keys that start with %q", b.Redis.Key)}, client.Close()
	}
	t, err := b.load(ctx)
	if err != nil {
		return nil, err
	}
	return []string{fmt.Sprintf("the source has %d keys", len(t.rows))}, nil
}

// hasNull reports whether any part of a row's key is null.
func hasNull(in *tuple.Frame, row int, key []int) bool {
	return slices.ContainsFunc(key, func(i int) bool { return in.Column(i).IsNull(row) })
}
