package engine

import (
	"bytes"
	"encoding/json"
	"time"

	"github.com/downspout-go/downspout/tuple"
)

// A DeadLetter is a tuple that a component could not take.
type DeadLetter struct {
	Time      time.Time
	Component string
	Reason    string

	// The message that the tuple was made from, and its place. They are unknown for a tuple made on a tick
	// or from state, and for a row that only the destination refused. Of a run of letters from one message,
	// all but the first have only its start.
	Spout     string
	Partition string
	Offset    int64
	Raw       string

	input string // the subscription that the tuple came by, or fromOutbox, or fromOutput
	tuple string // as a saved frame; empty if the spout itself rejected the message
	again bool   // it was replayed and has come back, so it has been counted and streamed
}

const (
	// fromOutbox is the input of a row that was refused after it had been batched.
	fromOutbox = "(outbox)"
	// fromOutput is the input of a row that the bolt itself made. There is nowhere to replay it to.
	fromOutput = "(output)"
)

func newLetter(n *node, input string, t tuple.Tuple, reason error) DeadLetter {
	source := t.Frame().Source()
	return DeadLetter{
		Component: n.Name, Reason: reason.Error(), Spout: source.Spout, Partition: source.Partition,
		input: input, tuple: string(bytes.Join(t.Frame().Encode(nil, t.Row(), t.Row()+1), nil)),
	}
}

// rawRepeated is how much of a message goes into each of its letters after the first. One message may have
// made thousands of tuples.
const rawRepeated = 1 << 10

// A messageID tells a spout's tuple from those before it, though their frame is recycled.
type messageID struct {
	origin   tuple.Tuple
	received time.Time
	offset   int64
}

// addLetter makes a dead letter of a tuple that came by the given input, with the message that it was made from.
func (t *boltTask) addLetter(input string, replayed bool, rejected tuple.Tuple, reason error) {
	letter := newLetter(t.node, input, rejected, reason)
	letter.again = replayed
	if origin, known := rejected.Origin(); known {
		if offset := origin.Frame().Named(tuple.OffsetField); offset != nil && offset.Type() == tuple.Int {
			letter.Offset = offset.Ints()[origin.Row()]
		}
		received, _ := origin.Frame().Received()
		message := messageID{origin, received, letter.Offset}
		// A bolt that splits a message rejects the one line, which is the more useful text.
		raw := rawText(rejected)
		if raw == nil {
			raw = rawText(origin)
			if message == t.quoted {
				raw = raw[:min(len(raw), rawRepeated)]
			}
			t.quoted = message
		}
		letter.Raw = string(raw)
	}
	t.rejected = append(t.rejected, letter)
}

// rawText borrows a tuple's message, or returns nil.
func rawText(t tuple.Tuple) []byte {
	switch raw := t.Frame().Named(tuple.RawField); {
	case raw == nil || raw.IsNull(t.Row()):
		return nil
	case raw.Type() == tuple.String:
		return raw.Bytes(t.Row())
	default:
		return raw.AppendText(nil, t.Row())
	}
}

// Tuple returns the tuple as the component got it.
func (l DeadLetter) Tuple() (tuple.Tuple, bool) {
	frame, err := tuple.Decode([]byte(l.tuple), nil)
	if err != nil {
		return tuple.Tuple{}, false
	}
	return frame.Tuple(0), true
}

// fields returns the tuple as JSON, unless it is just the raw message.
func (l DeadLetter) fields() json.RawMessage {
	if t, known := l.Tuple(); known && (l.Raw == "" || t.Frame().Named(tuple.RawField) == nil) {
		return t.AppendJSON(nil)
	}
	return nil
}

// letterFields are a dead letter's fields as users see them.
var letterFields = []tuple.Field{
	{Name: tuple.TimeField, Type: tuple.Time},
	{Name: "component", Type: tuple.String},
	{Name: "reason", Type: tuple.String},
	{Name: "spout", Type: tuple.String},
	{Name: "partition", Type: tuple.String},
	{Name: "offset", Type: tuple.Int},
	{Name: "raw", Type: tuple.String},
	{Name: "fields", Type: tuple.JSON},
}

var (
	shownLetters = tuple.MustSchema(letterFields...)
	savedLetters = tuple.MustSchema(append(letterFields[:7:7],
		tuple.Field{Name: "input", Type: tuple.String}, tuple.Field{Name: "tuple", Type: tuple.String})...)
)

// appendTo adds the letter to a frame with any of its fields.
func (l DeadLetter) appendTo(frame *tuple.Frame) {
	for i, field := range frame.Schema().Fields() {
		switch column := frame.Column(i); field.Name {
		case tuple.TimeField:
			column.AppendInt(l.Time.UnixNano())
		case "offset":
			column.AppendInt(l.Offset)
		case "fields":
			if fields := l.fields(); fields != nil {
				column.AppendBytes(fields)
			} else {
				column.AppendNull()
			}
		default:
			column.AppendString(*l.text(field.Name))
		}
	}
	frame.EndRow(tuple.NoParent)
}

func (l *DeadLetter) text(field string) *string {
	switch field {
	case "component":
		return &l.Component
	case "reason":
		return &l.Reason
	case "spout":
		return &l.Spout
	case "partition":
		return &l.Partition
	case "raw":
		return &l.Raw
	case "input":
		return &l.input
	default:
		return &l.tuple
	}
}

func letterFrom(t tuple.Tuple) DeadLetter {
	letter := DeadLetter{Time: t.Time(tuple.TimeField), Offset: t.Int("offset")}
	for _, field := range savedLetters.Fields() {
		if field.Type == tuple.String {
			*letter.text(field.Name) = t.String(field.Name)
		}
	}
	return letter
}

// MarshalJSON gives the letter's fields, with bytes that are not UTF-8 spelt out.
func (l DeadLetter) MarshalJSON() ([]byte, error) {
	frame := shownLetters.NewFrame()
	defer frame.Release()
	l.appendTo(frame)
	return frame.Tuple(0).AppendJSON(nil), nil
}

func (l DeadLetter) size() int { return 160 + len(l.Reason) + len(l.Raw) + len(l.tuple) }
