package engine

import (
	"context"
	"time"

	"github.com/downspout-go/downspout/engine/internal/eventtime"
	"github.com/downspout-go/downspout/engine/internal/graph"
	"github.com/downspout-go/downspout/engine/internal/run"
)

// In heavy traffic, open batches are saved this often once this much of them is new, so that little is left to
// save between sealing and sending. Shared state goes without: each write to a bucket is slow, and is paid for.
const (
	earlySaveInterval = 300 * time.Millisecond
	earlySaveBytes    = 4 << 20
)

// coordinate takes the run's checkpoints, moves its watermarks, and brings it to its end.
func (e *Engine) coordinate() error {
	r := e.run
	saves, earlySaves := time.NewTicker(run.CheckpointInterval), time.NewTicker(earlySaveInterval)
	chores := time.Tick(time.Second)
	var waves <-chan time.Time
	if e.parts.Clocks.Used() {
		waves = time.Tick(eventtime.Interval)
	}
	stopRequested, spoutsStopped := r.Stopping.Done(), make(chan struct{})
	var ending ending
	_, err := e.checkpoint(cut{})
	for err == nil {
		select {
		case <-r.CheckpointDue:
			_, err = e.checkpoint(cut{})
			saves.Reset(run.CheckpointInterval)
			earlySaves.Reset(earlySaveInterval)
		case <-earlySaves.C:
			if !r.Shared && e.parts.Outboxes.UnsavedBytes() >= earlySaveBytes {
				_, err = e.checkpoint(cut{})
			}
		case <-saves.C:
			if r.Active.Load() {
				_, err = e.checkpoint(cut{})
			}
		case <-waves:
			if e.parts.Clocks.Tick(e.graph.HeldBack) {
				_, err = e.graph.Pause(graph.Wave{}, func() {})
			}
		case request := <-e.advances:
			err = e.advanceTime(request)
		case <-chores:
			e.parts.Letters.Tick()
		case <-r.MayEnd:
		case <-stopRequested:
			stopRequested = nil
			r.Goroutines.Go(func() { e.stopSpouts(spoutsStopped) })
		case <-spoutsStopped:
			spoutsStopped = nil
			ending.stopped = true
		case <-r.Life.Done():
			return r.Life.Err()
		}
		if err == nil {
			err = e.advanceEnding(&ending)
		}
		if ending.over {
			break
		}
	}
	return err
}

// stopSpouts gives the spouts that hold messages half of the grace period to emit them.
func (e *Engine) stopSpouts(stopped chan<- struct{}) {
	defer close(stopped)
	ctx, cancel := context.WithTimeout(e.run.Life, e.options.Grace/2)
	defer cancel()
	if e.suspended() {
		cancel()
	}
	e.graph.StopSpouts(ctx)
}
