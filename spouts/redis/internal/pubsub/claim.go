package pubsub

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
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

	standingBy = "another copy with its own state is subscribed to these channels, and writes to the same place. " +
		"To run two without a gap between them, give both one shared state, such as state: file:///mnt/shared/downspout. " +
		"If they are to store different rows, put the bolts of both in one config"
)

var errStandingBy = errors.New("another copy is subscribed")

// A claim keeps two copies that do not share their state from both subscribing, which would store every message
// twice. The copies meet on a channel. A copy that is alone there subscribes at once, so a restart waits for no
// lease to run out. Otherwise each says its rank at every beat, and all but the first in rank stand by.
type claim struct {
	intake  *intake
	topics  string // a digest
	started sync.Once
	decided chan struct{} // closed once this copy has either taken the claim or stood by
	turn    atomic.Pointer[turn]
	paused  *health.Reporter

	// The rest belongs to run.
	rank     string
	rivalled bool // a copy of a better rank has been heard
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
		err := c.meet(ctx, c.channel())
		if err == nil || ctx.Err() != nil {
			continue
		}
		if !isClosed(c.decided) { // In doubt it subscribes, since a message that is missed is gone.
			c.take()
		}
		if c.holds() && goredis.IsPermissionError(err) {
			c.intake.Task().Log.Warn("a second copy of this pipeline would go unnoticed, and store every message again; " +
				"grant the Redis user +@pubsub and &" + controlPrefix + "*")
			return
		}
		_ = outage.Sleep(ctx, claimBeat) // The subscribers report the same faults, and the loop sees the end of ctx.
	}
}

// meet talks with the other copies on one server, until the channel or its server changes.
func (c *claim) meet(ctx context.Context, channel string) error {
	client := c.intake.client
	addr, err := client.Primary(ctx, channel)
	if err != nil {
		return err
	}
	server := client.Server(addr)
	subscription := server.Subscribe(ctx, channel)
	defer subscription.Close()
	if _, err := subscription.ReceiveTimeout(ctx, client.Timeout()); err != nil {
		return err
	}
	ranks := subscription.Channel()
	beats := time.NewTicker(claimBeat)
	defer beats.Stop()
	outranked := time.Now() // or the last time at which it could not have known
	accompanied, located := outranked, outranked
	for channel == c.channel() {
		others, err := c.call(ctx, server, channel)
		if err != nil {
			return err
		}
		if others > 0 {
			accompanied = time.Now()
		}
		// A subscriber that says nothing may be a dead machine's connection. One that has spoken may only be slow.
		patience := claimCalm
		if c.rivalled {
			patience = max(claimCalm, client.Timeout())
		}
		alone := others == 0 && (!c.rivalled || time.Since(accompanied) >= claimCalm)
		if !c.holds() && (alone || time.Since(outranked) >= patience) {
			c.take()
		}
		if c.listen(ctx, ranks, beats.C) {
			outranked = time.Now()
		}
		if time.Since(located) >= client.Timeout() {
			located = time.Now()
			if primary, err := client.Primary(ctx, channel); err == nil && primary != addr {
				return nil
			}
		}
	}
	return nil
}

// call returns how many other copies are on the channel, and tells them this one's rank.
func (c *claim) call(ctx context.Context, server *goredis.Client, channel string) (others int64, err error) {
	counts, err := server.PubSubNumSub(ctx, channel).Result()
	if err != nil || counts[channel] <= 1 {
		return 0, err
	}
	return counts[channel] - 1, server.Publish(ctx, channel, c.rank).Err()
}

// listen waits for the next beat, and reports whether it has heard a better rank than this copy's.
func (c *claim) listen(ctx context.Context, ranks <-chan *goredis.Message, beat <-chan time.Time) (outranked bool) {
	for {
		select {
		case heard := <-ranks:
			if heard.Payload < c.rank {
				outranked = true
				c.standBy()
			}
		case <-beat:
			return outranked
		case <-ctx.Done():
			return outranked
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
