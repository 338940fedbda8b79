package engine

import (
	"log/slog"
	"time"

	"github.com/downspout-go/downspout/internal/disk"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

// Options say how a topology is run. Zero values take their defaults.
type Options struct {
	// State is the directory for checkpoints, spools and dead letters. Without one nothing outlasts the
	// run, and dead letters are only logged.
	State string

	Memory          option.Size   `option:"memory" default:"128MiB" doc:"The budget for messages that have been read and not yet delivered. Spouts pause when it is used up."`
	StateMemory     option.Size   `option:"state_memory" default:"2GiB" doc:"The limit on joins', windows' and other bolts' state. Reaching it stops the run with everything saved."`
	DeadLetterLimit option.Size   `option:"dead_letter_limit" default:"1GiB" doc:"The disk space for dead letters. Spouts pause when it is used up."`
	Grace           time.Duration `option:"grace" default:"20s" doc:"How long a stop may take. What is undelivered then is saved for the next start."`
	Debug           bool          `option:"debug" doc:"Log every tuple that is emitted."`

	// Identity, if set, replaces the Task.Identity that is made from the topology's name and its sinks.
	Identity string
	// Drain stops the run at the end of what the sources held at start.
	Drain bool
	// DryRun changes nothing outside the process, and ignores State. Batches go to Divert, or nowhere.
	DryRun bool
	// Divert, if set, replaces every sink's courier.
	Divert topology.Courier
	// ReplayOnly opens no spout, so that the run ends once a requested replay of dead letters is delivered.
	ReplayOnly bool
	// OnDeadLetter is told of each dead letter once it is saved, in place of the log.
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

const (
	// queueFrames is the length of a task's queue. A short one keeps frames in cache and checkpoints prompt.
	queueFrames = 8
	// checkpointInterval bounds how much is done again after a crash. Sealing a batch does not wait for it.
	checkpointInterval = time.Second
	// In heavy traffic, open batches are saved this often once this much of them is new, so that little is left to
	// save between sealing and sending. Shared state goes without: each write to a bucket is slow, and is paid for.
	saveAheadInterval, saveAheadBytes = 300 * time.Millisecond, 4 << 20
	// maxUnsavedRows bounds the changes of state that a checkpoint must take in while the stream is paused.
	maxUnsavedRows = 200_000
	// maxSealed bounds the manifest when batches are tiny.
	maxSealed = 256
)
