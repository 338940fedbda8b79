package pull

import (
	"strconv"

	goredis "github.com/redis/go-redis/v9"

	"github.com/downspout-go/downspout/topology"
)

// streamInfo is what XINFO says of a stream and of the group. Either is nil if it does not exist.
type streamInfo struct {
	stream, group properties
	// missed is how many trimmed entries it revealed, and fetched how many the read after it gave.
	missed, fetched int64
}

func (s *streamSource) inspect(l *link) (streamInfo, error) {
	s.queueInspect(l)
	return s.readInspect(l)
}

func (s *streamSource) queueInspect(l *link) {
	l.queue("XINFO", "STREAM", s.key)
	l.queue("XINFO", "GROUPS", s.key)
}

func (s *streamSource) readInspect(l *link) (info streamInfo, err error) {
	absent := func() bool { return goredis.HasErrorPrefix(l.Err(), "no such key") && l.Refusal() != nil }
	if info.stream = l.properties(); absent() {
		info.stream = nil
	}
	for n := l.Array(); n > 0 && l.Err() == nil; n-- {
		if group := l.properties(); group["name"] == s.group {
			info.group = group
		}
	}
	absent()
	return info, l.Err()
}

func (i streamInfo) added() int64 {
	added, _ := i.stream.number("entries-added")
	return added
}

func (i streamInfo) removed() int64 {
	length, _ := i.stream.number("length")
	return max(i.added()-length, 0)
}

// unread returns the group's backlog, given how many entries it has missed, or zero if Redis cannot say.
func (i streamInfo) unread(missed int64) int64 {
	read, known := i.group.number("entries-read")
	if !known {
		return 0
	}
	return i.added() - max(read+missed, i.removed())
}

// countMissed reports the entries that were trimmed before the group read them. Redis skips them in
// silence, but its count of the entries read then falls short of those that lie behind the group. The
// shortfall that has been reported is saved as a position.
func (s *streamSource) countMissed(info *streamInfo) {
	read, known := info.group.number("entries-read")
	if !known || s.task.DryRun {
		return
	}
	reported := s.missed()
	// Newer versions of Redis correct their count with the first read after a trim.
	if before, _ := s.previous.group.number("entries-read"); s.previous.missed > 0 && read-before-s.previous.fetched >= reported {
		reported = 0
	}
	// Redis 7.0 does not copy the count to replicas, so a failover sets it back by entries that were read.
	if forgotten := s.lastRead() - read; forgotten > 0 {
		reported += forgotten
		s.recounting = true
	}
	shortfall := reported
	switch at := info.group.id("last-delivered-id"); {
	case !at.before(info.stream.id("last-generated-id")):
		shortfall = info.added() - read
		if s.recounting { // Other readers' entries were forgotten too, and only now is it known how many.
			reported = shortfall
			s.recounting = false
		}
	case at.before(info.stream.id("recorded-first-entry-id")) || info.stream["length"] == "0":
		shortfall = max(info.removed()-read, 0)
	}
	info.missed = shortfall - reported
	if s.task.Worker == 0 { // Every worker sees the same.
		s.reportMissed(info.missed)
	}
	s.setCounts(shortfall, read)
}

// missedLane stands for a lane in the name of the shortfall's position.
const missedLane = "missed"

func (s *streamSource) missed() int64 { return s.positions[s.positionKey(missedLane)].Offset }

// lastRead returns the group's count of the entries read, as of the last fetch, or zero.
func (s *streamSource) lastRead() int64 {
	read, _ := strconv.ParseInt(s.positions[s.positionKey(missedLane)].Note, 10, 64)
	return read
}

func (s *streamSource) setCounts(shortfall, read int64) {
	key := s.positionKey(missedLane)
	position := topology.Position{Offset: shortfall, Note: strconv.FormatInt(read, 10)}
	if position != s.positions[key] && !s.task.DryRun {
		s.page.positions[key] = position
		s.positions[key] = position
	}
}

func (s *streamSource) reportMissed(entries int64) {
	if entries > 0 {
		s.task.Meter("gaps_total").Add(1)
		s.task.Meter("missed_messages_total").Add(entries)
		s.log.Warn("entries were trimmed from the stream before they could be read; keep more of it, with a larger MAXLEN", "entries", entries)
	}
}
