package engine_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/drpc"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/disktest"
	"github.com/downspout-go/downspout/internal/health"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

func expectCondition(t *testing.T, run *topologytest.Running, component string, status health.Status, cause string) {
	t.Helper()
	got := run.Engine().Conditions()[component]
	if got.Status != status || !strings.Contains(got.Cause, cause) {
		t.Fatalf("%s is %+v, want %v with %q", component, got, status, cause)
	}
}

// A server is something that a bolt asks for each tuple. While it is down, a request takes a while to fail.
type server struct {
	downFrom atomic.Int64 // the first id for which it is down, or -1
	timeout  time.Duration
}

func (s *server) ask(id int64) error {
	if from := s.downFrom.Load(); from >= 0 && id >= from {
		time.Sleep(s.timeout)
		return topology.Temporary(errors.New("no route to host"))
	}
	return nil
}

// asking is a bolt that asks the server a frame at a time, as the lookup does.
type asking struct{ *server }

func (asking) Declare(d *topology.Declaration) error {
	d.Stream(topology.Default, idField)
	return nil
}

func (a asking) Open(context.Context, *topology.Task) (topology.Executor, error) { return a, nil }

func (a asking) Execute(_ context.Context, in *tuple.Frame, out topology.Output) error {
	for row, id := range in.Named("id").Ints() {
		if err := a.ask(id); err != nil {
			return err
		}
		out.Frame(topology.Default).Column(0).AppendInt(id)
		out.Frame(topology.Default).EndRow(row)
	}
	return nil
}

// askers are the ways to write a bolt that depends on a server.
var askers = map[string]func(*server) topology.Bolt{
	"by frame": func(s *server) topology.Bolt { return asking{s} },
	"by tuple": func(s *server) topology.Bolt {
		return topology.Each(func(t tuple.Tuple, out *topology.Emitter) error {
			out.Emit(t.Int("id"))
			return s.ask(t.Int("id"))
		}, idField)
	},
	// It emits its own count, so a tuple that is processed twice or never shows.
	"with state": func(s *server) topology.Bolt {
		return &topology.Basic{
			Streams: topology.Streams{Emits: []tuple.Field{idField}},
			New: func(_ context.Context, task *topology.Task) (topology.TupleExecutor, error) {
				counts, err := topology.OpenState[int](task, "count")
				return topology.TupleFunc(func(t tuple.Tuple, out *topology.Emitter) error {
					if err := s.ask(t.Int("id")); err != nil {
						return err
					}
					count := counts.Update([]byte("all"))
					out.Emit(*count)
					*count++
					return nil
				}), err
			},
		}
	},
}

func TestAWaitingBoltHoldsUpOnlyItsOwnBranch(t *testing.T) {
	for name, asker := range askers {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				remote := new(server)
				remote.downFrom.Store(105)
				first, second := numbers(1000, 10), numbers(0, 10)
				asked, other := new(topologytest.Collector), new(topologytest.Collector)
				topo := chain(first, asker(remote), asked)
				topo.Spout("second", second)
				topo.Bolt("other", other).From("second")
				echo := drpc.Linear(topo, "echo", drpc.Stage{Name: "say", Bolt: drpc.Each(func(t tuple.Tuple, out *drpc.Emitter) error {
					out.Emit(t.String(drpc.ArgsField))
					return nil
				}, topology.FieldsOf("result")...)})
				run := topologytest.Start(t, topo, engine.Options{})

				for id := range 20 {
					time.Sleep(3 * time.Second)
					second.Feed(id)
					time.Sleep(100 * time.Millisecond)
					expectIDs(t, other, upTo(id+1))
				}
				if answer, err := echo.Call(t.Context(), "hello"); err != nil || answer != "hello" {
					t.Errorf("a call gave %q, %v", answer, err)
				}
				expectCondition(t, run, "step", health.Waiting, "no route to host")
				expectCondition(t, run, "in", health.Paused, `"step"`)
				expectCondition(t, run, "second", health.Working, "")

				remote.downFrom.Store(-1)
				time.Sleep(time.Minute)
				expectIDs(t, asked, upTo(1000))
				expectCondition(t, run, "step", health.Working, "")
				expectCondition(t, run, "in", health.Working, "")
			})
		})
	}
}

func TestAnAttemptThatHangsDelaysNoOtherBranch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote, second, other := &server{timeout: time.Minute}, numbers(0, 1), new(topologytest.Collector)
		first := numbers(0, 1)
		topo := chain(first, asking{remote}, new(topologytest.Collector))
		topo.Spout("second", second)
		topo.Bolt("other", other).From("second")
		run := topologytest.Start(t, topo, engine.Options{})
		time.Sleep(time.Second)
		first.Feed(0)
		time.Sleep(90 * time.Second) // The first attempt has failed, and the second is under way.
		second.Feed(0)
		time.Sleep(100 * time.Millisecond)
		expectIDs(t, other, upTo(1))
		run.Kill()
	})
}

