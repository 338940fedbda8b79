package pubsub

import (
	"encoding/json"

	"github.com/zeebo/xxh3"

	"github.com/downspout-go/downspout/internal/spool"
)

// maxTallied keeps a bookmark small when a pattern matches many channels.
const maxTallied = 1000

// A tally counts the messages since a marker on each channel, by the hash of its name. With it a copy that has other
// topics, and so another total, can find the same place. It is nil where the counts are not known.
type tally map[uint64]int64

// pass returns the tally after a record.
func (t tally) pass(record *spool.Record) tally {
	switch {
	case record.Kind == spool.Marker:
		return tally{}
	case t == nil || isBreak(record) || len(t) > maxTallied:
		return nil
	}
	t[xxh3.Hash(record.Channel)]++
	return t
}

func (t tally) String() string {
	text, _ := json.Marshal(t) // It holds nothing but numbers.
	return string(text)
}

func parseTally(text string) (t tally) {
	if json.Unmarshal([]byte(text), &t) != nil {
		return nil
	}
	return t
}

// locate uses up the tally on the records that next gives, which start with its marker. It returns the place of the
// last message that the tally counts: every later one was either published after all that it counts, or is on another
// channel. If a break hides the place, it is one that is never reached. It is not known if the records end too soon.
func (t tally) locate(next func() *spool.Record) (found place, known bool) {
	var at place
	for at.marker == 0 || len(t) > 0 {
		record := next()
		switch {
		case record == nil:
			return place{}, false
		case isBreak(record):
			found.count = -1
			return found, true
		case at.marker == 0:
			at = placeOf(record)
			found = at
			continue
		case record.Kind == spool.Marker: // What is left is on channels that this copy lacks.
			return found, true
		}
		at.pass(record)
		channel := xxh3.Hash(record.Channel)
		if t[channel] > 0 {
			found = at
		}
		if t[channel]--; t[channel] <= 0 {
			delete(t, channel)
		}
	}
	return found, true
}
