package keyed

import (
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// Nulls returns how many of a row's fields are null.
func Nulls(frame *tuple.Frame, fields []int, row int) (count int) {
	for _, i := range fields {
		if frame.Column(i).IsNull(row) {
			count++
		}
	}
	return count
}

// Pass emits rows of the input unchanged.
func Pass(in *tuple.Frame, rows []int32, out topology.Output, stream string) {
	if len(rows) == 0 {
		return
	}
	frame := out.Frame(stream)
	for i, field := range frame.Schema().Fields() {
		if len(rows) == in.Len() {
			frame.Column(i).AppendRange(in.Named(field.Name), 0, len(rows))
		} else {
			frame.Column(i).AppendRows(in.Named(field.Name), rows)
		}
	}
	frame.EndRows(rows)
}

// Frame returns the frame for a stream's next row, after sending on one that is full.
func Frame(out topology.Output, stream string) *tuple.Frame {
	frame := out.Frame(stream)
	if frame.Len()%32 == 31 && frame.Full() { // Full looks at every column, so it is asked only now and then.
		out.Flush()
		return out.Frame(stream)
	}
	return frame
}
