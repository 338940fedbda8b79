package engine

import (
	"cmp"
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
	if err := e.plan.Settle(ctx, e.log, offline); err != nil || offline {
		return nil, err
	}
	e.dir, e.store = cmp.Or(e.worker.Dir, e.options.State), checkpoint.New(checkpoint.Discard)
	if e.keepsState() {
		stores, _, err := openStores(ctx, e.options.State)
		if err != nil {
			return nil, option.Under("state", err)
		}
		e.store = stores[e.worker.Index%len(stores)]
	}
	if err := e.load(); err != nil {
		return nil, err
	}
	var findings []Finding
	for _, n := range e.nodes {
		checker, ok := n.Bolt.(topology.Checker)
		if !ok {
			checker, ok = n.Spout.(topology.Checker)
		}
		if ok {
			lines, err := checker.Check(ctx, n.newTask(0, nil))
			findings = append(findings, Finding{Component: n.Name, Lines: lines, Err: err})
		}
	}
	return findings, nil
}
