package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/downspout-go/downspout/internal/dev/faultproxy"
	"github.com/downspout-go/downspout/internal/dev/redistest"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/option"
)

// A leaseholder records what a Redis group tells one member.
type leaseholder struct {
	t     *testing.T
	leave func()

	mu   sync.Mutex
	told []string
}

func leaseMember(t *testing.T, id string) Member {
	return Member{Identity: "test", ID: id, Workers: 3, Timeout: 3 * time.Second, Log: slog.New(slog.NewTextHandler(t.Output(), nil))}
}

func holdLease(t *testing.T, r *redistest.Redis, id string) *leaseholder {
	return holdLeaseAs(t, r, leaseMember(t, id))
}

func holdLeaseAs(t *testing.T, r *redistest.Redis, member Member) *leaseholder {
	ctx, cancel := context.WithCancel(t.Context())
	var joined sync.WaitGroup
	h := &leaseholder{t: t, leave: func() { cancel(); joined.Wait() }}
	t.Cleanup(h.leave)
	joined.Go(func() {
		err := Redis{URL: r.URL, Options: r.Options, Locate: func(err error) error { return err }}.Join(ctx, member, func(workers []int) {
			h.mu.Lock()
			defer h.mu.Unlock()
			h.told = append(h.told, fmt.Sprint(workers))
		})
		if err != nil {
			t.Error(err)
		}
	})
	return h
}

// await waits for the member to be told of these workers anew, and returns all that it was told meanwhile.
func (h *leaseholder) await(workers string) (told string) {
	h.t.Helper()
	h.mu.Lock()
	h.told = nil
	h.mu.Unlock()
	servertest.Eventually(h.t, func() error {
		h.mu.Lock()
		defer h.mu.Unlock()
		if told = strings.Join(h.told, ""); !strings.HasSuffix(told, workers) {
			return fmt.Errorf("was told %s, not %s", told, workers)
		}
		return nil
	})
	return told
}

func TestLeaseMovesWorkers(t *testing.T) {
	t.Parallel()
	r := redistest.Single(t)
	proxy, err := faultproxy.Start(r.Servers[0].Addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(proxy.Close)
	first := holdLease(t, &redistest.Redis{URL: option.Secret(proxy.Addr)}, "z")
	first.await("[0 1 2]")
	second := holdLease(t, r, "a")
	second.await("[1]")
	first.await("[0 2]")

	r.Must("config", "set", "maxmemory", "1")
	proxy.SetDelay(time.Minute)
	second.await("[0 1 2]")
	proxy.SetDelay(0)
	first.await("[1]") // It is now the younger.
	second.await("[0 2]")
	second.leave()
	if strings.Contains(r.Must("hkeys", "downspout:test:members"), "a/") {
		t.Error("the lease was left to run out")
	}
	first.await("[0 1 2]")
}

func TestLeaseOutlastsItsServer(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(testing.TB) *redistest.Redis{
		"sentinel": redistest.Sentinel, "cluster": redistest.Cluster,
		"restart": func(t testing.TB) *redistest.Redis {
			r := redistest.Single(t)
			r.FailOver = func(bool) {
				r.Servers[0].Kill()
				if err := r.Servers[0].Start(t.Context()); err != nil {
					t.Fatal(err)
				}
			}
			return r
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := open(t)
			first := holdLease(t, r, "z")
			first.await("[0 1 2]")
			second := holdLease(t, r, "a")
			second.await("[1]")
			r.FailOver(true)
			if told := second.await("[1]"); name == "restart" && strings.Contains(told, "0") {
				t.Errorf("workers moved: %s", told)
			}
			first.await("[0 2]")
			first.leave()
			second.await("[0 1 2]")
		})
	}
}

func TestLeaseThatIsDenied(t *testing.T) {
	t.Parallel()
	r := redistest.Single(t)
	for _, rule := range []string{"-eval", "-hset", "resetkeys"} {
		r.Must("acl", "setuser", "reader", "reset", "on", ">secret", "+@all", "~*", rule)
		group := Redis{URL: option.Secret("reader:secret@" + r.Servers[0].Addr), Locate: func(err error) error { return err }}
		err := group.Join(t.Context(), leaseMember(t, "a"), func([]int) { t.Error("was given workers") })
		if err == nil || !strings.Contains(err.Error(), "ACL SETUSER") || !strings.Contains(err.Error(), "downspout:test:members") {
			t.Errorf("%s: %v", rule, err)
		}
	}
	r.Must("acl", "setuser", "reader", "reset", "on", ">secret", "~downspout:*", "+eval", "+time", "+@hash", "+persist")
	holdLease(t, &redistest.Redis{URL: option.Secret("reader:secret@" + r.Servers[0].Addr)}, "a").await("[0 1 2]")
}

// volatile-lru is the default of ElastiCache.
func TestLeaseOnAFullRedisThatEvicts(t *testing.T) {
	t.Parallel()
	r := redistest.Single(t, "--maxmemory-policy", "volatile-lru")
	first := holdLease(t, r, "z")
	first.await("[0 1 2]")
	second := holdLease(t, r, "a")
	second.await("[1]")
	r.Must("config", "set", "maxmemory", "1")
	first.leave()
	second.await("[0 1 2]")
	second.leave()
	if keys := r.Must("keys", "*"); keys != "[]" {
		t.Errorf("the last to leave left %s", keys)
	}
}

// A cloned machine has the same ID, and so has a copy that is started again after a crash.
func TestLeaseTellsACloneFromARestart(t *testing.T) {
	t.Parallel()
	r := redistest.Single(t)
	proxy, err := faultproxy.Start(r.Servers[0].Addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(proxy.Close)
	member := leaseMember(t, "same")
	member.Timeout = time.Hour
	original := holdLeaseAs(t, &redistest.Redis{URL: option.Secret(proxy.Addr)}, member)
	original.await("[0 1 2]")
	clone := holdLeaseAs(t, r, member)
	clone.await("[1]")
	original.await("[0 2]")

	proxy.Close() // The original is gone without a word, and its lease has an hour to run.
	clone.await("[0 1 2]")
}
