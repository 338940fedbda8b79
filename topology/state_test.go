package topology_test

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/plan"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

// A scorer adds up n by key, forgets a key at a zero, and emits its state at the end.
type scorer struct{ scores *topology.State[int64] }

func (s scorer) Execute(t tuple.Tuple, _ *topology.Emitter) error {
	if t.Int("n") == 0 {
		s.scores.Delete(s.scores.Key(t))
	} else {
		*s.scores.Of(t) += t.Int("n")
	}
	return nil
}

func (s scorer) Finish(out *topology.Emitter) error {
	for key, score := range s.scores.All() {
		out.Emit(topology.KeyValues(key)[0], score)
		s.scores.Delete(key)
	}
	return nil
}

func TestStateIsExactThroughCrashesAndRescaling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The two inputs have different names for the key, in different places.
		left, right := topologytest.NewFeeder(topology.FieldsOf("user", "n:int")...), topologytest.NewFeeder(topology.FieldsOf("n:int", "id:int")...)
		random, want, sink := rand.New(rand.NewPCG(3, 4)), map[string]int64{}, new(topologytest.Collector)
		options := engine.Options{State: t.TempDir()}
		start := func() *topologytest.Running {
			topo := topology.New("test")
			topo.Spout("left", left)
			topo.Spout("right", right)
			topo.Bolt("scores", &topology.Basic{Streams: topology.Streams{Emits: topology.FieldsOf("key", "score:int")},
				New: func(_ context.Context, task *topology.Task) (topology.TupleExecutor, error) {
					scores, err := topology.OpenState[int64](task, "scores")
					return scorer{scores}, err
				}}).Parallelism(1+random.IntN(5)).Grouped("left", topology.Fields("user")).Grouped("right", topology.Fields("id"))
			topo.Bolt("out", sink).From("scores")
			return topologytest.Start(t, topo, options)
		}
		for range 12 {
			run := start()
			for range 1 + random.IntN(6) {
				for range 40 {
					// Order between two spouts is not fixed, so only a key of the left alone is ever deleted.
					key, n := random.IntN(100), random.Int64N(4)
					if want[fmt.Sprint(key)] += n + 1; key >= 50 && n%2 == 0 {
						right.Feed(n+1, key)
					} else if key < 50 && n == 0 {
						left.Feed(key, 0)
						delete(want, fmt.Sprint(key))
					} else {
						left.Feed(key, n+1)
					}
				}
				time.Sleep(700 * time.Millisecond)
			}
			run.Kill()
		}
		left.End()
		right.End()
		expectText(t, start().Wait(), "<nil>")
		got := map[string]int64{}
		for _, row := range sink.Tuples() {
			got[row.String("key")] = row.Int("score")
		}
		if !maps.Equal(got, want) || sink.Len() != len(want) {
			t.Errorf("got %v\nwant %v", got, want)
		}
	})
}

// restored stores a value in one run, and returns what the next run finds.
func restored[V any](t *testing.T, stored V) (found V, err error) {
	spout, options := topologytest.NewFeeder(topology.FieldsOf("key")...), engine.Options{State: t.TempDir()}
	spout.End()
	for range 2 {
		spout.Feed("k")
		topo := topology.New("test")
		topo.Spout("in", spout)
		topo.Bolt("keeper", topology.EachByKey(func(_ tuple.Tuple, value *V, _ *topology.Emitter) error {
			found, *value = *value, stored
			return nil
		})).Grouped("in", topology.Fields("key"))
		err = topologytest.Start(t, topo, options).Wait()
	}
	return found, err
}

func expectRestored[V any](t *testing.T, stored V) {
	t.Helper()
	if found, err := restored(t, stored); err != nil || !reflect.DeepEqual(found, stored) {
		t.Errorf("stored %#v, and found %#v, %v", stored, found, err)
	}
}

func TestValuesComeBackAsTheyWere(t *testing.T) {
	type session struct {
		Pages map[string][]int
		Began time.Time
		From  netip.Addr
		Next  *session
		cache func() `json:"-"`
	}
	expectRestored(t, session{Pages: map[string][]int{"/": {1}}, Began: time.Unix(1, 2).UTC(), From: netip.IPv6Loopback(), Next: &session{cache: nil}})
	expectRestored(t, "caf\xe9")
	expectRestored(t, math.Inf(1))
	expectRestored(t, uint64(math.MaxUint64))
	expectRestored(t, netip.MustParseAddr("10.0.0.1"))
}

