package engine

import (
	"errors"
	"io"
	"slices"

	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/topology"
)

// start opens every task and sets it going. Spouts come first, so that Pub/Sub spools while a sink's
// server is awaited.
func (e *Engine) start() error {
	if err := e.recoverState(); err != nil {
		return err
	}
	for _, n := range e.nodes {
		if n.Spout != nil {
			if err := n.openSpouts(); err != nil {
				return &topology.Error{Component: n.Name, Err: err}
			}
		}
	}
	if err := e.patiently("starting", func() error { return e.plan.Settle(e.stopping, e.log, false) }); err != nil {
		return err
	}
	if e.plan.Crosses() && e.exchange == nil {
		return errors.New("the topology's groupings cross workers, and the Worker has no exchange")
	}
	e.wire()
	for _, n := range e.nodes {
		if n.Bolt != nil {
			if err := n.openBolts(); err != nil {
				return &topology.Error{Component: n.Name, Err: err}
			}
		}
	}
	if err := e.keeper.closeUnclaimed(); err != nil {
		return err
	}
	return e.launch()
}

// patiently repeats a step of the start while its error is temporary.
func (e *Engine) patiently(activity string, step func() error) error {
	return outage.Track(e.log, activity).While(e.stopping, topology.IsTemporary, step)
}

func (e *Engine) launch() error {
	e.eventTime.trace(e.nodes)
	if err := e.patiently("reading the checkpoint", e.measureLetters); err != nil {
		return err
	}
	for _, n := range e.nodes {
		for _, t := range n.bolts {
			e.goroutines.Go(t.run)
		}
	}
	for _, n := range e.nodes {
		if err := n.returnHeld(); err != nil {
			return &topology.Error{Component: n.Name, Err: err}
		}
	}
	for _, n := range e.nodes {
		for _, t := range n.spouts {
			t.launch()
		}
		if n.outbox != nil {
			n.outbox.launch()
		}
	}
	e.letters.replaying.Store(true)
	e.goroutines.Go(e.serveReplays)
	e.checkpointDue.raise()
	close(e.running)
	return nil
}

// closeTasks closes every reader and executor that was opened, once nothing uses them.
func (e *Engine) closeTasks() error {
	var errs []error
	for _, n := range slices.Backward(e.nodes) {
		for _, opened := range n.opened {
			if closer, ok := opened.(io.Closer); ok {
				if err := closer.Close(); err != nil {
					errs = append(errs, &topology.Error{Component: n.Name, Err: err})
				}
			}
		}
	}
	return errors.Join(errs...)
}
