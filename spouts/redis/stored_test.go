package redis

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/downspout-go/downspout/internal/dev/redistest"
)

func TestExactlyOnceAcrossCrashesAndBrokenLinks(t *testing.T) {
	each(t, storedKinds, func(t *testing.T, k kind) {
		r, p, random := redistest.Single(t), newPipeline(t), rand.New(rand.NewPCG(5, 6))
		behind, proxy := proxied(t, r)
		const rounds, each = 20, 1500
		for round := range rounds {
			k.send(t, r, "logs", numbered(round*each, (round+1)*each)...)
			p.sink.down.Store(round%5 == 1)
			p.start(k.spout(behind, "logs"))
			time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond)
			if proxy.Drop(); round%2 == 0 {
				time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
			}
			p.Kill()
		}
		p.start(k.spout(behind, "logs")).awaitRows(rounds * each)
		p.await("the acknowledgements", func() bool { return undelivered(t, r) == 0 })
		p.finish(numbered(0, rounds*each)...)
	})
}

func TestLostReplyLosesNothing(t *testing.T) {
	each(t, storedKinds, func(t *testing.T, k kind) {
		r := redistest.Single(t)
		behind, proxy := proxied(t, r)
		k.send(t, r, "logs", "first")
		p := newPipeline(t).start(k.spout(behind, "logs"))
		p.awaitRows(1)
		proxy.Silence()
		k.send(t, r, "logs", numbered(0, 100)...)
		p.finish(append(numbered(0, 100), "first")...)
	})
}

// A reader whose sink is down is alive, and keeps its messages until it dies.
func TestOnlyTheDeadAreReclaimedFrom(t *testing.T) {
	each(t, storedKinds, func(t *testing.T, k kind) {
		r, stalled := redistest.Single(t), newPipeline(t)
		k.send(t, r, "logs", numbered(0, 2500)...)
		stalled.sink.down.Store(true)
		stalled.start(k.spout(r, "logs"))
		stalled.await("a refused batch", func() bool { return stalled.sink.refused.Load() > 0 && undelivered(t, r) == 2500 })

		p := newPipeline(t).start(k.spout(r, "logs"))
		time.Sleep(reclaimAfter * 3 / 2)
		if p.sink.Len() > 0 {
			t.Fatalf("took %d messages from the living", p.sink.Len())
		}
		stalled.Kill()
		p.finish(numbered(0, 2500)...)
		p.expectMeter("reclaimed_messages_total", 2500)
		if n := undelivered(t, r); n > 0 {
			t.Errorf("%d messages are still held", n)
		}
	})
}

func TestDryRunAndCheckChangeNothing(t *testing.T) {
	each(t, storedKinds, func(t *testing.T, k kind) {
		r, p := redistest.Single(t), newPipeline(t)
		k.send(t, r, "logs", numbered(0, 3000)...)
		r.Must("save")
		if lines, err := p.check(k.spout(r, "logs")); err != nil || !strings.Contains(lines, "3000") {
			t.Errorf("check said %q, %v", lines, err)
		}
		p.options.DryRun, p.options.Divert = true, p.sink
		p.drain(k.spout(r, "logs")).finish(numbered(0, 3000)...)
		if !strings.Contains(r.Must("info", "persistence"), "rdb_changes_since_last_save:0") {
			t.Error("Redis was changed")
		}
	})
}

func TestDrainWorksOnAFullRedis(t *testing.T) {
	each(t, storedKinds, func(t *testing.T, k kind) {
		r, p := redistest.Single(t), newPipeline(t)
		p.drain(k.spout(r, "logs", "empty"))
		k.send(t, r, "logs", numbered(0, 3000)...)
		r.Must("config", "set", "maxmemory", "1")
		p.drain(k.spout(r, "logs", "empty")).finish(numbered(0, 3000)...)
		if n := undelivered(t, r); n > 0 {
			t.Errorf("%d messages are still held", n)
		}
	})
}

