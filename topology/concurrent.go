package topology

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/downspout-go/downspout/internal/guard"
	"github.com/downspout-go/downspout/internal/rows"
	"github.com/downspout-go/downspout/tuple"
)

// callPatience is how long a task waits for its calls before it emits the results that it has, and looks for more input.
const callPatience = 5 * time.Millisecond

// ProcessConcurrently returns a bolt for slow calls, such as requests to a service. Each task makes up to limit calls
// at once, and emits their results in the order of its input. In and Out are as for [Process].
//
// Each tuple gives its result exactly once, though after a crash it may be called for again. The call must return
// when ctx ends, which it does after the timeout. An error makes a dead letter of the tuple, unless it is [Temporary].
func ProcessConcurrently[In, Out any](limit int, timeout time.Duration, call func(ctx context.Context, in In) (Out, error)) *Basic {
	bolt := newStructBolt(func(_ *Task, s *structs[In, Out]) (TupleExecutor, error) {
		c := &concurrent[In, Out]{structs: s, call: call, timeout: timeout, places: make(chan struct{}, limit)}
		c.ctx, c.cancel = context.WithCancel(context.Background())
		c.busy = Temporary(&rows.Busy{Await: c.await, Preview: c.Preview})
		return c, nil
	})
	bolt.declare = append(bolt.declare, func(*Declaration) error {
		if limit <= 0 || timeout <= 0 {
			return errors.New("the limit and the timeout of its calls must be above zero")
		}
		return nil
	})
	return bolt
}

// concurrent holds no tuple. It leaves a frame unfinished until the call for its next row has returned, and the engine
// saves unfinished frames in its checkpoints.
type concurrent[In, Out any] struct {
	*structs[In, Out]
	call    func(context.Context, In) (Out, error)
	timeout time.Duration
	busy    error

	// pending has one call for each row that Execute will be given next, in that order.
	pending    []*slowCall[In, Out]
	retry      bool // the first of them has failed for now
	unfinished int  // how many of them are of the frame that Execute left

	places  chan struct{}   // one is taken for each call in progress
	started <-chan struct{} // closed once the calls that were started last have all been given places
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

type slowCall[In, Out any] struct {
	in     In
	result Out
	err    error
	done   chan struct{}
}

func (c *concurrent[In, Out]) Execute(t tuple.Tuple, out *Emitter) error {
	if len(c.pending) == 0 {
		c.enqueue(t.Frame(), t.Row())
	}
	if c.retry {
		c.startFailedAgain()
	}
	first := c.pending[0]
	if !first.isDone() {
		c.unfinished = t.Frame().Len() - t.Row()
		return c.busy
	}
	if IsTemporary(first.err) {
		c.retry = true
		return first.err
	}
	c.pending[0] = nil
	c.pending = c.pending[1:]
	if first.err != nil {
		return first.err
	}
	c.out = out
	c.emit(first.result)
	return nil
}

// await waits for the whole of the unfinished frame, since the engine copies what is left of it at each attempt.
func (c *concurrent[In, Out]) await() {
	patience := time.After(callPatience)
	for _, call := range c.pending[:c.unfinished] {
		select {
		case <-call.done:
		case <-patience:
			return
		}
	}
}

func (call *slowCall[In, Out]) isDone() bool {
	select {
	case <-call.done:
		return true
	default:
		return false
	}
}

// Preview begins on a frame that Execute will be given later.
func (c *concurrent[In, Out]) Preview(frame *tuple.Frame) { c.enqueue(frame, 0) }

func (c *concurrent[In, Out]) enqueue(frame *tuple.Frame, from int) {
	var readable []*slowCall[In, Out]
	for row := from; row < frame.Len(); row++ {
		call := &slowCall[In, Out]{done: make(chan struct{})}
		c.pending = append(c.pending, call)
		in, err := c.reader.Read(frame.Tuple(row))
		if err != nil {
			call.err = err
			close(call.done)
			continue
		}
		call.in = *in
		readable = append(readable, call)
	}
	c.start(readable)
}

func (c *concurrent[In, Out]) startFailedAgain() {
	c.retry = false
	var failed []*slowCall[In, Out]
	for _, call := range c.pending {
		if call.isDone() && IsTemporary(call.err) {
			call.done = make(chan struct{})
			failed = append(failed, call)
		}
	}
	c.start(failed)
}

// start makes the calls as places come free, after all that were started before.
func (c *concurrent[In, Out]) start(calls []*slowCall[In, Out]) {
	earlier, started := c.started, make(chan struct{})
	c.started = started
	c.running.Go(func() {
		defer close(started)
		if earlier != nil {
			<-earlier
		}
		for _, call := range calls {
			select {
			case c.places <- struct{}{}:
				c.running.Go(func() { c.run(call) })
			case <-c.ctx.Done():
				return
			}
		}
	})
}

func (c *concurrent[In, Out]) run(call *slowCall[In, Out]) {
	ctx, cancel := context.WithTimeout(c.ctx, c.timeout)
	defer cancel()
	call.err = guard.Call(func() (err error) {
		call.result, err = c.call(ctx, call.in)
		return err
	})
	if call.err != nil && ctx.Err() != nil {
		call.err = fmt.Errorf("the call did not return within %s: %w", c.timeout, call.err)
	}
	<-c.places
	close(call.done)
}

func (c *concurrent[In, Out]) Close() error {
	c.cancel()
	c.running.Wait()
	return nil
}
