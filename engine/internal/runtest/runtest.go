// Package runtest lets a part of the engine be tested by itself.
package runtest

import (
	"log/slog"
	"testing"

	"github.com/downspout-go/downspout/engine/internal/run"
	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/internal/disk"
	"github.com/downspout-go/downspout/internal/plan"
	"github.com/downspout-go/downspout/topology"
)

// Start returns a run on a local state, at its last checkpoint. It ends with the test.
func Start(t *testing.T, state string, memory int64) *run.Run {
	t.Helper()
	r := run.New(slog.New(slog.DiscardHandler), memory)
	r.Durable = true
	blobs, err := checkpoint.Open(t.Context(), disk.OS, state)
	must(t, err)
	store := checkpoint.New(blobs)
	manifest, _, err := store.Load()
	must(t, err)
	must(t, r.Recover(store, manifest))
	t.Cleanup(func() { Kill(r) })
	return r
}

// Kill ends a run as a crash would.
func Kill(r *run.Run) {
	r.Abort(nil)
	r.Goroutines.Wait()
}

// Component returns a component with what the run's checkpoint has of it.
func Component(r *run.Run, name string, tasks int) *run.Component {
	c := &run.Component{Node: &plan.Node{Spec: topology.Spec{Name: name}, Tasks: tasks}, Log: r.Log}
	if saved := r.Last.Load().Components[name]; saved != nil {
		c.Restored = *saved
	}
	return c
}

// Checkpoint saves the parts.
func Checkpoint(t *testing.T, r *run.Run, parts ...checkpoint.Part) {
	t.Helper()
	must(t, r.Save(r.Draft(parts...), parts...))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
