package redis

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"

	"github.com/downspout-go/downspout/internal/dev/redistest"
	"github.com/downspout-go/downspout/internal/health"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/spouts/internal/spooled"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
)

// another returns a pipeline that writes to the same sink, with a state of its own.
func (p *pipeline) another() *pipeline {
	other := newPipeline(p.t)
	other.sink = p.sink
	return other
}

// launch is start for a spout that may stand by.
func (p *pipeline) launch(spout topology.Spout) *pipeline {
	p.Running = topologytest.Start(p.t, p.topology(spout), p.options)
	return p
}

func TestASecondCopyWithItsOwnStateStandsBy(t *testing.T) {
	t.Parallel()
	r := redistest.Single(t)
	first := newPipeline(t).start(pubSubKind.spout(r, "logs"))
	second := first.another().launch(pubSubKind.spout(r, "logs"))
	second.awaitLog("give both one shared state", 1)
	second.awaitStatus(health.Paused)

	// A pipeline that writes elsewhere, or reads other channels, is no copy.
	stranger := newPipeline(t)
	stranger.options.Identity = "stranger"
	stranger.start(pubSubKind.spout(r, "logs"))
	first.another().start(pubSubKind.spout(r, "other"))

	pubSubKind.send(t, r, "logs", numbered(0, 500)...)
	stranger.finish(numbered(0, 500)...)
	first.finish(numbered(0, 500)...)
	second.awaitLog("msg=subscribed", 1)
	second.awaitStatus(health.Working)
	second.expectMeter("gaps_total", 1)
	pubSubKind.send(t, r, "logs", numbered(500, 1000)...)
	second.finish(numbered(0, 1000)...)
}

func TestCopiesFindEachOtherWithRightsToTheirOwnChannelOnly(t *testing.T) {
	each(t, []kind{pubSubKind, shardedKind}, func(t *testing.T, k kind) {
		r := redistest.Single(t)
		r.Must("acl", "setuser", "reader", "on", ">pass", "&logs", "+@pubsub")
		limited := *r
		limited.URL = option.Secret("reader:pass@" + r.Servers[0].Addr)
		stranger := newPipeline(t)
		stranger.options.Identity = "stranger"
		stranger.start(k.spout(&limited, "logs"))
		first := newPipeline(t).start(k.spout(&limited, "logs"))
		second := first.another().launch(k.spout(&limited, "logs"))
		second.awaitStatus(health.Paused)

		k.send(t, r, "logs", "a")
		stranger.finish("a")
		first.finish("a")
		second.awaitLog("msg=subscribed", 1)
		k.send(t, r, "logs", "b")
		second.finish("a", "b")
	})
}

func TestOfCopiesThatStartTogetherOneSubscribes(t *testing.T) {
	t.Parallel()
	r := redistest.Single(t)
	r.Servers[0].Freeze()
	copies := []*pipeline{newPipeline(t).launch(pubSubKind.spout(r, "logs"))}
	for range 2 {
		copies = append(copies, copies[0].another().launch(pubSubKind.spout(r, "logs")))
	}
	r.Servers[0].Thaw()
	copies[0].await("a subscriber and two standbys", func() bool {
		logs := copies[0].Logs() + copies[1].Logs() + copies[2].Logs()
		return strings.Contains(logs, "msg=subscribed") && strings.Count(logs, "standing by") >= 2
	})
	if subscribers := r.Must("publish", "logs", "once"); subscribers != "1" {
		t.Errorf("%s copies are subscribed", subscribers)
	}
}

// After a power cut, Redis keeps the dead machine's connections for minutes.
func TestADeadCopysConnectionHoldsNothingUp(t *testing.T) {
	t.Parallel()
	r := redistest.Single(t)
	behind, proxy := proxied(t, r)
	p := newPipeline(t).start(pubSubKind.spout(behind, "logs"))
	proxy.Silence()
	p.Kill()
	p.start(pubSubKind.spout(r, "logs"))
	r.Must("publish", "logs", "heard")
	p.finish("heard")
}

