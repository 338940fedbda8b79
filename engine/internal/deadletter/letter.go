// Package deadletter keeps the tuples that components could not take. It saves them in checkpoints, tells the log,
// pauses reading at their limit, emits them as a stream, and replays them on request.
package deadletter

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	"github.com/downspout-go/downspout/tuple"
)

// A Letter is a tuple that a component could not take.
type Letter struct {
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

	input    string // the subscription that the tuple came by, or FromOutbox, or FromOutput
	tuple    string // as a saved frame; empty if the spout itself rejected the message
	lacks    string // a field that the tuple lacks, and that the user has been told of
	streamed bool   // the stream of dead letters has emitted it, before a replay
	again    bool   // it has come back from a replay in this run, so it has been counted; this is not saved
}

const (
	// FromOutbox is the input of a row that was refused after it had been batched.
	FromOutbox = "(outbox)"
	// FromOutput is the input of a row that the bolt itself made. There is nowhere to replay it to.
	FromOutput = "(output)"
)

// New returns the letter for a tuple that came to a component by the given input. Again says that it came by a replay.
func New(component, input string, t tuple.Tuple, reason error, again bool) Letter {
	source := t.Frame().Source()
	return Letter{
		Component: component, Reason: reason.Error(), Spout: source.Spout, Partition: source.Partition,
		input: input, tuple: string(bytes.Join(t.Frame().Encode(nil, t.Row(), t.Row()+1), nil)), again: again,
	}
}

// Tuple returns the tuple as the component got it.
func (l Letter) Tuple() (tuple.Tuple, bool) {
	frame, err := tuple.Decode([]byte(l.tuple), nil)
	if err != nil {
		return tuple.Tuple{}, false
	}
	return frame.Tuple(0), true
}

// NoteLack records that a letter's tuple lacks a field which its component now uses, and reports whether that is
// news. A replay keeps such a letter the first time, so that the user is told, and the next takes the field as null.
func NoteLack(l *Letter, field string) bool {
	if field == "" || l.lacks == field {
		return false
	}
	l.lacks = field
	l.Reason += fmt.Sprintf("; it lacks the field %q, which was not in use then; replay it again to take what it lacks as null", field)
	return true
}

// fields returns the tuple as JSON, unless it is just the raw message.
func (l Letter) fields() json.RawMessage {
	if t, known := l.Tuple(); known && (l.Raw == "" || t.Frame().Named(tuple.RawField) == nil) {
		return t.AppendJSON(nil)
	}
	return nil
}

// MarshalJSON gives the letter's fields, with bytes that are not UTF-8 spelt out.
func (l Letter) MarshalJSON() ([]byte, error) {
	frame := shownSchema.NewFrame()
	defer frame.Release()
	l.appendTo(frame)
	return frame.Tuple(0).AppendJSON(nil), nil
}

// size is roughly the letter's memory.
func (l Letter) size() int { return 192 + len(l.Reason) + len(l.Raw) + len(l.tuple) }
