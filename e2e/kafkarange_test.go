package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/servertest"
)

// listedBlock is a block of code inside a numbered list.
var listedBlock = regexp.MustCompile("(?ms)^   ```(?:sql|yaml)\n(.*?)^   ```")

// The steps come from the manual itself.
func TestLoadingARangeAgainLeavesTheTableAndItsRollupRight(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/guides/loading-again.md")
	must(t, err)
	steps := listedBlock.FindAllStringSubmatch(string(page), -1)
	if len(steps) != 3 {
		t.Fatalf("the recipe has %d blocks", len(steps))
	}

	// A line for each ten minutes of three days, which reaches Kafka twenty minutes later.
	broker := servertest.Kafka(t)
	topic := servertest.Topic(t, broker, 2, map[string]*string{"retention.ms": new("-1")})
	producer, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.DefaultProduceTopic(topic), kgo.UnknownTopicRetries(-1),
		kgo.MetadataMinAge(100*time.Millisecond), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	must(t, err)
	defer producer.Close()
	var records []*kgo.Record
	for i := range 3 * 144 {
		at := time.Date(2026, 3, 9, 0, 10*i, 0, 0, time.UTC)
		line := fmt.Sprintf(`192.0.2.1 - - [%s] "GET /%d HTTP/1.1" 200 5 "-" "curl"`, at.Format("02/Jan/2006:15:04:05 -0700"), i)
		records = append(records, &kgo.Record{Value: []byte(line), Timestamp: at.Add(20 * time.Minute)})
	}
	must(t, producer.ProduceSync(t.Context(), records...).FirstErr())

	// The first load makes the table. The mistake then gave 10 March the status 999, in the table and in the rollup.
	db := newWarehouse(t)
	live := shipped(t, "kafka-to-clickhouse.yaml", db, "KAFKA_BROKER="+broker, "KAFKA_TOPIC="+topic, "DOWNSPOUT_NAME="+topic)
	finish(t, start(t, live, "--drain"))
	const perMinute = "SELECT toStartOfMinute(time) AS minute, status, count() AS requests FROM access_logs GROUP BY minute, status"
	db.Exec("ALTER TABLE access_logs DELETE WHERE toDate(time, 'UTC') = '2026-03-10' AND toMinute(time) = 0 SETTINGS mutations_sync = 2",
		"INSERT INTO access_logs (time, status) SELECT toDateTime('2026-03-10', 'UTC') + 3600 * number, 999 FROM numbers(24)",
		"CREATE TABLE requests_per_minute (minute DateTime, status UInt16, requests UInt64) ENGINE = SummingMergeTree "+
			"ORDER BY (minute, status) SETTINGS non_replicated_deduplication_window = 10000",
		"INSERT INTO requests_per_minute "+perMinute,
		"CREATE MATERIALIZED VIEW summing TO requests_per_minute AS "+perMinute)

	runSQL := func(script string) {
		for statement := range strings.SplitSeq(strings.TrimSuffix(strings.TrimSpace(script), ";"), ";") {
			db.Exec(statement)
		}
	}
	runSQL(steps[0][1])
	// The broker is shared, so the topic and the group need names of their own.
	config := strings.NewReplacer("[access-logs]", "["+topic+"]", "group: reload", "group: "+topic).Replace(steps[1][1])
	reload := &rig.Service{Binary: binary, Dir: t.TempDir(), Env: []string{"KAFKA_BROKER=" + broker, "CLICKHOUSE_URL=" + db.url()}}
	reload.Config = filepath.Join(reload.Dir, "reload.yaml")
	must(t, os.WriteFile(reload.Config, []byte(config), 0o600))
	run, err := reload.Exec("run", "-c", reload.Config)
	must(t, err)
	t.Cleanup(run.Kill)
	finish(t, run)
	if got := db.Query("SELECT count() FROM access_logs_reload"); got != "156" {
		t.Errorf("26 hours gave %s rows", got)
	}

	for _, try := range []string{"try-1", "try-2"} {
		runSQL(strings.ReplaceAll(steps[2][1], "try-1", try))
		for _, query := range []string{
			"SELECT status, count(), uniqExact(uri) FROM access_logs GROUP BY status",
			"SELECT status, sum(requests), uniqExact(minute) FROM requests_per_minute GROUP BY status",
		} {
			if got := db.Query(query); got != "200\t432\t432" {
				t.Errorf("after %s, %s gives %q", try, query, got)
			}
		}
	}
}
