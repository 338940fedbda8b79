package shell

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/downspout-go/downspout/internal/multilang"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// unsure is what the program has said and may not live to stand by. It counts with the next ack or answer to
// a heartbeat. If the program dies first, the tuples are simply tried again.
type unsure struct {
	emits     []emit
	failures  []failure
	complaint string // its last error
}

type emit struct {
	*multilang.Message
	anchors []*pending
}

type failure struct {
	*pending
	reason error
}

// handle returns an error for a message that breaks the protocol.
func (e *executor) handle(m *multilang.Message) error {
	switch p := e.find(m.ID); {
	case m.Command == "emit":
		return e.emit(m)
	case m.Command == "error":
		e.complaint = m.Summary()
	case p == nil: // A tick is acked too.
	case m.Command == "ack":
		if e.confirm(); e.forget(p) {
			p.held.Ack()
		}
	case m.Command == "fail":
		e.emits = slices.DeleteFunc(e.emits, func(made emit) bool { return slices.Equal(made.anchors, []*pending{p}) })
		e.failures = append(e.failures, failure{p, errors.New("the program failed the tuple: " + cmp.Or(e.complaint, "no reason was given"))})
	}
	return nil
}

func (e *executor) find(id json.RawMessage) *pending {
	if id == nil {
		return nil
	}
	number, _ := strconv.ParseInt(string(bytes.Trim(id, `"`)), 10, 64)
	return e.pending[number]
}

// forget reports whether the tuple was still pending.
func (e *executor) forget(p *pending) bool {
	was := e.pending[p.id] != nil
	delete(e.pending, p.id)
	return was
}

func (e *executor) emit(m *multilang.Message) error {
	made := emit{Message: m}
	if e.out == nil { // The program is starting, and the task has no output yet.
		if e.emits = append(e.emits, made); m.AwaitsTaskIDs() {
			e.child.Send([]byte("[]"))
		}
		return nil
	}
	for _, id := range m.Anchors {
		if p := e.find(id); p != nil {
			made.anchors = append(made.anchors, p)
		}
	}
	if len(made.anchors) > 0 && !m.AwaitsTaskIDs() && len(e.emits) < maxUnsure {
		e.emits = append(e.emits, made)
		return nil
	}
	if e.confirm(); !m.AwaitsTaskIDs() {
		return e.write(made)
	}
	e.flush()
	err := e.write(made)
	e.child.SendJSON(append([]int{}, e.flush()...))
	return err
}

// maxUnsure bounds the memory of one tuple that emits a great many.
const maxUnsure = 16 * tuple.FrameRows

func (e *executor) confirm() {
	if e.out == nil {
		return
	}
	for _, made := range e.emits {
		if err := e.write(made); err != nil {
			e.task.Log.Error("a tuple from the program's start is dropped", "error", err)
		}
	}
	for _, failed := range e.failures {
		if e.forget(failed.pending) {
			failed.held.Fail(failed.reason)
		}
	}
	e.unsure = unsure{emits: e.emits[:0]}
}

// write makes dead letters of the anchors of a tuple that does not fit, and returns an error if it has none.
func (e *executor) write(made emit) error {
	if e.rows.Count >= tuple.FrameRows {
		e.flush()
	}
	parent, anchors := tuple.NoParent, make([]topology.Held, len(made.anchors))
	for i, p := range made.anchors {
		if anchors[i] = p.held; e.pending[p.id] != nil && p.held.Tuple().Frame() == e.in {
			parent = p.held.Tuple().Row()
		}
	}
	err := made.Write(&e.rows, e.out, e.task, parent)
	if err == nil {
		e.out.Anchor(e.rows.Last, anchors...)
		return nil
	}
	if err = fmt.Errorf("the program emitted a tuple that does not fit: %w", err); len(anchors) == 0 {
		return err
	}
	for _, p := range made.anchors {
		if e.forget(p) {
			p.held.Reject(err)
		}
	}
	return nil
}

func (e *executor) flush() []int {
	e.rows.Begin(e.out)
	return e.out.Flush()
}
