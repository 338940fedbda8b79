package drpc_test

import (
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/downspout-go/downspout/drpc"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

var quiet = engine.Options{Log: slog.New(slog.DiscardHandler)}

func BenchmarkTrivialCall(b *testing.B) {
	t := topology.New("bench")
	function := drpc.Linear(t, "exclaim", drpc.Stage{Name: "add", Bolt: exclaim()})
	topologytest.Start(b, t, quiet)
	for b.Loop() {
		if result, err := function.Call(b.Context(), "hello"); result != "hello!" {
			b.Fatal(result, err)
		}
	}
}

// BenchmarkReach times a reach over ten million edges, while a caller beside it asks for a reach of three
// every millisecond.
func BenchmarkReach(b *testing.B) {
	for _, shape := range []struct{ tweeters, users int }{{10_000, 1_000_000}, {10, 1_000_000}, {10_000, 100_000_000}} {
		b.Run(strconv.Itoa(shape.tweeters)+"-tweeters-"+strconv.Itoa(shape.users)+"-users", func(b *testing.B) {
			graph, want := randomGraph(shape.tweeters, 10_000_000/shape.tweeters, shape.users)
			t := topology.New("bench")
			reach := graph.reach(t)
			topologytest.Start(b, t, quiet)
			stop, beside := make(chan struct{}), make(chan []time.Duration)
			go func() { beside <- callSmall(b, reach, stop) }()
			for b.Loop() {
				if got, err := reach.Call(b.Context(), "huge"); got != want {
					b.Errorf("reach is %q (%v), want %s", got, err, want)
				}
			}
			close(stop)
			took := <-beside
			b.ReportMetric(took[len(took)/2].Seconds()*1000, "small-median-ms")
			b.ReportMetric(took[len(took)-1].Seconds()*1000, "small-max-ms")
		})
	}
}

func callSmall(b *testing.B, reach *drpc.Spout, stop <-chan struct{}) (took []time.Duration) {
	for {
		began := time.Now()
		if got, err := reach.Call(b.Context(), "small"); got != "3" {
			b.Errorf("the small reach is %q (%v)", got, err)
		}
		took = append(took, time.Since(began))
		select {
		case <-stop:
			return slices.Sorted(slices.Values(took))
		case <-time.After(time.Millisecond):
		}
	}
}

type graph struct {
	tweeters  map[string][]int
	followers [][]int64
}

// randomGraph returns a graph with the URLs huge and small, and the reach of huge.
func randomGraph(tweeters, followersEach, users int) (graph, string) {
	g := graph{tweeters: map[string][]int{"small": {0, 1}}, followers: [][]int64{{1, 2}, {2, 3}}}
	random, seen, reach := rand.New(rand.NewPCG(1, 2)), make([]bool, users), 0
	for range tweeters {
		followers := make([]int64, followersEach)
		for i := range followers {
			user := random.IntN(users)
			if followers[i] = int64(user); !seen[user] {
				seen[user] = true
				reach++
			}
		}
		g.tweeters["huge"], g.followers = append(g.tweeters["huge"], len(g.followers)), append(g.followers, followers)
	}
	return g, strconv.Itoa(reach)
}

func (g graph) reach(t *topology.Topology) *drpc.Spout {
	tweeters := drpc.Each(func(t tuple.Tuple, out *drpc.Emitter) error {
		for _, tweeter := range g.tweeters[t.String("args")] {
			out.Emit(tweeter)
		}
		return nil
	}, topology.FieldsOf("tweeter:int")...)
	followers := drpc.Each(func(t tuple.Tuple, out *drpc.Emitter) error {
		for _, follower := range g.followers[t.Int("tweeter")] {
			out.Emit(follower)
		}
		return nil
	}, topology.FieldsOf("follower:int")...)
	unique := drpc.PerCall(func() drpc.Finisher { return uniquer{} }, topology.FieldsOf("n:int")...)
	return drpc.Linear(t, "reach",
		drpc.Stage{Name: "tweeters", Bolt: tweeters, Tasks: 3},
		drpc.Stage{Name: "followers", Bolt: followers, Tasks: 12, Grouping: topology.Shuffle()},
		drpc.Stage{Name: "unique", Bolt: unique, Tasks: 6, Grouping: drpc.ByRequest("follower")},
		drpc.Stage{Name: "count", Bolt: summing(), Tasks: 2})
}

type uniquer map[int64]struct{}

func (u uniquer) Execute(t tuple.Tuple, _ *drpc.Emitter) error {
	u[t.Int("follower")] = struct{}{}
	return nil
}

func (u uniquer) Finish(out *drpc.Emitter) error {
	out.Emit(len(u))
	return nil
}
