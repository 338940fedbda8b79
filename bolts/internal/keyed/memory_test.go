package keyed_test

import (
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/downspout-go/downspout/bolts/dedupe"
	"github.com/downspout-go/downspout/bolts/internal/keyed"
	"github.com/downspout-go/downspout/bolts/join"
	"github.com/downspout-go/downspout/bolts/split"
	"github.com/downspout-go/downspout/bolts/window"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A stand runs one task of a bolt without the engine, so that the heap holds nothing else.
type stand struct {
	topology.Host
	topology.Output
	t        *testing.T
	executor topology.Executor
	state    topology.KeyedState
	frames   map[string]*tuple.Frame
	input    int
	woken    bool

	rows    int // emitted in all
	largest int // the bytes of the largest frame that was sent on
}

var standFields = tuple.MustSchema(topology.FieldsOf("time:time", "k", "v")...)

func newStand(t *testing.T, bolt topology.Bolt, inputs int) *stand {
	d := new(topology.Declaration)
	for i := range inputs {
		d.Inputs = append(d.Inputs, topology.Input{From: fmt.Sprint(i), Schema: standFields, Grouping: topology.Fields("k")})
	}
	s := &stand{t: t, frames: map[string]*tuple.Frame{}}
	s.check(option.Complete(bolt))
	s.check(bolt.Declare(d))
	streams, input := d.Declared()
	task := &topology.Task{Host: s, Count: 1, Log: slog.Default(), Inputs: d.Inputs, Input: input, Outputs: map[string]*tuple.Schema{}}
	for _, stream := range streams {
		task.Outputs[stream.Name] = tuple.MustSchema(stream.Fields...)
		s.frames[stream.Name] = task.Outputs[stream.Name].NewFrame()
	}
	var err error
	s.executor, err = bolt.Open(t.Context(), task)
	s.check(err)
	return s
}

func (s *stand) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *stand) Meter(string) *atomic.Int64         { return new(atomic.Int64) }
func (s *stand) Wake()                              { s.woken = true }
func (s *stand) Input() int                         { return s.input }
func (s *stand) Disorder() []time.Duration          { return nil }
func (s *stand) Sender() int                        { return 1 }
func (s *stand) Frame(stream string) *tuple.Frame   { return s.frames[stream] }
func (s *stand) Reject(_ tuple.Tuple, reason error) { s.check(reason) }

func (s *stand) Restore(_, _ string, state topology.KeyedState) error {
	s.state = state
	return nil
}

func (s *stand) Flush() []int {
	for _, frame := range s.frames {
		s.rows += frame.Len()
		s.largest = max(s.largest, frame.Size(0, frame.Len()))
		frame.Truncate(0)
	}
	return nil
}

// feed gives the bolt rows of one time, and takes a checkpoint.
func (s *stand) feed(input, rows int, row func(i int) (k, v string)) {
	s.input = input
	frame := standFields.NewFrame()
	for i := range rows {
		k, v := row(i)
		frame.Column(0).AppendInt(epochMillis * 1e6)
		frame.Column(1).AppendString(k)
		frame.Column(2).AppendString(v)
		frame.EndRow(tuple.NoParent)
		if frame.Len() == tuple.FrameRows || i == rows-1 {
			s.check(s.executor.Execute(s.t.Context(), frame, s))
			s.Flush()
			frame.Truncate(0)
		}
	}
	s.save()
}

func (s *stand) save() {
	for group := 0; s.state != nil && group < topology.KeyGroups; group++ {
		s.state.AppendChanges(nil, group)
	}
}

// closeAll moves event time a day on, and returns the most rows that one call emitted.
func (s *stand) closeAll() (most int) {
	_, err := s.executor.(topology.Watermarker).Watermark(s.t.Context(), time.UnixMilli(epochMillis).Add(24*time.Hour), s)
	for before := 0; ; before = s.rows {
		s.check(err)
		s.Flush()
		most = max(most, s.rows-before)
		if !s.woken {
			return most
		}
		s.woken = false
		err = s.executor.(topology.Ticker).Tick(s.t.Context(), time.Now(), s)
	}
}

