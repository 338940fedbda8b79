package topology

import (
	"context"
	"errors"

	"github.com/downspout-go/downspout/tuple"
)

// A Spout describes a source of tuples. Its exported fields are its options: see package option.
type Spout interface {
	// Declare checks the options and declares the streams, without using the network.
	Declare(d *Declaration) error
	// Open starts one task. It does not wait for a server: that is for Next. It comes before the bolts
	// are ready, so that a source which keeps nothing itself can be received from meanwhile.
	Open(ctx context.Context, task *Task) (Reader, error)
}

// A Reader is one task of a spout. It may also be a [Committer], an [Acker], a [Stopper] and an io.Closer.
type Reader interface {
	// Next emits what the source has ready, up to about one frame, and may block until there is something
	// or ctx ends. The rows that it emits and the positions that it sets are saved together or not at
	// all, and count whatever it returns.
	//
	// It returns io.EOF at the end of a finite source, and ErrDrained at the end of what an endless one
	// held at start. After a [Temporary] error it is called again; any other error ends the run.
	Next(ctx context.Context, out SpoutOutput) error
}

// A Listener is a Spout whose source keeps nothing. With shared state, every process listens for each of its
// tasks, so that whichever is given the task has the messages since the last checkpoint.
type Listener interface {
	// Listen starts receiving, with [Host.Keep], which is how Open finds it. The task has no Positions or StateID.
	Listen(task *Task) error
}

// A Standby is what a Listener keeps, if it takes a while before it has all that a takeover would need.
// The process is not ready until then, so that a rolling update waits.
type Standby interface {
	// InStep may be called from any goroutine.
	InStep() bool
}

// ErrDrained ends a spout whose source will have more later. Unlike io.EOF it leaves windows open.
var ErrDrained = errors.New("drained")

// MaxMessageSize is the size of the largest message that is processed. A spout passes a larger one
// to [SpoutOutput.Reject].
const MaxMessageSize = 4 << 20

// SpoutOutput takes what a Reader reads.
type SpoutOutput interface {
	// Partition names the ordered part of the source, such as a file or a Kafka partition, that the
	// following rows come from. Frames fetched before it must not be used after it.
	Partition(name string)
	// Frame returns the frame to append a stream's rows to. It lacks the fields that nothing uses, but
	// always has tuple.RawField and tuple.OffsetField if they were declared.
	Frame(stream string) *tuple.Frame
	// Track gives the stream's last row a message id, for which the Reader, an [Acker], gets one Ack or Fail.
	Track(stream string, id any)
	// Direct names the task that gets the last row of a direct stream.
	Direct(stream string, task int)
	// Reject makes a dead letter of a message that cannot be emitted. It keeps the start of raw.
	Reject(raw []byte, offset int64, reason error)
	// SetPosition records how far the source has been read. Keys belong to the spout, not the task.
	SetPosition(key string, position Position)
	// ForgetPosition removes a position that will not be needed again.
	ForgetPosition(key string)
}

// A Position is where reading resumes. Its meaning is the spout's own.
type Position struct {
	Offset int64  `json:"offset"`
	Note   string `json:"note,omitempty"`
}

// A Committer is a Reader that tells its source how far it is safe to forget.
type Committer interface {
	// Commit receives all of the spout's positions at a checkpoint whose rows have all been delivered.
	// It runs beside Next, on another goroutine, and before Close. After an error it is called again.
	Commit(ctx context.Context, positions map[string]Position) error
}

// An Acker is a Reader that learns what became of the rows that it tracked. Both methods are called
// between calls of Next, whose ctx ends when there is news. After a Fail, Next is called again even if it
// had returned io.EOF; emitting the message again is up to the spout.
type Acker interface {
	// Ack says that the row and every tuple anchored to it are done with, and that whatever they put in an
	// outbox, in keyed state or in the dead letters is saved.
	Ack(id any)
	// Fail says that a bolt failed one of those tuples, or that they timed out.
	Fail(id any)
}

// A Stopper is a Reader that holds messages of its own, which a clean stop should still deliver.
type Stopper interface {
	// Stop is called beside Next, on another goroutine. The Reader stops receiving, and Next returns
	// ErrDrained once it has emitted what it holds, unless the grace period ends first.
	Stop()
}

// Lag says whether more is to come from a partition, and so whether it holds back the watermark.
type Lag uint8

const (
	// Behind means that the partition has, or may have, unread messages. A disconnected one is behind.
	Behind Lag = iota
	// CaughtUp means that all of the partition's messages have been emitted.
	CaughtUp
	// Ended means that the partition is finished, or is no longer this task's.
	Ended
)

// Partitions is how a spout takes part in event time. It is safe for concurrent use.
type Partitions interface {
	// SetLag reports a partition's state. Report every partition as Behind before emitting from any.
	// A change that follows from emitted rows is reported in the same call of Next, or later.
	SetLag(partition string, lag Lag)
	// Ahead reports whether a partition's event time is so far beyond the others' that reading more
	// of it now would only pile up state. The answer changes within a fraction of a second.
	Ahead(partition string) bool
}
