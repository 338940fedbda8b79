package supervisor

import (
	"context"
	"errors"
	"slices"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/service/internal/pipeline"
)

// A worker is one part of the pipeline, as this process sees it.
type worker struct {
	keeper engine.Keeper

	engine    *engine.Engine     // nil while it is not running here
	pipeline  *pipeline.Pipeline // the config that the engine runs
	running   bool               // the engine has got past its start
	suspended bool

	finished bool // it has come to the end of its input
	fenced   bool // another process took it; wait for the group to say whose it is
}

// reconcile starts and suspends engines to match the assignment and the config. It returns false when there
// is nothing left to wait for.
func (v *supervisor) reconcile(ctx context.Context) bool {
	for index, w := range v.workers {
		switch assigned := slices.Contains(v.assigned, index); {
		case ctx.Err() != nil:
		case w.engine != nil && (!assigned || w.pipeline != v.pipeline):
			w.suspended = true
			w.engine.Suspend()
		case w.engine == nil && assigned && !w.finished && !w.fenced:
			if err := v.start(ctx, index); err != nil {
				v.fail(err)
			}
		}
	}
	v.show()
	unfinished := slices.ContainsFunc(v.assigned, func(index int) bool { return !v.workers[index].finished })
	return len(v.engines()) > 0 || ctx.Err() == nil && (unfinished || len(v.assigned) == 0)
}

// prepare makes a worker's engine, from a topology of its own.
func (v *supervisor) prepare(index int) (*pipeline.Pipeline, *engine.Engine, error) {
	p, err := v.pipeline.Fresh()
	if err != nil {
		return nil, nil, err
	}
	p.Options.Log = v.log
	p.Options.Observe = v.admin.Observe
	p.Options.HasFallback = v.previous != nil
	if p.Options.DryRun {
		p.Options.OnDeadLetter = func(letter engine.DeadLetter) { pipeline.PrintRejection(v.progress, letter) }
	} else {
		p.Options.Keeper = &v.workers[index].keeper
	}
	if p.IsShared() {
		p.Options.Log = v.log.With("worker", index)
		if err := p.AsWorker(index, v.local, v.exchanges); err != nil {
			return nil, nil, err
		}
	}
	e, err := engine.New(p.Topology, p.Options)
	return p, e, p.Locate(err)
}

func (v *supervisor) start(ctx context.Context, index int) error {
	p, e, err := v.prepare(index)
	if err != nil {
		return err
	}
	w := v.workers[index]
	w.engine = e
	w.pipeline = v.pipeline
	w.running, w.suspended = false, false
	ended := make(chan error, 1)
	go func() { ended <- e.Run(ctx) }()
	go func() {
		select {
		case <-e.Running():
			v.events <- func() {
				w.running = true
				if w.pipeline == v.pipeline {
					v.previous = nil
					v.confirmIdentity(ctx)
				}
				p.Options.Log.Info("running", "name", p.Name, "state", p.State)
			}
		case err := <-ended:
			ended <- err
		}
		err := <-ended
		v.events <- func() { v.retire(index, p.Locate(err)) }
	}()
	return nil
}

// retire takes the result of a worker's run.
func (v *supervisor) retire(index int, err error) {
	w := v.workers[index]
	v.progress.clear()
	v.delivered += total(w.engine, "rows_delivered_total")
	v.deadLetters += total(w.engine, "dead_letters_total")
	w.engine = nil
	switch {
	case errors.Is(err, engine.ErrFenced):
		v.log.Info("another copy has taken over a worker", "worker", index)
		w.fenced = true
	case err == nil:
		w.finished = !w.suspended
	case w.pipeline != v.pipeline && !w.running: // It ran a config that has been given up.
	case v.previous != nil && !w.running:
		v.refuse(err)
		v.pipeline, v.previous = v.previous, nil
	default:
		v.fail(err)
	}
}
