package engine_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/downspout-go/downspout/bolts/dedupe"
	"github.com/downspout-go/downspout/bolts/filter"
	"github.com/downspout-go/downspout/bolts/join"
	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/bolts/window"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// An event is a line as the reference sees it. Times are seconds since lastWeek.
type event struct {
	time, key, n int
	reached      int // how far the lines before it had come
}

// randomEvents are mostly in order, with jitter, gaps, stray clocks and runs that go back.
func randomEvents(random *rand.Rand) (events []event) {
	now := 20_000
	for range 300 {
		now += random.IntN(8)
		at := now - random.IntN(20)
		switch random.IntN(60) {
		case 0:
			now += 400
		case 1:
			now -= 250
		case 2:
			at += 3600
		case 3, 4, 5:
			at -= random.IntN(600)
		}
		events = append(events, event{time: at, key: random.IntN(4), n: random.IntN(100)})
	}
	return events
}

// noteReach follows docs/joins-and-windows.md: a time counts if it is within 30 s of what has been reached, or is
// the earliest of eight in a row that are not.
func noteReach(events []event) {
	reached := -1 << 40
	var doubted []int
	for i := range events {
		events[i].reached = reached
		for judged := []int{events[i].time}; len(judged) > 0; judged = judged[1:] {
			if judged[0] <= reached+30 {
				reached, doubted = max(reached, judged[0]), nil
				continue
			}
			doubted = append(doubted, judged[0])
			if len(doubted) == 8 {
				reached = slices.Min(doubted)
				judged = append(judged, doubted[slices.Index(doubted, reached)+1:]...)
				doubted = nil
			}
		}
	}
}

// A model is a random graph, and what a plain computation says comes out of it.
type model struct {
	random  *rand.Rand
	steps   []func(topo *topology.Topology)
	last    string
	events  []event
	letters int
}

func (m *model) add(name string, bolt func() topology.Bolt, inputs ...string) {
	tasks := 1 + m.random.IntN(3)
	m.steps = append(m.steps, func(topo *topology.Topology) {
		component := topo.Bolt(name, bolt()).Parallelism(tasks)
		for _, input := range inputs {
			component.Grouped(input, groupingOf(name))
		}
	})
	m.last = name
}

// groupingOf keys the bolt that is written in Go. The built-in ones choose for themselves.
func groupingOf(name string) topology.Grouping {
	if name == "in_go" {
		return topology.Fields("key")
	}
	return topology.LocalOrShuffle()
}

func (m *model) pick(choices ...int) int { return choices[m.random.IntN(len(choices))] }

