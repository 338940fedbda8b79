package engine_test

import (
	"context"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

// lastWeek is before the start of the fake clock.
var lastWeek = time.Date(1999, time.December, 24, 0, 0, 0, 0, time.UTC)

// A puppet is a spout that runs one of the test's steps in each call of Next.
type puppet struct {
	partitions []string
	steps      chan func(topology.SpoutOutput) error
	task       *topology.Task
}

func newPuppet(partitions ...string) *puppet {
	return &puppet{partitions: partitions, steps: make(chan func(topology.SpoutOutput) error, 1000)}
}

func (p *puppet) Declare(d *topology.Declaration) error {
	d.Stream(topology.Default, tuple.Field{Name: tuple.TimeField, Type: tuple.Time}, tuple.Field{Name: tuple.OffsetField, Type: tuple.Int})
	return nil
}

func (p *puppet) Open(_ context.Context, task *topology.Task) (topology.Reader, error) {
	p.task = task
	for _, name := range p.partitions {
		task.SetLag(name, topology.Behind)
	}
	return p, nil
}

func (p *puppet) Next(ctx context.Context, out topology.SpoutOutput) error {
	select {
	case step := <-p.steps:
		return step(out)
	case <-ctx.Done():
		return ctx.Err()
	}
}

const untimed = time.Duration(-1)

// emit has a partition emit rows at so long after lastWeek, and then report its lag.
func (p *puppet) emit(partition string, lag topology.Lag, times ...time.Duration) {
	p.steps <- func(out topology.SpoutOutput) error {
		out.Partition(partition)
		frame := out.Frame(topology.Default)
		for _, after := range times {
			if after == untimed {
				frame.Column(0).AppendNull()
			} else {
				frame.Column(0).AppendInt(lastWeek.Add(after).UnixNano())
			}
			frame.Column(1).AppendInt(0)
			frame.EndRow(tuple.NoParent)
		}
		out.SetPosition(partition, topology.Position{Offset: time.Now().UnixNano()})
		p.task.SetLag(partition, lag)
		return nil
	}
}

// reach has a partition that is behind emit enough rows at one time for that time to be believed.
func (p *puppet) reach(partition string, at time.Duration) {
	p.emit(partition, topology.Behind, slices.Repeat([]time.Duration{at}, 8)...)
}

func (p *puppet) end(err error) { p.steps <- func(topology.SpoutOutput) error { return err } }

// A gauge is a bolt with no state that shows its watermark. With work to do, it does one piece of it at a time.
type gauge struct {
	mark atomic.Int64
	work atomic.Int64
	task *topology.Task
}

func (g *gauge) Declare(*topology.Declaration) error { return nil }

func (g *gauge) Open(_ context.Context, task *topology.Task) (topology.Executor, error) {
	g.task = task
	g.mark.Store(int64(untimed))
	return g, nil
}

func (*gauge) Execute(context.Context, *tuple.Frame, topology.Output) error { return nil }

func (g *gauge) Watermark(ctx context.Context, mark time.Time, out topology.Output) (time.Time, error) {
	g.mark.Store(int64(mark.Sub(lastWeek)))
	return mark, g.Tick(ctx, mark, out)
}

func (g *gauge) Tick(context.Context, time.Time, topology.Output) error {
	if g.work.Load() > 0 {
		time.Sleep(time.Millisecond)
		g.work.Add(-1)
		g.task.Wake()
	}
	return nil
}

func (g *gauge) expect(t *testing.T, wait, want time.Duration, why string) {
	t.Helper()
	time.Sleep(wait)
	if got := time.Duration(g.mark.Load()); got != want {
		t.Fatalf("the watermark is at %v, want %v: %s", got, want, why)
	}
}

func gauged(spouts ...*puppet) (*topology.Topology, *gauge) {
	topo, g := topology.New("marks"), new(gauge)
	bolt := topo.Bolt("gauge", g)
	for i, spout := range spouts {
		name := string(rune('a' + i))
		topo.Spout(name, spout)
		bolt.From(name)
	}
	return topo, g
}

func inFakeTime(t *testing.T, test func(t *testing.T)) {
	t.Parallel()
	synctest.Test(t, test)
}

func TestWatermarkWaitsForAllButIdlePartitions(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		spout := newPuppet("fast", "slow", "empty")
		topo, g := gauged(spout)
		run := topologytest.Start(t, topo, engine.Options{})
		spout.emit("fast", topology.CaughtUp, time.Hour)
		spout.emit("empty", topology.CaughtUp)
		g.expect(t, 2*time.Minute, untimed, "a partition that has never been reached may hold anything")
		if !strings.Contains(run.Logs(), "waiting for this spout") {
			t.Errorf("the log does not say why nothing closes:\n%s", run.Logs())
		}
		spout.reach("slow", time.Minute)
		g.expect(t, time.Hour, time.Minute, "a slow or disconnected partition is not idle")
		spout.emit("slow", topology.CaughtUp, 2*time.Minute)
		g.expect(t, time.Second, 2*time.Minute, "it has only just caught up")
		g.expect(t, 6*time.Second, time.Hour, "all are idle")
		spout.emit("slow", topology.CaughtUp, 3*time.Minute)
		g.expect(t, time.Second, time.Hour, "a watermark never goes back")
		if got, want := run.Meter("gauge", "watermark_unix_seconds"), lastWeek.Add(time.Hour).Unix(); got != want {
			t.Errorf("the meter says %d, want %d", got, want)
		}
	})
}

