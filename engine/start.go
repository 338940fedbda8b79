package engine

import (
	"errors"
	"slices"

	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/internal/plan"
	"github.com/downspout-go/downspout/topology"
)

// start opens every task and sets it going. Spouts come first, so that Pub/Sub spools while a sink's
// server is awaited.
func (e *Engine) start() error {
	if err := e.recoverState(); err != nil {
		return err
	}
	if err := e.graph.OpenSpouts(); err != nil {
		return err
	}
	if err := e.settle(); err != nil {
		return err
	}
	if e.plan.Crosses() && e.parts.Exchange == nil {
		return errors.New("the topology's groupings cross workers, and the Worker has no exchange")
	}
	if err := e.graph.OpenBolts(func(open func() error) error { return e.retry("opening", e.waitsOut, open) }); err != nil {
		return err
	}
	if err := e.keeper.closeUnclaimed(); err != nil {
		return err
	}
	return e.launch()
}

// waitsOut reports whether the start goes on trying after an error that is not marked as temporary.
func (e *Engine) waitsOut(err error) bool { return !e.options.HasFallback && e.run.WaitsOut(err) }

// settle asks the bolts, and through them their servers, which fields they use.
func (e *Engine) settle() error {
	settle := func(offline bool) error { return e.plan.Settle(e.run.Stopping, e.run.Log, offline) }
	// A fault that is still there when no server is asked is in the config, and no wait can cure it.
	waitsOut := func(err error) bool { return e.waitsOut(err) && settle(true) == nil }
	return e.retry("starting", waitsOut, func() error { return settle(false) })
}

// patiently repeats a step of the start while its error is temporary.
func (e *Engine) patiently(activity string, step func() error) error {
	return e.retry(activity, func(error) bool { return false }, step)
}

// retry repeats a step of the start while its error is temporary, or waitsOut says so. Meanwhile the component
// that the error names is waiting.
func (e *Engine) retry(activity string, waitsOut func(error) bool, step func() error) error {
	var tracker *outage.Tracker
	tracked := ""
	for {
		err := step()
		if err == nil || !topology.IsTemporary(err) && !waitsOut(err) {
			tracker.End(err)
			return err
		}
		log, name, cause := e.run.Log, "", err
		if fault, named := errors.AsType[*topology.Error](err); named && e.component(fault.Component) != nil {
			log, name, cause = e.component(fault.Component).Log, fault.Component, fault.Err
			if e.startsWithoutServer(e.plan.Node(name)) {
				log.Warn("starting with the destination as it last was, so that the others go on", "error", cause)
				continue
			}
		}
		if tracker == nil || name != tracked {
			tracker.End(nil)
			tracker = outage.Track(log, activity)
			tracked = name
		}
		if err := tracker.Failed(e.run.Stopping, cause); err != nil {
			return err
		}
	}
}

// A recaller is a sink that can open from what an earlier start noted in its folder, without asking its server.
type recaller interface {
	Recall(dir string, holdsUpOthers bool) bool
}

// startsWithoutServer reports whether a sink has agreed to do that.
func (e *Engine) startsWithoutServer(n *plan.Node) bool {
	sink, recalls := n.Bolt.(recaller)
	isOtherSink := func(other *plan.Node) bool { return other != n && other.Bolt != nil && !e.plan.IsRead(other.Name) }
	return recalls && sink.Recall(e.graph.Dir(n.Name), slices.ContainsFunc(e.plan.Nodes, isOtherSink))
}

func (e *Engine) launch() error {
	e.parts.Clocks.Trace()
	if err := e.patiently("reading the checkpoint", e.parts.Letters.Measure); err != nil {
		return err
	}
	if err := e.graph.Launch(); err != nil {
		return err
	}
	e.parts.Outboxes.Launch()
	e.parts.Letters.Launch(e.graph)
	close(e.running)
	return nil
}
