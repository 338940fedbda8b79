package service_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/service"
)

// A served pipeline follows access.log.
type served struct {
	t      *testing.T
	addr   string
	config string
	stop   func()

	mu  sync.Mutex
	log bytes.Buffer
}

func serve(t *testing.T, http string) *served {
	addr := devserver.FreeAddr()
	t.Setenv(listenVariable, addr)
	s := serveConfig(t, strings.Replace(filesToJSON, "    paths:", "    follow: true\n    paths:", 1)+
		"    batch: {size: 2, interval: none}\nhttp: {listen: '"+addr+"'"+http+"}\n")
	s.addr = addr
	return s
}

func serveConfig(t *testing.T, config string) *served {
	inProject(t, config, "")
	s := start(t, service.New())
	s.config = config
	s.awaitLog("msg=running", 1)
	return s
}

// start runs a service in the test's folder until the test ends, or until stop is called.
func start(t *testing.T, program *service.Service, args ...string) *served {
	s := &served{t: t}
	ctx, cancel := context.WithCancel(context.Background())
	status := make(chan int)
	go func() { status <- program.Execute(ctx, append([]string{"run"}, args...), io.Discard, s) }()
	s.stop = sync.OnceFunc(func() {
		cancel()
		if <-status != 0 {
			t.Errorf("the service failed:\n%s", &s.log)
		}
	})
	t.Cleanup(s.stop)
	return s
}

func (s *served) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(line)
}

func (s *served) await(what string, count int, text func() string) {
	s.t.Helper()
	servertest.Eventually(s.t, func() error {
		if got := text(); strings.Count(got, what) != count {
			return fmt.Errorf("want %q %d times in:\n%s", what, count, got)
		}
		return nil
	})
}

func (s *served) awaitLog(what string, count int) {
	s.t.Helper()
	s.await(what, count, func() string {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.log.String()
	})
}

func (s *served) awaitRows(what string, count int) {
	s.t.Helper()
	s.await(what, count, func() string { rows, _ := os.ReadFile("out.jsonl"); return string(rows) })
}

func (s *served) awaitPage(path, what string) {
	s.t.Helper()
	s.await(what, 1, func() string { _, page := s.get(path); return page })
}

func (s *served) appendLog(text string) {
	file, err := os.OpenFile("access.log", os.O_APPEND|os.O_WRONLY, 0)
	if err == nil {
		defer file.Close()
		_, err = file.WriteString(text)
	}
	if err != nil {
		s.t.Error(err)
	}
}

