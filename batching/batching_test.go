package batching_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

func start(t *testing.T, limits batching.Limits, options engine.Options) (*topologytest.Feeder, *topologytest.Collector, *topologytest.Running) {
	feeder := topologytest.NewFeeder(tuple.Field{Name: "id", Type: tuple.Int}, tuple.Field{Name: "text", Type: tuple.String})
	feeder.FrameRows = 128
	sink := &topologytest.Collector{Limits: limits}
	topo := topology.New("test")
	topo.Spout("in", feeder)
	topo.Bolt("out", sink).From("in")
	return feeder, sink, topologytest.Start(t, topo, options)
}

func expectAfter(t *testing.T, wait time.Duration, sink *topologytest.Collector, want ...int) {
	t.Helper()
	time.Sleep(wait)
	synctest.Wait()
	if got := sink.Batches(); !slices.Equal(got, want) {
		t.Fatalf("batches are %v, want %v", got, want)
	}
}

func TestSealsAtExactlySizeAndTheRestOnTheTick(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		feeder, sink, _ := start(t, batching.Limits{Size: 100, Interval: time.Minute}, engine.Options{})
		for id := range 1050 {
			feeder.Feed(id, "")
		}
		full := slices.Repeat([]int{100}, 10)
		expectAfter(t, 59*time.Second, sink, full...)
		expectAfter(t, 2*time.Second, sink, append(full, 50)...)
	})
}

func TestWithoutSizeOnlyTheTickSeals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		feeder, sink, _ := start(t, batching.Limits{Size: option.None, Interval: 5 * time.Minute}, engine.Options{})
		time.Sleep(time.Minute)
		for id := range 120_000 {
			feeder.Feed(id, "")
		}
		expectAfter(t, 4*time.Minute-time.Second, sink)
		expectAfter(t, 2*time.Second, sink, 120_000)
		expectAfter(t, time.Hour, sink, 120_000)
	})
}

func TestAStopDeliversTheOpenBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		feeder, sink, run := start(t, batching.Limits{Interval: option.None}, engine.Options{})
		feeder.Feed(1, "")
		expectAfter(t, time.Hour, sink)
		if err := run.Stop(); err != nil {
			t.Fatal(err)
		}
		expectAfter(t, 0, sink, 1)
	})
}

func TestBytesSealABatchThatSizeNeverWould(t *testing.T) {
	feeder, sink, run := start(t, batching.Limits{Size: 10_000_000, Interval: option.None}, engine.Options{Memory: 3 * option.MiB})
	for id := range 10_000 {
		feeder.Feed(id, strings.Repeat("x", 1012))
	}
	feeder.End()
	if err := run.Wait(); err != nil {
		t.Fatal(err)
	}
	if sink.Len() != 10_000 || slices.Max(sink.Batches()) != 1024 {
		t.Errorf("got %d rows in batches %v, want 10000 in batches of up to 1 MiB", sink.Len(), sink.Batches())
	}
	if !strings.Contains(run.Logs(), "raise memory") {
		t.Error("the log does not say why batches are smaller than asked")
	}
}

func TestRandomLimitsKeepEveryRowInOrder(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		limits := batching.Limits{Size: 1 + random.IntN(300), Bytes: option.Size(1 + random.IntN(20_000)), Interval: option.None}
		feeder, sink, run := start(t, limits, engine.Options{})
		sizes := make([]int, random.IntN(1000))
		for id := range sizes {
			length := random.IntN(200)
			feeder.Feed(id, strings.Repeat("x", length))
			sizes[id] = 8 + 4 + length
		}
		feeder.End()
		if err := run.Wait(); err != nil {
			t.Fatal(err)
		}
		var want []int
		rows, bytes := 0, 0
		for _, size := range sizes {
			if rows == limits.Size || rows > 0 && bytes+size > int(limits.Bytes) {
				want, rows, bytes = append(want, rows), 0, 0
			}
			rows, bytes = rows+1, bytes+size
		}
		if rows > 0 {
			want = append(want, rows)
		}
		if got := sink.Batches(); !slices.Equal(got, want) {
			t.Fatalf("seed %d, %+v: batches are %v, want %v", seed, limits, got, want)
		}
		for id, row := range sink.Tuples() {
			if row.Int("id") != int64(id) {
				t.Fatalf("seed %d: row %d has id %d", seed, id, row.Int("id"))
			}
		}
	}
}

func TestTicksPassWhileTheWriterIsFarBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		feeder, sink, recovered := topologytest.NewFeeder(tuple.Field{Name: "id", Type: tuple.Int}), new(topologytest.Collector), make(chan struct{})
		topo := topology.New("test")
		topo.Spout("in", feeder)
		topo.Bolt("out", &batching.Bolt{Writer: batching.WriterFunc(func(ctx context.Context, batch topology.Batch) error {
			<-recovered
			return sink.Deliver(ctx, batch)
		})}).From("in")
		topologytest.Start(t, topo, engine.Options{})
		time.Sleep(time.Second / 2)
		for id := range 100 {
			feeder.Feed(id)
			time.Sleep(time.Second)
		}
		close(recovered)
		expectAfter(t, time.Second, sink, 1, 1, 1, 1, 1, 1, 1, 1, 92)
	})
}

// shaped is a sink with the given columns.
type shaped struct {
	topologytest.Collector
	columns []batching.Column
}

func (s *shaped) Open(_ context.Context, task *topology.Task) (topology.Executor, error) {
	return batching.Open(task, batching.Limits{}, batching.Target{Columns: s.columns, Writer: s})
}

func (s *shaped) load(t *testing.T, field tuple.Field, value any) *topologytest.Running {
	topo := topology.New("test")
	topo.Spout("in", topologytest.Rows([]tuple.Field{field}, []any{value}))
	topo.Bolt("out", s).From("in")
	return topologytest.Run(t, topo)
}

func TestAReasonNamesWhatTheUserNamed(t *testing.T) {
	for name, want := range map[string]string{"code": `column "code": `, "#by0": `field "status": `, "_kafka_value": `field "status": `} {
		sink := &shaped{columns: []batching.Column{{Name: name, From: "status", Type: tuple.Int}}}
		letters := sink.load(t, tuple.Field{Name: "status", Type: tuple.String}, "oops").DeadLetters()
		if len(letters) != 1 || !strings.HasPrefix(letters[0].Reason, want) {
			t.Errorf("the dead letters are %v, want one that starts with %s", letters, want)
		}
	}
}

func TestAListOfTimesStaysAdditive(t *testing.T) {
	sink := &shaped{columns: []batching.Column{{Name: "times"}}}
	sink.load(t, tuple.Field{Name: "times", Type: tuple.ListOf(tuple.Float), Additive: true}, []any{1.0, 2.0})
	if got := sink.Tuples()[0].Float("times"); got != 3 {
		t.Errorf("as one value the list is %v, want its sum", got)
	}
}
