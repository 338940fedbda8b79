package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/internal/redisclient"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/option/redisconn"
)

// renewScript renews a lease in the hash KEYS[1]. Its fields are a member's ID, a slash and a name for that run of the
// member, and hold the times at which each joined and is due. The script returns when the hash was made, and then every
// field with its time of joining. All times are Redis's own, in microseconds.
//
// The hash has no TTL, since a full Redis evicts keys that have one first.
const renewScript = `
local key, id, timeout, knownHash, joined = KEYS[1], ARGV[1], ARGV[2] * 1000, ARGV[3], ARGV[4]
local expel, calm = ARGV[5] == '1', ARGV[6] * 1000
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local function text(n) return string.format('%.0f', n) end
-- Redis lets a script that has begun to write go on past maxmemory.
redis.call('PERSIST', key)
redis.call('HSETNX', key, '', text(now))
local made = redis.call('HGET', key, '')
-- A member that was expelled comes back as the youngest. One that Redis forgot keeps its place.
if joined == '' or made == knownHash and redis.call('HEXISTS', key, id) == 0 then joined = text(now) end
redis.call('HSET', key, id, joined .. ' ' .. text(now + timeout))
local reply, fields = {made}, redis.call('HGETALL', key)
for i = 1, #fields, 2 do
  local since, due = fields[i + 1]:match('(%d+) (%d+)')
  -- Another run with this member's ID is a clone if it goes on renewing, and else is the run that crashed.
  if due and fields[i]:match('^[^/]*') == id:match('^[^/]*') then due = due - timeout + calm end
  if due and expel and tonumber(due) < now then
    redis.call('HDEL', key, fields[i])
  elseif due then
    reply[#reply + 1] = fields[i]
    reply[#reply + 1] = since
  end
end
return reply`

// leaveScript ends the lease ARGV[1]. The last member to leave takes the hash with it.
const leaveScript = `
redis.call('HDEL', KEYS[1], ARGV[1])
if redis.call('HLEN', KEYS[1]) == 1 then redis.call('HDEL', KEYS[1], '') end`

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
	member.ID += "/" + rand.Text()[:8]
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
		} else {
			tracker.Worked()
		}
		if members != nil {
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
	expel := inTouch && time.Now().After(l.expelAt)
	reply, err := l.client.Eval(ctx, renewScript, []string{l.key},
		l.ID, l.Timeout.Milliseconds(), l.made, l.joined, expel, (calmBeats * l.beat).Milliseconds()).StringSlice()
	if err != nil {
		return nil, err
	}
	l.renewed = time.Now()
	if !inTouch {
		l.expelAt = l.renewed.Add(calmBeats * l.beat)
	}
	remade := l.made != "" && l.made != reply[0]
	l.made = reply[0]
	if remade {
		remadeAgain := l.renewed.Before(l.wholeAt)
		l.wholeAt = l.renewed.Add(calmBeats * l.beat)
		if remadeAgain {
			return nil, fmt.Errorf("the key %s keeps vanishing, so no worker can move; "+
				"give Redis more memory, or a maxmemory-policy other than allkeys-*", l.key)
		}
	}
	var members []Member
	for i := 1; i+1 < len(reply); i += 2 {
		var joined int64
		if _, err := fmt.Sscan(reply[i+1], &joined); err != nil {
			return nil, err
		}
		members = append(members, Member{ID: reply[i], Started: time.UnixMicro(joined)})
		if reply[i] == l.ID {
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
	_ = l.client.Eval(ctx, leaveScript, []string{l.key}, l.ID).Err()
}
