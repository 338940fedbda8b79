package engine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/downspout-go/downspout/engine/internal/exchange"
	"github.com/downspout-go/downspout/engine/internal/outbox"
	"github.com/downspout-go/downspout/engine/internal/run"
	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/internal/disk"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

// ErrStateInUse is returned when another process is running on the same state directory.
var ErrStateInUse = errors.New("in use by another process; stop that one, or give this one its own state")

func lockState(dir string) (*flock.Flock, error) {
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
	return lock, nil
}

// recoverState takes the state for this run, at its last checkpoint. It waits out a full disk or a store that is down.
func (e *Engine) recoverState() error {
	err := e.patiently("saving a checkpoint", func() error {
		store, err := e.openStore()
		if err != nil {
			return err
		}
		store.Retry = func(read func() error) error { return e.patiently("reading the checkpoint", read) }
		manifest, err := e.load(store)
		if err != nil {
			return err
		}
		err = e.run.Recover(store, manifest)
		if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
			return topology.Temporary(err)
		}
		return err
	})
	if err != nil && !errors.As(err, new(*option.Error)) {
		return option.Errorf("state", "%s: %w", e.options.State, err)
	}
	return err
}

func (e *Engine) openStore() (*checkpoint.Store, error) {
	if !e.run.Durable {
		return checkpoint.NewVolatile(e.dir()), nil
	}
	blobs, err := checkpoint.Open(e.run.Life, e.options.fs, e.options.State)
	if err != nil {
		return nil, err
	}
	if e.run.Shared {
		return checkpoint.ClaimWorker(blobs, e.run.Worker, e.run.Workers, e.skipDamage)
	}
	stores, shared, err := checkpoint.Stores(blobs)
	if shared || checkpoint.IsURL(e.options.State) {
		return nil, errors.New("it is shared state; write it as a file:// or s3:// URL, and run it through the service")
	}
	if err != nil || e.options.fs != disk.OS {
		return stores[0], err
	}
	if err := e.keeper.Lock(e.options.State); err != nil {
		return nil, err
	}
	if e.anchor == nil {
		if e.anchor, err = checkpoint.NewAnchor(e.options.State); err != nil {
			return nil, err
		}
		e.run.Goroutines.Go(e.guardState)
	}
	return checkpoint.New(e.anchor), nil
}

func (e *Engine) skipDamage(component string, err error, lost string) error {
	if c := e.component(component); c != nil {
		return c.SkipDamage(err, lost)
	}
	return run.SkipDamage(e.run.Log.With("component", component), err, lost)
}

// load reads the last checkpoint, and gives each component its part.
func (e *Engine) load(store *checkpoint.Store) (*checkpoint.Manifest, error) {
	manifest, damaged, err := store.Load()
	if err != nil {
		return nil, err
	}
	if damaged {
		e.run.Log.Warn("one of the checkpoint's two copies is damaged; using the other", "state", e.options.State)
	}
	for name, saved := range manifest.Components {
		if saved.IsEmpty() {
			continue
		}
		c := e.component(name)
		hasPositions := len(saved.Positions) > 0
		// Only spouts have positions, and the exchange.
		if c == nil || name != exchange.Name && hasPositions != (c.Spout != nil) {
			return nil, run.Unusable(name, saved, "is no longer in the topology")
		}
		c.Restored = *saved
		outbox.CountRestored(c)
	}
	return manifest, nil
}

func (e *Engine) closeState() {
	if e.anchor != nil {
		_, _ = e.putStateBack() // It logs what matters.
		e.anchor.Close()
	}
	if e.options.Keeper == nil {
		if err := e.keeper.Close(); err != nil {
			e.run.Log.Warn("a component did not close cleanly", "error", err)
		}
	}
	if !e.run.Durable {
		_ = os.RemoveAll(e.dir())
	}
}
