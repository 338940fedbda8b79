package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/workload"
)

// With merges stopped, each insert stays a part of its own.
const insertSizes = "SELECT rows FROM system.parts WHERE table = 'logs' AND active ORDER BY min_block_number"

func TestBatchesAreSealedByCountAndOnTheTick(t *testing.T) {
	t.Parallel()
	const rows, interval = 1050, 5 * time.Second
	for size, want := range map[string]string{"100": strings.Repeat("100\n", 10) + "50", "none": "1050"} {
		t.Run("size "+size, func(t *testing.T) {
			t.Parallel()
			db, topic, load := newWarehouse(t, workload.Table, "SYSTEM STOP MERGES logs"), newTopic(t, 1), workload.New(1)
			must(t, topic.Publish(t.Context(), load.Lines(workload.Text, 0, rows)))
			started := time.Now()
			run := start(t, newService(t, topic, workload.Text.Format, db),
				rig.Set("sinks.warehouse.batch.size="+size, fmt.Sprint("sinks.warehouse.batch.interval=", interval))...)

			db.awaitRows(t, run, "logs", rows)
			// A slow machine can only make this later.
			if early := interval - time.Since(started); early > 0 {
				t.Errorf("the last rows came %s before the tick", early)
			}
			if got := db.Query(insertSizes); got != want {
				t.Errorf("the inserts had %s rows", strings.Fields(got))
			}
			must(t, load.Sums(rows).Verify(t.Context(), db.Conn))
		})
	}
}
