package clickhouse_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/sinks/clickhouse"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

func TestOneBadValueIsOneDeadLetter(t *testing.T) {
	t.Parallel()
	db := start(t)
	db.table("logs", "id UInt32, status UInt16", "")
	rows := numbered(1000, func(int) any { return "200" }, func(int) any { return `{"status":"200"}` })
	rows[500] = []any{500, "oops", `{"status":"oops"}`}
	run := load(t, db.sink("logs"), "id int, status string, _raw string", rows...)
	db.want(t, "SELECT count(), sum(status) FROM logs", "999\t199800")
	contains(t, letters(t, run, 1), `column "status"`, "oops")
	contains(t, run.DeadLetters()[0].Raw, `{"status":"oops"}`)
}

func TestCreateMakesATableThatARestartAccepts(t *testing.T) {
	overBoth(t, func(t *testing.T, db database) {
		const list = "time time, remote_addr ip, method string, path string, status int, bytes int, request_time float, upstream_status []int, " +
			"ok bool, seen time, body json, extra json, noise string, _topic string, _offset int"
		for range 2 {
			sink := db.sink("default.`new.logs`")
			sink.Create, sink.Omit, sink.Columns = true, []string{"noise"}, []clickhouse.Column{{Name: "topic", From: "_topic"}}
			letters(t, load(t, sink, list, []any{"2026-03-10T08:00:00.123Z", "192.0.2.1", "GET", "/", 200, nil, nil, []any{nil, 200},
				true, nil, `{"a":[1]}`, `{"k":"v","n":1}`, "x", "logs", 7}), 0)
		}
		row := "2026-03-10 08:00:00.123\t::ffff:192.0.2.1\tGET\t/\t200\t0\t\\N\t[NULL,200]\ttrue\t\\N\t{\"a\":[1]}\t{'k':'v','n':'1'}\tlogs"
		db.want(t, "SELECT * FROM `new.logs`", row+"\n"+row)
		contains(t, db.Query("SELECT create_table_query FROM system.tables WHERE name = 'new.logs'"),
			"`method` LowCardinality(String)", "`status` UInt16", "CODEC(Delta(8), ZSTD(3))", "MergeTree ORDER BY time", "deduplication_window = 10000")

		sink := db.sink("timeless")
		sink.Create = true
		load(t, sink, "n int", []any{1})
		db.want(t, "SELECT * FROM timeless", "1")
	})
}

func TestDryRunAndCheckCreateNothing(t *testing.T) {
	t.Parallel()
	db := start(t)
	sink := db.sink("logs")
	sink.Create = true
	finish(t, topologytest.Start(t, pipe(topologytest.Rows(fields("id int")), sink), engine.Options{DryRun: true}))
	contains(t, check(t, sink), "is missing, and would be made by CREATE TABLE", "exactly once")
	db.want(t, "SELECT count() FROM system.tables WHERE name = 'logs'", "0")

	db.table("logs", "id UInt8, more UInt8 DEFAULT 1", "PARTITION BY id")
	db.counted("")
	contains(t, check(t, sink), "fills 1 of its 2 columns", "at most 49 inserts", "default.counts remembers its last 1000")
	db.want(t, "SELECT count() FROM counts", "0")
	sink.Delivery = clickhouse.AtLeastOnce
	contains(t, check(t, sink), "at least once")
}

// check returns what the check command says of a sink whose input has an id.
func check(t *testing.T, sink *clickhouse.Sink) string {
	t.Helper()
	if err := option.Complete(sink); err != nil {
		t.Fatal(err)
	}
	lines, err := sink.Check(t.Context(), &topology.Task{Input: tuple.MustSchema(fields("id int")...), Log: slog.Default()})
	if err != nil {
		return err.Error()
	}
	return strings.Join(lines, "\n")
}

