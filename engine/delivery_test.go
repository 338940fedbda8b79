package engine_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/disktest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

func failing(err error) batching.WriterFunc {
	return func(context.Context, topology.Batch) error { return err }
}

// unreliable delivers to sink while down is false.
func unreliable(sink *topologytest.Collector, down *atomic.Bool) batching.WriterFunc {
	return func(ctx context.Context, batch topology.Batch) error {
		if down.Load() {
			return errors.New("connection refused")
		}
		return sink.Deliver(ctx, batch)
	}
}

func TestAnOutageKeepsMemoryFlatAndHoldsBackCommits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rows = 20_000
		feeder := topologytest.NewFeeder(idField, tuple.Field{Name: "text", Type: tuple.String})
		feeder.FrameRows = 100
		for id := range rows {
			feeder.Feed(id, strings.Repeat("x", 1000))
		}
		feeder.End()
		var down atomic.Bool
		var committed atomic.Int64
		sink := new(topologytest.Collector)
		spout := paced{Feeder: feeder, commit: func(positions map[string]topology.Position) {
			if committed.Store(positions["rows"].Offset); int(committed.Load()) > sink.Len() {
				t.Errorf("offset %d was committed with %d rows delivered", committed.Load(), sink.Len())
			}
		}}
		down.Store(true)
		run := topologytest.Start(t, chain(spout, &batching.Bolt{Writer: unreliable(sink, &down)}), engine.Options{Memory: 4 * option.MiB})

		time.Sleep(time.Hour)
		if used := run.Meter("", "memory_bytes"); used == 0 || used > 4<<20 || run.Meter("in", "rows_out_total") > rows/4 {
			t.Errorf("the outage holds %d bytes and %d rows, with a budget of 4 MiB", used, run.Meter("in", "rows_out_total"))
		}
		down.Store(false)
		finish(t, run)
		expectIDs(t, sink, upTo(rows))
		if committed.Load() != rows || run.Meter("", "memory_bytes") != 0 {
			t.Errorf("the run ended at offset %d with %d bytes in use", committed.Load(), run.Meter("", "memory_bytes"))
		}
		if logs := run.Logs(); strings.Count(logs, "delivery failed") != 1 || strings.Count(logs, "delivery works again") != 1 {
			t.Errorf("want one line for each change of state, got\n%s", logs)
		}
	})
}

func TestOffsetsWaitForTheOpenBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var committed atomic.Int64
		spout := paced{Feeder: numbers(5, 5), commit: func(p map[string]topology.Position) { committed.Store(p["rows"].Offset) }}
		topologytest.Start(t, chain(spout, &topologytest.Collector{Limits: batching.Limits{Interval: 5 * time.Minute}}), engine.Options{})
		if time.Sleep(4 * time.Minute); committed.Load() != 0 {
			t.Error("rows that are only in the checkpoint were committed")
		}
		if time.Sleep(2 * time.Minute); committed.Load() != 5 {
			t.Errorf("offset %d is committed after delivery, want 5", committed.Load())
		}
	})
}

func TestAStopDuringAnOutageSavesEverything(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var down atomic.Bool
		sink, options := new(topologytest.Collector), engine.Options{State: t.TempDir(), Grace: time.Minute}
		down.Store(true)
		run := topologytest.Start(t, chain(numbers(100, 10), &batching.Bolt{Writer: unreliable(sink, &down)}), options)
		synctest.Wait()
		began := time.Now()
		if err := run.Stop(); err != nil || time.Since(began) > 3*time.Second {
			t.Fatalf("the stop took %v and returned %v", time.Since(began), err)
		}
		finish(t, topologytest.Start(t, chain(topologytest.Rows([]tuple.Field{idField}), sink), options))
		expectIDs(t, sink, upTo(100))
	})
}

func TestAStopTriesASinkThatHasComeBackSinceItsLastAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var down atomic.Bool
		sink := new(topologytest.Collector)
		down.Store(true)
		run := topologytest.Start(t, chain(numbers(100, 10), &batching.Bolt{Writer: unreliable(sink, &down)}), engine.Options{State: t.TempDir()})
		time.Sleep(time.Minute)
		synctest.Wait()
		down.Store(false)
		began := time.Now()
		if err := run.Stop(); err != nil || time.Since(began) > time.Second {
			t.Fatalf("the stop took %v and returned %v", time.Since(began), err)
		}
		expectIDs(t, sink, upTo(100))
	})
}

func TestAnIdleRunWritesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fsys, sink := disktest.New(), new(topologytest.Collector)
		topologytest.Start(t, everything(numbers(30, 10), sink, new(topologytest.Collector)), engine.OnDisk(quiet, fsys))
		time.Sleep(10 * time.Second)
		fsys.CrashAt(1)
		select {
		case <-fsys.Crashed():
			t.Error("the disk was written to")
		case <-time.After(time.Minute):
		}
	})
}

// A windowedSink is a table that remembers its last few tokens only.
type windowedSink struct {
	topologytest.Collector
	remembered int
	before     func(batch topology.Batch) error

	mu     sync.Mutex
	recent []string
	ids    []int
}

func (w *windowedSink) Open(_ context.Context, task *topology.Task) (topology.Executor, error) {
	return batching.Open(task, batching.Limits{Size: 1}, batching.Target{Columns: batching.Columns(task.Input), Writer: w, Window: w.remembered / 2})
}