func TestNestedStringsKeepEveryByte(t *testing.T) {
	type base struct{ Agent string }
	type visit struct {
		base
		Pages map[string][]string
		Pair  [2]*string
		Body  []byte
		Began time.Time
		Next  *visit
	}
	build := func() visit {
		shared := new("\xff é \ufffd \\ufffd")
		return visit{
			base: base{"\xc3"}, Pages: map[string][]string{"/\xe9": {"caf\xe9", ""}, "/\xe8": nil, "/é": {}},
			Pair: [2]*string{shared, shared}, Body: []byte{0xff}, Began: time.Unix(1, 2).UTC(), Next: &visit{},
		}
	}
	stored := build()
	if expectRestored(t, stored); !reflect.DeepEqual(stored, build()) {
		t.Errorf("saving changed the value to %#v", stored)
	}
}

func TestStateThatWouldGoWrongIsRefused(t *testing.T) {
	_, err := restored(t, struct{ Mean float64 }{math.NaN()})
	expectText(t, err, `save the value of key "k\x02": json: unsupported value: NaN; keep such a number as its math.Float64bits`)
	_, err = restored(t, []struct{ count int }{{1}})
	expectText(t, err, "the field count of struct { count int } would not be saved")
	_, err = restored(t, map[string]any{})
	expectText(t, err, "use a concrete type")

	topo, _ := through(topologytest.Messages(), topology.EachByKey[int](nil, topology.FieldsOf("n")...))
	expectText(t, topologytest.Start(t, topo, engine.Options{}).Wait(), "needs the fields grouping")

	topo = topology.New("test")
	topo.Spout("in", topologytest.Messages())
	topo.Bolt("scores", &topology.Basic{New: func(_ context.Context, task *topology.Task) (topology.TupleExecutor, error) {
		_, err := topology.OpenState[int](task, "scores")
		return nil, err
	}}).Parallelism(2).Grouped("in", topology.PartialKey("_raw"))
	expectText(t, topologytest.Start(t, topo, engine.Options{}).Wait(), "keeps state by key and has 2 tasks")
}

func TestKeyValuesTakesAKeyApart(t *testing.T) {
	want := []string{"a", "", strings.Repeat("\xff", 253), strings.Repeat("x", 254), "", "\x00\x01"}
	frame := tuple.MustSchema(topology.FieldsOf("a", "b", "c", "d", "null", "f")...).NewFrame()
	for i, text := range want {
		if i == 4 {
			frame.Column(i).AppendNull()
		} else {
			frame.Column(i).AppendString(text)
		}
	}
	if got := topology.KeyValues(frame.AppendKey(nil, 0, []int{0, 1, 2, 3, 4, 5})); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestAKeyedBoltNeedsTheFieldsGrouping(t *testing.T) {
	topo, _ := through(topologytest.Messages("a"), topology.EachByKey[int](nil, topology.FieldsOf("n")...))
	planned, err := plan.New(topo)
	if err == nil {
		err = planned.Settle(t.Context(), slog.Default(), true) // As far as a check goes without opening anything.
	}
	expectText(t, err, "needs the fields grouping")

	// A bolt that does not say that it is keyed ends the run at its first tuple.
	topo, _ = through(topologytest.Messages("a", "b"), &topology.Basic{
		Streams: topology.Streams{Emits: topology.FieldsOf("n")},
		New: func(_ context.Context, task *topology.Task) (topology.TupleExecutor, error) {
			counts, err := topology.OpenState[int](task, "counts")
			return topology.TupleFunc(func(t tuple.Tuple, _ *topology.Emitter) error { *counts.Of(t)++; return nil }), err
		},
	})
	run := topologytest.Start(t, topo, engine.Options{})
	expectText(t, run.Wait(), "needs the fields grouping")
	if letters := run.DeadLetters(); len(letters) > 0 {
		t.Errorf("dead letters: %v", letters)
	}
}
