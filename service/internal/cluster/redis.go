package cluster

import (
	"context"
	"fmt"
	"time"

	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/internal/redisclient"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/option/redisconn"
)

// renewScript renews a lease in the hash KEYS[1], whose fields are members' IDs, with the times at which
// each joined and is due. It returns when the hash was made, and then every member's ID and time of joining.
// All times are Redis's own, in microseconds.
const renewScript = `
local key, id, timeout, knownHash, joined, expel = KEYS[1], ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4], ARGV[5] == '1'
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local function text(n) return string.format('%.0f', n) end
-- Redis lets a script that has begun to write go on past maxmemory.
redis.call('PERSIST', key)
redis.call('HSETNX', key, '', text(now))
local made = redis.call('HGET', key, '')
-- A member that was expelled comes back as the youngest. One that Redis forgot keeps its place.
if joined == '' or made == knownHash and redis.call('HEXISTS', key, id) == 0 then joined = text(now) end
redis.call('HSET', key, id, joined .. ' ' .. text(now + timeout * 1000))
redis.call('PEXPIRE', key, 10 * timeout)
local reply, fields = {made}, redis.call('HGETALL', key)
for i = 1, #fields, 2 do
  local since, due = fields[i + 1]:match('(%d+) (%d+)')
  if due and expel and tonumber(due) < now then
    redis.call('HDEL', key, fields[i])
  elseif due then
    reply[#reply + 1] = fields[i]
    reply[#reply + 1] = since
  end
end
return reply`

// calmBeats is how many beats the living get to show themselves, after a time in which Redis may have been
// out of everyone's reach.
const calmBeats = 3

// Redis is a Group whose members each hold a lease in one Redis key.
type Redis struct {
	URL     option.Secret
	Options redisconn.Options
	// Locate adds the place of these options in the config to an error.
	Locate func(error) error
}

// Join implements Group.
func (r Redis) Join(ctx context.Context, member Member, assigned func(workers []int)) error {
	client, err := redisclient.New(r.URL, r.Options)
	if err != nil {
		return r.Locate(err)
	}
	defer client.Close()
	l := &lease{Member: member, client: client, key: "downspout:" + member.Identity + ":members", beat: min(time.Second, member.Timeout/5)}
	defer l.leave()
	tracker := outage.Track(member.Log, "renewing the lease in Redis")
	for ctx.Err() == nil {
		members, err := l.renew(ctx)
		if err = client.Explain(err, "url"); l.made == "" && redisclient.Refused(err) {
			return r.Locate(fmt.Errorf("%w; copies with shared state meet in the key %s", err, l.key))
		}
		pause, cancel := context.WithTimeout(ctx, l.beat)
		if err != nil {
			_ = tracker.Failed(pause, err) // A longer wait than a beat could cost the lease.
		} else if tracker.Worked(); members != nil {
			assigned(share(members, member.Workers)[member.ID])
		}
		<-pause.Done()
		cancel()
	}
	return nil
}

type lease struct {
	Member
	client *redisclient.Client
	key    string
	beat   time.Duration

	made, joined string // as the script last returned them
	renewed      time.Time
	// Until expelAt the others may only seem dead, and until wholeAt they may be missing from a new hash.
	expelAt, wholeAt time.Time
}

// renew returns the members, or nil while they are not known.
func (l *lease) renew(ctx context.Context) ([]Member, error) {
	ctx, cancel := context.WithTimeout(ctx, l.Timeout/2)
	defer cancel()
	inTouch := time.Since(l.renewed) < l.Timeout/2
	reply, err := l.client.Eval(ctx, renewScript, []string{l.key},
		l.ID, l.Timeout.Milliseconds(), l.made, l.joined, inTouch && time.Now().After(l.expelAt)).StringSlice()
	if err != nil {
		return nil, err
	}
	l.renewed = time.Now()
	if !inTouch {
		l.expelAt = l.renewed.Add(calmBeats * l.beat)
	}
	if l.made != "" && l.made != reply[0] {
		l.wholeAt = l.renewed.Add(calmBeats * l.beat)
	}
	l.made = reply[0]
	var members []Member
	for i := 1; i+1 < len(reply); i += 2 {
		var joined int64
		if _, err := fmt.Sscan(reply[i+1], &joined); err != nil {
			return nil, err
		}
		if members = append(members, Member{ID: reply[i], Started: time.UnixMicro(joined)}); reply[i] == l.ID {
			l.joined = reply[i+1]
		}
	}
	if l.renewed.Before(l.wholeAt) {
		return nil, nil
	}
	return members, nil
}

// leave spares the others the wait for the lease to run out.
func (l *lease) leave() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = l.client.HDel(ctx, l.key, l.ID).Err()
}
