package window_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/bolts/window"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

// at returns a time that is before the start of the fake clock.
func at(seconds int) time.Time { return time.Date(1999, time.December, 1, 0, 0, seconds, 0, time.UTC) }

func fields(key, value tuple.Type) []tuple.Field {
	return []tuple.Field{{Name: "time", Type: tuple.Time}, {Name: "key", Type: key}, {Name: "value", Type: value}}
}

func of(functions ...string) (aggregates []window.Aggregate) {
	for _, function := range functions {
		aggregates = append(aggregates, window.Aggregate{Name: function, Function: function, Field: "value"})
	}
	return aggregates
}

// wire returns a topology whose sink has the named fields of the windows.
func wire(spout topology.Spout, bolt *window.Bolt, names ...string) (*topology.Topology, *topologytest.Collector) {
	topo, sink := topology.New("windows"), &topologytest.Collector{Demand: topology.Demand{}.With(names...)}
	topo.Spout("rows", spout)
	topo.Bolt("window", bolt).From("rows")
	topo.Bolt("sink", sink).From("window")
	return topo, sink
}

func expect(t *testing.T, sink *topologytest.Collector, want ...string) {
	t.Helper()
	if got := slices.Sorted(slices.Values(sink.JSON())); !slices.Equal(got, want) {
		t.Fatalf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestLateTuples(t *testing.T) {
	for _, read := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			feeder, late := topologytest.NewFeeder(fields(tuple.String, tuple.Int)...), new(topologytest.Collector)
			topo, sink := wire(feeder, &window.Bolt{Size: time.Minute, Aggregates: of("sum")})
			if read {
				topo.Bolt("stragglers", late).From("window.late")
			}
			run := topologytest.Start(t, topo, engine.Options{})
			for _, row := range [][]any{{at(10), "a", 1}, {at(119), "a", 2}, {at(20), "a", 4}, {at(120), "a", 8}, {at(59), "b", 16}, {nil, "c", 32}} {
				feeder.Feed(row...)
				time.Sleep(2 * time.Second)
			}
			expect(t, sink, `{"time":"1999-12-01T00:00:00Z","window_start":"1999-12-01T00:00:00Z","window_end":"1999-12-01T00:01:00Z","sum":5,"window_status":"final"}`)
			letters := run.DeadLetters()
			switch {
			case read:
				expect(t, late, `{"time":"1999-12-01T00:00:59Z","key":"b","value":16}`)
			case len(letters) != 2 || !strings.Contains(letters[0].Reason, "raise lateness, or read the stream window.late"):
				t.Fatalf("dead letters: %v", letters)
			default:
				letters = letters[1:]
			}
			if len(letters) != 1 || !strings.Contains(letters[0].Reason, "clock: arrival") || run.Meter("window", "late_total") != 1 {
				t.Errorf("%d late, and dead letters %v", run.Meter("window", "late_total"), letters)
			}
		})
	}
}

func TestStoppingKeepsWindowsOpenAndClosedOnesClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		feeder, options := topologytest.NewFeeder(fields(tuple.String, tuple.Int)...), engine.Options{State: t.TempDir()}
		topo, sink := wire(feeder, &window.Bolt{Size: time.Minute, Aggregates: of("sum", "max")}, "sum")
		run := topologytest.Start(t, topo, options)
		feeder.Feed(at(0), "a", 1)
		feeder.Feed(at(130), "a", 2)
		time.Sleep(time.Second)
		if err := run.Stop(); err != nil {
			t.Fatal(err)
		}
		expect(t, sink, `{"sum":1}`)

		topo, _ = wire(feeder, &window.Bolt{Size: time.Hour, Aggregates: of("sum", "max")})
		if err := topologytest.Start(t, topo, options).Wait(); err == nil || !strings.Contains(err.Error(), "state drop window") {
			t.Fatalf("with another size the start gave %v", err)
		}

		// More lateness, another order and a further use of what is kept all leave the state usable.
		topo, sink = wire(feeder, &window.Bolt{Size: time.Minute, Lateness: time.Hour, Aggregates: of("max", "avg", "sum")}, "avg")
		feeder.Feed(at(1), "a", 100)
		feeder.Feed(at(131), "a", 4)
		feeder.End()
		run = topologytest.Start(t, topo, options)
		if err := run.Wait(); err != nil || len(run.DeadLetters()) != 1 {
			t.Fatal(err, run.DeadLetters())
		}
		expect(t, sink, `{"avg":3}`)
	})
}

