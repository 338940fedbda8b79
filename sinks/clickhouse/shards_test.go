package clickhouse_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"regexp"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/faultproxy"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/sinks/clickhouse"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
)

// cluster starts servers that each have the table logs and a view that counts its rows.
func cluster(t *testing.T, n int, columns, clauses string) []database {
	shards := make([]database, n)
	for i := range shards {
		shards[i] = start(t)
		shards[i].table("logs", columns, clauses)
		shards[i].counted("")
	}
	return shards
}

func sharded(key string, shards ...database) *clickhouse.Sink {
	sink := shards[0].sink("logs")
	sink.ShardBy = key
	for _, shard := range shards {
		sink.Shards = append(sink.Shards, clickhouse.Shard{Hosts: strings.Split(shard.addr, ",")})
	}
	return sink
}

func wantCounts(t *testing.T, shards []database, counts ...int) {
	t.Helper()
	for i, shard := range shards {
		shard.want(t, totals, thrice(counts[i]))
	}
}

func TestRowsGoWhereADistributedTablePutsThem(t *testing.T) {
	t.Parallel()
	const columns = "id UInt32, i8 Int8, i32 Int32, i64 Int64, u64 UInt64, text LowCardinality(String), v4 IPv4, v6 IPv6"
	shards, weights, definition := cluster(t, 3, columns, ""), []int{1, 4, 2}, ""
	for i, shard := range shards {
		shard.table("twins", columns, "")
		definition += fmt.Sprintf("<shard><weight>%d</weight><replica><host>127.0.0.1</host><port>%s</port></replica></shard>", weights[i], devserver.Port(shard.Addr))
	}
	front := servertest.ClickHouse(t, devserver.ClickHouseOptions{Files: map[string]string{
		"config.xml": "<clickhouse><remote_servers><all>" + definition + "</all></remote_servers></clickhouse>",
	}})
	front.Exec("CREATE TABLE gathered (" + columns + ") ENGINE = Distributed(all, default, logs)")
	random := rand.New(rand.NewPCG(1, 2))
	rows := make([][]any, 300)
	for i := range rows {
		n := random.Uint64()
		v4 := netip.AddrFrom4([4]byte{byte(n), byte(n >> 8), byte(n >> 16), byte(i)}).String()
		rows[i] = []any{i, int(int8(n)), int(int32(n)), int64(n), n, strings.Repeat("é/", i/4)[i/4:], v4, []string{v4, fmt.Sprintf("2001:db8::%x", uint16(n))}[i%2]}
	}
	rows[7][4], rows[7][5], rows[7][7] = nil, nil, nil
	for key, expression := range map[string]string{
		"i8": "i8", "i32": "i32", "i64": "i64", "u64": "u64", "text": "cityHash64(text)", "v4": "toUInt32(v4)", "v6": "cityHash64(v6)",
	} {
		sink := sharded(key, shards...)
		for i, shard := range shards {
			sink.Shards[i].Weight = weights[i]
			shard.Exec("TRUNCATE logs", "TRUNCATE twins")
		}
		letters(t, load(t, sink, "id int, i8 int, i32 int, i64 int, u64 uint, text string, v4 ip, v6 ip", rows...), 0)
		front.Exec("CREATE OR REPLACE TABLE spread ("+columns+") ENGINE = Distributed(all, default, twins, "+expression+")",
			"INSERT INTO spread SETTINGS distributed_foreground_insert = 1, parallel_distributed_insert_select = 0, insert_deduplicate = 0 SELECT * FROM gathered")
		if got := front.Query("SELECT count() FROM spread"); got != "300" {
			t.Fatalf("by %s, the cluster has %s rows", key, got)
		}
		for _, shard := range shards {
			shard.want(t, "SELECT id FROM logs ORDER BY id -- by "+key+"\n", shard.Query("SELECT id FROM twins ORDER BY id"))
		}
	}
}

