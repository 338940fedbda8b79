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
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
)

const totals = "SELECT count(), uniqExact(id), (SELECT sum(n) FROM counts) FROM logs"

func thrice(n int) string { return fmt.Sprintf("%d\t%[1]d\t%[1]d", n) }

func quick(sink *clickhouse.Sink) *clickhouse.Sink {
	sink.Batch.Interval = 10 * time.Millisecond
	return sink
}

// flowing starts a run into logs, and returns once its first row, with the id 0, has landed.
func flowing(t *testing.T, db database, sink *clickhouse.Sink, options engine.Options, fieldList string, first ...any) (*topologytest.Feeder, *topologytest.Running) {
	t.Helper()
	feeder := topologytest.NewFeeder(fields(fieldList)...)
	feeder.Feed(append([]any{0}, first...)...)
	run := topologytest.Start(t, pipe(feeder, quick(sink)), options)
	servertest.Eventually(t, func() error {
		if db.Query("SELECT count() FROM logs") != "1" || run.Meter("out", "rows_delivered_total") != 1 {
			return errors.New("the first row was not delivered")
		}
		return nil
	})
	return feeder, run
}

func TestBatchesOfExactlyTheirSizeAreOneInsertEach(t *testing.T) {
	t.Parallel()
	db := start(t)
	db.table("logs", "id UInt32", "")
	db.Exec("SYSTEM STOP MERGES")
	sink := db.sink("logs")
	sink.Batch = batching.Limits{Size: 100, Interval: -1}
	// Equal blocks must not be taken for repeats.
	rows := make([][]any, 1050)
	for i := range rows {
		rows[i] = []any{7}
	}
	load(t, sink, "id int", rows...)
	db.want(t, "SELECT rows, count() FROM system.parts WHERE table = 'logs' GROUP BY rows ORDER BY rows", "50\t1\n100\t10")
}

func TestALostReplyCountsOnceInTheTableAndItsView(t *testing.T) {
	overBoth(t, func(t *testing.T, db database) {
		const n = 70000
		for _, c := range []struct {
			delivery string
			nulls    bool // which take the way through INSERT SELECT
			want     string
		}{
			{clickhouse.ExactlyOnce, false, thrice(n)},
			{clickhouse.ExactlyOnce, true, thrice(n)},
			{clickhouse.AtLeastOnce, false, "140000\t70000\t140000"},
		} {
			db.Exec("DROP VIEW IF EXISTS counter", "DROP TABLE IF EXISTS counts", "DROP TABLE IF EXISTS logs")
			db.table("logs", "id UInt32, v UInt8 DEFAULT 1", "PARTITION BY id % 3")
			db.counted("")
			proxied, proxy := db.proxied(t)
			proxy.CutReply(100 << 10)
			sink := proxied.sink("logs")
			sink.Batch, sink.Delivery = whole, c.delivery
			run := load(t, sink, "id int, v int", numbered(n, func(i int) any {
				if c.nulls && i%2 == 0 {
					return nil
				}
				return 1
			})...)
			if proxy.Cuts() != 1 || run.Meter("out", "resends_outside_window_total") != 0 {
				t.Errorf("%d replies were lost, and the log is: %s", proxy.Cuts(), run.Logs())
			}
			db.want(t, totals+" WHERE v = 1", c.want)
		}
	})
}

func TestOutagesAreWaitedOut(t *testing.T) {
	overBoth(t, func(t *testing.T, db database) {
		db.table("logs", "id UInt32", "")
		db.counted("")
		proxied, proxy := db.proxied(t)
		sink := proxied.sink("logs")
		sink.Timeout = time.Second
		feeder, run := flowing(t, db, sink, engine.Options{}, "id int")
		for i, outage := range []struct{ begin, end func() }{
			{db.Kill, func() {
				if err := db.Start(t.Context()); err != nil {
					t.Fatal(err)
				}
			}},
			{db.Freeze, db.Thaw},
			{proxy.Silence, func() {}},
			{func() { db.Exec("ALTER TABLE logs MODIFY SETTING parts_to_throw_insert = 1") }, func() { db.Exec("ALTER TABLE logs RESET SETTING parts_to_throw_insert") }},
			{func() { db.Exec("RENAME TABLE counts TO away") }, func() { db.Exec("RENAME TABLE away TO counts") }},
		} {
			retries := run.Meter("out", "delivery_retries_total")
			outage.begin()
			feeder.Feed(i + 1)
			awaitMeter(t, run, "delivery_retries_total", retries+1)
			outage.end()
			awaitMeter(t, run, "rows_delivered_total", int64(i+2))
		}
		db.want(t, totals, thrice(6))
		contains(t, run.Logs(), "nothing was sent or received for 1s", "Too many parts")
	})
}

