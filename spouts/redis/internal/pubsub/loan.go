package pubsub

import (
	"context"
	"encoding/gob"
	"encoding/json"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/downspout-go/downspout/internal/health"
	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/internal/redisclient"
	"github.com/downspout-go/downspout/internal/spool"
)

// askEvery is how long a borrower waits for an answer before it asks again.
const askEvery = time.Second

// A loan reads, from the spool of whichever other copy has them, the records that this copy's spool lacks.
type loan struct {
	intake *intake
	// at is how far the loan has been read, as a bookmark of the lender's spool. Any copy can go on from there.
	at       bookmark
	until    int64 // the marker from which this copy's own spool goes on
	messages int64 // how many have been read

	answer  answer // what is left of the last one
	answers *goredis.PubSub
	server  *goredis.Client
}

// next returns the next record, or nil once the marker is reached or no copy has more. After an error it may be
// called again.
func (l *loan) next(ctx context.Context) (*spool.Record, error) {
	if len(l.answer.Records) == 0 && l.at.marker < l.until {
		if err := l.intake.beacon.explain(l.ask(ctx)); err != nil {
			l.close()
			if !redisclient.Refused(err) {
				return nil, err
			}
		}
	}
	if len(l.answer.Records) == 0 {
		return nil, nil
	}
	record := &l.answer.Records[0]
	l.answer.Records = l.answer.Records[1:]
	end := l.answer.End
	if len(l.answer.Records) > 0 {
		end = l.answer.Records[0].Position
	}
	l.at.ID = l.answer.SpoolID
	l.at.advance(record, end)
	if record.Kind != spool.Marker {
		l.messages++
	}
	return record, nil
}

// ask waits for an answer with records. It gives up once all other copies have said that they lack them, or have
// been silent for the timeout. But a copy that has just stopped is given time to come back.
func (l *loan) ask(ctx context.Context) error {
	if err := l.listen(ctx); err != nil {
		return err
	}
	beacon, timeout := l.intake.beacon, l.intake.client.Timeout()
	waiting := health.For(l.intake.Task().Log, "borrowing messages")
	defer waiting.Clear()
	for began := time.Now(); ; {
		allRefused, err := l.askOnce(ctx)
		if err != nil || len(l.answer.Records) > 0 {
			return err
		}
		expected := time.Since(beacon.lastFarewell()) < 3*timeout
		if !expected && (allRefused || time.Since(began) >= timeout) {
			return nil
		}
		waiting.Set(health.Waiting, "this copy's spool lacks messages that another copy may have")
		if err := outage.Sleep(ctx, askEvery/5); err != nil {
			return err
		}
	}
}

func (l *loan) listen(ctx context.Context) error {
	if l.answers != nil {
		return nil
	}
	in := l.intake
	addr, err := in.client.Primary(ctx, in.subscribers[0].topics.names()[0]) // where all of the copies subscribe
	if err != nil {
		return err
	}
	l.server = in.client.Server(addr)
	l.answers = l.server.Subscribe(ctx, in.beacon.answersChannel(in.beacon.unique))
	_, err = l.answers.ReceiveTimeout(ctx, in.client.Timeout())
	return err
}

func (l *loan) askOnce(ctx context.Context) (allRefused bool, err error) {
	beacon := l.intake.beacon
	counts, err := l.server.PubSubNumSub(ctx, beacon.channel).Result()
	others := counts[beacon.channel] - 1
	if err != nil || others <= 0 {
		return true, err
	}
	asked := request{Borrower: beacon.unique, From: l.at.position(), Until: l.until}
	text, _ := json.Marshal(asked) // It holds nothing but text and numbers.
	if err := l.server.Publish(ctx, beacon.channel, askPrefix+string(text)).Err(); err != nil {
		return false, err
	}
	for late := time.After(askEvery); others > 0; {
		select {
		case message := <-l.answers.Channel():
			var a answer
			if gob.NewDecoder(strings.NewReader(message.Payload)).Decode(&a) != nil || a.Request != asked {
				continue
			}
			if len(a.Records) > 0 {
				l.answer = a
				return false, nil
			}
			others--
		case <-late:
			return false, nil
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
	return true, nil
}

func (l *loan) close() {
	if l.answers != nil {
		_ = l.answers.Close() // Nothing more is wanted of it.
		l.answers = nil
	}
}