func TestWhatAWaitingBoltHasNotDoneSurvivesKillsAndStops(t *testing.T) {
	for name, asker := range askers {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				remote, sink := new(server), new(topologytest.Collector)
				options := engine.OnDisk(engine.Options{Log: quiet.Log, Grace: time.Hour}, disktest.New())
				for i, from := range []int64{105, 107, 333, 700} {
					remote.downFrom.Store(from)
					run := topologytest.Start(t, chain(finiteNumbers(1000, 10), asker(remote), sink), options)
					time.Sleep(time.Minute)
					if i%2 == 0 {
						run.Kill()
						continue
					}
					began := time.Now()
					if err := run.Stop(); err != nil || time.Since(began) > time.Second {
						t.Fatalf("the stop took %v and returned %v", time.Since(began), err)
					}
				}
				remote.downFrom.Store(-1)
				finish(t, topologytest.Start(t, chain(finiteNumbers(1000, 10), asker(remote), sink), options))
				expectIDs(t, sink, upTo(1000))
			})
		})
	}
}

func TestTheInputDoesNotEndBelowAWaitingBolt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote, sink := new(server), new(topologytest.Collector)
		remote.downFrom.Store(15)
		topo := topology.New("test")
		topo.Spout("in", finiteNumbers(20, 10))
		topo.Bolt("ask", asking{remote}).From("in")
		topo.Bolt("hold", hoard(100)).From("ask")
		topo.Bolt("out", sink).From("hold")
		run := topologytest.Start(t, topo, engine.Options{})
		time.Sleep(2 * time.Minute)
		expectIDs(t, sink, nil)
		remote.downFrom.Store(-1)
		finish(t, run)
		expectIDs(t, sink, upTo(20))
	})
}

func TestTheWatermarkWaitsForAWaitingBolt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var down atomic.Bool
		spout, g := newPuppet("p"), new(gauge)
		topo := topology.New("test")
		topo.Spout("in", spout)
		topo.Bolt("ask", topology.Each(func(t tuple.Tuple, out *topology.Emitter) error {
			if down.Load() {
				return topology.Temporary(errors.New("down"))
			}
			out.Emit(t.Time(tuple.TimeField))
			return nil
		}, tuple.Field{Name: tuple.TimeField, Type: tuple.Time})).From("in")
		topo.Bolt("gauge", g).From("ask")
		topologytest.Start(t, topo, engine.Options{})
		spout.emit("p", topology.CaughtUp, time.Minute)
		g.expect(t, time.Second, time.Minute, "the row has been processed")
		down.Store(true)
		spout.emit("p", topology.CaughtUp, time.Hour)
		g.expect(t, time.Minute, time.Minute, "the second row has not")
		down.Store(false)
		g.expect(t, 5*time.Second, time.Hour, "now it has")
	})
}

func TestATickThatFailsForNowHoldsUpNoCheckpoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		second, other := numbers(0, 1), new(topologytest.Collector)
		topo := chain(numbers(1, 1), tickedEvery(time.Second, func(*topology.Emitter) error {
			return topology.Temporary(errors.New("down"))
		}))
		topo.Spout("second", second)
		topo.Bolt("other", other).From("second")
		topologytest.Start(t, topo, engine.Options{})
		time.Sleep(time.Minute)
		second.Feed(0)
		time.Sleep(time.Second)
		expectIDs(t, other, upTo(1))
	})
}

var textField = tuple.Field{Name: "text", Type: tuple.String}

// kilobytes returns a finite spout of rows of about 1 KB.
func kilobytes(rows int) *topologytest.Feeder {
	feeder := topologytest.NewFeeder(idField, textField)
	feeder.FrameRows = 50
	text := strings.Repeat("x", 1000)
	for id := range rows {
		feeder.Feed(id, text)
	}
	feeder.End()
	return feeder
}

func TestASinkThatIsDownLetsItsSiblingGoOnUpToTheBacklogLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rows = 12_000
		var down atomic.Bool
		down.Store(true)
		sick, healthy := new(topologytest.Collector), new(topologytest.Collector)
		topo := chain(paced{Feeder: kilobytes(rows), period: 10 * time.Millisecond}, &batching.Bolt{Writer: unreliable(sick, &down)})
		topo.Bolt("healthy", healthy).From("in")
		options := engine.OnDisk(engine.Options{Memory: 2 * option.MiB, BacklogLimit: 6 * option.MiB}, disktest.New())

		run := topologytest.Start(t, topo, options)
		time.Sleep(2 * time.Minute)
		if got := healthy.Len(); got < 6000 || got > 7000 || run.Meter("", "memory_bytes") > 2<<20 {
			t.Fatalf("the healthy sink got %d rows, with %d bytes in memory", got, run.Meter("", "memory_bytes"))
		}
		expectCondition(t, run, "out", health.Waiting, "connection refused")
		expectCondition(t, run, "in", health.Paused, "backlog_limit")
		expectCondition(t, run, "healthy", health.Working, "")
		run.Kill()

		options.BacklogLimit = option.GiB
		run = topologytest.Start(t, topo, options)
		time.Sleep(2 * time.Minute)
		expectIDs(t, healthy, upTo(rows))
		if used := run.Meter("", "memory_bytes"); used > 2<<20 {
			t.Errorf("%d bytes are in memory after a restart", used)
		}
		down.Store(false)
		finish(t, run)
		expectIDs(t, sick, upTo(rows))
	})
}

