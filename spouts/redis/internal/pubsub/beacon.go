package pubsub

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/internal/redisclient"
	"github.com/downspout-go/downspout/internal/spool"
	"github.com/downspout-go/downspout/topology"
)

const (
	// controlPrefix starts the name of every pipeline's control channel. No pattern makes rows of these.
	controlPrefix = "downspout:markers:"
	markEvery     = time.Second

	// All that is said on the control channel, but for markers, is a notice. Notices are never spooled.
	donePrefix = "done "    // all before a marker has been delivered
	askPrefix  = "ask "     // a request for a loan
	farewell   = "farewell" // a copy stops

	noCommonOrder = "the server is Dragonfly, whose subscribers may get messages in different orders; " +
		"with shared state, each takeover is a gap"

	// markScript publishes a marker, which is a number above all earlier ones. It follows Redis's clock, and so
	// goes on rising when the key is lost. ARGV[1] is the last one that the caller has heard.
	markScript = `
local time = redis.call('TIME')
local last = math.max(tonumber(redis.call('GET', KEYS[1]) or 0), tonumber(ARGV[1]))
local marker = string.format('%.0f', math.max(time[1] * 1000000 + time[2], last + 1))
-- Redis lets a script that has begun to write go on past maxmemory.
redis.call('PERSIST', KEYS[1])
redis.call('SET', KEYS[1], marker, 'EX', 86400)
redis.call('PUBLISH', KEYS[1], marker)
return marker`
)

// A beacon is an intake's part in the control channel, through which copies with shared state find their way
// in each other's flow of messages. Any copy may publish a marker at any time. One does when it has
// subscribed, about once a second while messages arrive, and before it unsubscribes.
type beacon struct {
	intake  *intake
	channel string
	topics  string // a route's
	unique  string // names this copy, and stands for a server whose order of messages no other copy sees
	// announced says that the servers' addresses come from Sentinels or a cluster, and so are the same for all.
	announced bool

	reading  atomic.Bool // this copy has the worker
	unmarked atomic.Bool // messages have arrived since the last marker
	news     chan struct{}
	lender   *lender

	mu         sync.Mutex
	last       int64
	markers    []heardMarker // those that are not known to be delivered
	joined     place         // the first marker since this copy's last break
	covering   bool          // the owner has got past it
	wanted     bool          // a marker is due at once
	done       place         // the last notice heard
	owed       place         // the notice to publish
	farewellAt time.Time
}

type heardMarker struct {
	marker int64
	after  int64 // a position in the spool, at or before its record
}

func newBeacon(in *intake, settings Settings, task *topology.Task) *beacon {
	return &beacon{
		intake: in,
		// Channels know no databases.
		channel:   fmt.Sprintf("%s%d:%s:%s", controlPrefix, in.client.Database(), task.Identity, task.Component),
		topics:    settings.digest(),
		unique:    rand.Text(),
		announced: settings.Cluster || settings.Sentinel != nil,
		news:      make(chan struct{}, 1),
		lender:    &lender{intake: in, requests: make(chan request, 1)},
	}
}

func digest(text string) string { return strconv.FormatUint(xxh3.HashString(text), 36) }

// route returns that of a subscription to the server at addr.
func (b *beacon) route(ctx context.Context, addr string) route {
	switch {
	case !b.intake.client.KeepsOrder(ctx, addr):
		b.intake.Task().Log.Warn(noCommonOrder)
		addr = b.unique
	case len(b.intake.subscribers) > 1: // Several connections interleave differently in each copy.
		addr = b.unique
	case !b.announced:
		addr = ""
	}
	return route{digest(addr), b.topics}
}

// update changes the beacon, and has run act on it.
func (b *beacon) update(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	signal(b.news)
}

// broke says that this copy's spool has a break, which a marker should end.
func (b *beacon) broke(atOnce bool) {
	b.update(func() {
		b.joined = place{}
		b.covering = false
		b.wanted = b.wanted || atOnce
	})
}

// hear takes what a subscriber got on the control channel.
func (b *beacon) hear(s *subscriber, text string) {
	s.flush()
	if notice, is := strings.CutPrefix(text, donePrefix); is {
		number, via, _ := strings.Cut(notice, " ")
		marker, _ := strconv.ParseInt(number, 10, 64) // Zero says that nothing is delivered.
		b.update(func() { b.done = place{marker: marker, route: parseRoute(via)} })
	} else if notice, is := strings.CutPrefix(text, askPrefix); is {
		var asked request
		if json.Unmarshal([]byte(notice), &asked) == nil && asked.Borrower != b.unique {
			select {
			case b.lender.requests <- asked:
			default: // The borrower asks again.
			}
		}
	} else if marker, err := strconv.ParseInt(text, 10, 64); err == nil {
		b.hearMarker(s, marker)
	} else if text == farewell {
		b.update(func() { b.farewellAt = time.Now() })
	}
}

