package clickhouse_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/sinks/clickhouse"
	"github.com/downspout-go/downspout/topologytest"
)

func forwardTo(db database) http.Handler {
	return &httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: db.HTTPAddr}) },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
}

// fronted puts an HTTP proxy in front of db. Its requests have been read whole, and have their ContentLength.
func fronted(t *testing.T, db database, serve func(w http.ResponseWriter, r *http.Request, server http.Handler)) database {
	server := forwardTo(db)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		serve(w, r, server)
	}))
	t.Cleanup(front.Close)
	return database{db.Database, "http", front.Listener.Addr().String()}
}

// hasRows tells an insert of a batch from the empty ones at start.
func hasRows(r *http.Request) bool { return r.URL.Query().Has("query") && r.ContentLength > 100 }

// loseReply lets the server act on a request, and answers as a proxy that has stopped waiting.
func loseReply(w http.ResponseWriter, r *http.Request, server http.Handler) {
	server.ServeHTTP(httptest.NewRecorder(), r)
	w.WriteHeader(http.StatusGatewayTimeout)
}

func inHundreds(sink *clickhouse.Sink) *clickhouse.Sink {
	sink.Batch = batching.Limits{Size: 100, Interval: -1}
	return sink
}

func feed(feeder *topologytest.Feeder, from, to int, more ...any) {
	for id := from; id < to; id++ {
		feeder.Feed(append([]any{id}, more...)...)
	}
}

func TestAProxyThatDropsParametersIsExact(t *testing.T) {
	t.Parallel()
	db := start(t)
	db.table("logs", "id UInt32", "")
	db.counted("")
	var inserts atomic.Int32
	chproxy := fronted(t, db, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		parameters := r.URL.Query()
		for name := range parameters {
			if !slices.Contains([]string{"query", "database", "default_format", "client_protocol_version", "decompress"}, name) {
				parameters.Del(name)
			}
		}
		r.URL.RawQuery = parameters.Encode()
		if hasRows(r) && inserts.Add(1)%3 == 0 {
			loseReply(w, r, server)
		} else {
			server.ServeHTTP(w, r)
		}
	})
	load(t, inHundreds(chproxy.sink("logs")), "id int", slices.Repeat([][]any{{7}}, 500)...)
	db.want(t, totals, "500\t1\t500")
}

func TestAProxyThatAnswersForTheServerIsRefused(t *testing.T) {
	t.Parallel()
	db := start(t)
	db.table("logs", "id UInt32", "")
	gathering := fronted(t, db, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if !r.URL.Query().Has("query") {
			server.ServeHTTP(w, r)
		}
	})
	rewriting := fronted(t, db, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		r.URL.RawQuery = strings.Replace(r.URL.RawQuery, "insert_deduplication_token", "log_comment", 1)
		server.ServeHTTP(w, r)
	})
	for _, proxy := range []database{gathering, rewriting} {
		contains(t, refused(t, proxy.sink("logs"), "id int"), "url: leads to a proxy", "deduplication token")
	}
	db.want(t, "SELECT count() FROM logs", "0")
}

func TestStatus200WithAnErrorIsRetried(t *testing.T) {
	t.Parallel()
	db := start(t)
	db.table("logs", "id UInt32", "")
	db.counted("")
	failures := []http.HandlerFunc{
		func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "Code: 252. DB::Exception: Too many parts (3000). (TOO_MANY_PARTS) (version 24.8.4.1)\n")
		},
		func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("X-ClickHouse-Exception-Code", "242") },
		func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "<h1>Down for maintenance</h1>")
		},
		func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "10") },
		func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/login", http.StatusFound) },
	}
	var inserts atomic.Int32
	front := fronted(t, db, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.URL.Path == "/login" {
			return
		}
		if hasRows(r) {
			if n := inserts.Add(1); n%2 == 1 {
				server = failures[n/2]
			}
		}
		server.ServeHTTP(w, r)
	})
	run := load(t, inHundreds(front.sink("logs")), "id int", numbered(100*len(failures))...)
	db.want(t, totals, thrice(100*len(failures)))
	contains(t, run.Logs(), "Too many parts")
}

// A limiter refuses bodies past a size, and can lose the reply to the next that it takes.
type limiter struct {
	limit, refusals atomic.Int64
	lose            atomic.Int64 // if set, the limit from the moment of that loss
}

func (l *limiter) serve(w http.ResponseWriter, r *http.Request, server http.Handler) {
	switch {
	case r.ContentLength > l.limit.Load():
		l.refusals.Add(1)
		w.WriteHeader(http.StatusRequestEntityTooLarge)
	case hasRows(r) && l.lose.Load() > 0:
		l.limit.Store(l.lose.Swap(0))
		loseReply(w, r, server)
	default:
		server.ServeHTTP(w, r)
	}
}

func TestABatchPastAProxysLimitIsSplit(t *testing.T) {
	t.Parallel()
	db := start(t)
	db.table("logs", "id UInt32, text String", "")
	db.counted("")
	var proxy limiter
	proxy.limit.Store(300 << 10)
	front, link := fronted(t, db, proxy.serve).proxied(t)
	const list = "id int, text string"
	text := strings.Repeat("x", 10<<10)
	feeder, options := topologytest.NewFeeder(fields(list)...), engine.Options{State: t.TempDir()}
	run := topologytest.Start(t, pipe(feeder, inHundreds(front.sink("logs"))), options)
	feed(feeder, 0, 300, text)
	awaitMeter(t, run, "rows_delivered_total", 300)
	if got := proxy.refusals.Load(); got != 2 {
		t.Errorf("%d inserts were refused, want the first batch and its first half", got)
	}

	// These are saved, and come as resent after the restart. One of their rows fits no insert.
	link.Close()
	feed(feeder, 300, 499, text)
	feeder.Feed(499, strings.Repeat("x", 400<<10))
	awaitMeter(t, run, "delivery_retries_total", 1)
	run.Kill()
	feeder.End()
	run = topologytest.Start(t, pipe(feeder, inHundreds(fronted(t, db, proxy.serve).sink("logs"))), options)
	finish(t, run)
	contains(t, letters(t, run, 1), "too large by itself")
	db.want(t, totals, thrice(499))
}

