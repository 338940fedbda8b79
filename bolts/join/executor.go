package join

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/bolts/internal/keyed"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A matcher is a way to pair tuples.
type matcher interface {
	// place sets the part of each key, to where its row will be kept.
	place(keys []keyed.Key, times []int64, side int)
	// isLate reports whether a row with this time, which may be keyed.NoTime, must be refused.
	isLate(key keyed.Key, side int, time int64) bool
	// add takes a tuple whose key has no nulls.
	add(key keyed.Key, side int, time int64, value []byte, out topology.Output)
	expire(r keyed.Ref, out topology.Output)
}

type executor struct {
	*keyed.Clock
	*Bolt
	matcher matcher
	table   *keyed.Table
	kept    [][]kept // by side

	joined, expired, late stream

	row    int        // of the input, or tuple.NoParent
	value  []byte     // that row, encoded
	text   []byte     // one of its fields
	chosen [][][]byte // by side, the cells of the tuple in the next result; empty for none
	sizes  []int      // by side, the bytes of that tuple

	marks                  []pastMark
	unmatched, expirations *atomic.Int64
}

// A stream has the cells that each of its fields is taken from.
type stream struct {
	name    string
	origins [][]origin
	extra   int // which of them is tuple.ExtraField, or -1
}

func newExecutor(b *Bolt, task *topology.Task) *executor {
	sides := len(b.plan.sides)
	e := &executor{
		Bolt: b, row: tuple.NoParent,
		kept: make([][]kept, sides), chosen: make([][][]byte, sides), sizes: make([]int, sides),
		unmatched: task.Meter("unmatched_total"), expirations: task.Meter("expired_total"),
	}
	e.joined = e.newStream(task, topology.Default)
	e.expired = e.newStream(task, Expired)
	e.late = e.newStream(task, Late)
	return e
}

// newStream adds the stream's fields to e.kept. A field that no output stream uses is not copied into the table.
func (e *executor) newStream(task *topology.Task, name string) stream {
	s := stream{name: name, extra: -1}
	for _, field := range task.Outputs[name].Fields() {
		if field.Name == tuple.ExtraField && field.Type == tuple.JSON {
			s.extra = len(s.origins)
		}
		var origins []origin
		if i := slices.IndexFunc(e.plan.columns, func(c column) bool { return c.Name == field.Name }); i >= 0 {
			for _, from := range e.plan.columns[i].origins {
				cell := kept{e.plan.sides[from.side].schema.Fields()[from.field].Name, uint8(field.Type), from.field}
				if !slices.Contains(e.kept[from.side], cell) {
					e.kept[from.side] = append(e.kept[from.side], cell)
				}
				origins = append(origins, origin{from.side, slices.Index(e.kept[from.side], cell)})
			}
		}
		s.origins = append(s.origins, origins)
	}
	return s
}

func (e *executor) Execute(_ context.Context, in *tuple.Frame, out topology.Output) error {
	side := out.Input()
	key := e.plan.sides[side].key
	keys, times := e.table.Keys(in, key), e.Times(in, out)
	e.matcher.place(keys, times, side)
	for row, time := range times {
		e.table.Prefetch(keys, row)
		e.BeginRow(row)
		e.row = row
		switch value := e.encode(in, side, row); {
		case e.IsFuture(time), e.matcher.isLate(keys[row], side, time):
			if e.Refuse(in, row, out) {
				e.emitAlone(e.late, value, out)
			}
		case keyed.Nulls(in, key, row) > 0:
			e.emitUnmatched(value, out)
		default:
			e.matcher.add(keys[row], side, time, value, out)
		}
	}
	e.row = tuple.NoParent
	return nil
}

func (e *executor) encode(in *tuple.Frame, side, row int) []byte {
	value := appendHead(e.value[:0], side)
	for i := range e.kept[side] {
		field := &e.kept[side][i]
		if column := in.Column(field.index); column.Type() == tuple.Type(field.Type) || column.IsNull(row) {
			value = appendCell(value, column, row)
		} else {
			e.text = column.AppendText(e.text[:0], row)
			value = appendBytes(value, e.text)
		}
	}
	e.value = value
	return value
}

// choose puts a tuple in the next result.
func (e *executor) choose(value []byte) {
	side := sideOf(value)
	e.chosen[side] = splitCells(e.chosen[side][:0], value)
	e.sizes[side] = len(value)
}

func (e *executor) omit(side int) {
	e.chosen[side] = e.chosen[side][:0]
	e.sizes[side] = 0
}

// emit emits the chosen tuples as one. A field with no origins is InputField, which names side.
func (e *executor) emit(to stream, side int, out topology.Output) {
	frame := keyed.Frame(out, to.name, slices.Max(e.sizes))
	for i, origins := range to.origins {
		if origins == nil {
			frame.Column(i).AppendString(e.plan.sides[side].name)
			continue
		}
		var cell []byte
		for _, from := range origins {
			switch cells := e.chosen[from.side]; {
			case len(cells) == 0 || cells[from.field] == nil:
			case cell == nil:
				cell = cells[from.field]
			case i == to.extra:
				cell = mergeObjects(cell, cells[from.field])
			}
		}
		readCell(frame.Column(i), cell)
	}
	frame.EndRow(e.row)
}

// mergeObjects joins the keys of two messages that no field took, by the same rule as fields.
func mergeObjects(first, second []byte) []byte {
	var merged, others map[string]json.RawMessage
	if json.Unmarshal(first, &merged) != nil || json.Unmarshal(second, &others) != nil || len(others) == 0 {
		return first
	}
	for key, value := range merged {
		if string(value) != "null" || others[key] == nil {
			others[key] = value
		}
	}
	object := []byte{'{'}
	for _, key := range slices.Sorted(maps.Keys(others)) {
		object = append(append(append(tuple.AppendQuoted(object, []byte(key)), ':'), others[key]...), ',')
	}
	object[len(object)-1] = '}'
	return object
}

func (e *executor) emitAlone(to stream, value []byte, out topology.Output) {
	for side := range e.chosen {
		e.omit(side)
	}
	e.choose(value)
	e.emit(to, sideOf(value), out)
}

// emitUnmatched gives up on a tuple that is in no result.
func (e *executor) emitUnmatched(value []byte, out topology.Output) {
	e.unmatched.Add(1)
	if e.Kind == full || e.Kind != inner && sideOf(value) == 0 {
		e.emitAlone(e.joined, value, out)
		return
	}
	e.expirations.Add(1)
	e.emitAlone(e.expired, value, out)
}

// A pastMark is where event time stood at some time of arrival.
type pastMark struct {
	mark    time.Time
	arrived int64
}

// Watermark holds event time back for the tuples that are waiting. When they wait by arrival, their event
// times are no earlier than the watermark that was in force when they came.
func (e *executor) Watermark(ctx context.Context, mark time.Time, out topology.Output) (time.Time, error) {
	passed, err := e.Clock.Watermark(ctx, mark, out)
	if e.time.Clock == keyed.ByEvent {
		return passed, err
	}
	if e.Match == latest {
		return mark, err
	}
	if e.marks == nil {
		e.marks = []pastMark{{}} // Nothing is known of the tuples from before.
	}
	if now := time.Now().UnixNano(); now-e.marks[len(e.marks)-1].arrived >= keyed.Grain(e.Within) {
		e.marks = append(e.marks, pastMark{mark, now})
	}
	for len(e.marks) > 1 && e.marks[1].arrived < passed.UnixNano() {
		e.marks = e.marks[1:]
	}
	return e.marks[0].mark, err
}