func TestWindowsByArrival(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		feeder := topologytest.NewFeeder(tuple.Field{Name: "value", Type: tuple.String})
		topo, sink := wire(feeder, &window.Bolt{Size: time.Minute, Clock: "arrival", Aggregates: of("first", "last")})
		topologytest.Start(t, topo, engine.Options{})
		for _, value := range []string{"m", "z", "a", "n"} {
			feeder.Feed(value)
		}
		time.Sleep(59 * time.Second)
		expect(t, sink)
		time.Sleep(2 * time.Second)
		expect(t, sink, `{"time":"2000-01-01T00:00:00Z","window_start":"2000-01-01T00:00:00Z","window_end":"2000-01-01T00:01:00Z","first":"m","last":"n","window_status":"final"}`)
	})
}

func TestFirstAndLastOfOneSecondFollowTheSource(t *testing.T) {
	rows := topologytest.Rows(append(fields(tuple.String, tuple.String), tuple.Field{Name: tuple.OffsetField, Type: tuple.Int}),
		[]any{at(1), "a", "/style.css", 8}, []any{at(1), "a", "/app.js", 9}, []any{at(1), "a", "/home", 7})
	topo, sink := wire(rows, &window.Bolt{Gap: time.Minute, Aggregates: of("first", "last")}, "first", "last")
	topologytest.Run(t, topo)
	expect(t, sink, `{"first":"/home","last":"/app.js"}`)
}

func TestKeysAndValuesKeepTheirTypes(t *testing.T) {
	long := strings.Repeat("x", 300)
	for _, c := range []struct {
		of    tuple.Type
		value any
		json  string
	}{
		{tuple.String, "", `""`}, {tuple.String, "-", `"-"`}, {tuple.String, long, `"` + long + `"`}, {tuple.Int, math.MinInt64, "-9223372036854775808"},
		{tuple.Uint, uint64(math.MaxUint64), "18446744073709551615"}, {tuple.Float, 1e-30, "1e-30"}, {tuple.Bool, true, "true"},
		{tuple.Time, time.Unix(-1, 5), `"1969-12-31T23:59:59.000000005Z"`}, {tuple.IP, "2001:db8::1", `"2001:db8::1"`},
		{tuple.JSON, `{"a":1}`, `{"a":1}`}, {tuple.ListOf(tuple.Int), []any{1, nil}, "[1,null]"}, {tuple.Int, nil, "null"},
	} {
		rows := topologytest.Rows(fields(c.of, c.of), []any{at(0), c.value, c.value})
		topo, sink := wire(rows, &window.Bolt{By: []string{"key", "value"}, Size: time.Minute, Aggregates: of("last")}, "key", "last")
		topologytest.Run(t, topo)
		expect(t, sink, fmt.Sprintf(`{"key":%s,"last":%[1]s}`, c.json))
	}
}

func TestNumbersAreExactOrRefused(t *testing.T) {
	for _, c := range []struct {
		of           tuple.Type
		values       []any
		want, reason string
	}{
		{of: tuple.Int, values: []any{math.MaxInt64, 1, -2, 1}, want: `{"sum":9223372036854775807,"min":-2,"max":9223372036854775807}`},
		{of: tuple.Int, values: []any{math.MinInt64 + 1, math.MinInt64, math.MaxInt64}, want: `{"sum":-9223372036854775808,"min":-9223372036854775808,"max":9223372036854775807}`},
		{of: tuple.Uint, values: []any{uint64(math.MaxUint64 - 1), 1}, want: `{"sum":18446744073709551615,"min":1,"max":18446744073709551614}`},
		{of: tuple.Int, values: []any{math.MaxInt64, 1}, reason: `field "sum": 9.223372036854776e+18 does not fit the type int`},
		{of: tuple.Float, values: []any{1e17, 0.25, -1e17, math.NaN()}, want: `{"sum":0.25,"min":-100000000000000000,"max":100000000000000000}`, reason: "NaN cannot be aggregated"},
		{of: tuple.String, values: []any{"9", "10", "-", "soon"}, want: `{"sum":19,"min":9,"max":10}`, reason: `field "value": "soon" is not a number`},
		{of: tuple.Bool, values: []any{true, false, true}, want: `{"sum":2,"min":false,"max":true}`},
		{of: tuple.ListOf(tuple.Int), values: []any{[]any{1, 2}, []any{}}, want: `{"sum":2,"min":2,"max":2}`},
	} {
		var rows [][]any
		for _, value := range c.values {
			rows = append(rows, []any{at(0), "a", value})
		}
		topo, sink := wire(topologytest.Rows(fields(tuple.String, c.of), rows...), &window.Bolt{Size: time.Minute, Aggregates: of("sum", "min", "max")}, "sum", "min", "max")
		letters := topologytest.Run(t, topo).DeadLetters()
		expect(t, sink, strings.Fields(c.want)...)
		if len(letters) != min(len(c.reason), 1) || len(letters) > 0 && !strings.Contains(letters[0].Reason, c.reason) {
			t.Errorf("%v gave the dead letters %v, want %q", c.values, letters, c.reason)
		}
	}
}

