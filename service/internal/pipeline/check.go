package pipeline

import (
	"cmp"
	"context"
	"log/slog"
	"path/filepath"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
)

// Check checks a config on a topology of its own. Errors have their place in the config.
func (p *Pipeline) Check(ctx context.Context, offline bool) ([]engine.Finding, error) {
	p, err := p.Fresh()
	if err != nil {
		return nil, err
	}
	p.Options.Log = slog.New(slog.DiscardHandler) // What matters is in the findings.
	if p.IsShared() {
		if err := p.checkAsWorker(ctx, offline); err != nil {
			return nil, err
		}
	}
	e, err := p.validEngine(ctx)
	if err != nil {
		return nil, err
	}
	findings, err := e.Check(ctx, offline)
	for i, finding := range findings {
		if finding.Err != nil {
			findings[i].Err = p.Locate(&topology.Error{Component: finding.Component, Err: finding.Err})
		}
	}
	return findings, p.Locate(err)
}

// Validate finds the mistakes that should end a start before it makes any directory.
func (p *Pipeline) Validate(ctx context.Context) error {
	p, err := p.Fresh()
	if err == nil {
		_, err = p.validEngine(ctx)
	}
	return err
}

func (p *Pipeline) validEngine(ctx context.Context) (*engine.Engine, error) {
	e, err := engine.New(p.Topology, p.Options)
	if err != nil {
		return nil, p.Locate(err)
	}
	if unread := p.checkRead(); unread != nil {
		_, err := e.Check(ctx, true) // The cause may be an input that misspells its stream.
		return nil, cmp.Or(p.Locate(err), unread)
	}
	return e, nil
}

// checkAsWorker makes p the first of its workers, which runs a task of every spout.
func (p *Pipeline) checkAsWorker(ctx context.Context, offline bool) error {
	if _, err := p.Group(); err != nil {
		return err
	}
	if k, _ := p.kafka(); k != nil && !offline {
		if err := k.Check(ctx, p.Name); err != nil {
			return p.LocateInKafka(err)
		}
	}
	exchanges, err := p.crosses(ctx)
	if err == nil && !offline {
		exchanges, err = p.NeedsExchange(ctx)
	}
	if err != nil {
		return err
	}
	return p.AsWorker(0, filepath.Join(p.Local, "0"), exchanges)
}
