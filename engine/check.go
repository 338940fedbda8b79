package engine

import (
	"context"

	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

// A Finding is what one component says about whether it would work.
type Finding struct {
	Component string
	Lines     []string
	Err       error
}

// Check settles the topology without running it or changing anything. Unless offline, it also asks the
// components to check their servers. It takes the place of Run, and works while another engine has the state.
func (e *Engine) Check(ctx context.Context, offline bool) ([]Finding, error) {
	if err := e.plan.Settle(ctx, e.run.Log, offline); err != nil || offline {
		return nil, err
	}
	store := checkpoint.NewVolatile(e.dir())
	if e.run.Durable {
		stores, _, err := openStores(ctx, e.options.State)
		if err != nil {
			return nil, option.Under("state", err)
		}
		store = stores[e.run.Worker%len(stores)]
	}
	manifest, err := e.load(store)
	if err != nil {
		return nil, err
	}
	e.run.Last.Store(manifest)
	var findings []Finding
	for _, c := range e.components {
		checker, checks := c.Bolt.(topology.Checker)
		if !checks {
			checker, checks = c.Spout.(topology.Checker)
		}
		if checks {
			lines, err := e.graph.Check(ctx, c.Name, checker)
			findings = append(findings, Finding{Component: c.Name, Lines: lines, Err: err})
		}
	}
	return findings, nil
}
