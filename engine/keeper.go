package engine

import (
	"errors"
	"io"
	"sync"
)

// A Keeper holds what components keep across a reload: see topology.Host. The zero Keeper is ready.
type Keeper struct {
	mu   sync.Mutex
	kept map[keptKey]*kept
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

func (k *Keeper) keep(key keptKey, settings string, open func() (io.Closer, error)) (io.Closer, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if old := k.kept[key]; old != nil {
		if old.claimed = true; old.settings == settings {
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
	// The first pass withdraws every claim.
	return errors.Join(k.closeUnclaimed(), k.closeUnclaimed())
}
