package graph

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/engine/internal/acks"
	"github.com/downspout-go/downspout/engine/internal/commit"
	"github.com/downspout-go/downspout/engine/internal/deadletter"
	"github.com/downspout-go/downspout/engine/internal/eventtime"
	"github.com/downspout-go/downspout/engine/internal/run"
	"github.com/downspout-go/downspout/internal/guard"
	"github.com/downspout-go/downspout/internal/health"
	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/internal/plan"
	"github.com/downspout-go/downspout/topology"
)

// maxPollPause is the longest wait before a Reader that polls, as Storm's spouts do, is asked again.
const maxPollPause = 20 * time.Millisecond

// A spoutTask reads one Reader. It is also that Reader's Host and SpoutOutput.
type spoutTask struct {
	emitter
	step       step
	task       *topology.Task
	reader     topology.Reader
	partitions *eventtime.Reader
	trees      *acks.Tracker
	outage     *outage.Tracker
	paused     *health.Reporter
	pollPause  time.Duration
	done       chan struct{}

	// exhausted is set while the Reader has nothing more to give, and endless if its source will have more.
	exhausted, endless atomic.Bool
	woken              run.Signal
	revivals           atomic.Int64
	resting            sync.Mutex // keeps a revival from being lost while the task notes its end
}

func (n *node) openSpouts() error {
	g := n.graph
	if len(n.localTasks()) > 0 {
		n.source = commit.NewSource(g.run, n.Component, n.Restored.Positions)
	}
	if g.settings.ReplayOnly && !n.streamsLetters() {
		return nil
	}
	for _, index := range n.localTasks() {
		t := &spoutTask{
			emitter: newEmitter(n, index), partitions: n.clock.NewReader(index),
			outage: outage.Track(n.Log, "reading"), paused: health.For(n.Log, "reading"),
			done: make(chan struct{}), woken: run.NewSignal(),
		}
		t.step.moves = map[string]*topology.Position{}
		t.trees = acks.NewTracker(n.Timeout, t.woken.Raise)
		t.task = n.newTask(index, t)
		if err := guard.Call(t.open); err != nil {
			return err
		}
		n.spouts = append(n.spouts, t)
		n.opened = append(n.opened, t.reader)
	}
	if len(n.spouts) == 0 {
		return nil
	}
	return plan.CheckSpoutMethods(n.Spout, n.spouts[0].reader, n.Log)
}

func (t *spoutTask) open() (err error) {
	n, g := t.node, t.node.graph
	if n.streamsLetters() {
		t.reader = g.parts.Letters.Stream(n.Component, deadletter.Place{
			Revive: t.revive, IsStored: n.storesLetters,
			Feeds: func(component string) bool { return g.plan.Reaches(n.Name, component) },
		})
		return nil
	}
	t.reader, err = n.Spout.Open(g.run.Life, t.task)
	return err
}

func (t *spoutTask) launch() {
	n := t.node
	n.describeGraph(t.task)
	t.connect()
	if committer, commits := t.reader.(topology.Committer); commits && !n.graph.settings.DryRun {
		n.source.Tell(committer)
	}
	n.graph.run.Goroutines.Go(func() {
		defer close(t.done)
		defer t.trees.Close()
		// A panic leaves the step of Next unsent, so the last checkpoint still has all of a step or none of it.
		if err := guard.Call(t.serve); err != nil {
			n.graph.run.Stop(n.Fault(err))
		}
	})
}

func (t *spoutTask) serve() error {
	n, r := t.node, t.node.graph.run
	ctx := r.Stopping
	if _, stopsItself := t.reader.(topology.Stopper); stopsItself {
		ctx = n.graph.reading
	}
	for ctx.Err() == nil {
		t.reportTrees()
		if t.exhausted.Load() || n.MaxPending > 0 && t.trees.Pending() >= n.MaxPending {
			t.sleep(r.Stopping, time.Hour)
			if r.Stopping.Err() != nil {
				break
			}
			continue
		}
		if !t.awaitRoom(ctx) {
			break
		}
		if err := t.read(ctx); err != nil {
			return err
		}
	}
	t.awaitLastAcks()
	return nil
}