func (w *windowedSink) Deliver(_ context.Context, batch topology.Batch) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Contains(w.recent[max(0, len(w.recent)-w.remembered):], batch.Token) {
		w.recent, w.ids = append(w.recent, batch.Token), append(w.ids, int(batch.Frames[0].Tuple(0).Int("id")))
	}
	return w.before(batch)
}

func TestResendsStayInsideTheDestinationsWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options, lostReplies := engine.OnDisk(quiet, disktest.New()), 0
		sink := &windowedSink{remembered: 10}
		for crashAt := 37; ; crashAt += 37 {
			topo := topology.New("test")
			topo.Spout("in", finiteNumbers(300, 300))
			topo.Bolt("out", sink).From("in").Parallelism(3)
			e, err := engine.New(topo, options)
			if err != nil {
				t.Fatal(err)
			}
			sink.before = func(batch topology.Batch) error {
				if len(sink.ids) >= crashAt {
					e.Kill()
				}
				// One batch is retried for a long time, while the other couriers could run far ahead.
				if batch.Frames[0].Tuple(0).Int("id") == 50 && lostReplies < 20 {
					lostReplies++
					return errors.New("the reply was lost")
				}
				return nil
			}
			if err := e.Run(t.Context()); err != nil {
				t.Fatal(err)
			}
			if len(sink.ids) < crashAt {
				break
			}
		}
		if slices.Sort(sink.ids); !slices.Equal(sink.ids, upTo(300)) {
			t.Errorf("the table has %d rows: %v", len(sink.ids), sink.ids)
		}
	})
}

func TestARefusedBatchIsSplitUntilItsBadRowIsADeadLetter(t *testing.T) {
	sink, state := new(topologytest.Collector), t.TempDir()
	var strict atomic.Bool
	picky := batching.WriterFunc(func(ctx context.Context, batch topology.Batch) error {
		var ids []int64
		for _, frame := range batch.Frames {
			ids = append(ids, frame.Column(0).Ints()...)
		}
		switch {
		case !strict.Load() || !slices.Contains(ids, 42):
			return sink.Deliver(ctx, batch)
		case len(ids) == 1:
			return &topology.Refusal{Rejected: map[int]error{0: errors.New("not 42")}}
		default:
			return &topology.Refusal{Parts: append(make([]int, len(ids)/2), slices.Repeat([]int{1}, (len(ids)+1)/2)...)}
		}
	})
	topo := chain(finiteNumbers(100, 30), &batching.Bolt{Writer: picky})
	strict.Store(true)
	letters := finish(t, topologytest.Start(t, topo, engine.Options{State: state})).DeadLetters()
	expectIDs(t, sink, slices.Delete(upTo(100), 42, 43))
	if len(letters) != 1 || letters[0].Reason != "not 42" {
		t.Fatalf("the dead letters are %+v", letters)
	}

	strict.Store(false)
	requestReplay(t, state)
	finish(t, topologytest.Start(t, topo, engine.Options{State: state, ReplayOnly: true}))
	expectIDs(t, sink, upTo(100))
}

// neverSeals leaves sealing to the engine.
type neverSeals struct {
	*topologytest.Collector
	outbox topology.Outbox
}

func (n neverSeals) Open(_ context.Context, task *topology.Task) (topology.Executor, error) {
	n.outbox = task.Outbox(n.Collector, 0)
	return n, nil
}

func (n neverSeals) Execute(_ context.Context, in *tuple.Frame, _ topology.Output) error {
	n.outbox.Append(in, 0, in.Len())
	return nil
}

func TestMemoryPressureSealsAnOpenBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sink := new(topologytest.Collector)
		finish(t, topologytest.Start(t, chain(finiteNumbers(200_000, 2000), neverSeals{Collector: sink}), engine.Options{Memory: option.MiB}))
		if expectIDs(t, sink, upTo(200_000)); len(sink.Batches()) < 2 {
			t.Errorf("batches are %v: one of them outgrew the budget", sink.Batches())
		}
	})
}

// measured is a sink that notes its share of the memory.
type measured struct {
	*topologytest.Collector
	shares *[]int
}

func (m measured) Open(ctx context.Context, task *topology.Task) (topology.Executor, error) {
	*m.shares = append(*m.shares, task.Memory)
	return m.Collector.Open(ctx, task)
}

func TestOnlySinksThatBatchShareTheMemoryForBatches(t *testing.T) {
	var shares []int
	for _, other := range []topology.Bolt{topology.Each(func(tuple.Tuple, *topology.Emitter) error { return nil }), new(topologytest.Collector)} {
		topo := chain(finiteNumbers(1, 1), measured{new(topologytest.Collector), &shares})
		topo.Bolt("other", other).From("in")
		topologytest.Run(t, topo)
	}
	if want := []int{128 << 20 / 3, 128 << 20 / 6}; !slices.Equal(shares, want) {
		t.Errorf("the sink's shares were %v, want %v", shares, want)
	}
}

func TestADryRunDeliversNothing(t *testing.T) {
	sink := &batching.Bolt{Writer: batching.WriterFunc(func(context.Context, topology.Batch) error {
		t.Error("a batch was delivered")
		return nil
	})}
	finish(t, topologytest.Start(t, chain(finiteNumbers(10, 10), sink), engine.Options{DryRun: true}))
}