func TestLargeWindowsAreCloseAndDoNotDependOnOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	aggregates := append(of("sum", "distinct", "approx_distinct", "top"),
		window.Aggregate{Name: "p10", Function: "quantile", Field: "value", Level: 0.1},
		window.Aggregate{Name: "p99", Function: "quantile", Field: "value", Level: 0.99})
	var rows [][]any
	var values []float64
	for range 20_000 {
		values = append(values, math.Round((random.ExpFloat64()-0.3)*1e4)/1e3)
		rows = append(rows, []any{at(random.IntN(60)), "a", values[len(values)-1]})
	}
	var results []string
	var result tuple.Tuple
	// Each of these has one window with every row: made directly, of panes, and of sessions that merge.
	for _, bolt := range []*window.Bolt{{Size: time.Minute}, {Size: time.Minute, Slide: 20 * time.Second}, {Gap: time.Second}} {
		random.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
		bolt.Aggregates = aggregates
		topo, sink := wire(topologytest.Rows(fields(tuple.String, tuple.Float), rows...), bolt, "sum", "distinct", "approx_distinct", "top", "p10", "p99")
		topologytest.Run(t, topo)
		result = sink.Tuples()[sink.Len()/2]
		results = append(results, string(result.AppendJSON(nil)))
	}
	if len(slices.Compact(results)) != 1 {
		t.Errorf("the results differ: %q", results)
	}
	slices.Sort(values)
	distinct := float64(len(slices.Compact(slices.Clone(values))))
	for name, c := range map[string]struct{ want, tolerance float64 }{
		"p10": {values[2000], 0.01}, "p99": {values[19800], 0.01}, "distinct": {distinct, 0.0001}, "approx_distinct": {distinct, 0.025},
	} {
		if got := result.Float(name); math.Abs(got/c.want-1) > c.tolerance {
			t.Errorf("%s is %g, want %g", name, got, c.want)
		}
	}
}

func TestManyWindowsCloseWithoutFurtherInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keys = 40_000
		feeder := topologytest.NewFeeder(fields(tuple.Int, tuple.Int)...)
		for key := range keys {
			feeder.Feed(at(0), key, 1)
		}
		feeder.Feed(at(7200), 0, 1)
		topo, sink := topology.New("windows"), &topologytest.Collector{Demand: topology.Demand{}.With("keys")}
		topo.Spout("rows", feeder)
		topo.Bolt("by_key", &window.Bolt{By: []string{"key"}, Size: time.Minute, Aggregates: of("sum")}).From("rows")
		topo.Bolt("all", &window.Bolt{Size: time.Minute, Lateness: option.None, Aggregates: []window.Aggregate{{Name: "keys", Function: "count"}}}).From("by_key")
		topo.Bolt("sink", sink).From("all")
		topologytest.Start(t, topo, engine.Options{})
		time.Sleep(8 * time.Second) // One row that leaps ahead is believed once its partition is idle.
		expect(t, sink, fmt.Sprintf(`{"keys":%d}`, keys))
	})
}

func TestStateLimitStopsTheRunWithEverythingSaved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keys = 5000
		feeder, options := topologytest.NewFeeder(fields(tuple.Int, tuple.Int)...), engine.Options{State: t.TempDir(), StateMemory: 100 * option.KiB}
		for key := range keys {
			feeder.Feed(at(0), key, 1)
		}
		topo, sink := wire(feeder, &window.Bolt{By: []string{"key"}, Size: time.Minute, Aggregates: of("sum")})
		if err := topologytest.Start(t, topo, options).Wait(); err == nil || !strings.Contains(err.Error(), "window: its state has grown") {
			t.Fatalf("the run gave %v", err)
		}
		feeder.End()
		options.StateMemory = 0
		if err := topologytest.Start(t, topo, options).Wait(); err != nil || sink.Len() != keys {
			t.Fatalf("the next run gave %v and %d windows", err, sink.Len())
		}
	})
}

