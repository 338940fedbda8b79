package clickhouse

import (
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	driver "github.com/ClickHouse/clickhouse-go/v2"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/internal/clickhouse/server"
	"github.com/downspout-go/downspout/internal/clickhouse/sqltext"
	"github.com/downspout-go/downspout/option"
)

const (
	// maxPartitions is the most that one insert may touch, each taking a place in the table's window.
	//
	// It is the same for every table and every attempt, so a batch that exceeds it cannot have landed before
	// and is safe to split. Lowering it would break that for batches that an earlier release saved.
	maxPartitions = 10
	// goodWindow is the deduplication window that we create and advise.
	goodWindow = 10000

	orAtLeastOnce = "or accept duplicates with delivery: " + AtLeastOnce
)

// pinned returns the settings that delivery depends on.
func pinned(token string, partitions int, patience time.Duration) driver.Settings {
	const endless = 1 << 40
	return driver.Settings{
		"insert_deduplication_token":                         token,
		"insert_deduplicate":                                 1,
		"deduplicate_insert":                                 "enable",
		"deduplicate_insert_select":                          "enable_when_possible",
		"async_insert":                                       0,
		"deduplicate_blocks_in_dependent_materialized_views": 1,
		"distributed_foreground_insert":                      1,

		// Blocks are known by their number, so there must be just one, for the table and for each view.
		"max_insert_block_size":                              endless,
		"max_insert_block_size_bytes":                        0,
		"min_insert_block_size_rows":                         endless,
		"min_insert_block_size_bytes":                        endless,
		"min_insert_block_size_rows_for_materialized_views":  endless,
		"min_insert_block_size_bytes_for_materialized_views": endless,
		"max_insert_threads":                                 1,

		"max_partitions_per_insert_block":          partitions,
		"throw_on_max_partitions_per_insert_block": 1,
		// A column that has been retyped must fail the insert. The server's conversion would wrap values.
		"input_format_native_allow_types_conversion": 0,
		// An attempt that was cut off holds the batch's query id until the server gives up on it too.
		"receive_timeout":       int(math.Ceil(patience.Seconds())),
		"replace_running_query": 0,
	}
}

func (t *table) windowSetting() string {
	if t.replicated() {
		return "replicated_deduplication_window"
	}
	return "non_replicated_deduplication_window"
}

func (t *table) readWindow(ctx context.Context, client *server.Client) (err error) {
	switch {
	case t.replicated():
		if t.window, err = t.setting(ctx, client, t.windowSetting(), 100); err == nil {
			t.windowSeconds, err = t.setting(ctx, client, t.windowSetting()+"_seconds", 3600)
		}
	case strings.HasSuffix(t.Engine, "MergeTree"):
		t.window, err = t.setting(ctx, client, t.windowSetting(), 0)
	}
	return err
}

// setting returns the table's own value or else the server's. For a user who may not read that, it returns
// the lowest default that a release has had.
func (t *table) setting(ctx context.Context, client *server.Client, name string, lowest int) (int, error) {
	if match := regexp.MustCompile(`\b` + name + ` = '?(\d+)`).FindStringSubmatch(t.EngineFull); match != nil {
		return strconv.Atoi(match[1])
	}
	source := "system.merge_tree_settings"
	if t.replicated() {
		source = "system.replicated_merge_tree_settings"
	}
	value, err := selectText(ctx, client, "value", source+" WHERE name = "+sqltext.String(name))
	if server.Denied(err) || err == nil && value == "" {
		return lowest, nil
	}
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(value)
}

// stores returns the tables in which an insert leaves rows, once for each way that it gets there.
func (t *table) stores() []*table {
	var stores []*table
	if t.Engine != "Null" {
		stores = append(stores, t)
	}
	for _, view := range t.views {
		stores = append(stores, view.target.stores()...)
	}
	return stores
}

// safeWindow returns how many inserts may be unconfirmed while filling less than half of any store's
// window. It refuses a store that allows fewer than atLeast, or that is not shared by the hosts.
func (t *table) safeWindow(atLeast, hosts int) (int, error) {
	stores, inserts := t.stores(), goodWindow/2-1 // More would save next to nothing.
	for _, store := range stores {
		subject, places := store.String(), 0
		if store != t {
			subject += ", which a materialized view fills from " + t.String() + ","
		}
		for _, other := range stores {
			if other.quoted() == store.quoted() {
				places++
			}
		}
		if store.PartitionKey != "" {
			places *= maxPartitions
		}
		switch allowed := (store.window - 1) / 2 / places; {
		case store.Engine == "Distributed":
			return 0, option.Errorf("table", "%s is Distributed, and may send a repeated row to another shard, which would not know it; "+
				"name the local table, and list the cluster in shards with a column in shard_by, %s", subject, orAtLeastOnce)
		case !strings.HasSuffix(store.Engine, "MergeTree"):
			return 0, option.Errorf("table", "%s has the engine %s, which cannot deduplicate inserts; use a MergeTree engine, %s", subject, store.Engine, orAtLeastOnce)
		case hosts > 1 && !store.replicated():
			return 0, option.Errorf("url", "lists several hosts, but %s is not replicated, so one would not know what another has stored; list one, %s", subject, orAtLeastOnce)
		case allowed < atLeast:
			return 0, option.Errorf("table", "%s remembers %d inserted blocks, too few to recognise a batch that is sent again; run ALTER TABLE %s MODIFY SETTING %s = %d, %s",
				subject, store.window, store.quoted(), store.windowSetting(), max(goodWindow, 2*places*atLeast+1), orAtLeastOnce)
		case store.replicated() && store.windowSeconds == 0:
			return 0, option.Errorf("table", "%s forgets inserted blocks at once; run ALTER TABLE %s RESET SETTING %s_seconds, %s", subject, store.quoted(), store.windowSetting(), orAtLeastOnce)
		default:
			inserts = min(inserts, allowed)
		}
	}
	return inserts, nil
}

var unrepeatable = regexp.MustCompile(`(?i)\b(now\w*|today|yesterday|rand\w*|generate\w+|current_?(timestamp|date)|UTC_?timestamp)\(`)

// checkPartitionKey refuses a key that the server makes up, since a block is only recognised in the same partition.
func (t *table) checkPartitionKey(filled []batching.Column) error {
	open := &table{columns: slices.Clone(t.columns)}
	for i, c := range open.columns {
		if slices.ContainsFunc(filled, func(f batching.Column) bool { return f.Name == c.Name }) {
			open.columns[i].Expression = ""
		}
	}
	used := open.uses(t.PartitionKey)
	for _, c := range open.columns {
		if slices.Contains(used, c.Name) && unrepeatable.MatchString(c.Expression) {
			return option.Errorf("table", "%s is partitioned by column %q, which is %s, so a batch that is sent again could land in another partition; "+
				"fill the column from a field such as _received_at, %s", t, c.Name, c.Expression, orAtLeastOnce)
		}
	}
	return nil
}

// recheck refuses a table that no longer gives the guarantee that the task started with.
func (c *courier) recheck(ctx context.Context, t *table) error {
	if _, err := t.safeWindow(1, c.client.Hosts()); err != nil {
		return err
	}
	if _, err := t.safeWindow(c.window, c.client.Hosts()); err != nil {
		return fmt.Errorf("%w; a restart also settles it, by keeping fewer inserts unconfirmed", err)
	}
	return c.checkReplica(ctx, t)
}
