package engine

import (
	"time"

	"github.com/downspout-go/downspout/internal/guard"
	"github.com/downspout-go/downspout/topology"
)

// A wave passes through the graph from the spouts down, and leaves each task idle with an empty queue.
type wave struct {
	finish bool // the input has ended for good
	seal   bool // seal the open batches
	save   bool // a checkpoint follows
	last   bool // the run ends there, if everything has been delivered
}

// A barrier is a wave's visit to one component.
type barrier struct {
	wave
	watermark int64
	reached   chan struct{}
	resume    <-chan struct{}
}

// pause stops the spouts, drains the graph, and calls still while nothing moves.
func (e *Engine) pause(w wave, still func()) error {
	e.gate.Lock()
	defer e.gate.Unlock()
	began, resume := time.Now(), make(chan struct{})
	defer close(resume)
	active := e.eventTime.activePartitions()
	for _, n := range e.nodes {
		b := &barrier{wave: w, watermark: n.inputWatermark(), reached: make(chan struct{}, len(n.here)), resume: resume}
		for _, index := range n.here {
			select {
			case n.queues[index] <- envelope{barrier: b}:
			case <-e.life.Done():
				return e.life.Err()
			}
		}
		for range n.here {
			select {
			case <-b.reached:
			case <-e.life.Done():
				return e.life.Err()
			}
		}
		n.advanceClock(active, w.finish)
	}
	if err := e.life.Err(); err != nil {
		return err // A sender may have given up halfway, so this is no consistent cut.
	}
	e.eventTime.align(e.nodes, active)
	e.exchange.shareClocks(active)
	still()
	if longest := e.meters.get(meterLongestPause); int64(time.Since(began)) > longest.Load() {
		longest.Store(int64(time.Since(began)))
	}
	return nil
}

// waitAt is a task's part in a wave. It then waits, so that no tick emits into the cut.
func (t *boltTask) waitAt(b *barrier) error {
	e := t.node.engine
	if err := t.advanceWatermark(b.watermark); err != nil {
		return err
	}
	if finisher, ok := t.executor.(topology.Finisher); ok && b.finish {
		if err := t.call(envelope{}, func() error { return finisher.Finish(e.life, t) }); err != nil {
			return err
		}
	}
	if t.batch != nil && b.seal {
		t.batch.Seal()
	}
	if b.save {
		for _, state := range t.states {
			if err := guard.Call(state.capture); err != nil {
				return err
			}
		}
	}
	b.reached <- struct{}{}
	<-b.resume
	return nil
}
