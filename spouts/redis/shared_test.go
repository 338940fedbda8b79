package redis

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/redistest"
	"github.com/downspout-go/downspout/internal/health"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/spouts/internal/spooled"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
)

const (
	markerChannel = "downspout:markers:0:test:in"
	markEvery     = time.Second
)

// A replica is one process with a pipeline's state and sink, and a directory, keeper and log of its own.
type replica struct {
	*pipeline
	spout topology.Spout

	mu  sync.Mutex
	log strings.Builder
}

func (p *pipeline) replica(spout topology.Spout, worker, workers int) *replica {
	must(p.t, engine.Arrange(p.t.Context(), p.options.State, workers))
	c := &replica{pipeline: &pipeline{t: p.t, options: p.options, sink: p.sink}, spout: spout}
	c.options.Worker = &engine.Worker{Index: worker, Count: workers, Dir: p.t.TempDir()}
	c.options.Keeper, c.options.Log = new(engine.Keeper), slog.New(slog.NewTextHandler(c, nil))
	p.t.Cleanup(c.exit)
	return c
}

func (c *replica) Write(line []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.log.Write(line)
	return c.t.Output().Write(line)
}

func (c *replica) logged(text string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.Count(c.log.String(), text)
}

// awaitNew waits for a step to add text to the log.
func (c *replica) awaitNew(text string, step func()) {
	c.t.Helper()
	before := c.logged(text)
	step()
	c.await(text, func() bool { return c.logged(text) > before })
}

func (c *replica) standBy() {
	e, err := engine.New(c.topology(c.spout), c.options)
	must(c.t, err)
	must(c.t, e.StandBy())
}

// listen returns once the replica is subscribed.
func (c *replica) listen() *replica {
	c.t.Helper()
	before := c.logged("msg=subscribed")
	c.standBy()
	c.await("a subscription", func() bool { return c.logged("msg=subscribed") >= before+connections(c.spout.(*PubSub)) })
	return c
}

// follow returns once the replica can take over.
func (c *replica) follow() *replica {
	c.t.Helper()
	c.awaitNew("in step", c.standBy)
	return c
}

func (c *replica) run() *replica {
	c.Running = topologytest.Start(c.t, c.topology(c.spout), c.options)
	return c
}

func (c *replica) exit() {
	if c.Running != nil {
		c.Kill()
	}
	must(c.t, c.options.Keeper.Close())
}

// spooled returns the content of the replica's spool.
func (c *replica) spooled() (content string) {
	for _, path := range spoolFiles(c.t, &pipeline{options: engine.Options{State: c.options.Worker.Dir}}) {
		bytes, _ := os.ReadFile(path) // It may have been released.
		content += string(bytes)
	}
	return content
}

func TestCopiesTakeOverWithoutGaps(t *testing.T) {
	t.Parallel()
	everything := pubSubKind
	everything.spout = func(r *redistest.Redis, keys ...string) topology.Spout {
		return &PubSub{URL: r.URL, Channels: keys, Patterns: []string{"*"}}
	}
	single := func(t testing.TB) *redistest.Redis { return redistest.Single(t) }
	for name, c := range map[string]struct {
		kind
		open func(testing.TB) *redistest.Redis
	}{"pattern": {everything, single}, "sentinel": {pubSubKind, redistest.Sentinel}, "one shard": {shardedKind, redistest.Cluster}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, p, sent := c.open(t), newPipeline(t), 0
			send := func() { c.send(t, r, "logs", numbered(sent, sent+1000)...); sent += 1000 }
			owner, standby := p.replica(c.spout(r, "logs"), 0, 1).listen().run(), p.replica(c.spout(r, "logs"), 0, 1)
			for round := range 4 {
				standby.follow()
				send()
				p.awaitRows(sent - 900)
				send()
				if round%2 == 0 {
					must(t, owner.Stop())
				}
				owner.exit()
				send()
				standby.awaitNew("without a gap", func() { standby.run() })
				standby.expectMeter("gaps_total", 0)
				owner, standby = standby, owner
			}
			owner.finish(numbered(0, sent)...)
		})
	}
}

func TestCopyThatCameLateReportsTheGap(t *testing.T) {
	t.Parallel()
	r, p := redistest.Single(t), newPipeline(t)
	owner, standby := p.replica(pubSubKind.spout(r, "logs"), 0, 1).listen().run(), p.replica(pubSubKind.spout(r, "logs"), 0, 1)
	standby.follow().exit()
	pubSubKind.send(t, r, "logs", numbered(0, 500)...)
	p.awaitRows(500)
	owner.exit()
	r.Must("publish", "logs", "unheard")
	standby.awaitNew("gap in the takeover", func() { standby.run() })
	pubSubKind.send(t, r, "logs", numbered(500, 1000)...)
	standby.finish(numbered(0, 1000)...)
	standby.expectMeter("gaps_total", 1)

	// Alone, it goes on in its own spool.
	standby.exit()
	standby.awaitNew("gap in the subscription", func() { standby.run() })
	pubSubKind.send(t, r, "logs", numbered(1000, 1500)...)
	standby.finish(numbered(0, 1500)...)
	standby.expectMeter("gaps_total", 1)
}

