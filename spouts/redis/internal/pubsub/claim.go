package pubsub

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/downspout-go/downspout/internal/health"
	"github.com/downspout-go/downspout/internal/outage"
)

const (
	claimBeat = 500 * time.Millisecond
	// claimCalm is how long a living copy may need to answer, or to come back after Redis has.
	claimCalm = 4 * claimBeat
	// Strangers are on a twin channel too, so a start there waits for a few beats, and these are shorter.
	twinBeat = 100 * time.Millisecond

	standingBy = "another copy with its own state is subscribed to these channels, and writes to the same place. " +
		"To run two without a gap between them, give both one shared state, such as state: file:///mnt/shared/downspout. " +
		"If they are to store different rows, put the bolts of both in one config"
)

var errStandingBy = errors.New("another copy is subscribed")

// A claim keeps two copies that do not share their state from both subscribing, which would store every message
// twice. The copies meet on a channel. A copy that is alone there subscribes at once, so a restart waits for no
// lease to run out. Otherwise each says its rank at every beat, and all but the first in rank stand by.
//
// A Redis user that may use only the spout's own channels cannot join that one. Such copies meet on a twin: the shard
// channel with the name of the spout's first channel, or the reverse. Redis keeps the two kinds apart.
type claim struct {
	intake  *intake
	topics  string // a digest
	twin    venue
	started sync.Once
	decided chan struct{} // closed once this copy has either taken the claim or stood by
	turn    atomic.Pointer[turn]
	paused  *health.Reporter

	// The rest belongs to run.
	rank     string
	rivalled bool // a copy of a better rank has been heard
}

// A venue is a channel on which copies meet.
type venue struct {
	name    string
	sharded bool
	beat    time.Duration
}

// A turn is one spell of holding the claim, from won to lost.
type turn struct{ won, lost chan struct{} }

// A rank starts with one of these, and goes on with the time since which it has been so. The least is the first.
const (
	holdingRank = "holding"
	waitingRank = "waiting"
)

func newClaim(in *intake, settings Settings) *claim {
	c := &claim{intake: in, topics: settings.digest(), decided: make(chan struct{})}
	first := slices.Min(slices.Concat(settings.Channels, settings.Patterns))
	c.twin = venue{name: first, sharded: !settings.Sharded, beat: twinBeat}
	c.paused = health.For(in.Task().Log, "standing by")
	c.turn.Store(newTurn())
	c.setRank(waitingRank)
	return c
}

func newTurn() *turn { return &turn{won: make(chan struct{}), lost: make(chan struct{})} }

func (c *claim) setRank(state string) {
	c.rank = fmt.Sprintf("%s %020d %s", state, time.Now().UnixNano(), rand.Text()[:8])
}

func (c *claim) holds() bool { return strings.HasPrefix(c.rank, holdingRank) }

// channel follows the task's identity, which a reload may change.
func (c *claim) channel() string {
	return controlPrefix + "copies:" + c.intake.Task().Identity + ":" + c.topics
}

