package clickhouse_test

import (
	"fmt"
	"testing"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
)

func TestASinkWithRestTakesNewLimitsInPlace(t *testing.T) {
	t.Parallel()
	db := start(t)
	db.table("logs", "id UInt32, more String", "")
	sink, feeder := db.sink("logs"), topologytest.NewFeeder(fields("id int, path string")...)
	sink.Rest, sink.Batch.Interval = "more", option.None
	run := topologytest.Start(t, pipe(feeder, sink), engine.Options{})
	<-run.Engine().Running()
	run.Engine().Visit("out", func(executor topology.Executor) {
		if err := executor.(batching.Executor).Retune(batching.Limits{Size: 1, Interval: option.None}); err != nil {
			t.Error(err)
		}
	})
	feeder.Feed(1, "/")
	servertest.Eventually(t, func() error {
		if got := db.Query("SELECT count() FROM logs"); got != "1" {
			return fmt.Errorf("the table has %s rows", got)
		}
		return nil
	})
}
