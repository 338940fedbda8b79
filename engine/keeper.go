package engine

import (
	"errors"
	"io"
	"sync"

	"github.com/gofrs/flock"

	"github.com/downspout-go/downspout/internal/health"
	"github.com/downspout-go/downspout/topology"
)

// A Keeper holds the state directory, the components' conditions, and what they keep, across reloads: see
// topology.Host. The zero Keeper is ready.
type Keeper struct {
	board health.Board
	mu    sync.Mutex
	kept  map[keptKey]*kept
	lock  *flock.Flock
}

// Lock takes the state directory until Close, or returns ErrStateInUse. A run does this itself; calling it
// first gives the error sooner.
func (k *Keeper) Lock(state string) (err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.lock == nil {
		k.lock, err = lockState(state)
	}
	return err
}

type keptKey struct {
	component string
	task      int
}

type kept struct {
	settings string
	value    io.Closer
	claimed  bool
}

func (k *Keeper) keep(component string, task int, settings string, open func() (io.Closer, error)) (io.Closer, error) {
	key := keptKey{component, task}
	k.mu.Lock()
	defer k.mu.Unlock()
	if old := k.kept[key]; old != nil {
		old.claimed = true
		if old.settings == settings {
			return old.value, nil
		}
		delete(k.kept, key)
		if err := old.value.Close(); err != nil {
			return nil, err
		}
	}
	value, err := open()
	if err != nil {
		return nil, err
	}
	if k.kept == nil {
		k.kept = map[keptKey]*kept{}
	}
	k.kept[key] = &kept{settings: settings, value: value, claimed: true}
	return value, nil
}

// Troubles returns the conditions of the components that are not working, whether or not a run is going on.
func (k *Keeper) Troubles() map[string]Condition {
	troubles := map[string]Condition{}
	for _, name := range k.board.Troubled() {
		troubles[name] = k.board.Condition(name)
	}
	return troubles
}

// InStep reports whether everything kept that is a topology.Standby could take over.
func (k *Keeper) InStep() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, entry := range k.kept {
		if standby, is := entry.value.(topology.Standby); is && !standby.InStep() {
			return false
		}
	}
	return true
}

// closeUnclaimed closes what the run that has just opened did not ask for.
func (k *Keeper) closeUnclaimed() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	var errs []error
	for key, entry := range k.kept {
		if !entry.claimed {
			errs = append(errs, entry.value.Close())
			delete(k.kept, key)
		}
		entry.claimed = false
	}
	return errors.Join(errs...)
}

// Close closes everything that is kept.
func (k *Keeper) Close() error {
	err := errors.Join(k.closeUnclaimed(), k.closeUnclaimed()) // The first pass withdraws every claim.
	if k.lock != nil {
		_ = k.lock.Close()
		k.lock = nil
	}
	return err
}