func awaitMeter(t *testing.T, run *topologytest.Running, name string, atLeast int64) {
	t.Helper()
	servertest.Eventually(t, func() error {
		if got := run.Meter("out", name); got < atLeast {
			return fmt.Errorf("%s is %d, want %d", name, got, atLeast)
		}
		return nil
	})
}

func TestAnInsertSlowerThanTheTimeoutLandsOnce(t *testing.T) {
	overBoth(t, func(t *testing.T, db database) {
		db.table("logs", "id UInt32", "")
		db.counted("WHERE NOT sleepEachRow(1)")
		sink := db.sink("logs")
		sink.Timeout = 600 * time.Millisecond
		run := load(t, sink, "id int", []any{1})
		db.want(t, totals, thrice(1))
		contains(t, run.Logs(), "nothing was sent or received")
	})
}

func TestStoppingInterruptsABlockedWrite(t *testing.T) {
	overBoth(t, func(t *testing.T, db database) {
		db.table("logs", "id UInt32, text String", "")
		db.counted("")
		proxied, proxy := db.proxied(t)
		sink := proxied.sink("logs")
		sink.Timeout = time.Hour
		options := engine.Options{State: t.TempDir(), Grace: 500 * time.Millisecond}
		feeder, run := flowing(t, db, sink, options, "id int, text string", "")
		proxy.SetDelay(100 * time.Millisecond) // The rest would take half a minute, which the sockets cannot buffer.
		feeder.Feed(1, strings.Repeat("x", 20<<20))
		db.Await("SELECT count() FROM system.processes WHERE query_id LIKE 'downspout-%'", "1")
		_ = run.Stop() // It may report the batch that it leaves for the next run.
		db.want(t, totals, thrice(1))

		proxy.Close()
		feeder.End()
		finish(t, topologytest.Start(t, pipe(feeder, db.sink("logs")), options))
		db.want(t, totals, thrice(2))
	})
}

func TestCrashesWithASmallWindowAndAChangingConfigCountOnce(t *testing.T) {
	t.Parallel()
	db := start(t)
	db.Exec("CREATE TABLE logs (id UInt32, time DateTime, v UInt8) ENGINE = MergeTree PARTITION BY toDate(time) ORDER BY id SETTINGS non_replicated_deduplication_window = 100")
	db.counted("")
	const n = 12000
	spout := topologytest.Rows(fields("id int, time time, v int"), numbered(n, daily(2), func(int) any { return 1 })...)
	options := engine.Options{State: t.TempDir()}
	for i := range 4 {
		sink := db.overHTTP().sink("logs")
		if sink.Batch.Size = 100; i%2 == 1 {
			sink = db.sink("logs")
			sink.Batch.Size, sink.Omit = 150, []string{"v"}
		}
		topo := topology.New("test")
		topo.Spout("in", spout)
		topo.Bolt("out", sink).From("in").Parallelism(1 + i/2)
		run := topologytest.Start(t, topo, options)
		if i == 3 {
			finish(t, run)
			if strings.Contains(run.Logs(), "stored twice") {
				t.Error("our own inserts were taken for those of other writers")
			}
			break
		}
		servertest.Eventually(t, func() error {
			if db.Query(fmt.Sprint("SELECT count() > ", (i+1)*n/5, " FROM logs")) != "1" {
				return errors.New("too few rows")
			}
			return nil
		})
		run.Kill()
	}
	db.want(t, totals, thrice(n))
}