func (s *served) edit(old, replacement string) {
	s.t.Helper()
	if err := os.WriteFile("downspout.yaml", []byte(strings.Replace(s.config, old, replacement, 1)), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

func (s *served) get(path string, header ...string) (int, string) {
	s.t.Helper()
	request, _ := http.NewRequestWithContext(s.t.Context(), http.MethodGet, "http://"+s.addr+path, nil)
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	page, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(page)
}

func TestReloadsRetuneInPlaceRestartOrAreRefused(t *testing.T) {
	s := serve(t, "")
	s.appendLog(goodLine)
	s.awaitPage("/metrics", `downspout_undelivered_rows{component="out"} 1`)

	s.edit("size: 2", "size: 3")
	s.awaitLog("in place", 1)
	s.appendLog(strings.Repeat(goodLine, 3))
	s.awaitRows(`"status":200`, 3)
	s.awaitPage("/metrics", `downspout_batch_rows_sum{component="out"} 3`)

	if err := os.Symlink("missing/out.jsonl", "dangling"); err != nil {
		t.Fatal(err)
	}
	for i, bad := range [][3]string{
		{"status]", "stauts]", `did you mean \"status\"?`},
		{"name: test", "state: elsewhere", "state: cannot change while the service runs"},
		{"path: out.jsonl", "path: missing/out.jsonl", "sinks.out.path: stat missing"},
		{"path: out.jsonl", "path: dangling", "open dangling: no such file"}, // Only opening it finds this out.
	} {
		s.edit(bad[0], bad[1])
		s.awaitLog("the old one goes on running", i+1)
		s.awaitLog(bad[2], 1)
	}
	s.awaitPage("/metrics", "downspout_config_is_current 0")

	s.edit("[time, status]", "[path]")
	s.awaitLog("msg=running", 3)
	s.appendLog(strings.Repeat(goodLine, 2))
	s.awaitRows(`{"path":"/a"}`, 2)
	s.awaitRows(`"status":200`, 4)
}

func TestMetricsStatusDeadLettersAndTap(t *testing.T) {
	s := serve(t, "")
	s.appendLog(goodLine + "<script>\n" + goodLine)
	for _, want := range []string{
		`downspout_rows_in_total{component="parse"} 3`, `downspout_dead_letters_total{component="parse"} 1`,
		`downspout_batches_sealed_total{component="out",reason="size"} 1`, `downspout_batch_delay_seconds_count{component="out"} 1`,
	} {
		s.awaitPage("/metrics", want)
	}
	s.awaitPage("/readyz", "ready")
	s.awaitPage("/api/status", `"name":"out","role":"sink","type":"jsonl","tasks":1,"local_tasks":1,"inputs":[{"from":"parse"`)
	s.awaitPage("/api/dead-letters", `"raw":"\u003cscript\u003e"`)

	_, refused := downspout(t, 1, "tap prase")
	expectContains(t, refused, `there is no stream "prase"; did you mean "parse"?`)
	var out bytes.Buffer
	tapped := make(chan int, 1)
	go func() { tapped <- service.New().Execute(t.Context(), []string{"tap", "parse", "-n", "1"}, &out, &out) }()
	servertest.Eventually(t, func() error {
		if s.appendLog(goodLine); len(tapped) == 0 {
			return io.ErrNoProgress
		}
		return nil
	})
	if <-tapped != 0 || out.String() != firstRow {
		t.Errorf("the tap printed %q", &out)
	}
}

func TestLogContentsNeedTheTokenAndMetricsDoNot(t *testing.T) {
	s := serve(t, ", token: sesame")
	bearer := []string{"Authorization", "Bearer sesame"}
	for _, c := range []struct {
		path   string
		header []string
		want   int
	}{
		{"/metrics", nil, http.StatusOK},
		{"/healthz", nil, http.StatusOK},
		{"/healthz", []string{"Host", "localhost:1"}, http.StatusOK},
		{"/healthz", []string{"Host", "rebound.example"}, http.StatusForbidden},
		{"/api/dead-letters", nil, http.StatusUnauthorized},
		{"/api/tap?stream=parse", []string{"Authorization", "Bearer guess"}, http.StatusUnauthorized},
		{"/drpc/f/x", nil, http.StatusUnauthorized},
		{"/api/dead-letters", bearer, http.StatusOK},
		{"/api/dead-letters", append(bearer, "Sec-Fetch-Site", "cross-site"), http.StatusForbidden},
		{"/debug/pprof/", bearer, http.StatusNotFound},
	} {
		if got, page := s.get(c.path, c.header...); got != c.want || strings.Contains(page, "sesame") {
			t.Errorf("%s with %v: got %d %q, want %d", c.path, c.header, got, page, c.want)
		}
	}
	_, refused := downspout(t, 1, "run")
	expectContains(t, refused, "in use by another process")
}

func TestGraphShowsStreamsAndGroupings(t *testing.T) {
	inProject(t, strings.Replace(filesToJSON, "input: parse", "input: {from: parse, fields: [status]}", 1), "")
	mermaid, _ := downspout(t, 0, "graph")
	expectContains(t, mermaid, `n0(["logs<br>file"])`, "n0 --> n1", `n1 -->|"fields: status"| n2`)
	dot, _ := downspout(t, 0, "graph --format dot")
	expectContains(t, dot, `"parse" -> "out" [label="fields: status"]`)
}

// A copy that is restarted would meet in Kafka while the others still meet in Redis.
func TestAReloadCannotMoveWhereCopiesMeet(t *testing.T) {
	spout := "    type: redis_pubsub\n    url: redis://" + servertest.Redis(t).Addr + "\n    channels: [logs]\n"
	config := strings.Replace(filesToJSON, "    type: file\n    paths: [access.log]\n", spout, 1)
	s := serveConfig(t, config+"http: none\nstate: file://"+t.TempDir()+"\n")
	s.edit("bolts:\n  parse:\n    type: parse\n    input: logs",
		"  more: {type: kafka, brokers: '"+devserver.FreeAddr()+"', topics: logs}\nbolts:\n  parse:\n    type: parse\n    input: [logs, more]")
	s.awaitLog("spouts.more: this changes where the copies meet", 1)
}
