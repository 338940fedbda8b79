package drpc

import (
	"context"
	"errors"
	"slices"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A Bolt works on calls. It is coordinated, in that it learns when it has seen all of a call's tuples, and
// it is fair, in that the calls on a task take turns of a fraction of a millisecond.
//
// It reads from a [Spout] and from other Bolts. [Linear] wires a chain; in any other graph, subscribe the
// bolt to the [Done] stream of each component that it reads:
//
//	t.Bolt("merge", merge).
//		Grouped("left", drpc.ByRequest()).From("left.done").
//		Grouped("right", drpc.ByRequest()).From("right.done")
type Bolt struct {
	// Streams leave out [RequestField], which is put before the fields of each.
	topology.Streams
	// New makes the executor for one call on one task. Tasks call it concurrently.
	New func() Executor
}

// An Executor is one task's part in one call, and is dropped when the call is over. An error or a panic fails
// the call at once.
type Executor interface {
	Execute(t tuple.Tuple, out *Emitter) error
}

// A Finisher is an Executor that acts when it has seen all of its call's tuples.
type Finisher interface {
	Executor
	// Finish is called on every task that the call's tuples could have reached, even if none did. Under
	// [ByRequest] or a global grouping that is one task.
	Finish(out *Emitter) error
}

// Func is an Executor that is just a function.
type Func func(t tuple.Tuple, out *Emitter) error

// Execute implements Executor.
func (execute Func) Execute(t tuple.Tuple, out *Emitter) error { return execute(t, out) }

// Each returns a bolt that calls execute for every tuple, and emits the given fields.
func Each(execute Func, emits ...tuple.Field) *Bolt {
	return &Bolt{Streams: topology.Streams{Emits: emits}, New: func() Executor { return execute }}
}

// PerCall returns a bolt that gathers each call's tuples in a new Finisher, and emits the given fields.
func PerCall(newFinisher func() Finisher, emits ...tuple.Field) *Bolt {
	return &Bolt{Streams: topology.Streams{Emits: emits}, New: func() Executor { return newFinisher() }}
}

// ByRequest sends all of a call's tuples to one task or, given fields, those that agree in them.
func ByRequest(fields ...string) topology.Grouping {
	return topology.Fields(slices.Concat([]string{RequestField}, fields)...)
}

// Declare implements topology.Bolt.
func (b *Bolt) Declare(d *topology.Declaration) error {
	if b.New == nil {
		return errors.New("a DRPC bolt needs the function New")
	}
	for name := range b.All() {
		if name == Done {
			return errors.New(`the stream "done" is how DRPC bolts coordinate; choose another name`)
		}
	}
	b.DeclareIn(d, requestField)
	d.Stream(Done, requestField)
	return coordinate(d.Inputs)
}

// coordinate checks that every input says when it is done, and has every task told.
func coordinate(inputs []topology.Input) error {
	for i, input := range inputs {
		if err := checkRequest(input); err != nil {
			return err
		}
		if input.Stream == Done {
			inputs[i].Grouping = topology.All()
		} else if !slices.ContainsFunc(inputs, func(other topology.Input) bool { return other.From == input.From && other.Stream == Done }) {
			return option.Errorf("input", "add %s.%s, which says when %q has no more for a call", input.From, Done, input.From)
		}
	}
	return nil
}

func checkRequest(input topology.Input) error {
	if i := input.Schema.Index(RequestField); i < 0 || input.Schema.Fields()[i].Type != tuple.Int {
		return option.Errorf("input", "%q must pass on the call's id, as the int field %q", input.From, RequestField)
	}
	return nil
}

// reports returns how many tasks say that they are done with each call.
func reports(task *topology.Task) (count int) {
	for _, input := range task.Inputs {
		if input.Stream == Done {
			count += len(task.TaskIDs[input.From])
		}
	}
	return count
}

// Open implements topology.Bolt.
func (b *Bolt) Open(_ context.Context, task *topology.Task) (topology.Executor, error) {
	s := &scheduler{bolt: b, task: task, reports: reports(task), jobs: map[int64]*job{}}
	for name, fields := range b.All() {
		s.rows.Declare(name, fields, b.IsDirect(name))
	}
	return s, nil
}

// reaches reports whether a call's tuples could come to the task. Done is a row of the Done stream.
func reaches(task *topology.Task, done tuple.Tuple) bool {
	return slices.ContainsFunc(task.Inputs, func(input topology.Input) bool {
		switch grouping := input.Grouping; {
		case input.Stream == Done:
			return false
		case grouping.Kind == topology.KindGlobal:
			return task.Index == 0
		case grouping.Kind == topology.KindFields && slices.Equal(grouping.Fields, []string{RequestField}):
			return topology.Owner(topology.KeyGroup(done.Frame().AppendKey(nil, done.Row(), []int{0})), task.Count) == task.Index
		}
		return true
	})
}