func TestAResendThatOthersMayHavePushedOutIsCounted(t *testing.T) {
	t.Parallel()
	db := start(t)
	db.Exec("CREATE TABLE logs (id UInt32) ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 10")
	proxied, proxy := db.proxied(t)
	options := engine.Options{State: t.TempDir()}
	feeder, run := flowing(t, db, proxied.sink("logs"), options, "id int")
	proxy.Close()
	feeder.Feed(1)
	awaitMeter(t, run, "delivery_retries_total", 1)
	run.Kill()
	for i := range 6 {
		db.Exec(fmt.Sprint("INSERT INTO logs SELECT ", 100+i))
	}
	feeder.End()
	run = topologytest.Start(t, pipe(feeder, db.sink("logs")), options)
	finish(t, run)
	contains(t, run.Logs(), "may be stored twice", "blocks since, and remembers")
	if run.Meter("out", "resends_outside_window_total") == 0 {
		t.Error("the resend was not counted")
	}
}

func TestColumnsMayChangeWhileRunning(t *testing.T) {
	overBoth(t, func(t *testing.T, db database) {
		db.table("logs", "id UInt32, gone String, narrowed UInt32, texted UInt8, numbered String, filled UInt32 DEFAULT 9", "")
		feeder, run := flowing(t, db, db.sink("logs"), engine.Options{}, "id int, gone string, narrowed int, texted int, numbered string, filled int", "x", 1, 1, "1", 1)
		db.Exec("ALTER TABLE logs ADD COLUMN added UInt8 DEFAULT 4", "ALTER TABLE logs MODIFY COLUMN narrowed UInt8")
		feeder.Feed(1, "x", 300, 1, "1", 1)
		awaitLog(t, run, "is out of range for UInt8")
		db.Exec("ALTER TABLE logs DROP COLUMN gone", "ALTER TABLE logs MODIFY COLUMN texted String", "ALTER TABLE logs MODIFY COLUMN numbered UInt8")
		feeder.Feed(2, "x", 2, 2, "2", 2)
		feeder.Feed(3, "x", 3, 3, "oops", 3)
		db.Await("SELECT count() FROM logs", "2")
		db.Exec("ALTER TABLE logs MODIFY COLUMN narrowed UInt16", "ALTER TABLE logs MODIFY COLUMN filled UInt8 DEFAULT 9")
		feeder.Feed(4, "x", 4, 4, "4", nil)
		feeder.Feed(5, "x", 5, 5, "5", 300)
		db.Await("SELECT count() FROM logs", "3")
		feeder.Feed(6, "x", 600, 6, "6", 6)
		feeder.End()
		finish(t, run)
		db.want(t, "SELECT * FROM logs ORDER BY id", "0\t1\t1\t1\t1\t4\n2\t2\t2\t2\t2\t4\n4\t4\t4\t4\t9\t4\n6\t600\t6\t6\t6\t4")
		contains(t, letters(t, run, 3), `column "narrowed"`, `column "numbered"`, `column "filled"`)
		contains(t, run.Logs(), "no longer has column")
	})
}

func TestASavedBatchMeetsAChangedTable(t *testing.T) {
	t.Parallel()
	db := start(t)
	db.table("logs", "id UInt32, time DateTime('UTC'), gone UInt8, size UInt32", "")
	proxied, proxy := db.proxied(t)
	options := engine.Options{State: t.TempDir()}
	const now = "2026-03-10 08:00:00"
	sink := proxied.sink("logs")
	feeder, run := flowing(t, db, sink, options, "id int, time time, gone int, size int", now, 0, 0)
	proxy.Close()
	feeder.Feed(1, now, 1, 300)
	feeder.Feed(2, now, 1, 200)
	awaitMeter(t, run, "delivery_retries_total", 1)
	run.Kill()

	db.Exec("ALTER TABLE logs DROP COLUMN gone", "ALTER TABLE logs MODIFY COLUMN size UInt8", "ALTER TABLE logs RENAME COLUMN time TO ts")
	feeder.End()
	sink = db.sink("logs")
	sink.Columns = []clickhouse.Column{{Name: "ts", From: "time"}}
	run = topologytest.Start(t, pipe(feeder, sink), options)
	finish(t, run)
	db.want(t, "SELECT id, ts, size FROM logs ORDER BY id", "0\t"+now+"\t0\n2\t"+now+"\t200")
	contains(t, letters(t, run, 1), "300 is out of range for UInt8")
}

