package redis

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/redistest"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

var visitFields = []tuple.Field{{Name: "user", Type: tuple.String}, {Name: "path", Type: tuple.String}, {Name: "time", Type: tuple.Time}}

func visits() *topologytest.Feeder {
	return topologytest.Rows(visitFields,
		[]any{"ann", "/a", time.Unix(3, 5e8)}, []any{"bob", "/b\r\n", time.Unix(2, 0)},
		[]any{nil, "/nobody", time.Unix(4, 0)}, []any{"ann", "/c", nil})
}

func start(t *testing.T, r *redistest.Redis, spout topology.Spout, sink Sink) *topologytest.Running {
	sink.URL, sink.Options = r.URL, r.Options
	topo := topology.New("test")
	topo.Spout("in", spout)
	topo.Bolt("out", &sink).From("in")
	return topologytest.Start(t, topo, engine.Options{})
}

func run(t *testing.T, r *redistest.Redis, spout topology.Spout, sink Sink) *topologytest.Running {
	t.Helper()
	running := start(t, r, spout, sink)
	if err := running.Wait(); err != nil {
		t.Fatal(err)
	}
	return running
}

func expect(t *testing.T, r *redistest.Redis, want string, command ...any) {
	t.Helper()
	if got := r.Must(command...); got != want {
		t.Errorf("%v gave %q, want %q", command, got, want)
	}
}

func TestWrites(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB) *redistest.Redis{
		"cluster": redistest.Cluster, "sentinel": redistest.Sentinel, "tls": redistest.Secured,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, user := start(t), []string{"user"}
			letters := run(t, r, visits(), Sink{Write: String, Key: "logs:json:", By: user, TTL: time.Hour}).DeadLetters()
			if len(letters) != 1 || letters[0].Reason != `field "user": it has no value` {
				t.Errorf("got dead letters %v", letters)
			}
			expect(t, r, `{"user":"ann","path":"/c","time":null}`, "get", "logs:json:ann")

			run(t, r, visits(), Sink{Write: String, Key: "logs:path:", By: user, Value: "path"})
			expect(t, r, "/b\r\n", "get", "logs:path:bob")
			expect(t, r, "-1", "ttl", "logs:path:bob")

			r.Must("hset", "logs:hash:ann", "time", "stale")
			run(t, r, visits(), Sink{Write: Hash, Key: "logs:hash:", By: user, Fields: []string{"path", "time"}, TTL: time.Hour})
			expect(t, r, "[path /c]", "hgetall", "logs:hash:ann")
			expect(t, r, "1970-01-01T00:00:02Z", "hget", "logs:hash:bob", "time")

			run(t, r, visits(), Sink{Write: SortedSet, Key: "logs:recent", Value: "path", Score: "time", MaxLen: 2, TTL: time.Hour})
			expect(t, r, "[/a 3.5 /nobody 4]", "zrange", "logs:recent", 0, -1, "withscores")

			run(t, r, visits(), Sink{Write: Stream, Key: "logs:stream", Fields: []string{"user"}, MaxLen: 1000, TTL: time.Hour})
			var entries []string
			for _, entry := range r.XRange(t.Context(), "logs:stream", "-", "+").Val() {
				entries = append(entries, fmt.Sprint(entry.Values["user"]))
			}
			if !slices.Equal(entries, []string{"ann", "bob", "", "ann"}) {
				t.Errorf("got entries %q", entries)
			}
			for _, key := range []string{"logs:json:ann", "logs:hash:bob", "logs:recent", "logs:stream"} {
				if ttl := r.TTL(t.Context(), key).Val(); ttl <= 0 || ttl > time.Hour {
					t.Errorf("%s expires in %v", key, ttl)
				}
			}
		})
	}
}

func TestPublish(t *testing.T) {
	t.Parallel()
	r := redistest.Single(t)
	for _, sharded := range []bool{false, true} {
		subscribe := r.Subscribe
		if sharded {
			subscribe = r.SSubscribe
		}
		subscriber := subscribe(t.Context(), "visits:ann")
		if _, err := subscriber.Receive(t.Context()); err != nil {
			t.Fatal(err)
		}
		run(t, r, visits(), Sink{Write: Publish, Key: "visits:", By: []string{"user"}, Value: "path", Sharded: sharded})
		for _, want := range []string{"/a", "/c"} {
			if message, err := subscriber.ReceiveMessage(t.Context()); err != nil || message.Payload != want {
				t.Errorf("got %v, %v", message, err)
			}
		}
		_ = subscriber.Close()
	}
}

