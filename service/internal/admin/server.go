// Package admin is the service's HTTP server: the dashboard, metrics, health checks and DRPC.
package admin

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/pprof"
	"strings"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/plan"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/service/internal/admin/dashboard"
)

const (
	defaultListen = "127.0.0.1:9464"
	off           = "none"
)

// Settings are the config's http key.
type Settings struct {
	Listen string        `option:"listen" doc:"The address to serve on, 127.0.0.1:9464 by default, or none."`
	Token  option.Secret `option:"token" doc:"The bearer token for whatever shows log contents or runs code."`
	Pprof  bool          `option:"pprof" doc:"Serve Go's profiler under /debug/pprof/."`
}

// UnmarshalText reads the short form, which is just listen.
func (s *Settings) UnmarshalText(text []byte) error {
	s.Listen = string(text)
	return nil
}

func (s Settings) address() (address string, on bool) {
	return cmp.Or(s.Listen, defaultListen), !strings.EqualFold(s.Listen, off)
}

// Validate refuses an address that could never be listened on.
func (s Settings) Validate() error {
	address, on := s.address()
	if _, _, err := net.SplitHostPort(address); on && err != nil {
		return option.Errorf("listen", "%q is not an address; write host:port, such as %s, or none", address, defaultListen)
	}
	return nil
}

// A Pipeline is what the server reports on. A reload replaces it.
type Pipeline struct {
	Name       string
	State      string
	Components []Component
	// Engines are the workers that this process runs.
	Engines map[int]*engine.Engine
	// Workers is their number in all processes, or zero without shared state.
	Workers    int
	StandingBy bool
	// Keepers are those of all workers, with shared state.
	Keepers []*engine.Keeper

	// run counts the changes of Engines, with each of which the meters start again.
	run      int
	replaced chan struct{}
}

// plan returns the topology as it runs, or nil if no worker is past its start.
func (p *Pipeline) plan() *plan.Plan {
	for _, e := range p.Engines {
		if isRunning(e) {
			return e.Plan()
		}
	}
	return nil
}

func isRunning(e *engine.Engine) bool {
	select {
	case <-e.Running():
		return true
	default:
		return false
	}
}

// A Server outlives the pipelines that it shows.
type Server struct {
	*metrics
	settings Settings
	log      *slog.Logger
	started  time.Time
	pipeline atomic.Pointer[Pipeline]
	http     *http.Server
	census   engine.LetterCensus
}

// New returns a server that is not listening yet.
func New(settings Settings, log *slog.Logger) *Server {
	s := &Server{settings: settings, log: log, started: time.Now()}
	s.metrics = newMetrics(s.current)
	return s
}

// Show makes p the pipeline that is reported on. Call it before Listen, and from one goroutine.
func (s *Server) Show(p Pipeline) {
	switch old := s.pipeline.Load(); {
	case old == nil:
		p.replaced = make(chan struct{})
	case maps.Equal(old.Engines, p.Engines):
		p.run, p.replaced = old.run, old.replaced
	default:
		p.run, p.replaced = old.run+1, make(chan struct{})
		close(old.replaced)
	}
	s.pipeline.Store(&p)
}

func (s *Server) current() *Pipeline { return s.pipeline.Load() }

// Listen starts serving. If the address was not chosen and is taken, as by another pipeline on the same
// machine, the service runs without.
func (s *Server) Listen() error {
	address, on := s.settings.address()
	if !on {
		return nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil && s.settings.Listen == "" {
		s.log.Warn("running without the dashboard and metrics; set http.listen to a free address", "error", err)
		return nil
	}
	if err != nil {
		return option.Errorf("listen", "%w; choose a free host:port, or none", err)
	}
	onLoopback := listener.Addr().(*net.TCPAddr).IP.IsLoopback()
	s.http = &http.Server{
		Handler:           s.routes(gate{token: s.settings.Token, onLoopback: onLoopback}),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
	}
	go func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.log.Error("the HTTP server has stopped", "error", err)
		}
	}()
	s.log.Info("serving the dashboard and metrics", "url", fmt.Sprintf("http://%s/", listener.Addr()))
	return nil
}

// Close stops serving.
func (s *Server) Close() {
	if s.http != nil {
		_ = s.http.Close()
	}
}

func (s *Server) routes(g gate) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", dashboard.Handler())
	mux.Handle("GET /metrics", s.metricsHandler())
	// Restarting would not cure an outage or bad data, and would open a gap in Pub/Sub.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", s.serveReadiness)
	mux.Handle("GET /api/status", g.graded(s.serveStatus))
	mux.Handle("GET /api/dead-letters/summary", g.graded(s.serveLetterSummary))
	mux.Handle("GET /api/dead-letters", g.private(s.serveDeadLetters))
	mux.Handle("GET /api/tap", g.private(s.serveTap))
	if s.settings.Pprof {
		mux.Handle("/debug/pprof/", g.private(pprof.Index))
		mux.Handle("/debug/pprof/profile", g.private(pprof.Profile))
		mux.Handle("/debug/pprof/trace", g.private(pprof.Trace))
	}
	functions := g.private(s.serveDRPC)
	return g.public(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The mux would tidy the path, and so change an argument such as http://example.com.
		if strings.HasPrefix(r.URL.Path, "/drpc/") {
			functions.ServeHTTP(w, r)
		} else {
			mux.ServeHTTP(w, r)
		}
	}))
}
