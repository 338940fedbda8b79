// Package run is the little that every part of the engine shares: how long the run lives, its store, its memory
// budget, and the ways to ask the coordinator for something.
package run

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/internal/guard"
	"github.com/downspout-go/downspout/internal/outage"
)

// CheckpointInterval bounds how much is done again after a crash. Sealing a batch does not wait for it.
const CheckpointInterval = time.Second

// A Run is one run of a topology, as its parts see it.
type Run struct {
	// ID makes tokens unique, whatever happens to the state.
	ID     string
	Log    *slog.Logger
	Meters Meters
	Budget Budget
	// Observe is given a sample for each batch and each checkpoint.
	Observe func(component, sample string, value float64)

	// Worker is which of the Workers this run is. Shared says that the worker can move between processes.
	Worker, Workers int
	Shared          bool
	// Durable says that checkpoints outlast the run.
	Durable bool
	// MustStayUp says that a source keeps nothing, so that ending the run would lose its messages. Such a run
	// waits out the faults and limits that end any other.
	MustStayUp bool

	// Store is set before any component is opened. Last is its newest checkpoint.
	Store *checkpoint.Store
	Last  atomic.Pointer[checkpoint.Manifest]

	// Abort ends Life, and with it every goroutine at once. Stop ends Stopping, which begins a clean stop.
	Life, Stopping context.Context
	Abort, Stop    context.CancelCauseFunc
	Goroutines     sync.WaitGroup

	// Gate is held for writing during a wave. Whatever is no bolt's task, and changes what a checkpoint saves,
	// holds it for reading, so that a cut sees all of the change or none of it.
	Gate sync.RWMutex
	// Active says that something has happened since the last checkpoint.
	Active atomic.Bool
	// CheckpointDue asks for a checkpoint before its interval is over.
	CheckpointDue Signal
	// MayEnd asks the coordinator to look whether the run has reached its end.
	MayEnd Signal
}

// New returns a run of one worker, with the given memory for tuples on their way.
func New(log *slog.Logger, memory int64) *Run {
	r := &Run{
		ID: checkpoint.NewID(), Log: log, Workers: 1, Observe: func(string, string, float64) {},
		CheckpointDue: NewSignal(), MayEnd: NewSignal(),
	}
	r.Budget.limit = memory
	r.Life, r.Abort = context.WithCancelCause(context.Background())
	r.Stopping, r.Stop = context.WithCancelCause(r.Life)
	r.Last.Store(new(checkpoint.Manifest))
	return r
}

// Recover takes over a store, from the checkpoint that was loaded from it.
func (r *Run) Recover(store *checkpoint.Store, loaded *checkpoint.Manifest) error {
	recovered, err := store.Recover(loaded)
	if err == nil {
		r.Store = store
		r.Last.Store(recovered)
	}
	return err
}

// WaitsOut reports whether the run should retry after an error that is not marked as temporary, rather than end.
// On a first start it ends, since the cause is then most likely a mistake in the config.
func (r *Run) WaitsOut(err error) bool {
	return r.MustStayUp && r.Last.Load().Ran && !errors.Is(err, guard.ErrPanic) && !errors.As(err, new(UnusableError))
}

// UnlessFenced returns err, and ends the run if it says that another process has taken the state over.
func (r *Run) UnlessFenced(err error) error {
	if errors.Is(err, checkpoint.ErrFenced) {
		r.Abort(err)
	}
	return err
}

// Write repeats a write to the store until it works or the run is over.
func (r *Run) Write(write func() error) error {
	return outage.Track(r.Log, "saving a checkpoint").Retry(r.Life, func() error { return r.UnlessFenced(write()) })
}

// Save writes a draft of the parts if it has changed, and then tells them.
func (r *Run) Save(draft *checkpoint.Draft, parts ...checkpoint.Part) error {
	if draft.Changed() {
		began := time.Now()
		if err := r.Write(func() error { return r.Store.Save(draft) }); err != nil {
			return err
		}
		manifest := draft.Manifest // A copy, so that the draft's borrowed bytes can go.
		r.Last.Store(&manifest)
		r.Meters.Get(meterCheckpoints).Add(1)
		r.Observe("", SampleCheckpointSeconds, time.Since(began).Seconds())
	}
	for _, part := range parts {
		part.Saved()
	}
	return nil
}

// Draft returns the next checkpoint of the parts. No tuple may move meanwhile.
func (r *Run) Draft(parts ...checkpoint.Part) *checkpoint.Draft {
	draft := r.Store.NewDraft(r.Last.Load())
	for _, part := range parts {
		part.AddTo(draft)
	}
	return draft
}
