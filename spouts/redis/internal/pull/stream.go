package pull

import (
	"context"
	"math"
	"strconv"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/downspout-go/downspout/topology"
)

// A streamSource reads one key through lanes. A lane is a consumer of the group whose entries are emitted in
// the order of their ids, so one position says which of its pending entries a checkpoint has counted.
// Each connection reads new entries into a fresh lane, and each takeover claims into another. Whatever a
// crash or a lost reply leaves in a lane is read again from that lane's position.
type streamSource struct {
	*feed
	group   string
	reader  string // the consumer that only shows this task to be alive; lanes are named reader/…
	latest  bool
	entries entries

	live       string   // the lane for new entries
	last       entryID  // the last new entry
	goal       *entryID // where a drain ends
	previous   streamInfo
	recounting bool // Redis's count of the entries read has gone back: see countMissed
	acks       *link
}

func (s *streamSource) newLane() string {
	return s.reader + "/" + strconv.FormatInt(time.Now().UnixNano(), 36)
}

// positionKey names a lane's position.
func (s *streamSource) positionKey(lane string) string { return s.key + " " + s.group + " " + lane }

// probe fails if the user may not read or acknowledge. It names a group that does not exist, and so
// changes nothing.
func (s *streamSource) probe(l *link) error {
	absent := s.newLane()
	l.queue("XREADGROUP", "GROUP", absent, absent, "STREAMS", s.key, "0")
	l.queue("XPENDING", s.key, absent)
	l.queue("XACK", s.key, absent, "0-1")
	for range 3 {
		if l.Skip(1); goredis.HasErrorPrefix(l.Err(), "NOGROUP") {
			_ = l.Refusal()
		}
	}
	return l.Err()
}

func (s *streamSource) start(l *link) error {
	if err := s.probe(l); err != nil {
		return err
	}
	info, err := s.inspect(l)
	if err != nil {
		return err
	}
	end := info.stream.id("last-generated-id")
	if s.task.Drain && s.goal == nil {
		s.goal = &end
	}
	from, counted := entryID{}, info.removed()
	_, known := s.positions[s.positionKey(missedLane)]
	switch {
	case info.group != nil:
		from = info.group.id("last-delivered-id")
	case s.latest && !known:
		from, counted = end, info.added()
	}
	if s.task.DryRun {
		if s.live == "" {
			s.live, s.last = s.newLane(), from
		}
		return nil
	}
	if info.group == nil {
		if known {
			s.log.Warn("the consumer group is gone, and is made anew at the stream's first entry; any entries that were read before will repeat", "group", s.group)
		}
		if err := s.createGroup(l, from, counted); err != nil {
			return err
		}
	} else if reached := s.reached(); from.before(reached) {
		s.warnWentBack(from, reached)
	}
	if !known || info.group == nil {
		s.setCounts(0, 0)
	}
	s.live = s.newLane()
	s.last = from
	s.previous = streamInfo{}
	return nil
}

func (s *streamSource) warnWentBack(from, reached entryID) {
	s.log.Warn("the consumer group was moved back, or Redis lost its latest writes; the group wins, so entries may repeat",
		"group", s.group, "now_at", from.String(), "was_at", reached.String())
}

func (s *streamSource) createGroup(l *link, from entryID, counted int64) error {
	create := []string{"XGROUP", "CREATE", s.key, s.group, from.String(), "MKSTREAM"}
	l.queue(append(create, "ENTRIESREAD", strconv.FormatInt(counted, 10))...)
	if l.Skip(1); goredis.HasErrorPrefix(l.Err(), "Unknown subcommand") { // Before version 7, Redis does not count.
		_ = l.Refusal()
		l.queue(create...)
		l.Skip(1)
	}
	if goredis.HasErrorPrefix(l.Err(), "BUSYGROUP") { // Another reader was quicker.
		_ = l.Refusal()
	}
	return l.Err()
}

