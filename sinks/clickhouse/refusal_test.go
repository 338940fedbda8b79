package clickhouse_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/sinks/clickhouse"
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

func TestARowThatAViewRefusesIsStoredNowhereUntilItIsReplayed(t *testing.T) {
	overBoth(t, func(t *testing.T, db database) {
		delivery := map[string]string{"clickhouse": clickhouse.ExactlyOnce, "http": clickhouse.AtLeastOnce}[db.scheme]
		db.table("logs", "id UInt32", "")
		db.counted("WHERE NOT throwIf(id % 100 = 13)")
		db.table("copies", "id UInt32, CONSTRAINT c CHECK id != 150", "")
		db.Exec("CREATE MATERIALIZED VIEW copier TO copies AS WITH 0 AS nothing SELECT l.id + nothing AS id FROM logs AS l")
		sink, options := db.sink("logs"), engine.Options{State: t.TempDir()}
		sink.Batch, sink.Delivery = batching.Limits{Size: 100, Interval: -1}, delivery
		run := topologytest.Start(t, pipe(topologytest.Rows(fields("id int"), numbered(300)...), sink), options)
		finish(t, run)
		contains(t, letters(t, run, 4), "view default.counter", "view default.copier", "constraint c")
		db.want(t, totals, thrice(296))
		db.want(t, "SELECT count() FROM copies", "296")

		db.Exec("ALTER TABLE counter MODIFY QUERY SELECT count() AS n FROM logs", "ALTER TABLE copies DROP CONSTRAINT c")
		run = replay(t, options, sink, "id int")
		db.Await(totals, thrice(300))
		db.Await("SELECT count() FROM copies", "300")
		if err := run.Stop(); err != nil {
			t.Fatal(err)
		}
	})
}

func TestAViewThatIsMadeJustBeforeItRefusesARowPausesDelivery(t *testing.T) {
	t.Parallel()
	db := start(t)
	db.table("logs", "id UInt32", "")
	db.table("counts", "n UInt64", "")
	db.Exec("CREATE MATERIALIZED VIEW counter TO counts AS SELECT count() AS n FROM logs")
	feeder, run := flowing(t, db, db.sink("logs"), engine.Options{}, "id int")
	db.Exec("ALTER TABLE counter MODIFY QUERY SELECT count() AS n FROM logs WHERE NOT throwIf(id = 1)")
	feeder.Feed(1)
	// On a slow machine the sink reads the view again in time, and then the row is an ordinary dead letter.
	servertest.Eventually(t, func() error {
		if !strings.Contains(run.Logs(), "has stored already") && len(run.DeadLetters()) == 0 {
			return errors.New("the row was not refused")
		}
		return nil
	})
	db.Exec("ALTER TABLE counter MODIFY QUERY SELECT count() AS n FROM logs")
	feeder.End()
	finish(t, run)
	db.want(t, totals, thrice(2-len(run.DeadLetters())))
}

func TestOnlyViewsThatCouldRefuseARowAreTriedFirst(t *testing.T) {
	t.Parallel()
	db := start(t)
	db.table("logs", "id UInt32, time DateTime DEFAULT 0, text String DEFAULT '', price Decimal(9, 2) DEFAULT 0", "")
	cases := []struct {
		target, query string
		tried         bool
	}{
		{"m DateTime('UTC'), n SimpleAggregateFunction(sum, UInt64), u AggregateFunction(uniq, String)",
			"toStartOfMinute(time) AS m, countIf(id >= 500) AS n, uniqState(text) AS u FROM logs GROUP BY m", false},
		{"d Date, text LowCardinality(String), id UInt64", "toDate(time) AS d, text, id FROM logs WHERE text != ''", false},
		{"d Date", "toDate(text) AS d FROM logs", true},
		{"text UInt8", "text FROM logs", true},
		{"n UInt32", "7 % id AS n FROM logs", true},
		{"n Decimal(9, 2)", "price / id AS n FROM logs", true},
		{"id UInt32, CONSTRAINT c CHECK id > 0", "id FROM logs", true},
		{"text String, n UInt8 MATERIALIZED toUInt8(text)", "text FROM logs", true},
	}
	for i, c := range cases {
		db.table(fmt.Sprint("t", i), c.target, "")
		db.Exec(fmt.Sprintf("CREATE MATERIALIZED VIEW v%d TO t%[1]d AS SELECT %s", i, c.query))
	}
	report := check(t, db.sink("logs"))
	for i, c := range cases {
		if strings.Contains(report, fmt.Sprintf("v%d could refuse", i)) != c.tried {
			t.Errorf("%s: tried should be %t: %s", c.query, c.tried, report)
		}
	}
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

func TestTheDeadLettersOfALargeBatchAreMadeAFewAtATime(t *testing.T) {
	t.Parallel()
	db := start(t)
	db.table("logs", "id UInt32, CONSTRAINT few CHECK id % 1000 = 0", "")
	sink := db.sink("logs")
	sink.Batch = whole
	run := load(t, sink, "id int", numbered(30_000)...)
	letters(t, run, 29_970)
	db.want(t, "SELECT count(), uniqExact(id) FROM logs", "30\t30")
	// The server counts a failed insert for each refusal, and one refusal's letters are saved before the next.
	db.want(t, "SELECT value >= 7 FROM system.errors WHERE name = 'VIOLATED_CONSTRAINT'", "1")
}

func TestTrialsLeaveOutColumnsThatTheyDoNotNeed(t *testing.T) { overBoth(t, trialsLeaveOutColumns) }

func trialsLeaveOutColumns(t *testing.T, db database) {
	db.table("logs", "id UInt32, time DateTime('UTC'), text String, ip IPv4 MATERIALIZED toIPv4(text), "+
		"odd UInt8 ALIAS toUInt8(text), CONSTRAINT c CHECK id != 5", "PARTITION BY toDate(time)")
	db.table("counts", "n UInt64, odd UInt8 ALIAS intDiv(1, n - n)", "")
	db.Exec("CREATE MATERIALIZED VIEW counter TO counts AS SELECT count() AS n FROM logs WHERE NOT throwIf(id = 6)")
	rows := numbered(300, daily(30), func(int) any { return "10.0.0.1" })
	rows[7][2] = "nowhere"
	sink := db.sink("logs")
	sink.Batch = whole
	contains(t, letters(t, load(t, sink, "id int, time time, text string", rows...), 3), "constraint c", "materialized view", "column `ip`", "nowhere")
	db.want(t, totals, thrice(297))
}
