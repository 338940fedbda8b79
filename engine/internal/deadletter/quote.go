package deadletter

import (
	"time"

	"github.com/downspout-go/downspout/tuple"
)

// rawRepeated is how much of a message goes into each of its letters after the first. One message may have
// made thousands of tuples.
const rawRepeated = 1 << 10

// A Quoter gives one task's letters the messages that their tuples were made from. The zero Quoter is ready.
type Quoter struct{ last messageID }

// A messageID tells a spout's tuple from those before it, though their frame is recycled.
type messageID struct {
	origin   tuple.Tuple
	received time.Time
	offset   int64
}

// Quote sets the letter's Raw and Offset, if the rejected tuple comes from a message.
func (q *Quoter) Quote(letter *Letter, rejected tuple.Tuple) {
	origin, known := rejected.Origin()
	if !known {
		return
	}
	if offset := origin.Frame().Named(tuple.OffsetField); offset != nil && offset.Type() == tuple.Int {
		letter.Offset = offset.Ints()[origin.Row()]
	}
	// A bolt that splits a message rejects the one line, which is the more useful text.
	if line := rawText(rejected); line != nil {
		letter.Raw = string(line)
		return
	}
	raw := rawText(origin)
	received, _ := origin.Frame().Received()
	message := messageID{origin, received, letter.Offset}
	if message == q.last {
		raw = raw[:min(len(raw), rawRepeated)]
	}
	q.last = message
	letter.Raw = string(raw)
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