// Neither copy reads anything between the two restarts, as when the sink is down. Each spool has a hole that only
// the other can fill.
func TestACopyBorrowsWhatItsSpoolLacks(t *testing.T) {
	t.Parallel()
	r, p := redistest.Single(t), newPipeline(t)
	var sent []string
	send := func(n int) {
		messages := numbered(len(sent), len(sent)+n)
		pubSubKind.send(t, r, "logs", messages...)
		sent = append(sent, messages...)
	}
	first := p.replica(pubSubKind.spout(r, "logs"), 0, 1).listen().run()
	second := p.replica(pubSubKind.spout(r, "logs"), 0, 1).follow()
	restart := func(c *replica, meanwhile func()) {
		c.exit()
		meanwhile()
		before := r.Must("get", markerChannel)
		c.listen()
		c.await("its marker", func() bool { return r.Must("get", markerChannel) != before })
		send(100)
	}
	send(500)
	p.awaitRows(len(sent))
	restart(first, func() {
		send(30000) // Several answers' worth.
		sent = append(sent, strings.Repeat("y", topology.MaxMessageSize))
		r.Must("publish", "logs", sent[len(sent)-1])
	})
	restart(second, func() {
		send(500)
		first.run() // The lender is away, and is waited for.
		first.awaitStatus(health.Waiting)
	})

	// A crash in the middle of the loan, and the lender goes on from the borrower's checkpoint.
	p.awaitRows(5000)
	first.Kill()
	second.run().finish(sent...)
	for _, c := range []*replica{first, second} {
		if c.logged("gap in the") > 0 {
			t.Error("a gap was reported")
		}
	}

	// A copy with an empty folder, as a new pod has, borrows the backlog that it came too late for.
	first.exit()
	send(500)
	third := p.replica(pubSubKind.spout(r, "logs"), 0, 1).listen()
	send(500)
	third.awaitNew("from another copy's", func() { third.run() })
	third.finish(sent...)
	third.expectMeter("gaps_total", 0)
}

// The new copy is far from Redis, so the old one has left before the new one's first marker is out.
func TestCopiesThatOverlapForAMomentLoseNothing(t *testing.T) {
	t.Parallel()
	r, p := redistest.Single(t), newPipeline(t)
	old := p.replica(pubSubKind.spout(r, "logs"), 0, 1).listen().run()
	pubSubKind.send(t, r, "logs", numbered(0, 500)...)
	old.finish(numbered(0, 500)...)
	time.Sleep(2 * markEvery) // The marker that follows these messages has gone out.

	behind, proxy := proxied(t, r)
	proxy.SetDelay(100 * time.Millisecond)
	fresh := p.replica(pubSubKind.spout(behind, "logs"), 0, 1).listen()
	pubSubKind.send(t, r, "logs", numbered(500, 600)...)
	old.exit()
	pubSubKind.send(t, r, "logs", numbered(600, 1000)...)
	proxy.SetDelay(0)
	old.listen()
	fresh.run().finish(numbered(0, 1000)...)
	fresh.expectMeter("gaps_total", 0)
}

func TestWorkingCopysBreakIsCoveredByAStandby(t *testing.T) {
	t.Parallel()
	r, p := redistest.Single(t), newPipeline(t)
	behind, proxy := proxied(t, r)
	owner := p.replica(pubSubKind.spout(behind, "logs"), 0, 1).listen().run()
	p.replica(pubSubKind.spout(r, "logs"), 0, 1).follow()
	pubSubKind.send(t, r, "logs", numbered(0, 500)...)
	proxy.Silence()
	pubSubKind.send(t, r, "logs", numbered(500, 1000)...)
	owner.finish(numbered(0, 1000)...)
	owner.expectMeter("gaps_total", 0)
}

