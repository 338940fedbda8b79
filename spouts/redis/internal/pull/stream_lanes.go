package pull

import (
	"context"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/downspout-go/downspout/internal/resp"
	"github.com/downspout-go/downspout/topology"
)

// pendingPage is how many entries one command acknowledges or claims, short enough not to stall Redis.
const pendingPage = 2000

// lanes yields this stream's lanes among positions, with the last entry emitted from each.
func (s *streamSource) lanes(positions map[string]topology.Position) iter.Seq2[string, entryID] {
	return func(yield func(string, entryID) bool) {
		for key, position := range positions {
			if name, is := strings.CutPrefix(key, s.positionKey(readerPrefix)); is && !yield(readerPrefix+name, parseID(position.Note)) {
				return
			}
		}
	}
}

// reached returns the last entry that any lane has emitted.
func (s *streamSource) reached() (last entryID) {
	for _, id := range s.lanes(s.positions) {
		if last.before(id) {
			last = id
		}
	}
	return last
}

// owner returns the reader that a consumer belongs to. One of another program stands for itself.
func owner(consumer string) string {
	if strings.HasPrefix(consumer, readerPrefix) {
		consumer, _, _ = strings.Cut(consumer, "/")
	}
	return consumer
}

// answersFor reports whether a consumer's entries are this task's to emit and acknowledge. The first worker
// inherits those of workers that are no more, and of the single process whose state this once was.
func (s *streamSource) answersFor(consumer string, positions map[string]topology.Position) bool {
	if worker, is := workerOf(s.task, owner(consumer)); is {
		return worker == s.task.Worker || worker >= s.task.Workers && s.task.Worker == 0
	}
	for lane := range s.lanes(positions) {
		if owner(lane) == owner(consumer) {
			return s.task.Worker == 0
		}
	}
	return owner(consumer) == s.reader
}

// dropScript deletes the consumer ARGV[2] of the group ARGV[1], unless it has entries.
const dropScript = `
if #redis.call('XPENDING', KEYS[1], ARGV[1], '-', '+', 1, ARGV[2]) > 0 then return 0 end
return redis.call('XGROUP', 'DELCONSUMER', KEYS[1], ARGV[1], ARGV[2])`

func (s *streamSource) drop(ctx context.Context, consumer string) error {
	if s.task.Shared { // A frozen copy may wake and read into its lane at any time.
		return s.client.Eval(ctx, dropScript, []string{s.key}, s.group, consumer).Err()
	}
	return s.client.XGroupDelConsumer(ctx, s.key, s.group, consumer).Err()
}

func (s *streamSource) tidy(ctx context.Context, l *link, silent time.Duration) error {
	consumers, err := s.client.XInfoConsumers(ctx, s.key, s.group).Result()
	if err != nil {
		return err
	}
	alive := map[string]bool{}
	for _, consumer := range consumers {
		alive[owner(consumer.Name)] = alive[owner(consumer.Name)] || silent == 0 || consumer.Idle < silent
	}
	for lane := range s.lanes(s.positions) {
		if !slices.ContainsFunc(consumers, func(c goredis.XInfoConsumer) bool { return c.Name == lane }) {
			s.page.forget = append(s.page.forget, s.positionKey(lane))
		}
	}
	if len(s.page.forget) > 0 {
		err = s.send(ctx)
	}
	for _, consumer := range consumers {
		mine, name := s.answersFor(consumer.Name, s.positions), consumer.Name
		_, fellow := workerOf(s.task, owner(name))
		switch {
		case err != nil || name == s.live || name == s.reader || !mine && (fellow || alive[owner(name)]):
		case consumer.Pending > 0 && mine:
			err = s.reread(ctx, l, name)
		case consumer.Pending > 0:
			err = s.reclaim(ctx, l, name, silent)
		// Deleting a consumer drops its pending entries, so no read of its own may still be under way.
		case strings.HasPrefix(name, readerPrefix) && consumer.Idle > l.timeout:
			err = s.drop(ctx, name)
		}
	}
	return err
}

