package clickhouse

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2/lib/churl"

	"github.com/downspout-go/downspout/internal/clickhouse/server"
	"github.com/downspout-go/downspout/internal/clickhouse/sqltext"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/tuple"
)

// A Scratch is a table to try inserts on. It has the columns, indexes, constraints and keys of a sink's
// table, and shares nothing with it: it is a plain MergeTree on one host, with no views.
type Scratch struct {
	// Sink is the sink, changed to insert into the scratch table.
	Sink Sink
	// Omits says what inserts into the real table cost besides.
	Omits []string

	client *server.Client
	table  *table
}

// Scratch plans a scratch copy of the sink's table, or of the one that Create would make for input.
func (s *Sink) Scratch(ctx context.Context, input *tuple.Schema) (*Scratch, error) {
	client, err := s.client()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	model, err := s.find(ctx, client)
	if err != nil {
		return nil, server.Explain(err)
	}
	if model == nil {
		if model, err = s.planFor(ctx, client, input); err != nil {
			return nil, server.Explain(err)
		}
	}
	t := &table{Database: model.Database, Name: "downspout_tune_" + strings.ToLower(rand.Text()[:12])}
	// Nothing of the model's engine is copied, since its arguments and settings may name a Keeper path or a bucket.
	_, columns := sqltext.Call(model.Definition)
	key := func(expression string) string {
		if expression == "" || expression == "tuple()" {
			return "tuple()"
		}
		return "(" + expression + ")"
	}
	t.Definition = fmt.Sprintf("CREATE TABLE %s (%s) ENGINE = MergeTree PARTITION BY %s ORDER BY %s SETTINGS allow_nullable_key = 1, %s = %d",
		t.quoted(), strings.Join(columns, ", "), key(model.PartitionKey), key(model.SortingKey), t.windowSetting(), cmp.Or(model.window, goodWindow))

	scratch := &Scratch{Sink: *s, table: t}
	scratch.Sink.Table, scratch.Sink.table = t.quoted(), nil
	scratch.Sink.Shards, scratch.Sink.ShardBy = nil, ""
	if client.Hosts() > 1 {
		address, _ := churl.Parse(strings.TrimSpace(string(s.URL))) // The client has parsed it.
		address.Host = client.Host()
		scratch.Sink.URL = option.Secret(address.String())
	}
	if len(model.ViewNames) > 0 {
		scratch.Omits = append(scratch.Omits, "its materialized views")
	}
	if model.Engine != "MergeTree" {
		scratch.Omits = append(scratch.Omits, "what the "+model.Engine+" engine adds to a MergeTree")
	}
	scratch.client, err = scratch.Sink.client()
	return scratch, err
}

func (s *Scratch) String() string { return s.table.String() }

// Create makes the table, empty.
func (s *Scratch) Create(ctx context.Context) error {
	if err := s.client.Exec(ctx, s.table.Definition); err != nil {
		return fmt.Errorf("cannot make the scratch table, for which the user needs CREATE TABLE, INSERT and DROP TABLE in its database: %w", err)
	}
	return nil
}

// Parts returns how many parts inserts have made, whether or not they have been merged since.
func (s *Scratch) Parts(ctx context.Context) (int, error) {
	parts, err := selectText(ctx, s.client, "max(max_block_number)", "system.parts WHERE "+s.table.where())
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(parts)
}

// Drop removes the table if it exists, and closes the connection.
func (s *Scratch) Drop(ctx context.Context) error {
	defer s.client.Close()
	statement := "DROP TABLE IF EXISTS " + s.table.quoted() + " SYNC"
	if err := s.client.Exec(ctx, statement); err != nil {
		return fmt.Errorf("the scratch table may be left; remove it with %s: %w", statement, err)
	}
	return nil
}
