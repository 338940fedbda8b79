package engine

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/internal/disk"
	"github.com/downspout-go/downspout/internal/plan"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// An Engine is one run of a topology.
type Engine struct {
	plan     *plan.Plan
	options  Options
	log      *slog.Logger
	worker   Worker
	exchange *exchange // nil unless tuples cross workers
	nodes    []*node   // in the plan's order

	store    *checkpoint.Store
	keeper   *Keeper
	dir      string
	manifest atomic.Pointer[checkpoint.Manifest] // the last checkpoint
	runID    string                              // makes tokens unique, whatever happens to the state

	// life ends every task at once. stopping begins a clean stop, and reading ends the spouts.
	life, stopping, reading context.Context
	abort, stop             context.CancelCauseFunc
	stopReading             context.CancelFunc
	goroutines              sync.WaitGroup
	running                 chan struct{}

	// gate is held for reading by whatever feeds the graph, and for writing during a cut.
	gate          sync.RWMutex
	active        atomic.Bool // something has happened since the last checkpoint
	checkpointDue signal      // a checkpoint should not wait for its interval
	mayEnd        signal      // the run may have reached its end
	ticksOff      atomic.Bool // only deliveries keep the run from ending, and ticks would add more

	// ledger guards the outboxes, the dead letters and the cuts, which change together.
	ledger  sync.Mutex
	letters letterbox
	cuts    []cut

	budget    budget
	eventTime eventTime
	meters    meters
}

var (
	errKilled    = errors.New("killed")
	errSuspended = errors.New("suspended")
	errGraceOver = errors.New("the grace period is over")
	errDone      = errors.New("done")
)

// Run runs a topology until its spouts end or ctx does.
func Run(ctx context.Context, t *topology.Topology, options Options) error {
	engine, err := New(t, options)
	if err != nil {
		return err
	}
	return engine.Run(ctx)
}

// New checks a topology and prepares one run of it.
func New(t *topology.Topology, options Options) (*Engine, error) {
	if err := option.Complete(&options); err != nil {
		return nil, err
	}
	if options.Memory < option.MiB {
		return nil, option.Errorf("memory", "must be at least 1MiB")
	}
	worker := *cmp.Or(options.Worker, &Worker{Count: 1})
	exchange := worker.addExchange(t)
	planned, err := plan.NewFor(t, worker.Count)
	if err != nil {
		return nil, err
	}
	options.fs = cmp.Or(options.fs, disk.OS)
	if options.Observe == nil {
		options.Observe = func(string, string, float64) {}
	}
	e := &Engine{
		plan: planned, worker: worker, exchange: exchange, options: options, log: cmp.Or(options.Log, slog.Default()), runID: checkpoint.NewID(),
		keeper: cmp.Or(options.Keeper, new(Keeper)), running: make(chan struct{}), checkpointDue: newSignal(), mayEnd: newSignal(),
	}
	e.log = e.keeper.board.Logger(e.log, "")
	e.life, e.abort = context.WithCancelCause(context.Background())
	e.stopping, e.stop = context.WithCancelCause(e.life)
	e.reading, e.stopReading = context.WithCancel(e.life)
	e.letters.reports, e.eventTime.partitions = map[string]*letterReport{}, map[tuple.Source]*partition{}
	e.budget.limit = int64(options.Memory - options.Memory/readAheadShare)
	for _, node := range planned.Nodes {
		e.nodes = append(e.nodes, newNode(e, node))
	}
	exchange.attach(e)
	return e, nil
}

// Run runs the topology until its spouts end or ctx does. Then it delivers what it holds, within the
// grace period; whatever is left is saved for the next run, and is no error.
func (e *Engine) Run(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { e.stop(errDone) })()
	defer e.closeState()
	e.goroutines.Go(e.enforceGrace)
	err := e.start()
	if err == nil {
		err = e.coordinate()
	} else if e.stopping.Err() != nil {
		err = nil // The stop interrupted the start.
	}
	e.abort(cmp.Or(err, errDone))
	e.goroutines.Wait()
	return cmp.Or(failure(context.Cause(e.life)), failure(context.Cause(e.stopping)), e.closeTasks())
}

// failure returns cause, unless it is one of the ordinary ways for a run to end.
func failure(cause error) error {
	for _, ordinary := range []error{errDone, errKilled, errSuspended, errGraceOver} {
		if errors.Is(cause, ordinary) {
			return nil
		}
	}
	return cause
}

func (e *Engine) enforceGrace() {
	<-e.stopping.Done()
	select {
	case <-time.After(e.options.Grace):
		e.log.Warn("stopping before everything is delivered; the next start goes on from the last checkpoint",
			"grace", e.options.Grace, "undelivered_rows", e.total(meterUndelivered))
		e.abort(errGraceOver)
	case <-e.life.Done():
	}
}

// Running is closed once every task is open and the spouts are being read.
func (e *Engine) Running() <-chan struct{} { return e.running }

// Suspend ends the run at a checkpoint, without waiting for delivery or stopping what components keep,
// so that another run can go on from it at once.
func (e *Engine) Suspend() { e.stop(errSuspended) }

// Kill ends the run without a checkpoint, as a crash would.
func (e *Engine) Kill() { e.abort(errKilled) }

// Visit runs visit with each of a bolt's executors, on its own goroutine and between two frames, and returns
// once they are all queued. The engine must be running.
func (e *Engine) Visit(component string, visit func(topology.Executor)) {
	for _, t := range e.node(component).bolts {
		select {
		case t.node.queues[t.index] <- envelope{visit: visit}:
		case <-e.life.Done():
		}
	}
}

// Plan returns the topology as it is run. Its bolts are settled once Running is closed.
func (e *Engine) Plan() *plan.Plan { return e.plan }

func (e *Engine) suspended() bool { return errors.Is(context.Cause(e.stopping), errSuspended) }
