package pubsub

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/downspout-go/downspout/internal/spool"
	"github.com/downspout-go/downspout/topology"
)

// A place is a position in the flow of messages that every copy can find in its own spool: so many messages
// after a marker. The zero marker means that only the spool it was read from can find it, as between a break
// in the flow and the next marker.
type place struct {
	marker, count int64
	route
}

// A route is how a marker was heard. Subscribers of one server get markers and messages in the same order,
// and if their topics are the same too, they count alike. Both are hashes.
type route struct{ server, topics string }

func (r route) String() string { return r.server + " " + r.topics }

func parseRoute(text string) (r route) {
	r.server, r.topics, _ = strings.Cut(text, " ")
	return r
}

// pass moves the place past a record.
func (p *place) pass(record *spool.Record) {
	switch {
	case record.Kind == spool.Marker:
		*p = placeOf(record)
	case isBreak(record):
		*p = place{}
	default:
		p.count++
	}
}

func placeOf(marker *spool.Record) place {
	number, _ := strconv.ParseInt(string(marker.Payload), 10, 64) // Zero is safe.
	return place{marker: number, route: parseRoute(string(marker.Channel))}
}

// isBreak reports whether messages may be missing where a record stands.
func isBreak(record *spool.Record) bool {
	return record.Kind == spool.Break || record.Kind == spool.Damage
}

// is reports whether two places are known to be the same.
func (p place) is(other place) bool {
	return p.marker != 0 && p.marker == other.marker && p.count == other.count &&
		p.server == other.server && (p.topics == other.topics || p.count == 0)
}

// A bookmark is what a checkpoint says of a spool. Without shared state it has no place or time.
type bookmark struct {
	spool.Checkpoint
	place
	time  int64  // of the last intact record, in Unix nanoseconds
	tally string // as text, if the place has one
}

func parseBookmark(position topology.Position) (b bookmark) {
	b.Position = position.Offset
	_, _ = fmt.Sscan(position.Note, &b.ID, &b.time, &b.marker, &b.count, &b.server, &b.topics, &b.tally) // The rest stay zero.
	return b
}

func (b bookmark) position() topology.Position {
	note := fmt.Sprint(b.ID, " ", b.time, b.marker, b.count, " ", b.route, " ", b.tally)
	return topology.Position{Offset: b.Position, Note: strings.TrimSpace(note)}
}

// advance moves the bookmark past a record that ends at a position.
func (b *bookmark) advance(record *spool.Record, end int64) {
	b.pass(record)
	b.Position = end
	b.tally = ""
	b.time = cmp.Or(record.Time, b.time) // Damage has no time.
}

// isOf reports whether the bookmark's position is one in this very spool. The ID alone does not show that: a
// cloned machine's spool has the same ID and goes on differently, and so does a spool that lost its end in a
// power cut. But then no record ends at that position with the same time, to the nanosecond.
func (b bookmark) isOf(s *spool.Spool) bool {
	return b.ID == s.ID() && (b.time == 0 || s.TimeAt(b.Position) == b.time)
}