func TestSpoutThatWaitsWithAnEmptyFrameGoesIdle(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		busy, quiet := newPuppet("p"), newPuppet("p")
		topo, g := gauged(busy, quiet)
		topologytest.Start(t, topo, engine.Options{})
		quiet.steps <- func(out topology.SpoutOutput) error {
			out.Frame(topology.Default)
			quiet.task.SetLag("p", topology.CaughtUp)
			return (<-quiet.steps)(out)
		}
		defer quiet.end(nil)
		busy.emit("p", topology.CaughtUp, time.Hour)
		g.expect(t, 6*time.Second, time.Hour, "the quiet spout has caught up")
	})
}

func TestRowsWithNoTimeDoNotKeepAPartitionActive(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		spout := newPuppet("timed", "untimed")
		topo, g := gauged(spout)
		topologytest.Start(t, topo, engine.Options{})
		for range 10 {
			spout.emit("timed", topology.CaughtUp, time.Hour)
			spout.emit("untimed", topology.CaughtUp, untimed)
			time.Sleep(time.Second)
		}
		g.expect(t, 0, time.Hour, "only one partition has times")
	})
}

func TestWrongClocksDoNotCloseEverything(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		const day = 24 * time.Hour
		spout := newPuppet("p")
		topo, g := gauged(spout)
		run := topologytest.Start(t, topo, engine.Options{})
		spout.reach("p", time.Minute)
		spout.emit("p", topology.Behind, time.Minute, 5*day, time.Minute, 5*day)
		g.expect(t, time.Second, time.Minute, "in a backlog, a few rows that are days ahead prove nothing")
		spout.emit("p", topology.CaughtUp, 6*day, 100*day)
		g.expect(t, 6*time.Second, 6*day, "the future does not count")
		for range 70 {
			spout.emit("p", topology.CaughtUp, time.Since(lastWeek)+2*time.Hour)
			time.Sleep(time.Second)
		}
		if lag := time.Since(lastWeek) - time.Duration(g.mark.Load()); lag < 0 || lag > 2*time.Second || !strings.Contains(run.Logs(), "time zone") {
			t.Errorf("with every time in the future the watermark is %v behind the clock, and the log says:\n%s", lag, run.Logs())
		}
	})
}

func TestPartitionFarAheadIsPaused(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		a, b, apart := newPuppet("near", "far"), newPuppet(), newPuppet("p")
		topo, _ := gauged(a, b)
		topo.Spout("apart", apart)
		topo.Bolt("other", new(gauge)).From("apart")
		topologytest.Start(t, topo, engine.Options{})
		expect := func(near, far bool, why string) {
			t.Helper()
			time.Sleep(time.Second)
			synctest.Wait()
			if a.task.Ahead("near") != near || a.task.Ahead("far") != far || b.task.Ahead("p") || apart.task.Ahead("p") {
				t.Fatalf("paused: near %t, far %t, b %t, apart %t: %s", a.task.Ahead("near"), a.task.Ahead("far"), b.task.Ahead("p"), apart.task.Ahead("p"), why)
			}
		}
		a.emit("near", topology.Behind, time.Minute)
		a.emit("far", topology.Behind, time.Hour)
		apart.emit("p", topology.Behind, 9*time.Hour)
		expect(false, true, "only partitions that meet in a bolt keep pace")
		a.reach("near", time.Hour)
		expect(true, true, "the other spout has yet to find its partitions")
		b.emit("p", topology.Behind, 59*time.Minute)
		expect(false, false, "all are abreast")
		a.reach("far", 2*time.Hour)
		a.emit("near", topology.CaughtUp)
		b.end(topology.ErrDrained)
		expect(false, false, "nothing waits for partitions that have no more to give")
	})
}

