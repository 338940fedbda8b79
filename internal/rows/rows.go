// Package rows is the plumbing of components that take one tuple at a time: it writes values and structs into a task's
// frames, and reads structs from them.
package rows

import (
	"encoding/json"
	"fmt"

	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/tuple"
)

// Frames is the output of a spout or a bolt.
type Frames interface {
	Frame(stream string) *tuple.Frame
}

// A Writer turns values into rows. A row that does not fit is left out whole.
type Writer struct {
	// Count is the number of rows since Begin, and Last is the stream of the last one.
	Count int
	Last  string

	measured  int // what Count was when Fills last looked at the bytes
	bytes     int
	streams   []*stream
	frames    Frames
	converter tuple.Converter
	json      *tuple.Column
}

type stream struct {
	name    string
	fields  []tuple.Field
	direct  bool
	frame   *tuple.Frame
	columns []*tuple.Column // for each of fields; nil if nothing uses it
	kept    int
}

// Declare adds a stream.
func (w *Writer) Declare(name string, fields []tuple.Field, direct bool) {
	w.streams = append(w.streams, &stream{name: name, fields: fields, direct: direct, columns: make([]*tuple.Column, len(fields))})
}

// Begin forgets the earlier frames, which have been sent.
func (w *Writer) Begin(frames Frames) {
	w.frames = frames
	w.Count, w.measured, w.bytes = 0, 0, 0
	for _, s := range w.streams {
		s.frame, s.kept = nil, 0
	}
}

// measureEvery is how many rows are written between two looks at their bytes, which take a visit to every column.
const measureEvery = 64

// Fills reports whether the rows since Begin are as many, or as large, as a number of full frames.
func (w *Writer) Fills(frames int) bool {
	if w.Count >= w.measured+min(w.measured+1, measureEvery) { // The first rows may be huge, so those are looked at sooner.
		w.measure()
	}
	return w.Count >= frames*tuple.FrameRows || w.bytes >= frames*tuple.FrameBytes
}

func (w *Writer) measure() {
	w.measured, w.bytes = w.Count, 0
	for _, s := range w.streams {
		if s.frame != nil {
			w.bytes += s.frame.Size(0, s.frame.Len())
		}
	}
}

// Write adds a row of Go values. Direct says whether the caller will name a task for it.
func (w *Writer) Write(name string, direct bool, parent int, values []any) error {
	s, err := w.open(name, direct, len(values))
	if err != nil {
		return err
	}
	for i, column := range s.columns {
		if column != nil && !appendPlain(column, values[i]) {
			if err := w.converter.Append(column, values[i]); err != nil {
				return s.abandon(i, err)
			}
		}
	}
	w.end(s, parent)
	return nil
}

// appendPlain is the short way for the commonest values, when they need no conversion.
func appendPlain(column *tuple.Column, value any) bool {
	if text, ok := value.(string); ok && column.Type() == tuple.String {
		column.AppendString(text)
	} else if number, ok := value.(int); ok && column.Type() == tuple.Int {
		column.AppendInt(int64(number))
	} else {
		return false
	}
	return true
}

// WriteJSON adds a row of JSON values.
func (w *Writer) WriteJSON(name string, direct bool, parent int, values []json.RawMessage) error {
	s, err := w.open(name, direct, len(values))
	if err != nil {
		return err
	}
	if w.json == nil {
		w.json = tuple.NewColumn(tuple.Field{Type: tuple.JSON})
	}
	for i, column := range s.columns {
		if column == nil {
			continue
		}
		if w.json.Truncate(0); string(values[i]) == "null" {
			w.json.AppendNull()
		} else {
			w.json.AppendBytes(values[i])
		}
		if err := w.converter.Convert(column, w.json, 0); err != nil {
			return s.abandon(i, err)
		}
	}
	w.end(s, parent)
	return nil
}

func (w *Writer) open(name string, direct bool, values int) (*stream, error) {
	for _, s := range w.streams {
		if s.name != name {
			continue
		}
		if values != len(s.fields) || direct != s.direct {
			return nil, s.misuse(direct, values)
		}
		if s.frame == nil {
			s.frame = w.frames.Frame(s.name)
			for i, field := range s.fields {
				s.columns[i] = s.frame.Named(field.Name)
			}
		}
		return s, nil
	}
	return nil, w.undeclared(name)
}

func (w *Writer) undeclared(name string) error {
	var names []string
	for _, s := range w.streams {
		names = append(names, s.name)
	}
	if len(names) == 0 {
		return fmt.Errorf("stream %q was not declared; say which fields the component emits", name)
	}
	return fmt.Errorf("stream %q was not declared; %s", name, suggest.Hint(name, names))
}

func (s *stream) misuse(direct bool, values int) error {
	switch {
	case s.direct && !direct:
		return fmt.Errorf("stream %q is direct, so each of its tuples must name a task", s.name)
	case direct && !s.direct:
		return fmt.Errorf("stream %q is not direct, so its tuples cannot name a task", s.name)
	}
	return fmt.Errorf("stream %q has %d fields, but %d values were emitted", s.name, len(s.fields), values)
}

func (s *stream) abandon(field int, cause error) error {
	s.frame.Truncate(s.frame.Len())
	return fmt.Errorf("emitting field %q: %w", s.fields[field].Name, cause)
}

func (w *Writer) end(s *stream, parent int) {
	s.frame.EndRow(parent)
	w.Count, w.Last = w.Count+1, s.name
}

// Keep puts the rows so far beyond Undo.
func (w *Writer) Keep() {
	for _, s := range w.streams {
		if s.frame != nil {
			s.kept = s.frame.Len()
		}
	}
}

// Undo takes back the rows since Keep.
func (w *Writer) Undo() {
	for _, s := range w.streams {
		if s.frame != nil {
			s.frame.Truncate(s.kept)
		}
	}
}

// Touched yields the frames that have been written to since Begin.
func (w *Writer) Touched(yield func(*tuple.Frame) bool) {
	for _, s := range w.streams {
		if s.frame != nil && !yield(s.frame) {
			return
		}
	}
}
