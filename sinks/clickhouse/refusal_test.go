package clickhouse_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topologytest"
)

func daily(days int) func(i int) any {
	return func(i int) any { return time.Date(2026, 1, 1+i%days, 8, 0, 0, 0, time.UTC) }
}

// whole makes one batch of all the input.
var whole = batching.Limits{Interval: -1}

func TestABatchOverManyPartitionsIsSplitByPartition(t *testing.T) {
	overBoth(t, func(t *testing.T, db database) {
		db.table("logs", "id UInt32, time DateTime('UTC'), day Date MATERIALIZED toDate(time)", "PARTITION BY (day, id >= 0)")
		db.counted("")
		sink := db.sink("logs")
		sink.Batch = whole
		load(t, sink, "id int, time time", numbered(6000, daily(150))...)
		// One part for each partition shows that none was spread over several inserts.
		db.want(t, "SELECT count(), uniqExact(id), uniqExact(_part), (SELECT sum(n) FROM counts) FROM logs", "6000\t6000\t150\t6000")
		db.want(t, "SELECT count() FROM system.parts WHERE table = 'logs' AND level = 0", "150")
	})
}

func TestAViewOverManyPartitionsGetsTheBatchWhole(t *testing.T) {
	t.Parallel()
	db := start(t)
	db.table("logs", "id UInt32, time DateTime('UTC')", "")
	db.table("days", "id UInt32, time DateTime('UTC')", "PARTITION BY toDate(time)")
	db.Exec("CREATE MATERIALIZED VIEW byday TO days AS SELECT * FROM logs")
	run := load(t, db.sink("logs"), "id int, time time", numbered(300, daily(30))...)
	db.want(t, "SELECT count(), (SELECT count() FROM days) FROM logs", "300\t300")
	contains(t, run.Logs(), "partitions of a view's target")
}

func TestRowsThatOnlyTheServerRefusesAreIsolated(t *testing.T) {
	overBoth(t, func(t *testing.T, db database) {
		const n = 4000
		rows := numbered(n, func(i int) any { return []string{"7", "oops"}[i%2] })
		for i, c := range []struct {
			more, clauses, reason string
			bad                   int
		}{
			{"CONSTRAINT `not it` CHECK id != 1234", "", "breaks constraint `not it`: id != 1234", 1},
			{"CONSTRAINT a CHECK id % 2 = 0, CONSTRAINT b CHECK id < 3000", "", "constraint b", 2500},
			{"CONSTRAINT known CHECK toUInt8OrNull(text) > 0", "", "constraint known", 2000},
			{"number UInt8 MATERIALIZED toUInt8(text)", "", "column `number`", 2000},
			{"share UInt8 DEFAULT intDiv(100, id % 1000)", "", "Division by zero", 4},
			{"INDEX i intDiv(1, id) TYPE minmax", "", "index i", 1},
			{"unused UInt8 DEFAULT 0", "PARTITION BY toUInt8(text)", "the key", 2000},
		} {
			name := fmt.Sprint("t", i)
			db.table(name, "id UInt32, text String, "+c.more, c.clauses)
			contains(t, letters(t, load(t, db.sink(name), "id int, text string", rows...), c.bad), c.reason)
			db.want(t, "SELECT count(), uniqExact(id) FROM "+name, fmt.Sprintf("%d\t%[1]d", n-c.bad))
		}

		db.table("nested", "up Nested(addr String, status UInt16), spare Nested(a UInt8, b UInt8), CONSTRAINT c CHECK length(up.addr) < 2", "")
		sink := db.sink("nested")
		sink.Omit = []string{"spare.b"}
		run := load(t, sink, "up.addr []string, up.status []int, spare.a []int",
			[]any{[]any{"a"}, []any{200}, []any{1}}, []any{[]any{"a"}, []any{}, []any{1}})
		contains(t, letters(t, run, 1), "arrays of up have one length")
		db.want(t, "SELECT count() FROM nested", "1")
	})
}

func TestARowThatAViewRefusesIsIsolatedUnderTheSameToken(t *testing.T) {
	overBoth(t, func(t *testing.T, db database) {
		db.table("logs", "id UInt32", "")
		db.counted("WHERE NOT throwIf(id % 100 = 13)")
		db.table("copies", "id UInt32, CONSTRAINT c CHECK id != 150", "")
		db.Exec("CREATE MATERIALIZED VIEW copier TO copies AS WITH 0 AS nothing SELECT l.id + nothing AS id FROM logs AS l")
		sink := db.sink("logs")
		sink.Batch = batching.Limits{Size: 100, Interval: -1}
		reasons := letters(t, load(t, sink, "id int", numbered(300)...), 4)
		contains(t, reasons, "view default.counter", "view default.copier", "constraint c")
		// The table took the first batch whole before its view failed. Later ones are tried first.
		if warnings := strings.Count(reasons, "may have the row already"); warnings != 1 {
			t.Errorf("%d dead letters warn of a replay: %s", warnings, reasons)
		}
		db.want(t, "SELECT count(), uniqExact(id), (SELECT sum(n) FROM counts), (SELECT count() FROM copies WHERE id != 13) FROM logs", "297\t297\t296\t296")
	})
}

func TestAFaultThatIsNoRowsWaitsForTheOperator(t *testing.T) {
	t.Parallel()
	db := start(t)
	db.table("logs", "id UInt32", "")
	db.table("names", "id UInt32", "")
	db.counted("WHERE id NOT IN (SELECT id FROM names)")
	feeder := topologytest.NewFeeder(fields("id int")...)
	run := topologytest.Start(t, pipe(feeder, quick(db.sink("logs"))), engine.Options{})
	feeder.Feed(1)
	db.Await("SELECT sum(n) FROM counts", "1")
	db.Exec("DROP TABLE names")
	feeder.Feed(2)
	awaitLog(t, run, "names")
	db.table("names", "id UInt32", "")
	feeder.End()
	finish(t, run)
	letters(t, run, 0)
	db.want(t, "SELECT count(), (SELECT sum(n) FROM counts) FROM logs", "2\t2")
}
