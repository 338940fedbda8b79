// Package topologytest runs topologies in tests, on the real engine and with no servers.
//
// For a fake clock, run the test inside testing/synctest: time.Sleep then advances the engine's ticks and
// timeouts at once, and synctest.Wait returns when every task has nothing left to do.
package topologytest

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"sync"
	"testing"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
)

// Running is a topology under test.
type Running struct {
	t      testing.TB
	engine *engine.Engine
	state  string
	stop   context.CancelFunc
	done   chan struct{}
	err    error
	logs   logBuffer
}

// Start runs a topology until the test ends. Unless options say otherwise, its state is a new temporary
// directory and its log is the test's.
func Start(t testing.TB, topo *topology.Topology, options engine.Options) *Running {
	t.Helper()
	ctx, stop := context.WithCancel(context.Background())
	r := &Running{t: t, stop: stop, done: make(chan struct{})}
	if options.State == "" {
		options.State = t.TempDir()
	}
	if options.Log == nil {
		options.Log = slog.New(slog.NewTextHandler(io.MultiWriter(&r.logs, t.Output()), nil))
	}
	r.state = options.State
	if r.engine, r.err = engine.New(topo, options); r.err != nil {
		close(r.done)
		return r
	}
	go func() {
		defer close(r.done)
		r.err = r.engine.Run(ctx)
	}()
	t.Cleanup(r.Kill)
	return r
}

// Run runs a topology to the end of its input, and fails the test if the run fails.
func Run(t testing.TB, topo *topology.Topology) *Running {
	t.Helper()
	r := Start(t, topo, engine.Options{})
	if err := r.Wait(); err != nil {
		t.Fatal(err)
	}
	return r
}

// Wait returns the run's result once it has ended.
func (r *Running) Wait() error {
	<-r.done
	return r.err
}

// Stop ends the run as SIGTERM does.
func (r *Running) Stop() error {
	r.stop()
	return r.Wait()
}

// Kill ends the run as kill -9 does.
func (r *Running) Kill() {
	if r.engine != nil {
		r.engine.Kill()
	}
	<-r.done
}

// Engine returns the engine, or nil if the topology was refused.
func (r *Running) Engine() *engine.Engine { return r.engine }

// DeadLetters returns the dead letters that have been saved.
func (r *Running) DeadLetters() []engine.DeadLetter {
	r.t.Helper()
	saved, err := engine.OpenSaved(context.Background(), r.state)
	if err != nil {
		r.t.Fatal(err)
	}
	var letters []engine.DeadLetter
	for letter, err := range saved.DeadLetters() {
		if err != nil {
			r.t.Fatal(err)
		}
		letters = append(letters, letter)
	}
	return letters
}

// Meter returns one of a component's counters or gauges.
func (r *Running) Meter(component, name string) int64 { return r.engine.Meters()[component][name] }

// Logs returns what has been logged.
func (r *Running) Logs() string {
	r.logs.mu.Lock()
	defer r.logs.mu.Unlock()
	return r.logs.text.String()
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}
