//go:build compat

package clickhouse_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/sinks/clickhouse"
	"github.com/downspout-go/downspout/topologytest"
)

func TestCompatConstrainedProfilesAreExact(t *testing.T) {
	exactUnder(t, map[string]string{
		"cloud":    cloudProfile,
		"narrow":   "max_partitions_per_insert_block<5 max_insert_block_size<1000 min_insert_block_size_rows<1048576",
		"settled":  "async_insert=0! timeout_overflow_mode=break! input_format_native_allow_types_conversion=1!",
		"cached":   "use_query_cache=1",
		"hoarding": "use_query_cache=1!",
		"limited":  "limit=1 max_result_rows=100 result_overflow_mode=break max_rows_to_group_by=200 group_by_overflow_mode=any",
		"aged":     "compatibility=23.8",
	})
}

func TestCompatInsertsLeaveNoWarningAboutTheirSettings(t *testing.T) {
	t.Parallel()
	db := configured(t, "<logger><level>warning</level><console>1</console></logger>",
		"<profiles><default/></profiles><users><default><password/></default></users>")
	db.table("logs", "id UInt32", "")
	warned := func() bool {
		log, _ := os.ReadFile(filepath.Join(db.Dir, "server.log"))
		return strings.Contains(string(log), "Sanity check")
	}
	load(t, db.sink("logs"), "id int", []any{1})
	load(t, db.overHTTP().sink("logs"), "id int", []any{1})
	if warned() {
		t.Error("the server warns of a setting")
	}
	db.Exec("SELECT 1 SETTINGS max_insert_block_size = 1099511627776")
	servertest.Eventually(t, func() error {
		if !warned() {
			return errors.New("the log does not show such warnings")
		}
		return nil
	})
}

func TestCompatABatchPastTheMemoryLimitIsSplit(t *testing.T) {
	t.Parallel()
	server := withProfiles(t, map[string]string{"poor": "max_memory_usage=30000000"})
	const n = 4000
	for name, c := range map[string]struct {
		db          database
		more, views string
		text        int
	}{
		"large":    {server, "", "counted", 10_000},
		"expanded": {server.overHTTP(), ", copy String MATERIALIZED repeat(text, 100)", "counted", 100},
		"alone":    {server, ", copy String MATERIALIZED repeat(text, 100)", "", 100},
	} {
		db := c.db
		db.Exec("DROP VIEW IF EXISTS counter", "DROP TABLE IF EXISTS counts", "DROP TABLE IF EXISTS logs")
		db.table("logs", "id UInt32, text String"+c.more, "")
		if c.views != "" {
			db.counted("")
		}
		sink, text := db.as("poor").sink("logs"), strings.Repeat("x", c.text)
		sink.Batch = whole
		run := topologytest.Start(t, pipe(topologytest.Rows(fields("id int, text string"), numbered(n, func(int) any { return text })...), sink), engine.Options{})
		finish(t, run)
		letters(t, run, 0)
		contains(t, run.Logs(), "batches are split")
		db.want(t, "SELECT count(), uniqExact(id) FROM logs -- "+name+"\n", fmt.Sprintf("%d\t%[1]d", n))
		if c.views != "" {
			db.want(t, totals, thrice(n))
		}
	}
}

func TestCompatABatchIsNotSplitOnceAViewHasRunOutOfMemory(t *testing.T) {
	t.Parallel()
	db := withProfiles(t, map[string]string{"poor": "max_memory_usage=30000000"})
	db.table("logs", "id UInt32, text String", "PARTITION BY id % 5")
	db.counted("WHERE length(repeat(text, if(currentQueryID() LIKE 'downspout-%', 1000, 1))) > 0")
	const n = 2000
	sink := db.as("poor").sink("logs")
	sink.Batch = whole
	rows := numbered(n, func(int) any { return strings.Repeat("x", 100) })
	run := topologytest.Start(t, pipe(topologytest.Rows(fields("id int, text string"), rows...), sink), engine.Options{})
	awaitLog(t, run, "cannot be split since some of it may be stored already")
	db.Exec("ALTER TABLE counter MODIFY QUERY SELECT count() AS n FROM logs")
	finish(t, run)
	db.want(t, totals, thrice(n))
}

func TestCompatAProfileCannotAcknowledgeWhatIsNotStored(t *testing.T) {
	t.Parallel()
	server := withProfiles(t, map[string]string{
		"hasty":    "timeout_overflow_mode=break max_execution_time=1",
		"careless": "materialized_views_ignore_errors=1",
	})
	for _, db := range []database{server, server.overHTTP()} {
		for user, fault := range map[string][2]string{
			"hasty":    {"ALTER TABLE counter MODIFY QUERY SELECT count() AS n FROM logs WHERE NOT sleepEachRow(1.5)", "ALTER TABLE counter MODIFY QUERY SELECT count() AS n FROM logs"},
			"careless": {"ALTER TABLE counts MODIFY SETTING parts_to_throw_insert = 1", "ALTER TABLE counts RESET SETTING parts_to_throw_insert"},
		} {
			db.Exec("DROP VIEW IF EXISTS counter", "DROP TABLE IF EXISTS counts", "DROP TABLE IF EXISTS logs")
			db.table("logs", "id UInt32", "")
			db.counted("")
			feeder, run := flowing(t, db, db.as(user).sink("logs"), engine.Options{}, "id int")
			retries := run.Meter("out", "delivery_retries_total")
			db.Exec(fault[0])
			feeder.Feed(1)
			awaitMeter(t, run, "delivery_retries_total", retries+1)
			db.Exec(fault[1])
			feeder.End()
			finish(t, run)
			db.want(t, totals, thrice(2))
		}
	}
}

func TestCompatSavedBatchesGoToANewServerAtLeastOnce(t *testing.T) {
	t.Parallel()
	gone, successor := start(t), start(t)
	gone.table("logs", "id UInt32", "")
	successor.table("logs", "id UInt32", "")
	front, balancer := balanced(t, gone)
	options := engine.Options{State: t.TempDir()}
	feeder, run := flowing(t, gone, front.sink("logs"), options, "id int")
	gone.Kill()
	feeder.Feed(1)
	awaitMeter(t, run, "delivery_retries_total", 1)
	run.Kill()

	balancer.lead(successor)
	feeder.End()
	run = topologytest.Start(t, pipe(feeder, front.sink("logs")), options)
	awaitLog(t, run, "run with delivery: at_least_once")
	run.Kill()
	sink := front.sink("logs")
	sink.Delivery = clickhouse.AtLeastOnce
	finish(t, topologytest.Start(t, pipe(feeder, sink), options))
	successor.want(t, "SELECT count() FROM logs WHERE id = 1", "1")
}
