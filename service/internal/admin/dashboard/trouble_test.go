package dashboard_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/internal/disk"
	"github.com/downspout-go/downspout/service"
)

const (
	goodLine = `203.0.113.7 - - [02/Jan/2026:15:04:05 +0000] "GET / HTTP/1.1" 200 5 "-" "curl"`
	logTable = "CREATE TABLE logs (time DateTime, status UInt16) ENGINE = MergeTree ORDER BY time " +
		"SETTINGS non_replicated_deduplication_window = 1000"
)

// A site is a running service, with its dashboard open in a browser.
type site struct {
	browser
	path, config string
}

// openSite runs a config. Its state and its address are added here.
func openSite(t *testing.T, config string) *site {
	dir, addr := t.TempDir(), devserver.FreeAddr()
	s := &site{browser: startBrowser(t), path: filepath.Join(dir, "downspout.yaml")}
	s.config = fmt.Sprintf("name: site\nhttp: {listen: %q}\ngrace: 1s\n%s", addr, strings.ReplaceAll(config, "DIR", dir))
	s.edit("", "")
	ctx, cancel := context.WithCancel(context.Background())
	var group sync.WaitGroup
	group.Go(func() { service.New().Execute(ctx, []string{"run", "-c", s.path}, io.Discard, t.Output()) })
	t.Cleanup(func() {
		cancel()
		group.Wait()
	})
	s.open(addr)
	return s
}

// edit replaces some text in the config, and saves it.
func (s *site) edit(old, replacement string) {
	s.config = strings.Replace(s.config, old, replacement, 1)
	if err := disk.WriteFile(disk.OS, s.path, []byte(s.config)); err != nil {
		s.t.Fatal(err)
	}
}

// awaitTrouble waits until the page shows a trouble with its cause, since when it has lasted, and what to do.
func (s *site) awaitTrouble(heading, cause string) {
	s.t.Helper()
	s.awaitTrue(fmt.Sprintf(`[...document.querySelectorAll(".notice")].some(n => n.querySelector("b").textContent.startsWith(%q) &&
		n.querySelector(".cause").textContent.includes(%q) && n.querySelector("time") && n.querySelectorAll("p").length == 2) &&
		!document.querySelector("#state.good")`, heading, cause))
}

func (s *site) awaitHealthy() {
	s.t.Helper()
	s.awaitTrue(`document.querySelector("#state.good")?.textContent == "Running"`)
}

// every calls send ten times a second until the test ends.
func every(t *testing.T, send func(context.Context)) {
	var group sync.WaitGroup
	group.Go(func() {
		for t.Context().Err() == nil {
			send(t.Context())
			time.Sleep(100 * time.Millisecond)
		}
	})
	t.Cleanup(group.Wait)
}

// openPubSub runs a pipeline from Pub/Sub to ClickHouse, and publishes whatever line holds.
func openPubSub(t *testing.T, line *atomic.Value) (*site, *servertest.Database, *devserver.Server) {
	db, server := servertest.ClickHouse(t, devserver.ClickHouseOptions{}), servertest.Redis(t)
	db.Exec(logTable)
	s := openSite(t, fmt.Sprintf(`state: DIR/state
dead_letter_limit: 1GiB
spouts:
  edge: {type: redis_pubsub, url: "redis://%s", channels: [logs], spool_size: 16MiB}
bolts:
  parse: {type: parse, input: edge, format: combined}
sinks:
  warehouse: {type: clickhouse, input: parse, url: %q, table: logs, batch: {size: 1000, interval: 200ms}}
`, server.Addr, db.URL()))
	client := redis.NewClient(&redis.Options{Addr: server.Addr, MaxRetries: -1})
	t.Cleanup(func() { _ = client.Close() })
	line.Store(goodLine)
	every(t, func(ctx context.Context) { client.Publish(ctx, "logs", line.Load()) })
	s.awaitHealthy()
	s.await("[data-sink=warehouse]", "Sealed byinterval")
	return s, db, server
}

func TestTheDashboardShowsTroubleAtTheSource(t *testing.T) {
	t.Parallel()
	var line atomic.Value
	s, _, server := openPubSub(t, &line)

	line.Store("junk")
	s.awaitTrouble("Rejecting: parse", "does not fit combined")
	s.edit("dead_letter_limit: 1GiB", "dead_letter_limit: 1KiB")
	s.awaitTrouble("Paused", "dead_letter_limit")
	line.Store(goodLine)
	s.await("[data-name=parse]", "rejected") // The count is of those that are kept, so it outlasts the reload.
	s.edit("dead_letter_limit: 1KiB", "dead_letter_limit: 1GiB")
	s.awaitHealthy()
	service.New().Execute(t.Context(), []string{"dlq", "drop", "-c", s.path}, io.Discard, t.Output())
	s.awaitTrue(`!document.querySelector("[data-name=parse]").textContent.includes("rejected")`)

	s.edit("dead_letter_limit: 1GiB", "dead_letter_limit: 4KiB")
	line.Store(strings.Repeat("x", 2<<20))
	s.awaitTrouble("Losing messages: edge", "spool")
	line.Store(goodLine)
	// A component shows its oldest loss, so this one must end first. It does when a small line fits.
	s.awaitTrue(`!document.querySelector("#notices").textContent.includes("writing the spool")`)
	server.Kill()
	s.awaitTrouble("Losing messages: edge", "")
	s.await("#notices", "connection refused")
}

