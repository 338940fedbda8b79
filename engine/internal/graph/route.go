package graph

import (
	"context"
	"fmt"
	"iter"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/downspout-go/downspout/engine/internal/acks"
	"github.com/downspout-go/downspout/engine/internal/eventtime"
	"github.com/downspout-go/downspout/internal/guard"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A parcel is a finished frame on its way out of a task.
type parcel struct {
	frame  *tuple.Frame
	trees  acks.Trees
	direct []int // the task for each row of a direct stream
	sender int
	order  eventtime.Order
	turn   int64 // at the bolt that it is being queued for
}

// A route is one task's way to one subscription.
type route struct {
	to       *node
	input    int
	kind     topology.GroupingKind
	fields   []int
	owners   [topology.KeyGroups]uint8 // the task for each key group
	chooser  topology.Chooser
	next     int       // where the round of shuffling stands
	sent     []int     // tuples for each task, under the partial key grouping
	rows     [][]int32 // the rows of the current frame for each task
	keys     []byte
	keyEnds  []int
	chosen   []int
	received *[]int // collects the ids of the tasks that got something
}

func newRoute(to *node, input int, received *[]int) *route {
	subscription := to.Inputs[input]
	r := &route{
		to: to, input: input, kind: subscription.Grouping.Kind, received: received,
		next: rand.N(to.Tasks), sent: make([]int, to.Tasks), rows: make([][]int32, to.Tasks),
	}
	for _, name := range subscription.Grouping.Fields {
		r.fields = append(r.fields, subscription.Schema.Index(name))
	}
	for group := range r.owners {
		owner := topology.Owner(group, to.Tasks)
		if to.queues[owner] == nil {
			owner %= to.graph.run.Workers // One frame for each worker, which divides it among its own tasks.
		}
		r.owners[group] = uint8(owner)
	}
	if r.kind == topology.KindCustom {
		r.chooser = subscription.Grouping.NewChooser(to.Tasks)
	}
	return r
}

// send queues the parcel's rows for the tasks that the grouping chooses. It blocks while a queue is full.
func (r *route) send(p parcel) error {
	tasks := r.to.Tasks
	switch {
	case r.kind == topology.KindDirect, r.kind == topology.KindCustom:
	case tasks == 1, r.kind == topology.KindGlobal:
		return r.sendWhole(0, p)
	case r.to.turns != nil:
		return r.to.turns.issue(func(turn int64) error {
			p.turn = turn
			return r.sendWhole(r.to.here[turn%int64(len(r.to.here))], p)
		})
	case r.kind == topology.KindLocalOrShuffle, r.kind == topology.KindNone:
		return r.sendWhole(r.leastBusy(), p)
	case r.kind == topology.KindAll:
		for task := range tasks {
			if err := r.sendWhole(task, p); err != nil {
				return err
			}
		}
		return nil
	}
	for task := range r.rows {
		r.rows[task] = r.rows[task][:0]
	}
	if err := guard.Call(func() error { return r.divide(p) }); err != nil { // A Chooser may panic.
		return err
	}
	for task, rows := range r.rows {
		var err error
		if len(rows) == p.frame.Len() && r.kind != topology.KindCustom {
			err = r.sendWhole(task, p)
		} else if len(rows) > 0 {
			selected := parcel{frame: p.frame.Select(rows), trees: p.trees.Select(rows), sender: p.sender, order: p.order.Select(rows)}
			err = r.enqueue(task, selected)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *route) leastBusy() int {
	queues, here := r.to.queues, r.to.here
	r.next = (r.next + 1) % len(here)
	best := here[r.next]
	for i := range here {
		if task := here[(r.next+i)%len(here)]; len(queues[task]) < len(queues[best]) {
			best = task
		}
	}
	return best
}

func (r *route) divide(p parcel) error {
	tasks := r.to.Tasks
	give := func(task, row int) { r.rows[task] = append(r.rows[task], int32(row)) }
	switch r.kind {
	case topology.KindShuffle:
		for row := range p.frame.Len() {
			r.next++
			if r.next == tasks {
				r.next = 0
			}
			give(r.next, row)
		}
	case topology.KindFields:
		for row, key := range r.keysOf(p.frame) {
			give(int(r.owners[topology.KeyGroup(key)]), row)
		}
	case topology.KindPartialKey:
		for row, key := range r.keysOf(p.frame) {
			give(r.lessUsed(xxh3.Hash(key)), row)
		}
	case topology.KindDirect:
		for row, id := range p.direct[:p.frame.Len()] {
			if task := id - r.to.firstTask; task >= 0 && task < tasks { // Others are for another subscriber.
				give(task, row)
			}
		}
	default:
		for row := range p.frame.Len() {
			if err := r.choose(p.frame.Tuple(row)); err != nil {
				return err
			}
		}
	}
	return nil
}

// keysOf yields each row's key. It writes them all first: hashing bytes that were only just written stalls the CPU.
func (r *route) keysOf(frame *tuple.Frame) iter.Seq2[int, []byte] {
	keys, ends, varying := r.keys[:0], r.keyEnds[:0], r.fields
	for len(varying) > 1 && isConstant(frame.Column(varying[0])) { // Such as a request id, which is then written once.
		keys = frame.AppendKey(keys, 0, varying[:1])
		varying = varying[1:]
	}
	shared := len(keys)
	for row := range frame.Len() {
		if shared > 0 {
			keys = append(keys, keys[:shared]...)
		}
		keys = frame.AppendKey(keys, row, varying)
		ends = append(ends, len(keys))
	}
	r.keys, r.keyEnds = keys, ends
	return func(yield func(int, []byte) bool) {
		start := shared
		for row, end := range ends {
			if !yield(row, keys[start:end]) {
				return
			}
			start = end
		}
	}
}

// isConstant reports whether a column of numbers has one value throughout.
func isConstant(column *tuple.Column) bool {
	values := column.Ints()
	return len(values) > 0 && len(column.Nulls()) == 0 && slices.Equal(values[1:], values[:len(values)-1])
}

// lessUsed picks one of a key's two tasks.
func (r *route) lessUsed(hash uint64) int {
	tasks := uint64(r.to.Tasks)
	task := hash % tasks
	if other := (task + 1 + bits.RotateLeft64(hash, 32)%(tasks-1)) % tasks; r.sent[other] < r.sent[task] {
		task = other
	}
	r.sent[task]++
	return int(task)
}

func (r *route) choose(t tuple.Tuple) error {
	r.chosen = r.chooser(t, r.chosen[:0])
	for _, task := range r.chosen {
		if task < 0 || task >= r.to.Tasks {
			return fmt.Errorf("the custom grouping into %q chose task %d of %d", r.to.Name, task, r.to.Tasks)
		}
		r.rows[task] = append(r.rows[task], int32(t.Row()))
	}
	return nil
}

func (r *route) sendWhole(task int, p parcel) error {
	p.frame.Retain()
	return r.enqueue(task, p)
}

// enqueue takes over the parcel's frame.
func (r *route) enqueue(task int, p parcel) error {
	if r.received != nil {
		*r.received = append(*r.received, r.to.firstTask+task)
	}
	queue := r.to.queues[task]
	if queue == nil {
		r.sendAway(task, p)
		return nil
	}
	run := r.to.graph.run
	message := envelope{
		frame: p.frame, input: r.input, sender: p.sender, size: p.frame.Footprint(), trees: p.trees,
		order: p.order, turn: p.turn,
	}
	message.trees.Retain()
	run.Budget.Take(message.size)
	if err := put(run.Life, queue, message); err != nil {
		return err
	}
	// A large frame takes several places, so that a queue's memory is bounded as well as its length.
	for range min(message.size/placeBytes, queueFrames) {
		if err := put(run.Life, queue, envelope{}); err != nil {
			return err
		}
	}
	return nil
}

func put(ctx context.Context, queue chan<- envelope, message envelope) error {
	select {
	case queue <- message: // The usual case, without the cost of a full select.
		return nil
	default:
	}
	select {
	case queue <- message:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