// awaitRoom returns once the spout may be read, or false if it should stop instead. A stop does not wait for
// trouble to pass, since the next run goes on from the checkpoint.
func (t *spoutTask) awaitRoom(ctx context.Context) bool {
	n, r := t.node, t.node.graph.run
	why := n.spoutHoldUp()
	if !why.held {
		return true
	}
	defer t.paused.Clear()
	told := ""
	err := r.Budget.Room.Await(ctx, func() bool {
		why = n.spoutHoldUp()
		if why.trouble == "" {
			t.paused.Clear()
			return !why.held
		}
		t.paused.Set(health.Paused, why.trouble)
		if why.news && why.trouble != told {
			told = why.trouble
			n.Log.Error(why.trouble)
		}
		return r.Durable && r.Stopping.Err() != nil
	})
	return err == nil && !why.held
}

// read calls Next once, and sends on what it gave.
func (t *spoutTask) read(ctx context.Context) error {
	r := t.node.graph.run
	began, revivals := time.Now(), t.revivals.Load()
	interrupted, err := t.trees.Interruptible(ctx, func(ctx context.Context) error { return t.reader.Next(ctx, t) })
	progressed := t.publish()
	switch {
	case errors.Is(err, topology.ErrDrained):
		t.exhaust(true, revivals)
	case errors.Is(err, io.EOF) && !topology.IsTemporary(err):
		t.exhaust(false, revivals)
	case interrupted:
	case topology.IsTemporary(err), err != nil && r.WaitsOut(err):
		_ = t.outage.Failed(ctx, err) // It fails only when ctx has ended, which the caller sees.
	case err != nil:
		return err
	case progressed || time.Since(began) > time.Millisecond:
		t.outage.Worked()
		t.pollPause = 0
	default:
		t.outage.Worked()
		t.sleep(ctx, t.pollPause)
		t.pollPause = min(2*t.pollPause+100*time.Microsecond, maxPollPause)
	}
	return nil
}

func (t *spoutTask) sleep(ctx context.Context, limit time.Duration) {
	select {
	case <-t.woken:
	case <-time.After(limit):
	case <-ctx.Done():
	}
}

// exhaust notes the Reader's end, unless it has been revived since it was asked.
func (t *spoutTask) exhaust(endless bool, revivals int64) {
	t.outage.Worked()
	t.resting.Lock()
	defer t.resting.Unlock()
	t.endless.Store(endless)
	t.exhausted.Store(t.revivals.Load() == revivals)
	t.partitions.End(endless)
	t.node.graph.run.MayEnd.Raise()
}

// revive has an exhausted Reader asked again.
func (t *spoutTask) revive() {
	t.resting.Lock()
	defer t.resting.Unlock()
	t.revivals.Add(1)
	t.exhausted.Store(false)
	t.woken.Raise()
}

// reportTrees tells the Reader of the tracked tuples that have been acked or have failed.
func (t *spoutTask) reportTrees() {
	if t.trees.Pending() == 0 {
		return
	}
	n, acker := t.node, t.reader.(topology.Acker)
	t.trees.Report(func(id any, failed bool) {
		if n.graph.settings.Debug {
			n.Log.Info("settled", "id", id, "acked", !failed)
		}
		if failed {
			acker.Fail(id)
			t.exhausted.Store(false)
		} else {
			acker.Ack(id)
		}
	})
	if t.trees.Pending() == 0 {
		n.graph.run.MayEnd.Raise()
	}
}

// awaitLastAcks gives a stopping spout's tracked tuples a moment to settle, so that it need not emit them again.
func (t *spoutTask) awaitLastAcks() {
	ctx, cancel := context.WithTimeout(t.node.graph.reading, run.CheckpointInterval)
	defer cancel()
	t.reportTrees()
	for t.trees.Pending() > 0 && ctx.Err() == nil {
		t.sleep(ctx, time.Hour)
		t.reportTrees()
	}
}
