package e2e

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/servertest"
)

// collectorMessage has the two lines of the shippers' guide as the OpenTelemetry Collector writes them.
const collectorMessage = `{"resourceLogs":[` +
	`{"resource":{"attributes":[{"key":"host.name","value":{"stringValue":"web-1"}}]},"scopeLogs":[{"logRecords":[{"body":` +
	`{"stringValue":"192.0.2.1 - - [10/Mar/2026:08:00:00 +0000] \"GET /a HTTP/1.1\" 200 5 \"-\" \"curl\""}}]}]},` +
	`{"resource":{"attributes":[{"key":"host.name","value":{"stringValue":"web-2"}}]},"scopeLogs":[{"logRecords":[{"body":` +
	`{"stringValue":"192.0.2.2 - - [10/Mar/2026:08:00:01 +0000] \"GET /b HTTP/1.1\" 404 0 \"-\" \"curl\""}}]}]}]}`

// Each guide is followed as it is written. Its first YAML block is the config, its log block the input, its last SQL
// block the query, and its text block the answer. The guide to loading a range again has a test of its own.
func TestTheGuidesWork(t *testing.T) {
	t.Parallel()
	server := servertest.ClickHouse(t, devserver.ClickHouseOptions{})
	guides := []struct {
		page   string
		follow func(*guide)
	}{
		{"nginx", (*guide).load},
		{"kubernetes", (*guide).load},
		{"shippers", (*guide).load},
		{"shippers", func(g *guide) {
			g.edit("envelope: json", "envelope: otlp")
			g.lines = []string{collectorMessage}
			g.load()
		}},
		{"shippers", func(g *guide) {
			for i, line := range g.lines {
				g.lines[i] = regexp.MustCompile(`\{"name":(".*?")}`).ReplaceAllString(line, "$1") // Vector's host is text.
			}
			g.load()
		}},
		{"from-vector", func(g *guide) {
			g.edit("group: vector", "group: "+g.name)
			g.load()
		}},
		{"tuning", func(g *guide) {
			g.load()
			g.commands("tune")
		}},
		{"retention-and-masking", followMasking},
		{"bad-deploy", followBadDeploy},
		{"reports-and-alerts", followAlerts},
		{"high-availability", followTakeover},
	}
	followed := map[string]bool{"loading-again": true}
	for _, c := range guides {
		followed[c.page] = true
		t.Run(c.page, func(t *testing.T) {
			t.Parallel()
			c.follow(newGuide(t, c.page, server))
		})
	}
	if pages, _ := filepath.Glob("../docs/guides/*.md"); len(pages) != len(followed) {
		t.Errorf("%d guides are followed, of %v", len(followed), pages)
	}
}

func followMasking(g *guide) {
	// The table's TTL would delete lines with the page's date.
	for i, line := range g.lines {
		g.lines[i] = strings.Replace(line, "10/Mar/2026", time.Now().Format("02/Jan/2006"), 1)
	}
	g.service.Env = append(g.service.Env, "VISITOR_KEY="+rand.Text())
	g.load()
	stored := g.query("SELECT * FROM masked_logs SETTINGS asterisk_include_alias_columns = 1")
	for _, secret := range []string{"113.77", "ann", "s3cret"} {
		if strings.Contains(stored, secret) {
			g.t.Errorf("the table has %q: %s", secret, stored)
		}
	}
}

func followBadDeploy(g *guide) {
	run := g.start()
	g.publish(g.lines...)
	await(g.t, run, func() error {
		return check(strings.Contains(command(g.t, g.service, "dlq list"), "/after"), "there is no dead letter")
	})
	if output := g.commands("dlq summary", "dlq list"); !strings.Contains(output, g.quoted("it fits the preset vhost_combined")) {
		g.t.Errorf("the dead letters are %s", output)
	}
	g.writeSample(g.lines[1:])
	g.commands("parse")

	logged := len(g.service.Log())
	g.edit("bolts:\n  parse: {type: parse, input: edge, format: combined}\n", g.blocks("yaml")[1])
	awaitLogged(g.t, g.service, run, logged, g.quoted("reloading from a checkpoint"))
	awaitLogged(g.t, g.service, run, logged, "msg=running")
	if output := g.commands("dlq replay"); !strings.Contains(output, g.quoted("Dead letters replayed: 1. Dead letters now: 0.")) {
		g.t.Errorf("the replay printed %s", output)
	}
	await(g.t, run, g.answered)
}

