package topology

import (
	"context"

	"github.com/downspout-go/downspout/tuple"
)

// An Emitter is the output of a [Basic] bolt.
//
// A tuple is emitted as one value for each of its stream's fields, in order: see [tuple.Converter.Append].
// A value that does not fit its field panics, which makes a dead letter of the tuple being executed.
type Emitter struct {
	rows rowWriter
	task *Task

	ctx  context.Context
	out  Output
	in   *tuple.Frame
	row  int
	held Held
}

// maxUnsent is how many rows one tuple may emit before they are sent on, and can no longer be taken back.
const maxUnsent = 16 * tuple.FrameRows

func (e *Emitter) begin(ctx context.Context, out Output, in *tuple.Frame) {
	e.ctx, e.out, e.in, e.row, e.held = ctx, out, in, 0, nil
	if e.rows.begin(out); in == nil {
		e.row = tuple.NoParent
	}
}

// Emit emits a tuple on the default stream.
func (e *Emitter) Emit(values ...any) { e.EmitTo(Default, values...) }

// EmitTo emits a tuple on a named stream.
func (e *Emitter) EmitTo(stream string, values ...any) {
	if e.rows.count >= maxUnsent {
		e.Flush()
	}
	e.rows.write(stream, e.row, values)
}

// EmitDirect emits a tuple on a direct stream, to the task with the given id: see [Task.TaskIDs].
func (e *Emitter) EmitDirect(task int, stream string, values ...any) {
	e.EmitTo(stream, values...)
	e.out.Direct(stream, task)
}

// Anchor makes the tuple that was emitted last a descendant of held tuples too.
func (e *Emitter) Anchor(anchors ...Held) { e.out.Anchor(e.rows.last, anchors...) }

// Hold keeps the tuple being executed from being acked on return. The bolt acks or fails it by hand, in
// this call or a later one.
func (e *Emitter) Hold() Held {
	if e.held == nil {
		e.held = e.out.Hold(e.in.Tuple(e.row))
	}
	return e.held
}

// Flush sends on what has been emitted, and returns the ids of the tasks that got any of it.
func (e *Emitter) Flush() []int {
	e.rows.begin(e.out)
	return e.out.Flush()
}

// Context ends when the run does.
func (e *Emitter) Context() context.Context { return e.ctx }

// Input returns the subscription that the tuple being executed came by.
func (e *Emitter) Input() *Input { return &e.task.Inputs[e.out.Input()] }

// Sender returns the id of the task that sent the tuple being executed.
func (e *Emitter) Sender() int { return e.out.Sender() }
