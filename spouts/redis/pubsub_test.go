package redis

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/redistest"
	"github.com/downspout-go/downspout/internal/health"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/option/redisconn"
	"github.com/downspout-go/downspout/spouts/internal/spooled"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
)

func TestOverlappingSubscriptionsGiveOneRow(t *testing.T) {
	t.Parallel()
	r := redistest.Single(t)
	p := newPipeline(t).start(&PubSub{URL: r.URL, Channels: []string{"logs.a"}, Patterns: []string{"logs.*", "*.b"}})
	channels := []string{"logs.a", "logs.a", "logs.b", "logs.b", "logs.a", "x.b", "logs.c"}
	for _, channel := range append(channels, "other") {
		r.Must("publish", channel, "same")
	}
	p.finish(slices.Repeat([]string{"same"}, len(channels))...)
	if got := p.sink.Strings("_channel"); !slices.Equal(got, channels) {
		t.Errorf("got channels %q", got)
	}
	p.expectMeter("gaps_total", 0)
}

func TestMiniredis(t *testing.T) {
	t.Parallel()
	server := miniredis.RunT(t)
	p := newPipeline(t).start(&PubSub{URL: option.Secret(server.Addr()), Channels: []string{"logs"}, Patterns: []string{"l*"}})
	for _, message := range numbered(0, 500) {
		server.Publish("logs", message)
	}
	p.finish(numbered(0, 500)...)
}

func TestAStoppedRunListensUntilTheProcessExits(t *testing.T) {
	t.Parallel()
	r, p := redistest.Single(t), newPipeline(t)
	behind, proxy := proxied(t, r)
	p.options.Keeper = new(engine.Keeper)
	p.start(pubSubKind.spout(behind, "logs"))
	pubSubKind.send(t, r, "logs", numbered(0, 1000)...)
	must(t, p.Stop())
	proxy.SetDelay(10 * time.Millisecond) // Some of these are still on their way when the process exits.
	pubSubKind.send(t, r, "logs", numbered(1000, 3000)...)
	must(t, p.options.Keeper.Close())

	p.options.Keeper = nil
	p.drain(pubSubKind.spout(r, "logs")).finish(numbered(0, 3000)...)
	if size := spoolSize(t, p); size > 200 {
		t.Errorf("%d bytes are left in the spool", size)
	}
}

func spoolFiles(t *testing.T, p *pipeline) (paths []string) {
	must(t, filepath.WalkDir(p.options.State, func(path string, _ os.DirEntry, _ error) error {
		if strings.HasSuffix(path, ".v1") {
			paths = append(paths, path)
		}
		return nil
	}))
	return paths
}

func spoolSize(t *testing.T, p *pipeline) (size int64) {
	for _, path := range spoolFiles(t, p) {
		if info, err := os.Stat(path); err == nil {
			size += info.Size()
		}
	}
	return size
}

func TestGapsAreReported(t *testing.T) {
	t.Parallel()
	r := redistest.Single(t)
	behind, proxy := proxied(t, r)
	server, p := r.Servers[0], newPipeline(t)
	server.Kill()
	p.Running = topologytest.Start(t, p.topology(pubSubKind.spout(behind, "logs")), p.options)
	p.awaitLog("subscribing to Redis failed", 1)
	var sent []string
	for i, fault := range []func(){
		func() { must(t, server.Start(t.Context())) },
		func() { r.Must("client", "kill", "type", "pubsub") },
		proxy.Silence,
	} {
		fault()
		p.awaitLog("msg=subscribed", i+1)
		p.expectMeter("gaps_total", int64(i+1))
		sent = append(sent, fmt.Sprint(i))
		r.Must("publish", "logs", i)
		p.awaitRows(i + 1)
	}
	p.finish(sent...)

	p.start(pubSubKind.spout(r, "logs")).expectMeter("gaps_total", 1)
	if logs := p.Logs(); !strings.Contains(logs, " from=20") || !strings.Contains(logs, " to=20") {
		t.Errorf("the gap across the restart has no start or end:\n%s", logs)
	}
}

// neverReady is a sink whose server is down at start.
type neverReady struct{ topologytest.Collector }

func (*neverReady) Needs(context.Context, topology.Inquiry) (topology.Demand, error) {
	return topology.Demand{}, topology.Temporary(errors.New("the server is down"))
}

// spoolOnly starts a run that reads nothing from its spool.
func spoolOnly(p *pipeline, spout *PubSub) {
	topo := topology.New("test")
	topo.Spout("in", spout)
	topo.Bolt("out", new(neverReady)).From("in")
	p.Running = topologytest.Start(p.t, topo, p.options)
	p.awaitLog("msg=subscribed", 1)
}