func (s *stand) expectRows(rows, largestRow int) {
	s.t.Helper()
	if s.rows != rows || s.largest > tuple.FrameBytes*3/2+largestRow {
		s.t.Errorf("%d rows in frames of up to %d bytes, want %d rows in frames of the usual size", s.rows, s.largest, rows)
	}
}

func heap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // The first only moves what is in a sync.Pool.
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestSplitOfOneLargeRowGoesOutInFrames(t *testing.T) {
	s := newStand(t, &split.Bolt{Field: "v", Separator: ","}, 1)
	s.feed(0, 1, func(int) (k, v string) { return strings.Repeat("k", 8<<10), strings.Repeat("v,", 20_000) })
	s.expectRows(20_000, 8<<10)
}

func TestJoinOnOneKeyGoesOutInFrames(t *testing.T) {
	for _, c := range []struct{ rows, size int }{{500, 1}, {12, 100 << 10}} {
		s := newStand(t, &join.Bolt{By: []string{"k"}, Kind: "inner", Within: time.Minute}, 2)
		value := strings.Repeat("v", c.size)
		for side := range 2 {
			s.feed(side, c.rows, func(int) (k, v string) { return "k", value })
		}
		s.expectRows(c.rows*c.rows, c.size)
	}
}

func TestSlidingWindowsKeepPanesAndCloseInPieces(t *testing.T) {
	const keys = 100
	count := []window.Aggregate{{Name: "n", Function: "count"}}
	s := newStand(t, &window.Bolt{By: []string{"k"}, Size: time.Hour, Slide: time.Second, Aggregates: count}, 1)
	before := heap()
	s.feed(0, keys, func(i int) (k, v string) { return fmt.Sprint(i), "" })
	most := s.closeAll()
	if grown := heap() - before; most > 4*tuple.FrameRows || grown > 1<<20 {
		t.Errorf("one call emitted %d rows, and the heap grew by %d bytes", most, grown)
	}
	s.expectRows(keys*3600, 0)
}

func TestSizeIsWhatTheHeapHolds(t *testing.T) {
	of := func(function string, by ...string) topology.Bolt {
		return &window.Bolt{By: by, Size: time.Hour, Aggregates: []window.Aggregate{{Name: "n", Function: function, Field: "v"}}}
	}
	type visit struct{ Pages map[string]bool }
	visits := topology.EachByKey(func(t tuple.Tuple, v *visit, _ *topology.Emitter) error {
		if v.Pages == nil {
			v.Pages = map[string]bool{}
		}
		v.Pages[t.String("v")] = true
		return nil
	})
	for name, bolt := range map[string]topology.Bolt{
		"distinct": of("distinct"), "top by key": of("top", "k"), "approx_distinct by key": of("approx_distinct", "k"),
		"dedupe":        &dedupe.Bolt{By: []string{"v"}, Within: time.Hour},
		"join":          &join.Bolt{By: []string{"v"}, Kind: "inner", Within: time.Hour},
		"State of maps": visits,
		"State of ints": topology.EachByKey(func(tuple.Tuple, *int, *topology.Emitter) error { return nil }),
	} {
		t.Run(name, func(t *testing.T) {
			s := newStand(t, bolt, 2)
			before := heap()
			s.feed(0, 100_000, func(i int) (k, v string) { return fmt.Sprint("key ", i%20_000), fmt.Sprint("a value of ", i) })
			size := s.state.Size()
			used := heap() - before - keyed.Untouched(s.state)
			if size > used*5/4 || size < used*4/5 {
				t.Errorf("Size is %d, and the heap has grown by %d", size, used)
			}
			runtime.KeepAlive(s)
		})
	}
}

func TestMemoryIsGivenBackWhenWindowsClose(t *testing.T) {
	top := []window.Aggregate{{Name: "n", Function: "top", Field: "v"}}
	s := newStand(t, &window.Bolt{By: []string{"k"}, Size: time.Hour, Aggregates: top}, 1)
	before := heap()
	s.feed(0, 20_000, func(i int) (k, v string) { return fmt.Sprint(i), strings.Repeat("v", 1000) })
	full := s.state.Size()
	s.closeAll()
	if size, used := s.state.Size(), heap()-before; full < 20e6 || size > 1<<20 || used > 4<<20 {
		t.Errorf("Size went from %d to %d, and the heap has grown by %d", full, size, used)
	}
	s.expectRows(20_000, 1000)
}