func TestStreamEntriesBecomeMessages(t *testing.T) {
	t.Parallel()
	r := redistest.Single(t)
	r.Must("xadd", "logs", "1700000000000-5", "line", "one")
	r.Must("xadd", "logs", "1700000000000-1000000", "host", `"a"`, "line", "two", "z", "")
	r.Must("xadd", "logs", "1700000000001-0", "other", "three")

	p := newPipeline(t).drain(&Streams{URL: r.URL, Streams: []string{"logs"}})
	p.finish("one", `{"host":"\"a\"","line":"two","z":""}`, "three")
	if rows := p.sink.Tuples(); rows[0].Int("_offset") != 1700000000000000005 || !rows[1].IsNull("_offset") {
		t.Errorf("got offsets %q", p.sink.Strings("_offset"))
	}

	p = newPipeline(t).drain(&Streams{URL: r.URL, Streams: []string{"logs"}, Group: "picky", Field: "line"})
	p.finish("one", "two")
	if letters := p.DeadLetters(); len(letters) != 1 || letters[0].Raw != `{"other":"three"}` || !strings.Contains(letters[0].Reason, `no field "line"`) {
		t.Errorf("got dead letters %v", letters)
	}

	late := &Streams{URL: r.URL, Streams: []string{"logs"}, Group: "late", Start: "latest"}
	p = newPipeline(t).drain(late)
	streamKind.send(t, r, "logs", "four")
	p.drain(late).finish("four")
}

func TestTrimmedEntriesAreCounted(t *testing.T) {
	t.Parallel()
	r, p := redistest.Single(t), newPipeline(t)
	spout := &Streams{URL: r.URL, Streams: []string{"logs"}, ReclaimAfter: time.Second}
	var want []string
	round := func(from, to, keep int, missed int64) {
		t.Helper()
		streamKind.send(t, r, "logs", numbered(from, to)...)
		r.Must("xtrim", "logs", "maxlen", keep)
		want = append(want, numbered(max(from, to-keep), to)...)
		p.drain(spout).finish(want...)
		p.expectMeter("missed_messages_total", missed)
	}
	round(0, 100, 60, 0) // before the group was made
	round(100, 200, 100, 0)
	round(200, 300, 70, 30)
	round(300, 400, 100, 0)
	round(400, 500, 95, 5)
	round(500, 510, 0, 10)

	// These are trimmed after a consumer of another program has read them and died.
	streamKind.send(t, r, "logs", numbered(600, 610)...)
	must(t, r.XReadGroup(t.Context(), &goredis.XReadGroupArgs{Group: "test", Consumer: "other", Streams: []string{"logs", ">"}, Block: -1}).Err())
	r.Must("xtrim", "logs", "maxlen", 6)
	p.start(spout).finish(append(want, numbered(604, 610)...)...)
	p.expectMeter("missed_messages_total", 4)
}

func TestGroupResetWinsAndStreamMayBeRecreated(t *testing.T) {
	t.Parallel()
	r, p := redistest.Single(t), newPipeline(t)
	spout := streamKind.spout(r, "logs")
	streamKind.send(t, r, "logs", "a", "b")
	p.drain(spout)
	r.Must("xgroup", "setid", "logs", "test", "0")
	p.start(spout).awaitLog("moved back", 1)
	p.awaitRows(4)
	r.Must("del", "logs")
	r.Must("xadd", "logs", "1-1", "line", "c")
	p.finish("a", "b", "a", "b", "c")
}

func TestOldLanesAreRemoved(t *testing.T) {
	t.Parallel()
	r, p := redistest.Single(t), newPipeline(t)
	r.Options.Timeout = time.Second
	for _, message := range numbered(0, 3) {
		streamKind.send(t, r, "logs", message)
		p.drain(streamKind.spout(r, "logs"))
	}
	old := r.XInfoConsumers(t.Context(), "logs", "test").Val()
	old = slices.DeleteFunc(old, func(c goredis.XInfoConsumer) bool { return !strings.Contains(c.Name, "/") })
	if len(old) == 0 {
		t.Fatal("no lane is left to remove")
	}
	p.start(streamKind.spout(r, "logs"))
	for _, lane := range old {
		p.await(lane.Name, func() bool { return !strings.Contains(r.Must("xinfo", "consumers", "logs", "test"), lane.Name) })
	}
	p.finish(numbered(0, 3)...)
}

// Small messages come first, so nothing that was read before says how large the next are.
func TestLargeListEntriesAreFetchedByBytes(t *testing.T) {
	t.Parallel()
	r := redistest.Single(t)
	sent := numbered(0, 3000)
	listKind.send(t, r, "logs", sent...)
	for range 60 {
		sent = append(sent, strings.Repeat("x", 1<<20))
		r.Must("rpush", "logs", sent[len(sent)-1])
	}
	r.Must("config", "set", "slowlog-log-slower-than", 0, "slowlog-max-len", 10000)
	newPipeline(t).drain(listKind.spout(r, "logs")).finish(sent...)
	moves := 0
	for _, entry := range r.SlowLogGet(t.Context(), -1).Val() {
		if strings.EqualFold(entry.Args[0], "rpush") {
			moves++
		}
	}
	if moves < 60 {
		t.Errorf("60 MiB were taken in %d fetches", moves)
	}
}
