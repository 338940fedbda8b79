package clickhouse_test

import (
	"fmt"
	"testing"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/sinks/clickhouse"
	"github.com/downspout-go/downspout/topologytest"
)

func TestARenamedColumnKeepsItsValues(t *testing.T) {
	overBoth(t, func(t *testing.T, db database) {
		db.table("logs", "id UInt32, a String DEFAULT 'none', up Nested(b UInt8), last String", "")
		const list = "id int, a string, up.b []int, last string"
		proxied, proxy := db.proxied(t)
		options := engine.Options{State: t.TempDir()}
		feeder, run := flowing(t, db, proxied.sink("logs"), options, list, "a0", []any{0}, "x")
		// The column that takes the last one's place is not the same column.
		db.Exec("ALTER TABLE logs RENAME COLUMN a TO `odd (a)`, RENAME COLUMN up.b TO up.c", "ALTER TABLE logs DROP COLUMN last", "ALTER TABLE logs ADD COLUMN other String DEFAULT ''")
		feeder.Feed(1, "a1", []any{1}, "x")
		awaitMeter(t, run, "rows_delivered_total", 2)

		proxy.Close()
		retries := run.Meter("out", "delivery_retries_total")
		feeder.Feed(2, "a2", []any{2}, "x")
		awaitMeter(t, run, "delivery_retries_total", retries+1)
		run.Kill()
		db.Exec("ALTER TABLE logs RENAME COLUMN `odd (a)` TO z")

		sink := db.sink("logs")
		for _, list := range []string{list, list + ", z string"} {
			contains(t, refused(t, sink, list), "was renamed", `columns: [{name: "z", from: "a"}]`)
		}
		// The saved batch needs no help, even if the fields have been renamed too.
		renamed := topologytest.Rows(fields("id int, z string, up.c []int"))
		finish(t, topologytest.Start(t, pipe(renamed, sink), options))
		db.want(t, "SELECT * FROM logs ORDER BY id", "0\ta0\t[0]\t\n1\ta1\t[1]\t\n2\ta2\t[2]\t")
	})
}

func TestARenameThatTheUserMayNotSeePausesDelivery(t *testing.T) {
	t.Parallel()
	server := servertest.ClickHouse(t, devserver.ClickHouseOptions{Files: withUsers})
	db := database{server, "clickhouse", server.Addr}
	db.table("logs", "id UInt32, gone String, a String, spare UInt8 DEFAULT 7", "")
	sink := &clickhouse.Sink{URL: option.Secret("clickhouse://writer@" + db.Addr), Password: "p@ss/w#rd", Table: "logs"}
	options := engine.Options{State: t.TempDir()}
	feeder, run := flowing(t, db, sink, options, "id int, gone string, a string", "x", "a0")
	db.Exec("ALTER TABLE logs DROP COLUMN gone")
	feeder.Feed(1, "x", "a1")
	awaitMeter(t, run, "rows_delivered_total", 2)
	db.Exec("ALTER TABLE logs RENAME COLUMN a TO b")
	feeder.Feed(2, "x", "a2")
	awaitLog(t, run, "dropped or renamed")
	contains(t, run.Logs(), `values for column \"a\"`)
	run.Kill()

	feeder.End()
	sink.Columns, sink.Omit = []clickhouse.Column{{Name: "b", From: "a"}}, []string{"spare"}
	finish(t, topologytest.Start(t, pipe(feeder, sink), options))
	db.want(t, "SELECT * FROM logs ORDER BY id", "0\ta0\t7\n1\ta1\t7\n2\ta2\t7")
}

func TestARenameBetweenRunsThatTheUserMayNotSeeIsRefused(t *testing.T) {
	t.Parallel()
	server := servertest.ClickHouse(t, devserver.ClickHouseOptions{Files: withUsers})
	db := database{server, "clickhouse", server.Addr}
	db.table("logs", "id UInt32, a String DEFAULT 'none', spare UInt8 DEFAULT 7", "")
	options := engine.Options{State: t.TempDir()}
	run := func(fieldList string, columns ...clickhouse.Column) error {
		sink := &clickhouse.Sink{URL: option.Secret("clickhouse://writer@" + db.Addr), Password: "p@ss/w#rd", Table: "logs", Columns: columns}
		return topologytest.Start(t, pipe(topologytest.Rows(fields(fieldList)), sink), options).Wait()
	}
	accepted := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	accepted(run("id int, a string"))

	db.Exec("ALTER TABLE logs RENAME COLUMN a TO b")
	// JSON input has a field for every column, as the second list does. Neither refusal may wear off.
	for _, list := range []string{"id int, a string", "id int, b string"} {
		contains(t, fmt.Sprint(run(list)), `column "a"`, "dropped or renamed", `columns: [{name: "b", from: "a"}]`)
	}
	accepted(run("id int, a string", clickhouse.Column{Name: "b", From: "a"}))

	// A column that comes or goes by itself, or that takes the place of one that was not filled, raises no doubt.
	for _, change := range []string{"ADD COLUMN c String DEFAULT ''", "DROP COLUMN b", "RENAME COLUMN spare TO other"} {
		db.Exec("ALTER TABLE logs " + change)
		accepted(run("id int, b string"))
	}
}