// reread emits what a lane holds past its position.
func (s *streamSource) reread(ctx context.Context, l *link, lane string) error {
	for {
		after := parseID(s.positions[s.positionKey(lane)].Note)
		l.queue("XREADGROUP", "GROUP", s.group, lane, "COUNT", strconv.Itoa(s.count), "STREAMS", s.key, after.String())
		got, err := s.receive(ctx, l, lane)
		if err != nil || got.entries == 0 {
			return err
		}
		s.resize(got.entries, got.bytes)
		if err := s.send(ctx); err != nil {
			return err
		}
	}
}

// reclaim moves a dead consumer's entries to a new lane, and emits them.
func (s *streamSource) reclaim(ctx context.Context, l *link, dead string, silent time.Duration) error {
	lane, claimed := s.newLane(), 0
	for from := "-"; ; {
		pending, err := s.client.XPendingExt(ctx, &goredis.XPendingExtArgs{
			Stream: s.key, Group: s.group, Consumer: dead, Start: from, End: "+", Count: pendingPage,
		}).Result()
		if err != nil {
			return err
		}
		if len(pending) == 0 {
			break
		}
		var ids []string
		for _, entry := range pending {
			ids = append(ids, entry.ID)
		}
		// A claim resets an entry's idle time, so of two readers that try, one gets it.
		got, err := s.client.XClaimJustID(ctx, &goredis.XClaimArgs{Stream: s.key, Group: s.group, Consumer: lane, MinIdle: silent, Messages: ids}).Result()
		if err != nil {
			return err
		}
		claimed, from = claimed+len(got), "("+ids[len(ids)-1]
		if err := s.countVanished(l, ids, got); err != nil {
			return err
		}
	}
	if claimed > 0 {
		s.task.Meter("reclaimed_messages_total").Add(int64(claimed))
		s.log.Warn("took over the entries of a silent consumer; any that it had delivered but not acknowledged will repeat", "consumer", dead, "entries", claimed)
	}
	return s.reread(ctx, l, lane)
}

// countVanished reports the entries that a claim left out because they are no longer in the stream.
func (s *streamSource) countVanished(l *link, asked, got []string) error {
	vanished := int64(0)
	for _, id := range asked {
		if len(got) > 0 && got[0] == id {
			got = got[1:]
			continue
		}
		l.queue("XRANGE", s.key, id, id)
		n := l.Array()
		if l.Skip(n); l.Err() != nil {
			return l.Err()
		}
		vanished += int64(1 - n)
	}
	s.reportMissed(vanished)
	return nil
}

// commit acknowledges each lane's entries up to its position. Redis knows which those are, so no id is
// held in memory however long delivery takes.
func (s *streamSource) commit(ctx context.Context, positions map[string]topology.Position) (err error) {
	if s.acks != nil && s.client.Deposed(ctx, s.acks.addr) {
		s.close()
	}
	for lane, last := range s.lanes(positions) {
		if !s.answersFor(lane, positions) {
			continue
		}
		if s.acks == nil {
			if s.acks, err = dial(ctx, s.client, s.key); err != nil {
				return err
			}
		}
		detach := s.acks.breakWith(ctx)
		err = s.acknowledge(s.acks, lane, last)
		if !detach() || err != nil {
			s.close()
		}
		if err != nil && !goredis.HasErrorPrefix(err, "NOGROUP") {
			return err
		}
	}
	return nil
}

func (s *streamSource) acknowledge(l *link, lane string, last entryID) error {
	for n := pendingPage; n == pendingPage && l.Err() == nil; {
		l.queue("XPENDING", s.key, s.group, "-", last.String(), strconv.Itoa(pendingPage), lane)
		if n = l.Array(); n <= 0 {
			break
		}
		ack := resp.AppendHeader(l.queued, resp.Array, 3+n) // Not queued until it is whole.
		ack = resp.AppendArg(resp.AppendArg(resp.AppendArg(ack, "XACK"), s.key), s.group)
		for i := 0; i < n && l.Err() == nil; i++ {
			details := l.Array() - 1
			id, _ := l.Bytes()
			ack = resp.AppendArg(ack, id)
			l.Skip(details)
		}
		l.queued = ack
		l.Int()
	}
	return l.Err()
}
