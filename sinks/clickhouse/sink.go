// Package clickhouse is the sink that inserts batches into a ClickHouse table, exactly once.
//
// It reads the table's schema, matches fields to columns by name, checks every value, and sends each batch
// as one block under a deduplication token. See docs/clickhouse.md.
package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/internal/clickhouse/server"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

// The values of [Sink.Delivery].
const (
	ExactlyOnce = "exactly_once"
	AtLeastOnce = "at_least_once"
)

// Sink inserts its input into a table.
type Sink struct {
	URL         option.Secret   `option:"url,required" doc:"The server, as clickhouse://user:password@host:9000/database, or with http:// or https://. To fail over, list replicas: a:9000,b:9000."`
	Password    option.Secret   `option:"password" doc:"The password, if it is not in the url."`
	Table       string          `option:"table,required" doc:"The table to insert into, as name or database.name. With a field in braces, as in logs_{{ tenant }}, each of its values has a table."`
	MaxTables   int             `option:"max_tables" default:"100" doc:"The most tables that such a name may stand for. A row that needs one more is a dead letter."`
	Design      *Design         `option:"create" doc:"Create the table from the input's fields if it is missing."`
	Batch       batching.Limits `option:"batch" doc:"When a batch is sealed. One batch is one INSERT."`
	Columns     []Column        `option:"columns" doc:"Columns that take a field of another name."`
	Omit        []string        `option:"omit" doc:"Columns to leave to their default. The word unfilled stands for all that have no field. With create, the new table does not get them."`
	Rest        string          `option:"rest" doc:"A Map, JSON or String column that takes every field which no other column does."`
	Shards      []Shard         `option:"shards" doc:"A cluster's shards, in its order, to write straight to their local tables."`
	ShardBy     string          `option:"shard_by" doc:"The column that chooses a row's shard. It must not be Nullable."`
	Delivery    string          `option:"delivery" default:"exactly_once" choices:"exactly_once,at_least_once" doc:"With at_least_once, a table that cannot deduplicate inserts is accepted, and a batch that is sent again may be stored twice."`
	TLS         *option.TLS     `option:"tls" doc:"Connect with TLS. An https:// url, or secure=true in it, does so too."`
	Compression string          `option:"compression" default:"auto" choices:"auto,none,lz4,zstd" doc:"How inserts are compressed on their way. auto is none for this machine and lz4 for others."`
	Timeout     time.Duration   `option:"timeout" default:"30s" doc:"Connect again when nothing has been sent or received for this long. It does not limit a whole insert."`
	Settings    []Setting       `option:"settings" doc:"ClickHouse settings for each INSERT."`

	// Create is short for an empty Design, as create: true is in a config.
	Create bool

	table     *table      // as Needs found it; nil offline, or if it is yet to be created
	recalled  *memo       // see Recall
	admitting *sync.Mutex // held by the task that is making tenants' tables
	added     []string    // the columns that the table has gained since the sink first filled it; set in a task's own copy
}

// A Column names the field that fills a column.
type Column struct {
	Name string `option:"name,required" doc:"The column."`
	From string `option:"from,required" doc:"The field that fills it."`
}

// A Setting is one of ClickHouse's query settings.
type Setting struct {
	Name  string `option:"name,required" doc:"The setting, such as insert_quorum."`
	Value string `option:"value" doc:"Its value."`
}

// Needs implements topology.Needer. It asks for the table's columns.
func (s *Sink) Needs(ctx context.Context, inquiry topology.Inquiry) (topology.Demand, error) {
	tenants, err := s.naming()
	if err != nil {
		return topology.Demand{}, err
	}
	client, err := s.client()
	if err != nil {
		return topology.Demand{}, err
	}
	defer client.Close()
	s.table = nil
	if tenants != nil {
		return s.demand().With(tenants.field), nil
	}
	if s.recalled != nil {
		s.table = s.recalled.Table
	} else if !inquiry.Offline {
		if s.table, err = s.find(ctx, client); err != nil {
			return topology.Demand{}, server.Explain(err)
		}
	}
	return s.demand(), nil
}

