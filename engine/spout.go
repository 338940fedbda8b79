package engine

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A spoutTask reads one Reader. It is also that Reader's Host and SpoutOutput.
type spoutTask struct {
	emitter
	task   *topology.Task
	reader topology.Reader
	done   chan struct{}

	// What the current call of Next has produced.
	partition string
	parcels   []streamParcel
	moves     map[string]*topology.Position // nil forgets the key
	emitting  atomic.Bool
	changing  []*partition // guarded by the engine's eventTime

	// exhausted is set while the Reader has nothing more to give, and endless if its source will have more.
	exhausted, endless atomic.Bool
	revived            signal
	revivals           atomic.Int64
	resting            sync.Mutex

	acks      ackTracker
	committer *committer
}

type streamParcel struct {
	stream *outStream
	parcel
}

func (n *node) openSpouts() error {
	if len(n.localTasks()) > 0 {
		n.positions.current = n.saved.Positions
	}
	if n.engine.options.ReplayOnly && !n.streamsLetters() {
		return nil
	}
	for _, index := range n.localTasks() {
		t := &spoutTask{done: make(chan struct{}), revived: newSignal(), moves: map[string]*topology.Position{}}
		t.host, t.acks.news = host{node: n, index: index}, t.revived
		n.engine.eventTime.enrol(t)
		t.task = n.newTask(index, t)
		var err error
		if t.reader, err = n.Spout.Open(n.engine.life, t.task); err != nil {
			return err
		}
		n.spouts, n.opened = append(n.spouts, t), append(n.opened, t.reader)
	}
	return nil
}

func (t *spoutTask) launch() {
	e := t.node.engine
	t.node.describeGraph(t.task)
	t.connect()
	t.acks.acker, _ = t.reader.(topology.Acker)
	if target, ok := t.reader.(topology.Committer); ok && !e.options.DryRun {
		t.committer = newCommitter(t.node, target)
		e.goroutines.Go(t.committer.run)
	}
	e.goroutines.Go(t.run)
}

func (t *spoutTask) run() {
	defer close(t.done)
	defer t.acks.abandon()
	n, e := t.node, t.node.engine
	_, stopsItself := t.reader.(topology.Stopper)
	ctx := e.stopping
	if stopsItself {
		ctx = e.reading
	}
	lettersFull := &e.letters.full
	if n.streamsLetters() {
		lettersFull = nil // It has an end, which a replay that makes no room would wait for in vain.
	}
	tracker := outage.Track(n.log, "reading")
	var pause time.Duration
	for ctx.Err() == nil {
		t.report()
		if t.exhausted.Load() || n.MaxPending > 0 && t.acks.pending.Load() >= int64(n.MaxPending) {
			t.sleep(e.stopping, time.Hour)
			if e.stopping.Err() != nil {
				break
			}
			continue
		}
		if !n.IsUrgent() && e.budget.await(ctx, lettersFull) != nil {
			break
		}
		began, revivals := time.Now(), t.revivals.Load()
		interrupted, readErr := t.acks.interruptible(ctx, func(ctx context.Context) error { return t.reader.Next(ctx, t) })
		produced, err := t.publish()
		switch {
		case err != nil:
			e.abort(&topology.Error{Component: n.Name, Err: err})
		case errors.Is(readErr, io.EOF) && !topology.IsTemporary(readErr), errors.Is(readErr, topology.ErrDrained):
			t.exhaust(errors.Is(readErr, topology.ErrDrained), revivals)
		case interrupted:
		case topology.IsTemporary(readErr):
			_ = tracker.Failed(ctx, readErr)
		case readErr != nil:
			e.stop(&topology.Error{Component: n.Name, Err: readErr})
			return
		case produced || time.Since(began) > time.Millisecond:
			tracker.Worked()
			pause = 0
		default:
			// The Reader polls, as Storm's spouts do.
			t.sleep(ctx, pause)
			pause = min(2*pause+100*time.Microsecond, 20*time.Millisecond)
		}
	}
	t.awaitLastAcks()
}