func (s *streamSource) fetch(ctx context.Context, l *link) (bool, error) {
	read := []string{"XREADGROUP", "GROUP", s.group, s.live, "COUNT", strconv.Itoa(s.count)}
	after := ">"
	if s.task.DryRun {
		read, after = []string{"XREAD", "COUNT", strconv.Itoa(s.count)}, s.last.String()
	}
	if s.caughtUp {
		read = append(read, "BLOCK", strconv.FormatInt(l.patience().Milliseconds(), 10))
	}
	s.queueInspect(l)
	l.queue(append(read, "STREAMS", s.key, after)...)
	info, err := s.readInspect(l)
	if err != nil {
		return false, err
	}
	s.countMissed(&info)
	got, err := s.receive(ctx, l, s.live)
	if err != nil {
		return false, err
	}
	if got.entries > 0 {
		if !s.last.before(got.first) {
			s.warnWentBack(got.first, s.last)
		}
		s.last = got.last
	}
	info.fetched = int64(got.entries)
	s.previous = info
	if read, known := info.group.number("entries-read"); known {
		s.setCounts(s.missed(), read+info.fetched)
	}
	backlog := int64(0)
	if got.entries == s.count {
		backlog = max(info.unread(s.missed())-info.fetched, 0)
	}
	err = s.fetched(ctx, got.entries, got.bytes, backlog)
	return s.goal != nil && (s.caughtUp || !s.last.before(*s.goal)), err
}

type receipt struct {
	entries, bytes int
	first, last    entryID
}

// receive puts a reply to XREADGROUP into pages, and sends all but the last.
func (s *streamSource) receive(ctx context.Context, l *link, lane string) (got receipt, err error) {
	if l.Array() <= 0 {
		return got, l.Err()
	}
	l.Array()
	l.Skip(1)
	got.entries = l.Array()
	trimmed := int64(0)
	for i := range got.entries {
		before := s.page.size
		id, exists := s.entries.read(l.Reader, s.page)
		if l.Err() != nil {
			return got, l.Err()
		}
		got.last = id
		got.bytes += s.page.size - before
		if i == 0 {
			got.first = id
		}
		if before == 0 {
			s.page.addedAt = id.addedAt()
		}
		if !exists {
			trimmed++
		}
		if s.page.full() || i == got.entries-1 {
			// When the number of workers changes, the greatest Offset that any has for a lane is kept.
			s.page.positions[s.positionKey(lane)] = topology.Position{Offset: id.offset(), Note: id.String()}
		}
		if s.page.full() {
			if err := s.send(ctx); err != nil {
				return got, err
			}
		}
	}
	s.reportMissed(trimmed)
	return got, l.Err()
}

// runConsumer names the consumer that only shows a run to be alive.
func (s *streamSource) runConsumer(run string) string { return s.reader + "/run/" + run }

func (s *streamSource) beat(ctx context.Context, run string) (alive []string, err error) {
	pipeline := s.client.Pipeline()
	for _, consumer := range []string{s.reader, s.runConsumer(run)} {
		// A read of its own past, which is empty, is all that resets a consumer's idle time.
		pipeline.XReadGroup(ctx, &goredis.XReadGroupArgs{
			Group: s.group, Consumer: consumer, Streams: []string{s.key, entryID{math.MaxInt64, 0}.String()}, Block: -1,
		})
	}
	consumers := pipeline.XInfoConsumers(ctx, s.key, s.group)
	_, err = pipeline.Exec(ctx)
	for _, consumer := range consumers.Val() {
		if other, isRun := strings.CutPrefix(consumer.Name, s.runConsumer("")); isRun && consumer.Idle < runSilence {
			alive = append(alive, other)
		}
	}
	return alive, err
}

func (s *streamSource) leave(ctx context.Context, run string) error {
	return s.client.XGroupDelConsumer(ctx, s.key, s.group, s.runConsumer(run)).Err()
}

func (s *streamSource) close() {
	if s.acks != nil {
		s.acks.close()
		s.acks = nil
	}
}