// A dam is a courier whose deliveries wait until it opens.
type dam struct{ open chan struct{} }

func (d *dam) Deliver(ctx context.Context, _ topology.Batch) error {
	select {
	case <-d.open:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestPartitionThatIsNotBeingReadIsNotIdle(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		a, b, sink := newPuppet("p"), newPuppet("p"), &dam{open: make(chan struct{})}
		topo, g := gauged(a, b)
		topo.Bolt("sink", new(topologytest.Collector)).From("a").From("b")
		topologytest.Start(t, topo, engine.Options{Memory: option.MiB, BacklogLimit: option.MiB, Divert: sink})
		b.reach("p", time.Minute)
		b.emit("p", topology.CaughtUp)
		for range 200 {
			a.emit("p", topology.CaughtUp, slices.Repeat([]time.Duration{time.Hour}, tuple.FrameRows)...)
		}
		g.expect(t, 10*time.Minute, time.Minute, "the sink is down, so nobody has looked whether the partition has more")
		close(sink.open)
		g.expect(t, 10*time.Second, time.Hour, "the partition has been read, and was quiet")
	})
}

func TestDrainLeavesTheWatermarkAtUnreadMessages(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		spout := newPuppet("done", "unread")
		topo, g := gauged(spout)
		g.work.Store(5000)
		run := topologytest.Start(t, topo, engine.Options{})
		spout.emit("done", topology.CaughtUp, time.Hour)
		spout.reach("unread", time.Minute)
		spout.end(topology.ErrDrained)
		if err := run.Wait(); err != nil || g.work.Load() > 0 {
			t.Fatalf("the run ended with %v, and %d pieces of work undone", err, g.work.Load())
		}
		g.expect(t, 0, time.Minute, "the next run reads on from there")
	})
}

func TestAReplayThatReadsNoSourceLeavesTheWatermarkAlone(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		spout, options := newPuppet("done", "unread"), engine.Options{State: t.TempDir()}
		topo, g := gauged(spout)
		run := topologytest.Start(t, topo, options)
		spout.emit("done", topology.CaughtUp, time.Hour)
		spout.reach("unread", time.Minute)
		g.expect(t, 2*time.Second, time.Minute, "a partition is behind")
		run.Kill()

		options.ReplayOnly = true
		finish(t, topologytest.Start(t, topo, options))
		g.expect(t, 0, time.Minute, "that partition's unread messages would be late")
	})
}

func TestWatermarkOutlastsARestartButNotTheEndOfInput(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		spout, options := newPuppet("p", "q"), engine.Options{State: t.TempDir()}
		topo, g := gauged(spout)
		run := topologytest.Start(t, topo, options)
		spout.emit("p", topology.CaughtUp, time.Hour)
		spout.emit("q", topology.CaughtUp, time.Minute)
		g.expect(t, 2*time.Second, time.Minute, "both are active")
		run.Kill()

		run = topologytest.Start(t, topo, options)
		g.expect(t, time.Second, time.Minute, "it was saved, though the bolt has no state")
		spout.emit("p", topology.CaughtUp)
		spout.emit("q", topology.CaughtUp)
		g.expect(t, 6*time.Second, time.Hour, "both are idle, and one had come that far before the restart")
		spout.emit("p", topology.Ended, 2*time.Hour)
		spout.end(io.EOF)
		if err := run.Wait(); err != nil {
			t.Fatal(err)
		}

		topologytest.Start(t, topo, options)
		spout.emit("p", topology.CaughtUp, time.Second)
		spout.emit("q", topology.CaughtUp, time.Second)
		g.expect(t, time.Second, time.Second, "older input that is loaded later starts afresh")
	})
}
