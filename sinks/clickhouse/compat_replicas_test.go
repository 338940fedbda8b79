//go:build compat && linux && amd64

package clickhouse_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/sinks/clickhouse"
	"github.com/downspout-go/downspout/topologytest"
)

// A pair is two replicas that share tokens through ZooKeeper. They cannot fetch each other's parts, so a row
// is only on the one that stored it, and a duplicate shows in their sum.
type pair struct {
	a, b   database
	keeper *devserver.Server
	tables int
}

func startPair(t *testing.T) *pair {
	keeper, err := devserver.StartKeeper(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(keeper.Close)
	replica := func(name string) database {
		db := servertest.ClickHouse(t, devserver.ClickHouseOptions{HTTP: true, Replica: true, Files: map[string]string{
			"config.xml": "<clickhouse><zookeeper><node><host>127.0.0.1</host><port>" + devserver.Port(keeper.Addr) + "</port></node>" +
				// Embedded servers have the same UUID, so under one path each would end the other's session.
				"<sessions_path>/sessions/" + name + "</sessions_path>" +
				"<operation_timeout_ms>4000</operation_timeout_ms><session_timeout_ms>8000</session_timeout_ms></zookeeper>" +
				"<macros><replica>" + name + "</replica></macros>" + queryLog + "</clickhouse>",
		}})
		return database{db, "clickhouse", db.Addr}
	}
	return &pair{a: replica("a"), b: replica("b"), keeper: keeper}
}

// create runs a statement on both replicas. ENGINE in it stands for a replicated engine under a new path.
func (p *pair) create(statement string) {
	p.tables++
	statement = strings.Replace(statement, "ENGINE", fmt.Sprintf("ENGINE = ReplicatedMergeTree('/tables/%d', '{replica}')", p.tables), 1)
	for _, db := range []database{p.a, p.b} {
		db.Exec(statement, "SYSTEM STOP REPLICATION QUEUES")
	}
}

// renew makes the table logs anew, with a view that counts its rows into an inner table.
func (p *pair) renew(clauses string) {
	p.create("DROP VIEW IF EXISTS counts")
	p.create("DROP TABLE IF EXISTS logs")
	p.create("CREATE TABLE logs (id UInt32, v UInt8 DEFAULT 1) ENGINE PARTITION BY id % 3 ORDER BY id " + clauses)
	p.create("CREATE MATERIALIZED VIEW counts ENGINE ORDER BY n AS SELECT count() AS n FROM logs")
}

func (p *pair) sum(query string) int {
	a, _ := strconv.Atoi(p.a.Query(query))
	b, _ := strconv.Atoi(p.b.Query(query))
	return a + b
}

// want checks that the ids below n are stored once each, and are counted once.
func (p *pair) want(t *testing.T, n int) {
	t.Helper()
	rows, ids, counted := p.sum("SELECT count() FROM logs"), p.sum("SELECT sum(id) FROM logs"), p.sum("SELECT sum(n) FROM counts")
	if rows != n || ids != n*(n-1)/2 || counted != n {
		t.Errorf("%d rows, whose ids add up to %d, are counted as %d; want %d", rows, ids, counted, n)
	}
}

func TestCompatReplicas(t *testing.T) {
	p := startPair(t)
	const n, list = 30_000, "id int, v int"
	rows := numbered(n, func(i int) any { return []any{nil, 1}[i/5000%2] }) // Half of the batches go through input().
	batch := batching.Limits{Size: 5000, Interval: -1}

	for _, over := range []func(database) database{func(db database) database { return db }, database.overHTTP} {
		a, b := over(p.a), over(p.b)
		t.Run("FailoverAfterALostReply/"+a.scheme, func(t *testing.T) {
			p.renew("")
			first, proxy := a.proxied(t)
			proxy.CutReply(20_000)
			sink := hosts(first, b.addr).sink("logs")
			sink.Batch = batch
			load(t, sink, list, rows...)
			p.want(t, n)
			b.want(t, "SELECT count() FROM logs", "25000")
		})
		t.Run("BalancerOverReplicas/"+a.scheme, func(t *testing.T) {
			p.renew("")
			both, _ := balanced(t, a, b)
			front, proxy := both.proxied(t)
			proxy.CutReply(20_000)
			sink := front.sink("logs")
			sink.Batch = batch
			load(t, sink, list, rows...)
			p.want(t, n)
			if proxy.Cuts() != 1 {
				t.Error("no reply was lost")
			}
		})
	}

	t.Run("Crashes", func(t *testing.T) {
		p.renew("")
		spout, options := topologytest.Rows(fields(list), rows...), engine.Options{State: t.TempDir()}
		for i, db := range []database{hosts(p.a, p.b.addr), hosts(p.b, p.a.addr), hosts(p.a, p.b.addr)} {
			sink := db.sink("logs")
			sink.Batch.Size = 500
			run := topologytest.Start(t, pipe(spout, sink), options)
			if i == 2 {
				finish(t, run)
				break
			}
			servertest.Eventually(t, func() error {
				if p.sum("SELECT count() FROM logs") < (i+1)*n/4 {
					return errors.New("too few rows")
				}
				return nil
			})
			run.Kill()
		}
		p.want(t, n)
	})

	t.Run("KeeperFaults", func(t *testing.T) {
		p.renew("")
		sink := hosts(p.a, p.b.addr).sink("logs")
		sink.Batch = batch
		sink.Settings = []clickhouse.Setting{
			{Name: "insert_keeper_fault_injection_probability", Value: "0.05"},
			{Name: "insert_keeper_retry_initial_backoff_ms", Value: "1"},
			{Name: "insert_keeper_retry_max_backoff_ms", Value: "5"},
		}
		load(t, sink, list, rows...)
		p.want(t, n)
	})

	t.Run("DifferentShards", func(t *testing.T) {
		for i, db := range []database{p.a, p.b} {
			db.Exec(fmt.Sprintf("CREATE TABLE apart (id UInt32) ENGINE = ReplicatedMergeTree('/shards/%d', 'only') ORDER BY id", i))
		}
		both, _ := balanced(t, p.a, p.b)
		contains(t, check(t, both.sink("apart")), "leads to several servers")
		contains(t, check(t, hosts(p.a, p.b.addr).sink("apart")), "lists hosts of different shards")
	})

	t.Run("TokensExpire", func(t *testing.T) {
		p.renew("")
		contains(t, check(t, p.a.sink("logs")), "each for 3600 seconds",
			"ALTER TABLE `default`.`logs` MODIFY SETTING replicated_deduplication_window_seconds = 604800")
		p.renew("SETTINGS replicated_deduplication_window_seconds = 1, cleanup_delay_period = 1, max_cleanup_delay_period = 1, " +
			"cleanup_delay_period_random_add = 0")
		run := forgetBatch(t, p.a, func() {
			// Another writer adds later tokens. Once one that is younger than the batch's has expired, its row doubles.
			servertest.Eventually(t, func() error {
				p.b.Exec("INSERT INTO logs (id) SETTINGS async_insert = 0, insert_deduplication_token = 'canary' VALUES (1000)",
					"INSERT INTO logs (id) SETTINGS async_insert = 0, insert_deduplication_token = '"+rand.Text()+"' VALUES (2000)")
				if p.b.Query("SELECT count() > 1 FROM logs WHERE id = 1000") != "1" {
					return errors.New("no token has expired")
				}
				return nil
			})
		})
		contains(t, run.Logs(), "query log shows that it landed")
		p.a.want(t, "SELECT count(), uniqExact(id) FROM logs", "100\t100")
	})

	t.Run("AQuorumThatIsNotMetIsNotDelivery", func(t *testing.T) {
		p.renew("")
		sink := quick(p.a.sink("logs"))
		sink.Settings = []clickhouse.Setting{{Name: "insert_quorum", Value: "2"}, {Name: "insert_quorum_timeout", Value: "200"}}
		run := topologytest.Start(t, pipe(topologytest.Rows(fields("id int"), []any{0}), sink), engine.Options{})
		awaitMeter(t, run, "delivery_retries_total", 3)
		if got := run.Meter("out", "rows_delivered_total"); got != 0 {
			t.Errorf("%d rows count as delivered", got)
		}
		run.Kill()
		p.a.want(t, "SELECT count() FROM logs", "1")
	})

	t.Run("FrozenKeeper", func(t *testing.T) {
		p.renew("")
		sink := hosts(p.a, p.b.addr).sink("logs")
		sink.Settings = []clickhouse.Setting{{Name: "insert_keeper_max_retries", Value: "0"}}
		feeder, run := flowing(t, p.a, sink, engine.Options{}, "id int")
		p.keeper.Freeze()
		feed(feeder, 1, 100)
		awaitMeter(t, run, "delivery_retries_total", 1)
		p.keeper.Thaw()
		feeder.End()
		finish(t, run)
		p.want(t, 100)
	})
}
