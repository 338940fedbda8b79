// Package supervisor runs the workers that a process owns, and replaces them as the config or the group changes.
package supervisor

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"time"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/service/internal/admin"
	"github.com/downspout-go/downspout/service/internal/pipeline"
)

// A supervisor runs the workers that this process owns, and replaces them as the config changes. Without
// shared state it owns the only one. Only its own goroutine uses its fields; others post events to it.
type supervisor struct {
	progress *progress
	log      *slog.Logger
	admin    *admin.Server
	lock     engine.Keeper // holds the local directory
	events   chan func()
	// assignments holds the group's latest word on which workers are this process's.
	assignments chan []int

	pipeline *pipeline.Pipeline
	// previous is the config to go back to if the current one fails before it is running.
	previous *pipeline.Pipeline
	vetting  bool              // a new config is being checked
	kept     pipeline.Identity // as the state has it

	workers   []*worker
	assigned  []int  // the workers that this process owns
	joined    bool   // it has been told which those are
	local     string // its folder under the directory local
	exchanges bool   // tuples pass between workers

	stop    context.CancelFunc
	failure error
	// What the runs that have ended did.
	delivered, deadLetters int64
}

// Serve runs a pipeline until its sources end or ctx does.
func Serve(ctx context.Context, p *pipeline.Pipeline, stderr io.Writer) (err error) {
	v := &supervisor{
		pipeline:    p,
		progress:    newProgress(stderr, !p.Options.DryRun),
		events:      make(chan func()),
		assignments: make(chan []int, 1),
	}
	v.log = p.Log.Open(v.progress)
	v.admin = admin.New(p.HTTP, v.log)
	ctx, v.stop = context.WithCancel(ctx)
	defer v.stop()
	// Mistakes in the config come before any directory is made, and a locked state before a busy port.
	if err := p.Validate(ctx); err != nil {
		return err
	}
	v.workers = []*worker{new(worker)}
	defer func() {
		for _, w := range v.workers {
			err = errors.Join(err, w.keeper.Close())
		}
		err = errors.Join(err, v.lock.Close())
	}()
	if p.IsShared() {
		for len(v.workers) < p.Workers {
			v.workers = append(v.workers, new(worker))
		}
	} else {
		v.joined, v.assigned = true, []int{0}
	}
	if !p.IsShared() && !p.Options.DryRun {
		if err := v.workers[0].keeper.Lock(p.State); err != nil {
			return p.Locate(err)
		}
		if err := v.identify(ctx); err != nil {
			return err
		}
	}
	if p.Options.DryRun {
		_ = p.Recall(ctx) // Without the state, it only starts somewhere else.
	}
	v.show()
	if !p.Options.DryRun && !p.Options.ReplayOnly {
		if err := v.admin.Listen(); err != nil {
			return p.Config.Locate("http", err)
		}
		defer v.admin.Close()
	}
	began, reloads := time.Now(), watch(ctx, p) // From here on a SIGHUP waits its turn.
	if p.IsShared() {
		leave, err := v.join(ctx)
		if ctx.Err() != nil && err != nil {
			return nil
		}
		if err != nil {
			return err
		}
		defer leave()
	}
	v.supervise(ctx, reloads)
	if v.failure == nil {
		v.log.Info("stopped", "rows_delivered", v.delivered, "dead_letters", v.deadLetters, "took", time.Since(began).Round(time.Millisecond))
	}
	return v.failure
}

func (v *supervisor) supervise(ctx context.Context, reloads <-chan bool) {
	updates, stopping := v.progress.updates(), ctx.Done()
	for v.reconcile(ctx) {
		offered := reloads
		if v.vetting {
			offered = nil
		}
		select {
		case event := <-v.events:
			event()
		case indexes := <-v.assignments:
			v.assign(indexes)
		case forced := <-offered:
			v.reload(ctx, forced)
		case <-updates:
			v.progress.draw(v.engines())
		case <-stopping:
			stopping = nil
		}
	}
}

func (v *supervisor) post(ctx context.Context, event func()) {
	select {
	case v.events <- event:
	case <-ctx.Done():
	}
}

// fail stops every worker, and makes err the result.
func (v *supervisor) fail(err error) {
	v.failure = cmp.Or(v.failure, err)
	v.stop()
}

func (v *supervisor) engines() map[int]*engine.Engine {
	engines := map[int]*engine.Engine{}
	for index, w := range v.workers {
		if w.engine != nil {
			engines[index] = w.engine
		}
	}
	return engines
}

func (v *supervisor) show() {
	p := v.pipeline
	shown := admin.Pipeline{Name: p.Name, State: p.State, Components: p.Components, Engines: v.engines()}
	if p.IsShared() {
		shown.Workers, shown.StandingBy = p.Workers, v.joined && len(v.assigned) == 0
		for _, w := range v.workers {
			shown.Keepers = append(shown.Keepers, &w.keeper)
		}
	}
	v.admin.Show(shown)
}