func TestALandedBatchIsRecognisedWhenItIsSentInAnotherForm(t *testing.T) {
	t.Parallel()
	db := start(t)
	db.table("logs", "id UInt32, v UInt8, w UInt8", "")
	db.counted("")
	const list = "id int, v int, w int"
	proxied, proxy := db.proxied(t)
	options, feeder, sink := engine.Options{State: t.TempDir()}, topologytest.NewFeeder(fields(list)...), proxied.sink("logs")
	sink.Batch = batching.Limits{Size: 2, Interval: -1}
	run := topologytest.Start(t, pipe(feeder, sink), options)
	feeder.Feed(0, 1, 1)
	awaitMeter(t, run, "undelivered_rows", 1)
	proxy.Close()
	feeder.Feed(1, nil, 1)
	awaitMeter(t, run, "delivery_retries_total", 1)
	run.Kill()
	deliverUnnoticed(t, options, db.sink("logs"), list)
	db.want(t, totals, thrice(2))

	// The null now takes the way through INSERT SELECT, and the protocol and the columns differ too.
	db.Exec("ALTER TABLE logs MODIFY COLUMN v DEFAULT 5", "ALTER TABLE logs DROP COLUMN w")
	feeder.End()
	finish(t, topologytest.Start(t, pipe(feeder, db.overHTTP().sink("logs")), options))
	db.want(t, totals, thrice(2))
}

func TestAReplayedRowIsCheckedAgainstTodaysTable(t *testing.T) {
	t.Parallel()
	db := start(t)
	db.table("logs", "id UInt32, size UInt32, CONSTRAINT small CHECK size < 100", "")
	options := engine.Options{State: t.TempDir()}
	spout := topologytest.Rows(fields("id int, size int"), []any{1, 200}, []any{2, 300})
	run := topologytest.Start(t, pipe(spout, db.sink("logs")), options)
	finish(t, run)
	letters(t, run, 2)

	db.Exec("ALTER TABLE logs DROP CONSTRAINT small", "ALTER TABLE logs MODIFY COLUMN size UInt8")
	run = replay(t, options, db.sink("logs"), "id int, size int")
	db.Await("SELECT * FROM logs", "1\t200")
	if err := run.Stop(); err != nil {
		t.Fatal(err)
	}
	contains(t, letters(t, run, 1), "300 is out of range for UInt8")
}

func TestAViewThatCannotDeduplicatePausesDelivery(t *testing.T) {
	t.Parallel()
	db := start(t)
	db.Exec("CREATE TABLE source (id UInt32) ENGINE = Null")
	db.table("logs", "id UInt32", "")
	db.Exec("CREATE MATERIALIZED VIEW keeper TO logs AS SELECT id FROM source")
	proxied, proxy := db.proxied(t)
	feeder, run := flowing(t, db, proxied.sink("source"), engine.Options{}, "id int")
	db.Exec("CREATE TABLE counts (n UInt64) ENGINE = MergeTree ORDER BY n", "CREATE MATERIALIZED VIEW counter TO counts AS SELECT count() AS n FROM logs")
	proxy.Drop() // Any fault makes it read the table again.
	feeder.Feed(1)
	awaitLog(t, run, "ALTER TABLE `default`.`counts`")
	db.Exec("ALTER TABLE counts MODIFY SETTING non_replicated_deduplication_window = 100")
	awaitLog(t, run, "a restart also settles it")
	db.Exec("ALTER TABLE counts MODIFY SETTING non_replicated_deduplication_window = 10000")
	feeder.End()
	finish(t, run)
	db.want(t, totals, "2\t2\t1")
}

func twoViews(db database) {
	db.table("logs", "id UInt32", "")
	db.counted("")
	db.Exec("CREATE MATERIALIZED VIEW twin TO counts AS SELECT count() AS n FROM logs")
}

func TestTwoViewsIntoOneTargetCountOnceEach(t *testing.T) {
	t.Parallel()
	db := start(t)
	twoViews(db)
	proxied, proxy := db.proxied(t)
	proxy.CutReply(30_000)
	sink := proxied.sink("logs")
	sink.Batch = whole
	load(t, sink, "id int", numbered(10_000)...)
	db.want(t, totals, "10000\t10000\t20000")
	if proxy.Cuts() != 1 {
		t.Error("no reply was lost")
	}
}
