package engine

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/internal/disk"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

// ErrStateInUse is returned when another process is running on the same state directory.
var ErrStateInUse = errors.New("in use by another process; stop that one, or give this one its own state")

func lockState(dir string) (release func(), err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, option.Under("state", err)
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		err = fmt.Errorf("%s is %w", dir, ErrStateInUse)
	}
	if err != nil {
		return nil, option.Under("state", err)
	}
	return func() { _ = lock.Close() }, nil
}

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
		e.store, err = checkpoint.ClaimWorker(blobs, e.worker.Index, e.worker.Count, e.reportDamage)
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
		recovered, err := e.store.Recover(e.manifest.Load())
		if err == nil {
			e.manifest.Store(recovered)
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

// load reads the last checkpoint, and gives each component its part.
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
		case n != nil && name == exchangeName: // The one bolt that has positions.
			n.saved = *saved
		case n == nil, n.Spout == nil && len(saved.Positions) > 0, n.Spout != nil && len(saved.Positions) == 0:
			return unusable(name, saved, "is no longer in the topology")
		default:
			n.saved = *saved
		}
	}
	e.manifest.Store(manifest)
	return nil
}

// unusable refuses to start on what a component has saved, and says how to go on.
func unusable(name string, saved *checkpoint.Component, why string) error {
	fix := "`downspout state drop " + name + "`"
	if len(saved.Batches) > 0 {
		fix = "`downspout state drop --batches " + name + "`"
	}
	return fmt.Errorf("component %q %s, but has saved %s; put it back as it was, or discard that with %s", name, why, describe(saved), fix)
}

// reportDamage logs a record that cannot be read, and returns any other error.
func (e *Engine) reportDamage(component string, err error, lost string) error {
	if !errors.Is(err, checkpoint.ErrDamaged) {
		return err
	}
	e.log.Error("saved data is damaged, and is skipped", "component", component, "lost", lost, "error", err)
	if n := e.node(component); n != nil {
		n.meters.get(meterDamaged).Add(1)
	}
	return nil
}

func (n *node) reportDamage(err error, lost string) error {
	return n.engine.reportDamage(n.Name, err, lost)
}

func isDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
