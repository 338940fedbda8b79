package engine

import (
	"context"
	"slices"
	"time"

	"github.com/downspout-go/downspout/topology"
)

// coordinate takes the run's checkpoints, and brings it to its end.
func (e *Engine) coordinate() error {
	saves, savesAhead := time.NewTicker(checkpointInterval), time.NewTicker(saveAheadInterval)
	defer saves.Stop()
	defer savesAhead.Stop()
	var waves <-chan time.Time
	if e.eventTime.used {
		ticker := time.NewTicker(watermarkInterval)
		defer ticker.Stop()
		waves = ticker.C
	}
	stopRequested, spoutsStopped := e.stopping.Done(), make(chan struct{})
	var ending ending
	for {
		var err error
		select {
		case <-e.checkpointDue:
			err = e.checkpoint(wave{})
			saves.Reset(checkpointInterval)
			savesAhead.Reset(saveAheadInterval)
		case <-savesAhead.C:
			if e.options.Worker == nil && e.budget.unsavedBytes.Load() >= saveAheadBytes {
				err = e.checkpoint(wave{})
			}
		case <-saves.C:
			if e.active.Load() {
				err = e.checkpoint(wave{})
			}
			e.reportLetters(false)
			if e.letters.full.Load() {
				e.remeasureLetters() // Another process may have made room.
			}
		case <-waves:
			if e.eventTime.mayAdvance() {
				err = e.pause(wave{}, func() {})
			}
		case <-e.mayEnd:
		case <-stopRequested:
			stopRequested = nil
			e.goroutines.Go(func() { e.stopSpouts(); close(spoutsStopped) })
		case <-spoutsStopped:
			spoutsStopped, ending.stopped = nil, true
		case <-e.life.Done():
			return e.life.Err()
		}
		if err != nil {
			return err
		}
		if over, err := e.advanceEnding(&ending); over || err != nil {
			return err
		}
	}
}

// ending is how far a run has come towards its end.
type ending struct {
	stopped bool  // the spouts have been stopped on request
	flushed bool  // the last batches have been sealed
	emitted int64 // how many rows the spouts had emitted by then
}

// advanceEnding seals the last batches once the spouts have nothing more, and reports when all is delivered.
// A Fail or a dead letter can revive a spout, and then the ending starts again.
func (e *Engine) advanceEnding(ending *ending) (over bool, err error) {
	exhausted, finite, settled := e.spoutsAtRest()
	if !ending.stopped && (!exhausted || e.letters.replaying.Load()) {
		e.ticksOff.Store(false)
		return false, nil
	}
	if emitted := e.emitted(); !ending.flushed || emitted != ending.emitted {
		ending.flushed, ending.emitted = true, emitted
		finish := finite && e.stopping.Err() == nil && !e.options.ReplayOnly
		if err := e.checkpoint(wave{finish: finish, seal: true}); err != nil {
			return false, err
		}
	}
	if e.suspended() && ending.stopped {
		return true, nil
	}
	e.ticksOff.Store(ending.stopped || settled && !e.staysUp())
	if e.budget.sealed.Load() > 0 || !ending.stopped && e.staysUp() {
		return false, nil
	}
	// Saves the deliveries, and seals what the ticks and acks since then have added.
	if err := e.checkpoint(wave{seal: true, last: true}); err != nil {
		return false, err
	}
	exhausted, _, settled = e.spoutsAtRest()
	if e.budget.sealed.Load() > 0 || !ending.stopped && (!exhausted || !settled || e.emitted() != ending.emitted) {
		return false, nil
	}
	e.reportLetters(true)
	e.finishCommits()
	return true, nil
}

// staysUp reports whether the run outlasts its input, as a worker does: if it ended, another process would
// take it over.
func (e *Engine) staysUp() bool { return e.options.Worker != nil && !e.options.Drain }

func (e *Engine) spoutTasks(yield func(*spoutTask) bool) {
	for _, n := range e.nodes {
		for _, t := range n.spouts {
			if !yield(t) {
				return
			}
		}
	}
}

// spoutsAtRest reports whether no spout has more to read, whether they all reached a true end, and whether
// all of their tracked tuples have been reported.
func (e *Engine) spoutsAtRest() (exhausted, finite, settled bool) {
	exhausted, finite, settled = true, true, true
	for t := range e.spoutTasks {
		settled = settled && t.acks.pending.Load() == 0 // First: a Fail revives the spout before it stops counting.
		exhausted = exhausted && t.exhausted.Load()
		finite = finite && !t.endless.Load()
	}
	return exhausted, finite, settled
}

func (e *Engine) emitted() int64 {
	rows := e.letters.replayed.Load()
	for _, n := range e.nodes {
		if n.Spout != nil {
			rows += n.rowsOut.Load()
		}
	}
	return rows
}

// stopSpouts returns once every spout has stopped. Those that hold messages get half of the grace period.
func (e *Engine) stopSpouts() {
	defer e.stopReading()
	ctx, cancel := context.WithTimeout(e.life, e.options.Grace/2)
	defer cancel()
	if e.suspended() {
		cancel()
	}
	defer context.AfterFunc(ctx, e.stopReading)()
	tasks := slices.Collect(e.spoutTasks)
	for _, t := range tasks {
		if stopper, ok := t.reader.(topology.Stopper); ok && ctx.Err() == nil {
			stopper.Stop()
		}
	}
	for _, t := range tasks {
		<-t.done
	}
}
