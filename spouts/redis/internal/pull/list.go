package pull

import (
	"context"
	"strconv"
	"time"

	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/spouts/redis/internal/rows"
	"github.com/downspout-go/downspout/topology"
)

// Every script has three keys: the list, a reader's own list of what it has taken, and a hash of the
// readers. For each reader the hash holds the number of the first message of its own list, and, under
// reader/seen, when it was last heard. Under reader/run/RUN it holds the same for each run. ARGV[1] is the reader.
const (
	prelude = `
local list, held, readers, reader = KEYS[1], KEYS[2], KEYS[3], ARGV[1]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local function silent(name) return now - tonumber(redis.call('HGET', readers, name .. '/seen') or 0) end
-- Redis lets a script that has begun to write go on past maxmemory. Only reading can make room.
local function begin() redis.call('LTRIM', held, 0, -1) end
`
	// slicer defines slice, which returns up to ARGV[3] messages of a list, and stops at the one that reaches ARGV[4]
	// bytes. Redis cannot say how long a message is without copying it, so it looks at a few at a time.
	slicer = `
local function slice(key, from)
  local count, room, messages, n, step = tonumber(ARGV[3]), tonumber(ARGV[4]), {}, 0, 1
  while n < count do
    local some = redis.call('LRANGE', key, from + n, from + math.min(n + step, count) - 1)
    for i = 1, #some do
      n = n + 1
      messages[n] = some[i]
      room = room - #some[i]
      if room <= 0 then return messages end
    end
    if #some < step then break end
    step = math.min(2 * step, 16)
  end
  return messages
end
`
	// takeScript returns a slice of the messages from number ARGV[2] on: the number of the first, how many
	// are left after them, and the messages. Repeating it gives the same messages.
	takeScript = prelude + slicer + `
local from, size = tonumber(ARGV[2]), redis.call('LLEN', held)
local first = tonumber(redis.call('HGET', readers, reader) or from)
-- Messages that this reader had emitted were put back, or Redis lost writes. Numbers are never reused.
first = math.max(first, from - size)
from = math.max(from, first)
begin()
redis.call('HSET', readers, reader, first, reader .. '/seen', now)
local messages = slice(held, from - first)
if #messages == 0 then
  messages = slice(list, 0)
  if #messages > 0 then
    size = redis.call('RPUSH', held, unpack(messages))
    redis.call('LTRIM', list, #messages, -1)
  end
end
return {from, redis.call('LLEN', list) + first + size - from - #messages, messages}`

	// peekScript is takeScript for a dry run.
	peekScript = slicer + `
local from = tonumber(ARGV[2])
local messages = slice(KEYS[1], from)
return {from, redis.call('LLEN', KEYS[1]) - from - #messages, messages}`

	// commitScript deletes the messages before number ARGV[2].
	commitScript = prelude + `
local first = tonumber(redis.call('HGET', readers, reader) or ARGV[2])
local done = math.min(tonumber(ARGV[2]) - first, redis.call('LLEN', held))
if done > 0 then
  redis.call('LTRIM', held, done, -1)
  redis.call('HSET', readers, reader, first + done)
end
return 0`

	// beatScript notes that the run ARGV[2] is alive. It returns the reader's runs that have been heard within
	// ARGV[3] milliseconds, and forgets the others.
	beatScript = prelude + `
begin()
local prefix, alive = reader .. '/run/', {}
redis.call('HSET', readers, reader .. '/seen', now, prefix .. ARGV[2], now)
local fields = redis.call('HGETALL', readers)
for i = 1, #fields, 2 do
  if fields[i]:sub(1, #prefix) == prefix then
    if now - tonumber(fields[i + 1]) < tonumber(ARGV[3]) then
      alive[#alive + 1] = fields[i]:sub(#prefix + 1)
    else
      redis.call('HDEL', readers, fields[i])
    end
  end
end
return alive`

	// deadScript returns the other readers that have been silent for ARGV[2] milliseconds.
	deadScript = prelude + `
local dead = {}
for _, name in ipairs(redis.call('HKEYS', readers)) do
  if not name:find('/') and name ~= reader and silent(name) >= tonumber(ARGV[2]) then dead[#dead + 1] = name end
end
return dead`

	// returnScript moves some of such a reader's messages back to the head of the list, and returns how many.
	returnScript = prelude + `
if silent(reader) < tonumber(ARGV[2]) then return 0 end
begin()
local moved = 0
while moved < 1000 and redis.call('LMOVE', held, list, 'RIGHT', 'LEFT') do moved = moved + 1 end
-- A worker may come back, and its numbers must then go on.
if moved == 0 and ARGV[2] ~= '0' then
  for _, name in ipairs(redis.call('HKEYS', readers)) do
    if name == reader or name:sub(1, #reader + 1) == reader .. '/' then redis.call('HDEL', readers, name) end
  end
end
return moved`
)

// A listSource reads one list. Its position is the number of the next message to emit.
type listSource struct {
	*feed
	reader      string
	positionKey string
	stem        string // what the names of the other keys start with
	goal        *int64 // where a drain ends
}

// positionOf names a reader's position. Each worker numbers its own messages.
func (s *listSource) positionOf(reader string) string {
	if _, fellow := workerOf(s.task, reader); fellow {
		return s.key + " " + reader
	}
	return s.key
}