func followAlerts(g *guide) {
	alerts := make(chan string, 10)
	chat := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // A body that is cut short fails the comparison.
		alerts <- string(body)
	}))
	defer chat.Close()
	g.service.Env = append(g.service.Env, "ALERT_URL="+chat.URL)

	// The end of the file closes the last minute, which would otherwise take a minute of the wall clock.
	g.edit("follow: true", "follow: false")
	g.publish(g.lines...)
	g.commands("check")
	finish(g.t, start(g.t, g.service))
	must(g.t, g.answered())
	want := g.quoted("1 of 2 requests failed in the minute from 2026-03-10T08:01:00Z")
	if len(alerts) != 1 || !strings.Contains(<-alerts, want) {
		g.t.Errorf("the chat did not get just %q", want)
	}
}

func followTakeover(g *guide) {
	g.service.Env = append(g.service.Env, "SHARED_STATE=file://"+g.t.TempDir())
	g.commands("check")
	first := g.start()
	standby := *g.service
	standby.Dir = g.t.TempDir()
	second := start(g.t, &standby)
	awaitLogged(g.t, &standby, second, 0, g.quoted("standing by"))
	awaitLogged(g.t, &standby, second, 0, g.quoted("in step: this copy can take over without a gap"))
	g.publish(g.lines[0])
	must(g.t, first.Stop(g.t.Context()))
	g.publish(g.lines[1])
	await(g.t, second, g.answered)
}

// A guide is one page, with a database, a source and a folder in which to follow it.
type guide struct {
	t       *testing.T
	name    string // of the database and the consumer group, since the servers are shared
	page    string
	lines   []string
	db      clickhouse.Conn
	source  rig.Source
	service *rig.Service
}

func newGuide(t *testing.T, page string, server *servertest.Database) *guide {
	text, err := os.ReadFile("../docs/guides/" + page + ".md")
	must(t, err)
	g := &guide{t: t, name: "guide_" + strings.ToLower(rand.Text()), page: string(text)}
	g.lines = strings.Split(strings.TrimSpace(g.blocks("log")[0]), "\n")

	must(t, server.Conn.Exec(t.Context(), "CREATE DATABASE "+g.name))
	g.db, err = clickhouse.Open(&clickhouse.Options{Addr: []string{server.Addr}, Auth: clickhouse.Auth{Database: g.name}})
	must(t, err)
	t.Cleanup(func() { _ = g.db.Close() })
	statements := g.blocks("sql")
	for _, statement := range statements[:len(statements)-1] {
		must(t, g.db.Exec(t.Context(), statement))
	}

	dir := t.TempDir()
	config := g.blocks("yaml")[0]
	env := []string{"DOWNSPOUT_NAME=" + g.name, "CLICKHOUSE_URL=clickhouse://" + server.Addr + "/" + g.name}
	switch {
	case strings.Contains(config, "${KAFKA_BROKER"):
		topic := newTopic(t, 1)
		g.source = topic
		env = append(env, "KAFKA_BROKER="+topic.Broker, "KAFKA_TOPIC="+topic.Name)
	case strings.Contains(config, "${REDIS_URL"):
		redis := servertest.Redis(t)
		g.source = rig.Channel(redis.Addr)
		env = append(env, "REDIS_URL=redis://"+redis.Addr)
	default:
		log := filepath.Join(dir, "access.log")
		g.source = rig.File{Path: log}
		env = append(env, "LOG_FILES="+log)
	}
	g.service = &rig.Service{Binary: binary, Dir: dir, Config: filepath.Join(dir, "downspout.yaml"), Env: env}
	must(t, os.WriteFile(g.service.Config, []byte(config), 0o600))
	return g
}

