package keyed_test

import (
	"archive/zip"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/bolts/dedupe"
	"github.com/downspout-go/downspout/bolts/join"
	"github.com/downspout-go/downspout/bolts/window"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
)

var saveTo = flag.String("save-state", "", "write the state of a new format version to this `directory`, to be zipped into testdata")

// runHalf runs every kind of bolt on the first half of some rows and stops, or on the second half and ends.
func runHalf(t *testing.T, state string, second bool) (results []string) {
	const half = 2500 // enough for both sketches
	synctest.Test(t, func(t *testing.T) {
		topo, feeders, sinks := topology.New("saved"), map[string]*topologytest.Feeder{}, map[string]*topologytest.Collector{}
		for _, name := range []string{"many", "a", "b"} {
			feeders[name] = topologytest.NewFeeder(fieldsOf(map[string]string{"many": "a", "a": "a", "b": "b"}[name])...)
			topo.Spout(name, feeders[name])
		}
		add := func(name string, bolt topology.Bolt, inputs ...string) {
			component := topo.Bolt(name, bolt)
			for _, input := range inputs {
				component.From(input)
			}
			sinks[name] = new(topologytest.Collector)
			topo.Bolt(name+"_sink", sinks[name]).From(name)
		}
		k := []string{"k"}
		add("tumbling", &window.Bolt{Size: time.Hour, Aggregates: aggregates}, "many")
		add("sliding", &window.Bolt{By: k, Size: 2 * time.Minute, Slide: time.Minute, Aggregates: aggregates}, "a")
		add("sessions", &window.Bolt{By: k, Gap: time.Minute, Aggregates: aggregates}, "a")
		add("counted", &window.Bolt{By: k, Count: 4, CountSlide: 2, Aggregates: aggregates}, "a")
		add("pairs", &join.Bolt{By: k, Kind: "full", Within: 20 * time.Second}, "a", "b")
		add("latest", &join.Bolt{By: k, Kind: "left", Match: "latest"}, "a", "b")
		add("unique", &dedupe.Bolt{By: k, Within: time.Minute}, "a")
		for n := range 2 * half {
			row := []any{time.UnixMilli(epochMillis + int64(n)*100), fmt.Sprint("k", n%7), 0, n, n * 3, float64(n%400) / 8, fmt.Sprint("s", n%11)}
			for name, every := range map[string]int{"many": 1, "a": 50, "b": 130} {
				if n%every == 0 && (second || n < half) {
					feeders[name].Feed(row...)
				}
			}
		}
		run := topologytest.Start(t, topo, engine.Options{State: state})
		time.Sleep(time.Second / 2)
		end := run.Stop
		if second {
			end = run.Wait
			for _, feeder := range feeders {
				feeder.End()
			}
		}
		if err := end(); err != nil {
			t.Fatal(err)
		}
		for name, sink := range sinks {
			for _, row := range sink.JSON() {
				results = append(results, name+row)
			}
		}
	})
	return slices.Sorted(slices.Values(results))
}

func TestStateOfEarlierReleasesOpens(t *testing.T) {
	if *saveTo != "" {
		runHalf(t, *saveTo, false)
	}
	fresh, saved := t.TempDir(), t.TempDir()
	archive, err := zip.OpenReader("testdata/state-v1.zip")
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	if err := os.CopyFS(saved, archive); err != nil {
		t.Fatal(err)
	}
	runHalf(t, fresh, false)
	if got, want := runHalf(t, saved, true), runHalf(t, fresh, true); !slices.Equal(got, want) || len(want) < 100 {
		t.Errorf("%d rows, want %d\nextra   %q\nmissing %q", len(got), len(want), lacking(got, want), lacking(want, got))
	}
}
