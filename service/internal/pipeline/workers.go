package pipeline

import (
	"context"
	"log/slog"
	"path/filepath"
	"strconv"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/internal/plan"
)

// IsShared reports whether copies of the process share the state. A dry run has none.
func (p *Pipeline) IsShared() bool { return p.hasSharedState() && !p.Options.DryRun }

func (p *Pipeline) hasSharedState() bool { return p.Workers > 1 || checkpoint.IsURL(p.State) }

// crosses reports whether any of the pipeline's groupings cross workers.
func (p *Pipeline) crosses(ctx context.Context) (bool, error) {
	trial, err := p.Fresh()
	if err != nil {
		return false, err
	}
	planned, err := plan.NewFor(trial.Topology, p.Workers)
	if err == nil {
		err = planned.Settle(ctx, slog.New(slog.DiscardHandler), true)
	}
	return err == nil && planned.Crosses(), p.Locate(err)
}

// NeedsExchange reports whether tuples cross workers, or once did and may still be on their way.
func (p *Pipeline) NeedsExchange(ctx context.Context) (bool, error) {
	if crosses, err := p.crosses(ctx); crosses || err != nil {
		return crosses, err
	}
	exchanged, err := engine.HasExchanged(ctx, p.State)
	return exchanged, p.inState(err)
}

// AsWorker makes the pipeline one of its workers, with its own things under the directory local.
func (p *Pipeline) AsWorker(index int, local string, exchanges bool) (err error) {
	p.Options.Worker = &engine.Worker{Index: index, Count: p.Workers, Dir: filepath.Join(local, "worker-"+strconv.Itoa(index))}
	if exchanges {
		p.Options.Worker.Inbound, p.Options.Worker.Outbound, err = p.exchange()
	}
	return err
}
