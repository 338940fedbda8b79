package topology

import (
	"context"
	"errors"

	"github.com/downspout-go/downspout/internal/rows"
	"github.com/downspout-go/downspout/tuple"
)

// Process returns a bolt that calls process with every tuple as an In, and emits values of Out. Its tasks share the
// function, so with a parallelism above 1 it is called concurrently. An error counts as in [TupleExecutor].
//
// In and Out are structs. An exported field stands for the tuple's field of the same name in snake_case, or for the
// one that its tag names, as in `tuple:"remote_addr"`; the tag "-" leaves it out. A field of In that the input lacks
// is refused at start. A null is the zero value, or nil in a pointer. docs/go.md lists the types.
func Process[In, Out any](process func(in In, emit func(Out)) error) *Basic {
	return newStructBolt(func(_ *Task, s *structs[In, Out]) (TupleExecutor, error) {
		return TupleFunc(func(t tuple.Tuple, out *Emitter) error {
			in, err := s.read(t, out)
			if err != nil {
				return err
			}
			return process(*in, s.emit)
		}), nil
	})
}

// ProcessByKey is [Process] with a value of type V for every key of the bolt's Fields grouping. The values are
// kept in a [State], so each tuple counts exactly once.
func ProcessByKey[In, V, Out any](process func(in In, value *V, emit func(Out)) error) *Basic {
	bolt := newStructBolt(func(task *Task, s *structs[In, Out]) (TupleExecutor, error) {
		state, err := OpenState[V](task, valuesState)
		return TupleFunc(func(t tuple.Tuple, out *Emitter) error {
			in, err := s.read(t, out)
			if err != nil {
				return err
			}
			return process(*in, state.Of(t), s.emit)
		}), err
	})
	bolt.Keyed = true
	return bolt
}

// Consume is [Process] for a bolt that emits nothing. After a crash it may be given a tuple again.
func Consume[In any](consume func(in In) error) *Basic {
	return Process(func(in In, _ func(struct{})) error { return consume(in) })
}

// Produce is [Generate] for a spout that emits structs, as [Process] does.
func Produce[Out any](next func(ctx context.Context, emit func(Out)) error) *BasicSpout {
	output, err := rows.StructOf[Out]()
	return &BasicSpout{
		Streams: Streams{Emits: output.Fields()},
		fault:   err,
		New: func(context.Context, *Task) (TupleReader, error) {
			var emitter *SpoutEmitter
			var emitted Out
			emit := func(value Out) {
				emitted = value
				must(output.Write(&emitter.rows, Default, tuple.NoParent, &emitted))
			}
			return ReaderFunc(func(ctx context.Context, out *SpoutEmitter) error {
				emitter = out
				return next(ctx, emit)
			}), nil
		},
	}
}

// structs is how one task reads values of In and emits values of Out.
type structs[In, Out any] struct {
	reader *rows.Reader[In]
	output rows.Struct[Out]
	out    *Emitter
	// emit is the method write as a value, which would cost an allocation if it were made for each tuple.
	emit    func(Out)
	emitted Out // write takes its address, which would move a parameter to the heap
}

func newStructBolt[In, Out any](open func(*Task, *structs[In, Out]) (TupleExecutor, error)) *Basic {
	input, inputFault := rows.StructOf[In]()
	output, outputFault := rows.StructOf[Out]()
	return &Basic{
		Streams: Streams{Emits: output.Fields()},
		Uses:    []string{},
		reads:   input.Fields(),
		declare: []func(*Declaration) error{func(d *Declaration) error {
			return errors.Join(inputFault, outputFault, input.Check(d.schemas()))
		}},
		New: func(_ context.Context, task *Task) (TupleExecutor, error) {
			s := &structs[In, Out]{reader: input.NewReader(), output: output}
			s.emit = s.write
			return open(task, s)
		},
	}
}

func (s *structs[In, Out]) read(t tuple.Tuple, out *Emitter) (*In, error) {
	s.out = out
	return s.reader.Read(t)
}

func (s *structs[In, Out]) write(value Out) {
	s.emitted = value
	s.out.makeRoom()
	must(s.output.Write(&s.out.rows, Default, s.out.row, &s.emitted))
	s.out.complete(Default)
}
