package deadletter

import "github.com/downspout-go/downspout/tuple"

// A letter keeps the spout's tuple as a saved frame. The text of the message is left out of that, since Raw has it.

// originSchema stands for the messages behind replayed tuples, so that a tuple which fails again keeps its message.
var originSchema = tuple.MustSchema(
	tuple.Field{Name: tuple.RawField, Type: tuple.String},
	tuple.Field{Name: tuple.OffsetField, Type: tuple.Int},
	tuple.Field{Name: "message", Type: tuple.String},
)

// Origin returns a frame with a row for each letter, from which its replayed tuple can descend.
// The letters have one source.
func Origin(letters []Letter) *tuple.Frame {
	origin := originSchema.NewFrame()
	for _, letter := range letters {
		origin.Column(0).AppendString(letter.Raw)
		origin.Column(1).AppendInt(letter.Offset)
		origin.Column(2).AppendString(letter.message)
		origin.EndRow(tuple.NoParent)
	}
	origin.SetSource(letters[0].source())
	return origin
}

// IsOrigin reports whether a frame was made by Origin.
func IsOrigin(frame *tuple.Frame) bool { return frame.Schema() == originSchema }

func isRawText(field tuple.Field) bool {
	return field.Name == tuple.RawField && field.Type == tuple.String
}

func encodeMessage(message tuple.Tuple) string {
	if IsOrigin(message.Frame()) {
		return message.String("message")
	}
	frame := message.Frame().Schema().NewFrame()
	defer frame.Release()
	for i, field := range frame.Schema().Fields() {
		if isRawText(field) {
			frame.Column(i).AppendString("")
		} else {
			frame.Column(i).AppendRange(message.Frame().Column(i), message.Row(), message.Row()+1)
		}
	}
	frame.EndRow(tuple.NoParent)
	return encodeTuple(frame.Tuple(0))
}

// Message returns the spout's tuple that the letter's was made from, if nothing suggests that it made others too.
func Message(l Letter) (tuple.Tuple, bool) {
	message, known := decodeTuple(l.message)
	if !known {
		return message, false
	}
	for i, field := range message.Frame().Schema().Fields() {
		if isRawText(field) {
			message.Frame().Column(i).Truncate(0)
			message.Frame().Column(i).AppendString(l.Raw)
		}
	}
	return message, true
}
