package deadletter

import (
	"testing"

	"github.com/downspout-go/downspout/tuple"
)

func TestWhatVersion1KeptInItsTextsBecomesFields(t *testing.T) {
	row := tuple.MustSchema(tuple.Field{Name: "id", Type: tuple.Int}).NewFrame()
	row.Column(0).AppendInt(7)
	row.EndRow(tuple.NoParent)
	version1 := tuple.MustSchema(savedSchema.Fields()[:9]...)
	saved := func(reason, input string) Letter {
		frame := version1.NewFrame()
		Letter{Reason: reason, Raw: "a line", Offset: 3, from: Input{Stream: input}, tuple: encodeTuple(row.Tuple(0))}.appendTo(frame)
		return decode(frame.Tuple(0))
	}

	replayed := saved(`still rejected after a replay: no; it lacks the field "key", which was not in use then; `+
		"replay it again to take what it lacks as null", "parse.default")
	if !replayed.streamed || NoteLack(&replayed, "key") || replayed.Reason[:3] != "no;" {
		t.Errorf("a replayed letter became %+v", replayed)
	}
	if message, known := Message(replayed); !known || message.String(tuple.RawField) != "a line" || message.Int(tuple.OffsetField) != 3 {
		t.Error("it cannot start from its message")
	}
	if refused := saved("no", FromOutbox); refused.streamed || refused.from != (Input{Stage: FromOutbox}) || refused.message != "" {
		t.Errorf("a refused row became %+v", refused)
	}
}
