package service_test

import (
	"bytes"
	"context"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/service"
)

const tunedConfig = `spouts: {logs: {type: file, paths: [access.log]}}
bolts: {parse: {type: parse, input: logs, format: combined}}
sinks:
  copy: {type: jsonl, input: parse, path: out.jsonl}
  warehouse: {type: clickhouse, input: parse, url: "${CLICKHOUSE_URL}", table: logs}
`

func TestTuneTouchesOnlyItsScratchTable(t *testing.T) {
	db := servertest.ClickHouse(t, devserver.ClickHouseOptions{})
	t.Setenv("CLICKHOUSE_URL", db.URL())
	const window = " SETTINGS non_replicated_deduplication_window = 1000"
	db.Exec("CREATE TABLE logs (time DateTime, status UInt16, remote_addr IPv6, `odd, (name` String DEFAULT ')', INDEX i status TYPE minmax) "+
		"ENGINE = ReplacingMergeTree PARTITION BY status ORDER BY (status, time) TTL time + INTERVAL 50 YEAR"+window,
		"CREATE TABLE counts (status UInt16) ENGINE = MergeTree ORDER BY status"+window,
		"CREATE MATERIALIZED VIEW counting TO counts AS SELECT status FROM logs")
	log := goodLine + strings.Replace(goodLine, " 200 ", " 404 ", 1)
	inFolder(t, "downspout.yaml", tunedConfig, "access.log", log, "junk.log", "junk\n")
	const quick = "tune --sizes 5000,100 --intervals 100ms,50ms --each 1ms --rate 1000 --wait 5m"
	expectUntouched := func(t *testing.T) {
		t.Helper()
		got := db.Query("SELECT groupArraySorted(9)(name), (SELECT count() FROM logs), (SELECT count() FROM counts) FROM system.tables WHERE database = 'default'")
		if entries, _ := os.ReadDir("."); got != "['counting','counts','logs']\t0\t0" || len(entries) != 3 {
			t.Errorf("the database has %s, and the folder %v", got, entries)
		}
	}

	t.Run("to its end", func(t *testing.T) {
		stdout, _ := downspout(t, 0, quick)
		expectContains(t, stdout, "Replaying 2 rows", "its materialized views", "ReplacingMergeTree", "█", "Size ", "Interval ")
		for _, line := range []string{` 100 +100 +[1-9]`, ` 5,000 +5,000 +[1-9]`, ` parts/s +merges `, `A row takes [1-9]`, `[1-9].* remote_addr IPv6`,
			`grows by [1-9]\S* [MG]B a day`, `merged takes the server [1-9]\S* µs`, `batch: \{size: (100|5000), interval: (50|100)ms\}`} {
			if !regexp.MustCompile(line).MatchString(stdout) {
				t.Errorf("want %s in:\n%s", line, stdout)
			}
		}
		expectUntouched(t)
	})
	t.Run("before the table is made", func(t *testing.T) {
		downspout(t, 0, quick+" --set sinks.warehouse.table=fresh --set sinks.warehouse.create=true --set spouts.logs.paths=missing.log access.log")
		expectUntouched(t)
	})
	t.Run("interrupted", func(t *testing.T) {
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		var output bytes.Buffer
		status := make(chan int, 1)
		go func() { status <- service.New().Execute(ctx, strings.Fields(quick+" --each 1h"), &output, &output) }()
		db.Await("SELECT uniq(partition) FROM system.parts WHERE table LIKE 'downspout_tune_%'", "2")
		if interrupt(); <-status != 1 || !strings.HasSuffix(output.String(), "downspout: interrupted\n") {
			t.Error(output.String())
		}
		expectUntouched(t)
	})
	t.Run("refused", func(t *testing.T) {
		for args, want := range map[string]string{
			"junk.log": "parse rejected one: the line does not fit combined", "missing.log": "missing.log",
			"--sink copy": "name a clickhouse sink", "--rate 0": "above zero", "--set sinks.warehouse.table=log": `did you mean "logs"`,
		} {
			_, stderr := downspout(t, 1, quick+" "+args)
			expectContains(t, stderr, want)
		}
		db.Exec("ALTER TABLE logs ADD COLUMN method UUID")
		_, stderr := downspout(t, 1, quick)
		expectContains(t, stderr, "the table refuses most of the sample", "method")
		expectUntouched(t)
	})
}
