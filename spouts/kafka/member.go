package kafka

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/downspout-go/downspout/internal/kafkaclient"
	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

// Heartbeats start quick, since other members tend to arrive together and wait for this one to notice.
const firstHeartbeat = 50 * time.Millisecond

// A lease is a place in one generation of the group: as the owner of some topics, or as their standby.
type lease struct {
	verdict
	kafkaclient.Seat

	ctx    context.Context
	end    context.CancelCauseFunc
	expiry atomic.Pointer[time.Time]
}

var errUnconfirmed = errors.New("the group's coordinator has not confirmed that the partitions are still this process's")

// valid looks at the clock itself: when a frozen process wakes, its timers may not have fired yet.
func (l *lease) valid() bool {
	if time.Now().After(*l.expiry.Load()) {
		l.end(errUnconfirmed)
	}
	return l.ctx.Err() == nil
}

// A member keeps a spout in its group, also while the engine is not asking it for rows. It is a static
// member, named after the state, so a restart takes its own place without waiting for it to time out.
type member struct {
	group   *group
	task    *topology.Task
	timeout time.Duration
	ctx     context.Context // ends with the reader
	keepers sync.WaitGroup

	turn   chan struct{} // a lock over the rest, which can be waited for with a context
	seat   kafkaclient.Seat
	claim  int32
	counts map[string]int
	lease  *lease
}

func newMember(ctx context.Context, src *source, timeout time.Duration) *member {
	name := sha256.Sum256([]byte(src.task.StateID + "/" + src.task.Component))
	return &member{
		group: src.group, task: src.task, seat: kafkaclient.Seat{Instance: fmt.Sprintf("downspout-%x", name[:8])}, timeout: timeout,
		ctx: ctx, turn: make(chan struct{}, 1), claim: int32(min(len(src.task.Positions), 1)),
	}
}

// acquire returns a valid lease on the counted topics, and joins the group if it must. Nil counts are
// those of the previous call; if there was none, there is no lease.
func (m *member) acquire(ctx context.Context, counts map[string]int) (*lease, error) {
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if counts != nil {
		m.counts = counts
	}
	for m.counts != nil && (m.lease == nil || !m.lease.valid() || !maps.Equal(m.lease.Counts, m.counts)) {
		if m.lease != nil {
			if m.lease.end(errReplan); errors.Is(context.Cause(m.lease.ctx), errFenced) {
				return nil, context.Cause(m.lease.ctx)
			}
		}
		if err := m.join(ctx); err != nil && !kafkaclient.Outdated(err) {
			return nil, err
		}
	}
	if m.lease != nil && m.lease.Rival != nil && m.lease.Rival.State == m.task.StateID {
		return nil, option.Errorf("group", "the spout %q reads topic %q in group %q too; give each its own group, or feed both bolts from one spout",
			m.lease.Rival.Component, m.lease.Rival.Topic, m.group.Name)
	}
	return m.lease, nil
}

func (m *member) join(ctx context.Context) error {
	offer := bid{State: m.task.StateID, Component: m.task.Component, Counts: m.counts, Claim: m.claim, Nonce: rand.Text()}
	assignment, asked, err := m.group.Join(ctx, &m.seat, kafkaclient.Offer{Type: "consumer", Bid: offer.encode(), Timeout: m.timeout, Assign: assign})
	if err != nil {
		return err
	}
	// A static member that restarts before its first assignment is handed an empty one, and bids again.
	v, ok := decodeVerdict(assignment)
	if !ok && len(assignment) > 0 {
		return m.group.Failure(int16(kafka.InconsistentGroupProtocol))
	}
	if m.claim = 0; ok && v.Rival == nil && len(v.Counts) > 0 {
		m.claim = m.seat.Generation + 1
	}
	held := &lease{verdict: v, Seat: m.seat}
	held.ctx, held.end = context.WithCancelCause(m.ctx)
	m.extend(held, asked)
	m.lease = held
	m.keepers.Go(func() { m.keep(held) })
	return nil
}

// extend lets a lease run until well before the coordinator would give up on it.
func (m *member) extend(held *lease, confirmed time.Time) {
	held.expiry.Store(new(confirmed.Add(m.timeout * 3 / 4)))
}

// keep sends heartbeats until the lease ends, and then gets the next one.
func (m *member) keep(held *lease) {
	for period := firstHeartbeat; outage.Sleep(held.ctx, period) == nil && held.valid(); period = min(period*3/2, m.timeout/10) {
		asked := time.Now()
		ctx, cancel := context.WithTimeout(held.ctx, m.timeout/5)
		err := m.group.Heartbeat(ctx, held.Seat)
		cancel()
		switch {
		case err == nil:
			m.extend(held, asked)
		case kafkaclient.Outdated(err):
			held.end(errReplan)
		case errors.Is(err, errFenced):
			held.end(err)
		}
	}
	// The reader meets the same errors, and logs them.
	_ = outage.Track(slog.New(slog.DiscardHandler), "").Retry(m.ctx, func() error {
		_, err := m.acquire(m.ctx, nil)
		return err
	})
}

// leave frees the topics for a standby at once. It is called after m.ctx has ended.
func (m *member) leave() {
	m.keepers.Wait()
	m.group.Leave(m.seat)
}
