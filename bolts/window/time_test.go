package window_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/bolts/join"
	"github.com/downspout-go/downspout/bolts/window"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

// expectRows compares the named fields of the rows, parted by spaces, in any order.
func expectRows(t *testing.T, sink *topologytest.Collector, names string, want ...string) {
	t.Helper()
	var got []string
	for _, row := range sink.Tuples() {
		var cells []string
		for name := range strings.FieldsSeq(names) {
			cells = append(cells, strings.TrimPrefix(string(row.Frame().Named(name).AppendText(nil, row.Row())), "1999-12-01T"))
		}
		got = append(got, strings.Join(cells, " "))
	}
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Fatalf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestCalendarWindows(t *testing.T) {
	for _, c := range []struct {
		size, slide, zone, time string
		want                    []string
	}{
		{"1d", "", "Europe/Berlin", "2025-03-30T21:59:59Z", []string{"2025-03-29T23:00:00Z 2025-03-30T22:00:00Z"}},
		{"1 day", "", "Europe/Berlin", "2025-10-25T22:00:00Z", []string{"2025-10-25T22:00:00Z 2025-10-26T23:00:00Z"}},
		{"1d", "", "America/Sao_Paulo", "2018-11-04T12:00:00Z", []string{"2018-11-04T03:00:00Z 2018-11-05T02:00:00Z"}}, // No midnight.
		{"1d", "", "America/Sao_Paulo", "2018-02-18T02:30:00Z", []string{"2018-02-17T02:00:00Z 2018-02-18T03:00:00Z"}},
		{"1d", "", "America/Havana", "2024-11-03T04:30:00Z", []string{"2024-11-03T04:00:00Z 2024-11-04T05:00:00Z"}}, // Two midnights.
		{"1d", "", "Pacific/Apia", "2011-12-30T10:00:00Z", []string{"2011-12-30T10:00:00Z 2011-12-31T10:00:00Z"}},   // No 30 December.
		{"1d", "", "Asia/Kolkata", "1969-12-31T18:00:00Z", []string{"1969-12-30T18:30:00Z 1969-12-31T18:30:00Z"}},
		{"1d", "", "", "2025-03-30T12:00:00Z", []string{"2025-03-30T00:00:00Z 2025-03-31T00:00:00Z"}},
		{"1w", "", "", "2025-03-30T12:00:00Z", []string{"2025-03-24T00:00:00Z 2025-03-31T00:00:00Z"}},
		{"1W", "", "Europe/Berlin", "2025-03-30T22:00:00Z", []string{"2025-03-30T22:00:00Z 2025-04-06T22:00:00Z"}},
		{"1mo", "", "America/New_York", "2024-03-01T04:59:59Z", []string{"2024-02-01T05:00:00Z 2024-03-01T05:00:00Z"}},
		{"3 months", "", "Europe/Berlin", "2025-02-01T00:00:00Z", []string{"2024-12-31T23:00:00Z 2025-03-31T22:00:00Z"}},
		{"1d", "12h", "", "2025-03-30T13:00:00Z", []string{
			"2025-03-30T00:00:00Z 2025-03-31T00:00:00Z", "2025-03-30T12:00:00Z 2025-03-31T12:00:00Z"}},
		{"2d", "1d", "Europe/Berlin", "2025-03-30T12:00:00Z", []string{
			"2025-03-28T23:00:00Z 2025-03-30T22:00:00Z", "2025-03-29T23:00:00Z 2025-03-31T22:00:00Z"}},
	} {
		t.Run(fmt.Sprint(c.size, c.zone), func(t *testing.T) {
			rows := topologytest.Rows(fields(tuple.String, tuple.Int), []any{c.time, "a", 1})
			topo, sink := wire(rows, &window.Bolt{Period: c.size, SlidePeriod: c.slide, Zone: c.zone, Aggregates: of("sum")})
			topologytest.Run(t, topo)
			expectRows(t, sink, "window_start window_end", c.want...)
		})
	}
}

func TestEarlyResults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		feeder := topologytest.NewFeeder(fields(tuple.String, tuple.Int)...)
		topo, sink := wire(feeder, &window.Bolt{Size: time.Hour, Early: time.Minute, Empty: time.Hour, Aggregates: of("sum", "top")})
		topologytest.Start(t, topo, engine.Options{})
		time.Sleep(30 * time.Second)
		feeder.Feed(at(0), "a", 1)
		feeder.Feed(at(1), "a", 2)
		time.Sleep(5 * time.Minute) // With no news, a result is not repeated.
		expectRows(t, sink, "sum window_status", "3 early")
		feeder.Feed(at(2), "a", 2)
		time.Sleep(time.Minute)
		feeder.Feed(at(4000), "a", 8)
		time.Sleep(time.Minute)
		expectRows(t, sink, "time sum top window_status",
			"00:00:00Z 3 [1,2] early", "00:00:00Z 5 [2,1] early", "00:00:00Z 5 [2,1] final", "01:00:00Z 8 [8] early")

		topo, _ = wire(feeder, &window.Bolt{Size: time.Hour, Early: time.Minute, Aggregates: of("sum")}, "sum")
		expectRefusal(t, topologytest.Start(t, topo, engine.Options{}), "early: gives rows that only the field window_status tells")
	})
}

