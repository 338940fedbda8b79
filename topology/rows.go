package topology

import (
	"fmt"
	"maps"
	"slices"

	"github.com/downspout-go/downspout/tuple"
)

// Streams declares what a [Basic] bolt or a [BasicSpout] emits.
type Streams struct {
	// Emits are the fields of the default stream.
	Emits []tuple.Field
	// Named are further streams, and Direct those whose tuples each name their task.
	Named, Direct map[string][]tuple.Field
}

func (s Streams) all() map[string][]tuple.Field {
	all := map[string][]tuple.Field{}
	if s.Emits != nil {
		all[Default] = s.Emits
	}
	maps.Copy(all, s.Named)
	maps.Copy(all, s.Direct)
	return all
}

func (s Streams) declare(d *Declaration) {
	all := s.all()
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if _, direct := s.Direct[name]; direct {
			d.DirectStream(name, all[name]...)
		} else {
			d.Stream(name, all[name]...)
		}
	}
}

type frameSource interface {
	Frame(stream string) *tuple.Frame
}

// A rowWriter turns Go values into rows of a task's frames.
type rowWriter struct {
	streams   []*rowStream
	frames    frameSource
	converter tuple.Converter
	count     int    // rows since begin
	last      string // the stream of the last row
}

type rowStream struct {
	name    string
	fields  []tuple.Field
	frame   *tuple.Frame
	columns []*tuple.Column // for each of fields; nil if nothing uses it
	kept    int
}

func newRowWriter(declared Streams) rowWriter {
	var w rowWriter
	for name, fields := range declared.all() {
		w.streams = append(w.streams, &rowStream{name: name, fields: fields, columns: make([]*tuple.Column, len(fields))})
	}
	return w
}

// begin forgets the frames, which have been sent.
func (w *rowWriter) begin(frames frameSource) {
	w.frames, w.count = frames, 0
	for _, stream := range w.streams {
		stream.frame, stream.kept = nil, 0
	}
}

func (w *rowWriter) stream(name string) *rowStream {
	for _, stream := range w.streams {
		if stream.name != name {
			continue
		}
		if stream.frame == nil {
			stream.frame = w.frames.Frame(name)
			for i, field := range stream.fields {
				stream.columns[i] = stream.frame.Named(field.Name)
			}
		}
		return stream
	}
	panic(fmt.Errorf("stream %q was not declared", name))
}

func (w *rowWriter) write(name string, parent int, values []any) {
	stream := w.stream(name)
	if len(values) != len(stream.fields) {
		panic(fmt.Errorf("stream %q has %d fields, but %d values were emitted", stream.name, len(stream.fields), len(values)))
	}
	for i, column := range stream.columns {
		if column == nil {
			continue
		}
		if err := w.converter.Append(column, values[i]); err != nil {
			panic(fmt.Errorf("emitting field %q: %w", stream.fields[i].Name, err))
		}
	}
	stream.frame.EndRow(parent)
	w.count, w.last = w.count+1, stream.name
}

// keep puts the rows so far beyond undo, and returns their number.
func (w *rowWriter) keep() int {
	for _, stream := range w.streams {
		if stream.frame != nil {
			stream.kept = stream.frame.Len()
		}
	}
	return w.count
}

func (w *rowWriter) undo() {
	for _, stream := range w.streams {
		if stream.frame != nil {
			stream.frame.Truncate(stream.kept)
		}
	}
}
