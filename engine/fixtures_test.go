package engine_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

var idField = tuple.Field{Name: "id", Type: tuple.Int}

// numbers returns a spout of the ids 0 to n-1, in frames of frameRows. It ends only if told to.
func numbers(n, frameRows int) *topologytest.Feeder {
	feeder := topologytest.NewFeeder(idField)
	feeder.FrameRows = frameRows
	for id := range n {
		feeder.Feed(id)
	}
	return feeder
}

func finiteNumbers(n, frameRows int) *topologytest.Feeder {
	feeder := numbers(n, frameRows)
	feeder.End()
	return feeder
}

// chain joins a spout named in to the bolts in turn. The last is named out, and any before it step.
func chain(spout topology.Spout, bolts ...topology.Bolt) *topology.Topology {
	topo, from := topology.New("test"), "in"
	topo.Spout(from, spout)
	for i, bolt := range bolts {
		name := "step"
		if i == len(bolts)-1 {
			name = "out"
		}
		topo.Bolt(name, bolt).From(from)
		from = name
	}
	return topo
}

func sortedIDs(sink *topologytest.Collector) []int {
	var ids []int
	for _, t := range sink.Tuples() {
		ids = append(ids, int(t.Int("id")))
	}
	slices.Sort(ids)
	return ids
}

func upTo(n int) []int {
	ids := make([]int, n)
	for i := range ids {
		ids[i] = i
	}
	return ids
}

func expectIDs(t *testing.T, sink *topologytest.Collector, want []int) {
	t.Helper()
	got := sortedIDs(sink)
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("got %d rows, want %d; the first to differ is id %d, where %d belongs", len(got), len(want), got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("got %d rows, want %d", len(got), len(want))
	}
}

func finish(t *testing.T, run *topologytest.Running) *topologytest.Running {
	t.Helper()
	if err := run.Wait(); err != nil {
		t.Fatal(err)
	}
	return run
}

// counter numbers the tuples of each key from 1, so that a tuple counted twice or never shows in its output.
func counter() *topology.Basic {
	return &topology.Basic{
		Streams: topology.Streams{Emits: []tuple.Field{idField, {Name: "key", Type: tuple.Int}, {Name: "nth", Type: tuple.Int}}},
		New: func(_ context.Context, task *topology.Task) (topology.TupleExecutor, error) {
			counts, err := topology.OpenState[int](task, "counts")
			return topology.TupleFunc(func(t tuple.Tuple, out *topology.Emitter) error {
				count := counts.Update(counts.Key(t))
				*count++
				out.Emit(t.Int("id"), t.Int("key"), *count)
				return nil
			}), err
		},
	}
}

// keyer adds the field key.
func keyer(keys int64) *topology.Basic {
	return topology.Each(func(t tuple.Tuple, out *topology.Emitter) error {
		out.Emit(t.Int("id"), t.Int("id")%keys)
		return nil
	}, idField, tuple.Field{Name: "key", Type: tuple.Int})
}

func expectCounted(t *testing.T, sink *topologytest.Collector) {
	t.Helper()
	byKey := map[int64][]int{}
	for _, row := range sink.Tuples() {
		byKey[row.Int("key")] = append(byKey[row.Int("key")], int(row.Int("nth"))-1)
	}
	for key, counts := range byKey {
		if slices.Sort(counts); !slices.Equal(counts, upTo(len(counts))) {
			t.Fatalf("the tuples of key %d were counted as %v", key, counts)
		}
	}
}

// A hoarder holds tuples until it has a number of them or its input ends, and then passes them on.
type hoarder struct {
	limit int
	held  []topology.Held
}

func hoard(limit int) *topology.Basic {
	return &topology.Basic{
		Streams: topology.Streams{Emits: []tuple.Field{idField}},
		New: func(context.Context, *topology.Task) (topology.TupleExecutor, error) {
			return &hoarder{limit: limit}, nil
		},
	}
}

func (h *hoarder) Execute(_ tuple.Tuple, out *topology.Emitter) error {
	if h.held = append(h.held, out.Hold()); len(h.held) < h.limit {
		return nil
	}
	return h.Finish(out)
}

func (h *hoarder) Finish(out *topology.Emitter) error {
	for _, held := range h.held {
		out.Emit(held.Tuple().Int("id"))
		held.Ack()
	}
	h.held = nil
	return nil
}

// paced slows a spout to one frame per period, and can watch its commits.
type paced struct {
	*topologytest.Feeder
	period time.Duration
	commit func(map[string]topology.Position)
}

func (p paced) Open(ctx context.Context, task *topology.Task) (topology.Reader, error) {
	reader, err := p.Feeder.Open(ctx, task)
	return pacedReader{reader, p}, err
}

type pacedReader struct {
	topology.Reader
	spout paced
}

func (r pacedReader) Next(ctx context.Context, out topology.SpoutOutput) error {
	time.Sleep(r.spout.period)
	return r.Reader.Next(ctx, out)
}

func (r pacedReader) Commit(_ context.Context, positions map[string]topology.Position) error {
	if r.spout.commit != nil {
		r.spout.commit(positions)
	}
	return nil
}
