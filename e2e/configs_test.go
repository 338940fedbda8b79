package e2e

import (
	"compress/gzip"
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/internal/dev/workload"
)

var awkwardLines = []string{
	`192.0.2.1 - - [10/Mar/2026:08:00:00 +0000] "\x16\x03\x01" 400 0 "-" "-"`,
	`192.0.2.1 - - [10/Mar/2026:08:00:00 +0000] "\x16\x03\x01" 400 0 "-" "-"`,
	`2001:db8::7 - test user [25/Oct/2026:02:30:00 +0200] "GET /a b?q=\x22x\x22 HTTP/1.1" 304 - "" "say \"hi\" \\ caf\xC3\xA9"`,
	`192.0.2.2 - a@example.test [25/Oct/2026:02:30:00 +0100] "POST /?a=1?b HTTP/2.0" 201 5000000000 "http://\xe4\xe5/" "curl/8.5"`,
	`192.0.2.3 - - [31/Dec/2026:23:59:59 -0800] "HEAD / HTTP/1.0" 200 1 "-" "Mozilla/5.0 (cut sho`,
}

func TestShippedConfigs(t *testing.T) {
	t.Parallel()
	lines := slices.Clone(awkwardLines)
	for line := range workload.New(1).Lines(workload.Combined, 0, 3000) {
		lines = append(lines, string(line))
	}
	testShippedConfigs(t, lines)
}

func testShippedConfigs(t *testing.T, lines []string) {
	t.Run("redis", func(t *testing.T) {
		db, redis := newWarehouse(t), servertest.Redis(t)
		run, channel := subscribe(t, db, redis.Addr), rig.Channel(redis.Addr)
		must(t, channel.Publish(t.Context(), messages(lines...)))
		db.awaitRows(t, run, "access_logs", len(lines))
		must(t, run.Stop(t.Context()))
		db.expectLines(t, lines)
	})

	t.Run("kafka", func(t *testing.T) {
		db, topic := newWarehouse(t), newTopic(t, 3)
		must(t, topic.Publish(t.Context(), messages(lines...)))
		// The broker is shared, so the group needs a name of its own.
		service := shipped(t, "kafka-to-clickhouse.yaml", db, "KAFKA_BROKER="+topic.Broker, "KAFKA_TOPIC="+topic.Name, "DOWNSPOUT_NAME=e2e-"+strings.ToLower(rand.Text()))
		command(t, service, "check")
		finish(t, start(t, service, "--drain"))
		db.expectLines(t, lines)
	})

	t.Run("files", func(t *testing.T) {
		db, log := newWarehouse(t), rig.File{Path: filepath.Join(t.TempDir(), "access.log")}
		service, third := shipped(t, "files-to-clickhouse.yaml", db, "LOG_FILES="+log.Path+"*"), len(lines)/3
		must(t, log.Publish(t.Context(), messages(lines[:third]...)))
		command(t, service, "check")
		finish(t, start(t, service))

		must(t, log.Publish(t.Context(), messages(lines[third:2*third]...)))
		compress(t, log.Path, log.Path+".1.gz")
		must(t, log.Publish(t.Context(), messages(lines[2*third:]...)))
		finish(t, start(t, service))
		finish(t, start(t, service))
		db.expectLines(t, lines)
		if !strings.Contains(service.Log(), "skipping a file that was read before") {
			t.Errorf("the log does not say what was skipped:\n%s", service.Log())
		}
	})
}

// subscribe runs the shipped Pub/Sub config, and returns once it is listening.
func subscribe(t *testing.T, db warehouse, redis string) *rig.Process {
	service := shipped(t, "redis-to-clickhouse.yaml", db, "REDIS_URL=redis://"+redis)
	command(t, service, "check")
	run := start(t, service)
	await(t, run, func() error { return rig.Channel(redis).Subscribed(t.Context()) })
	return run
}

func compress(t *testing.T, from, to string) {
	plain, err := os.Open(from)
	must(t, err)
	defer plain.Close()
	packed, err := os.Create(to)
	must(t, err)
	defer packed.Close()
	packer := gzip.NewWriter(packed)
	_, err = io.Copy(packer, plain)
	must(t, err)
	must(t, packer.Close())
	must(t, os.Remove(from))
}

func readLines(t *testing.T, path string) []string {
	text, err := os.ReadFile(path)
	must(t, err)
	return strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
}