func TestMistakes(t *testing.T) {
	one := func(a window.Aggregate) window.Bolt {
		return window.Bolt{Size: time.Minute, Aggregates: []window.Aggregate{a}}
	}
	for want, bolt := range map[string]window.Bolt{
		"size: is required":                        {},
		"gap: cannot be combined with size":        {Size: time.Minute, Gap: time.Minute},
		"count: cannot be combined":                {Size: time.Minute, Count: 5},
		"slide: needs a size that is a multiple":   {Size: time.Minute, Slide: 7 * time.Second},
		"slide: would put each tuple in over":      {Size: time.Hour, Slide: time.Millisecond},
		"count_slide: needs a count":               {Count: 10, CountSlide: 3},
		"size: must be from 1ms":                   {Size: 60},
		`by: in "rows", there is no field "kye"`:   {Size: time.Minute, By: []string{"kye"}},
		`"key" is listed twice`:                    {Size: time.Minute, By: []string{"key", "key"}},
		"aggregates.0.field: is required":          one(window.Aggregate{Name: "n", Function: "sum"}),
		"aggregates.0.field: there is no field":    one(window.Aggregate{Name: "n", Function: "sum", Field: "valeu"}),
		"of type ip, which has no avg":             one(window.Aggregate{Name: "n", Function: "avg", Field: "key"}),
		"aggregates.0.level: must be above 0":      one(window.Aggregate{Name: "n", Function: "quantile", Field: "value", Level: 95}),
		"aggregates.0.weight: is for the":          one(window.Aggregate{Name: "n", Function: "count", Weight: "value"}),
		"aggregates.0.weight: \"key\" is of":       one(window.Aggregate{Name: "n", Function: "top", Field: "value", Weight: "key"}),
		"aggregates.0.counts: a window already":    one(window.Aggregate{Name: "n", Function: "top", Field: "value", Counts: "n"}),
		"aggregates.0.where: at character 1":       one(window.Aggregate{Name: "n", Function: "count", Where: "valeu > 1"}),
		`size: "1y" is not a length`:               {Period: "1y"},
		"size: must be at most three years":        {Period: "37mo"},
		"size: is set both":                        {Period: "1d", Size: time.Hour},
		"slide: needs a size that":                 {Period: "1mo", SlidePeriod: "1d"},
		`zone: there is no zone "Berlin"`:          {Period: "1d", Zone: "Berlin"},
		"zone: is for a size and slide in days":    {Period: "24h", Zone: "Europe/Berlin"},
		"empty: is for windows with a size":        {Gap: time.Minute, Empty: time.Hour},
		"early: is for tumbling windows":           {Count: 5, Early: time.Hour},
		`time_field: in "rows", there is no field`: {Size: time.Minute, TimeField: "ts"},
		"the field value is of type int":           {Size: time.Minute, TimeField: "value"},
		"idle: is for event time":                  {Size: time.Minute, Clock: "arrival", Idle: time.Minute},
		"aggregates.0.k: is for the function":      one(window.Aggregate{Name: "n", Function: "count", K: 3}),
		"aggregates.0.name: a window already":      one(window.Aggregate{Name: "window_end", Function: "count"}),
	} {
		if bolt.Aggregates == nil {
			bolt.Aggregates = of("sum")
		}
		topo, _ := wire(topologytest.Rows(fields(tuple.IP, tuple.Int)), &bolt)
		if err := topologytest.Start(t, topo, engine.Options{}).Wait(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAWindowThatOverflowedIsNotReplayedAsInput(t *testing.T) {
	options := engine.Options{State: t.TempDir()}
	run := func(rows ...[]any) (*topologytest.Collector, []engine.DeadLetter) {
		bolt := &window.Bolt{Count: 2, Aggregates: []window.Aggregate{{Name: "value", Function: "sum", Field: "value"}}}
		topo, sink := wire(topologytest.Rows(fields(tuple.String, tuple.Int), rows...), bolt, "time", "value")
		running := topologytest.Start(t, topo, options)
		if err := running.Wait(); err != nil {
			t.Fatal(err)
		}
		return sink, running.DeadLetters()
	}
	run([]any{at(0), "a", math.MaxInt64}, []any{at(0), "a", 1})
	saved, err := engine.OpenSaved(t.Context(), options.State)
	if err == nil {
		err = saved.RequestReplay()
	}
	if err != nil {
		t.Fatal(err)
	}
	if sink, letters := run(); sink.Len() > 0 || len(letters) != 1 {
		t.Errorf("the replay gave %v and left the dead letters %v", sink.JSON(), letters)
	}
}
