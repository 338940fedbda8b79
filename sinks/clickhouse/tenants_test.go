package clickhouse_test

import (
	"encoding/hex"
	"fmt"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/sinks/clickhouse"
	"github.com/downspout-go/downspout/topologytest"
)

const tenantFields = "id int, tenant string"

func (db database) perTenant() *clickhouse.Sink {
	return db.creating("logs_{{ tenant }}", clickhouse.Design{})
}

// rowsByTable lists each table that has rows, with their number.
const rowsByTable = "SELECT table, sum(rows) FROM system.parts WHERE active AND database = 'default' GROUP BY table ORDER BY table"

func TestATenantsValueStaysAnIdentifier(t *testing.T) {
	overBoth(t, func(t *testing.T, db database) {
		odd := []string{"acme", "Acme", "a.b", "../x", "x` (id) VALUES (1); DROP TABLE `y", `it's \`, "größe $1 @a -- b", " FORMAT CSV"}
		var rows [][]any
		for id, tenant := range odd {
			rows = append(rows, []any{id, tenant}, []any{id, tenant})
		}
		for _, bad := range []any{nil, "", "a\nb", "\xff", strings.Repeat("é", 30), "{{ tenant }}", "a*"} {
			rows = append(rows, []any{99, bad})
		}
		reasons := letters(t, load(t, db.perTenant(), tenantFields, rows...), 7)
		contains(t, reasons, `field "tenant": it is empty`, "too long", "cannot be in a table's name")
		db.want(t, "SELECT count() FROM system.tables WHERE database = 'default'", fmt.Sprint(len(odd)))
		for _, tenant := range odd {
			db.want(t, "SELECT sum(rows) FROM system.parts WHERE active AND table = unhex('"+hex.EncodeToString([]byte("logs_"+tenant))+"')", "2")
		}
		db.want(t, "SELECT DISTINCT * FROM logs_Acme", "1\tAcme")
	})
}

func TestTenantsRowsLandOnce(t *testing.T) {
	t.Parallel()
	db := start(t)
	db.table("logs_0", "id UInt32, tenant String", "")
	db.table("logs_1", "id UInt32, tenant String", "")
	db.table("counts", "n UInt64", "")
	db.Exec("CREATE MATERIALIZED VIEW counter0 TO counts AS SELECT count() AS n FROM logs_0",
		"CREATE MATERIALIZED VIEW counter1 TO counts AS SELECT count() AS n FROM logs_1")

	// The batches are saved while the server is down, delivered from a copy of the state, and sent again.
	options := engine.Options{State: t.TempDir()}
	feeder, sink := topologytest.NewFeeder(fields(tenantFields)...), db.perTenant()
	sink.Batch.Size = 3000
	run := topologytest.Start(t, pipe(feeder, sink), options)
	<-run.Engine().Running()
	db.Kill()
	for id := range 3000 {
		feeder.Feed(id, fmt.Sprint(id%3))
	}
	awaitLog(t, run, "ClickHouse at")
	run.Engine().Kill()
	_ = run.Wait()
	if err := db.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	deliverUnnoticed(t, options, db.perTenant(), tenantFields)
	first := db.Query(rowsByTable)
	contains(t, first, "logs_0", "logs_1", "logs_2")

	// Saved rows keep their tables under another name for new ones.
	renamed := db.creating("new_{{ tenant }}", clickhouse.Design{})
	all := numbered(3000, func(id int) any { return fmt.Sprint(id % 3) })
	finish(t, topologytest.Start(t, pipe(topologytest.Rows(fields(tenantFields), all...), renamed), options))
	db.want(t, "SELECT count(), uniqExact(id), countIf(NOT endsWith(_table, tenant)) FROM merge('^(logs|new)_')", "3000\t3000\t0")
	db.want(t, "SELECT sum(n) FROM counts", db.Query("SELECT count() FROM merge('^logs_[01]')"))
}

func TestTenantsAreLimitedAcrossRuns(t *testing.T) {
	t.Parallel()
	db := start(t)
	options := engine.Options{State: t.TempDir()}
	sink := db.perTenant()
	sink.MaxTables = 2
	load(t, sink, tenantFields, []any{1, "a"})
	rows := numbered(5000, func(id int) any { return []string{"b", "a", "c"}[min(id, 2)] })
	run := topologytest.Start(t, pipe(topologytest.Rows(fields(tenantFields), rows...), sink), options)
	finish(t, run)
	contains(t, letters(t, run, 4998), "max_tables (2)")
	db.want(t, rowsByTable, "logs_a\t2\nlogs_b\t1")

	sink.MaxTables = 3
	replay(t, options, sink, tenantFields)
	db.Await(rowsByTable, "logs_a\t2\nlogs_b\t1\nlogs_c\t4998")
}

func TestTenantsTablesMayDiffer(t *testing.T) {
	t.Parallel()
	db := start(t)
	db.table("logs_old", "request String, uri String, note String DEFAULT 'x'", "")
	db.table("logs_daily", "day Date, visits UInt64", "")
	lines := []string{`old "GET /a?b HTTP/1.1"`, `daily "GET / HTTP/1.1"`, `new "GET /c?d HTTP/1.1"`}
	run := topologytest.Run(t, parsed(lines, &parse.Bolt{Format: []string{`$tenant "$request"`}}, db.perTenant()))
	contains(t, letters(t, run, 1), `"day", "visits" of`, "logs_daily have no field")
	db.want(t, "SELECT * FROM logs_old", "GET /a?b HTTP/1.1\t/a?b\tx")
	db.want(t, "SELECT request, uri, uri_verbatim FROM logs_new", "GET /c?d HTTP/1.1\t/c?d\t\\N")
}

func TestATenantsDroppedTableIsMadeAgain(t *testing.T) {
	t.Parallel()
	db := start(t)
	feeder, sink := topologytest.NewFeeder(fields(tenantFields)...), db.perTenant()
	sink.Batch.Size = 1
	run := topologytest.Start(t, pipe(feeder, sink), engine.Options{})
	feeder.Feed(1, "a")
	feeder.Feed(2, "b")
	db.Await(rowsByTable, "logs_a\t1\nlogs_b\t1")
	db.Exec("DROP TABLE logs_a SYNC")
	feeder.Feed(3, "a")
	feeder.End()
	finish(t, run)
	db.want(t, "SELECT * FROM logs_a", "3\ta")
}

func TestTableNamesWithBracesAreChecked(t *testing.T) {
	t.Parallel()
	db := start(t)
	for table, want := range map[string]string{
		"logs_{{ tenant }}_{{ id }}": "one field in braces",
		"{{ tenant }}.logs":          "not in its database",
		"logs_{{ lower(tenant) }}":   "with a transform",
		"logs_{{ tenant":             "one field in braces",
		"logs_{{}}":                  "one field in braces",
		"{{ tenant }}":               "add a prefix",
		"logs_{{ tenent }}":          `did you mean "tenant"`,
	} {
		contains(t, refused(t, db.creating(table, clickhouse.Design{}), tenantFields), "table: ", want)
	}
	contains(t, refused(t, db.sink("logs_{{ tenant }}"), tenantFields), "add create: true")
	contains(t, check(t, db.creating("default.logs_{{id}}", clickhouse.Design{})), "up to 100", "CREATE TABLE", "exactly once")
	db.want(t, "SELECT count() FROM system.tables WHERE database = 'default'", "0")
}

func TestOneTenantsStuckTableHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	db := start(t)
	db.Exec("CREATE TABLE logs_a (id UInt32, tenant String) ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 0")
	feeder, options := topologytest.NewFeeder(fields(tenantFields)...), engine.Options{State: t.TempDir()}
	for round := range 2 {
		sink := db.perTenant()
		sink.Batch.Size = 2
		run := topologytest.Start(t, pipe(feeder, sink), options)
		for id := range 20 {
			feeder.Feed(20*round+id, "a")
			feeder.Feed(20*round+id, "b")
		}
		db.Await(rowsByTable, fmt.Sprint("logs_b\t", 20*(round+1)))
		awaitLog(t, run, "delivery to logs_a failed")
		if round == 1 {
			db.Exec("ALTER TABLE logs_a MODIFY SETTING non_replicated_deduplication_window = 1000")
			db.Await(rowsByTable, "logs_a\t40\nlogs_b\t40")
		}
		if err := run.Stop(); err != nil {
			t.Fatal(err)
		}
		letters(t, run, 0)
	}
	db.want(t, "SELECT uniqExact(id) FROM logs_a", "40")
}
