package engine

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/internal/disk"
	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/topology"
)

// openState takes the state directory for this run, and loads the last checkpoint.
func (e *Engine) openState() error {
	if !e.keepsState() {
		e.dir = filepath.Join(os.TempDir(), "downspout-"+e.runID) // Made only if a component needs it.
		e.store = checkpoint.New(checkpoint.Discard)
		return e.load()
	}
	if e.options.fs == disk.OS {
		if err := e.keeper.Lock(e.options.State); err != nil {
			return err
		}
	}
	e.dir, e.store = e.options.State, checkpoint.New(checkpoint.Dir(e.options.fs, e.options.State))
	if err := e.load(); err != nil {
		return fmt.Errorf("state %s: %w", e.dir, err)
	}
	return nil
}

func (e *Engine) closeState() {
	if e.options.Keeper == nil {
		if err := e.keeper.Close(); err != nil {
			e.log.Warn("a component did not close cleanly", "error", err)
		}
	}
	if !e.keepsState() {
		_ = os.RemoveAll(e.dir)
	}
}

func (e *Engine) load() error {
	manifest, damaged, err := e.store.Load()
	if err != nil {
		return err
	}
	if damaged {
		e.log.Warn("one of the checkpoint's two copies is damaged; using the other", "state", e.dir)
	}
	for name, saved := range manifest.Components {
		switch n := e.node(name); {
		case saved.IsEmpty():
		case n == nil, n.Spout == nil && len(saved.Positions) > 0, n.Spout != nil && len(saved.Positions) == 0:
			return unusable(name, saved, "is no longer in the topology")
		default:
			n.saved = *saved
		}
	}
	e.last.Store(manifest)
	return nil
}

func unusable(name string, saved *checkpoint.Component, why string) error {
	fix := "`downspout state drop " + name + "`"
	if len(saved.Batches) > 0 {
		fix = "`downspout state drop --batches " + name + "`"
	}
	return fmt.Errorf("component %q %s, but has saved %s; put it back as it was, or discard that with %s", name, why, describe(saved), fix)
}

// start opens every task and sets it going. Spouts come first, so that Pub/Sub spools while a sink's
// server is awaited.
func (e *Engine) start() error {
	saving := outage.Track(e.log, "saving a checkpoint")
	for {
		err := e.store.Recover(e.last.Load())
		if err == nil {
			break
		}
		if !isDiskFull(err) {
			return fmt.Errorf("state %s: %w", e.dir, err)
		}
		if err := saving.Failed(e.stopping, err); err != nil {
			return err
		}
	}
	saving.Worked()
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
	tracker := outage.Track(e.log, activity)
	for {
		err := step()
		if !topology.IsTemporary(err) {
			if err == nil {
				tracker.Worked()
			}
			return err
		}
		if err := tracker.Failed(e.stopping, err); err != nil {
			return err
		}
	}
}

func (e *Engine) launch() error {
	e.eventTime.trace(e.nodes)
	if err := e.measureLetters(); err != nil {
		return err
	}
	for _, n := range e.nodes {
		for _, t := range n.bolts {
			e.workers.Go(t.run)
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
	e.workers.Go(e.serveReplays)
	e.wanted.raise()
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

// reportDamage logs a record that cannot be read, and returns any other error.
func (n *node) reportDamage(err error, lost string) error {
	if !errors.Is(err, checkpoint.ErrDamaged) {
		return err
	}
	n.log.Error("saved data is damaged, and is skipped", "lost", lost, "error", err)
	n.meters.get(meterDamaged).Add(1)
	return nil
}

func (e *Engine) node(name string) *node {
	i := slices.IndexFunc(e.nodes, func(n *node) bool { return n.Name == name })
	if i < 0 {
		return nil
	}
	return e.nodes[i]
}
