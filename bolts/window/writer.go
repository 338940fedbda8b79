package window

import (
	"fmt"
	"slices"

	"github.com/downspout-go/downspout/bolts/internal/keyed"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A writer makes the rows of the default stream.
type writer struct {
	*summary
	// Where the stream has each field, or -1.
	startAt, endAt, timeAt, statusAt int
	keysAt, resultsAt                []int

	converter tuple.Converter
	fault     error // of the row being written
}

// A heading is what a row says of its window, beside the aggregates.
type heading struct {
	key              []byte
	start, end, time int64
	status           string
}

func newWriter(b *Bolt, s *summary, output *tuple.Schema) *writer {
	w := &writer{
		summary: s, startAt: output.Index(StartField), endAt: output.Index(EndField),
		timeAt: output.Index(tuple.TimeField), statusAt: output.Index(StatusField),
	}
	for _, name := range b.By {
		w.keysAt = append(w.keysAt, output.Index(name))
	}
	for _, result := range s.results {
		w.resultsAt = append(w.resultsAt, output.Index(result.Name))
	}
	return w
}

// emit emits a window, given its head and with its items in the bags, which it then empties. A window whose
// result does not fit its type is a dead letter.
func (w *writer) emit(h heading, head []byte, out topology.Output) {
	size := len(h.key)
	if len(w.bags) > 0 {
		size = tuple.FrameBytes // A bag's result can be of any size.
	}
	frame := keyed.Frame(out, topology.Default, size)
	w.fault = nil
	w.writeHeading(frame, h)
	for i, at := range w.resultsAt {
		if at >= 0 {
			w.check(frame, at, w.appendResult(frame.Column(at), &w.results[i], head))
		}
	}
	w.reset()
	frame.EndRow(tuple.NoParent)
	if w.fault == nil {
		return
	}
	if h.status != statusEarly { // The final row will be the letter, if it still does not fit.
		out.Reject(frame.Tuple(frame.Len()-1), w.fault)
	}
	frame.Truncate(frame.Len() - 1)
}

func (w *writer) writeHeading(frame *tuple.Frame, h heading) {
	times := [...]int64{h.start, h.end, h.time}
	for i, at := range [...]int{w.startAt, w.endAt, w.timeAt} {
		if at >= 0 {
			frame.Column(at).AppendInt(times[i])
		}
	}
	if w.statusAt >= 0 {
		frame.Column(w.statusAt).AppendString(h.status)
	}
	for _, at := range slices.Backward(w.keysAt) {
		var text []byte
		h.key, text = tuple.CutKey(h.key)
		switch {
		case at < 0:
		case text == nil:
			frame.Column(at).AppendNull()
		default:
			w.check(frame, at, w.converter.Parse(frame.Column(at), text))
		}
	}
}

// check notes the failure to write a field, and leaves a null in its place.
func (w *writer) check(frame *tuple.Frame, at int, err error) {
	if err == nil {
		return
	}
	column := frame.Column(at)
	w.fault = fmt.Errorf("field %q: %w", column.Field().Name, err)
	if column.Len() == frame.Len() {
		column.AppendNull()
	}
}
