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
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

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

// A member keeps a spout in its group, also while the engine is not asking it for rows. It is named after the
// state, so that a restart takes its own place. It is the kafkaclient.Role that turns seats into leases.
type member struct {
	kafkaclient.Member
	task    *topology.Task
	ctx     context.Context // ends with the reader
	nudge   chan struct{}
	keeping sync.WaitGroup

	mu     sync.Mutex
	counts map[string]int // the topics to bid for; nil until the first call of acquire
	claim  int32
	lease  *lease
	// failure is what the latest attempt ended with, and changed is closed and replaced after each attempt.
	failure error
	changed chan struct{}
}

func newMember(ctx context.Context, src *source, timeout time.Duration) *member {
	name := sha256.Sum256([]byte(src.task.StateID + "/" + src.task.Component))
	nudge := make(chan struct{}, 1)
	return &member{
		Member: kafkaclient.Member{
			Group: &src.group.Group, Type: "consumer", Instance: fmt.Sprintf("downspout-%x", name[:8]),
			Timeout: timeout, Period: timeout / 10, Nudge: nudge,
			Log: slog.New(slog.DiscardHandler), // The reader gets the same errors from acquire, and logs them.
		},
		task: src.task, ctx: ctx, nudge: nudge, changed: make(chan struct{}), claim: int32(min(len(src.task.Positions), 1)),
	}
}

// acquire returns a valid lease on the counted topics, or why the next attempt to get one failed. Nil counts are
// those of the previous call; if there was none, there is no lease.
func (m *member) acquire(ctx context.Context, counts map[string]int) (*lease, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if counts != nil {
		if m.counts == nil {
			m.keeping.Go(func() { _ = m.Keep(m.ctx, m) }) // Failed has heard the error.
		}
		m.counts = counts
	}
	if m.counts == nil {
		return nil, nil
	}
	for waited := false; ; waited = true {
		switch {
		case m.holdsLease():
			return m.lease, m.ownRival()
		case errors.Is(m.failure, errFenced), waited && m.failure != nil:
			return nil, m.failure
		case !waited:
			signal(m.nudge)
		}
		changed := m.changed
		m.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		m.mu.Lock()
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
}

// signal leaves a token in a channel that has room for one, unless there is one already.
func signal(tokens chan struct{}) {
	select {
	case tokens <- struct{}{}:
	default:
	}
}

func (m *member) holdsLease() bool {
	return m.lease != nil && m.lease.valid() && maps.Equal(m.lease.Counts, m.counts)
}

// ownRival returns an error if another spout of this very process has one of the topics.
func (m *member) ownRival() error {
	rival := m.lease.Rival
	if rival == nil || rival.State != m.task.StateID {
		return nil
	}
	return option.Errorf("group",
		"the spout %q reads topic %q in group %q too; give each its own group, or feed both bolts from one spout",
		rival.Component, rival.Topic, m.Group.Name)
}

func (m *member) Bid() []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	return bid{State: m.task.StateID, Component: m.task.Component, Counts: m.counts, Claim: m.claim, Nonce: rand.Text()}.encode()
}

func (*member) Assign(bids map[string][]byte) map[string][]byte { return assign(bids) }

func (m *member) Seated(seat kafkaclient.Seat, assignment []byte, asked time.Time) error {
	v, ok := decodeVerdict(assignment)
	if !ok && len(assignment) > 0 {
		return m.Group.Failure(int16(kafka.InconsistentGroupProtocol))
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.claim = 0
	if ok && v.Rival == nil && len(v.Counts) > 0 {
		m.claim = seat.Generation + 1
	}
	m.lease = &lease{verdict: v, Seat: seat}
	m.lease.ctx, m.lease.end = context.WithCancelCause(m.ctx)
	m.extend(asked)
	if !m.holdsLease() { // The assignment was for this member's previous life, or the topics have changed since the bid.
		return kafkaclient.ErrRejoin
	}
	m.announce(nil)
	return nil
}

func (m *member) Confirmed(asked time.Time) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.holdsLease() {
		return kafkaclient.ErrRejoin
	}
	m.extend(asked)
	return nil
}

// extend lets the lease run until well before the coordinator would give up on it.
func (m *member) extend(confirmed time.Time) {
	m.lease.expiry.Store(new(confirmed.Add(m.Timeout * 3 / 4)))
}

// Failed never gives up, since that is for the reader to decide. A lease outlasts a failed heartbeat until it expires.
func (m *member) Failed(err error) (giveUp bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.lease == nil:
	case kafkaclient.Outdated(err):
		m.lease.end(errReplan)
	case errors.Is(err, errFenced):
		m.lease.end(err)
	}
	if !kafkaclient.Outdated(err) {
		m.announce(err)
	}
	return false
}

// announce wakes the callers of acquire.
func (m *member) announce(failure error) {
	m.failure = failure
	close(m.changed)
	m.changed = make(chan struct{})
}

// leave frees the topics for a standby at once. It is called after m.ctx has ended.
func (m *member) leave() {
	m.keeping.Wait()
	m.Leave()
}
