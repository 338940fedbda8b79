package topology

import (
	"context"
	"errors"
	"time"

	"github.com/downspout-go/downspout/internal/guard"
	"github.com/downspout-go/downspout/internal/rows"
	"github.com/downspout-go/downspout/tuple"
)

// A BasicSpout is a spout that emits a tuple or a few at a time, as Storm's do.
type BasicSpout struct {
	Streams
	// New makes one task's reader.
	New func(ctx context.Context, task *Task) (TupleReader, error)

	fault error // of the struct that it emits
}

// A TupleReader is one task of a [BasicSpout]. It may also be an [Acker] and an io.Closer.
type TupleReader interface {
	// NextTuple emits what is ready, if anything, and returns as [Reader.Next] does. If it blocks, it
	// returns ctx.Err() when ctx ends, which happens soon when earlier tuples are waiting to be sent.
	NextTuple(ctx context.Context, out *SpoutEmitter) error
}

// ReaderFunc is a TupleReader that is just a function.
type ReaderFunc func(ctx context.Context, out *SpoutEmitter) error

// NextTuple implements TupleReader.
func (next ReaderFunc) NextTuple(ctx context.Context, out *SpoutEmitter) error { return next(ctx, out) }

// Generate returns a spout that calls next until it returns io.EOF, and emits the given fields. Its tasks
// share the function, so with a parallelism above 1 it is called concurrently.
func Generate(next ReaderFunc, emits ...tuple.Field) *BasicSpout {
	return &BasicSpout{
		Streams: Streams{Emits: emits},
		New:     func(context.Context, *Task) (TupleReader, error) { return next, nil },
	}
}

// Declare implements Spout.
func (s *BasicSpout) Declare(d *Declaration) error {
	if s.New == nil {
		return errors.New("a BasicSpout needs the function New")
	}
	s.DeclareIn(d)
	return s.fault
}

// Open implements Spout.
func (s *BasicSpout) Open(ctx context.Context, task *Task) (Reader, error) {
	reader, err := s.New(ctx, task)
	if err != nil {
		return nil, err
	}
	basic := &basicReader{reader: reader, maxPending: task.MaxPending, emitter: SpoutEmitter{rows: s.writer()}}
	if acker, ok := reader.(Acker); ok {
		return ackedReader{basic, acker}, nil
	}
	return basic, nil
}

// A SpoutEmitter is the output of a [BasicSpout]. Values are as for an [Emitter]; one that does not fit
// ends the run.
type SpoutEmitter struct {
	rows    rows.Writer
	out     SpoutOutput
	pending int
}

// Emit emits a tuple on the default stream.
func (e *SpoutEmitter) Emit(values ...any) { e.EmitTo(Default, values...) }

// EmitTo emits a tuple on a named stream.
func (e *SpoutEmitter) EmitTo(stream string, values ...any) {
	must(e.rows.Write(stream, false, tuple.NoParent, values))
}

// EmitDirect emits a tuple on a direct stream, to the task with the given id: see [Task.TaskIDs].
func (e *SpoutEmitter) EmitDirect(task int, stream string, values ...any) {
	must(e.rows.Write(stream, true, tuple.NoParent, values))
	e.out.Direct(stream, task)
}

// Track gives the tuple that was emitted last a message id, for which the reader gets one Ack or Fail.
func (e *SpoutEmitter) Track(id any) {
	if e.rows.Count == 0 {
		panic(errors.New("a message id is for the tuple that was emitted last, so Track must follow Emit"))
	}
	e.out.Track(e.rows.Last, id)
	e.pending++
}

// SetPosition records how far the source has been read, which makes the spout exactly-once: the reader
// finds the position in [Task.Positions] after a restart.
func (e *SpoutEmitter) SetPosition(key string, position Position) { e.out.SetPosition(key, position) }

type basicReader struct {
	reader     TupleReader
	emitter    SpoutEmitter
	maxPending int
}

// gatherLimit is the longest that a tuple waits for others to share its frame.
const gatherLimit = time.Millisecond

func (b *basicReader) Next(ctx context.Context, out SpoutOutput) error {
	b.emitter.out = out
	b.emitter.rows.Begin(out)
	return guard.Call(func() error { return b.gather(ctx) })
}

func (b *basicReader) gather(ctx context.Context) error {
	e := &b.emitter
	if err := b.reader.NextTuple(ctx, e); err != nil || e.rows.Count == 0 {
		return err
	}
	gathering, cancel := context.WithTimeout(ctx, gatherLimit)
	defer cancel()
	for had := 0; had < e.rows.Count && gathering.Err() == nil; {
		if had = e.rows.Count; had >= tuple.FrameRows || b.maxPending > 0 && e.pending >= b.maxPending {
			break
		}
		if err := b.reader.NextTuple(gathering, e); err != nil && !errors.Is(err, gathering.Err()) {
			return err
		}
	}
	return nil
}

// Unwrap lets the engine check the methods of the author's own type.
func (b *basicReader) Unwrap() any { return b.reader }

func (b *basicReader) Close() error { return closeIfCloser(b.reader) }

type ackedReader struct {
	*basicReader
	acker Acker
}

func (a ackedReader) Ack(id any) {
	a.emitter.pending--
	a.acker.Ack(id)
}

func (a ackedReader) Fail(id any) {
	a.emitter.pending--
	a.acker.Fail(id)
}
