package topology

import (
	"context"
	"errors"
	"time"

	"github.com/downspout-go/downspout/tuple"
)

// A Bolt describes a step that consumes tuples. Its exported fields are its options: see package option.
// It may also be a [Needer] and a [Checker]. [Basic] is the short way to write one.
type Bolt interface {
	// Declare checks the options against the inputs and declares the streams, without using the network.
	Declare(d *Declaration) error
	// Open starts one task. After a [Temporary] error it is called again. Once it has returned, ctx lasts
	// until the last tuple has been processed.
	Open(ctx context.Context, task *Task) (Executor, error)
}

// An Executor is one task of a bolt. It may also be a [Ticker], a [Watermarker], a [Finisher] and an
// io.Closer. All of its methods are called on one goroutine, so it needs no locks.
type Executor interface {
	// Execute processes a frame, and passes bad rows to out.Reject.
	//
	// If it fails or panics, what it emitted is discarded. A [Temporary] error repeats the call. Otherwise
	// the rows are tried one at a time, and those that fail become dead letters; but if the task has keyed
	// state or an outbox, or has flushed or held, its work cannot be repeated, and the run ends.
	Execute(ctx context.Context, in *tuple.Frame, out Output) error
}

// Output takes what an Executor makes. It is sent on when the call returns.
type Output interface {
	// Input returns which of the task's Inputs the frame came from.
	Input() int
	// Sender returns the id of the task that sent the frame, or 0 for tuples that come back from a checkpoint.
	Sender() int
	// Disorder returns, for each row of the input, how far past its event time the rows before it in its partition had
	// come. It is nil if no row is out of order. A [Watermarker] that judges lateness by this as well as by its
	// watermark gives the same results at any pace.
	Disorder() []time.Duration
	// Frame returns the frame to append a stream's rows to. It lacks the fields that nothing uses.
	Frame(stream string) *tuple.Frame
	// Direct names the task that gets the last row of a direct stream.
	Direct(stream string, task int)
	// Flush sends on what has been emitted, for a call that emits many frames' worth, and returns the ids of
	// the tasks that got any of it. Frames fetched before it must not be used after it.
	Flush() []int
	// Reject makes a dead letter of a tuple: usually a row of the input, or else one with its fields.
	// A row of a Frame, which the caller then truncates, is kept to be read and is never replayed.
	// If the reason is ErrFail and a spout tracks the tuple, the spout is told instead.
	Reject(t tuple.Tuple, reason error)

	// Hold keeps a row of the input unfinished until it is acked or failed. Checkpoints save held tuples,
	// and after a restart they are executed again by this bolt alone.
	Hold(t tuple.Tuple) Held
	// Anchor makes the stream's last row a descendant of held tuples, as it already is of its parent row.
	Anchor(stream string, anchors ...Held)
}

// Held is a tuple that a bolt is not done with. Only the bolt's own goroutine may use it. The first Ack,
// Fail or Reject counts, and takes effect with the rest of the call's output.
type Held interface {
	// Tuple is valid until Ack or Fail.
	Tuple() tuple.Tuple
	Ack()
	// Fail tells the spouts that track the tuple. If none does, the tuple becomes a dead letter.
	Fail(reason error)
	// Reject makes a dead letter of the tuple even if a spout tracks it, for when a replay cannot help.
	Reject(reason error)
}

// ErrFail is a reason for rejecting a tuple that asks its spout to emit it again.
var ErrFail = errors.New("the bolt failed the tuple")

// A Ticker is an Executor that acts on time. Ticks overtake queued frames. See [Host.TickEvery].
type Ticker interface {
	Tick(ctx context.Context, now time.Time, out Output) error
}

// A Watermarker is an Executor that acts on event time, the field tuple.TimeField.
type Watermarker interface {
	// Watermark says that every partition that is not idle has been processed up to mark; rows that are
	// out of order may still be earlier. It returns the mark to pass on, which is earlier if the task holds
	// tuples that it may yet emit.
	Watermark(ctx context.Context, mark time.Time, out Output) (time.Time, error)
}

// A Finisher is an Executor that holds tuples, and emits them when every spout has reached io.EOF.
// That happens again if a spout then emits more, as one may after a Fail.
type Finisher interface {
	Finish(ctx context.Context, out Output) error
}

type temporary struct{ error }

func (t temporary) Unwrap() error { return t.error }

// Temporary marks err as one that waiting may cure. The engine retries the call for as long as it takes.
func Temporary(err error) error {
	if err == nil {
		return nil
	}
	return temporary{err}
}

// IsTemporary reports whether err was marked by Temporary.
func IsTemporary(err error) bool { return errors.As(err, new(temporary)) }
