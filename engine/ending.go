package engine

import (
	"context"
	"time"
)

const (
	// sinkPatience is for how long a sink must have been down before a stop goes on without it. That is time for a
	// few attempts, so one stale connection does not leave rows behind.
	sinkPatience = 2 * time.Second
	// lastCommitTimeout is short, since the checkpoint already has what the commit would say.
	lastCommitTimeout = 3 * time.Second
)

// ending is how far a run has come towards its end.
type ending struct {
	stopped bool  // the spouts have been stopped on request
	flushed bool  // the last batches have been sealed
	emitted int64 // how many rows had entered the graph by then
	over    bool
}

// advanceEnding seals the last batches once the spouts have nothing more, and ends the run when all is delivered.
// A Fail or a dead letter can revive a spout, and then the ending starts again.
func (e *Engine) advanceEnding(end *ending) error {
	rest := e.graph.Rest()
	// What a stop leaves undone is in the checkpoint, so the stop need not wait for trouble to pass.
	mayLeaveWork := end.stopped && e.run.Durable
	if !end.stopped && (!rest.Exhausted || e.parts.Letters.Replaying()) || e.graph.Waiting() && !mayLeaveWork {
		e.graph.SetTicks(true)
		return nil
	}
	if emitted := e.emitted(); !end.flushed || emitted != end.emitted {
		finish := rest.Finite && e.run.Stopping.Err() == nil && !e.options.ReplayOnly
		stalled, err := e.checkpoint(cut{finish: finish, seal: true})
		end.flushed = !stalled || mayLeaveWork
		end.emitted = emitted
		if err != nil || !end.flushed {
			return err
		}
	}
	if end.stopped && e.suspended() {
		return e.endSuspended(end)
	}
	e.graph.SetTicks(!end.stopped && (!rest.Settled || e.staysUp()))
	if e.awaitsDelivery(mayLeaveWork) || !end.stopped && e.staysUp() {
		return nil
	}
	// This saves the deliveries, and seals what the ticks and acks since then have added.
	stalled, err := e.checkpoint(cut{seal: true, last: true})
	if err != nil || e.awaitsDelivery(mayLeaveWork) || stalled && !mayLeaveWork {
		return err
	}
	rest = e.graph.Rest()
	if end.stopped || rest.Exhausted && rest.Settled && e.emitted() == end.emitted {
		e.finish()
		end.over = true
	}
	return nil
}

// endSuspended takes one more checkpoint, since the one that flushed may be from before the spouts stopped.
func (e *Engine) endSuspended(end *ending) error {
	_, err := e.checkpoint(cut{})
	end.over = true
	return err
}

func (e *Engine) awaitsDelivery(mayLeaveWork bool) bool {
	if mayLeaveWork {
		return e.parts.Outboxes.Delivering(sinkPatience) || e.parts.Outboxes.MayHaveRecovered()
	}
	return e.parts.Outboxes.Sealed() > 0
}

// staysUp reports whether the run outlasts its input, as a worker does: if it ended, another process would
// take it over.
func (e *Engine) staysUp() bool { return e.run.Shared && !e.options.Drain }

// emitted returns how many rows have entered the graph.
func (e *Engine) emitted() int64 { return e.graph.Emitted() + e.parts.Letters.FedBack() }

func (e *Engine) finish() {
	if e.parts.Outboxes.Sealed() > 0 || e.graph.Waiting() {
		e.warnUndelivered("waiting_for", e.keeper.board.Troubled())
	}
	ctx, cancel := context.WithTimeout(e.run.Life, lastCommitTimeout)
	defer cancel()
	e.graph.FinishCommits(ctx)
}
