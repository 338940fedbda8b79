package engine

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/downspout-go/downspout/engine/internal/deadletter"
	"github.com/downspout-go/downspout/engine/internal/eventtime"
	"github.com/downspout-go/downspout/engine/internal/exchange"
	"github.com/downspout-go/downspout/engine/internal/graph"
	"github.com/downspout-go/downspout/engine/internal/outbox"
	"github.com/downspout-go/downspout/engine/internal/run"
	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/internal/disk"
	"github.com/downspout-go/downspout/internal/health"
	"github.com/downspout-go/downspout/internal/plan"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

// An Engine is one run of a topology.
type Engine struct {
	options    Options
	plan       *plan.Plan
	keeper     *Keeper
	anchor     *checkpoint.Anchor // nil unless the state is a local directory
	run        *run.Run
	components []*run.Component
	running    chan struct{}
	advances   chan advance

	graph *graph.Graph
	parts graph.Parts
	// saving has everything that a checkpoint takes in, in the order in which it does.
	saving []checkpoint.Part

	stateTrouble *health.Reporter // set while state_memory is used up
}

// The ordinary ways for a run to end.
var (
	errDone      = errors.New("done")
	errKilled    = errors.New("killed")
	errSuspended = errors.New("suspended")
	errGraceOver = errors.New("the grace period is over")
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
	options.fs = cmp.Or(options.fs, disk.OS)
	e := &Engine{options: options, keeper: cmp.Or(options.Keeper, new(Keeper)), running: make(chan struct{}), advances: make(chan advance)}
	e.run = options.newRun(e.keeper.board.Logger(cmp.Or(options.Log, slog.Default()), ""))
	if worker := options.Worker; worker != nil && worker.Inbound != nil {
		e.parts.Exchange = exchange.Add(t, e.run, worker.Inbound, worker.Outbound)
	}
	var err error
	if e.plan, err = plan.NewFor(t, e.run.Workers); err != nil {
		return nil, err
	}
	e.run.MustStayUp = e.run.Durable && !options.Drain && !options.ReplayOnly && slices.ContainsFunc(e.plan.Nodes, listens)
	e.addComponents()
	e.addParts()
	return e, nil
}

func listens(node *plan.Node) bool {
	_, listens := node.Spout.(topology.Listener)
	return listens
}

func (e *Engine) addComponents() {
	for _, node := range e.plan.Nodes {
		log := e.keeper.board.Logger(e.run.Log.With("component", node.Name), node.Name)
		at := len(e.components)
		if e.parts.Exchange != nil && node.Name == exchange.Name {
			at = slices.Index(e.components, e.component(exchange.InboundName)) + 1 // It feeds the other bolts.
		}
		e.components = slices.Insert(e.components, at, &run.Component{Node: node, Log: log})
	}
}

// component returns the named component, or nil.
func (e *Engine) component(name string) *run.Component {
	i := slices.IndexFunc(e.components, func(c *run.Component) bool { return c.Name == name })
	if i < 0 {
		return nil
	}
	return e.components[i]
}

func (e *Engine) addParts() {
	o, parts := &e.options, &e.parts
	parts.Outboxes = outbox.NewSet(e.run, int64(o.BacklogLimit))
	parts.Letters = deadletter.NewBox(e.run, e.components, deadletter.Limits{Size: o.DeadLetterLimit, Age: o.DeadLetterAge}, o.OnDeadLetter)
	parts.Clocks = eventtime.New(e.run, e.components)
	parts.Clocks.Frozen = o.ReplayOnly
	parts.Clocks.Draining = o.Drain
	if parts.Exchange != nil {
		parts.Clocks.Remote = parts.Exchange.ClocksFor
		e.saving = append(e.saving, parts.Exchange)
	}
	e.graph = graph.New(e.run, e.plan, e.components, *parts, graph.Settings{
		Identity: e.identity(), Dir: e.dir(), ReadAhead: int(o.Memory) / readAheadShare, Batches: int(o.Memory) / run.BatchShare,
		Drain: o.Drain, DryRun: o.DryRun, ReplayOnly: o.ReplayOnly, Debug: o.Debug, Divert: o.Divert, Keep: e.keeper.keep,
	})
	e.saving = append(e.saving, parts.Outboxes, e.graph, parts.Clocks, parts.Letters)
}

// dir returns the folder for what stays on this machine. A temporary one is made only if something needs it.
func (e *Engine) dir() string {
	switch {
	case !e.run.Durable:
		return filepath.Join(os.TempDir(), "downspout-"+e.run.ID)
	case e.options.Worker != nil:
		return cmp.Or(e.options.Worker.Dir, e.options.State)
	default:
		return e.options.State
	}
}

// Run runs the topology until its spouts end or ctx does. Then it delivers what it holds, within the grace period,
// to the sinks that work. Whatever is left is saved for the next run, and is no error.
func (e *Engine) Run(ctx context.Context) error {
	r := e.run
	defer context.AfterFunc(ctx, func() { r.Stop(errDone) })()
	defer e.closeState()
	r.Goroutines.Go(e.enforceGrace)
	err := e.start()
	if err == nil {
		err = e.coordinate()
	} else if r.Stopping.Err() != nil {
		err = nil // The stop interrupted the start.
	}
	r.Abort(cmp.Or(err, errDone))
	r.Goroutines.Wait()
	e.parts.Letters.Close()
	e.stateTrouble.Clear()
	return cmp.Or(failure(context.Cause(r.Life)), failure(context.Cause(r.Stopping)), e.graph.Close())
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
	<-e.run.Stopping.Done()
	select {
	case <-time.After(e.options.Grace):
		e.warnUndelivered("grace", e.options.Grace)
		e.run.Abort(errGraceOver)
	case <-e.run.Life.Done():
	}
}

func (e *Engine) warnUndelivered(facts ...any) {
	e.run.Log.Warn("stopping before everything is delivered; the next start goes on from the last checkpoint",
		append(facts, "undelivered_rows", e.parts.Outboxes.UndeliveredRows())...)
}

// Running is closed once every task is open and the spouts are being read.
func (e *Engine) Running() <-chan struct{} { return e.running }

// Suspend ends the run at a checkpoint, without waiting for delivery or stopping what components keep,
// so that another run can go on from it at once.
func (e *Engine) Suspend() { e.run.Stop(errSuspended) }

// Kill ends the run without a checkpoint, as a crash would.
func (e *Engine) Kill() { e.run.Abort(errKilled) }

func (e *Engine) suspended() bool { return errors.Is(context.Cause(e.run.Stopping), errSuspended) }
