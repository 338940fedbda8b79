package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/servertest"
)

var sampleWriter = flag.String("sample-writer", "", "a release's binary, with which to write testdata/upgrade/state-new")

// An upgrade is the pipeline of testdata/upgrade, on servers of its own.
type upgrade struct {
	t       *testing.T
	db      warehouse
	redis   *redis.Client
	service *rig.Service
}

func newUpgrade(t *testing.T, binary, interval string) upgrade {
	const engine = " ENGINE = MergeTree ORDER BY tuple() SETTINGS non_replicated_deduplication_window = 100"
	db := newWarehouse(t, "CREATE TABLE logs (id UInt32, status UInt16)"+engine, "CREATE TABLE pairs (id UInt32, action String)"+engine,
		"CREATE TABLE hours (status UInt16, requests UInt32, ids UInt32)"+engine)
	server := servertest.Redis(t)
	client := redis.NewClient(&redis.Options{Addr: server.Addr})
	t.Cleanup(func() { _ = client.Close() })
	config, err := filepath.Abs("testdata/upgrade/downspout.yaml")
	must(t, err)
	env := []string{"REDIS_URL=redis://" + server.Addr, "CLICKHOUSE_URL=" + db.url(), "INTERVAL=" + interval}
	return upgrade{t, db, client, &rig.Service{Binary: binary, Dir: t.TempDir(), Config: config, Env: env}}
}

func (u upgrade) state() string { return filepath.Join(u.service.Dir, "state") }

func (u upgrade) start() *rig.Process {
	run := start(u.t, u.service, rig.Set("state="+u.state())...)
	await(u.t, run, func() error {
		counts, err := u.redis.PubSubNumSub(u.t.Context(), "requests", "events").Result()
		if err == nil && min(counts["requests"], counts["events"]) == 0 {
			return fmt.Errorf("the subscribers are %v", counts)
		}
		return err
	})
	return run
}

// publish sends a message for each id from up to to. Ids from 100 are of the next day.
func (u upgrade) publish(channel string, from, to int) {
	for id := from; id < to; id++ {
		at := fmt.Sprintf("2026-03-%dT08:00:%02dZ", 10+id/100, id%100)
		message := fmt.Sprintf(`{"time":%q,"id":%d,"status":%d,"action":"a%[2]d"}`, at, id, 200+id%2)
		must(u.t, u.redis.Publish(u.t.Context(), channel, message).Err())
	}
}

// writeSample leaves a state as two crashes do: with open batches, a join, a window, dead letters and a spool backlog.
func writeSample(t *testing.T) {
	u := newUpgrade(t, *sampleWriter, "1h")
	crash := func(run *rig.Process) {
		must(t, u.redis.Publish(t.Context(), "requests", "junk").Err())
		time.Sleep(10 * time.Second)
		run.Kill()
	}
	run := u.start()
	u.publish("requests", 0, 20)
	u.publish("events", 0, 10)
	crash(run)
	u.db.Kill()
	run = u.start()
	u.publish("requests", 20, 30)
	crash(run)
	must(t, os.CopyFS("testdata/upgrade/state-new", os.DirFS(u.state())))
}

func TestTheStateOfEveryReleaseIsTakenUpWhole(t *testing.T) {
	t.Parallel()
	if *sampleWriter != "" {
		writeSample(t)
		return
	}
	samples, _ := filepath.Glob("testdata/upgrade/state-v*")
	if len(samples) == 0 {
		t.Fatal("there are no samples")
	}
	for _, sample := range samples {
		u := newUpgrade(t, binary, "100ms")
		must(t, os.CopyFS(u.state(), os.DirFS(sample)))
		run := u.start()
		u.publish("events", 10, 30)
		u.db.awaitRows(t, run, "pairs", 30)
		u.publish("requests", 100, 101)
		u.db.awaitRows(t, run, "hours", 2)
		must(t, run.Stop(t.Context()))

		for query, want := range map[string]string{
			"SELECT count(), uniqExact(id), sum(status) FROM logs":                     "31\t31\t6215",
			"SELECT count(), uniqExactIf(id, action = 'a' || toString(id)) FROM pairs": "30\t30",
			"SELECT status, requests, ids FROM hours ORDER BY status":                  "200\t15\t210\n201\t15\t225",
		} {
			if got := u.db.Query(query); got != want {
				t.Errorf("%s: %s gives %q, want %q", sample, query, got, want)
			}
		}
		if letters := command(t, u.service, "dlq list --set state="+u.state()); strings.Count(letters, `"raw":"junk"`) != 2 {
			t.Errorf("%s: the dead letters are\n%s", sample, letters)
		}
	}
}
