package clickhouse

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/downspout-go/downspout/internal/clickhouse/server"
	"github.com/downspout-go/downspout/internal/clickhouse/sqltext"
)

const (
	// maxPartitions is the most that one insert may touch, each taking a place in the table's window.
	//
	// It is the same for every table and every attempt, as is a limit that a profile forces instead. So a batch
	// that exceeds it cannot have landed before and is safe to split. Lowering it would break that for batches
	// that an earlier release saved.
	maxPartitions = 10
	// goodWindow is the deduplication window that we create and advise.
	goodWindow = 10000
	// goodSeconds is for how long we advise a replicated table to remember blocks. It was the default before 25.10.
	goodSeconds = 7 * 24 * 3600

	orAtLeastOnce = "or accept duplicates with delivery: " + AtLeastOnce
)

func (t *table) windowSetting() string {
	if t.replicated() {
		return "replicated_deduplication_window"
	}
	return "non_replicated_deduplication_window"
}

func (t *table) readWindow(ctx context.Context, client *server.Client) (err error) {
	if strings.HasSuffix(t.Engine, "MergeTree") {
		async, err := t.setting(ctx, client, "async_insert", 0)
		if err != nil {
			return err
		}
		t.async = async != 0
	}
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
	if match := regexp.MustCompile(`\b` + name + ` = '?(\d+|true|false)`).FindStringSubmatch(t.EngineFull); match != nil {
		return strconv.Atoi(strings.NewReplacer("true", "1", "false", "0").Replace(match[1]))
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
func (t *table) stores() (stores []*table) {
	for _, holder := range t.holders(nil) {
		stores = append(stores, holder.table)
	}
	return stores
}

// safeWindow returns how many inserts may be unconfirmed while filling less than half of any store's
// window. It refuses a store that allows fewer than atLeast, or that is not shared by the hosts.
func (t *table) safeWindow(h *host, atLeast, hosts int) (int, error) {
	stores := t.stores()
	inserts := goodWindow/2 - 1 // More would save next to nothing.
	for _, store := range stores {
		refuse := func(key, format string, args ...any) (int, error) {
			subject := store.String()
			if store != t {
				subject += ", which a materialized view fills from " + t.String() + ","
			}
			return 0, server.Faultf(key, format+", "+orAtLeastOnce, append([]any{subject}, args...)...)
		}
		ways := 0
		for _, other := range stores {
			if other.quoted() == store.quoted() {
				ways++
			}
		}
		places := ways * h.placesPerBlock()
		if store.PartitionKey != "" {
			places *= h.partitions()
		}
		allowed := (store.window - 1) / 2 / max(places, 1)
		switch {
		case store.Engine == "Distributed":
			return refuse("table", "%s is Distributed, and may send a repeated row to another shard, which would not know it; "+
				"name the local table, and list the cluster in shards with a column in shard_by")
		case !strings.HasSuffix(store.Engine, "MergeTree"):
			return refuse("table", "%s has the engine %s, which cannot deduplicate inserts; use a MergeTree engine", store.Engine)
		case hosts > 1 && !store.replicated():
			return refuse("url", "lists several hosts, but %s is not replicated, so one would not know what another has stored; list one")
		case store == t && store.async:
			return refuse("table", "%s has its own async_insert, which overrides an insert's, and gathers batches under other tokens; "+
				"run ALTER TABLE %s MODIFY SETTING async_insert = 0", store.quoted())
		case ways > 1 && h.version < 2407:
			return refuse("table", "%s is filled by several views, and ClickHouse %s would take the rows of one for a repeat of another's; "+
				"upgrade to 24.8 or later, or give each view its own target", h.versionName())
		case places == 0:
			return refuse("url", "has a user whose profile forbids a limit on %[2]s, so one insert could fill the deduplication window of %[1]s; "+
				"let it change that and %[3]s", partitionLimit, partitionLimitThrows)
		case allowed < atLeast:
			return refuse("table", "%s remembers %d inserted blocks, too few to recognise a batch that is sent again; "+
				"run ALTER TABLE %s MODIFY SETTING %s = %d",
				h.remembered(store), store.quoted(), store.windowSetting(), max(goodWindow, 2*places*atLeast+1))
		case store.replicated() && store.windowSeconds == 0:
			return refuse("table", "%s forgets inserted blocks at once; run ALTER TABLE %s RESET SETTING %s_seconds", store.quoted(), store.windowSetting())
		}
		inserts = min(inserts, allowed)
	}
	return inserts, nil
}

// memory tells an operator how much a store remembers.
func (t *table) memory(h *host) string {
	line := fmt.Sprintf("%s remembers its last %d inserted blocks", t, h.remembered(t))
	if !t.replicated() {
		return line
	}
	line += fmt.Sprintf(", each for %d seconds", t.windowSeconds)
	if t.windowSeconds >= goodSeconds {
		return line
	}
	return fmt.Sprintf("%s; to outlast a longer outage, run ALTER TABLE %s MODIFY SETTING %s_seconds = %d", line, t.quoted(), t.windowSetting(), goodSeconds)
}

// recheck refuses a table or a profile that no longer gives the guarantee that the task started with.
func (c *courier) recheck(ctx context.Context, h *host, t *table) error {
	if err := h.checkProfile(t, c.window > 0); err != nil || c.window == 0 {
		return err
	}
	if _, err := t.safeWindow(h, 1, c.client.Hosts()); err != nil {
		return err
	}
	if _, err := t.safeWindow(h, c.window, c.client.Hosts()); err != nil {
		return fmt.Errorf("%w; a restart also settles it, by keeping fewer inserts unconfirmed", err)
	}
	return c.checkReplica(ctx, t)
}