// hold returns a channel that is closed when this copy must unsubscribe, or errStandingBy. Call it once Redis
// has been reached, since the first call looks for other copies. A nil claim is always held.
func (c *claim) hold(ctx context.Context) (lost <-chan struct{}, err error) {
	if c == nil {
		return nil, nil
	}
	c.started.Do(func() { c.intake.Go(c.run) })
	select {
	case <-c.decided:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if current := c.turn.Load(); isClosed(current.won) {
		return current.lost, nil
	}
	return nil, errStandingBy
}

// await returns once this copy holds the claim, or ctx has ended.
func (c *claim) await(ctx context.Context) {
	select {
	case <-c.turn.Load().won:
	case <-ctx.Done():
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (c *claim) run(ctx context.Context) {
	defer c.paused.Clear()
	for ctx.Err() == nil {
		err := c.meet(ctx, venue{name: c.channel(), beat: claimBeat})
		if goredis.IsPermissionError(err) {
			err = c.meet(ctx, c.twin)
		}
		if err == nil || ctx.Err() != nil {
			continue
		}
		if !isClosed(c.decided) { // In doubt it subscribes, since a message that is missed is gone.
			c.take()
		}
		if c.holds() && (goredis.IsPermissionError(err) || goredis.HasErrorPrefix(err, "unknown")) {
			c.intake.Task().Log.Warn("a second copy of this pipeline would go unnoticed, and store every message again; " +
				"grant the Redis user +@pubsub and &" + controlPrefix + "*")
			return
		}
		_ = outage.Sleep(ctx, claimBeat) // The subscribers report the same faults, and the loop sees the end of ctx.
	}
}

// meet talks with the other copies on one server, until the identity or the server changes.
func (c *claim) meet(ctx context.Context, at venue) error {
	client, channel := c.intake.client, c.channel()
	addr, err := client.Primary(ctx, at.name)
	if err != nil {
		return err
	}
	server := client.Server(addr)
	subscribe, count, publish := server.Subscribe, server.PubSubNumSub, server.Publish
	if at.sharded {
		subscribe, count, publish = server.SSubscribe, server.PubSubShardNumSub, server.SPublish
	}
	subscription := subscribe(ctx, at.name)
	defer subscription.Close()
	if _, err := subscription.ReceiveTimeout(ctx, client.Timeout()); err != nil {
		return err
	}
	ranks := subscription.Channel()
	beats := time.NewTicker(at.beat)
	defer beats.Stop()
	outranked := time.Now() // or the last time at which it could not have known
	accompanied, located, answered := outranked, outranked, outranked
	for channel == c.channel() {
		counts, err := count(ctx, at.name).Result()
		others := counts[at.name] - 1
		if others > 0 {
			accompanied = time.Now()
		}
		// Whoever listens to a twin in silence may be another program, and must not be sent ranks for ever.
		unanswered := at == c.twin && c.holds() && time.Since(answered) >= claimCalm
		if others > 0 && !unanswered {
			err = publish(ctx, at.name, channel+" "+c.rank).Err()
		}
		if err != nil {
			return err
		}
		// A subscriber that says nothing may be a dead machine's connection. One that has spoken may only be slow.
		patience := 4 * at.beat
		if c.rivalled {
			patience = max(claimCalm, client.Timeout())
		}
		alone := others <= 0 && (!c.rivalled || time.Since(accompanied) >= claimCalm)
		if !c.holds() && (alone || time.Since(outranked) >= patience) {
			c.take()
		}
		better, company := c.listen(ctx, channel, ranks, beats.C)
		if better {
			outranked = time.Now()
		}
		if company || others <= 0 {
			answered = time.Now()
		}
		if time.Since(located) >= client.Timeout() {
			located = time.Now()
			if primary, err := client.Primary(ctx, at.name); err == nil && primary != addr {
				return nil
			}
		}
	}
	return nil
}

// listen waits for the next beat. It reports whether it has heard a better rank than this copy's, and whether it has
// heard any other Downspout at all.
func (c *claim) listen(ctx context.Context, channel string, ranks <-chan *goredis.Message, beat <-chan time.Time) (better, company bool) {
	for {
		select {
		case heard := <-ranks:
			rank, isCopy := strings.CutPrefix(heard.Payload, channel+" ")
			company = company || rank != c.rank && strings.HasPrefix(heard.Payload, controlPrefix)
			if isCopy && rank < c.rank {
				better = true
				c.standBy()
			}
		case <-beat:
			return better, company
		case <-ctx.Done():
			return better, company
		}
	}
}

func (c *claim) take() {
	c.setRank(holdingRank)
	close(c.turn.Load().won)
	if c.rivalled {
		c.rivalled = false
		c.paused.Clear()
		c.intake.Task().Log.Info("the other copy has gone, so this one subscribes")
	}
	c.decide()
}

func (c *claim) standBy() {
	if c.holds() {
		c.setRank(waitingRank)
		close(c.turn.Swap(newTurn()).lost)
	}
	if !c.rivalled {
		c.rivalled = true
		c.paused.Set(health.Paused, standingBy) // It is ready, so that a rolling update goes on to stop the other.
		c.intake.Task().Log.Warn("standing by: " + standingBy)
	}
	// What the other copy receives is no gap.
	for _, one := range c.intake.subscribers {
		one.heard.Store(time.Now().UnixNano())
	}
	c.decide()
}

func (c *claim) decide() {
	if !isClosed(c.decided) {
		close(c.decided)
	}
}
