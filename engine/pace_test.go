package engine_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/bolts/transform"
	"github.com/downspout-go/downspout/bolts/window"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/spouts/file"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

// These tests give the same lines to a graph at several paces, and expect the same rows and the same late tuples.

// A report is the bolts below the spout "lines". It returns the name of the last.
type report func(topo *topology.Topology) string

// An outcome is a report's rows, as text and in order, and how many dead letters it made.
type outcome struct {
	rows    []string
	letters int
}

// A pace runs a report on lines, to their end.
type pace func(t *testing.T, lines []string, wire func(topology.Spout) *topology.Topology) (letters int)

func fromAFile(t *testing.T, lines []string, wire func(topology.Spout) *topology.Topology) int {
	path := filepath.Join(t.TempDir(), "access.log")
	if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return len(topologytest.Run(t, wire(&file.Spout{Paths: []string{path}})).DeadLetters())
}

// live feeds the lines in some thirty bursts, with watermarks in between, and kills the run after some of them.
func live(kills int) pace {
	return func(t *testing.T, lines []string, wire func(topology.Spout) *topology.Topology) (letters int) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(uint64(len(lines)), uint64(kills)))
			feeder := topologytest.NewFeeder(topology.FieldsOf(tuple.RawField, tuple.OffsetField+":int")...)
			feeder.FrameRows = 1 + len(lines)/100
			options := engine.Options{State: t.TempDir()}
			run := topologytest.Start(t, wire(feeder), options)
			for i, line := range lines {
				feeder.Feed(line, i)
				if random.IntN(len(lines)) < 30 {
					time.Sleep(150 * time.Millisecond)
				}
				if random.IntN(len(lines)) < kills {
					run.Kill()
					run = topologytest.Start(t, wire(feeder), options)
				}
			}
			feeder.End()
			finish(t, run)
			letters = len(run.DeadLetters())
		})
		return letters
	}
}

func expectAtAnyPace(t *testing.T, lines []string, bolts report, fields []string, want outcome) {
	t.Helper()
	slices.Sort(want.rows)
	for name, pace := range map[string]pace{"from a file": fromAFile, "paced": live(0), "through kills": live(4)} {
		sink := &topologytest.Collector{Demand: topology.Demand{}.With(fields...)}
		letters := pace(t, lines, func(spout topology.Spout) *topology.Topology {
			topo := topology.New("report")
			topo.Spout("lines", spout)
			topo.Bolt("sink", sink).From(bolts(topo))
			return topo
		})
		if rows := rowsOf(sink, fields...); !slices.Equal(rows, want.rows) || letters != want.letters {
			t.Errorf("%s: %d dead letters, want %d; the rows are\n%q, want\n%q", name, letters, want.letters, rows, want.rows)
		}
	}
}

// rowsOf writes times as seconds since lastWeek.
func rowsOf(sink *topologytest.Collector, fields ...string) (rows []string) {
	for _, row := range sink.Tuples() {
		var values []string
		for _, field := range fields {
			value := row.Value(field)
			if at, isTime := value.(time.Time); isTime {
				value = at.Unix() - lastWeek.Unix()
			}
			values = append(values, fmt.Sprint(value))
		}
		rows = append(rows, strings.Join(values, " "))
	}
	slices.Sort(rows)
	return rows
}

func stamp(second int) string {
	return lastWeek.Add(time.Duration(second) * time.Second).Format(time.RFC3339)
}

func timedLines(count int, second func(i int) int) (lines []string) {
	for i := range count {
		lines = append(lines, fmt.Sprintf(`{"time":%q}`, stamp(second(i))))
	}
	return lines
}

func parseJSON() *parse.Bolt { return &parse.Bolt{Format: []string{"json"}} }

func shiftTime(seconds int) *transform.Bolt {
	return &transform.Bolt{Fields: []transform.Field{{Name: "time", Expr: fmt.Sprintf("time + %d", seconds)}}}
}

func countEvery(size time.Duration) *window.Bolt {
	return &window.Bolt{Size: size, Aggregates: []window.Aggregate{{Name: "n", Function: "count"}}}
}

// inARow is the report of some bolts in a row. It takes functions, since a restart needs new bolts.
func inARow(bolts func() []topology.Bolt) report {
	return func(topo *topology.Topology) string {
		last := "lines"
		for i, bolt := range bolts() {
			name := fmt.Sprint("bolt", i)
			topo.Bolt(name, bolt).From(last).Parallelism(3)
			last = name
		}
		return last
	}
}

var counts = []string{"time", "n"}

