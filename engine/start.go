package engine

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/internal/disk"
	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

// openState takes the state for this run, and loads the last checkpoint.
func (e *Engine) openState() error {
	if !e.keepsState() {
		e.dir = filepath.Join(os.TempDir(), "downspout-"+e.runID) // Made only if a component needs it.
		e.store = checkpoint.New(checkpoint.Discard)
		return e.load()
	}
	e.dir = cmp.Or(e.worker.Dir, e.options.State)
	blobs, err := checkpoint.Open(e.life, e.options.fs, e.options.State)
	if err == nil && e.options.Worker != nil {
		e.store, err = checkpoint.ClaimWorker(blobs, e.worker.Index, e.worker.Count)
	} else if err == nil {
		e.store, err = e.lockStore(blobs)
	}
	if err != nil {
		return err
	}
	return e.load()
}

func (e *Engine) lockStore(blobs checkpoint.Blobs) (*checkpoint.Store, error) {
	stores, shared, err := checkpoint.Stores(blobs)
	if shared || checkpoint.IsURL(e.options.State) {
		return nil, errors.New("it is shared state; write it as a file:// or s3:// URL, and run it through the service")
	}
	if err == nil && e.options.fs == disk.OS {
		err = e.keeper.Lock(e.options.State)
	}
	return stores[0], err
}

// recoverState waits out a full disk or a store that is down.
func (e *Engine) recoverState() error {
	err := e.patiently("saving a checkpoint", func() error {
		if err := e.openState(); err != nil {
			return err
		}
		e.store.Retry = func(read func() error) error { return e.patiently("reading the checkpoint", read) }
		recovered, err := e.store.Recover(e.last.Load())
		if err == nil {
			e.last.Store(recovered)
		} else if isDiskFull(err) {
			return topology.Temporary(err)
		}
		return err
	})
	if err != nil && !errors.As(err, new(*option.Error)) {
		return option.Errorf("state", "%s: %w", e.options.State, err)
	}
	return err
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
		e.log.Warn("one of the checkpoint's two copies is damaged; using the other", "state", e.options.State)
	}
	for name, saved := range manifest.Components {
		switch n := e.node(name); {
		case saved.IsEmpty():
		case n != nil && name == exchangeName:
			n.saved = *saved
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
