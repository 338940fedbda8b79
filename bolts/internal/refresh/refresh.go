// Package refresh keeps one copy of outside data for all of a bolt's tasks, and loads it again in the background.
package refresh

import (
	"context"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/internal/guard"
	"github.com/downspout-go/downspout/topology"
)

// Data is loaded when the first task opens it, and refreshed until the last one closes it.
type Data[T any] struct {
	// Load returns data that nothing changes afterwards.
	Load func(ctx context.Context) (*T, error)
	// Every is the period. There is no refresh unless it is above zero.
	Every time.Duration
	// Files, if set, are all that Load reads, so it is called only when one of them has changed.
	Files []string

	current atomic.Pointer[T]
	loaded  []os.FileInfo

	mu    sync.Mutex
	tasks int
	stop  func()
}

// Open makes the data available to a task, which must call Close unless this fails.
func (d *Data[T]) Open(ctx context.Context, task *topology.Task) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.tasks == 0 {
		if _, err := d.load(ctx); err != nil {
			return err
		}
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		var running sync.WaitGroup
		if d.Every > 0 {
			done, failed := task.Meter("refreshes_total"), task.Meter("refresh_failures_total")
			running.Go(func() { d.follow(ctx, task.Log, done, failed) })
		}
		d.stop = func() { cancel(); running.Wait() }
	}
	d.tasks++
	return nil
}

// Current returns the latest data that was loaded whole.
func (d *Data[T]) Current() *T { return d.current.Load() }

// Close ends one task's use.
func (d *Data[T]) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.tasks--; d.tasks == 0 {
		d.stop()
	}
	return nil
}

func (d *Data[T]) load(ctx context.Context) (changed bool, err error) {
	// The files are looked at first, so that a write during the load shows next time.
	files := make([]os.FileInfo, len(d.Files))
	changed = len(d.loaded) == 0
	for i, path := range d.Files {
		files[i], _ = os.Stat(path) // Load says what is wrong.
		changed = changed || !same(files[i], d.loaded[i])
	}
	if !changed {
		return false, nil
	}
	return true, guard.Call(func() error {
		data, err := d.Load(ctx)
		if d.loaded = nil; err == nil {
			d.loaded = files
			d.current.Store(data)
		}
		return err
	})
}

func same(a, b os.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

func (d *Data[T]) follow(ctx context.Context, log *slog.Logger, done, failed *atomic.Int64) {
	good, failure := time.Now(), ""
	for {
		select {
		case <-time.After(d.Every):
		case <-ctx.Done():
			return
		}
		changed, err := d.load(ctx)
		switch {
		case ctx.Err() != nil:
		case err != nil:
			if err.Error() != failure {
				log.Warn("the refresh failed, so the old data stays in use", "loaded", good, "error", err)
			}
			failure = err.Error()
			failed.Add(1)
		case changed:
			if failure != "" {
				log.Info("the refresh works again")
			}
			good, failure = time.Now(), ""
			done.Add(1)
		}
	}
}
