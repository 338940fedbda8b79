package topology

import (
	"context"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/tuple"
)

// A Task is what one running copy of a component knows about itself.
type Task struct {
	Host

	// Topology is the topology's name, which is the default consumer group. The service keeps it in the state.
	Topology string
	// Identity is the same in copies of one pipeline, which write to the same places, and
	// differs between strangers. It names leases and markers. With Shared state it lasts as long as the state.
	// Otherwise it follows the sinks, so a reload may change it.
	Identity string
	// TaskIDs has the ids of every component's tasks, in order. They are what a direct emit names.
	// A spout has them, like Subscribers and Outputs, from its first call of Next.
	TaskIDs map[string][]int
	// Subscribers has, for each of the component's streams, the bolts that read it.
	Subscribers map[string][]Subscriber

	Component string
	Index     int // from 0 to Count-1
	Count     int
	Log       *slog.Logger

	// Worker is which of the topology's Workers runs the task, from 0. Without Shared there is one.
	Worker, Workers int
	// Shared says that the state is shared, and the worker may move between processes at any time. One
	// process at a time is given it, so a spout need not, and must not, join a group to divide its source.
	// Dir then stays behind, and Positions may come from any of the workers before a change of their number.
	Shared bool

	// Drain asks a spout to end with ErrDrained after what its source held at start.
	Drain bool
	// DryRun forbids changing anything outside: no group is joined, no offset committed, no table created.
	DryRun bool

	// StateID names the saved state. It lasts across restarts, and changes when the state is lost.
	StateID string
	// Ran says that the topology has run on this state before.
	Ran bool
	// Dir is the component's own folder under the state directory. The component creates it if it needs it.
	Dir string
	// Memory is the task's share of the memory budget in bytes: for a spout, what it may read ahead;
	// for a bolt, what one batch may hold.
	Memory int
	// MaxPending is a spout's cap on tracked tuples, or zero. The engine checks it before each call of Next.
	MaxPending int
	// Positions are a spout's, as of the last checkpoint.
	Positions map[string]Position

	// Inputs are a bolt's subscriptions, and Input is the schema that Declaration.Input returned, if it was called.
	Inputs []Input
	Input  *tuple.Schema
	// TickPeriod is how often the topology says that a bolt gets a tick, or zero.
	TickPeriod time.Duration
	// Outputs are the component's streams, without the fields that nothing uses.
	Outputs map[string]*tuple.Schema

	lacksKey bool // a State was asked for a tuple's key, and no input has the Fields grouping
}

// A Subscriber is a bolt that reads a stream.
type Subscriber struct {
	Component string
	Grouping  Grouping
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
	// Wake asks for one tick as soon as possible. Any goroutine may call it, to have work that was done
	// in the background emitted.
	Wake()
	// Restore loads a bolt's named state as of the last checkpoint, and saves it in every later one; call it
	// in Open. Layout describes what the saved bytes mean: state saved with another layout is refused.
	Restore(name, layout string, state KeyedState) error
	// Keep returns a value that outlives a reload, such as a subscription. If the task that this one replaces
	// kept a value with the same settings, that is returned; otherwise it is closed, and open makes a new one.
	// The engine closes the value when the process stops or the component is gone.
	Keep(settings string, open func() (io.Closer, error)) (io.Closer, error)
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
