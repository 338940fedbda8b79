package engine

import (
	"log/slog"
	"time"

	"github.com/downspout-go/downspout/engine/internal/run"
	"github.com/downspout-go/downspout/internal/disk"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

// Options say how a topology is run. Zero values take their defaults.
type Options struct {
	// State is the directory for checkpoints, spools and dead letters. Without one nothing outlasts the
	// run, and dead letters are only logged.
	State string

	Memory          option.Size   `option:"memory" default:"128MiB" doc:"Each worker's memory for rows that are read and not yet delivered. When it is used up, spouts pause."`
	StateMemory     option.Size   `option:"state_memory" default:"2GiB" doc:"Each worker's memory for keyed state. When it is used up, a pipeline with a spool pauses, and any other stops with everything saved."`
	DeadLetterLimit option.Size   `option:"dead_letter_limit" default:"1GiB" doc:"The disk space for dead letters. When it is used up, those that a sink on dead_letters has stored are removed, or else spouts pause."`
	DeadLetterAge   time.Duration `option:"dead_letter_age" doc:"Remove dead letters this long after they were rejected. By default they are kept."`
	BacklogLimit    option.Size   `option:"backlog_limit" default:"8GiB" doc:"The disk space for the batches of each sink that is down. When it is used up, or at 10,000 batches, the sink's spouts pause."`
	Grace           time.Duration `option:"grace" default:"20s" doc:"How long a stop may take. What is undelivered then is saved for the next start."`
	Debug           bool          `option:"debug" doc:"Log every tuple that is emitted."`

	// Identity, if set, replaces the Task.Identity that is made from the topology's sinks.
	Identity string
	// Drain stops the run at the end of what the sources held at start.
	Drain bool
	// DryRun changes nothing outside the process, and ignores State. Batches go to Divert, or nowhere.
	DryRun bool
	// Divert, if set, replaces every sink's courier.
	Divert topology.Courier
	// ReplayOnly opens no spout, so that the run ends once a requested replay of dead letters is delivered.
	ReplayOnly bool
	// HasFallback says that another topology is run if this one fails to start, as in a reload. The start then waits
	// out only what is marked as temporary, even if a spout listens to a source that keeps nothing.
	HasFallback bool
	// OnDeadLetter is told of each dead letter once it is written, in place of the log. Its calls do not overlap.
	OnDeadLetter func(DeadLetter)
	// Observe is given a sample for each batch and each checkpoint, from any goroutine.
	Observe func(component, sample string, value float64)
	// Keeper carries what components keep from one run to the next. Its owner closes it.
	Keeper *Keeper
	// Worker, if set, makes this run one of several workers on a State that processes share.
	Worker *Worker
	// Log is slog.Default() unless set.
	Log *slog.Logger

	fs disk.FS
}

// readAheadShare divides Memory to give what the spouts may hold before they emit it.
const readAheadShare = 8

func (o *Options) newRun(log *slog.Logger) *run.Run {
	r := run.New(log, int64(o.Memory-o.Memory/readAheadShare))
	r.Durable = o.State != "" && !o.DryRun
	if o.Observe != nil {
		r.Observe = o.Observe
	}
	if o.Worker != nil {
		r.Worker, r.Workers = o.Worker.Index, o.Worker.Count
		r.Shared = true
	}
	return r
}
