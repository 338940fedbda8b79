package topologytest_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

// Feed a bolt, and look at its output and its acks. In a test, topologytest.Run takes the place of engine.Run.
func Example() {
	shout := topology.Each(func(t tuple.Tuple, out *topology.Emitter) error {
		if t.IsNull("word") {
			return topology.ErrFail
		}
		out.Emit(strings.ToUpper(t.String("word")))
		return nil
	}, topology.FieldsOf("word")...)

	feeder, collector := topologytest.NewFeeder(topology.FieldsOf("word")...), new(topologytest.Collector)
	feeder.Tracked = true
	feeder.Feed("drip")
	feeder.Feed(nil)
	feeder.End()

	t := topology.New("test")
	t.Spout("in", feeder)
	t.Bolt("shout", shout).From("in")
	t.Bolt("out", collector).From("shout")
	if err := engine.Run(context.Background(), t, engine.Options{}); err != nil {
		fmt.Println(err)
	}
	fmt.Println(collector.JSON(), "acked", feeder.Acked(), "failed", feeder.Failed())
	// Output: [{"word":"DRIP"}] acked [0] failed [1]
}
