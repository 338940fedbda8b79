package parse

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/downspout-go/downspout/bolts/parse/internal/format"
	"github.com/downspout-go/downspout/tuple"
)

// eventMark starts a line that goes before an event in its dead letter, and gives its place in its message.
// Without it, a replayed event would have the same IndexField as the message's first.
const eventMark = "#event "

// cutEventMark returns a message without its mark, and the index of its first event.
func cutEventMark(message []byte) ([]byte, int64) {
	if marked, found := bytes.CutPrefix(message, []byte(eventMark)); found {
		number, rest, _ := bytes.Cut(marked, []byte("\n"))
		if index, err := strconv.ParseUint(string(number), 10, 31); err == nil && len(rest) > 0 {
			return rest, int64(index)
		}
	}
	return message, 0
}

// reject makes a dead letter of text alone, so that replaying it does not repeat the rest of its message.
func (e *executor) reject(row int, text []byte, reason error) {
	if e.indexes >= 0 && e.index > 0 {
		text = fmt.Appendf(nil, "%s%d\n%s", eventMark, e.index, text)
	}
	if bytes.Equal(text, e.in.Column(e.text).Bytes(row)) {
		e.out.Reject(e.in.Tuple(row), reason)
		return
	}
	alone := e.in.Schema().NewFrame()
	defer alone.Release()
	for i, field := range e.in.Schema().Fields() {
		if i == e.text {
			appendText(alone.Column(i), field, text)
		} else {
			alone.Column(i).AppendRange(e.in.Column(i), row, row+1)
		}
	}
	alone.EndRow(row)
	alone.Descend(e.in)
	e.out.Reject(alone.Tuple(0), reason)
}

// appendText adds text to the column of the field that is parsed, which may be one of JSON.
func appendText(column *tuple.Column, field tuple.Field, text []byte) {
	if field.Type == tuple.JSON && !format.IsDocument(text) {
		text = tuple.AppendQuoted(nil, text)
	}
	column.AppendBytes(text)
}