func TestOneShardRefusesWhatAnotherHasStored(t *testing.T) {
	overBoth(t, func(t *testing.T, first database) {
		shards := []database{first, start(t), start(t)}
		for i := range shards {
			if first.scheme == "http" {
				shards[i] = shards[i].overHTTP()
			}
			shards[i].table("logs", "id UInt32, time DateTime('UTC'), CONSTRAINT c CHECK id NOT IN (4, 7, 8)", "PARTITION BY toDate(time)")
			shards[i].counted("")
		}
		// The first takes its share. The second refuses two rows, the third one, and both have too many partitions.
		rows := numbered(3000, func(i int) any { return daily([]int{1, 25, 40}[i%3])(i) })
		sink, options := sharded("id", shards...), engine.Options{State: t.TempDir()}
		sink.Batch = whole
		run := topologytest.Start(t, pipe(topologytest.Rows(fields("id int, time time"), rows...), sink), options)
		finish(t, run)
		contains(t, letters(t, run, 3), "constraint c")
		wantCounts(t, shards, 1000, 998, 999)
		if got := run.Meter("out", "rows_delivered_total"); got != 2997 {
			t.Errorf("%d rows were counted", got)
		}

		for _, shard := range shards {
			shard.Exec("ALTER TABLE logs DROP CONSTRAINT c")
		}
		replay(t, options, sink, "id int, time time")
		for _, shard := range shards {
			shard.Await(totals, thrice(1000))
		}
	})
}

func TestSavedBatchesKeepTheirShardsWhenTheConfigChanges(t *testing.T) {
	t.Parallel()
	shards := cluster(t, 3, "id UInt32, text String", "")
	a, b, c := shards[0], shards[1], shards[2]
	const list = "id int, text string"
	feeder, options := topologytest.NewFeeder(fields(list)...), engine.Options{State: t.TempDir()}
	begin := func(sink *clickhouse.Sink) *topologytest.Running {
		sink.Batch = batching.Limits{Size: 100, Interval: -1}
		return topologytest.Start(t, pipe(feeder, sink), options)
	}
	// crash leaves a saved batch that the servers have stored.
	crash := func(from int, key string, holders ...database) {
		config := func(servers []database) *clickhouse.Sink {
			if key == "" {
				return servers[0].sink("logs")
			}
			return sharded(key, servers...)
		}
		var fronts []database
		var proxies []*faultproxy.Proxy
		for _, holder := range holders {
			front, proxy := holder.proxied(t)
			fronts, proxies = append(fronts, front), append(proxies, proxy)
		}
		run := begin(config(fronts))
		feeder.Feed(from, "")
		awaitMeter(t, run, "undelivered_rows", 1)
		for _, proxy := range proxies {
			proxy.Close()
		}
		for i := 1; i < 100; i++ {
			feeder.Feed(from+i, fmt.Sprint(i))
		}
		awaitMeter(t, run, "delivery_retries_total", 1)
		run.Kill()
		deliverUnnoticed(t, options, config(holders), list)
	}
	settle := func(sink *clickhouse.Sink, rows int64) {
		run := begin(sink)
		awaitMeter(t, run, "rows_delivered_total", rows)
		if err := run.Stop(); err != nil {
			t.Fatal(err)
		}
	}

	// From one server to shards.
	crash(0, "", b)
	wantCounts(t, shards, 0, 100, 0)
	sink := sharded("id", a, b)
	sink.URL = b.sink("logs").URL
	settle(sink, 100)
	wantCounts(t, shards, 0, 100, 0)

	// Another key, order, number of shards and address, and a server that has restarted.
	crash(100, "id", a, b)
	b.Kill()
	if err := b.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	moved, _ := a.proxied(t)
	settle(sharded("text", c, b, moved), 100)
	wantCounts(t, shards, 50, 150, 0)

	// No shards at all, and then without one of them.
	crash(200, "id", a, b)
	run := begin(a.sink("logs"))
	awaitLog(t, run, "put shards and shard_by back")
	run.Kill()
	run = begin(sharded("id", a, c))
	awaitLog(t, run, "is not in shards")
	run.Kill()
	wantCounts(t, []database{a, c}, 100, 0)
	sink = sharded("id", a, c)
	sink.Shards[0].Replaces = regexp.MustCompile(`rows for shard (\w+)`).FindStringSubmatch(run.Logs())[1:]
	run = begin(sink)
	feeder.End()
	finish(t, run)
	wantCounts(t, []database{a, c}, 150, 0)
}