func (t *spoutTask) sleep(ctx context.Context, limit time.Duration) {
	select {
	case <-t.revived:
	case <-time.After(limit):
	case <-ctx.Done():
	}
}

// exhaust notes the Reader's end, unless it has been revived since it was asked.
func (t *spoutTask) exhaust(endless bool, revivals int64) {
	e := t.node.engine
	t.resting.Lock()
	defer t.resting.Unlock()
	t.endless.Store(endless)
	t.exhausted.Store(t.revivals.Load() == revivals)
	e.eventTime.endAll(t)
	e.mayEnd.raise()
}

// revive has an exhausted Reader asked again.
func (t *spoutTask) revive() {
	t.resting.Lock()
	defer t.resting.Unlock()
	t.revivals.Add(1)
	t.exhausted.Store(false)
	t.revived.raise()
}

// publish sends what Next emitted and moves its positions, as one step that no cut can split.
func (t *spoutTask) publish() (produced bool, err error) {
	e := t.node.engine
	defer e.eventTime.applyLags(t)
	if err := t.closeFrames(); err != nil {
		return false, err
	}
	if len(t.parcels)+len(t.moves)+len(t.rejected) == 0 {
		return false, nil
	}
	e.gate.RLock()
	defer e.gate.RUnlock()
	e.active.Store(true)
	t.received = t.received[:0]
	t.acks.begin(t.node.Timeout)
	for _, p := range t.parcels {
		if err := t.send(p.stream, p.parcel); err != nil {
			e.abort(&topology.Error{Component: t.node.Name, Err: err}) // Before a cut can take in half of the step.
			return false, err
		}
		p.trees.add(-1) // The spout's own share.
	}
	t.parcels = t.parcels[:0]
	t.postLetters()
	t.node.positions.apply(t.moves)
	clear(t.moves)
	return true, nil
}

func (t *spoutTask) closeFrames() error {
	for _, stream := range t.streams {
		p, err := stream.take()
		if err != nil {
			return err
		}
		if p.frame != nil {
			p.frame.SetReceived(time.Now())
			p.frame.SetSource(tuple.Source{Spout: t.node.Name, Partition: t.partition})
			t.parcels = append(t.parcels, streamParcel{stream, p})
			t.node.engine.eventTime.see(t, t.partition)
		}
	}
	return nil
}

func (t *spoutTask) Partition(name string) {
	if name != t.partition {
		if err := t.closeFrames(); err != nil {
			panic(err)
		}
		t.partition = name
	}
}

func (t *spoutTask) Frame(stream string) *tuple.Frame {
	if !t.emitting.Load() {
		t.emitting.Store(true)
	}
	return t.emitter.Frame(stream)
}

func (t *spoutTask) Track(stream string, id any) {
	filling := &t.stream(stream).filling
	filling.trees.attach(filling.frame.Len()-1, t.acks.track(id))
}

// rawKept is how much of a message that a spout rejects goes into its dead letter.
const rawKept = 64 << 10

func (t *spoutTask) Reject(raw []byte, offset int64, reason error) {
	t.rejected = append(t.rejected, DeadLetter{
		Component: t.node.Name, Reason: reason.Error(), Raw: string(raw[:min(len(raw), rawKept)]),
		Spout: t.node.Name, Partition: t.partition, Offset: offset,
	})
}

func (t *spoutTask) SetPosition(key string, position topology.Position) { t.moves[key] = &position }
func (t *spoutTask) ForgetPosition(key string)                          { t.moves[key] = nil }

func (t *spoutTask) SetLag(partition string, lag topology.Lag) {
	t.node.engine.eventTime.setLag(t, partition, lag)
}

func (t *spoutTask) Ahead(partition string) bool {
	return t.node.engine.eventTime.isAhead(tuple.Source{Spout: t.node.Name, Partition: partition})
}