func TestAClonedStateStandsBy(t *testing.T) {
	each(t, storedKinds, func(t *testing.T, k kind) {
		r, original := redistest.Single(t), newPipeline(t)
		k.send(t, r, "logs", numbered(0, 500)...)
		original.drain(k.spout(r, "logs"))
		clone := original.another()
		must(t, os.CopyFS(clone.options.State, os.DirFS(original.options.State)))

		original.launch(k.spout(r, "logs"))
		clone.launch(k.spout(r, "logs"))
		k.send(t, r, "logs", numbered(500, 5000)...)
		original.await("one to stand by", func() bool {
			return strings.Contains(original.Logs()+clone.Logs(), "delete state on the clone")
		})
		working, idle := original, clone
		if strings.Contains(original.Logs(), "standing by") {
			working, idle = clone, original
		}
		idle.awaitStatus(health.Waiting)
		k.send(t, r, "logs", numbered(5000, 10000)...)
		working.finish(numbered(0, 10000)...)

		k.send(t, r, "logs", numbered(10000, 11000)...)
		idle.finish(numbered(0, 11000)...)
	})
}

// The two spools have one ID, and the same position is another message in each.
func TestAClonedLocalFolderTakesOverExactly(t *testing.T) {
	t.Parallel()
	r, p := redistest.Single(t), newPipeline(t)
	original := p.replica(pubSubKind.spout(r, "logs"), 0, 1).listen().run()
	pubSubKind.send(t, r, "logs", numbered(0, 500)...)
	p.awaitRows(500)
	clone := p.replica(pubSubKind.spout(r, "logs"), 0, 1)
	must(t, os.CopyFS(clone.options.Worker.Dir, os.DirFS(original.options.Worker.Dir)))
	pubSubKind.send(t, r, "logs", numbered(500, 1000)...)

	clone.follow()
	pubSubKind.send(t, r, "logs", numbered(1000, 1500)...)
	original.finish(numbered(0, 1500)...)
	original.exit()
	pubSubKind.send(t, r, "logs", numbered(1500, 3000)...)
	clone.awaitNew("without a gap", func() { clone.run() })
	clone.finish(numbered(0, 3000)...)
	clone.expectMeter("gaps_total", 0)
}

func TestSpoolOutlivesTheDeletionOfItsFolder(t *testing.T) {
	t.Parallel()
	r, p := redistest.Single(t), newPipeline(t)
	p.start(&PubSub{URL: r.URL, Channels: []string{"logs"}, SpoolSize: spooled.MinSize})
	sent := numbered(0, 500)
	pubSubKind.send(t, r, "logs", sent...)
	p.awaitRows(len(sent))
	must(t, os.RemoveAll(filepath.Dir(spoolFiles(t, p)[0])))
	send := func(message string) {
		sent = append(sent, message)
		r.Must("publish", "logs", message)
	}
	p.await("the deletion to be noticed", func() bool {
		send("small")
		return strings.Contains(p.Logs(), "were deleted")
	})
	for range 10 { // These need further files.
		send(strings.Repeat("x", 512<<10))
	}
	p.finish(sent...)
	p.expectMeter("spool_dropped_total", 0)
}

// The server is a stand-in that answers HELLO as Dragonfly does.
func TestCopiesOnDragonflyClaimNoExactTakeover(t *testing.T) {
	t.Parallel()
	fake := miniredis.RunT(t)
	fake.Server().SetPreHook(func(peer *server.Peer, command string, _ ...string) bool {
		if command == "HELLO" {
			peer.WriteStrings([]string{"server", "redis", "version", "7.4.0", "dragonfly_version", "df-v1.30.0"})
		}
		return command == "HELLO"
	})
	spout := &PubSub{URL: option.Secret(fake.Addr()), Channels: []string{"logs"}}
	p := newPipeline(t)
	if lines, err := newPipeline(t).check(spout); err != nil || !strings.Contains(lines, "each takeover is a gap") {
		t.Errorf("check said %q, %v", lines, err)
	}
	standby := p.replica(spout, 0, 1).listen()
	owner := p.replica(spout, 0, 1).listen().run()
	owner.await("a marker", func() bool { return fake.Exists(markerChannel) })
	fake.Publish("logs", "first")
	owner.finish("first")
	standby.awaitNew("gap in the takeover", func() { standby.run() })
	if standby.logged("without a gap") > 0 || standby.logged("Dragonfly") == 0 {
		t.Error("the log claims an exact takeover, or does not say why there is none")
	}
}
