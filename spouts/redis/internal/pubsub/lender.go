package pubsub

import (
	"bytes"
	"context"
	"encoding/gob"
	"slices"

	"github.com/downspout-go/downspout/internal/spool"
	"github.com/downspout-go/downspout/topology"
)

// loanBytes is about how much one answer carries. Redis holds it for a moment, in the borrower's output buffer.
const loanBytes = 1 << 20

// A request asks the other copies for the records that follow a bookmark, up to and with a marker. It goes on the
// control channel, so whoever hears it has heard that marker too, if it was subscribed then.
type request struct {
	Borrower string // a beacon's unique name
	From     topology.Position
	Until    int64
}

// An answer is the first of the records that a request asks for. It has none if the lender's spool lacks them.
type answer struct {
	Request request
	SpoolID string
	Records []spool.Record
	End     int64 // the position after the last record
}

// answersChannel names the channel on which a borrower listens.
func (b *beacon) answersChannel(borrower string) string { return b.channel + ":" + borrower }

// A lender answers the other copies' requests from this copy's spool.
type lender struct {
	intake   *intake
	requests chan request
	lent     bookmark // where the last answer ended, and so where the next request is likely to start
}

func (l *lender) run(ctx context.Context) {
	for {
		select {
		case asked := <-l.requests:
			var encoded bytes.Buffer
			_ = gob.NewEncoder(&encoded).Encode(l.answer(ctx, asked)) // It holds nothing but text and numbers.
			channel := l.intake.beacon.answersChannel(asked.Borrower)
			_ = l.intake.client.Publish(ctx, channel, encoded.Bytes()).Err() // The borrower asks again.
		case <-ctx.Done():
			return
		}
	}
}

func (l *lender) answer(ctx context.Context, asked request) answer {
	l.intake.Flush()
	from := parseBookmark(asked.From)
	a := answer{Request: asked, SpoolID: l.intake.Spool.ID()}
	var at bookmark
	if from == l.lent {
		at = from
	} else {
		at.ID = a.SpoolID
		at.Position, _ = l.intake.Spool.Resume(spool.Checkpoint{})
	}
	cursor := l.intake.Spool.Cursor(at.Position)
	defer cursor.Close()
	for at.place != from.place {
		record, _ := cursor.Next() // What cannot be read cannot be lent.
		if record == nil || at.marker > from.marker || ctx.Err() != nil {
			return a
		}
		at.advance(record, cursor.Position())
	}
	for start := at.Position; at.Position-start < loanBytes && at.marker < asked.Until; {
		record, _ := cursor.Next()
		if record == nil || isBreak(record) {
			break
		}
		at.advance(record, cursor.Position())
		kept := *record
		kept.Channel, kept.Payload = slices.Clone(record.Channel), slices.Clone(record.Payload)
		a.Records = append(a.Records, kept)
	}
	a.End = at.Position
	l.lent = at
	return a
}