func (m *model) dropLate(isLate func(event) bool) {
	before := len(m.events)
	m.events = slices.DeleteFunc(m.events, isLate)
	m.letters += before - len(m.events)
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

func (m *model) filter() {
	m.add("filter", func() topology.Bolt { return &filter.Bolt{When: "n >= 30"} }, m.last)
	m.events = slices.DeleteFunc(m.events, func(e event) bool { return e.n < 30 })
}

func (m *model) shift(name string) {
	by := m.pick(-18_000, -45, 3600)
	m.add(name, func() topology.Bolt { return shiftTime(by) }, m.last)
	for i := range m.events {
		m.events[i].time += by
	}
}

func (m *model) dedupe() {
	within, lateness := m.pick(2, 10), m.pick(20, 200)
	m.add("dedupe", func() topology.Bolt {
		return &dedupe.Bolt{By: []string{"key"}, Within: seconds(within), Lateness: seconds(lateness)}
	}, m.last)
	m.dropLate(func(e event) bool { return e.time+within < e.reached-lateness })
	var passed []event
	for _, e := range m.events {
		if !slices.ContainsFunc(passed, func(other event) bool { return meet(e, other, within) }) {
			passed = append(passed, e)
		}
	}
	m.events = passed
}

func meet(a, b event, within int) bool {
	return a.key == b.key && max(a.time-b.time, b.time-a.time) <= within
}

func (m *model) join() {
	within, lateness, from := m.pick(5, 30), m.pick(20, 200), m.last
	m.add("even", func() topology.Bolt { return &filter.Bolt{When: "n % 2 == 0"} }, from)
	m.add("odd", func() topology.Bolt { return &filter.Bolt{When: "n % 2 == 1"} }, from)
	m.add("join", func() topology.Bolt {
		return &join.Bolt{By: []string{"key"}, Kind: "left", Within: seconds(within), Lateness: seconds(lateness)}
	}, "even", "odd")
	m.steps = append(m.steps, func(topo *topology.Topology) {
		topo.Bolt("unmatched", topology.Consume(func(struct{}) error { return nil })).From("join.expired")
	})
	m.dropLate(func(e event) bool { return e.time < e.reached-lateness })
	var joined []event
	for _, left := range m.events {
		partners := 0
		for _, right := range m.events {
			if right.n%2 == 1 && meet(left, right, within) {
				partners++
			}
		}
		if left.n%2 == 0 {
			joined = append(joined, slices.Repeat([]event{{time: left.time, key: left.key, n: left.n}}, max(partners, 1))...)
		}
	}
	m.events = joined
}

func sumByKey(b window.Bolt) func() topology.Bolt {
	return func() topology.Bolt {
		bolt := b
		bolt.By = []string{"key"}
		bolt.Aggregates = []window.Aggregate{{Name: "n", Function: "sum", Field: "n"}}
		return &bolt
	}
}

func (m *model) windows(name string) {
	slide, lateness := m.pick(30, 300), m.pick(20, 200)
	size := slide * m.pick(1, 3)
	m.add(name, sumByKey(window.Bolt{Size: seconds(size), Slide: seconds(slide), Lateness: seconds(lateness)}), m.last)
	m.dropLate(func(e event) bool { return e.reached != 0 && floor(e.time, slide)+slide <= e.reached-lateness })
	m.sum(size, slide)
}

func floor(time, slide int) int { return time - (time%slide+slide)%slide }

func (m *model) sum(size, slide int) {
	sums := map[event]int{}
	for _, e := range m.events {
		for start := floor(e.time, slide); start > e.time-size; start -= slide {
			sums[event{time: start, key: e.key}] += e.n
		}
	}
	m.events = nil
	for e, sum := range sums {
		m.events = append(m.events, event{time: e.time, key: e.key, n: sum})
	}
}

func (m *model) windowsInGo() {
	slide, lateness := m.pick(30, 300), m.pick(20, 200)
	size := slide * m.pick(1, 3)
	type row struct {
		Time   time.Time
		Key, N int
	}
	m.add("in_go", func() topology.Bolt {
		windows := topology.Windows{Size: seconds(size), Slide: seconds(slide), Lateness: seconds(lateness)}
		return topology.ProcessWindows(windows, func(w topology.Window[row], emit func(row)) error {
			total := row{Time: w.Start, Key: w.Tuples[0].Key}
			for _, in := range w.Tuples {
				total.N += in.N
			}
			emit(total)
			return nil
		})
	}, m.last)
	m.dropLate(func(e event) bool { return e.time < e.reached-lateness })
	m.sum(size, slide)
}

func (m *model) sessions() {
	gap, lateness := m.pick(15, 60), m.pick(20, 200)
	m.add("sessions", sumByKey(window.Bolt{Gap: seconds(gap), Lateness: seconds(lateness)}), m.last)
	m.dropLate(func(e event) bool { return e.time < e.reached-lateness })
	slices.SortFunc(m.events, func(a, b event) int { return 1e6*(a.key-b.key) + a.time - b.time })
	var sessions []event
	for _, e := range m.events {
		if last := len(sessions) - 1; last >= 0 && meet(e, sessions[last], gap) {
			sessions[last].time = e.time
			sessions[last].n += e.n
		} else {
			sessions = append(sessions, event{time: e.time, key: e.key, n: e.n})
		}
	}
	m.events = sessions
}

func (m *model) sometimes(step func()) {
	if m.random.IntN(2) == 0 {
		step()
	}
}

func TestRandomAnalyticsGiveTheSameRowsAtAnyPace(t *testing.T) {
	t.Parallel()
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m := &model{random: rand.New(rand.NewPCG(seed, 16))}
			m.events = randomEvents(m.random)
			var lines []string
			for _, e := range m.events {
				lines = append(lines, fmt.Sprintf(`{"time":%q,"key":%d,"n":%d}`, stamp(e.time), e.key, e.n))
			}
			m.add("parse", func() topology.Bolt {
				return &parse.Bolt{Format: []string{"json"}, Fields: []parse.Field{
					{Name: "time"}, {Name: "key", Type: tuple.Int}, {Name: "n", Type: tuple.Int},
				}}
			}, "lines")
			noteReach(m.events)
			m.sometimes(m.filter)
			m.sometimes(func() {
				m.shift("shift")
				noteReach(m.events)
			})
			m.sometimes(m.dedupe)
			[]func(){func() { m.windows("windows") }, m.windowsInGo, m.sessions, m.join}[seed%4]()
			m.sometimes(func() {
				m.sometimes(func() { m.shift("later_shift") })
				m.windows("later_windows")
			})

			want := outcome{letters: m.letters}
			for _, e := range m.events {
				want.rows = append(want.rows, fmt.Sprint(e.time, e.key, e.n))
			}
			expectAtAnyPace(t, lines, func(topo *topology.Topology) string {
				for _, step := range m.steps {
					step(topo)
				}
				return m.last
			}, []string{"time", "key", "n"}, want)
		})
	}
}