func (s *listSource) keys(reader string) []string {
	return []string{s.key, s.stem + reader, s.stem + readerPrefix + "readers"}
}

func (s *listSource) queueScript(l *link, script string, args ...string) {
	l.queue(append(append(append([]string{"EVAL", script, "3"}, s.keys(s.reader)...), s.reader), args...)...)
}

// start fails if the user may not run scripts on the keys.
func (s *listSource) start(l *link) error {
	s.queueScript(l, "return redis.call('LLEN', KEYS[1])")
	l.Int()
	return l.Err()
}

func (s *listSource) fetch(ctx context.Context, l *link) (bool, error) {
	script := takeScript
	switch {
	case s.task.DryRun:
		script = peekScript
		if s.caughtUp {
			_ = outage.Sleep(ctx, aheadPause) // The link sees the end of ctx.
		}
	case s.caughtUp: // Moving the head to the head changes nothing, and waits until there is one.
		l.queue("BLMOVE", s.key, s.key, "LEFT", "LEFT", strconv.FormatFloat(l.patience().Seconds(), 'f', 3, 64))
		l.Skip(1)
	}
	from := strconv.FormatInt(s.positions[s.positionKey].Offset, 10)
	s.queueScript(l, script, from, strconv.Itoa(s.count), strconv.Itoa(fetchBytes))
	l.Array()
	next := l.Int()
	backlog := l.Int()
	n := l.Array()
	bytes := 0
	for range n {
		message, whole := l.Bytes()
		switch {
		case l.Err() != nil:
			return false, l.Err()
		case whole:
			s.page.add(message, next)
			bytes += len(message)
		default:
			s.page.reject(message, next, rows.ErrOversize)
			bytes += topology.MaxMessageSize
		}
		next++
		if s.page.full() {
			s.page.positions[s.positionKey] = topology.Position{Offset: next, Note: s.reader}
			if err := s.send(ctx); err != nil {
				return false, err
			}
		}
	}
	if l.Err() != nil {
		return false, l.Err()
	}
	if next != s.positions[s.positionKey].Offset {
		s.page.positions[s.positionKey] = topology.Position{Offset: next, Note: s.reader}
	}
	if s.task.Drain && s.goal == nil {
		s.goal = new(next + backlog)
	}
	return s.goal != nil && (next >= *s.goal || backlog <= 0), s.fetched(ctx, n, bytes, backlog)
}

func (s *listSource) tidy(ctx context.Context, _ *link, silent time.Duration) error {
	if s.task.Shared && s.task.Worker == 0 {
		if err := s.inherit(ctx); err != nil {
			return err
		}
	}
	if silent == 0 {
		return nil
	}
	dead, err := s.silentReaders(ctx, silent)
	for _, reader := range dead {
		if _, fellow := workerOf(s.task, reader); fellow || s.wasSingle(reader) || err != nil {
			continue
		}
		var total int64
		if total, err = s.putBack(ctx, reader, silent); total > 0 {
			s.task.Meter("reclaimed_messages_total").Add(total)
			s.log.Warn("put back the messages of a silent reader; any that it had just delivered will repeat", "reader", reader, "messages", total)
		}
	}
	return err
}

// inherit puts back what the state has not counted of the messages held by workers that are no more, and by
// the single process whose state this once was.
func (s *listSource) inherit(ctx context.Context) error {
	readers, err := s.silentReaders(ctx, 0)
	for _, reader := range readers {
		if worker, fellow := workerOf(s.task, reader); err == nil && (fellow && worker >= s.task.Workers || s.wasSingle(reader)) {
			if err = s.client.Eval(ctx, commitScript, s.keys(reader), reader, s.positions[s.positionOf(reader)].Offset).Err(); err == nil {
				_, err = s.putBack(ctx, reader, 0)
			}
		}
	}
	return err
}

func (s *listSource) wasSingle(reader string) bool {
	return s.task.Shared && s.positions[s.key].Note == reader
}

func (s *listSource) silentReaders(ctx context.Context, silent time.Duration) ([]string, error) {
	return s.client.Eval(ctx, deadScript, s.keys(s.reader), s.reader, silent.Milliseconds()).StringSlice()
}

func (s *listSource) putBack(ctx context.Context, reader string, silent time.Duration) (total int64, err error) {
	for moved := int64(1); moved > 0 && err == nil; total += moved {
		moved, err = s.client.Eval(ctx, returnScript, s.keys(reader), reader, silent.Milliseconds()).Int64()
	}
	return total, err
}

func (s *listSource) beat(ctx context.Context, run string) ([]string, error) {
	return s.client.Eval(ctx, beatScript, s.keys(s.reader), s.reader, run, runSilence.Milliseconds()).StringSlice()
}

func (s *listSource) leave(ctx context.Context, run string) error {
	return s.client.HDel(ctx, s.keys(s.reader)[2], s.reader+"/run/"+run).Err()
}

func (s *listSource) commit(ctx context.Context, positions map[string]topology.Position) error {
	return s.client.Eval(ctx, commitScript, s.keys(s.reader), s.reader, positions[s.positionKey].Offset).Err()
}

func (*listSource) close() {}
