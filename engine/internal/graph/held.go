package graph

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/downspout-go/downspout/engine/internal/acks"
	"github.com/downspout-go/downspout/engine/internal/deadletter"
	"github.com/downspout-go/downspout/engine/internal/eventtime"
	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// holds are the tuples that a task's Executor has kept beyond its call.
type holds struct {
	count    int
	size     int
	current  *heldFrame // the frame being executed, once a row of it is held
	frames   map[*heldFrame]bool
	fresh    []*held // not in any checkpoint
	released []*held // acked or failed in the current call
	saved    []*heldRecord
	changed  bool
}

// A heldFrame stays in memory while any of its rows is held.
type heldFrame struct {
	envelope
	view     *tuple.Frame
	rows     int
	timed    []*held // its rows that have an event time, if any bolt below acts on that
	earliest *held   // the first of those in time, when it was last looked for
}

type held struct {
	task  *boltTask
	from  *heldFrame
	row   int
	time  int64
	trees []*acks.Tree
	done  bool

	saved    *heldRecord
	savedRow int
}

// A heldRecord is a saved frame of held tuples, which is needed until they are all done.
type heldRecord struct {
	checkpoint.Held
	left int
}

func (t *boltTask) Hold(kept tuple.Tuple) topology.Held {
	if kept.Frame() != t.current.view {
		panic(errors.New("only a tuple of the frame being executed can be held"))
	}
	t.wait.takeTurn()
	t.current.repeatable = false
	hs := &t.holds
	h := &held{task: t, from: hs.frameOf(&t.current), row: kept.Row(), trees: t.current.in.trees.Of(kept.Row())}
	h.from.rows++
	if t.node.clock.Matters() {
		if times := eventtime.TimeColumn(kept.Frame(), t.node.InputTimeField()); times != nil && !times.IsNull(h.row) {
			h.time = times.Ints()[h.row]
			h.from.timed = append(h.from.timed, h)
			h.from.earliest = nil
		}
	}
	for _, tree := range h.trees {
		tree.Hold(t.period)
	}
	if len(hs.fresh) > 2*hs.count+tuple.FrameRows {
		hs.fresh = slices.DeleteFunc(hs.fresh, func(h *held) bool { return h.done })
	}
	hs.fresh = append(hs.fresh, h)
	hs.count++
	return h
}

// frameOf keeps the frame of the current call.
func (hs *holds) frameOf(current *call) *heldFrame {
	if hs.current != nil && hs.current.rows > 0 {
		return hs.current
	}
	current.in.frame.Retain()
	hs.current = &heldFrame{envelope: current.in, view: current.view}
	if hs.frames == nil {
		hs.frames = map[*heldFrame]bool{}
	}
	hs.frames[hs.current] = true
	hs.size += current.in.size
	return hs.current
}

func (t *boltTask) Anchor(stream string, anchors ...topology.Held) {
	filling := &t.stream(stream).filling
	for _, anchor := range anchors {
		filling.trees.Attach(filling.frame.Len()-1, anchor.(*held).trees...)
	}
}

func (h *held) Tuple() tuple.Tuple { return h.from.view.Tuple(h.row) }

func (h *held) Ack() {
	if !h.done {
		h.done = true
		h.task.current.repeatable = false
		h.task.holds.released = append(h.task.holds.released, h)
	}
}

func (h *held) Fail(reason error) {
	if len(h.trees) == 0 {
		h.Reject(reason)
	} else if !h.done {
		h.task.current.failed = append(h.task.current.failed, h.trees...)
	}
	h.Ack()
}

func (h *held) Reject(reason error) {
	if !h.done {
		n := h.task.node
		letter := deadletter.New(n.Name, n.cameBy(h.from.input), h.Tuple(), cmp.Or(reason, topology.ErrFail), h.from.sender == fromReplay)
		h.task.addLetter(letter, h.Tuple(), true, h.trees)
	}
	h.Ack()
}

// releaseHolds lets go of acked and failed tuples, after what was anchored to them has been sent.
func (t *boltTask) releaseHolds() {
	hs := &t.holds
	for _, h := range hs.released {
		if t.keepsState {
			t.node.graph.awaitCheckpoint(acks.Trees{h.trees})
		}
		acks.Trees{h.trees}.Release()
		hs.forget(h)
	}
	if len(hs.released) > 0 && hs.count == 0 {
		t.node.graph.run.MayEnd.Raise()
	}
	hs.released = nil
}