func TestTheWatermarkFollowsTheTimeThatTheBoltReads(t *testing.T) {
	t.Parallel()
	const hour, day = 3600, 86400
	lines := timedLines(288, func(i int) int { return 5*hour + 600*i })
	inGo := func() topology.Bolt {
		bolt := topology.Each(func(t tuple.Tuple, out *topology.Emitter) error {
			out.Emit(t.Time("time").Add(-5 * time.Hour))
			return nil
		}, topology.FieldsOf("time:time")...)
		bolt.Uses = []string{"time"}
		return bolt
	}
	for name, shift := range map[string]func() topology.Bolt{"transform": func() topology.Bolt { return shiftTime(-5 * hour) }, "Go": inGo} {
		t.Run(name, func(t *testing.T) {
			bolts := inARow(func() []topology.Bolt { return []topology.Bolt{parseJSON(), shift(), countEvery(24 * time.Hour)} })
			expectAtAnyPace(t, lines, bolts, counts, outcome{rows: []string{"0 144", fmt.Sprint(day, " 144")}})
		})
	}
	t.Run("between windows", func(t *testing.T) {
		bolts := inARow(func() []topology.Bolt {
			return []topology.Bolt{parseJSON(), countEvery(time.Hour), shiftTime(-5 * hour), countEvery(24 * time.Hour)}
		})
		expectAtAnyPace(t, lines, bolts, counts, outcome{rows: []string{"0 24", fmt.Sprint(day, " 24")}})
	})
}

// follow starts a report on a source that does not end, and returns the function that feeds it and then waits.
func follow(t *testing.T, bolts report) (feed func([]string, time.Duration), run *topologytest.Running, sink *topologytest.Collector) {
	feeder := topologytest.NewFeeder(topology.FieldsOf(tuple.RawField, tuple.OffsetField+":int")...)
	topo := topology.New("report")
	sink = &topologytest.Collector{Demand: topology.Demand{}.With(counts...)}
	topo.Spout("lines", feeder)
	topo.Bolt("sink", sink).From(bolts(topo))
	feed = func(lines []string, wait time.Duration) {
		for _, line := range lines {
			feeder.Feed(line, 0)
		}
		time.Sleep(wait)
	}
	return feed, topologytest.Start(t, topo, engine.Options{}), sink
}

func TestWindowsCloseByATimeThatIsMovedForward(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		feed, _, sink := follow(t, inARow(func() []topology.Bolt {
			return []topology.Bolt{parseJSON(), shiftTime(3600), countEvery(time.Minute)}
		}))
		feed(timedLines(130, func(i int) int { return i }), time.Second)
		if got := rowsOf(sink, counts...); !slices.Equal(got, []string{"3600 60"}) {
			t.Errorf("the windows are %q", got)
		}
	})
}

func TestASinkOnAShippersEnvelopeChangesNoWindow(t *testing.T) {
	t.Parallel()
	var lines []string
	for i, inner := range timedLines(200, func(i int) int { return 3 * i }) {
		lines = append(lines, fmt.Sprintf(`{"time":%q,"log":%q}`, stamp(7200+i), inner))
	}
	bolts := func(topo *topology.Topology) string {
		topo.Bolt("envelope", parseJSON()).From("lines")
		archive := &topologytest.Collector{Demand: topology.Demand{Fields: topology.FieldsOf("time:time")}}
		topo.Bolt("archive", archive).From("envelope")
		topo.Bolt("line", &parse.Bolt{Format: []string{"json"}, Field: "log"}).From("envelope")
		topo.Bolt("count", countEvery(5*time.Minute)).From("line")
		return "count"
	}
	expectAtAnyPace(t, lines, bolts, counts, outcome{rows: []string{"0 100", "300 100"}})
}

func TestOneLineAnHourAheadMakesNoOtherLate(t *testing.T) {
	for _, place := range []int{0, 50, 97, 99} {
		synctest.Test(t, func(t *testing.T) {
			feed, run, sink := follow(t, inARow(func() []topology.Bolt { return []topology.Bolt{parseJSON(), countEvery(time.Minute)} }))
			lines := timedLines(200, func(i int) int { return i })
			lines[place] = timedLines(1, func(int) int { return 3600 })[0]
			wait := time.Hour
			if place == 99 { // No line contradicts it, so it would be believed once the partition was idle.
				wait = 4 * time.Second
			}
			feed(lines[:100], wait)
			feed(lines[100:], time.Hour)
			want := []string{"0 60", "60 59"}
			if place < 60 {
				want = []string{"0 59", "60 60"}
			}
			if got := rowsOf(sink, counts...); !slices.Equal(got, want) || len(run.DeadLetters()) > 0 {
				t.Errorf("with line %d ahead the windows are %q, and %d lines are late", place, got, len(run.DeadLetters()))
			}
		})
	}
}

func TestAFileThatGoesBackHasTheSameLateLinesAtAnyPace(t *testing.T) {
	t.Parallel()
	// The first half covers eight hours, in several frames. The second goes back six, and on for seven.
	const half = 4800
	lines := timedLines(half+700, func(i int) int {
		if i < half {
			return 6 * i
		}
		return 2*3600 + 36*(i-half)
	})
	want := outcome{letters: 500, rows: []string{"25200 700", "28800 100"}}
	for hour := range 7 {
		want.rows = append(want.rows, fmt.Sprint(3600*hour, " 600"))
	}
	bolts := inARow(func() []topology.Bolt { return []topology.Bolt{parseJSON(), countEvery(time.Hour)} })
	expectAtAnyPace(t, lines, bolts, counts, want)
}