// Declare implements topology.Bolt.
func (s *Sink) Declare(d *topology.Declaration) error {
	input, err := d.Input()
	if err != nil {
		return err
	}
	if tenants, _ := s.naming(); tenants != nil { // Needs has reported a mistake in it.
		s.admitting = new(sync.Mutex)
		if _, err := input.Lookup(tenants.field); err != nil {
			return option.Under("table", err)
		}
	}
	for i, column := range s.Columns {
		key := "columns." + strconv.Itoa(i)
		if _, err := input.Lookup(column.From); err != nil {
			return option.Under(key+".from", err)
		}
		if s.mapping(column.Name) != i || slices.Contains(s.Omit, column.Name) || column.Name == s.Rest {
			return option.Errorf(key+".name", "column %q is named twice in columns, omit and rest; keep one", column.Name)
		}
	}
	for i, setting := range s.Settings {
		if setting.conflicts() {
			return option.Errorf("settings."+strconv.Itoa(i)+".name", "%s is set by the sink, since delivery depends on it; remove it", setting.Name)
		}
	}
	if s.table == nil && s.design() != nil {
		_, err = s.design().ttlClause("time")
		return option.Under("create.ttl", err)
	}
	if s.table == nil {
		return nil
	}
	// Whether each column needs a field depends on the last start, of which only a task has a record.
	return s.checkNames(s.table)
}

// Open implements topology.Bolt.
func (s *Sink) Open(ctx context.Context, task *topology.Task) (topology.Executor, error) {
	target, couriers, err := s.target(ctx, task, !task.DryRun)
	if err != nil && s.recalled != nil {
		today := *s // The input does not fit the recalled table, so the start waits for the server after all.
		today.recalled = nil
		return today.Open(ctx, task)
	}
	if err != nil {
		return nil, err
	}
	if s.recalled == nil && !task.DryRun {
		s.saveMemo(couriers, target.Window)
	}
	for i, column := range target.Columns {
		target.Columns[i].Check = couriers[0].checker(column)
	}
	target.Compress = couriers[0].client.Compresses()
	return batching.Open(task, s.Batch, target)
}

// Check implements topology.Checker.
func (s *Sink) Check(ctx context.Context, task *topology.Task) ([]string, error) {
	target, couriers, err := s.target(ctx, task, false)
	if err != nil {
		return nil, err
	}
	var lines []string
	for i, c := range couriers {
		defer c.client.Close()
		if c.shard != "" {
			lines = append(lines, fmt.Sprintf("shards.%d has the id %s, and answers at %s", i, c.shard, c.client.Host()))
		}
	}
	t, filled := couriers[0].first, len(target.Columns)
	if len(s.Shards) > 0 {
		filled-- // The copy of the shard key fills none.
	}
	fit := fmt.Sprintf("table %s (%s) fits: the input fills %d of its %d columns", t, t.Engine, filled, len(t.columns))
	if t.planned {
		fit = fmt.Sprintf("table %s is missing, and would be made by %s", t, t.Definition)
	}
	if hasBraces(s.Table) {
		fit = fmt.Sprintf("up to %d tables are made on first use, each by %s", s.MaxTables, t.Definition)
	}
	if s.Delivery == AtLeastOnce {
		return append(lines, fit, "delivery is at least once: a batch that is sent again may be stored twice"), nil
	}
	lines = append(lines, fit, fmt.Sprintf("delivery is exactly once, with at most %d inserts unconfirmed", target.Window))
	for _, store := range t.stores() {
		lines = append(lines, store.memory(couriers[0].host))
	}
	lines = append(lines, couriers[0].helpfulGrants(ctx)...)
	for _, view := range t.views {
		if !view.harmless {
			lines = append(lines, fmt.Sprintf("view %s could refuse a row, so each batch is tried on it first", view))
		}
	}
	return lines, nil
}
