package tuple

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"
)

// A frame is full at this many rows or bytes: enough to spread the cost of a hand-over between tasks,
// and small enough to stay in a core's cache.
const (
	FrameRows  = 2048
	FrameBytes = 256 << 10
)

// NoParent is the parent of a row that comes from no input row.
const NoParent = -1

// A Frame is a run of rows, held by column.
//
// To add a row, append one value to every column and call EndRow. A frame that a bolt receives is
// read-only, and is recycled when the call returns.
type Frame struct {
	schema   *Schema
	columns  []*Column
	parents  []int32 // one for each row
	origin   *Frame
	source   Source
	received int64 // Unix nanoseconds
	replayed bool
	refs     atomic.Int32
}

// Source names the part of a source that a spout's frame was read from.
type Source struct {
	Spout     string
	Partition string
	// Series, unless it is zero, stands for the same run of messages when the partition has another name, as a file
	// has after a rotation. It is the one field that a spout sets itself.
	Series uint64
}

// NewFrame returns an empty frame. Releasing it is optional, and saves an allocation.
func (s *Schema) NewFrame() *Frame {
	frame := s.frames.get()
	if frame == nil {
		return s.allocate()
	}
	frame.refs.Store(1)
	return frame
}

func (s *Schema) allocate() *Frame {
	frame := &Frame{schema: s, columns: make([]*Column, len(s.fields))}
	for i, field := range s.fields {
		frame.columns[i] = NewColumn(field)
	}
	frame.refs.Store(1)
	return frame
}

// NewAlike returns an empty frame of f's schema, with room for about as much as f holds. Filling it leaves no garbage.
func (f *Frame) NewAlike() *Frame {
	frame := f.schema.NewFrame()
	if cap(frame.parents) == 0 {
		frame.parents = roomFor(f.parents)
		for i, column := range frame.columns {
			like := f.columns[i]
			column.words, column.bytes, column.ends = roomFor(like.words), roomFor(like.bytes), roomFor(like.ends)
		}
	}
	return frame
}

func roomFor[T any](like []T) []T { return make([]T, 0, len(like)+len(like)/16) }

// Retain keeps the frame from being recycled until one more Release.
func (f *Frame) Retain() { f.refs.Add(1) }

// Release gives up one hold on the frame, and recycles it after the last.
func (f *Frame) Release() {
	if f.refs.Add(-1) != 0 {
		return
	}
	if f.origin != nil {
		f.origin.Release()
	}
	f.origin, f.source, f.received = nil, Source{}, 0
	f.replayed = false
	f.Truncate(0)
	f.schema.frames.put(f)
}

// Schema returns the frame's fields.
func (f *Frame) Schema() *Schema { return f.schema }

// Len returns the number of rows.
func (f *Frame) Len() int { return len(f.parents) }

// Column returns the column of the schema's ith field.
func (f *Frame) Column(i int) *Column { return f.columns[i] }

// Named returns the named field's column, or nil if the frame has none because nothing uses it.
func (f *Frame) Named(name string) *Column {
	if i := f.schema.Index(name); i >= 0 {
		return f.columns[i]
	}
	return nil
}

// Tuple returns a view of one row.
func (f *Frame) Tuple(row int) Tuple { return Tuple{frame: f, row: row} }

// EndRow completes a row. Its parent is the input row that it was made from, or NoParent; through it
// a dead letter finds the raw message.
func (f *Frame) EndRow(parent int) { f.parents = append(f.parents, int32(parent)) }

// EndRows completes one row for each parent, after whole runs of values were appended to the columns.
func (f *Frame) EndRows(parents []int32) { f.parents = append(f.parents, parents...) }

// Parents returns the parents of the rows of a frame that is being filled.
func (f *Frame) Parents() []int32 { return f.parents }

// Truncate keeps the first rows rows. Truncate(f.Len()) abandons a half-written row.
func (f *Frame) Truncate(rows int) {
	for _, column := range f.columns {
		column.Truncate(rows)
	}
	f.parents = f.parents[:rows]
}

