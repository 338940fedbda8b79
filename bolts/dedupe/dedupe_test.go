package dedupe_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/bolts/dedupe"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

// A step is a tuple with a key and a time in minutes, and the stream that it should leave on.
type step struct {
	minute int
	id, ip any
	stream string
}

// check kills the run after each tuple, so that each verdict rests on saved state.
func check(t *testing.T, clock string, steps ...step) {
	synctest.Test(t, func(t *testing.T) {
		feeder := topologytest.NewFeeder(tuple.Field{Name: "time", Type: tuple.Time}, tuple.Field{Name: "id", Type: tuple.String},
			tuple.Field{Name: "ip", Type: tuple.IP}, tuple.Field{Name: "step", Type: tuple.Int})
		topo, sinks := topology.New("dedupe"), map[string]*topologytest.Collector{}
		topo.Spout("rows", feeder)
		topo.Bolt("once", &dedupe.Bolt{By: []string{"id", "ip"}, Within: 10 * time.Minute, Clock: clock}).From("rows").Parallelism(2)
		for _, stream := range []string{topology.Default, dedupe.Duplicates, dedupe.Late} {
			sinks[stream] = new(topologytest.Collector)
			topo.Bolt(stream, sinks[stream]).From("once." + stream)
		}
		options, began := engine.Options{State: t.TempDir()}, time.Now()
		for i, s := range steps {
			if clock == "arrival" {
				time.Sleep(time.Until(began.Add(time.Duration(s.minute) * time.Minute)))
			}
			run := topologytest.Start(t, topo, options)
			feeder.Feed(began.AddDate(0, 0, -1).Add(time.Duration(s.minute)*time.Minute), s.id, s.ip, i)
			time.Sleep(2 * time.Second)
			run.Kill()
			var left []string
			for stream, sink := range sinks {
				for _, row := range sink.Tuples() {
					if row.Int("step") == int64(i) {
						left = append(left, stream)
					}
				}
			}
			if got := strings.Join(left, " and "); got != s.stream {
				t.Errorf("step %d, %v, left on %q", i, s, got)
			}
		}
	})
}

func TestByEventTime(t *testing.T) {
	check(t, "",
		step{20, "a", "10.0.0.1", "default"},
		step{20, "a", "10.0.0.2", "default"},
		step{10, "a", "10.0.0.1", "duplicates"},
		step{30, "a", "10.0.0.1", "duplicates"},
		step{31, "a", "10.0.0.1", "default"},    // A duplicate does not renew the bound.
		step{20, "a", "10.0.0.2", "duplicates"}, // A repeat may be as far out of order as within.
		step{19, "b", "10.0.0.1", "late"},
		step{31, "a", nil, "default"},
		step{31, "a", nil, "duplicates"},
		step{31, nil, nil, "default"},
		step{31, nil, nil, "default"},
	)
}

func TestByArrival(t *testing.T) {
	check(t, "arrival", step{0, "a", nil, "default"}, step{9, "a", nil, "duplicates"}, step{11, "a", nil, "default"}, step{12, "a", nil, "duplicates"})
}