func TestShardsOutliveLostRepliesOutagesAndCrashes(t *testing.T) {
	t.Parallel()
	shards := cluster(t, 2, "id UInt32, time DateTime", "PARTITION BY toDate(time)")
	shaky, proxy := shards[1].proxied(t)
	const n = 8000
	// Now and then a batch has too many partitions on one shard only.
	spout := topologytest.Rows(fields("id int, time time"), numbered(n, func(i int) any { return daily(1 + i%2*(i/200%2)*12)(i) })...)
	options := engine.Options{State: t.TempDir()}
	for i := range 4 {
		sink := sharded("id", shards[0], shaky)
		sink.Batch.Size = 200
		proxy.CutReply(500)
		topo := topology.New("test")
		topo.Spout("in", spout)
		topo.Bolt("out", sink).From("in").Parallelism(1 + i%2)
		run := topologytest.Start(t, topo, options)
		if i == 3 {
			finish(t, run)
			break
		}
		shards[0].Await(fmt.Sprint("SELECT count() > ", (i+1)*n/10, " FROM logs"), "1")
		proxy.Drop()
		run.Kill()
	}
	wantCounts(t, shards, n/2, n/2)
}

func TestAShardFailsOverBetweenItsOwnReplicas(t *testing.T) {
	t.Parallel()
	shards := cluster(t, 2, "id UInt32", "")
	first, proxy := replica(t, shards[0], "/one").proxied(t)
	second, other := replica(t, shards[0], "/one"), replica(t, shards[1], "/two")
	contains(t, refused(t, sharded("id", first, second), "id int"), "shards.1.hosts: lead to the same table")
	contains(t, refused(t, sharded("id", hosts(first, other.addr)), "id int"), "different shards")
	feeder, run := flowing(t, shards[0], sharded("id", hosts(first, second.addr), other), engine.Options{}, "id int")
	proxy.Close()
	feeder.Feed(1)
	feeder.Feed(2)
	feeder.End()
	finish(t, run)
	wantCounts(t, shards, 2, 1)
}

func TestMistakesInShardsAreRefusedAtStart(t *testing.T) {
	t.Parallel()
	shards := cluster(t, 2, "id UInt32, at DateTime", "")
	a, b := shards[0], shards[1]
	again, _ := a.proxied(t)
	elsewhere, whole := sharded("id", a), sharded("id", a, b)
	elsewhere.URL, whole.Shards[1].Hosts = b.sink("").URL, []string{"clickhouse://u:hunter2@" + b.addr}
	for want, sink := range map[string]*clickhouse.Sink{
		"shard_by: goes with shards":             sharded("", a, b),
		`did you mean "id"`:                      sharded("idd", a, b),
		`shard_by: column "at" is DateTime`:      sharded("at", a, b),
		"shards.2.hosts: lead to the same table": sharded("id", a, b, again),
		"url: must name hosts of one":            elsewhere,
		"shards.1.hosts: must be a list":         whole,
	} {
		contains(t, refused(t, sink, "id int, at time"), want)
	}
	timeless := sharded("id", a, b)
	timeless.Omit = []string{"at"}
	contains(t, check(t, timeless), "shards.1 has the id", "fills 1 of its 2")
	b.Exec("ALTER TABLE logs DROP COLUMN at")
	contains(t, refused(t, sharded("id", a, b), "id int, at time"), "shards.1: has other columns")
	b.Exec("DROP VIEW counter", "DROP TABLE logs")
	contains(t, refused(t, sharded("id", a, b), "id int, at time"), "at shards.1: table: table logs does not exist")

	creating := sharded("status", a, b)
	creating.Table, creating.Create = "made", true
	load(t, creating, "status int", numbered(5)...)
	b.want(t, "SELECT status FROM made ORDER BY status", "1\n3")
}
