package window

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/downspout-go/downspout/bolts/internal/keyed"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A kind is a way to cut a key's tuples into windows.
type kind interface {
	// place sets the part of each key, to where its row will be looked for.
	place(keys []keyed.Key, times []int64)
	// add puts a row in its windows, unless it is late.
	add(key keyed.Key, row int, time int64, out topology.Output) (inTime bool)
	expire(r keyed.Ref, out topology.Output)
}

type executor struct {
	*keyed.Clock
	*summary
	kind  kind
	table *keyed.Table
	key   []int
	empty []byte // the head of a new window
	total []byte // the head of several, merged
	late  []int32

	// Where the default stream has each field, or -1.
	start, end, time int
	keys, aggregates []int
	converter        tuple.Converter
}

func newExecutor(b *Bolt, task *topology.Task) (*executor, error) {
	output := task.Outputs[topology.Default]
	e := &executor{key: b.key, start: output.Index(StartField), end: output.Index(EndField), time: output.Index(tuple.TimeField)}
	for _, name := range b.By {
		e.keys = append(e.keys, output.Index(name))
	}
	for _, a := range b.Aggregates {
		e.aggregates = append(e.aggregates, output.Index(a.Name))
	}
	shape, timing, span := keyed.Shape{Grain: 1}, keyed.Timing{Clock: b.clock, Lateness: b.Lateness}, spanSize
	switch {
	case b.Count > 0:
		slide := cmp.Or(b.CountSlide, b.Count)
		e.kind = &counted{e, int64(slide), b.Count / slide}
		shape.Layout = fmt.Sprintf("windows of %d tuples every %d", b.Count, slide)
	case b.Gap > 0:
		e.kind = &sessions{e, int64(b.Gap)}
		shape = keyed.Shape{Layout: fmt.Sprintf("sessions with gaps of %s", b.Gap), Grain: keyed.Grain(b.Gap), Sorted: true}
		timing.Delay = int64(b.Gap)
	case b.Slide > 0 && b.Slide < b.Size:
		e.kind = &sliding{tumbling{executor: e, size: int64(b.Slide), early: 1}, int64(b.Size)}
		shape.Layout = fmt.Sprintf("windows of %s every %s", b.Size, b.Slide)
		timing.Delay, timing.Expiries = int64(b.Size), int(b.Size/b.Slide)
	default:
		e.kind, span = &tumbling{executor: e, size: int64(b.Size)}, 0
		shape.Layout, timing.Delay = fmt.Sprintf("windows of %s", b.Size), int64(b.Size)
	}
	e.summary = newSummary(b.Aggregates, task.Input, span)
	e.empty, e.total = make([]byte, e.head), make([]byte, e.head)
	shape.Layout += fmt.Sprintf(" in %s time by %v: %s", b.clock, b.By, e.layout)
	shape.Head, timing.Expire = e.head, e.kind.expire
	var err error
	if e.table, err = keyed.Open(task, shape); err != nil {
		return nil, err
	}
	e.Clock = keyed.NewClock(task, e.table, timing)
	return e, nil
}

func (e *executor) Execute(_ context.Context, in *tuple.Frame, out topology.Output) error {
	keys, times, faults := e.table.Keys(in, e.key), e.Times(in), e.read(in)
	e.kind.place(keys, times)
	e.late = e.late[:0]
	for row, time := range times {
		e.table.Prefetch(keys, row)
		switch {
		case faults != nil && faults[row] != nil:
			out.Reject(in.Tuple(row), faults[row])
		case time != keyed.NoTime && e.kind.add(keys[row], row, time, out):
		case e.Refuse(in, row, out):
			e.late = append(e.late, int32(row))
		}
	}
	keyed.Pass(in, e.late, out, Late)
	return nil
}

// Finish closes every window.
func (e *executor) Finish(ctx context.Context, out topology.Output) error {
	if c, isCounted := e.kind.(*counted); isCounted {
		c.finish(out)
	}
	return e.Clock.Finish(ctx, out)
}

// span is the start of a head, in all but tumbling windows.
type span []byte

func (s span) first() int64  { return readInt(s) }
func (s span) last() int64   { return readInt(s[8:]) }
func (s span) tuples() int64 { return readInt(s[16:]) }

func (s span) include(first, last, tuples int64) {
	if s.tuples() > 0 {
		first, last = min(first, s.first()), max(last, s.last())
	}
	putInt(s, first)
	putInt(s[8:], last)
	putInt(s[16:], s.tuples()+tuples)
}

// observeIn adds a row to a record that has a span.
func (e *executor) observeIn(r keyed.Ref, row int, time int64) keyed.Ref {
	span(e.table.Update(r)).include(time, time, 1)
	return e.observe(e.table, r, row, time)
}

func (e *executor) mergeHeads(head, other []byte) {
	span(head).include(span(other).first(), span(other).last(), span(other).tuples())
	e.mergeTallies(head, other)
}

// gatherOne makes a record the window that emit will emit, and returns its head.
func (e *executor) gatherOne(r keyed.Ref) []byte {
	e.reset()
	e.absorb(e.table.Value(r))
	return e.table.Value(r)
}

// gather does the same for the records from first on that start before a time.
func (e *executor) gather(first keyed.Ref, before int64) []byte {
	e.reset()
	clear(e.total)
	for r := first; r != 0 && span(e.table.Value(r)).first() < before; r = e.table.After(r, first) {
		e.mergeHeads(e.total, e.table.Value(r))
		e.absorb(e.table.Value(r))
	}
	return e.total
}

// emit emits the gathered window of a record's key. One whose result does not fit its type is a dead letter.
func (e *executor) emit(r keyed.Ref, head []byte, start, end, time int64, out topology.Output) {
	frame := keyed.Frame(out, topology.Default, tuple.FrameBytes)
	for i, at := range [...]int{e.start, e.end, e.time} {
		if at >= 0 {
			frame.Column(at).AppendInt([...]int64{start, end, time}[i])
		}
	}
	var fault error
	fail := func(column *tuple.Column, err error) {
		if fault = fmt.Errorf("field %q: %w", column.Field().Name, err); column.Len() == frame.Len() {
			column.AppendNull()
		}
	}
	key := e.table.KeyBytes(r)
	for _, at := range slices.Backward(e.keys) {
		var text []byte
		if key, text = tuple.CutKey(key); at < 0 {
			continue
		}
		if text == nil {
			frame.Column(at).AppendNull()
		} else if err := e.converter.Parse(frame.Column(at), text); err != nil {
			fail(frame.Column(at), err)
		}
	}
	for i, at := range e.aggregates {
		if at >= 0 {
			if err := e.results[i].appendTo(frame.Column(at), head); err != nil {
				fail(frame.Column(at), err)
			}
		}
	}
	if frame.EndRow(tuple.NoParent); fault != nil {
		out.Reject(frame.Tuple(frame.Len()-1), fault)
		frame.Truncate(frame.Len() - 1)
	}
}
