// Package standin has the components that take the place of a config's spouts and sinks, so that its
// bolts can be run on examples and samples.
package standin

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A Message is the text of some of a spout's fields. Others are null, but for the offset, which counts from 1.
type Message map[string]string

// A MessageError is a message that does not fit its spout's fields.
type MessageError struct {
	Index int
	Err   error
}

func (e *MessageError) Error() string { return e.Err.Error() }

// A Feeder has the streams of the spout that it stands in for. It emits its messages, and ends.
type Feeder struct {
	For      topology.Spout
	Messages []Message
	// Steps are in order, and need a Script.
	Steps []Step

	script *Script
	next   int
}

// Declare implements topology.Spout.
func (f *Feeder) Declare(d *topology.Declaration) error {
	err := f.For.Declare(d)
	d.Single = true
	return err
}

// Open implements topology.Spout.
func (f *Feeder) Open(context.Context, *topology.Task) (topology.Reader, error) { return f, nil }

// Next implements topology.Reader.
func (f *Feeder) Next(_ context.Context, out topology.SpoutOutput) error {
	for len(f.Steps) > 0 && f.Steps[0].After == f.next {
		if !f.script.reach(f, f.Steps[0].To) {
			return nil // The engine asks again.
		}
		f.Steps = f.Steps[1:]
	}
	end := len(f.Messages)
	if len(f.Steps) > 0 {
		end = f.Steps[0].After
	}
	if f.next == end {
		if f.script != nil {
			f.script.reach(f, endOfTime)
		}
		return io.EOF
	}
	for frame := out.Frame(topology.Default); f.next < end && !frame.Full(); f.next++ {
		if err := f.emit(frame); err != nil {
			frame.Truncate(frame.Len())
			return &MessageError{Index: f.next, Err: err}
		}
	}
	return nil
}

func (f *Feeder) emit(frame *tuple.Frame) error {
	message, offered := f.Messages[f.next], frame.Schema().Offered()
	for name := range message {
		if !slices.Contains(offered, name) {
			return fmt.Errorf("the spout has no field %q; %s", name, suggest.Hint(name, offered))
		}
	}
	var converter tuple.Converter
	for i, field := range frame.Schema().Fields() {
		var value any
		if text, given := message[field.Name]; given {
			value = text
		} else if field.Name == tuple.OffsetField {
			value = f.next + 1
		}
		if err := converter.Append(frame.Column(i), value); err != nil {
			return fmt.Errorf("field %q: %w", field.Name, err)
		}
	}
	frame.EndRow(tuple.NoParent)
	return nil
}