func TestNeedsAsksForTheColumnsOrOfflineForEverything(t *testing.T) {
	t.Parallel()
	db := start(t)
	db.table("logs", "ts DateTime, status UInt16, ip IPv6, skip String, twice UInt32 MATERIALIZED status * 2", "")
	sink := db.sink("logs")
	sink.Columns, sink.Omit = []clickhouse.Column{{Name: "ts", From: "time"}}, []string{"skip"}
	if err := option.Complete(sink); err != nil {
		t.Fatal(err)
	}
	demand, err := sink.Needs(t.Context(), topology.Inquiry{})
	if err != nil || demand.Rest || !tuple.MustSchema(demand.Fields...).Equal(tuple.MustSchema(fields("time time, status uint, ip ip")...)) {
		t.Errorf("online: %v, %v", demand, err)
	}
	db.Kill()
	if _, err := sink.Needs(t.Context(), topology.Inquiry{}); !topology.IsTemporary(err) {
		t.Errorf("with the server down: %v", err)
	}
	if demand, err := sink.Needs(t.Context(), topology.Inquiry{Offline: true}); err != nil || !demand.Rest {
		t.Errorf("offline: %v, %v", demand, err)
	}
}

func TestComputedColumnsOddNamesAndTheRest(t *testing.T) {
	overBoth(t, func(t *testing.T, db database) {
		const odd = "größe (`x`); DROP 'it' \\ ? $1 {a:b}"
		db.Exec("CREATE TABLE `my (odd) tåble` (`größe (\\`x\\`); DROP 'it' \\\\ ? $1 {a:b}` UInt8 DEFAULT 3, ts DateTime('UTC'), secret String EPHEMERAL, " +
			"size UInt8 DEFAULT length(secret), hour UInt8 MATERIALIZED toHour(ts), late UInt8 ALIAS hour + 1, unused String, attrs Map(String, String)) " +
			"ENGINE = MergeTree ORDER BY ts" + deduplicating)
		sink := db.sink("my (odd) tåble")
		sink.Columns, sink.Omit, sink.Rest = []clickhouse.Column{{Name: "ts", From: "time"}}, []string{"unused"}, "attrs"
		sink.Settings = []clickhouse.Setting{{Name: "log_comment", Value: "it's & more"}}
		run := load(t, sink, odd+" int, time time, secret string, status int, extra json, _raw string",
			[]any{1, "2026-03-10 08:00:00", "abcd", 200, `{"k":"v"}`, "first"},
			[]any{nil, "2026-03-10 09:00:00", "", nil, nil, "second"},
			[]any{300, "2026-03-10 09:00:00", "", nil, nil, "third"})
		db.want(t, "SELECT *, hour, late FROM `my (odd) tåble` ORDER BY ts",
			"1\t2026-03-10 08:00:00\t4\t\t{'status':'200','k':'v'}\t8\t9\n3\t2026-03-10 09:00:00\t0\t\t{}\t9\t10")
		letters(t, run, 1)
		contains(t, run.DeadLetters()[0].Raw, "third")
	})
}