func TestCopiesWithOtherChannelsTakeOverWithoutGaps(t *testing.T) {
	t.Parallel()
	r, p := redistest.Single(t), newPipeline(t)
	owner := p.replica(pubSubKind.spout(r, "logs", "old"), 0, 1).listen().run()
	standby := p.replica(pubSubKind.spout(r, "logs", "old"), 0, 1).follow()
	standby.spout = pubSubKind.spout(r, "logs", "new")
	standby.follow() // A reload.
	pubSubKind.send(t, r, "new", "unheard by the owner")
	pubSubKind.send(t, r, "old", numbered(0, 100)...)
	pubSubKind.send(t, r, "logs", numbered(100, 500)...)
	owner.finish(numbered(0, 500)...)
	pubSubKind.send(t, r, "logs", numbered(500, 700)...)
	standby.awaitNew("without a gap", func() { standby.run() })
	pubSubKind.send(t, r, "new", numbered(700, 1000)...)
	standby.finish(numbered(0, 1000)...)
}

// Copies that cannot count alike skip what the last owner may have delivered.
func TestCopiesThatDifferDoubleNothing(t *testing.T) {
	t.Parallel()
	t.Run("shards", func(t *testing.T) {
		t.Parallel()
		r, p := redistest.Cluster(t), newPipeline(t)
		spout := shardedKind.spout(r, "logs", "other")
		standby, owner := p.replica(spout, 0, 1).listen(), p.replica(spout, 0, 1).listen().run()
		shardedKind.send(t, r, "logs", numbered(0, 500)...)
		shardedKind.send(t, r, "other", numbered(500, 1000)...)
		time.Sleep(3 * markEvery) // The owner gets past the last marker, and no other is due.
		owner.finish(numbered(0, 1000)...)
		standby.awaitNew("gap in the takeover", func() { standby.run() })
		shardedKind.send(t, r, "other", numbered(1000, 1500)...)
		standby.finish(numbered(0, 1500)...)
	})
	t.Run("patterns that match very many channels", func(t *testing.T) {
		t.Parallel()
		r, p := redistest.Single(t), newPipeline(t)
		owner := p.replica(&PubSub{URL: r.URL, Patterns: []string{"logs*"}}, 0, 1).listen().run()
		standby := p.replica(&PubSub{URL: r.URL, Patterns: []string{"log*"}}, 0, 1).follow()
		p.await("each copy's first marker", func() bool { return strings.Contains(r.Must("info", "commandstats"), "cmdstat_eval:calls=2,") })
		// Markers are refused from here on, so the owner stops 2,000 channels after the last one.
		r.Must("acl", "setuser", "default", "-eval")
		for i, message := range numbered(0, 2000) {
			r.Must("publish", fmt.Sprint("logs", i), message)
		}
		owner.finish(numbered(0, 2000)...)
		r.Must("acl", "setuser", "default", "+eval")
		standby.awaitNew("gap in the takeover", func() { standby.run() })
		pubSubKind.send(t, r, "logs", numbered(2000, 2500)...)
		standby.finish(numbered(0, 2500)...)
	})
	t.Run("single process", func(t *testing.T) {
		t.Parallel()
		r, p := redistest.Single(t), newPipeline(t)
		early := newPipeline(t).replica(pubSubKind.spout(r, "logs"), 0, 1).listen()
		p.start(&PubSub{URL: r.URL, Patterns: []string{"*"}})
		pubSubKind.send(t, r, "logs", numbered(0, 500)...)
		early.await("a marker", func() bool {
			content := early.spooled()
			return len(content) > 1000 && !strings.HasSuffix(content, "x")
		})
		p.finish(numbered(0, 500)...)
		must(t, engine.Arrange(t.Context(), p.options.State, 1))
		early.options.State, early.sink = p.options.State, p.sink
		early.awaitNew("gap in the takeover", func() { early.run() })
		pubSubKind.send(t, r, "logs", numbered(500, 1000)...)
		early.finish(numbered(0, 1000)...)
	})
}

func TestStandbyTrimsItsSpoolAndIdlesInSilence(t *testing.T) {
	t.Parallel()
	r, p := redistest.Single(t), newPipeline(t)
	spout := &PubSub{URL: r.URL, Channels: []string{"logs"}, SpoolSize: spooled.MinSize}
	owner := p.replica(spout, 0, 1).listen().run()
	standby := p.replica(spout, 0, 1).follow()
	var sent []string
	for round := range 2 {
		for i := range 20 {
			sent = append(sent, numbered(20*round+i, 1000)[0]+strings.Repeat("x", 512<<10))
			r.Must("publish", "logs", sent[len(sent)-1])
		}
		p.awaitRows(len(sent))
		p.await("room", func() bool { return len(standby.spooled()) < 4<<20 && len(owner.spooled()) < 4<<20 })
	}
	p.await("silence", func() bool {
		before := r.Must("get", markerChannel) + standby.spooled()
		time.Sleep(2 * markEvery)
		return r.Must("get", markerChannel)+standby.spooled() == before
	})
	owner.exit()
	r.Must("publish", "logs", "last")
	standby.run().finish(append(sent, "last")...)
	standby.expectMeter("gaps_total", 0)
}

