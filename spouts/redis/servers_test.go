package redis

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/downspout-go/downspout/internal/dev/redistest"
	"github.com/downspout-go/downspout/internal/plan"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/option/redisconn"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

func TestFactsAndOversizeMessages(t *testing.T) {
	each(t, allKinds, func(t *testing.T, k kind) {
		r, began := redistest.Single(t), time.Now()
		p := newPipeline(t).start(k.spout(r, "logs"))
		largest := strings.Repeat("x", topology.MaxMessageSize)
		k.send(t, r, "logs", "", "\xff\r\n", largest+"y", largest)
		p.finish("", "\xff\r\n", largest)
		rows := p.sink.Tuples()
		for i, row := range rows {
			if row.String("_channel") != "logs" || row.Time("_received_at").Before(began.Add(-time.Minute)) || i > 0 && row.Int("_offset") <= rows[i-1].Int("_offset") {
				t.Errorf("row %d is from %q at %v, offset %d", i, row.String("_channel"), row.Time("_received_at"), row.Int("_offset"))
			}
		}
		if letters := p.DeadLetters(); len(letters) != 1 || !strings.Contains(letters[0].Reason, "larger than") || !strings.HasPrefix(letters[0].Raw, "xxx") {
			t.Errorf("got %d dead letters", len(letters))
		}
	})
}

func TestFramesSayWhenTheirFirstMessageArrived(t *testing.T) {
	each(t, allKinds, func(t *testing.T, k kind) {
		r := redistest.Single(t)
		run := newPipeline(t).start(k.spout(r, "logs"))
		<-run.Engine().Running()
		var received atomic.Int64
		_, err := run.Engine().Tap("in", func(_ string, frame *tuple.Frame) {
			at, _ := frame.Received()
			received.Store(at.UnixNano())
		})
		must(t, err)
		k.send(t, r, "logs", "one")
		run.finish("one")
		row := run.sink.Tuples()[0]
		want := row.Time("_received_at")
		if k.option == "streams" {
			want = time.UnixMilli(row.Int("_offset") / 1e6)
		}
		if received.Load() != want.UnixNano() {
			t.Errorf("the frame says %v, want %v", time.Unix(0, received.Load()), want)
		}
	})
}

func TestFailover(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		start func(testing.TB) *redistest.Redis
		kill  bool
	}{"sentinel": {redistest.Sentinel, true}, "deposed": {redistest.Sentinel, false}, "cluster": {redistest.Cluster, true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := c.start(t)
			r.Options.Timeout = 3 * time.Second
			// In the cluster, the keys with the tag logs move and the others stay.
			keys := func(k kind) []string { return []string{"{logs}" + k.name, "{other}" + k.name} }
			var pipelines []*pipeline
			for _, k := range allKinds {
				p := newPipeline(t).start(k.spout(r, keys(k)...))
				k.send(t, r, keys(k)[0], numbered(0, 100)...)
				k.send(t, r, keys(k)[1], numbered(100, 200)...)
				p.awaitRows(200)
				pipelines = append(pipelines, p)
			}
			r.FailOver(c.kill)
			for i, k := range allKinds {
				p := pipelines[i]
				if k.option == "channels" {
					p.awaitLog("server="+r.Servers[1].Addr, 1)
				}
				k.send(t, r, keys(k)[0], numbered(200, 300)...)
				k.send(t, r, keys(k)[1], numbered(300, 400)...)
				p.finish(numbered(0, 400)...)
			}
		})
	}
}

func TestTLSWithAnACLUser(t *testing.T) {
	each(t, allKinds, func(t *testing.T, k kind) {
		r, p := redistest.Secured(t), newPipeline(t)
		r.Options.Timeout = 2 * time.Second
		if lines, err := p.check(k.spout(r, "logs")); err != nil || !strings.Contains(lines, "exactly once") {
			t.Fatalf("check said %q, %v", lines, err)
		}
		p.start(k.spout(r, "logs"))
		k.send(t, r, "logs", numbered(0, 3000)...)
		time.Sleep(r.Options.Timeout / 4) // A PING is refused.
		k.send(t, r, "logs", "last")
		p.finish(append(numbered(0, 3000), "last")...)
		if strings.Contains(p.Logs(), "WARN") {
			t.Error(p.Logs())
		}
	})
}