func TestMisfitsAreRefusedAtStart(t *testing.T) {
	t.Parallel()
	db := start(t)
	db.table("logs", "status UInt16, twice UInt32 MATERIALIZED status * 2", "")
	db.table("stamped", "ts DateTime", "")
	db.table("misspelt", "statsu UInt16", "")
	db.table("retyped", "status IPv4", "")
	db.table("exotic", "status AggregateFunction(uniq, UInt8)", "")
	db.table("arrival", "status UInt16, at DateTime DEFAULT now(), day Date MATERIALIZED toDate(at)", "PARTITION BY day")
	db.table("daily", "status UInt16, day Date DEFAULT today()", "PARTITION BY day")
	for table, selected := range map[string]string{
		"clocked": "status, toDate(now(), 'UTC') AS day", "defaulted": "status", "passed": "toDate(at) AS day, status",
	} {
		db.table(table, "status UInt16, at DateTime DEFAULT now()", "")
		db.Exec("CREATE MATERIALIZED VIEW " + table + "_view TO daily AS SELECT " + selected + " FROM " + table)
	}
	db.table("viewed", "status UInt16", "")
	db.table("chained", "status UInt16", "")
	db.table("inner", "status UInt16", "")
	db.Exec("CREATE TABLE plain (status UInt16) ENGINE = MergeTree ORDER BY status",
		"CREATE TABLE small (status UInt16) ENGINE = MergeTree PARTITION BY status ORDER BY status SETTINGS non_replicated_deduplication_window = 20",
		"CREATE TABLE memory (status UInt16) ENGINE = Memory",
		"CREATE MATERIALIZED VIEW first TO viewed AS SELECT status FROM chained",
		"CREATE MATERIALIZED VIEW second TO plain AS SELECT status FROM viewed",
		"CREATE MATERIALIZED VIEW third ENGINE = MergeTree ORDER BY status AS SELECT status FROM `inner`")
	type sink = clickhouse.Sink
	for _, c := range []struct {
		sink sink
		want string
	}{
		{sink{Table: "log"}, `table: table log does not exist|did you mean "logs"`},
		{sink{Table: "stamped"}, `column "ts"|columns: [{name: "ts", from: "time"}]|omit: ["ts"]`},
		{sink{Table: "misspelt"}, `{name: "statsu", from: "status"}`},
		{sink{Table: "retyped"}, `is IPv4, which field "status" (int) can never fit`},
		{sink{Table: "exotic"}, `not supported|omit: ["status"]`},
		{sink{Table: "arrival"}, `partitioned by column "at"|_received_at`},
		{sink{Table: "clocked"}, `daily is partitioned by column "day", which is toDate(now(), 'UTC')`},
		{sink{Table: "defaulted"}, `daily is partitioned by column "day", which is today()`},
		{sink{Table: "passed"}, `daily is partitioned by column "day", which is now()`},
		{sink{Table: "plain"}, "ALTER TABLE `default`.`plain` MODIFY SETTING non_replicated_deduplication_window = 10000|at_least_once"},
		{sink{Table: "small"}, "remembers 20 inserted blocks"},
		{sink{Table: "memory"}, "engine Memory"},
		{sink{Table: "chained"}, "a materialized view fills|ALTER TABLE `default`.`plain`"},
		{sink{Table: "inner"}, "ALTER TABLE `default`.`.inner"},
		{sink{Table: "logs", Omit: []string{"status"}}, "no column of default.logs has a field"},
		{sink{Table: "logs", Omit: []string{"statu"}}, `omit: |did you mean "status"`},
		{sink{Table: "logs", Rest: "status"}, "rest: |Map, JSON or String"},
		{sink{Table: "logs", Columns: []clickhouse.Column{{Name: "twice", From: "status"}}}, "columns.0.name|MATERIALIZED"},
		{sink{Table: "logs", Columns: []clickhouse.Column{{Name: "status", From: "tme"}}}, `columns.0.from|did you mean "time"`},
		{sink{Table: "logs", Settings: []clickhouse.Setting{{Name: "async_insert", Value: "1"}}}, "settings.0.name|set by the sink"},
		{sink{Table: "logs", Settings: []clickhouse.Setting{{Name: "insert_quorom", Value: "1"}}}, "settings: |insert_quorom"},
	} {
		c.sink.URL = db.sink("").URL
		contains(t, refused(t, &c.sink, "time time, status int"), strings.Split(c.want, "|")...)
	}

	// The advice works.
	advice := refused(t, db.sink("inner"), "status int")
	db.Exec(advice[strings.Index(advice, "ALTER"):strings.LastIndex(advice, ", or accept")])
	load(t, db.sink("inner"), "status int", []any{200})
	db.want(t, "SELECT * FROM third", "200")
	careless := db.sink("memory")
	careless.Delivery = clickhouse.AtLeastOnce
	load(t, careless, "status int", []any{200})
	db.want(t, "SELECT * FROM memory", "200")
}