func TestValuesCannotForgeAnotherKey(t *testing.T) {
	t.Parallel()
	r := redistest.Single(t)
	rows := topologytest.Rows(visitFields, []any{"a:b", "c", nil}, []any{"a", "b:c", nil}, []any{"a%3Ab", "c", nil})
	run(t, r, rows, Sink{Write: String, Key: "k:", By: []string{"user", "path"}, Value: "user"})
	expect(t, r, "[a:b a a%3Ab]", "mget", "k:a%3Ab:c", "k:a:b:c", "k:a%253Ab:c")
}

func TestKeyOfAnotherTypeCostsItsRowOnly(t *testing.T) {
	t.Parallel()
	r := redistest.Single(t)
	r.Must("set", "s:bob", "text")
	if letters := run(t, r, visits(), Sink{Write: Stream, Key: "s:", By: []string{"user"}, TTL: time.Hour}).DeadLetters(); len(letters) != 2 {
		t.Errorf("got dead letters %v", letters)
	}
	expect(t, r, "2", "xlen", "s:ann")
	expect(t, r, "-1", "ttl", "s:bob") // It is someone else's, and must not expire.
}

func TestFailoverLosesNothing(t *testing.T) {
	t.Parallel()
	for name, deploy := range map[string]func(testing.TB) *redistest.Redis{"cluster": redistest.Cluster, "sentinel": redistest.Sentinel} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, feeder := deploy(t), topologytest.NewFeeder(visitFields...)
			sink := Sink{Write: Hash, Key: "{logs}", By: []string{"user"}}
			sink.Batch.Size = 1
			running := start(t, r, feeder, sink)
			feeder.Feed("ann", "/before", nil)
			r.Await("/before", "hget", "{logs}ann", "path")
			r.FailOver(true)
			feeder.Feed("bob", "/after", nil)
			r.Await("/after", "hget", "{logs}bob", "path")
			expect(t, r, "/before", "hget", "{logs}ann", "path")
			if err := running.Stop(); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestWaitsForRedis(t *testing.T) {
	t.Parallel()
	r := redistest.Single(t)
	r.Servers[0].Kill()
	running := start(t, r, visits(), Sink{Write: Stream, Key: "s"})
	servertest.Eventually(t, func() error {
		if !strings.Contains(running.Logs(), "start Redis") {
			return errors.New("the outage is not logged")
		}
		return nil
	})
	if err := errors.Join(r.Servers[0].Start(t.Context()), running.Wait()); err != nil {
		t.Fatal(err)
	}
	expect(t, r, "4", "xlen", "s")
}

func TestMistakesNameTheOption(t *testing.T) {
	t.Parallel()
	r := redistest.Secured(t)
	for key, sink := range map[string]Sink{
		"key":     {Write: Hash, Key: "secrets:", By: []string{"user"}},
		"by":      {Write: Hash, Key: "logs", By: []string{"usr"}},
		"score":   {Write: SortedSet, Key: "logs"},
		"value":   {Write: String, Key: "logs", Value: "path", Fields: []string{"path"}},
		"ttl":     {Write: Publish, Key: "logs", TTL: time.Hour},
		"max_len": {Write: Hash, Key: "logs", MaxLen: 1},
	} {
		err := start(t, r, visits(), sink).Wait()
		if mistake, is := errors.AsType[*option.Error](err); !is || mistake.Key != key {
			t.Errorf("want a mistake in %s, got %v", key, err)
		}
	}
	run(t, r, topologytest.Rows(visitFields), Sink{Write: Hash, Key: "logs"})
	expect(t, r, "0", "exists", "logs") // Trying the permission writes nothing.
}

func TestPublishKeepsAChannelsOrderInACluster(t *testing.T) {
	t.Parallel()
	r := redistest.Cluster(t)
	subscriber := r.Subscribe(t.Context(), "logs")
	if _, err := subscriber.Receive(t.Context()); err != nil {
		t.Fatal(err)
	}
	var rows [][]any
	for i := range 2000 {
		rows = append(rows, []any{"ann", fmt.Sprint(i), nil})
	}
	run(t, r, topologytest.Rows(visitFields, rows...), Sink{Write: Publish, Key: "logs", Value: "path"})
	for i := range rows {
		if message, err := subscriber.ReceiveMessage(t.Context()); err != nil || message.Payload != fmt.Sprint(i) {
			t.Fatalf("message %d is %v, %v", i, message, err)
		}
	}
}
