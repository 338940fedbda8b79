package drpc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/downspout-go/downspout/internal/rows"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A Spout is a function that can be called. It emits [RequestField] and [ArgsField] for each call.
type Spout struct {
	Function string        `option:"function" doc:"The function's name over HTTP. By default, the spout's name."`
	Timeout  time.Duration `option:"timeout" default:"30s" doc:"How long a call may take."`
	MaxArgs  option.Size   `option:"max_args" default:"1MiB" doc:"The largest arguments that are accepted."`
	MaxCalls int           `option:"max_calls" default:"1024" doc:"The most calls at once. More are refused without waiting."`

	mu     sync.Mutex
	reader *reader
	opened chan struct{} // closed once there is a reader
}

var spoutStreams = topology.Streams{
	Emits: []tuple.Field{requestField, {Name: ArgsField, Type: tuple.String}},
	Named: map[string][]tuple.Field{Done: {requestField}},
}

// Declare implements topology.Spout.
func (s *Spout) Declare(d *topology.Declaration) error {
	d.Single, d.Urgent, d.Confined = true, true, true
	spoutStreams.DeclareIn(d)
	return nil
}

// Open implements topology.Spout.
func (s *Spout) Open(ctx context.Context, task *topology.Task) (topology.Reader, error) {
	r := &reader{spout: s, task: task, calls: map[*call]bool{}, changed: make(chan struct{}, 1), stopped: task.Drain}
	for name, fields := range spoutStreams.All() {
		r.rows.Declare(name, fields, false)
	}
	context.AfterFunc(ctx, r.abandon) // Close would come too late for a bolt that waits for its call to end.
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reader = r; s.opened != nil {
		close(s.opened)
		s.opened = nil
	}
	return r, nil
}

// startTimeout ends the wait for a topology that failed to start, or was never run.
const startTimeout = 30 * time.Second

// awaitReader lets a call be made as soon as the topology has been started on another goroutine.
func (s *Spout) awaitReader(ctx context.Context) (*reader, error) {
	s.mu.Lock()
	if s.reader == nil && s.opened == nil {
		s.opened = make(chan struct{})
	}
	r, opened := s.reader, s.opened
	s.mu.Unlock()
	if r != nil {
		return r, nil
	}
	select {
	case <-opened:
		return s.awaitReader(ctx)
	case <-time.After(startTimeout):
		return nil, ErrShutdown
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Call calls the function in this process. When ctx ends, the bolts stop working on the call.
func (s *Spout) Call(ctx context.Context, args string) (string, error) {
	r, err := s.awaitReader(ctx)
	if err != nil {
		return "", err
	}
	if len(args) > int(s.MaxArgs) {
		return "", fmt.Errorf("%w: max_args is %s", ErrTooLarge, s.MaxArgs)
	}
	c := &call{id: firstID + lastID.Add(1), args: args}
	c.ctx, c.end = context.WithCancelCause(ctx)
	defer c.end(nil)
	defer time.AfterFunc(s.Timeout, func() { c.end(fmt.Errorf("%w after %s", ErrTimeout, s.Timeout)) }).Stop()
	waiting.Store(c.id, c)
	defer waiting.Delete(c.id)
	if err := r.admit(c); err != nil {
		return "", err
	}
	defer r.dismiss(c)
	<-c.ctx.Done()
	outcome := context.Cause(c.ctx)
	if answered, ok := errors.AsType[answer](outcome); ok && ctx.Err() == nil {
		return answered.result, nil
	}
	r.task.Meter("calls_failed_total").Add(1)
	if ctx.Err() != nil { // Its cause may be the answer to the call that made this one.
		return "", ctx.Err()
	}
	return "", outcome
}

type reader struct {
	spout   *Spout
	task    *topology.Task
	rows    rows.Writer
	changed chan struct{}

	mu      sync.Mutex
	calls   map[*call]bool
	fresh   []*call
	stopped bool
}

func (r *reader) admit(c *call) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped {
		return ErrShutdown
	}
	if len(r.fresh) >= r.spout.MaxCalls { // The spout is held up, and callers who gave up are piling up in it.
		r.fresh = slices.DeleteFunc(r.fresh, (*call).isOver)
	}
	if len(r.calls) >= r.spout.MaxCalls {
		r.task.Meter("calls_refused_total").Add(1)
		return fmt.Errorf("%w: max_calls is %d", ErrBusy, r.spout.MaxCalls)
	}
	r.calls[c], r.fresh = true, append(r.fresh, c)
	r.task.Meter("calls_total").Add(1)
	r.signal()
	return nil
}

func (r *reader) dismiss(c *call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if delete(r.calls, c); r.stopped {
		r.signal()
	}
}

func (r *reader) signal() {
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

func (r *reader) Next(ctx context.Context, out topology.SpoutOutput) error {
	for {
		r.mu.Lock()
		fresh, drained := r.fresh, r.stopped && len(r.calls) == 0
		r.fresh = nil
		r.mu.Unlock()
		if drained {
			return topology.ErrDrained
		}
		if len(fresh) > 0 {
			return r.emit(fresh, out)
		}
		select {
		case <-r.changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// emit relies on the engine sending a call's streams in the order of their names: Default before Done.
func (r *reader) emit(calls []*call, out topology.SpoutOutput) error {
	r.rows.Begin(out)
	for _, c := range calls {
		if err := errors.Join(
			r.rows.Write(topology.Default, false, tuple.NoParent, []any{c.id, c.args}),
			r.rows.Write(Done, false, tuple.NoParent, []any{c.id}),
		); err != nil {
			return err
		}
	}
	return nil
}

// Stop refuses new calls, and lets those that have begun finish.
func (r *reader) Stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopped = true
	r.signal()
}

func (r *reader) abandon() {
	r.Stop()
	r.mu.Lock()
	defer r.mu.Unlock()
	for c := range r.calls {
		c.end(ErrShutdown)
	}
}