func (g *guide) blocks(language string) (found []string) {
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```").FindAllStringSubmatch(g.page, -1) {
		found = append(found, match[1])
	}
	return found
}

// quoted returns text, after making sure that the page tells its reader to expect it.
func (g *guide) quoted(text string) string {
	if !strings.Contains(g.page, "`"+text+"`") {
		g.t.Errorf("the page does not quote %q", text)
	}
	return text
}

func (g *guide) edit(before, after string) {
	config, err := os.ReadFile(g.service.Config)
	must(g.t, err)
	must(g.t, check(strings.Contains(string(config), before), "the config lacks "+before))
	must(g.t, os.WriteFile(g.service.Config, []byte(strings.Replace(string(config), before, after, 1)), 0o600))
}

// writeSample writes the file that the page's commands call access.log.
func (g *guide) writeSample(lines []string) {
	must(g.t, os.WriteFile(filepath.Join(g.service.Dir, "access.log"), []byte(strings.Join(lines, "\n")), 0o600))
}

// commands runs those of the page's commands that begin with one of the names, and returns what they print.
func (g *guide) commands(names ...string) string {
	var printed strings.Builder
	lines := ownCommand.FindAllString(strings.Join(g.blocks("sh"), ""), -1)
	for _, name := range names {
		i := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "downspout "+name) })
		must(g.t, check(i >= 0, "the page has no command "+name))
		args := strings.Fields(lines[i])[1:]
		if name == "tune" {
			g.writeSample(g.lines)
			args = append(args, "--each=100ms", "--sizes=1000", "--intervals=200ms")
		}
		cmd := exec.CommandContext(g.t.Context(), binary, args...)
		cmd.Dir = g.service.Dir
		cmd.Env = append(os.Environ(), g.service.Env...)
		output, err := cmd.CombinedOutput()
		if err != nil {
			g.t.Fatalf("%s: %v\n%s", lines[i], err, output)
		}
		printed.Write(output)
	}
	return printed.String()
}

// start returns once the service would receive what is published.
func (g *guide) start() *rig.Process {
	run := start(g.t, g.service)
	awaitLogged(g.t, g.service, run, 0, "msg=running")
	if channel, ok := g.source.(*rig.Redis); ok {
		await(g.t, run, func() error { return channel.Subscribed(g.t.Context()) })
	}
	return run
}

func (g *guide) publish(lines ...string) {
	must(g.t, g.source.Publish(g.t.Context(), messages(lines...)))
}

// load checks and runs the config, gives it the page's lines, and expects the page's answer and no dead letter.
func (g *guide) load() {
	// A channel keeps nothing until the run subscribes. A new topic is sure to exist only once it has been written to.
	_, isChannel := g.source.(*rig.Redis)
	if !isChannel {
		g.publish(g.lines...)
	}
	command(g.t, g.service, "check")
	run := g.start()
	if isChannel {
		g.publish(g.lines...)
	}
	await(g.t, run, g.answered)
	must(g.t, run.Stop(g.t.Context()))
	must(g.t, g.answered())
	if letters := command(g.t, g.service, "dlq list"); strings.Contains(letters, "reason") {
		g.t.Errorf("dead letters: %s", letters)
	}
}

// query returns a query's rows as text, or its error, as when the table is not made yet.
func (g *guide) query(query string) string {
	var rows []string
	wrapped := "SELECT groupArray(formatRowNoNewline('TSVRaw', *)) FROM (" + query + ")"
	if err := g.db.QueryRow(g.t.Context(), wrapped).Scan(&rows); err != nil {
		return err.Error()
	}
	return strings.Join(rows, "\n")
}

// answered says how the answer to the page's query differs from the one that the page shows, but for spacing.
func (g *guide) answered() error {
	queries := g.blocks("sql")
	got := g.query(queries[len(queries)-1])
	want := g.blocks("text")[0]
	return check(slices.Equal(strings.Fields(got), strings.Fields(want)), fmt.Sprintf("got\n%s\nwant\n%s", got, want))
}
