package service

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"time"

	"github.com/downspout-go/downspout/drpc"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/admin"
)

// A supervisor runs a pipeline, and replaces it as its config changes.
type supervisor struct {
	service  *Service
	progress *progress
	log      *slog.Logger
	keeper   engine.Keeper
	admin    *admin.Server

	pipeline *pipeline
	engine   *engine.Engine
	ended    chan error
	// previous is the config to go back to if the current one fails before it is running.
	previous *configSource
	// What the engines before the current one did.
	delivered, deadLetters int64
}

func (s *Service) serve(ctx context.Context, p *pipeline, stderr io.Writer) (err error) {
	v := &supervisor{service: s, progress: newProgress(stderr, !p.options.DryRun)}
	v.log = p.Log.open(v.progress)
	if p.options.DryRun {
		p.options.OnDeadLetter = func(letter engine.DeadLetter) { printRejection(v.progress, letter) }
	}
	v.admin = admin.New(p.HTTP, v.log)
	// Mistakes in the config come before the state directory is made, and a locked state before a busy port.
	if _, err := engine.New(p.topology, p.options); err != nil {
		return p.locate(err)
	}
	if !p.options.DryRun {
		if err := v.keeper.Lock(p.State); err != nil {
			return p.locate(err)
		}
		defer func() { err = errors.Join(err, v.keeper.Close()) }()
	}
	if !p.options.DryRun && !p.options.ReplayOnly {
		if err := v.admin.Listen(); err != nil {
			return p.config.Locate("http", err)
		}
		defer v.admin.Close()
	}
	began := time.Now()
	if err := v.start(ctx, p); err != nil {
		return err
	}
	if err := v.supervise(ctx); err != nil {
		return err
	}
	v.log.Info("stopped", "rows_delivered", v.delivered, "dead_letters", v.deadLetters, "took", time.Since(began).Round(time.Millisecond))
	return nil
}

func (v *supervisor) start(ctx context.Context, p *pipeline) error {
	options := p.options
	if options.Log, options.Observe = v.log, v.admin.Observe; !options.DryRun {
		options.Keeper = &v.keeper
	}
	e, err := engine.New(p.topology, options)
	if err != nil {
		return p.locate(err)
	}
	functions, err := drpc.ServerFor(e.Plan())
	if err != nil {
		return p.locate(err)
	}
	ended := make(chan error, 1)
	v.pipeline, v.engine, v.ended = p, e, ended
	v.admin.Show(admin.Pipeline{Name: p.Name, State: p.State, Components: p.components, Engine: e, DRPC: functions})
	go func() { ended <- e.Run(ctx) }()
	return nil
}

func (v *supervisor) supervise(ctx context.Context) error {
	watching, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	reloads, updates := v.pipeline.watch(watching), v.progress.updates()
	var announced *engine.Engine
	for {
		var running <-chan struct{}
		if announced != v.engine {
			running = v.engine.Running()
		}
		select {
		case <-running:
			announced, v.previous = v.engine, nil
			v.log.Info("running", "name", v.pipeline.Name, "state", v.pipeline.State)
		case <-updates:
			v.progress.draw(v.engine)
		case forced := <-reloads:
			if err := v.reload(ctx, forced); err != nil {
				return err
			}
		case err := <-v.ended:
			if err = v.retire(err); err == nil || v.previous == nil || ctx.Err() != nil {
				return err
			}
			if err := v.rollBack(ctx, err); err != nil {
				return err
			}
		}
	}
}

// retire takes the result of the engine that has ended.
func (v *supervisor) retire(result error) error {
	v.progress.clear()
	v.delivered += total(v.engine, "rows_delivered_total")
	v.deadLetters += total(v.engine, "dead_letters_total")
	return v.pipeline.locate(result)
}
