package redis

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/redistest"
	"github.com/downspout-go/downspout/internal/health"
	"github.com/downspout-go/downspout/option/redisconn"
	"github.com/downspout-go/downspout/topologytest"
)

func (p *pipeline) awaitStatus(want health.Status) {
	p.t.Helper()
	p.await("the status "+want.String(), func() bool { return p.Engine().Conditions()["in"].Status == want })
}

// gapStart returns the start of the first gap in the log.
func (p *pipeline) gapStart() time.Time {
	p.t.Helper()
	p.awaitLog("gap in the subscription", 1)
	from, err := time.Parse(time.RFC3339, regexp.MustCompile(` from=(\S+)`).FindStringSubmatch(p.Logs())[1])
	must(p.t, err)
	return from
}

func TestConditionWhileRedisIsDown(t *testing.T) {
	each(t, allKinds, func(t *testing.T, k kind) {
		r := redistest.Single(t)
		p := newPipeline(t).start(k.spout(r, "logs"))
		<-p.Engine().Running()
		r.Servers[0].Kill()
		if k.option == "channels" {
			p.awaitStatus(health.Losing)
		} else {
			p.awaitStatus(health.Waiting)
		}
		must(t, r.Servers[0].Start(t.Context()))
		p.awaitStatus(health.Working)
	})
}

func TestSubscriberLeavesANodeThatIsRemoved(t *testing.T) {
	t.Parallel()
	r := redistest.Cluster(t)
	r.Options.Timeout = 3 * time.Second
	var nodes []*redistest.Redis
	for _, server := range r.Servers {
		nodes = append(nodes, redistest.Connect(t, server.Addr, redisconn.Options{}))
	}
	p := newPipeline(t).start(pubSubKind.spout(r, "logs"))
	r.FailOver(false)
	nodes[0].Await("role:slave", "info", "replication")

	// This is what redis-cli's del-node does.
	removed := nodes[0].Must("cluster", "myid")
	nodes[1].Must("cluster", "forget", removed)
	nodes[2].Must("cluster", "forget", removed)
	nodes[0].Must("cluster", "reset", "soft")
	deaf := time.Now()

	if from := p.gapStart(); from.After(deaf) {
		t.Errorf("the gap is dated from %v, but the node heard nothing after %v", from, deaf)
	}
	p.awaitLog("server="+r.Servers[1].Addr, 1)
	nodes[1].Must("publish", "logs", "after")
	p.finish("after")
}

func TestSubscriberFollowsTheSentinelsAnnouncement(t *testing.T) {
	t.Parallel()
	r := redistest.Sentinel(t)
	r.Options.Timeout = time.Hour // Asking the Sentinels now and then would not do.
	p := newPipeline(t).start(pubSubKind.spout(r, "logs"))
	sentinel := redistest.Connect(t, r.Options.Nodes[0], redisconn.Options{Password: "watch"})
	sentinel.Await(" sub=2 ", "client", "list")
	r.Must("publish", "logs", "before")
	p.awaitRows(1)

	began := time.Now()
	r.FailOver(false)
	// The old primary answers to the last, but it has not heard what was sent to the new one.
	if from := p.gapStart(); from.After(began) {
		t.Errorf("the gap is dated from %v, after the failover began at %v", from, began)
	}
	r.Must("publish", "logs", "after")
	p.finish("before", "after")
}

func TestSubscribingToARedisThatRefusesPing(t *testing.T) {
	t.Parallel()
	for refusal, cause := range map[string]func(*testing.T, *redistest.Redis){
		"LOADING": func(t *testing.T, r *redistest.Redis) {
			r.Must("eval", "for i = 1, 3000 do redis.call('SET', i, string.rep(i, 20)) end", 0)
			r.Must("save")
			r.Servers[0].Kill()
			must(t, r.Servers[0].Start(t.Context()))
		},
		"MISCONF": func(t *testing.T, r *redistest.Redis) {
			r.Must("config", "set", "save", "3600 1")
			must(t, os.Mkdir(filepath.Join(r.Servers[0].Dir, "dump.rdb"), 0o700)) // Saving fails.
			r.Must("bgsave")
		},
	} {
		t.Run(refusal, func(t *testing.T) {
			t.Parallel()
			r := redistest.Single(t, "--key-load-delay", "50000", "--loading-process-events-interval-bytes", "1024", "--rdbcompression", "no")
			cause(t, r)
			p := newPipeline(t)
			refuses := func() bool {
				err := r.Ping(t.Context()).Err()
				return err != nil && strings.HasPrefix(err.Error(), refusal)
			}
			p.await(refusal, refuses)
			p.start(pubSubKind.spout(r, "logs"))
			r.Must("publish", "logs", "heard")
			p.finish("heard")
			if !refuses() {
				t.Error("it subscribed only once Redis was well")
			}
		})
	}
}

// Redis 7.0 does not copy a group's count of the entries that it has read to its replicas.
func TestStreamFailoverRaisesNoFalseAlarm(t *testing.T) {
	t.Parallel()
	r, p := redistest.Sentinel(t), newPipeline(t)
	spout := streamKind.spout(r, "logs")
	streamKind.send(t, r, "logs", numbered(0, 300)...)
	p.drain(spout)
	r.FailOver(true)
	streamKind.send(t, r, "logs", numbered(300, 400)...)
	r.Must("xtrim", "logs", "maxlen", 100)
	p.drain(spout).expectMeter("missed_messages_total", 0)
	p.drain(spout).expectMeter("missed_messages_total", 0)

	// A true loss is still counted.
	streamKind.send(t, r, "logs", numbered(400, 500)...)
	r.Must("xtrim", "logs", "maxlen", 70)
	p.drain(spout).finish(slices.Concat(numbered(0, 400), numbered(430, 500))...)
	p.expectMeter("missed_messages_total", 30)
}

// A cluster of one node looks like a sharding proxy: it has every key, and refuses a script that spans slots.
func TestListBehindAShardingProxy(t *testing.T) {
	t.Parallel()
	r := redistest.Single(t, "--cluster-enabled", "yes", "--cluster-port", devserver.Port(devserver.FreeAddr()))
	r.Must("cluster", "addslotsrange", 0, 16383)
	r.Await("cluster_state:ok", "cluster", "info")
	p := newPipeline(t)
	if _, err := p.check(listKind.spout(r, "logs")); err == nil || !strings.Contains(err.Error(), "hash tag") {
		t.Fatalf("check said %v", err)
	}
	p.Running = topologytest.Start(t, p.topology(listKind.spout(r, "logs")), p.options)
	if err := p.Wait(); err == nil || !strings.Contains(err.Error(), "hash tag") {
		t.Fatalf("the run ended with %v", err)
	}
	listKind.send(t, r, "{logs}", "a", "b")
	p.drain(listKind.spout(r, "{logs}")).finish("a", "b")
}
