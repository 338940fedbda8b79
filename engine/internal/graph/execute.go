package graph

import (
	"errors"
	"time"

	"github.com/downspout-go/downspout/engine/internal/acks"
	"github.com/downspout-go/downspout/internal/guard"
	"github.com/downspout-go/downspout/internal/rows"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// maxUnsavedRows bounds the changes of state that a checkpoint must take in while the stream is paused.
const maxUnsavedRows = 200_000

// A call is one call of an Executor's method.
type call struct {
	in         envelope     // zero unless it is for a frame
	view       *tuple.Frame // in.frame as the Executor sees it
	repeatable bool         // nothing that it has done so far needs undoing
	flushErr   error
	failed     []*acks.Tree // to be failed with the rest of its output
	awaitSave  acks.Trees   // to be acked only once the rest of its output is saved
}

// A setback is work that has failed for a reason that waiting may cure.
type setback struct {
	rest  envelope
	cause error
	// untouched says that rest is all of the work, as it was.
	untouched bool
}

// process does one piece of work. An error ends the run.
func (t *boltTask) process(message envelope) (*setback, error) {
	switch {
	case message.frame != nil:
		return t.processFrame(message)
	case message.barrier != nil:
		return nil, t.answer(message.barrier)
	case message.visit != nil:
		message.visit(t.executor)
		return nil, nil
	case message.tick.IsZero():
		return nil, nil
	}
	err := t.tick(message.tick)
	if topology.IsTemporary(err) {
		return &setback{rest: message, cause: err, untouched: true}, nil
	}
	t.outage.Worked()
	return nil, err
}

func (t *boltTask) tick(now time.Time) error {
	ticker, ticks := t.executor.(topology.Ticker)
	if !ticks {
		return nil
	}
	r := t.node.graph.run
	if t.keepsState || t.holds.count+len(t.streams) > 0 {
		r.Active.Store(true)
	}
	return t.call(envelope{}, func() error { return ticker.Tick(r.Life, now, t) })
}

func (t *boltTask) processFrame(message envelope) (*setback, error) {
	began := time.Now()
	defer func() { t.node.busy.Add(int64(time.Since(began))) }()
	err := t.execute(message)
	t.node.turns.pass(message.turn)
	if err == nil {
		t.outage.Worked()
		t.finish(message, message.frame.Len())
		return nil, nil
	}
	unfinished, mayPass := errors.AsType[*rows.Unfinished](err)
	if !mayPass {
		return nil, err
	}
	if unfinished.Row == 0 {
		return &setback{rest: message, cause: unfinished.Cause, untouched: true}, nil
	}
	rest := message.selection(tuple.Sequence(message.frame.Len())[unfinished.Row:])
	rest.size = rest.frame.Footprint()
	rest.trees.Retain()
	t.node.graph.run.Budget.Take(rest.size)
	t.finish(message, unfinished.Row)
	return &setback{rest: rest, cause: unfinished.Cause}, nil
}

// selection returns an envelope with some of the frame's rows.
func (e envelope) selection(rows []int32) envelope {
	return envelope{
		frame: e.frame.Select(rows), input: e.input, sender: e.sender, size: e.size, trees: e.trees.Select(rows),
		order: e.order.Select(rows), turn: e.turn,
	}
}

// finish lets go of a frame, of which the task has processed the given number of rows.
func (t *boltTask) finish(message envelope, processed int) {
	n, r := t.node, t.node.graph.run
	n.rowsIn.Add(int64(processed))
	if t.batch != nil || t.keepsState {
		n.graph.awaitCheckpoint(message.trees)
	}
	t.unsavedRows += processed
	if t.keepsState && t.unsavedRows >= maxUnsavedRows {
		t.unsavedRows = 0
		r.CheckpointDue.Raise()
	}
	message.trees.Release()
	message.frame.Release()
	r.Budget.Give(message.size)
}

// awaitCheckpoint keeps trees from being acked until what their tuples did is saved.
func (g *Graph) awaitCheckpoint(trees acks.Trees) {
	if g.unsaved.Add(trees) {
		g.run.CheckpointDue.Raise()
	}
}

// execute processes a frame, and isolates the rows that make the Executor fail. It returns a *rows.Unfinished if
// some rows must be tried again later.
func (t *boltTask) execute(message envelope) error {
	life := t.node.graph.run.Life
	err := t.call(message, func() error { return t.executor.Execute(life, t.current.view, t) })
	switch {
	case err == nil || !t.current.repeatable || life.Err() != nil:
		return err
	case topology.IsTemporary(err):
		return &rows.Unfinished{Cause: err}
	case message.frame.Len() == 1:
		return t.call(message, func() error {
			t.Reject(t.current.view.Tuple(0), err)
			return nil
		})
	}
	for row := range int32(message.frame.Len()) {
		single := message.selection([]int32{row})
		err := t.execute(single)
		single.frame.Release()
		if unfinished, is := errors.AsType[*rows.Unfinished](err); is {
			unfinished.Row = int(row)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// call runs one of the Executor's methods, and sends on or discards its output.
func (t *boltTask) call(message envelope, method func() error) error {
	t.current = call{in: message, view: t.node.merge(message.frame), repeatable: t.batch == nil && !t.keepsState}
	t.holds.current = nil
	err := guard.Call(method)
	if err == nil || outputStands(message, err) {
		t.Flush()
	} else {
		t.discard()
	}
	if t.current.flushErr != nil {
		return t.current.flushErr
	}
	return err
}

// outputStands reports whether a call that has failed will not make the same output again when it is repeated.
func outputStands(message envelope, err error) bool {
	if message.frame == nil {
		return topology.IsTemporary(err)
	}
	return errors.As(err, new(*rows.Unfinished))
}

// merge returns a frame with the fields of all of the bolt's inputs, if it asked for that.
func (n *node) merge(frame *tuple.Frame) *tuple.Frame {
	if frame == nil || n.Input == nil || n.Input.Equal(frame.Schema()) {
		return frame
	}
	columns := make([]*tuple.Column, len(n.Input.Fields()))
	for i, field := range n.Input.Fields() {
		columns[i] = frame.Named(field.Name)
		if columns[i] == nil {
			columns[i] = tuple.NewColumn(field)
			for range frame.Len() {
				columns[i].AppendNull()
			}
		}
	}
	return frame.View(n.Input, columns)
}
