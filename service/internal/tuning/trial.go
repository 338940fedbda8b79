// Package tuning measures batch limits on a scratch table, for `downspout tune`.
package tuning

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/sinks/clickhouse"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A Bench is what all trials share.
type Bench struct {
	Name    string // of the sink
	Scratch *clickhouse.Scratch
	Rows    *tuple.Frame
	Tasks   int
	Memory  option.Size
	// Each is how long a trial lasts, unless it takes longer to make enough inserts.
	Each time.Duration
	Log  *slog.Logger
}

// A Result is what one trial measured, from its first insert to its last.
type Result struct {
	batching.Limits
	RowsPerSecond, PartsPerSecond, RowsPerBatch float64
	// Insert is the mean time of an insert, and Delay the longest from a row's arrival to its being stored.
	Insert, Delay time.Duration
	// Merges is how many times the server wrote each row again, on average, before the trial ended.
	Merges float64
	// Memory is the most that rows on their way took.
	Memory option.Size
	// Capped says that batches were sealed by bytes, before they reached their size.
	Capped bool
}

// statementTimeout bounds making and dropping the table, which an interrupt does not cut short.
const statementTimeout = 30 * time.Second

// Try replays the rows into an empty scratch table, at a rate per second or, if that is zero, flat out.
func (b *Bench) Try(ctx context.Context, limits batching.Limits, rate int) (result Result, err error) {
	err = b.onScratch(ctx, b.Scratch.Create, func() error {
		w, err := b.run(ctx, limits, rate)
		if err != nil {
			return err
		}
		counts, err := b.Scratch.Parts(ctx)
		if err != nil && ctx.Err() == nil {
			b.Log.Warn("cannot read system.parts, so each insert is counted as one part, and no merge is", "error", err)
		}
		result = w.result(limits, int(counts.Parts))
		result.Merges = float64(counts.Merged) / float64(max(counts.Inserted, 1))
		return ctx.Err()
	})
	return result, err
}

// onScratch makes the scratch table with create, and drops it after use.
func (b *Bench) onScratch(ctx context.Context, create func(context.Context) error, use func() error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	regardless := func(statement func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), statementTimeout)
		defer cancel()
		return statement(ctx)
	}
	if err := regardless(create); err != nil {
		_ = regardless(b.Scratch.Drop) // In case only the reply was lost.
		return err
	}
	return errors.Join(use(), regardless(b.Scratch.Drop))
}

// pipeline returns a topology that takes the rows of a spout into the scratch table.
func (b *Bench) pipeline(spout *loop, limits batching.Limits) *topology.Topology {
	sink := b.Scratch.Sink
	sink.Batch.Size, sink.Batch.Interval = limits.Size, limits.Interval
	t := topology.New("tune")
	t.Spout(b.Name+"-sample", spout)
	t.Bolt(b.Name, &sink).From(b.Name + "-sample").Parallelism(b.Tasks)
	return t
}

// run goes on until the trial has lasted long enough, and then abandons what is undelivered.
func (b *Bench) run(ctx context.Context, limits batching.Limits, rate int) (*watch, error) {
	state, err := os.MkdirTemp("", "downspout-tune-") // Saving each batch is part of its cost.
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(state)
	t := b.pipeline(&loop{rows: b.Rows, rate: rate}, limits)
	w := &watch{each: b.Each, enough: make(chan struct{})}
	e, err := engine.New(t, engine.Options{State: state, Memory: b.Memory, Log: b.Log, Observe: w.observe, OnDeadLetter: w.reject})
	if err != nil {
		return nil, err
	}
	w.began = time.Now()
	ended := make(chan error, 1)
	go func() { ended <- e.Run(context.WithoutCancel(ctx)) }()
	patience := b.Each + 2*max(limits.Interval, 0) + time.Minute
	late, poll := time.After(patience), time.Tick(5*time.Millisecond)
	for {
		select {
		case err := <-ended:
			return nil, cmp.Or(err, errors.New("the trial ended early"))
		case <-poll:
			meters := e.Meters()
			w.memory, w.capped = max(w.memory, meters[""]["memory_bytes"]), meters[b.Name]["batches_sealed_by_bytes_total"] > 0
			if rejected := meters[b.Name]["dead_letters_total"]; rejected <= max(int64(b.Rows.Len()), meters[b.Name]["rows_in_total"]/2) {
				continue
			}
			err = errors.New("the table refuses most of the sample")
		case <-late:
			err = fmt.Errorf("the table took fewer than two batches in %s", patience)
		case <-ctx.Done():
		case <-w.enough:
		}
		e.Kill()
		if err = cmp.Or(<-ended, ctx.Err(), err); err != nil && w.rejection != "" && ctx.Err() == nil {
			err = fmt.Errorf("%w: %s", err, w.rejection)
		}
		return w, err
	}
}

// A watch adds up a trial's inserts.
type watch struct {
	began  time.Time
	each   time.Duration
	enough chan struct{} // closed at an insert, so that none is half done at the end

	mu            sync.Mutex
	done          bool
	inserts       int
	first, last   time.Time
	rows          float64 // after the first insert
	insert, delay float64
	rejection     string

	memory int64
	capped bool
}

func (w *watch) reject(letter engine.DeadLetter) { w.rejection = letter.Reason }

func (w *watch) observe(_, sample string, value float64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.done:
	case sample == engine.SampleBatchRows:
		if w.inserts, w.last = w.inserts+1, time.Now(); w.inserts == 1 {
			w.first = w.last
		} else {
			w.rows += value
		}
	case sample == engine.SampleDeliverySeconds:
		w.insert += value
	case sample == engine.SampleDelaySeconds:
		w.delay = max(w.delay, value)
		if w.done = w.inserts >= 2 && w.last.Sub(w.began) >= w.each; w.done {
			close(w.enough)
		}
	}
}

func (w *watch) result(limits batching.Limits, parts int) Result {
	seconds, counted, all := w.last.Sub(w.first).Seconds(), float64(w.inserts-1), float64(w.inserts)
	return Result{
		Limits: limits, RowsPerSecond: w.rows / seconds, RowsPerBatch: w.rows / counted,
		PartsPerSecond: counted / seconds * max(1, float64(parts)/all),
		Insert:         time.Duration(w.insert / all * float64(time.Second)), Delay: time.Duration(w.delay * float64(time.Second)),
		Memory: option.Size(w.memory), Capped: w.capped,
	}
}
