package engine

import (
	"context"
	"fmt"

	"github.com/downspout-go/downspout/engine/internal/graph"
	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/internal/health"
	"github.com/downspout-go/downspout/option"
)

// A cut says what a checkpoint is for, if it is no ordinary one.
type cut struct {
	finish bool // the input has ended for good
	seal   bool // seal the open batches
	last   bool // the run ends here, if everything has been delivered
}

// checkpoint drains the graph, takes a draft of every part, and saves it while tuples flow again.
// Stalled says that a bolt was waiting with work undone.
func (e *Engine) checkpoint(c cut) (stalled bool, err error) {
	var draft *checkpoint.Draft
	stalled, err = e.graph.Pause(graph.Wave{Finish: c.finish, Seal: c.seal, Save: true}, func() { draft = e.draft(c) })
	if err == nil {
		err = e.run.Save(draft, e.saving...)
	}
	if err == nil {
		e.enforceStateLimit()
	}
	return stalled, err
}

// draft runs while nothing moves but the deliveries.
func (e *Engine) draft(c cut) *checkpoint.Draft {
	r := e.run
	r.Active.Store(false)
	e.parts.Outboxes.RelievePressure()
	r.CheckpointDue.Lower()
	draft := r.Draft(e.saving...)
	draft.Stopped = c.last && !draft.HasBatches()
	stoppedWell := c.last && failure(context.Cause(r.Stopping)) == nil
	draft.Ran = draft.Ran || e.graph.Emitted() > 0 || stoppedWell
	draft.ChangedIf(draft.Stopped != r.Last.Load().Stopped)
	return draft
}

// enforceStateLimit pauses reading while the bolts' state is over its limit. A run that can end without losing
// messages ends instead, since nothing may be there to raise the limit.
func (e *Engine) enforceStateLimit() {
	total, largest, size := e.graph.StateSize()
	limit := e.options.StateMemory
	full := total > int64(limit)
	grown := fmt.Sprintf("its state has grown to %s, and all state together passes state_memory (%s)", option.Size(size), limit)
	switch {
	case full && !e.run.MustStayUp:
		e.run.Stop(largest.Fault(fmt.Errorf(
			"%s. Everything is saved: raise state_memory, or have the bolt keep less, and start again", grown)))
	case full && e.stateTrouble == nil:
		cause := grown + ", so reading is paused and Pub/Sub is spooled; raise state_memory in the config, which applies at once"
		largest.Log.Error(cause)
		e.stateTrouble = health.For(largest.Log, "keeping state")
		e.stateTrouble.Set(health.Paused, cause)
	case !full && e.stateTrouble != nil:
		e.run.Log.Info("the state is within state_memory again, so reading goes on")
		e.stateTrouble.Clear()
		e.stateTrouble = nil
	}
	e.graph.SetStateFull(e.stateTrouble != nil)
}