// lastFarewell returns when another copy last stopped cleanly.
func (b *beacon) lastFarewell() time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.farewellAt
}

// hearMarker spools a marker once every connection has passed it, so that all messages after it in the spool were
// published after it.
func (b *beacon) hearMarker(s *subscriber, marker int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s.marker = marker
	for _, other := range b.intake.subscribers {
		marker = min(marker, other.marker)
	}
	if marker <= b.last {
		return
	}
	b.last = marker
	b.markers = append(b.markers, heardMarker{marker, b.intake.Spool.End()})
	if b.joined.marker == 0 {
		b.joined = place{marker: marker, route: s.route}
	}
	b.unmarked.Store(false)
	s.batch.Add(spool.Marker, s.readAt, []byte(s.route.String()), strconv.AppendInt(nil, marker, 10))
}

// mark publishes a marker.
func (b *beacon) mark(ctx context.Context) (int64, error) {
	b.mu.Lock()
	last := b.last
	b.mu.Unlock()
	marker, err := b.intake.client.Eval(ctx, markScript, []string{b.channel}, last).Int64()
	return marker, b.explain(err)
}

func (b *beacon) explain(err error) error {
	if err = b.intake.client.Explain(err, "url"); redisclient.Refused(err) {
		return fmt.Errorf("%w; copies with shared state use the key and channel %s", err, b.channel)
	}
	return err
}

// delivered tells every copy that all before a place is delivered.
func (b *beacon) delivered(at place) { b.update(func() { b.owed = at }) }

// before returns a position in the spool that is at or before a marker, and forgets the earlier markers.
func (b *beacon) before(marker int64) (position int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.markers) > 1 && b.markers[1].marker <= marker {
		b.markers = b.markers[1:]
	}
	if len(b.markers) > 0 && b.markers[0].marker <= marker {
		return b.markers[0].after
	}
	return 0
}

// sayFarewell comes before this copy unsubscribes. It publishes a last marker, so that this spool has one in common
// with that of a copy which has only just subscribed. It also has a copy that needs this spool wait a while for
// it to come back. If either fails, it is as if this copy had crashed.
func (b *beacon) sayFarewell() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_, _ = b.mark(ctx)
	_ = b.intake.client.Publish(ctx, b.channel, farewell).Err()
}

func (b *beacon) run(ctx context.Context) {
	tracker := outage.Track(b.intake.Task().Log, "publishing markers")
	ticks := time.Tick(markEvery)
	established := false
	var told int64 // the marker of the last notice
	for {
		var due bool
		select {
		case <-ticks:
			due = b.unmarked.Load()
		case <-b.news:
		case <-ctx.Done():
			return
		}
		b.trim()
		b.mu.Lock()
		owed := b.owed
		due = due || b.wanted
		b.wanted = false
		b.mu.Unlock()
		if owed.marker > told {
			// The next notice makes up for one that is lost.
			_ = b.intake.client.Publish(ctx, b.channel, fmt.Sprint(donePrefix, owed.marker, " ", owed.route)).Err()
			told = owed.marker
		}
		if !due {
			continue
		}
		_, err := b.mark(ctx)
		if !established && (err == nil || redisclient.Refused(err)) {
			established = err == nil
			b.intake.Fail(err)
		}
		if err == nil {
			tracker.Worked()
		} else {
			_ = tracker.Failed(ctx, err) // The loop sees the end of ctx.
			b.update(func() { b.wanted = true })
		}
	}
}

// passed reports whether all before this copy's first marker is delivered. Waiting longer would not make a
// takeover any better, even if the copies have different routes.
func (b *beacon) passed() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.passedLocked()
}

func (b *beacon) passedLocked() bool { return b.joined.marker != 0 && b.done.marker >= b.joined.marker }

// trim frees what a standby no longer needs. The owner goes by its own commits.
func (b *beacon) trim() {
	b.mu.Lock()
	done := b.done
	covers := !b.covering && b.passedLocked() && done.server == b.joined.server
	b.covering = b.covering || covers
	b.mu.Unlock()
	if b.reading.Load() {
		return
	}
	if covers {
		b.intake.Task().Log.Info("in step: this copy can take over without a gap")
	}
	_ = b.intake.Release(b.before(done.marker)) // The next notice tries again.
}
