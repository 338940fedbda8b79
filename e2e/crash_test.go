package e2e

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/workload"
)

func TestTwentyKillsDuringAKafkaRun(t *testing.T) {
	t.Parallel()
	const kills, rowsEach = 20, 5000
	db, topic, load := newWarehouse(t, workload.Table), newTopic(t, 4), workload.New(3)
	service, random := newService(t, topic, workload.JSON.Format, db), rand.New(rand.NewPCG(3, 3))
	settings := rig.Set("sinks.warehouse.batch.size=500")
	for kill := range kills {
		// Each run has new rows to read, and is killed while it inserts them.
		must(t, topic.Publish(t.Context(), load.Lines(workload.JSON, kill*rowsEach, (kill+1)*rowsEach)))
		run := start(t, service, settings...)
		db.awaitRows(t, run, "logs", kill*rowsEach+1)
		time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond)
		run.Kill()
	}
	finish(t, start(t, service, append(settings, "--drain")...))
	must(t, load.Sums(kills*rowsEach).Verify(t.Context(), db.Conn))
}