func expectRefusal(t *testing.T, run *topologytest.Running, words string) {
	t.Helper()
	if err := run.Wait(); err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want %q", err, words)
	}
}

func requestReplay(t *testing.T, state string) {
	saved, err := engine.OpenSaved(t.Context(), state)
	if err == nil {
		err = saved.RequestReplay()
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestReplayedLateLettersGiveFurtherRows(t *testing.T) {
	for name, c := range map[string]struct {
		bolt window.Bolt
		want []string
	}{
		"tumbling": {window.Bolt{Size: time.Minute}, []string{"00:00:00Z 1 final", "00:00:00Z 4 late"}},
		"sessions": {window.Bolt{Gap: time.Minute}, []string{"00:00:10Z 1 final", "00:00:20Z 4 late"}},
		"sliding": {window.Bolt{Size: 2 * time.Minute, Slide: time.Minute}, []string{
			"1999-11-30T23:59:00Z 1 final", "1999-11-30T23:59:00Z 4 late", "00:00:00Z 1 final", "00:00:00Z 4 late"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				feeder, options := topologytest.NewFeeder(fields(tuple.String, tuple.Int)...), engine.Options{State: t.TempDir()}
				c.bolt.Aggregates = of("sum")
				topo, sink := wire(feeder, &c.bolt)
				run := topologytest.Start(t, topo, options)
				for _, row := range [][]any{{at(10), "a", 1}, {at(600), "a", 2}, {at(20), "a", 4}} {
					feeder.Feed(row...)
					time.Sleep(2 * time.Second)
				}
				requestReplay(t, options.State)
				time.Sleep(5 * time.Second)
				expectRows(t, sink, "window_start sum window_status", c.want...)
				if letters := run.DeadLetters(); len(letters) > 0 {
					t.Errorf("dead letters: %v", letters)
				}
			})
		})
	}
}

func TestLateLettersWaitUntilTheirRowsCanBeMarked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		feeder, options := topologytest.NewFeeder(fields(tuple.String, tuple.Int)...), engine.Options{State: t.TempDir()}
		topo, sink := wire(feeder, &window.Bolt{Size: time.Minute, Aggregates: of("sum")}, "sum")
		run := topologytest.Start(t, topo, options)
		for _, row := range [][]any{{at(10), "a", 1}, {at(600), "a", 2}, {at(20), "a", 4}} {
			feeder.Feed(row...)
			time.Sleep(2 * time.Second)
		}
		requestReplay(t, options.State)
		time.Sleep(5 * time.Second)
		feeder.End()
		if err := run.Wait(); err != nil {
			t.Fatal(err)
		}
		expectRows(t, sink, "sum", "1", "2")
		if letters := run.DeadLetters(); len(letters) != 1 || !strings.Contains(letters[0].Reason, "String column window_status") {
			t.Fatalf("dead letters: %v", letters)
		}

		// The end of the input has closed every window, so the row is marked now too.
		requestReplay(t, options.State)
		topo, sink = wire(feeder, &window.Bolt{Size: time.Minute, Aggregates: of("sum")})
		if err := topologytest.Start(t, topo, options).Wait(); err != nil {
			t.Fatal(err)
		}
		expectRows(t, sink, "sum window_status", "4 late")
	})
}

func TestRowsFromTheFarFutureAreReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		feeder, options := topologytest.NewFeeder(fields(tuple.String, tuple.Int)...), engine.Options{State: t.TempDir()}
		run := func(maxFuture time.Duration) *topologytest.Running {
			feeder.Feed("2099-01-01T00:00:00Z", "a", 1)
			feeder.Feed(time.Now().Add(26*time.Hour), "a", 1) // As far as a wrong zone can put it.
			topo, _ := wire(feeder, &window.Bolt{Size: time.Minute, MaxFuture: maxFuture, Aggregates: of("sum")})
			running := topologytest.Start(t, topo, options)
			time.Sleep(2 * time.Second)
			if err := running.Stop(); err != nil {
				t.Fatal(err)
			}
			return running
		}
		if letters := run(option.None).DeadLetters(); len(letters) > 0 {
			t.Errorf("with no limit there are dead letters: %v", letters)
		}
		second := run(0)
		if letters := second.DeadLetters(); len(letters) != 1 || !strings.Contains(letters[0].Reason, "too far in the future: 2099") {
			t.Errorf("dead letters: %v", letters)
		}
		if logs := second.Logs(); !strings.Contains(logs, "than max_future") || !strings.Contains(logs, "records=1") {
			t.Errorf("the window that was saved is not reported: %s", logs)
		}
	})
}

func TestTheWallClockIsNeverUsedSilently(t *testing.T) {
	rows := topologytest.Rows([]tuple.Field{{Name: "ts", Type: tuple.Time}, {Name: "value", Type: tuple.Int}})
	topo, _ := wire(rows, &window.Bolt{Size: time.Minute, Aggregates: of("sum")})
	expectRefusal(t, topologytest.Start(t, topo, engine.Options{}), "as in time_field: ts, or write clock: arrival")
}

func TestTimeField(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The field time is a day ahead, as a shipper's may be, and must close nothing.
		feeder := topologytest.NewFeeder(topology.FieldsOf("time:time", "ts:time", "value:int")...)
		topo, sink := wire(feeder, &window.Bolt{Size: time.Minute, TimeField: "ts", Aggregates: of("sum")})
		topo.Bolt("all", new(topologytest.Collector)).From("rows")
		hours := &topologytest.Collector{Demand: topology.Demand{}.With("sum")}
		topo.Bolt("hourly", &window.Bolt{Size: time.Hour, Aggregates: []window.Aggregate{{Name: "sum", Function: "sum", Field: "sum"}}}).From("window")
		topo.Bolt("hours", hours).From("hourly")
		run := topologytest.Start(t, topo, engine.Options{})
		for i, seconds := range []int{10, 70, 20, 4000} {
			feeder.Feed(at(86400), at(seconds), 1<<i)
			time.Sleep(2 * time.Second)
		}
		expectRows(t, sink, "time sum", "00:00:00Z 5", "00:01:00Z 2")
		expectRows(t, hours, "sum", "7")
		if letters := run.DeadLetters(); len(letters) > 0 {
			t.Errorf("dead letters: %v", letters)
		}

		topo, _ = wire(feeder, &window.Bolt{Size: time.Minute, TimeField: "ts", Aggregates: of("sum")})
		topo.Bolt("other", &window.Bolt{Size: time.Minute, Aggregates: of("sum")}).From("rows")
		expectRefusal(t, topologytest.Start(t, topo, engine.Options{}), "use one time_field for both")
	})
}

// A laggard is a Feeder whose partition the test can report as behind.
type laggard struct {
	*topologytest.Feeder
	task *topology.Task
}

func (l *laggard) Open(ctx context.Context, task *topology.Task) (topology.Reader, error) {
	l.task = task
	return l.Feeder.Open(ctx, task)
}