func TestTheDashboardShowsBatchesAndTroubleAtTheSink(t *testing.T) {
	t.Parallel()
	var line atomic.Value
	s, db, _ := openPubSub(t, &line)

	s.edit("size: 1000, interval: 200ms", "size: lots")
	s.awaitTrouble("Config refused", "lots")
	s.edit("size: lots", "size: 1000, interval: 1h")
	s.await("#notices", "Config applied")
	s.await("[data-sink=warehouse]", "1,000 rows · 1 h")
	s.awaitTrue(`/Open batch[6-9]\d rows/.test(document.querySelector("[data-sink=warehouse]").textContent)`) // Over five seconds.
	s.await("#verdict", "No bottleneck")
	s.expect(`[...document.querySelectorAll(".figure")].slice(2).some(figure => figure.textContent == "–")`, "false")
	s.edit("size: 1000", "size: 3")
	s.await("[data-sink=warehouse]", "Last batch3 rowsSealed bysize")

	db.Exec("RENAME TABLE logs TO gone")
	s.awaitTrouble("Outage: warehouse", "logs")
	s.awaitTrue(`document.querySelector(".figure").textContent == "0/s"`)
	s.awaitTrue(`!/ MB/.test(document.querySelectorAll(".legend")[1].textContent)`)
	db.Exec("RENAME TABLE gone TO logs")
	s.awaitHealthy()

	db.Freeze()
	s.awaitTrouble("Outage: warehouse", "has not answered")
	db.Kill()
	s.awaitTrouble("Outage: warehouse", "connection refused")
	s.edit("format: combined", "format: combined, parallelism: 2")
	s.awaitTrouble("Outage: warehouse, starting", "connection refused")
	s.await("[data-name=warehouse]", "held")
}

func TestTheDashboardShowsTroubleWithKafkaAndSeveralWorkers(t *testing.T) {
	t.Parallel()
	kafka, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(2, "logs"))
	if err != nil {
		t.Fatal(err)
	}
	stopKafka := sync.OnceFunc(kafka.Close)
	t.Cleanup(stopKafka)
	producer, err := kgo.NewClient(kgo.SeedBrokers(kafka.ListenAddrs()...), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(producer.Close)
	// Unlike a real broker, the fake has no answer for the offsets of a group that it does not know.
	var start kadm.Offsets
	start.AddOffset("logs", 0, 0, -1)
	if err := kadm.NewClient(producer).CommitAllOffsets(t.Context(), "site", start); err != nil {
		t.Fatal(err)
	}
	store := servertest.Redis(t)
	s := openSite(t, fmt.Sprintf(`state: file://DIR/state
local: DIR/local
workers: 2
spouts:
  backbone: {type: kafka, brokers: [%q], topics: [logs]}
bolts:
  parse: {type: parse, input: backbone, format: combined}
sinks:
  store: {type: redis, input: parse, url: "redis://%s", write: stream, key: rows, batch: {interval: 100ms}}
`, kafka.ListenAddrs()[0], store.Addr))
	every(t, func(ctx context.Context) {
		producer.Produce(ctx, &kgo.Record{Topic: "logs", Value: []byte(goodLine)}, nil)
	})
	s.await("#workers", "2 of 2 workers")
	s.await("[data-sink=store]", "Limits100,000 rows · 100 ms")
	s.awaitHealthy()

	store.Kill()
	s.awaitTrouble("Outage: store", "connection refused")
	if err := store.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	s.awaitHealthy()
	stopKafka()
	s.awaitTrouble("Waiting: backbone", "")
}

func TestALargeTopologyFitsAnyScreen(t *testing.T) {
	t.Parallel()
	log := filepath.Join(t.TempDir(), "access.log")
	if err := os.WriteFile(log, []byte(goodLine+"\njunk\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	config := fmt.Sprintf("state: DIR/state\nspouts:\n  logs: {type: file, paths: [%q], follow: true}\n", log) + `bolts:
  parse: {type: parse, input: logs, format: combined}
  a_filter_with_a_rather_long_name: {type: filter, input: parse, when: status > 0}
  b: {type: filter, input: a_filter_with_a_rather_long_name, when: status > 0}
  c: {type: filter, input: b, when: status > 0}
  d: {type: filter, input: c, when: status > 0}
  sort: {type: route, input: d, streams: [{name: alarming, when: status >= 500}]}
sinks:
  alarms: {type: jsonl, input: sort.alarming, path: DIR/alarms.jsonl}
  letters: {type: jsonl, input: dead_letters, path: DIR/letters.jsonl}
`
	for i := range 4 {
		config += fmt.Sprintf("  copy%d: {type: jsonl, input: sort, path: DIR/%[1]d.jsonl}\n", i)
	}
	s := openSite(t, config)
	s.awaitTrue(`document.querySelectorAll(".node").length == 14 && document.querySelectorAll("#stream option").length > 0`)
	for _, width := range []int64{1900, 1100, 360} {
		s.do(chromedp.EmulateViewport(width, 700))
		s.awaitTrue(`(boxes => boxes.every(box => box.left >= 0 && box.right <= innerWidth && !boxes.some(other => other != box &&
			box.left < other.right && other.left < box.right && box.top < other.bottom && other.top < box.bottom)))(
			[...document.querySelectorAll(".node, .label[visibility=visible]")].map(e => e.getBoundingClientRect()))`)
		s.expect(`[...document.querySelectorAll(".node b")].some(name => name.scrollWidth > name.clientWidth)`, "false")
	}
	for _, click := range [][2]string{{"alarms", "sort.alarming"}, {"sort", "sort"}, {"logs", "logs"}} {
		s.do(chromedp.Click("[data-name=" + click[0] + "]"))
		s.expect(`document.getElementById("stream").value`, click[1])
		s.await("#selected-name", click[0])
		s.expect(`(box => box.top >= 0 && box.bottom <= innerHeight + 1)(document.getElementById("selected").getBoundingClientRect())`, "true")
	}
	s.expect(`new Set([...document.querySelectorAll(".legend")[2].children].map(e => e.style.getPropertyValue("--series"))).size`, "6")
}
