package topology

import (
	"context"
	"errors"

	"github.com/downspout-go/downspout/internal/guard"
	"github.com/downspout-go/downspout/internal/rows"
	"github.com/downspout-go/downspout/tuple"
)

// An Emitter is the output of a [Basic] bolt.
//
// A tuple is emitted as one value for each of its stream's fields, in order: see [tuple.Converter.Append].
// A value that does not fit its field panics, which makes a dead letter of the tuple being executed.
type Emitter struct {
	rows   rows.Writer
	task   *Task
	passer *rows.Passer // nil unless the bolt passes its fields on

	ctx      context.Context
	out      Output
	in       *tuple.Frame
	row      int
	held     Held
	about    Held // a tuple that was held until its turn, while it is executed
	fansOut  bool // the call has passed maxUnsent, so there is no more reason to keep its rows back
	anchored bool // the tuple being executed has anchored a row to held tuples
}

// maxUnsent is how many frames' worth one tuple may emit before it is sent on, and can no longer be taken back.
const maxUnsent = 16

func (e *Emitter) begin(ctx context.Context, out Output, in *tuple.Frame) {
	e.ctx, e.out, e.in = ctx, out, in
	e.row = 0
	e.held = nil
	e.anchored, e.fansOut = false, false
	e.rows.Begin(out)
	if in == nil {
		e.row = tuple.NoParent
	}
}

// startCall comes before a call of the author's code whose rows may have to be taken back.
func (e *Emitter) startCall() {
	if e.rows.Fills(1) {
		e.Flush()
	}
	e.rows.Keep()
	e.anchored, e.fansOut = false, false
}

func (e *Emitter) takeBack() {
	e.rows.Undo()
	if e.anchored {
		e.Flush() // Drops the anchors of the rows that were taken back, before other rows take their places.
	}
}

// attempt calls the author's code about a held tuple or none, and takes back what it emitted if it fails.
func (e *Emitter) attempt(about Held, call func() error) error {
	e.startCall()
	e.about = about
	err := guard.Call(call)
	e.about = nil
	if err != nil {
		e.takeBack()
	}
	return err
}

// Emit emits a tuple on the default stream.
func (e *Emitter) Emit(values ...any) { e.emit(Default, false, values) }

// EmitTo emits a tuple on a named stream.
func (e *Emitter) EmitTo(stream string, values ...any) { e.emit(stream, false, values) }

// EmitDirect emits a tuple on a direct stream, to the task with the given id: see [Task.TaskIDs].
func (e *Emitter) EmitDirect(task int, stream string, values ...any) {
	e.emit(stream, true, values)
	e.out.Direct(stream, task)
}

func (e *Emitter) emit(stream string, direct bool, values []any) {
	e.makeRoom()
	must(e.rows.Write(stream, direct, e.row, values))
	e.complete(stream)
}

func (e *Emitter) makeRoom() {
	if e.rows.Fills(maxUnsent) || e.fansOut && e.rows.Fills(1) {
		e.fansOut = true
		e.Flush()
	}
}

// complete gives the row that was written last what it inherits from the tuple being executed.
func (e *Emitter) complete(stream string) {
	if e.about != nil {
		e.Anchor(e.about)
	}
	if e.passer == nil || stream != Default {
		return
	}
	var from tuple.Tuple
	if e.about != nil {
		from = e.about.Tuple()
	} else if e.in != nil {
		from = e.in.Tuple(e.row)
	}
	e.passer.Complete(e.out.Frame(Default), from)
}

// Anchor makes the tuple that was emitted last a descendant of held tuples too.
func (e *Emitter) Anchor(anchors ...Held) {
	e.out.Anchor(e.last("Anchor"), anchors...)
	e.anchored = true
}

// Unanchor cuts the tuple that was emitted last loose from the one being executed, so that what becomes of
// it is of no concern to the spout.
func (e *Emitter) Unanchor() {
	parents := e.out.Frame(e.last("Unanchor")).Parents()
	parents[len(parents)-1] = tuple.NoParent
}

func (e *Emitter) last(method string) string {
	if e.rows.Count == 0 {
		panic(errors.New(method + " applies to the tuple that was emitted last, so it must follow Emit"))
	}
	return e.rows.Last
}

// Hold keeps the tuple being executed from being acked on return. The bolt acks or fails it by hand, in
// this call or a later one. If this call fails, the hold is over and the Held must not be used.
func (e *Emitter) Hold() Held {
	if e.in == nil {
		panic(errors.New("only Execute has a tuple to hold"))
	}
	if e.held == nil {
		e.held = e.out.Hold(e.in.Tuple(e.row))
	}
	return e.held
}

// Flush sends on what has been emitted, and returns the ids of the tasks that got any of it.
func (e *Emitter) Flush() []int {
	e.rows.Begin(e.out)
	return e.out.Flush()
}

// Context ends when the run does.
func (e *Emitter) Context() context.Context { return e.ctx }

// Input returns the subscription that the tuple being executed came by.
func (e *Emitter) Input() *Input { return &e.task.Inputs[e.out.Input()] }

// Sender returns the id of the task that sent the tuple being executed.
func (e *Emitter) Sender() int { return e.out.Sender() }

func must(err error) {
	if err != nil {
		panic(err)
	}
}
