package clickhouse_test

import (
	"strconv"
	"testing"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/sinks/clickhouse"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
)

// A listener is a spout whose source keeps nothing, so that a start waits out a fault that would end another.
type listener struct{ topology.Spout }

func (listener) Listen(*topology.Task) error { return nil }

func TestAStartWithoutOneTableHoldsUpNoOtherSink(t *testing.T) {
	t.Parallel()
	db := start(t)
	db.table("logs", "id UInt8, zoned DateTime('Asia/Tokyo')", "")
	db.table("other", "id UInt16", "")
	options := engine.Options{State: t.TempDir()}
	feeder := topologytest.NewFeeder(fields("id uint, zoned string")...)
	run := func(rows int) *topologytest.Running {
		topo := pipe(listener{feeder}, db.sink("logs"))
		topo.Bolt("other", db.sink("other")).From("in")
		running := topologytest.Start(t, topo, options)
		db.Await("SELECT count() FROM other", strconv.Itoa(rows))
		return running
	}
	feeder.Feed(1, "2026-03-10 08:00:00")
	if err := run(1).Stop(); err != nil {
		t.Fatal(err)
	}

	for i, fault := range [][2]string{
		{"RENAME TABLE logs TO away", "RENAME TABLE away TO logs"},
		{"ALTER TABLE logs MODIFY SETTING non_replicated_deduplication_window = 0", "ALTER TABLE logs MODIFY SETTING non_replicated_deduplication_window = 1000"},
	} {
		db.Exec(fault[0])
		feeder.Feed(2+i, "2026-03-10 08:00:00")
		feeder.Feed(300, "2026-03-10 08:00:00")
		running := run(3 + 2*i)
		awaitLog(t, running, "delivery failed")
		db.Exec(fault[1])
		db.Await("SELECT count() FROM logs", strconv.Itoa(2+i))
		if err := running.Stop(); err != nil {
			t.Fatal(err)
		}
		contains(t, letters(t, running, 1+i), "300")
	}
	db.want(t, "SELECT sum(id), groupUniqArray(toString(zoned)) FROM logs", "6\t['2026-03-10 08:00:00']")
}

func TestAShardThatIsDownHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	shards := cluster(t, 2, "id UInt32", "")
	feeder, options := topologytest.NewFeeder(fields("id int")...), engine.Options{State: t.TempDir()}
	begin := func() *topologytest.Running {
		sink := sharded("id", shards...)
		sink.Batch.Size = 10
		return topologytest.Start(t, pipe(listener{feeder}, sink), options)
	}
	fed := 0
	feed := func() {
		for range 100 {
			feeder.Feed(fed)
			fed++
		}
		shards[1].Await(totals, thrice(fed/2))
	}
	run := begin()
	feed()
	shards[0].Kill()
	feed()
	if err := run.Stop(); err != nil {
		t.Fatal(err)
	}
	begin()
	feed()
	if err := shards[0].Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	shards[0].Await(totals, thrice(150))
	wantCounts(t, shards, 150, 150)
}

func TestChangedAndTenantSinksStartWithoutTheirServer(t *testing.T) {
	t.Parallel()
	db, other := start(t), start(t)
	db.table("plain", "id UInt32, who String DEFAULT ''", "")
	other.table("logs", "id UInt32", "")
	feeder, options := topologytest.NewFeeder(fields(tenantFields)...), engine.Options{State: t.TempDir()}
	begin := func(id int, columns ...clickhouse.Column) *topologytest.Running {
		plain := db.sink("plain")
		plain.Columns = columns
		topo := pipe(listener{feeder}, other.sink("logs"))
		topo.Bolt("plain", plain).From("in")
		topo.Bolt("tenants", db.perTenant()).From("in")
		feeder.Feed(id, "a")
		running := topologytest.Start(t, topo, options)
		other.Await("SELECT count() FROM logs", strconv.Itoa(id))
		return running
	}
	if err := begin(1).Stop(); err != nil {
		t.Fatal(err)
	}
	db.Kill()
	begin(2, clickhouse.Column{Name: "who", From: "tenant"})
	if err := db.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	db.Await("SELECT * FROM plain ORDER BY id", "1\t\n2\ta")
	db.Await("SELECT id FROM logs_a ORDER BY id", "1\n2")
}
