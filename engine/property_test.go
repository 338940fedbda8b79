package engine_test

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/disktest"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

var quiet = engine.Options{Log: slog.New(slog.DiscardHandler)}

// A randomStep is a bolt of a random graph, with the function that it computes.
type randomStep struct {
	inputs []int
	apply  func(id int) []int
	holds  bool
}

func randomSteps(random *rand.Rand) []randomStep {
	steps := make([]randomStep, 1+random.IntN(5))
	for i := range steps {
		k := 2 + random.IntN(5)
		steps[i] = []randomStep{
			{apply: func(id int) []int { return []int{id*k + 1} }},
			{apply: func(id int) []int { return slices.Repeat([]int{id}, id%3) }},
			{apply: func(id int) []int { return []int{id, id + k} }},
			{apply: func(id int) []int { return []int{id} }, holds: true},
		}[random.IntN(4)]
		steps[i].inputs = random.Perm(i + 1)[:1+random.IntN(min(i+1, 2))]
	}
	return steps
}

// build wires the steps with new random parallelism and groupings. Component 0 is the spout.
func build(random *rand.Rand, steps []randomStep, spout topology.Spout, sink *topologytest.Collector) *topology.Topology {
	topo := topology.New("random")
	topo.Spout("0", spout)
	for i, step := range steps {
		bolt := topology.Each(func(t tuple.Tuple, out *topology.Emitter) error {
			for _, id := range step.apply(int(t.Int("id"))) {
				out.Emit(id)
			}
			return nil
		}, idField)
		if step.holds {
			bolt = hoard(1 + random.IntN(100))
		}
		component := topo.Bolt(fmt.Sprint(i+1), bolt).Parallelism(1 + random.IntN(7))
		for _, from := range step.inputs {
			groupings := []topology.Grouping{topology.LocalOrShuffle(), topology.Shuffle(), topology.Fields("id"), topology.PartialKey("id"), topology.Global()}
			component.Grouped(fmt.Sprint(from), groupings[random.IntN(len(groupings))])
		}
	}
	topo.Bolt("keyed", keyer(17)).From(fmt.Sprint(len(steps))).Parallelism(1 + random.IntN(3))
	topo.Bolt("count", counter()).Grouped("keyed", topology.Fields("key")).Parallelism(1 + random.IntN(7))
	sink.Limits = batching.Limits{Size: 20 + random.IntN(500), Interval: time.Duration(1+random.IntN(3000)) * time.Millisecond}
	topo.Bolt("out", sink).From("count").Parallelism(1 + random.IntN(3))
	return topo
}

func expected(steps []randomStep, rows int) []int {
	outputs := [][]int{upTo(rows)}
	for _, step := range steps {
		var output []int
		for _, from := range step.inputs {
			for _, id := range outputs[from] {
				output = append(output, step.apply(id)...)
			}
		}
		outputs = append(outputs, output)
	}
	return slices.Sorted(slices.Values(outputs[len(steps)]))
}

func TestRandomGraphsGiveOneResultThroughKillsStopsAndNewParallelism(t *testing.T) {
	const rows = 600
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				random := rand.New(rand.NewPCG(seed, 1))
				steps, sink, fsys := randomSteps(random), new(topologytest.Collector), disktest.New()
				spout := paced{Feeder: finiteNumbers(rows, 1+random.IntN(20)), period: 100 * time.Millisecond}
				for range random.IntN(6) {
					run := topologytest.Start(t, build(random, steps, spout, sink), engine.OnDisk(quiet, fsys))
					// A multiple of the spout's period, so that the end finds tuples in flight.
					time.Sleep(time.Duration(random.IntN(20)) * spout.period)
					if random.IntN(4) > 0 {
						run.Kill()
						fsys = fsys.Reboot(random)
					} else if err := run.Stop(); err != nil {
						t.Fatal(err)
					}
				}
				finish(t, topologytest.Start(t, build(random, steps, spout, sink), engine.OnDisk(quiet, fsys)))
				expectIDs(t, sink, expected(steps, rows))
				expectCounted(t, sink)
			})
		})
	}
}
