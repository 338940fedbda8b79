package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/downspout-go/downspout/internal/clickhouse/server"
	"github.com/downspout-go/downspout/internal/clickhouse/sqltext"
	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/tuple"
)

// tokenSeconds is how long a replicated table that we make remembers a block. The server's own default, an
// hour, is shorter than many outages.
const tokenSeconds = 7 * 24 * 60 * 60

// create makes the sink's table and describes it. If nothing may change, it returns the plan instead.
func (c *courier) create(ctx context.Context, mayChange bool) (*table, error) {
	t, err := c.sink.planFor(ctx, c.client, c.task.Input)
	if err != nil || !mayChange {
		return t, err
	}
	if err := c.client.Exec(ctx, t.Definition); err != nil {
		return nil, err
	}
	c.task.Log.Info("created the table", "table", t.String())
	return c.sink.describe(ctx, c.client)
}

// planFor returns the table to make on the client's server, which has checked what the options say of it.
func (s *Sink) planFor(ctx context.Context, client *server.Client, input *tuple.Schema) (*table, error) {
	database := "currentDatabase()"
	if name := named(s.Table).Database; name != "" {
		database = sqltext.String(name)
	}
	engine, err := selectText(ctx, client, "engine", "system.databases WHERE name = "+database)
	if err != nil {
		return nil, err
	}
	// Such a database sends each statement to all of its servers. Those of ClickHouse Cloud are of these kinds.
	selfReplicating := engine == "Replicated" || engine == "Shared"
	t, err := s.plan(input, selfReplicating)
	if err != nil {
		return nil, err
	}
	if client.Hosts() > 1 && !t.replicated() {
		return nil, option.Errorf("create", "cannot make a table on several hosts unless it is replicated; write create: {cluster: NAME}")
	}
	if cluster := s.design().Cluster; cluster != "" && !selfReplicating {
		if err := checkCluster(ctx, client, cluster); err != nil {
			return nil, err
		}
	}
	return t, s.design().try(ctx, client, t)
}

// checkCluster refuses a name that the server does not know. A name with a macro is left to the server.
func checkCluster(ctx context.Context, client *server.Client, cluster string) error {
	hosts, err := selectText(ctx, client, "count()", "system.clusters WHERE cluster = "+sqltext.String(cluster))
	switch {
	case server.Denied(err):
		return nil
	case hosts == "0" && !strings.Contains(cluster, "{"):
		return option.Errorf("create.cluster", "the server knows no cluster %q; SHOW CLUSTERS lists those that it does", cluster)
	}
	return err
}

// plan returns the table that the sink's design makes for the input.
func (s *Sink) plan(input *tuple.Schema, selfReplicating bool) (*table, error) {
	design := s.design()
	t := named(s.Table)
	t.planned = true
	t.window = goodWindow
	stored := s.storedColumns(input)
	for _, c := range stored {
		t.columns = append(t.columns, c.column)
	}
	for i, given := range design.Types {
		at := slices.Index(t.names(), given.Name)
		if at < 0 {
			return nil, option.Errorf("create.types."+strconv.Itoa(i)+".name", "the table gets no column %q; %s",
				given.Name, suggest.Hint(given.Name, t.names()))
		}
		stored[at].Type, stored[at].codec = given.Type, generalCodec
	}

	eventTime := ""
	if i := slices.IndexFunc(stored, storedColumn.isEventTime); i >= 0 {
		eventTime = sqltext.Name(stored[i].Name)
	}
	ttl, err := design.ttlClause(eventTime)
	if err != nil {
		return nil, option.Under("create.ttl", err)
	}
	t.SortingKey = cmp.Or(design.sortingKey(t), eventTime, "tuple()")
	// An insert makes a part in each partition that it touches, so a few stray times would multiply the parts.
	// Partitions are worth that only when rows expire, which they then do without newer ones being rewritten.
	t.PartitionKey = design.PartitionBy
	if t.PartitionKey == "" && ttl != "" && eventTime != "" {
		t.PartitionKey = "toYYYYMM(" + eventTime + ")"
	}
	keyed := t.uses(t.SortingKey + " " + t.PartitionKey)
	stored = withDerived(stored, func(name string) bool {
		typed := slices.ContainsFunc(design.Types, func(given ColumnType) bool { return given.Name == name })
		return typed || slices.Contains(keyed, name) || mentions(ttl, name) || name == s.ShardBy
	})

	t.Engine = "MergeTree"
	if design.Cluster != "" || selfReplicating {
		t.Engine = "ReplicatedMergeTree" // With no arguments, the server chooses its path in Keeper.
		t.windowSeconds = tokenSeconds
	}
	settings := []string{fmt.Sprintf("%s = %d", t.windowSetting(), t.window)}
	if t.replicated() {
		settings = append(settings, fmt.Sprintf("%s_seconds = %d", t.windowSetting(), t.windowSeconds))
	}
	if slices.ContainsFunc(stored, func(c storedColumn) bool { return slices.Contains(keyed, c.Name) && c.isNullable() }) {
		settings = append(settings, "allow_nullable_key = 1")
	}
	var definitions []string
	t.columns = nil
	for _, c := range stored {
		t.columns = append(t.columns, c.column)
		definitions = append(definitions, c.definition())
	}
	onCluster := ""
	if design.Cluster != "" && !selfReplicating {
		onCluster = sqltext.String(design.Cluster)
	}
	t.Definition = "CREATE TABLE IF NOT EXISTS " + t.quoted() + clause("ON CLUSTER", onCluster) +
		" (" + strings.Join(definitions, ", ") + ") ENGINE = " + t.Engine + clause("PARTITION BY", t.PartitionKey) +
		clause("ORDER BY", t.SortingKey) + clause("TTL", ttl) + clause("SETTINGS", strings.Join(settings, ", "))
	return t, nil
}

// clause returns a part of a statement, or nothing if it has no content.
func clause(keyword, content string) string {
	if content == "" {
		return ""
	}
	return " " + keyword + " " + content
}

// CreateStatement returns what the sink would run to make its table for an input, with a line for each column.
func (s *Sink) CreateStatement(input *tuple.Schema) (string, error) {
	creating := *s
	creating.Create = true
	t, err := creating.plan(input, false)
	if err != nil {
		return "", err
	}
	head, columns := sqltext.Call(t.Definition)
	engine := strings.TrimPrefix(t.Definition, head+"("+strings.Join(columns, ", ")+") ")
	return strings.TrimSpace(head) + "\n(\n    " + strings.Join(columns, ",\n    ") + "\n)\n" + engine + ";\n", nil
}