func TestRefusalsNameTheOption(t *testing.T) {
	t.Parallel()
	secured, sentinel, plain := redistest.Secured(t), redistest.Sentinel(t), redistest.Single(t)
	plain.Must("set", "text", "?")
	edit := func(r *redistest.Redis, change func(*redistest.Redis)) *redistest.Redis {
		changed := *r
		change(&changed)
		return &changed
	}
	for _, k := range allKinds {
		for _, c := range []struct {
			r                *redistest.Redis
			key, option, say string
		}{
			{edit(secured, func(r *redistest.Redis) {
				r.URL = option.Secret(strings.Replace(string(r.URL), "hunter2", "hunter3", 1))
			}), "logs", "url", "refused the user or the password"},
			{edit(secured, func(r *redistest.Redis) { r.Options.Password = "hunter3" }), "logs", "password", "refused the user or the password"},
			{&redistest.Redis{URL: option.Secret(secured.Servers[0].Addr)}, "logs", "url", "wants a password"},
			{edit(secured, func(r *redistest.Redis) { r.Options.TLS = nil }), "logs", "tls", "certificate is not accepted"},
			{secured, "secrets", k.option, "denies the user"},
			{edit(plain, func(r *redistest.Redis) { r.Options.Cluster = true }), "logs", "cluster", "not part of"},
			{edit(plain, func(r *redistest.Redis) { r.URL += "/99" }), "logs", "url", "no database 99"},
			{edit(plain, func(r *redistest.Redis) { r.Options.Sentinel = &redisconn.Sentinel{Primary: "main"} }), "logs", "url", "not a Sentinel"},
			{edit(sentinel, func(r *redistest.Redis) { r.Options.Sentinel = &redisconn.Sentinel{Primary: "main"} }), "logs", "sentinel.password", "refused"},
			{edit(sentinel, func(r *redistest.Redis) { r.Options.Sentinel = &redisconn.Sentinel{Primary: "mian", Password: "watch"} }), "logs", "sentinel.primary", "no primary"},
			{plain, "text", k.option, "another type"},
		} {
			if c.key == "text" && k.option == "channels" {
				continue
			}
			p := newPipeline(t)
			_, checkErr := p.check(k.spout(c.r, c.key))
			p.Running = topologytest.Start(t, p.topology(k.spout(c.r, c.key)), p.options)
			for _, err := range []error{checkErr, p.Wait()} {
				if mistake, is := errors.AsType[*option.Error](err); !is || mistake.Key != c.option || !strings.Contains(err.Error(), c.say) ||
					strings.Contains(err.Error()+p.Logs(), "hunter") {
					t.Errorf("%s: want %s: …%s…, got %v", k.name, c.option, c.say, err)
				}
			}
		}
	}
}

func TestUnknownHostIsNamedAndRetried(t *testing.T) {
	// No lookup leaves the machine.
	resolver := net.DefaultResolver
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("no DNS") }}
	defer func() { net.DefaultResolver = resolver }()
	for _, k := range allKinds {
		p, spout := newPipeline(t), k.spout(&redistest.Redis{URL: "redis://redis.invalid"}, "logs")
		if _, err := p.check(spout); err == nil || !strings.Contains(err.Error(), `url: the host "redis.invalid" is unknown`) {
			t.Errorf("%s: got %v", k.name, err)
		}
		p.Running = topologytest.Start(t, p.topology(spout), p.options)
		p.awaitLog("is unknown", 1)
		must(t, p.Stop())
	}
}

func TestMistakesInOptions(t *testing.T) {
	logs := []string{"logs"}
	for key, spouts := range map[string][]topology.Spout{
		"channels":      {&PubSub{}},
		"channels.1":    {&PubSub{Channels: slices.Repeat(logs, 2)}},
		"patterns":      {&PubSub{Patterns: logs, Sharded: true}},
		"spool_size":    {&PubSub{Channels: logs, SpoolSize: option.MiB}},
		"url":           {&PubSub{Channels: logs, URL: "http://a:hunter2@b"}, &List{Lists: logs, URL: "redis://a:hunter2%@b"}},
		"nodes":         {&Streams{Streams: logs, Options: redisconn.Options{Nodes: []string{"b:1"}}}},
		"nodes.0":       {&Streams{Streams: logs, Options: redisconn.Options{Cluster: true, Nodes: []string{"b"}}}},
		"reclaim_after": {&List{Lists: logs, ReclaimAfter: time.Millisecond}},
		"lists.0":       {&List{Lists: []string{"a}"}, Options: redisconn.Options{Cluster: true}}},
	} {
		for _, spout := range spouts {
			_, err := plan.New(newPipeline(t).topology(spout))
			if mistake, is := errors.AsType[*option.Error](err); !is || mistake.Key != key || strings.Contains(err.Error(), "hunter") {
				t.Errorf("want a mistake in %s, got %v", key, err)
			}
		}
	}
}

// These are the rules that docs/redis.md gives.
func TestLeastPermissions(t *testing.T) {
	t.Parallel()
	r := redistest.Cluster(t)
	for _, server := range r.Servers {
		node := redistest.Connect(t, server.Addr, redisconn.Options{})
		for user, rules := range map[string][]any{
			"channels": {"&logs*", "+@pubsub"},
			"streams":  {"~logs*", "+@stream"},
			"lists":    {"~logslist*", "~{logslist}*", "+@list", "+@hash", "+eval", "+time"},
		} {
			node.Must(append([]any{"acl", "setuser", user, "on", ">pass", "+cluster|slots", "+command"}, rules...)...)
		}
	}
	for _, k := range allKinds {
		limited := *r
		limited.URL = option.Secret(k.option+":pass@") + r.URL
		p := newPipeline(t).start(k.spout(&limited, "logs"+k.name))
		k.send(t, r, "logs"+k.name, "a", "b")
		p.finish("a", "b")
		if strings.Contains(p.Logs(), "WARN") {
			t.Error(p.Logs())
		}
	}
}
