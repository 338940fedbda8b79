package topologytest

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A Feeder is a spout that emits what the test feeds it. It remembers every row, and after a restart on
// the same state it resumes at its saved position, as Kafka would.
type Feeder struct {
	// Tracked gives each row its number, from 0, as a message id.
	Tracked bool
	// FrameRows limits the rows in one frame.
	FrameRows int

	fields  []tuple.Field
	mu      sync.Mutex
	rows    [][]any
	ended   bool
	changed chan struct{}
	acked   []int
	failed  []int
}

// NewFeeder returns a Feeder whose default stream has the given fields.
func NewFeeder(fields ...tuple.Field) *Feeder {
	return &Feeder{FrameRows: tuple.FrameRows, fields: fields, changed: make(chan struct{})}
}

// Rows returns a spout that emits the rows and ends.
func Rows(fields []tuple.Field, rows ...[]any) *Feeder {
	feeder := NewFeeder(fields...)
	feeder.rows, feeder.ended = rows, true
	return feeder
}

// Messages returns a spout that emits the messages, with offsets from 0, and ends.
func Messages(raw ...string) *Feeder {
	rows := make([][]any, len(raw))
	for i, message := range raw {
		rows[i] = []any{message, i}
	}
	return Rows([]tuple.Field{{Name: tuple.RawField, Type: tuple.String}, {Name: tuple.OffsetField, Type: tuple.Int}}, rows...)
}

// Feed adds one row, with a value for each field.
func (f *Feeder) Feed(values ...any) { f.change(func() { f.rows = append(f.rows, values) }) }

// End makes the spout end after the rows that it has been fed.
func (f *Feeder) End() { f.change(func() { f.ended = true }) }

func (f *Feeder) change(edit func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	edit()
	close(f.changed)
	f.changed = make(chan struct{})
}

// Acked returns the numbers of the tracked rows that were acked, in ascending order.
func (f *Feeder) Acked() []int { return f.sorted(&f.acked) }

// Failed returns the numbers of the tracked rows that failed, in ascending order.
func (f *Feeder) Failed() []int { return f.sorted(&f.failed) }

func (f *Feeder) sorted(ids *[]int) []int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Sorted(slices.Values(*ids))
}

// Declare implements topology.Spout.
func (f *Feeder) Declare(d *topology.Declaration) error {
	d.Single = true
	d.Stream(topology.Default, f.fields...)
	return nil
}

// Open implements topology.Spout.
func (f *Feeder) Open(_ context.Context, task *topology.Task) (topology.Reader, error) {
	return &feederReader{feeder: f, task: task, next: int(task.Positions["rows"].Offset)}, nil
}

type feederReader struct {
	feeder    *Feeder
	task      *topology.Task
	next      int
	converter tuple.Converter
}

func (r *feederReader) Next(ctx context.Context, out topology.SpoutOutput) error {
	f := r.feeder
	f.mu.Lock()
	rows, ended, changed := f.rows, f.ended, f.changed
	f.mu.Unlock()
	switch {
	case r.next < len(rows):
		r.task.SetLag("", topology.Behind)
	case ended:
		return io.EOF
	default:
		r.task.SetLag("", topology.CaughtUp)
		select {
		case <-changed:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	frame := out.Frame(topology.Default)
	for end := min(len(rows), r.next+f.FrameRows); r.next < end; r.next++ {
		for i, field := range f.fields {
			if column := frame.Named(field.Name); column != nil {
				if err := r.converter.Append(column, rows[r.next][i]); err != nil {
					frame.Truncate(frame.Len())
					return fmt.Errorf("row %d, field %q: %w", r.next, field.Name, err)
				}
			}
		}
		if frame.EndRow(tuple.NoParent); f.Tracked {
			out.Track(topology.Default, r.next)
		}
	}
	out.SetPosition("rows", topology.Position{Offset: int64(r.next)})
	return nil
}

func (r *feederReader) Ack(id any)  { r.note(&r.feeder.acked, id) }
func (r *feederReader) Fail(id any) { r.note(&r.feeder.failed, id) }

func (r *feederReader) note(ids *[]int, id any) {
	r.feeder.mu.Lock()
	defer r.feeder.mu.Unlock()
	*ids = append(*ids, id.(int))
}