func TestMarkersThatAreDenied(t *testing.T) {
	t.Parallel()
	r := redistest.Single(t)
	spout := &PubSub{URL: option.Secret("reader:secret@" + r.Servers[0].Addr), Channels: []string{"logs"}}
	allow := func(rules ...any) {
		documented := []any{"+@pubsub", "~downspout:*", "+eval", "+time", "+get", "+set", "+persist"}
		r.Must(slices.Concat([]any{"acl", "setuser", "reader", "reset", "on", ">secret", "&logs"}, documented, rules)...)
	}
	for _, rules := range [][]any{{}, {"&downspout:*", "-publish"}, {"&downspout:*", "-eval"}} {
		allow(rules...)
		if err := newPipeline(t).replica(spout, 0, 1).run().Wait(); err == nil || !strings.Contains(err.Error(), markerChannel) {
			t.Errorf("%v: %v", rules, err)
		}
	}

	// Once running, the count goes on from the last marker.
	allow("&downspout:*")
	p := newPipeline(t)
	owner := p.replica(spout, 0, 1).listen().run()
	standby := p.replica(spout, 0, 1).follow()
	r.Must("acl", "setuser", "reader", "-eval")
	owner.awaitNew("publishing markers failed", func() { pubSubKind.send(t, r, "logs", numbered(0, 500)...) })
	owner.finish(numbered(0, 500)...)
	pubSubKind.send(t, r, "logs", numbered(500, 1000)...)
	standby.run().finish(numbered(0, 1000)...)
}

func TestWorkersShareAKeyAndChangeInNumber(t *testing.T) {
	each(t, storedKinds, func(t *testing.T, k kind) {
		r, p, sent := redistest.Single(t), newPipeline(t), 0
		send := func() { k.send(t, r, "logs", numbered(sent, sent+10000)...); sent += 10000 }
		// Every stop comes in mid-flow, and so leaves messages that were taken and not emitted.
		send()
		p.start(k.spout(r, "logs")).awaitRows(1)
		must(t, p.Stop())
		var all []*replica
		for _, workers := range []int{3, 1, 3, 2} {
			all = nil
			for worker := range workers {
				all = append(all, p.replica(k.spout(r, "logs"), worker, workers).run())
				<-all[worker].Engine().Running()
			}
			send()
			all[0].Kill()
			all[0].run()
			<-all[0].Engine().Running()
			send()
			if workers == 2 {
				p.awaitRows(sent)
				p.await("the acknowledgements", func() bool { return undelivered(t, r) == 0 })
			}
			for _, c := range all {
				must(t, c.Stop())
			}
		}
		all[0].finish(numbered(0, sent)...)
	})
}

// The ex-owner goes on taking messages until it next saves, as one does that wakes from a freeze.
func TestFencedWorkerStrandsNothing(t *testing.T) {
	each(t, storedKinds, func(t *testing.T, k kind) {
		r, p := redistest.Single(t), newPipeline(t)
		old := p.replica(k.spout(r, "logs"), 0, 1).run()
		k.send(t, r, "logs", numbered(0, 500)...)
		p.await("the acknowledgements", func() bool { return p.sink.Len() == 500 && undelivered(t, r) == 0 })
		behind, proxy := proxied(t, r)
		proxy.SetDelay(200 * time.Millisecond)
		heir := p.replica(k.spout(behind, "logs"), 0, 1).run()
		<-heir.Engine().Running()
		k.send(t, r, "logs", numbered(500, 3000)...)
		if err := old.Wait(); !errors.Is(err, engine.ErrFenced) {
			t.Errorf("the ex-owner ended with %v", err)
		}
		proxy.SetDelay(0)
		heir.finish(numbered(0, 3000)...)
	})
}

func TestSilentWorkerKeepsItsMessages(t *testing.T) {
	each(t, storedKinds, func(t *testing.T, k kind) {
		r, p := redistest.Single(t), newPipeline(t)
		k.send(t, r, "logs", numbered(0, 2500)...)
		p.sink.down.Store(true)
		second := p.replica(k.spout(r, "logs"), 1, 2).run()
		p.await("a refused batch", func() bool { return p.sink.refused.Load() > 0 && undelivered(t, r) == 2500 })
		second.Kill()
		p.sink.down.Store(false)
		p.replica(k.spout(r, "logs"), 0, 2).run()
		if time.Sleep(reclaimAfter * 3 / 2); p.sink.Len() > 0 {
			t.Fatalf("took %d messages from a fellow worker", p.sink.Len())
		}
		second.run().finish(numbered(0, 2500)...)
	})
}