func TestIdleWindowsCloseAndEmptyOnesFollow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spout := &laggard{Feeder: topologytest.NewFeeder(fields(tuple.String, tuple.Int)...)}
		options := engine.Options{State: t.TempDir()}
		topo, sink := wire(spout, &window.Bolt{
			Size: 10 * time.Second, Lateness: 5 * time.Second, Idle: 8 * time.Second, Empty: 30 * time.Second, Aggregates: of("count"),
		})
		patient := new(topologytest.Collector)
		topo.Bolt("patient", &window.Bolt{Size: 10 * time.Second, Lateness: option.None, Aggregates: of("count")}).From("rows")
		topo.Bolt("patient_sink", patient).From("patient")
		run := topologytest.Start(t, topo, options)
		spout.Feed(at(0), "a", 1)
		time.Sleep(13 * time.Second)
		expectRows(t, sink, "time count")
		time.Sleep(4 * time.Second)
		expectRows(t, sink, "time count", "00:00:00Z 1")

		// Neither a source that is disconnected nor a process that is stopped is quiet.
		spout.task.SetLag("", topology.Behind)
		time.Sleep(30 * time.Second)
		run.Kill()
		time.Sleep(time.Hour)
		topologytest.Start(t, topo, options)
		spout.Feed(at(15), "a", 1)
		time.Sleep(time.Minute)
		expectRows(t, sink, "time count", "00:00:00Z 1", "00:00:10Z 1", "00:00:20Z 0", "00:00:30Z 0", "00:00:40Z 0")
		expectRows(t, patient, "time count", "00:00:00Z 1")
	})
}

func TestIdleReachesAJoinAboveAndAWindowBelow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		feeder := topologytest.NewFeeder(fields(tuple.String, tuple.Int)...)
		topo, sink := topology.New("idle"), new(topologytest.Collector)
		topo.Spout("left", feeder)
		topo.Spout("right", topologytest.NewFeeder(fields(tuple.String, tuple.Int)...))
		topo.Bolt("join", &join.Bolt{By: []string{"key"}, Kind: "left", Within: time.Second, Lateness: option.None}).From("left").From("right")
		topo.Bolt("seconds", &window.Bolt{Size: time.Second, Lateness: option.None, Idle: time.Second, Aggregates: of("count")}).From("join")
		total := []window.Aggregate{{Name: "total", Function: "sum", Field: "count"}}
		topo.Bolt("tens", &window.Bolt{Size: 10 * time.Second, Lateness: option.None, Aggregates: total}).From("seconds")
		topo.Bolt("sink", sink).From("tens")
		topologytest.Start(t, topo, engine.Options{})
		feeder.Feed(at(0), "a", 1)
		feeder.Feed(at(3), "b", 1)
		time.Sleep(30 * time.Second)
		expectRows(t, sink, "time total", "00:00:00Z 2")
	})
}

// A drainable is a Feeder that ends as a spout does under --drain.
type drainable struct{ *topologytest.Feeder }

func (d *drainable) Open(ctx context.Context, task *topology.Task) (topology.Reader, error) {
	reader, err := d.Feeder.Open(ctx, task)
	return drained{reader, task, time.Now()}, err
}

type drained struct {
	reader topology.Reader
	task   *topology.Task
	began  time.Time
}

func (d drained) Next(ctx context.Context, out topology.SpoutOutput) error {
	err := d.reader.Next(ctx, out)
	if !errors.Is(err, io.EOF) {
		return err
	}
	d.task.SetLag("", topology.CaughtUp)
	if time.Since(d.began) < time.Minute { // As while another spout is still being drained.
		time.Sleep(10 * time.Millisecond)
		return nil
	}
	return topology.ErrDrained
}

func TestADrainIsNotIdleness(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spout := &drainable{Feeder: topologytest.Rows(fields(tuple.String, tuple.Int), []any{at(0), "a", 1})}
		topo, sink := wire(spout, &window.Bolt{Size: time.Second, Lateness: option.None, Idle: time.Second, Aggregates: of("count")})
		if err := topologytest.Start(t, topo, engine.Options{Drain: true}).Wait(); err != nil {
			t.Fatal(err)
		}
		expectRows(t, sink, "count")
	})
}
