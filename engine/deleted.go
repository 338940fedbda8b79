package engine

import (
	"errors"
	"os"
	"time"
)

// guardState looks each second whether someone has deleted the local state, and puts it back.
func (e *Engine) guardState() {
	// The deleting may still be going on, so the looks stay thorough until one finds nothing missing.
	var suspect bool
	for looks := time.Tick(time.Second); ; {
		select {
		case <-looks:
		case <-e.run.Life.Done():
			return
		}
		if e.anchor.SeemsWhole() && e.keeper.hasLock() && !suspect {
			continue
		}
		files, err := e.putStateBack()
		if errors.Is(err, ErrStateInUse) {
			e.run.Abort(err) // Another process has started on the empty directory.
		}
		suspect = !suspect || files > 0 || err != nil
	}
}

func (e *Engine) putStateBack() (files int, err error) {
	if err := e.keeper.relock(e.options.State); err != nil {
		return 0, err
	}
	files, err = e.anchor.PutBack()
	if err != nil {
		e.run.Log.Error("the state was deleted, and cannot be written again yet; do not stop Downspout", "error", err)
	} else if files > 0 {
		e.run.Log.Error("the state was deleted while Downspout ran, and has been written again. "+
			"To start afresh, stop Downspout first", "state", e.options.State, "files", files)
	}
	return files, err
}

// hasLock reports whether the file that is locked is still the one in the state directory.
func (k *Keeper) hasLock() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	held, _ := k.lock.Stat()
	present, err := os.Stat(k.lock.Path())
	return err == nil && os.SameFile(held, present)
}

// relock takes the state directory again if its lock file has been deleted.
func (k *Keeper) relock(state string) error {
	if k.hasLock() {
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	lock, err := lockState(state)
	if err != nil {
		return err
	}
	_ = k.lock.Close()
	k.lock = lock
	return nil
}
