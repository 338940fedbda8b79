package deadletter

import (
	"regexp"
	"strings"

	"github.com/downspout-go/downspout/tuple"
)

var messageInVersion1 = tuple.MustSchema(originSchema.Fields()[:2]...)

var lackInVersion1 = regexp.MustCompile(`; it lacks the field "([^"]*)", which was not in use then;[^;]*$`)

// migrate finds what format version 1 kept in the texts of other fields.
func (l *Letter) migrate() {
	l.Reason, l.streamed = strings.CutPrefix(l.Reason, "still rejected after a replay: ")
	if match := lackInVersion1.FindStringSubmatch(l.Reason); match != nil {
		l.told = match[1] + "\n"
	}
	if stage := l.from.Stream; stage == FromOutbox || stage == FromOutput {
		l.from = Input{Stage: stage}
	}
	// It did not note whether Raw is all of the message. That is so unless it was cut short or is the tuple's own.
	t, known := l.Tuple()
	if known && l.from.Stage == "" && l.Raw != "" && len(l.Raw) != rawRepeated && t.Frame().Named(tuple.RawField) == nil {
		frame := messageInVersion1.NewFrame()
		frame.Column(0).AppendString("")
		frame.Column(1).AppendInt(l.Offset)
		frame.EndRow(tuple.NoParent)
		l.message = encodeTuple(frame.Tuple(0))
	}
}
