package topology

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/downspout-go/downspout/internal/guard"
	"github.com/downspout-go/downspout/internal/rows"
	"github.com/downspout-go/downspout/tuple"
)

// A Basic is a bolt that takes one tuple at a time. What it emits is anchored to that tuple, which is acked
// when Execute returns, unless it is held.
type Basic struct {
	Streams
	// Uses names the fields that the bolt reads, so that they are checked at start and no others are
	// made for it. Without it the bolt gets every field.
	Uses []string
	// Keyed says that the bolt keeps a [State] by the keys of its tuples. A topology in which an input lacks the
	// Fields grouping is then refused before it starts, and by `downspout check`.
	Keyed bool
	// New makes one task's executor.
	New func(ctx context.Context, task *Task) (TupleExecutor, error)

	reads    []tuple.Field              // what its struct takes, beside Uses
	declare  []func(*Declaration) error // further checks
	passesOn bool
}

// valuesState is the name of the state of the bolts that keep one value for each key.
const valuesState = "values"

// A TupleExecutor is one task of a [Basic] bolt. It may also be a [TupleTicker], a [TupleFinisher] and an io.Closer.
type TupleExecutor interface {
	// Execute processes a tuple. If it fails or panics, what it emitted is discarded and the tuple becomes
	// a dead letter; see also [Temporary] and [ErrFail]. Changes to keyed state are not undone.
	Execute(t tuple.Tuple, out *Emitter) error
}

// A TupleTicker is a TupleExecutor that acts on time, as a [Ticker] does.
type TupleTicker interface {
	Tick(now time.Time, out *Emitter) error
}

// A TupleFinisher is a TupleExecutor that acts at the end of the input, as a [Finisher] does.
type TupleFinisher interface {
	Finish(out *Emitter) error
}

// TupleFunc is a TupleExecutor that is just a function.
type TupleFunc func(t tuple.Tuple, out *Emitter) error

// Execute implements TupleExecutor.
func (execute TupleFunc) Execute(t tuple.Tuple, out *Emitter) error { return execute(t, out) }

// Each returns a bolt that calls execute for every tuple, and emits the given fields. Its tasks share
// the function, so with a parallelism above 1 it is called concurrently.
func Each(execute TupleFunc, emits ...tuple.Field) *Basic {
	return &Basic{
		Streams: Streams{Emits: emits},
		New:     func(context.Context, *Task) (TupleExecutor, error) { return execute, nil },
	}
}

// EachByKey is [Each] with a value of type V for every key of the bolt's Fields grouping. The values are
// kept in a [State], so each tuple counts exactly once.
func EachByKey[V any](execute func(t tuple.Tuple, value *V, out *Emitter) error, emits ...tuple.Field) *Basic {
	return &Basic{
		Streams: Streams{Emits: emits},
		Keyed:   true,
		New: func(_ context.Context, task *Task) (TupleExecutor, error) {
			state, err := OpenState[V](task, valuesState)
			return TupleFunc(func(t tuple.Tuple, out *Emitter) error { return execute(t, state.Of(t), out) }), err
		},
	}
}

// PassingOn makes each tuple of the default stream also have every field of the tuple that was being executed, except
// those that the bolt emits itself. They are null in what a tick or a timer emits. It returns b.
func (b *Basic) PassingOn() *Basic {
	b.passesOn = true
	return b
}

// Needs implements Needer.
func (b *Basic) Needs(_ context.Context, inquiry Inquiry) (Demand, error) {
	needs := Demand{Rest: b.Uses == nil, Facts: b.Uses == nil}.With(b.Uses...).Union(Demand{Fields: b.reads})
	if !b.passesOn {
		return needs, nil
	}
	passed := inquiry.WantedOf(Default)
	passed.Fields = slices.DeleteFunc(slices.Clone(passed.Fields), b.makes)
	if passed.Wants(tuple.Field{Name: tuple.ExtraField}) {
		for _, field := range b.Emits {
			passed = passed.With(field.Name) // That takes its key out of extra, where it would bring back the old value.
		}
	}
	return needs.Union(passed), nil
}