func (hs *holds) forget(h *held) {
	hs.count--
	if h.saved != nil {
		h.saved.Done[h.savedRow/8] |= 1 << (h.savedRow % 8)
		h.saved.left--
		hs.changed = true
	}
	h.from.rows--
	if h.from.rows == 0 {
		delete(hs.frames, h.from)
		hs.size -= h.from.size
		h.from.frame.Release()
	}
}

// earliestHeld returns the earliest event time among the tuples that the component's tasks hold, or have parked.
func (n *node) earliestHeld() int64 {
	earliest := int64(eventtime.EndOfTime)
	if !n.clock.Matters() {
		return earliest
	}
	for _, t := range n.bolts {
		for frame := range t.holds.frames {
			earliest = min(earliest, frame.earliestTime())
		}
		earliest = min(earliest, t.wait.earliest(n.InputTimeField()))
	}
	return earliest
}

func (f *heldFrame) earliestTime() int64 {
	if f.earliest == nil || f.earliest.done {
		f.timed = slices.DeleteFunc(f.timed, func(h *held) bool { return h.done })
		if len(f.timed) == 0 {
			return eventtime.EndOfTime
		}
		f.earliest = slices.MinFunc(f.timed, func(a, b *held) int { return cmp.Compare(a.time, b.time) })
	}
	return f.earliest.time
}

// saveHolds adds the newly held tuples to blob, and returns every record that is still needed.
func (t *boltTask) saveHolds(draft *checkpoint.Draft, blob *checkpoint.Blob) (records []checkpoint.Held) {
	hs := &t.holds
	for input := range t.node.Inputs {
		t.saveFresh(input, blob)
	}
	hs.fresh = nil
	hs.saved = slices.DeleteFunc(hs.saved, func(saved *heldRecord) bool { return saved.left == 0 })
	for _, saved := range hs.saved {
		record := saved.Held
		record.Done = slices.Clone(record.Done)
		records = append(records, record)
	}
	draft.ChangedIf(hs.changed)
	hs.changed = false
	return records
}

// saveFresh records one input's newly held tuples. It leaves out tracked ones, which their spouts emit again.
func (t *boltTask) saveFresh(input int, blob *checkpoint.Blob) {
	hs := &t.holds
	var frame *tuple.Frame
	var saved *heldRecord
	for _, h := range hs.fresh {
		if h.done || h.from.input != input || len(h.trees) > 0 {
			continue
		}
		if frame == nil {
			frame = t.node.Inputs[input].Schema.NewFrame()
			saved = new(heldRecord)
		}
		h.saved = saved
		h.savedRow = frame.Len()
		frame.AppendRange(h.from.frame, h.row, h.row+1)
	}
	if frame != nil {
		*saved = heldRecord{Held: t.recordHeld(input, frame, blob), left: frame.Len()}
		hs.saved = append(hs.saved, saved)
		hs.changed = true
	}
}

// recordHeld adds a frame to blob, which borrows it.
func (t *boltTask) recordHeld(input int, frame *tuple.Frame, blob *checkpoint.Blob) checkpoint.Held {
	return checkpoint.Held{
		Input: inputName(t.node.Inputs[input]), Task: t.index, Rows: frame.Len(), Done: make([]byte, (frame.Len()+7)/8),
		Record: blob.AddRows(frame, 0, frame.Len()),
	}
}

// returnHeld gives the bolt the tuples that it had not finished with at the last checkpoint.
func (n *node) returnHeld() error {
	for _, saved := range n.Restored.Held {
		data, err := n.graph.run.Store.Read(saved.Record)
		frame, err := checkpoint.Record{Data: data, Err: err}.Frame(nil)
		if err == nil {
			err = n.returnFrame(saved, frame)
		}
		if err := n.SkipDamage(err, fmt.Sprintf("up to %d held tuples", saved.Rows)); err != nil {
			return err
		}
	}
	return nil
}

func (n *node) returnFrame(saved checkpoint.Held, frame *tuple.Frame) error {
	input := n.inputFor(saved.Input)
	if field := n.missingField(input, frame.Schema()); field != "" {
		return n.Unusable(fmt.Sprintf("now uses the field %q, which it did not before", field))
	}
	fitted := n.Inputs[input].Schema.NewFrame()
	for row := range frame.Len() {
		if saved.Done[row/8]&(1<<(row%8)) != 0 {
			continue
		}
		if err := appendByName(fitted, frame.Tuple(row), tuple.NoParent); err != nil {
			return n.Unusable(fmt.Sprintf("cannot take back the tuples that it held (%v)", err))
		}
	}
	return n.inject(input, saved.Task, parcel{frame: fitted})
}