func TestABatchThatMayHaveLandedIsNotSplit(t *testing.T) {
	t.Parallel()
	db := start(t)
	db.table("logs", "id UInt32, text String", "")
	db.counted("")
	var proxy limiter
	proxy.limit.Store(2 << 20)
	proxy.lose.Store(300 << 10)
	sink := inHundreds(fronted(t, db, proxy.serve).sink("logs"))
	spout := topologytest.Rows(fields("id int, text string"), numbered(100, func(int) any { return strings.Repeat("x", 10<<10) })...)
	options := engine.Options{State: t.TempDir()}
	run := topologytest.Start(t, pipe(spout, sink), options)
	awaitLog(t, run, "cannot be split")
	run.Kill()
	run = topologytest.Start(t, pipe(spout, sink), options)
	awaitLog(t, run, "cannot be split")
	proxy.limit.Store(2 << 20)
	finish(t, run)
	db.want(t, totals, thrice(100))
}

// A balancer gives each new connection to the next of its servers.
type balancer struct {
	mu      sync.Mutex
	servers []database
	turn    int
	links   []net.Conn
}

// lead also closes the open connections.
func (b *balancer) lead(servers ...database) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.servers = servers
	for _, link := range b.links {
		_ = link.Close()
	}
}

func balanced(t *testing.T, servers ...database) (database, *balancer) {
	listener, err := net.Listen("tcp", devserver.FreeAddr())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	b := &balancer{servers: servers}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			b.mu.Lock()
			b.turn++
			server, err := net.Dial("tcp", b.servers[b.turn%len(b.servers)].addr)
			b.links = append(b.links, client)
			b.mu.Unlock()
			if err != nil {
				_ = client.Close()
				continue
			}
			go forward(server, client)
			go forward(client, server)
		}
	}()
	return database{servers[0].Database, servers[0].scheme, listener.Addr().String()}, b
}

func TestABatchIsNeverResentToAStranger(t *testing.T) {
	overBoth(t, func(t *testing.T, home database) {
		stranger := start(t)
		if home.scheme == "http" {
			stranger = stranger.overHTTP()
		}
		for _, db := range []database{home, stranger} {
			db.table("logs", "id UInt32, text String", "")
			db.counted("")
		}
		shaky, proxy := home.proxied(t)
		front, balancer := balanced(t, shaky, stranger)
		const list = "id int, text string"
		contains(t, refused(t, front.sink("logs"), list), "url: ", "leads to several servers")

		// The balancer fails over just as a batch has landed.
		balancer.lead(shaky)
		options := engine.Options{State: t.TempDir()}
		feeder, run := flowing(t, home, front.sink("logs"), options, list, "")
		proxy.CutReply(100 << 10)
		balancer.mu.Lock()
		balancer.servers = []database{stranger}
		balancer.mu.Unlock()
		feeder.Feed(1, strings.Repeat("x", 100<<10))
		awaitLog(t, run, "may have stored a batch already")
		run.Kill()
		run = topologytest.Start(t, pipe(feeder, quick(front.sink("logs"))), options)
		awaitLog(t, run, "may have stored a batch already")
		balancer.lead(home)
		awaitMeter(t, run, "rows_delivered_total", 1)
		home.want(t, totals, thrice(2))
		stranger.want(t, totals, thrice(0))
		if err := run.Stop(); err != nil {
			t.Fatal(err)
		}

		// With nothing in doubt, another server may take the address over.
		balancer.lead(stranger)
		feeder.Feed(2, "")
		feeder.End()
		run = topologytest.Start(t, pipe(feeder, front.sink("logs")), options)
		finish(t, run)
		contains(t, run.Logs(), "gets the rows from now on")
		stranger.want(t, totals, thrice(1))
	})
}

func TestAForgottenBatchIsFoundInTheQueryLog(t *testing.T) {
	t.Parallel()
	db := configured(t, queryLog, "<profiles><default/></profiles><users><default><password/></default></users>")
	db.Exec("CREATE TABLE logs (id UInt32) ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 10")
	run := forgetBatch(t, db, func() {
		for i := range 12 {
			db.Exec(fmt.Sprint("INSERT INTO logs SELECT ", 1000+i))
		}
	})
	db.want(t, "SELECT count() FROM logs WHERE id < 1000", "100")
	if run.Meter("out", "resends_outside_window_total") != 0 {
		t.Error("a duplicate was reported")
	}
}

const queryLog = "<query_log><database>system</database><table>query_log</table></query_log>"

// forgetBatch delivers 100 rows and loses the reply. In the outage that follows it calls forget.
func forgetBatch(t *testing.T, db database, forget func()) *topologytest.Running {
	var lost, over atomic.Bool
	front := fronted(t, db, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		switch {
		case hasRows(r) && !lost.Swap(true):
			loseReply(w, r, server)
		case lost.Load() && !over.Load():
			w.WriteHeader(http.StatusBadGateway)
		default:
			server.ServeHTTP(w, r)
		}
	})
	run := topologytest.Start(t, pipe(topologytest.Rows(fields("id int"), numbered(100)...), inHundreds(front.sink("logs"))), engine.Options{})
	awaitMeter(t, run, "delivery_retries_total", 1)
	forget()
	db.Exec("SYSTEM FLUSH LOGS")
	over.Store(true)
	finish(t, run)
	return run
}
