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
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

const (
	// Heartbeats start quick, since other members tend to arrive together and wait for this one to notice.
	firstHeartbeat = 50 * time.Millisecond

	leaveTimeout = 2 * time.Second
)

// A lease is a place in one generation of the group: as the owner of some topics, or as their standby.
type lease struct {
	verdict
	instance, memberID string
	generation         int32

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
	group    *group
	task     *topology.Task
	instance string
	timeout  time.Duration
	ctx      context.Context // ends with the reader
	keepers  sync.WaitGroup

	turn   chan struct{} // a lock over the rest, which can be waited for with a context
	id     string
	claim  int32
	counts map[string]int
	lease  *lease
}

func newMember(ctx context.Context, src *source, timeout time.Duration) *member {
	name := sha256.Sum256([]byte(src.task.StateID + "/" + src.task.Component))
	return &member{
		group: src.group, task: src.task, instance: fmt.Sprintf("downspout-%x", name[:8]), timeout: timeout,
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
		err := m.group.ask(ctx, func(coordinator kmsg.Requestor) error { return m.join(ctx, coordinator) })
		if errors.Is(err, kafka.UnknownMemberId) {
			m.id = ""
		}
		if err != nil && !outdated(err) && !errors.Is(err, kafka.MemberIDRequired) {
			return nil, err
		}
	}
	if m.lease != nil && m.lease.Rival != nil && m.lease.Rival.State == m.task.StateID {
		return nil, option.Errorf("group", "the spout %q reads topic %q in group %q too; give each its own group, or feed both bolts from one spout",
			m.lease.Rival.Component, m.lease.Rival.Topic, m.group.name)
	}
	return m.lease, nil
}

func (m *member) join(ctx context.Context, coordinator kmsg.Requestor) error {
	timeout, instance := int32(m.timeout.Milliseconds()), m.instance
	offer := bid{State: m.task.StateID, Component: m.task.Component, Counts: m.counts, Claim: m.claim, Nonce: rand.Text()}
	joined, err := (&kmsg.JoinGroupRequest{
		Version: 5, Group: m.group.name, MemberID: m.id, InstanceID: &instance, ProtocolType: "consumer",
		SessionTimeoutMillis: timeout, RebalanceTimeoutMillis: 2 * timeout, // A silent member expires before a rebalance goes on without it.
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: protocolName, Metadata: offer.encode()}},
	}).RequestWith(ctx, coordinator)
	if err != nil {
		return err
	}
	if joined.MemberID != "" {
		m.id = joined.MemberID
	}
	if err := m.group.failure(joined.ErrorCode); err != nil {
		return err
	}
	asked := time.Now()
	synced, err := (&kmsg.SyncGroupRequest{
		Version: 3, Group: m.group.name, Generation: joined.Generation, MemberID: m.id, InstanceID: &instance,
		GroupAssignment: assign(joined.Members), // Only the leader is told of any.
	}).RequestWith(ctx, coordinator)
	if err != nil {
		return err
	}
	if err := m.group.failure(synced.ErrorCode); err != nil {
		return err
	}
	// A static member that restarts before its first assignment is handed an empty one, and bids again.
	v, ok := decodeVerdict(synced.MemberAssignment)
	if !ok && len(synced.MemberAssignment) > 0 {
		return m.group.failure(int16(kafka.InconsistentGroupProtocol))
	}
	if m.claim = 0; ok && v.Rival == nil && len(v.Counts) > 0 {
		m.claim = joined.Generation + 1
	}
	held := &lease{verdict: v, instance: instance, memberID: m.id, generation: joined.Generation}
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
	for period := firstHeartbeat; sleep(held.ctx, period) && held.valid(); period = min(period*3/2, m.timeout/10) {
		asked := time.Now()
		ctx, cancel := context.WithTimeout(held.ctx, m.timeout/5)
		err := m.group.heartbeat(ctx, &kmsg.HeartbeatRequest{Generation: held.generation, MemberID: held.memberID, InstanceID: &held.instance})
		cancel()
		switch {
		case err == nil:
			m.extend(held, asked)
		case outdated(err):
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

func (g *group) heartbeat(ctx context.Context, request *kmsg.HeartbeatRequest) error {
	return g.ask(ctx, func(coordinator kmsg.Requestor) error {
		request := *request
		request.Version, request.Group = 3, g.name
		reply, err := request.RequestWith(ctx, coordinator)
		if err != nil {
			return err
		}
		return g.failure(reply.ErrorCode)
	})
}

// leave frees the topics for a standby at once. It is called after m.ctx has ended, and nothing is
// lost if it fails: the member then times out.
func (m *member) leave() {
	m.keepers.Wait()
	if m.id == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	_ = m.group.ask(ctx, func(coordinator kmsg.Requestor) error {
		_, err := (&kmsg.LeaveGroupRequest{
			Version: 3, Group: m.group.name, MemberID: m.id, Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.id, InstanceID: &m.instance}},
		}).RequestWith(ctx, coordinator)
		return err
	})
}