func TestASinkThatIsFrozenIsWaitingAndHoldsBackOnlyItsOwnSpoutsCommits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		frozen := batching.WriterFunc(func(ctx context.Context, _ topology.Batch) error {
			<-ctx.Done()
			return ctx.Err()
		})
		var first, second atomic.Int64
		into := func(offset *atomic.Int64) func(map[string]topology.Position) {
			return func(positions map[string]topology.Position) { offset.Store(positions["rows"].Offset) }
		}
		topo := chain(paced{Feeder: numbers(5, 5), commit: into(&first)}, &batching.Bolt{Writer: frozen})
		topo.Spout("second", paced{Feeder: numbers(5, 5), commit: into(&second)})
		topo.Bolt("other", new(topologytest.Collector)).From("second")
		run := topologytest.Start(t, topo, engine.Options{})
		time.Sleep(10 * time.Second)
		expectCondition(t, run, "out", health.Waiting, "has not answered")
		if first.Load() != 0 || second.Load() != 5 {
			t.Errorf("the offsets %d and %d are committed, want 0 and 5", first.Load(), second.Load())
		}
	})
}

// listening is a spout whose source keeps nothing, so that the run must not end.
type listening struct{ topology.Spout }

func (listening) Listen(*topology.Task) error { return nil }

func TestStatePastItsLimitPausesARunThatListens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := engine.Options{State: t.TempDir(), StateMemory: 64 * option.KiB}
		sink, second, other := new(topologytest.Collector), numbers(0, 1), new(topologytest.Collector)
		topo := counting(listening{paced{Feeder: numbers(5000, 100), period: 100 * time.Millisecond}}, 2000, "key", sink)
		topo.Spout("second", second)
		topo.Bolt("other", other).From("second")
		run := topologytest.Start(t, topo, options)
		time.Sleep(2 * time.Minute)
		second.Feed(0)
		second.Feed(1)
		time.Sleep(time.Second)
		expectIDs(t, other, upTo(2))
		expectCondition(t, run, "count", health.Paused, "raise state_memory")
		expectCondition(t, run, "in", health.Paused, "state_memory")
		if sink.Len() > 2000 {
			t.Errorf("%d rows were read", sink.Len())
		}
		run.Engine().Suspend()
		finish(t, run)

		options.StateMemory = option.GiB
		topologytest.Start(t, topo, options)
		time.Sleep(time.Minute)
		expectIDs(t, sink, upTo(5000))
		expectCounted(t, sink)
	})
}

// aTable is a sink that asks a server about its table at the start.
type aTable struct {
	*topologytest.Collector
	missing *atomic.Bool
	mistake error
}

func (a aTable) Needs(ctx context.Context, inquiry topology.Inquiry) (topology.Demand, error) {
	if !inquiry.Offline && a.missing.Load() {
		return topology.Demand{}, errors.New("there is no such table")
	}
	demand, _ := a.Collector.Needs(ctx, inquiry)
	return demand, a.mistake
}

func TestAMissingTableEndsOnlyTheFirstStartOfARunThatListens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options, feeder := engine.Options{State: t.TempDir()}, numbers(10, 10)
		table := aTable{Collector: new(topologytest.Collector), missing: new(atomic.Bool)}
		start := func() *topologytest.Running {
			run := topologytest.Start(t, chain(listening{feeder}, table), options)
			time.Sleep(time.Minute)
			return run
		}
		table.missing.Store(true)
		for range 2 {
			expectError(t, start().Wait(), "out: there is no such table")
		}
		table.missing.Store(false)
		start().Kill()

		table.missing.Store(true)
		feeder.Feed(10)
		run := start()
		expectCondition(t, run, "out", health.Waiting, "there is no such table")
		table.missing.Store(false)
		time.Sleep(time.Minute)
		expectIDs(t, table.Collector, upTo(11))
		run.Kill()

		table.mistake = errors.New("a mistake in the config")
		expectError(t, start().Wait(), "out: a mistake in the config")
	})
}

// finished is a spout with many partitions that have nothing left, and then one message.
type finished struct {
	*puppet
	left int
}

func (f *finished) Open(ctx context.Context, task *topology.Task) (topology.Reader, error) {
	_, err := f.puppet.Open(ctx, task)
	return f, err
}

func (f *finished) Next(context.Context, topology.SpoutOutput) error {
	if f.left == 0 {
		return io.EOF
	}
	f.left--
	f.task.SetLag(f.partitions[f.left], topology.Ended)
	return nil
}

func TestASpoutThatGoesThroughFinishedPartitionsIsNotTakenForIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		names := make([]string, 1500)
		for i := range names {
			names[i] = strings.Repeat("f", i+1)
		}
		began := time.Now()
		topologytest.Run(t, chain(&finished{newPuppet(names...), len(names)}, new(topologytest.Collector)))
		if slept := time.Since(began); slept > 0 {
			t.Errorf("the engine slept for %v", slept)
		}
	})
}
