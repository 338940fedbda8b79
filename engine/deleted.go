package engine

import (
	"errors"
	"os"
	"time"
)

// guardState looks each second whether someone has deleted the local state, and puts it back.
func (e *Engine) guardState() {
	for looks := time.Tick(time.Second); ; {
		select {
		case <-looks:
			if err := e.putStateBack(); errors.Is(err, ErrStateInUse) {
				e.run.Abort(err) // Another process has started on the empty directory.
			}
		case <-e.run.Life.Done():
			return
		}
	}
}

func (e *Engine) putStateBack() error {
	if err := e.keeper.relock(e.options.State); err != nil {
		return err
	}
	files, err := e.anchor.PutBack()
	if err != nil {
		e.run.Log.Error("the state was deleted, and cannot be written again yet; do not stop Downspout", "error", err)
	} else if files > 0 {
		e.run.Log.Error("the state was deleted while Downspout ran, and has been written again; dead letters in it are lost. "+
			"To start afresh, stop Downspout first", "state", e.options.State, "files", files)
	}
	return err
}

// relock takes the state directory again if its lock file has been deleted.
func (k *Keeper) relock(state string) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.lock == nil {
		return nil
	}
	held, _ := k.lock.Stat()
	if present, err := os.Stat(k.lock.Path()); err == nil && os.SameFile(held, present) {
		return nil
	}
	lock, err := lockState(state)
	if err != nil {
		return err
	}
	_ = k.lock.Close()
	k.lock = lock
	return nil
}