// AppendRange adds the rows from up to to of src, which has the same fields, with their parents.
func (f *Frame) AppendRange(src *Frame, from, to int) {
	for i, column := range f.columns {
		column.AppendRange(src.columns[i], from, to)
	}
	f.parents = append(f.parents, src.parents[from:to]...)
}

// Select returns a new frame of the listed rows, which keep their origin.
func (f *Frame) Select(rows []int32) *Frame {
	selected := f.schema.NewFrame()
	for i, column := range selected.columns {
		column.AppendRows(f.columns[i], rows)
	}
	selected.EndRows(rows)
	selected.Descend(f)
	return selected
}

// View returns a read-only frame with f's rows and origin, and other columns: one for each field of
// schema, each as long as f. It borrows them all, and must not outlive f.
func (f *Frame) View(schema *Schema, columns []*Column) *Frame {
	view := &Frame{schema: schema, columns: columns, parents: f.parents, origin: f.origin, source: f.source, received: f.received}
	if f.isSpouts() {
		view.origin, view.parents = f, Sequence(f.Len())
	}
	view.replayed = f.replayed
	view.refs.Store(1 << 30) // Never recycled.
	return view
}

// Size returns the bytes of the values in the rows from up to to.
func (f *Frame) Size(from, to int) int {
	size := 0
	for _, column := range f.columns {
		size += column.Size(from, to)
	}
	return size
}

// Footprint returns the memory that the frame holds, spare room included.
func (f *Frame) Footprint() int {
	size := 4 * cap(f.parents)
	for _, column := range f.columns {
		size += column.footprint()
	}
	return size
}

// Full reports whether the frame should be sent on before more is added. It looks at every column,
// so a tight loop counts rows and bytes against FrameRows and FrameBytes instead.
func (f *Frame) Full() bool { return f.Len() >= FrameRows || f.Size(0, f.Len()) >= FrameBytes }

// Validate reports a column that does not have one value for each row.
func (f *Frame) Validate() error {
	for _, column := range f.columns {
		if column.Len() != f.Len() {
			return fmt.Errorf("field %q has %d values for %d rows", column.field.Name, column.Len(), f.Len())
		}
	}
	return nil
}

// Source returns where the frame's rows were read. It is zero for rows made on a tick.
func (f *Frame) Source() Source { return f.source }

// SetSource marks the frame as a spout's. The engine calls it.
func (f *Frame) SetSource(source Source) { f.source = source }

// Received returns when the source got the message behind the frame's first row, if that is known.
func (f *Frame) Received() (time.Time, bool) { return time.Unix(0, f.received), f.received != 0 }

// SetReceived is for a spout that knows when its source got a message; only the first call counts. Otherwise
// the engine takes the time of reading. The delay until delivery is measured from it.
func (f *Frame) SetReceived(at time.Time) {
	if f.received == 0 {
		f.received = at.UnixNano()
	}
}

// IsReplayed reports whether the frame's rows are replayed dead letters, or were made from those.
func (f *Frame) IsReplayed() bool { return f.replayed }

// SetReplayed marks the frame as one of replayed dead letters. The engine calls it.
func (f *Frame) SetReplayed() { f.replayed = true }

func (f *Frame) isSpouts() bool { return f.origin == nil && f.source.Spout != "" }

// Descend links a finished frame, whose parents are rows of input, to the spout's frame behind
// them. The engine calls it.
func (f *Frame) Descend(input *Frame) {
	f.source, f.origin, f.received = input.source, input.origin, input.received
	f.replayed = input.replayed
	if input.isSpouts() {
		f.origin = input
	} else {
		for i, parent := range f.parents {
			if parent != NoParent {
				f.parents[i] = input.parents[parent]
			}
		}
	}
	if f.origin != nil {
		f.origin.Retain()
	}
}

var sequence = countTo(8 * FrameRows)

// Sequence returns the row numbers 0 to n-1, which the caller must not change.
func Sequence(n int) []int32 {
	if n > len(sequence) {
		return countTo(n)
	}
	return slices.Clip(sequence[:n])
}

func countTo(n int) []int32 {
	rows := make([]int32, n)
	for i := range rows {
		rows[i] = int32(i)
	}
	return rows
}
