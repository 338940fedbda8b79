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
	"github.com/redis/go-redis/v9/logging"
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
	badLine  = "a-visitors-words"
	password = "hunter2"
	// letterSink leaves out the field raw, so that the letters are not removed at their limit.
	letterSink = "  letters: {type: jsonl, input: dead_letters, path: DIR/letters.jsonl, fields: [cause]}\n"
	logTable   = "CREATE TABLE logs (time DateTime, status UInt16) ENGINE = MergeTree ORDER BY time " +
		"SETTINGS non_replicated_deduplication_window = 1000"
)

func init() { logging.Disable() } // The client would print each attempt to reach a Redis that was killed.

// A site is a running service, with its dashboard open in a browser.
type site struct {
	browser
	path, config string
	stop         func()
}

// openSite runs a config. Its state and its address are added here.
func openSite(t *testing.T, config string) *site {
	dir, addr := t.TempDir(), devserver.FreeAddr()
	s := &site{browser: startBrowser(t), path: filepath.Join(dir, "downspout.yaml")}
	s.config = fmt.Sprintf("name: site\nhttp: {listen: %q}\ngrace: 1s\n%s", addr, strings.ReplaceAll(config, "DIR", dir))
	s.edit("", "")
	s.start()
	t.Cleanup(func() { s.stop() })
	s.open(addr)
	return s
}

func (s *site) start() {
	ctx, cancel := context.WithCancel(context.Background())
	var group sync.WaitGroup
	group.Go(func() { service.New().Execute(ctx, []string{"run", "-c", s.path}, io.Discard, s.t.Output()) })
	s.stop = func() {
		cancel()
		group.Wait()
	}
}