func (b *Basic) makes(field tuple.Field) bool {
	return slices.ContainsFunc(b.Emits, func(made tuple.Field) bool { return made.Name == field.Name })
}

func isKeyed(input Input) bool { return input.Grouping.Kind == KindFields }

func allKeyed(inputs []Input) bool {
	return !slices.ContainsFunc(inputs, func(input Input) bool { return !isKeyed(input) })
}

// Declare implements Bolt.
func (b *Basic) Declare(d *Declaration) error {
	if b.New == nil {
		return errors.New("a Basic bolt needs the function New")
	}
	if b.Keyed && !allKeyed(d.Inputs) {
		return errNoKey
	}
	for _, check := range b.declare {
		if err := check(d); err != nil {
			return err
		}
	}
	streams := b.Streams
	if b.passesOn {
		input, err := d.Input()
		if err != nil {
			return err
		}
		streams.Emits = append(slices.DeleteFunc(slices.Clone(input.Fields()), b.makes), b.Emits...)
	}
	streams.DeclareIn(d)
	for _, name := range b.Uses {
		var err error
		for _, input := range d.Inputs {
			if _, err = input.Schema.Lookup(name); err == nil {
				break
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Open implements Bolt.
func (b *Basic) Open(ctx context.Context, task *Task) (Executor, error) {
	executor, err := b.New(ctx, task)
	if err != nil {
		return nil, err
	}
	basic := &basicExecutor{executor: executor}
	basic.emitter = Emitter{rows: b.writer(), task: task}
	if b.passesOn {
		basic.emitter.passer = rows.NewPasser(task.Input, task.Outputs[Default], b.Emits)
		if b.Emits == nil {
			basic.emitter.rows.Declare(Default, nil, false)
		}
	}
	if line, hasTimers := executor.(*timeline); hasTimers && !line.timing.ByArrival {
		return eventTimeExecutor{tickingExecutor{basic}, line}, nil
	}
	if _, ticks := executor.(TupleTicker); ticks {
		return tickingExecutor{basic}, nil
	}
	return basic, nil
}

type basicExecutor struct {
	executor TupleExecutor
	emitter  Emitter
}

func (b *basicExecutor) Execute(ctx context.Context, in *tuple.Frame, out Output) error {
	e := &b.emitter
	e.begin(ctx, out, in)
	for e.row < in.Len() {
		err := guard.Call(b.executeRest)
		if err == nil {
			break
		}
		if e.task.lacksKey { // Every other tuple would fail too.
			return errNoKey
		}
		e.takeBack()
		if e.held != nil {
			e.held.Ack() // The tuple is about to be repeated or rejected instead.
		}
		if IsTemporary(err) {
			return &rows.Unfinished{Row: e.row, Cause: err}
		}
		out.Reject(in.Tuple(e.row), err)
		e.row++
	}
	return ctx.Err() // An ended context may have failed good tuples, which must not be saved as dead letters.
}

// executeRest runs until a tuple fails, so that a frame pays for one recover rather than one for each row.
func (b *basicExecutor) executeRest() error {
	for e := &b.emitter; e.row < e.in.Len(); e.row++ {
		e.held = nil
		e.startCall()
		if err := b.executor.Execute(e.in.Tuple(e.row), e); err != nil {
			return err
		}
	}
	return nil
}

func (b *basicExecutor) Finish(ctx context.Context, out Output) error {
	if finisher, ok := b.executor.(TupleFinisher); ok {
		b.emitter.begin(ctx, out, nil)
		return finisher.Finish(&b.emitter)
	}
	return nil
}

// Unwrap lets the engine check the methods of the author's own type.
func (b *basicExecutor) Unwrap() any { return b.executor }

func (b *basicExecutor) Close() error { return closeIfCloser(b.executor) }

func closeIfCloser(value any) error {
	if closer, ok := value.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

type tickingExecutor struct{ *basicExecutor }

func (b tickingExecutor) Tick(ctx context.Context, now time.Time, out Output) error {
	b.emitter.begin(ctx, out, nil)
	return b.executor.(TupleTicker).Tick(now, &b.emitter)
}