func TestCrashWithADamagedSpool(t *testing.T) {
	t.Parallel()
	r, p := redistest.Single(t), newPipeline(t)
	spout := &PubSub{URL: r.URL, Channels: []string{"logs"}}
	spoolOnly(p, spout)
	pubSubKind.send(t, r, "logs", "first", "second", "third")
	path := ""
	var content []byte
	p.await("the spool", func() bool {
		if files := spoolFiles(t, p); files != nil {
			path = files[0]
			content, _ = os.ReadFile(path)
		}
		return strings.Contains(string(content), "third")
	})
	// A crash would not have closed the spool.
	p.Kill()
	for _, path := range spoolFiles(t, p) {
		must(t, os.Remove(path))
	}
	must(t, os.WriteFile(path, []byte(strings.Replace(string(content), "second", "sec0nd", 1)), 0o600))

	if lines, err := p.check(spout); err != nil || !strings.Contains(lines, fmt.Sprintf("holds %dB", len(content))) {
		t.Errorf("check said %q, %v", lines, err)
	}
	p.start(spout).finish("first", "third")
	p.expectMeter("spool_damaged_bytes_total", 34)
	p.expectMeter("gaps_total", 1)
}

func TestDrainEndsAtWhatTheSpoolHeld(t *testing.T) {
	t.Parallel()
	r, p := redistest.Single(t), newPipeline(t)
	spout := &PubSub{URL: r.URL, Channels: []string{"logs"}}
	spoolOnly(p, spout)
	pubSubKind.send(t, r, "logs", numbered(0, 5000)...)
	_ = p.Stop()
	p.drain(spout).finish(numbered(0, 5000)...)
	p.drain(spout).finish(numbered(0, 5000)...)
}

func TestFullSpoolDropsAndResumes(t *testing.T) {
	t.Parallel()
	r, p := redistest.Single(t), newPipeline(t)
	p.sink.down.Store(true)
	p.start(&PubSub{URL: r.URL, Channels: []string{"logs"}, SpoolSize: spooled.MinSize})
	const sent = 40
	for range sent {
		r.Must("publish", "logs", strings.Repeat("x", 512<<10))
	}
	p.await("drops", func() bool { return p.Meter("in", "spool_dropped_total") >= sent-31 })
	p.awaitStatus(health.Losing)
	p.sink.down.Store(false)
	p.await("room", func() bool { return p.sink.Len() == 31 && p.Meter("in", "spool_bytes") < 4<<20 })
	p.awaitStatus(health.Working) // With no further message to show that there is room.
	r.Must("publish", "logs", "after")
	p.awaitRows(32)
	must(t, p.Stop())
	p.expectMeter("spool_dropped_total", sent-31)
	if logs := p.Logs(); strings.Count(logs, "the spool is full") != 1 || !strings.Contains(logs, "dropped=9") {
		t.Errorf("logged:\n%s", logs)
	}
}

func TestReloadKeepsTheSubscription(t *testing.T) {
	t.Parallel()
	r, p := redistest.Single(t), newPipeline(t)
	p.options.Keeper = new(engine.Keeper)
	p.start(pubSubKind.spout(r, "logs"))
	for i := range 5 {
		pubSubKind.send(t, r, "logs", numbered(1000*i, 1000*i+500)...)
		p.Engine().Suspend()
		_ = p.Wait()
		pubSubKind.send(t, r, "logs", numbered(1000*i+500, 1000*i+1000)...)
		spout := &PubSub{URL: r.URL, Channels: []string{"logs"}, SpoolSize: option.Size(i+1) * option.GiB}
		p.Running = topologytest.Start(t, p.topology(spout), p.options)
		<-p.Engine().Running()
		p.expectMeter("gaps_total", 0)
	}
	p.Engine().Suspend()
	_ = p.Wait()
	p.start(pubSubKind.spout(r, "other")).expectMeter("gaps_total", 1)
	r.Must("publish", "logs", "unheard")
	r.Must("publish", "other", "heard")
	p.finish(append(numbered(0, 5000), "heard")...)
	must(t, p.options.Keeper.Close())
}

func TestShardChannelFollowsItsSlot(t *testing.T) {
	t.Parallel()
	r := redistest.Cluster(t)
	p := newPipeline(t).start(shardedKind.spout(r, "logs"))
	slot, target := r.Must("cluster", "keyslot", "logs"), redistest.Connect(t, r.Servers[2].Addr, redisconn.Options{})
	for _, node := range []*redistest.Redis{target, redistest.Connect(t, r.Servers[0].Addr, redisconn.Options{})} {
		node.Must("cluster", "setslot", slot, "node", target.Must("cluster", "myid"))
		target.Must("cluster", "bumpepoch")
	}
	p.awaitLog("server="+r.Servers[2].Addr, 1)
	target.Await("1", "spublish", "logs", "moved")
	p.finish("moved")
}

// panicsAt is a log that cannot bear one message.
type panicsAt string

func (p panicsAt) Write(line []byte) (int, error) {
	if strings.Contains(string(line), string(p)) {
		panic("the log is broken")
	}
	return len(line), nil
}

func TestAPanicInTheBackgroundEndsTheRunWithAnError(t *testing.T) {
	each(t, allKinds, func(t *testing.T, k kind) {
		r, p := redistest.Single(t), newPipeline(t)
		r.Servers[0].Kill()
		p.options.Log = slog.New(slog.NewTextHandler(panicsAt("retrying"), nil))
		if err := p.launch(k.spout(r, "logs")).Wait(); err == nil || !strings.Contains(err.Error(), "panic: the log is broken") {
			t.Errorf("the run ended with %v", err)
		}
	})
}
