//go:build compat && linux && amd64

package clickhouse_test

import (
	"strings"
	"testing"

	"github.com/downspout-go/downspout/sinks/clickhouse"
	"github.com/downspout-go/downspout/tuple"
)

// The embedded server runs no distributed statement, so the test does on each replica what ON CLUSTER would.
func TestCompatTheTableForAClusterTakesRowsOnTwoReplicas(t *testing.T) {
	const list = "time time, " + requestFields
	p := startPair(t)
	sink := p.a.creating("logs", clickhouse.Design{Cluster: "main", TTL: "50y"})
	statement, err := sink.CreateStatement(tuple.MustSchema(fields(list)...))
	if err != nil {
		t.Fatal(err)
	}
	p.create(strings.NewReplacer(" ON CLUSTER 'main'", "", "ENGINE = ReplicatedMergeTree", "ENGINE").Replace(statement))

	sink.URL = database{scheme: "clickhouse", addr: p.a.addr + "," + p.b.addr}.sink("").URL
	load(t, sink, list, []any{"2026-03-10 08:00:00", 1, "GET /a?b HTTP/1.1", "GET", "/a?b", "/a", "b", "HTTP/1.1"})
	if stored := p.sum("SELECT count() FROM logs WHERE request = 'GET /a?b HTTP/1.1'"); stored != 1 {
		t.Errorf("the replicas have %d rows, want 1", stored)
	}
	contains(t, p.b.definition("logs"), "replicated_deduplication_window_seconds = 604800")
}
