package engine_test

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

// A census notes the field n of the tuples that each of its tasks gets.
type census [][]int64

func (c census) bolt() *topology.Basic {
	return &topology.Basic{New: func(_ context.Context, task *topology.Task) (topology.TupleExecutor, error) {
		return topology.TupleFunc(func(t tuple.Tuple, _ *topology.Emitter) error {
			c[task.Index] = append(c[task.Index], t.Int("n"))
			return nil
		}), nil
	}}
}

func (c census) sizes() (sizes []int) {
	for _, got := range c {
		sizes = append(sizes, len(got))
	}
	return sizes
}

// tasksByKey returns the tasks that got each key.
func (c census) tasksByKey(key func(n int) any) map[any][]int {
	tasks := map[any][]int{}
	for task, got := range c {
		for _, n := range got {
			if k := key(int(n)); !slices.Contains(tasks[k], task) {
				tasks[k] = append(tasks[k], task)
			}
		}
	}
	return tasks
}

// spread sends 1000 tracked tuples to four tasks, in frames of 7.
func spread(t *testing.T, grouping topology.Grouping, key func(n int) any, copies int) census {
	t.Helper()
	spout := topologytest.NewFeeder(topology.FieldsOf("n:int", "era:int", "key")...)
	spout.FrameRows, spout.Tracked = 7, true
	for n := range 1000 {
		spout.Feed(n, n/100, key(n))
	}
	spout.End()
	topo, got := topology.New("test"), make(census, 4)
	topo.Spout("in", spout)
	topo.Bolt("census", got.bolt()).Parallelism(len(got)).Grouped("in", grouping)
	topologytest.Run(t, topo)
	if total := len(slices.Concat(got...)); total != 1000*copies || len(spout.Acked()) != 1000 {
		t.Errorf("%d tuples arrived and %d were acked", total, len(spout.Acked()))
	}
	for task := range got {
		if !slices.IsSorted(got[task]) {
			t.Errorf("task %d got its tuples out of order", task)
		}
	}
	return got
}

func noKey(int) any { return nil }

func TestGroupingsWithoutKeys(t *testing.T) {
	neighbours := topology.Custom(func(tasks int) topology.Chooser {
		return func(t tuple.Tuple, chosen []int) []int {
			if n := int(t.Int("n")); n%2 == 0 {
				chosen = append(chosen, n%tasks, (n+1)%tasks, 3, 3)
			}
			return chosen
		}
	}, "n")
	for _, c := range []struct {
		grouping topology.Grouping
		copies   int
		want     []int
	}{
		{topology.Shuffle(), 1, []int{250, 250, 250, 250}},
		{topology.All(), 4, []int{1000, 1000, 1000, 1000}},
		{topology.Global(), 1, []int{1000, 0, 0, 0}},
		{neighbours, 2, []int{250, 250, 250, 1250}},
		{topology.None(), 1, nil},
		{topology.LocalOrShuffle(), 1, nil},
	} {
		got := spread(t, c.grouping, noKey, c.copies).sizes()
		if c.want != nil && !slices.Equal(got, c.want) || c.want == nil && slices.Contains(got, 0) {
			t.Errorf("%s gave %v, want %v", c.grouping.Kind, got, c.want)
		}
	}
}

func TestFieldsGroupingKeepsEachKeyOnOneTask(t *testing.T) {
	key := func(n int) any { return []any{nil, "", "a", "b", "c", "d", "e", "f", "g", "h", "i"}[n%11] }
	// Most frames have one era, and some have two.
	got := spread(t, topology.Fields("era", "key"), key, 1)
	for key, tasks := range got.tasksByKey(func(n int) any { return [2]any{n / 100, key(n)} }) {
		if len(tasks) != 1 {
			t.Errorf("key %v went to tasks %v", key, tasks)
		}
	}
	if slices.Min(got.sizes()) < 100 {
		t.Errorf("the spread is %v", got.sizes())
	}
}

func TestPartialKeyGroupingSplitsAHotKeyInTwo(t *testing.T) {
	key := func(n int) any { return n % 2 * n % 50 } // Half are 0.
	got := spread(t, topology.PartialKey("key"), key, 1)
	for key, tasks := range got.tasksByKey(key) {
		if len(tasks) > 2 || key == 0 && len(tasks) != 2 {
			t.Errorf("key %v went to tasks %v", key, tasks)
		}
	}
	if slices.Max(got.sizes()) > 400 {
		t.Errorf("the spread is %v", got.sizes())
	}
}

func TestDirectGroupingFromASpoutAndABolt(t *testing.T) {
	aimed := topology.Streams{Direct: map[string][]tuple.Field{"aimed": topology.FieldsOf("n:int")}}
	topo, a, b := topology.New("test"), make(census, 2), make(census, 2)
	topo.Spout("in", &topology.BasicSpout{Streams: aimed, New: func(_ context.Context, task *topology.Task) (topology.TupleReader, error) {
		return topology.ReaderFunc(func(_ context.Context, out *topology.SpoutEmitter) error {
			for n := range 7 {
				out.EmitDirect(task.TaskIDs["relay"][1], "aimed", n)
			}
			return io.EOF
		}), nil
	}})
	topo.Bolt("relay", &topology.Basic{Streams: aimed, New: func(_ context.Context, task *topology.Task) (topology.TupleExecutor, error) {
		targets := slices.Concat(task.TaskIDs["a"], task.TaskIDs["b"], task.TaskIDs["in"])
		return topology.TupleFunc(func(t tuple.Tuple, out *topology.Emitter) error {
			if n := t.Int("n"); n == 5 {
				out.EmitTo("aimed", n)
			} else {
				out.EmitDirect(targets[n%5], "aimed", 10*n+int64(task.Index))
			}
			return nil
		}), nil
	}}).Parallelism(2).Grouped("in.aimed", topology.Direct())
	topo.Bolt("a", a.bolt()).Parallelism(2).Grouped("relay.aimed", topology.Direct())
	topo.Bolt("b", b.bolt()).Parallelism(2).Grouped("relay.aimed", topology.Direct())
	letters := topologytest.Run(t, topo).DeadLetters()
	if got := fmt.Sprint(a, b); got != "[[1] [11 61]] [[21] [31]]" {
		t.Errorf("got %s", got)
	}
	if len(letters) != 2 || !strings.Contains(letters[0].Reason, "task 1 does not read") || !strings.Contains(letters[1].Reason, "must name a task") {
		t.Errorf("dead letters %v", letters)
	}
}

func TestMistakenGroupingsEndTheRun(t *testing.T) {
	custom := func(choose topology.Chooser) topology.Grouping {
		return topology.Custom(func(int) topology.Chooser { return choose })
	}
	for want, grouping := range map[string]topology.Grouping{
		"declared direct":     topology.Direct(),
		`did you mean "word"`: topology.Fields("wrd"),
		"at least one field":  topology.PartialKey(),
		"chose task 2 of 2":   custom(func(tuple.Tuple, []int) []int { return []int{2} }),
		"panic: undecided":    custom(func(tuple.Tuple, []int) []int { panic("undecided") }),
	} {
		topo := topology.New("test")
		topo.Spout("in", topologytest.Rows(topology.FieldsOf("word"), []any{"a"}))
		topo.Bolt("out", new(topologytest.Collector)).Parallelism(2).Grouped("in", grouping)
		if err := topologytest.Start(t, topo, engine.Options{}).Wait(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
