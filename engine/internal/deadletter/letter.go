// Package deadletter keeps the tuples that components could not take. It saves them in checkpoints, tells the log,
// pauses reading at their limit, emits them as a stream, and replays them on request.
package deadletter

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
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

	series   uint64 // see tuple.Source
	from     Input
	tuple    string // as a saved frame; empty if the spout itself rejected the message
	message  string // see Message
	told     string // the obstacles to a replay that the user has been told of, one on each line
	streamed bool   // the stream of dead letters has emitted it, before a replay
	again    bool   // it has come back from a replay in this run, so it has been counted; this is not saved
}

// An Input says how a tuple came to be with the component that rejected it.
type Input struct {
	// Stream is the subscription that it came by, as component.stream, if that is known.
	Stream string
	// Stage is empty for a tuple as the component got it, or else FromOutbox or FromOutput.
	Stage string
	// Recipe stands for the options of the bolts that made it, if they are known.
	Recipe string
}

const (
	// FromOutbox is the stage of a row that was refused after it had been batched.
	FromOutbox = "(outbox)"
	// FromOutput is the stage of a row that the bolt itself made. There is nowhere to replay it to.
	FromOutput = "(output)"
)

// New returns the letter for a tuple that a component rejected. Again says that the tuple came by a replay.
func New(component string, from Input, t tuple.Tuple, reason error, again bool) Letter {
	source := t.Frame().Source()
	return Letter{
		Component: component, Reason: reason.Error(), Spout: source.Spout, Partition: source.Partition,
		series: source.Series, from: from, tuple: encodeTuple(t), again: again,
	}
}

func (l Letter) source() tuple.Source {
	return tuple.Source{Spout: l.Spout, Partition: l.Partition, Series: l.series}
}

// Tuple returns the tuple as the component got it.
func (l Letter) Tuple() (tuple.Tuple, bool) { return decodeTuple(l.tuple) }

func encodeTuple(t tuple.Tuple) string {
	return string(bytes.Join(t.Frame().Encode(nil, t.Row(), t.Row()+1), nil))
}

func decodeTuple(saved string) (tuple.Tuple, bool) {
	frame, err := tuple.Decode([]byte(saved), nil)
	if err != nil {
		return tuple.Tuple{}, false
	}
	return frame.Tuple(0), true
}

// A replay that would do less than the user expects keeps the letter the first time, and says why in its reason.
// The next replay goes ahead.

// NoteLack records that a letter's tuple lacks a field which is now in use, and reports whether that is news.
func NoteLack(l *Letter, field string) bool {
	return field != "" && l.tell(field, fmt.Sprintf(
		"it lacks the field %q, which was not in use then; replay it again to take what it lacks as null", field))
}

// NoteBypass records that a letter cannot pass the bolts that have been put before its component, and reports
// whether that is news.
func NoteBypass(l *Letter) bool {
	return l.tell("(bypass)", "the bolts that are now before this one keep state or branch, so it cannot pass them; "+
		"replay it again to go round them")
}

// NoteChange records that a letter cannot pass the bolts that made it, which now have another recipe, and reports
// whether that is news. One of them may now mask a value that the letter still has.
func NoteChange(l *Letter, recipe string) bool {
	return l.from.Recipe != "" && l.from.Recipe != recipe && l.tell("(changed) "+recipe,
		"the bolts that made this row have changed, and it cannot pass them again; "+
			"replay it again to take it as it is, after putting any mask that it needs just before this component")
}

func (l *Letter) tell(obstacle, note string) (isNews bool) {
	if slices.Contains(strings.Split(l.told, "\n"), obstacle) {
		return false
	}
	l.told += obstacle + "\n"
	l.Reason = strings.Replace(l.Reason, "; "+note, "", 1) + "; " + note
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
func (l Letter) size() int { return 192 + len(l.Reason) + len(l.Raw) + len(l.tuple) + len(l.message) }
