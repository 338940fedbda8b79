package standin

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A Recorder is a sink that keeps its input in memory.
type Recorder struct {
	// For, if set, is the sink that it stands in for. That one chooses the fields and checks them, and is never opened.
	For topology.Bolt
	// Online lets For ask its server which fields it needs.
	Online bool
	// Demand is the fields to keep, if there is no For.
	Demand topology.Demand
	// Rows has the input once the run is over.
	Rows *tuple.Frame

	limit int    // in rows, or zero
	full  func() // called at the limit
}

// Needs implements topology.Needer.
func (r *Recorder) Needs(ctx context.Context, inquiry topology.Inquiry) (_ topology.Demand, err error) {
	if needer, ok := r.For.(topology.Needer); ok {
		inquiry.Offline = !r.Online
		r.Demand, err = needer.Needs(ctx, inquiry)
	} else if r.For != nil {
		r.Demand = topology.Demand{Rest: true, Facts: true}
	}
	return r.Demand, err
}

// Declare implements topology.Bolt.
func (r *Recorder) Declare(d *topology.Declaration) error {
	if r.For != nil {
		if err := r.For.Declare(d); err != nil {
			return err
		}
	}
	d.Single = true
	input, err := d.Input()
	if err != nil {
		return err
	}
	kept := slices.DeleteFunc(slices.Clone(input.Fields()), func(field tuple.Field) bool { return !r.Demand.Wants(field) })
	if len(kept) == 0 { // A sink that reads a spout gets its messages.
		kept = input.Fields()
	}
	r.Rows = tuple.MustSchema(kept...).NewFrame()
	return nil
}

// Open implements topology.Bolt.
func (r *Recorder) Open(context.Context, *topology.Task) (topology.Executor, error) { return r, nil }

// Execute implements topology.Executor.
func (r *Recorder) Execute(_ context.Context, in *tuple.Frame, _ topology.Output) error {
	const sampleBytes = 64 << 20
	if r.limit == 0 {
		Copy(r.Rows, in, 0, in.Len())
	} else if room := r.limit - r.Rows.Len(); room > 0 && r.Rows.Size(0, r.Rows.Len()) < sampleBytes {
		Copy(r.Rows, in, 0, min(room, in.Len()))
	} else {
		r.full()
	}
	return nil
}

// Copy appends rows of src to dst, which has some of its fields.
func Copy(dst, src *tuple.Frame, from, to int) {
	for i, field := range dst.Schema().Fields() {
		dst.Column(i).AppendRange(src.Named(field.Name), from, to)
	}
	for range to - from {
		dst.EndRow(tuple.NoParent)
	}
}

// Run runs a topology to its end as a dry run, and returns its dead letters.
func Run(ctx context.Context, t *topology.Topology, log *slog.Logger) ([]engine.DeadLetter, error) {
	return run(ctx, t, log, func(*engine.Engine) {})
}

func run(ctx context.Context, t *topology.Topology, log *slog.Logger, before func(*engine.Engine)) (letters []engine.DeadLetter, err error) {
	const mostLetters = 100_000
	e, err := engine.New(t, engine.Options{DryRun: true, Log: log, OnDeadLetter: func(letter engine.DeadLetter) {
		if len(letters) < mostLetters {
			letters = append(letters, letter)
		}
	}})
	if err != nil {
		return nil, err
	}
	before(e)
	err = e.Run(ctx)
	if err == nil {
		err = context.Cause(ctx)
	}
	return letters, err
}

// Sample is Run for a topology that has r in it and may be endless. It stops after wait, or once r has enough rows.
// Rows stays nil if the topology did not start in that time.
func (r *Recorder) Sample(ctx context.Context, t *topology.Topology, log *slog.Logger, rows int, wait time.Duration) ([]engine.DeadLetter, error) {
	sampling, stop := context.WithTimeout(ctx, wait)
	defer stop()
	r.limit, r.full = rows, stop
	letters, err := Run(sampling, t, log)
	if sampling.Err() != nil && errors.Is(err, sampling.Err()) {
		err = ctx.Err()
	}
	return letters, err
}
