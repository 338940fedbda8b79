package clickhouse

import (
	"strings"
	"testing"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/tuple"
)

// The embedded server runs no distributed statement, so it is only asked how it reads them.
func TestStatementsForReplicatedTables(t *testing.T) {
	t.Parallel()
	db := servertest.ClickHouse(t, devserver.ClickHouseOptions{})
	input := tuple.MustSchema(tuple.Field{Name: "id", Type: tuple.Int})
	const replicated = "(`id` Nullable(Int64) CODEC(ZSTD(3))) ENGINE = ReplicatedMergeTree ORDER BY tuple() " +
		"SETTINGS replicated_deduplication_window = 10000, replicated_deduplication_window_seconds = 604800"
	for _, c := range []struct {
		cluster         string
		selfReplicating bool
		head            string
	}{
		{"main-eu", false, "logs ON CLUSTER `main-eu` "},
		{"main-eu", true, "logs "},
		{"", true, "logs "},
	} {
		planned, err := (&Sink{Table: "logs", Design: &Design{Cluster: c.cluster}}).plan(input, c.selfReplicating)
		if err != nil {
			t.Fatal(err)
		}
		got := db.Query("SELECT formatQuerySingleLine('" + strings.ReplaceAll(planned.Definition, "'", "''") + "')")
		if want := "CREATE TABLE IF NOT EXISTS " + c.head + replicated; got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
		if _, err := planned.safeWindow(&host{version: 2607}, 1, 2); err != nil {
			t.Errorf("on two hosts: %v", err)
		}
	}
}
