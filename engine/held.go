package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// holds are the tuples that a task has not finished with.
type holds struct {
	count    int
	size     int
	current  *heldFrame
	frames   map[*heldFrame]bool
	fresh    []*held // not in any checkpoint
	released []*held // acked or failed in the current call
	saved    []*savedHolds
	changed  bool
}

// A heldFrame stays in memory while any of its rows is held.
type heldFrame struct {
	frame, view *tuple.Frame
	input       int
	replayed    bool
	size        int
	rows        int
	earliest    int64 // event time
}

type held struct {
	task  *boltTask
	from  *heldFrame
	row   int
	trees []*tree
	done  bool

	saved    *savedHolds
	savedRow int
}

// savedHolds is a record of held tuples, which is needed until they are all done.
type savedHolds struct {
	checkpoint.Held
	left int
}

func (t *boltTask) Hold(kept tuple.Tuple) topology.Held {
	if kept.Frame() != t.view {
		panic(errors.New("only a tuple of the frame being executed can be held"))
	}
	hs := &t.holds
	if hs.current == nil || hs.current.rows == 0 {
		t.in.frame.Retain()
		hs.current = &heldFrame{frame: t.in.frame, view: t.view, input: t.in.input, replayed: t.in.sender == fromReplay, size: t.in.size, earliest: endOfTime}
		if hs.frames == nil {
			hs.frames = map[*heldFrame]bool{}
		}
		hs.frames[hs.current], hs.size = true, hs.size+t.in.size
	}
	h := &held{task: t, from: hs.current, row: kept.Row(), trees: t.in.trees.of(kept.Row())}
	h.from.rows++
	if t.node.clock.matters {
		if times := eventTimes(t.view); times != nil && !times.IsNull(h.row) {
			h.from.earliest = min(h.from.earliest, times.Ints()[h.row])
		}
	}
	for _, tree := range h.trees {
		tree.unsettled.Add(1)
		tree.extend(t.period)
	}
	if len(hs.fresh) > 2*hs.count+tuple.FrameRows {
		hs.fresh = slices.DeleteFunc(hs.fresh, (*held).isDone)
	}
	t.repeatable, hs.count, hs.fresh = false, hs.count+1, append(hs.fresh, h)
	return h
}

func (t *boltTask) Anchor(stream string, anchors ...topology.Held) {
	filling := &t.stream(stream).filling
	for _, anchor := range anchors {
		filling.trees.attach(filling.frame.Len()-1, anchor.(*held).trees...)
	}
}

func (h *held) Tuple() tuple.Tuple { return h.from.view.Tuple(h.row) }
func (h *held) isDone() bool       { return h.done }

func (h *held) Ack() {
	if !h.done {
		h.done, h.task.repeatable = true, false
		h.task.holds.released = append(h.task.holds.released, h)
	}
}

func (h *held) Fail(reason error) {
	if len(h.trees) == 0 {
		h.Reject(reason)
	} else if !h.done {
		h.task.failed = append(h.task.failed, h.trees...)
	}
	h.Ack()
}

func (h *held) Reject(reason error) {
	if t := h.task; !h.done {
		t.awaitCheckpoint(h.trees)
		t.addLetter(inputName(t.node.Inputs[h.from.input]), h.from.replayed, h.Tuple(), cmp.Or(reason, topology.ErrFail))
	}
	h.Ack()
}

// releaseHolds lets go of acked and failed tuples, after what was anchored to them has been sent.
func (t *boltTask) releaseHolds() {
	hs := &t.holds
	for _, h := range hs.released {
		if len(t.states) > 0 {
			t.awaitCheckpoint(h.trees)
		}
		trees{h.trees}.add(-1)
		if hs.count--; h.saved != nil {
			h.saved.Done[h.savedRow/8] |= 1 << (h.savedRow % 8)
			h.saved.left--
			hs.changed = true
		}
		if h.from.rows--; h.from.rows == 0 {
			delete(hs.frames, h.from)
			hs.size -= h.from.size
			h.from.frame.Release()
		}
	}
	if len(hs.released) > 0 && hs.count == 0 {
		t.node.engine.mayEnd.raise()
	}
	hs.released = nil
}

// saveHolds adds the newly held tuples to blob, and returns every record that is still needed. Tracked
// tuples are left out: their spouts emit them again.
func (t *boltTask) saveHolds(blob *checkpoint.Blob) (records []checkpoint.Held, changed bool) {
	hs := &t.holds
	for i, input := range t.node.Inputs {
		var frame *tuple.Frame
		saved := &savedHolds{Held: checkpoint.Held{Input: inputName(input), Task: t.index}}
		for _, h := range hs.fresh {
			if !h.done && h.from.input == i && len(h.trees) == 0 {
				if frame == nil {
					frame = input.Schema.NewFrame()
				}
				h.saved, h.savedRow = saved, frame.Len()
				frame.AppendRange(h.from.frame, h.row, h.row+1)
			}
		}
		if frame != nil {
			saved.Rows, saved.left, saved.Done = frame.Len(), frame.Len(), make([]byte, (frame.Len()+7)/8)
			saved.Record = blob.Add(frame.Encode(nil, 0, frame.Len())...)
			hs.saved, hs.changed = append(hs.saved, saved), true
		}
	}
	hs.saved = slices.DeleteFunc(hs.saved, func(saved *savedHolds) bool { return saved.left == 0 })
	for _, saved := range hs.saved {
		record := saved.Held
		record.Done = slices.Clone(record.Done)
		records = append(records, record)
	}
	changed, hs.changed, hs.fresh = hs.changed, false, nil
	return records, changed
}

// returnHeld gives the bolt the tuples that it held at the last checkpoint.
func (n *node) returnHeld() error {
	for _, saved := range n.saved.Held {
		data, err := n.engine.store.Read(saved.Record)
		frame, err := decodeFrame(checkpoint.Record{Data: data, Err: err}, nil)
		if err != nil {
			if err := n.reportDamage(err, fmt.Sprintf("up to %d held tuples", saved.Rows)); err != nil {
				return err
			}
			continue
		}
		input := n.inputFor(saved.Input)
		if field := n.missingField(input, frame.Schema()); field != "" {
			return unusable(n.Name, &n.saved, fmt.Sprintf("now uses the field %q, which it did not before", field))
		}
		fitted := n.Inputs[input].Schema.NewFrame()
		for row := range frame.Len() {
			if saved.Done[row/8]&(1<<(row%8)) != 0 {
				continue
			}
			if err := appendByName(fitted, frame.Tuple(row), tuple.NoParent); err != nil {
				return unusable(n.Name, &n.saved, fmt.Sprintf("cannot take back the tuples that it held (%v)", err))
			}
		}
		if err := n.inject(input, saved.Task, parcel{frame: fitted}); err != nil {
			return err
		}
	}
	return nil
}
