package redis

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/faultproxy"
	"github.com/downspout-go/downspout/internal/dev/redistest"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // These tests mostly wait.
	m.Run()
}

// A pipeline is a spout's state and what has been delivered from it, across runs.
type pipeline struct {
	*topologytest.Running
	t       *testing.T
	options engine.Options
	sink    *sink
}

// A sink is a Collector that can be out of order.
type sink struct {
	topologytest.Collector
	down    atomic.Bool
	refused atomic.Int64
}

func (s *sink) Open(_ context.Context, task *topology.Task) (topology.Executor, error) {
	return batching.Open(task, batching.Limits{Size: 500, Interval: 10 * time.Millisecond}, batching.Target{Columns: batching.Columns(task.Input), Writer: s})
}

func (s *sink) Deliver(ctx context.Context, batch topology.Batch) error {
	if s.down.Load() {
		s.refused.Add(1)
		return errors.New("the sink is down")
	}
	return s.Collector.Deliver(ctx, batch)
}

func newPipeline(t *testing.T) *pipeline {
	p := &pipeline{t: t, options: engine.Options{State: t.TempDir(), Identity: "test"}, sink: new(sink)}
	p.sink.Demand.Facts = true
	return p
}

func (p *pipeline) topology(spout topology.Spout) *topology.Topology {
	topo := topology.New("test")
	topo.Spout("in", spout).Parallelism(4)
	topo.Bolt("out", p.sink).From("in")
	return topo
}

// start returns once the spout is sure to get what is sent next.
func (p *pipeline) start(spout topology.Spout) *pipeline {
	p.t.Helper()
	p.Running = topologytest.Start(p.t, p.topology(spout), p.options)
	if pubsub, is := spout.(*PubSub); is {
		p.awaitLog("msg=subscribed", connections(pubsub))
	}
	return p
}

// connections returns how many subscriptions a spout makes.
func connections(spout *PubSub) int {
	if spout.Sharded && spout.Cluster {
		return len(spout.Channels)
	}
	return 1
}

// drain runs the spout to the end of what its source holds.
func (p *pipeline) drain(spout topology.Spout) *pipeline {
	p.t.Helper()
	options := p.options
	options.Drain = true
	p.Running = topologytest.Start(p.t, p.topology(spout), options)
	must(p.t, p.Wait())
	return p
}

func (p *pipeline) check(spout topology.Spout) (string, error) {
	p.t.Helper()
	checker, err := engine.New(p.topology(spout), p.options)
	must(p.t, err)
	findings, err := checker.Check(p.t.Context(), false)
	must(p.t, err)
	return strings.Join(findings[0].Lines, "\n"), findings[0].Err
}

func (p *pipeline) await(what string, done func() bool) {
	p.t.Helper()
	servertest.Eventually(p.t, func() error {
		if !done() {
			return fmt.Errorf("still waiting for %s, with %d rows", what, p.sink.Len())
		}
		return nil
	})
}

func (p *pipeline) awaitLog(text string, times int) {
	p.t.Helper()
	p.await(text, func() bool { return strings.Count(p.Logs(), text) >= times })
}

func (p *pipeline) awaitRows(n int) {
	p.t.Helper()
	p.await(fmt.Sprint(n, " rows"), func() bool { return p.sink.Len() >= n })
}

// finish stops the run once the messages have arrived, and expects each of them once.
func (p *pipeline) finish(want ...string) {
	p.t.Helper()
	p.awaitRows(len(want))
	must(p.t, p.Stop())
	if got := p.sink.Strings("_raw"); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		p.t.Fatalf("got %d messages, want %d\ngot  %.40q\nwant %.40q", len(got), len(want), got[:min(len(got), 20)], want[:min(len(want), 20)])
	}
}

func (p *pipeline) expectMeter(name string, want int64) {
	p.t.Helper()
	if got := p.Meter("in", name); got != want {
		p.t.Errorf("%s is %d, want %d", name, got, want)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func numbered(from, to int) []string {
	var messages []string
	for i := from; i < to; i++ {
		messages = append(messages, strconv.Itoa(i)+" "+strings.Repeat("x", i%300))
	}
	return messages
}

const reclaimAfter = 3 * time.Second

// A kind is one of the spouts, and how to send to it.
type kind struct {
	name, option string
	spout        func(r *redistest.Redis, keys ...string) topology.Spout
	command      func(key, message string) []any
}

var (
	pubSubKind = kind{"pubsub", "channels", func(r *redistest.Redis, keys ...string) topology.Spout {
		return &PubSub{URL: r.URL, Options: r.Options, Channels: keys}
	}, func(key, message string) []any { return []any{"publish", key, message} }}
	shardedKind = kind{"sharded", "channels", func(r *redistest.Redis, keys ...string) topology.Spout {
		return &PubSub{URL: r.URL, Options: r.Options, Channels: keys, Sharded: true}
	}, func(key, message string) []any { return []any{"spublish", key, message} }}
	streamKind = kind{"streams", "streams", func(r *redistest.Redis, keys ...string) topology.Spout {
		return &Streams{URL: r.URL, Options: r.Options, Streams: keys, ReclaimAfter: reclaimAfter}
	}, func(key, message string) []any { return []any{"xadd", key, "*", "line", message} }}
	listKind = kind{"list", "lists", func(r *redistest.Redis, keys ...string) topology.Spout {
		return &List{URL: r.URL, Options: r.Options, Lists: keys, ReclaimAfter: reclaimAfter}
	}, func(key, message string) []any { return []any{"rpush", key, message} }}

	allKinds    = []kind{pubSubKind, shardedKind, streamKind, listKind}
	storedKinds = allKinds[2:]
)

func each(t *testing.T, kinds []kind, test func(t *testing.T, k kind)) {
	t.Parallel()
	for _, k := range kinds {
		t.Run(k.name, func(t *testing.T) {
			t.Parallel()
			test(t, k)
		})
	}
}

func (k kind) send(t testing.TB, r *redistest.Redis, key string, messages ...string) {
	t.Helper()
	pipe := r.Pipeline()
	for _, message := range messages {
		pipe.Do(t.Context(), k.command(key, message)...)
	}
	_, err := pipe.Exec(t.Context())
	must(t, err)
}

// undelivered returns how many messages of the key logs Redis holds for readers that have taken them.
func undelivered(t *testing.T, r *redistest.Redis) (n int64) {
	const key = "logs"
	if r.Must("type", key) == "stream" {
		return r.XPending(t.Context(), key, "test").Val().Count
	}
	for _, held := range r.Keys(t.Context(), key+":downspout:test:*").Val() {
		n += r.LLen(t.Context(), held).Val()
	}
	return n
}

// proxied returns r as it is reached through a proxy.
func proxied(t *testing.T, r *redistest.Redis) (*redistest.Redis, *faultproxy.Proxy) {
	proxy, err := faultproxy.Start(r.Servers[0].Addr)
	must(t, err)
	t.Cleanup(proxy.Close)
	behind := *r
	behind.URL, behind.Options.Timeout = option.Secret(proxy.Addr), 2*time.Second
	return &behind, proxy
}
