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

// largeRow is the size from which a few rows fill a frame.
const largeRow = tuple.FrameBytes / 64

// Frame returns the frame for a stream's next row, of about the given size. It first sends on a frame that
// is full, so that a call that emits many rows never holds much.
func Frame(out topology.Output, stream string, size int) *tuple.Frame {
	frame := out.Frame(stream)
	// Full looks at every column, so among small rows it is asked only now and then.
	if (size >= largeRow || frame.Len()%32 == 0) && frame.Full() {
		out.Flush()
		return out.Frame(stream)
	}
	return frame
}
