package topology

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/tuple"
)

// A Task is what one running copy of a component knows about itself.
type Task struct {
	Host

	Topology  string
	Component string
	Index     int // from 0 to Count-1
	Count     int
	Log       *slog.Logger

	// Drain asks a spout to end with ErrDrained after what its source held at start.
	Drain bool
	// DryRun forbids changing anything outside: no group is joined, no offset committed, no table created.
	DryRun bool

	// StateID names the saved state. It lasts across restarts, and changes when the state is lost.
	StateID string
	// Dir is the component's own folder under the state directory. The component creates it if it needs it.
	Dir string
	// Memory is the task's share of the memory budget in bytes: for a spout, what it may read ahead;
	// for a bolt, what one batch may hold.
	Memory int
	// Positions are a spout's, as of the last checkpoint.
	Positions map[string]Position

	// Inputs are a bolt's subscriptions, and Input is the schema that Declaration.Input returned, if it was called.
	Inputs []Input
	Input  *tuple.Schema
	// Outputs are a bolt's streams, without the fields that nothing uses.
	Outputs map[string]*tuple.Schema
}

// Host is what the engine does for a task.
type Host interface {
	Partitions

	// TickEvery starts a [Ticker]'s period afresh. Zero stops the ticks.
	TickEvery(period time.Duration)
	// Outbox gives the task an outbox; call it once, in Open. The component's tasks share one queue of
	// sealed batches, and each adds a courier. At most window batches are sent, counted from the oldest
	// whose delivery is not yet saved, and so at most that many are sent again after a crash. Zero is no limit.
	Outbox(courier Courier, window int) Outbox
	// Meter returns the component's named counter or gauge. Names are snake_case with a unit, and
	// counters end in _total. Add to it by the frame, not by the row.
	Meter(name string) *atomic.Int64
}

// Meters of a spout with an end, in any one unit. They move the progress bar.
const (
	ProgressDone = "progress_done"
	ProgressGoal = "progress_goal"
)

// A Checker is a Spout or Bolt that can say whether it would work. Check changes nothing and does not
// retry. It returns lines for the user: where a spout would start and its backlog, or a sink's guarantee.
// Its task has no Host.
type Checker interface {
	Check(ctx context.Context, task *Task) ([]string, error)
}