// restart waits until the page has noticed the stop, so that what it shows afterwards is from the new run.
func (s *site) restart() {
	s.t.Helper()
	s.stop()
	s.await("#state", "Unreachable")
	s.start()
	s.awaitTrue(`!document.body.classList.contains("stale")`)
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

// expectUnsaid fails if a notice quotes a text, such as a password or a visitor's line.
func (s *site) expectUnsaid(text string) {
	s.t.Helper()
	s.expect(fmt.Sprintf(`document.querySelector("#notices").textContent.includes(%q)`, text), "false")
}

// checkBadLines sends only bad lines until the dead letters are full, and then mends that.
func (s *site) checkBadLines(line *atomic.Value) {
	s.t.Helper()
	line.Store(badLine)
	s.awaitTrouble("Rejecting: parse", "does not fit combined")
	s.expectUnsaid(badLine)
	// The letters reach a sink of their own, but were read only once.
	s.awaitTrue(`(speed => parseFloat(speed("dead_letters")) > 0 && document.querySelector(".legend").textContent.endsWith("read" + speed("source")))(
		name => document.querySelector("[data-name=" + name + "] .speed").textContent)`)
	s.edit("dead_letter_limit: 1GiB", "dead_letter_limit: 1KiB")
	s.awaitTrouble("Paused", "dead_letter_limit")
	line.Store(goodLine)
	s.edit("dead_letter_limit: 1KiB", "dead_letter_limit: 1GiB")
	s.restart()
	s.awaitHealthy()
	s.awaitTrue(`import("./letters.js").then(({keptLetters}) => keptLetters("parse") > 0)`)
	s.await("[data-name=parse]", "rejected")
	servertest.Eventually(s.t, func() error { // Bad lines may still have been on their way at the first try.
		service.New().Execute(s.t.Context(), []string{"dlq", "drop", "-c", s.path}, io.Discard, io.Discard)
		if card := s.eval(`document.querySelector("[data-name=parse]").textContent`); strings.Contains(card, "rejected") {
			return fmt.Errorf("after dlq drop, the card shows %q", card)
		}
		return nil
	})
}

// checkBatches changes the sink's limits, from 1,000 rows or 200 ms, and leaves them at 3 rows.
func (s *site) checkBatches() {
	s.t.Helper()
	s.await("[data-sink=store]", "Sealed byinterval")
	s.edit("size: 1000, interval: 200ms", "size: lots")
	s.awaitTrouble("Config refused", "lots")
	s.edit("size: lots", "size: 1000, interval: 1h")
	s.await("#notices", "Config applied")
	s.await("[data-sink=store]", "Limits1,000 rows · 1 h")
	s.awaitTrue(`document.querySelector("[data-sink=store]").textContent.match(/Open batch(\d+) rows/)[1] >= 60`) // Over five seconds.
	s.await("#verdict", "No bottleneck")
	s.expect(`[...document.querySelectorAll(".figure")].slice(2).some(figure => figure.textContent == "–")`, "false")
	s.edit("size: 1000", "size: 3")
	s.await("[data-sink=store]", "Last batch3 rowsSealed bysize")
}

// checkLastingOutage expects the outage of a sink that was killed to outlast a reload and a restart, with its rows.
// The activity is what the page says that the sink is doing while the run cannot start.
func (s *site) checkLastingOutage(activity string) {
	s.t.Helper()
	s.awaitTrouble("Outage: store", "connection refused")
	s.awaitTrue(`document.querySelector(".figure").textContent == "0/s"`)
	s.edit("format: combined", "format: combined, parallelism: 2")
	s.awaitTrouble("Outage: store, "+activity, "connection refused")
	s.await("[data-name=store]", "held")
	s.restart()
	s.awaitTrouble("Outage: store, "+activity, "connection refused")
	s.await("[data-name=store]", "held")
	s.expectUnsaid(password)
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
  source: {type: redis_pubsub, url: "redis://%s", channels: [logs], spool_size: 16MiB}
bolts:
  parse: {type: parse, input: source, format: combined}
sinks:
  store: {type: clickhouse, input: parse, url: %q, table: logs, batch: {size: 1000, interval: 200ms}}
`, server.Addr, db.URL())+letterSink)
	client := redis.NewClient(&redis.Options{Addr: server.Addr, MaxRetries: -1})
	t.Cleanup(func() { _ = client.Close() })
	line.Store(goodLine)
	every(t, func(ctx context.Context) { client.Publish(ctx, "logs", line.Load()) })
	s.awaitHealthy()
	return s, db, server
}

// openKafka runs two workers from Kafka to a Redis stream, and produces whatever line holds.
func openKafka(t *testing.T, line *atomic.Value) (s *site, store *devserver.Server, stopKafka func()) {
	kafka, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(2, "logs"))
	if err != nil {
		t.Fatal(err)
	}
	stopKafka = sync.OnceFunc(kafka.Close)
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
	store = servertest.Redis(t)
	s = openSite(t, fmt.Sprintf(`state: file://DIR/state
local: DIR/local
workers: 2
dead_letter_limit: 1GiB
spouts:
  source: {type: kafka, brokers: [%q], topics: [logs]}
bolts:
  parse: {type: parse, input: source, format: combined}
sinks:
  store: {type: redis, input: parse, url: "redis://default:%s@%s", write: stream, key: rows, batch: {size: 1000, interval: 200ms}}
`, kafka.ListenAddrs()[0], password, store.Addr)+letterSink)
	line.Store(goodLine)
	every(t, func(ctx context.Context) {
		producer.Produce(ctx, &kgo.Record{Topic: "logs", Value: []byte(line.Load().(string))}, nil)
	})
	s.await("#workers", "2 of 2 workers")
	s.awaitHealthy()
	return s, store, stopKafka
}

func TestTheDashboardShowsTroubleAtTheSource(t *testing.T) {
	t.Parallel()
	var line atomic.Value
	s, _, server := openPubSub(t, &line)
	s.checkBadLines(&line)

	s.edit("dead_letter_limit: 1GiB", "dead_letter_limit: 4KiB")
	line.Store(strings.Repeat("x", 2<<20))
	s.awaitTrouble("Losing messages: source", "spool")
	line.Store(goodLine)
	// A component shows its oldest loss, so this one must end first. It does when a small line fits.
	s.awaitTrue(`!document.querySelector("#notices").textContent.includes("writing the spool")`)
	server.Kill()
	s.awaitTrouble("Losing messages: source", "")
	s.await("#notices", "connection refused")
}

func TestTheDashboardShowsBatchesAndTroubleAtTheSink(t *testing.T) {
	t.Parallel()
	var line atomic.Value
	s, db, _ := openPubSub(t, &line)

	// Long lines make the spool far larger than the backlog of the outage below, since it is freed a file at a time.
	const spoolIsLarge = `fetch("api/status").then(r => r.json()).then(s => s.components.some(c => c.meters?.spool_bytes > 1e6))`
	line.Store(strings.Replace(goodLine, "curl", strings.Repeat("x", 100_000), 1))
	s.awaitTrue(spoolIsLarge)
	line.Store(goodLine)
	s.checkBatches()

	db.Exec("RENAME TABLE logs TO gone")
	s.awaitTrouble("Outage: store", "logs")
	s.awaitTrue(`document.querySelector(".figure").textContent == "0/s"`)
	s.expect(`/source[\d.]+ k?Bstore\d+ rows/.test(document.querySelectorAll(".legend")[1].textContent)`, "true")
	s.expect(spoolIsLarge, "true")
	db.Exec("RENAME TABLE gone TO logs")
	s.awaitHealthy()

	db.Freeze()
	s.awaitTrouble("Outage: store", "has not answered")
	db.Kill()
	s.checkLastingOutage("delivery") // The sink starts with its table as it last was.
}

func TestTheDashboardShowsTroubleAtKafkaWithSeveralWorkers(t *testing.T) {
	t.Parallel()
	var line atomic.Value
	s, _, stopKafka := openKafka(t, &line)
	s.checkBadLines(&line)
	stopKafka()
	s.awaitTrouble("Waiting: source", "")
}

func TestTheDashboardShowsBatchesAndTroubleAtTheSinkWithSeveralWorkers(t *testing.T) {
	t.Parallel()
	var line atomic.Value
	s, store, _ := openKafka(t, &line)
	s.checkBatches()
	store.Kill()
	s.checkLastingOutage("opening")
	s.expect(`document.querySelectorAll(".legend")[1].textContent.includes("source")`, "false") // Kafka's backlog is not known, and not 0.
	if err := store.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	s.awaitHealthy()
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
