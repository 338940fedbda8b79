package clickhouse

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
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
	if tenants, _ := s.naming(); tenants != nil { // The sample's run has reported a mistake in it.
		s = s.into(tenants.model())
	}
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
	// To the scratch table every start is the first, so it would refuse the columns that the real one has gained.
	scratch.Sink.Omit = append(slices.Clone(s.Omit), Unfilled)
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
func (s *Scratch) Create(ctx context.Context) error { return s.create(ctx, s.table.Definition) }

// CreateWide makes the table so that even a small part keeps its columns apart, which Columns needs.
func (s *Scratch) CreateWide(ctx context.Context) error {
	return s.create(ctx, s.table.Definition+", min_bytes_for_wide_part = 0")
}

func (s *Scratch) create(ctx context.Context, statement string) error {
	if err := s.client.Exec(ctx, statement); err != nil {
		return fmt.Errorf("cannot make the scratch table, for which the user needs CREATE TABLE, INSERT and DROP TABLE in its database: %w", err)
	}
	return nil
}

// PartCounts say how much work the inserts into a table have given the server.
type PartCounts struct {
	// Parts is how many the inserts made, whether or not they have been merged since.
	Parts uint64 `ch:"parts"`
	// Inserted is the rows in those, and Merged the rows in all parts that merges have made.
	Inserted uint64 `ch:"inserted"`
	Merged   uint64 `ch:"merged"`
}

// Parts counts the table's parts. The server keeps those that it has merged for some minutes.
func (s *Scratch) Parts(ctx context.Context) (PartCounts, error) {
	var counts []PartCounts
	err := s.client.Select(ctx, &counts, "SELECT toUInt64(max(max_block_number)) AS parts, sumIf(rows, active) AS inserted, "+
		"sumIf(rows, min_block_number < max_block_number) AS merged FROM system.parts WHERE "+s.table.where())
	if err != nil || len(counts) == 0 {
		return PartCounts{}, err
	}
	return counts[0], nil
}

// A ColumnSize is the disk that a column takes.
type ColumnSize struct {
	Name  string `ch:"name"`
	Type  string `ch:"type"`
	Bytes uint64 `ch:"bytes"`
}

// Columns returns the sizes of the table's columns, the largest first.
func (s *Scratch) Columns(ctx context.Context) (sizes []ColumnSize, err error) {
	err = s.client.Select(ctx, &sizes, "SELECT name, type, data_compressed_bytes AS bytes FROM system.columns WHERE "+
		s.table.where()+" ORDER BY bytes DESC, position")
	return sizes, err
}

// Merge has the server write all of the table's rows again, as one part.
func (s *Scratch) Merge(ctx context.Context) error {
	return s.client.Exec(ctx, "OPTIMIZE TABLE "+s.table.quoted()+" FINAL")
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
