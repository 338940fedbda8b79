package kafkaclient

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/downspout-go/downspout/internal/guard"
	"github.com/downspout-go/downspout/internal/outage"
)

// Protocol names Downspout's ways of sharing things out. Members that lack it cannot join.
const Protocol = "downspout"

const (
	// Heartbeats start quick, since other members tend to arrive together and wait for this one to notice.
	firstHeartbeat = 50 * time.Millisecond
	leaveTimeout   = 2 * time.Second
)

// ErrRejoin is what a Role returns to have the member bid again.
var ErrRejoin error = kafka.RebalanceInProgress

// A Seat is a static member's place in one generation of a group.
type Seat struct {
	Instance, MemberID string
	Generation         int32
}

// A Role is what a member is in its group for. Keep calls its methods one at a time.
type Role interface {
	// Bid goes to the group's leader. It must be new each time: the coordinator answers a repeated one with
	// the old assignment.
	Bid() []byte
	// Assign is the leader's work: it turns the members' bids into their assignments, both by member id.
	Assign(bids map[string][]byte) map[string][]byte
	// Seated takes the assignment of a new generation. A static member that restarts is first handed the
	// assignment of its previous life, which may be empty.
	Seated(seat Seat, assignment []byte, asked time.Time) error
	// Confirmed says that the seat was still the member's when it asked.
	Confirmed(asked time.Time) error
	// Failed hears of every error, its own too. Unless it returns true, the member goes on trying.
	Failed(err error) (giveUp bool)
}

// A Member keeps a seat in a group. It is a static member, so a restart under the same Instance takes its own
// place without waiting for that to time out.
type Member struct {
	Group *Group
	// Type is the group's protocol type, which Kafka's tools show.
	Type     string
	Instance string
	// Timeout is how long the group waits for a silent member, and Period the time between two heartbeats.
	Timeout, Period time.Duration
	// Nudge, if set, brings the next heartbeat forward.
	Nudge <-chan struct{}
	// Log is told of outages, under the name of Activity.
	Log      *slog.Logger
	Activity string

	seat Seat
}

// Keep joins the group, and stays in it through rebalances and outages until ctx ends. It returns an error if the
// role gives up, or if another process has joined as the same Instance: to rejoin would only fence that one in turn.
func (m *Member) Keep(ctx context.Context, role Role) error {
	tracker := outage.Track(m.Log, m.Activity)
	m.seat.Instance = m.Instance
	seated, period := false, firstHeartbeat
	for {
		err := guard.Call(func() error {
			if seated {
				return m.confirm(ctx, role)
			}
			period = firstHeartbeat
			return m.join(ctx, role)
		})
		if ctx.Err() != nil {
			return nil
		}
		if err == nil {
			seated = true
			tracker.Worked()
			m.pause(ctx, period)
			period = min(period*3/2, m.Period)
			continue
		}
		fenced := errors.Is(err, m.Group.Mistakes[kafka.FencedInstanceID])
		if fenced || errors.Is(err, kafka.UnknownMemberId) {
			m.seat.MemberID = ""
		}
		if role.Failed(err) || fenced {
			return err
		}
		if Outdated(err) {
			seated = false
		} else {
			_ = tracker.Failed(ctx, err) // The loop looks at ctx.
		}
	}
}

func (m *Member) pause(ctx context.Context, period time.Duration) {
	select {
	case <-time.After(period):
	case <-m.Nudge:
	case <-ctx.Done():
	}
}

func (m *Member) confirm(ctx context.Context, role Role) error {
	ctx, cancel := context.WithTimeout(ctx, m.Timeout/4)
	defer cancel()
	asked := time.Now()
	if err := m.Group.heartbeat(ctx, m.seat); err != nil {
		return err
	}
	return role.Confirmed(asked)
}

// join takes a seat in the next generation.
func (m *Member) join(ctx context.Context, role Role) error {
	g, timeout, instance := m.Group, int32(m.Timeout.Milliseconds()), m.Instance
	return g.Ask(ctx, func(coordinator Broker) error {
		joined, err := (&kmsg.JoinGroupRequest{
			Group: g.Name, MemberID: m.seat.MemberID, InstanceID: &instance, ProtocolType: m.Type,
			Protocols: []kmsg.JoinGroupRequestProtocol{{Name: Protocol, Metadata: role.Bid()}},
			// A silent member expires before a rebalance goes on without it.
			SessionTimeoutMillis: timeout, RebalanceTimeoutMillis: 2 * timeout,
		}).RequestWith(ctx, coordinator)
		if err != nil {
			return err
		}
		if joined.MemberID != "" {
			m.seat.MemberID = joined.MemberID
		}
		if err := g.Failure(joined.ErrorCode); err != nil {
			return err
		}
		m.seat.Generation = joined.Generation
		asked := time.Now()
		synced, err := (&kmsg.SyncGroupRequest{
			Group: g.Name, Generation: m.seat.Generation, MemberID: m.seat.MemberID, InstanceID: &instance,
			ProtocolType: new(m.Type), Protocol: new(Protocol), GroupAssignment: assignments(role, joined.Members),
		}).RequestWith(ctx, coordinator)
		if err != nil {
			return err
		}
		if err := g.Failure(synced.ErrorCode); err != nil {
			return err
		}
		return role.Seated(m.seat, synced.MemberAssignment, asked)
	})
}

// assignments is empty for all but the leader, since only that is told of the members.
func assignments(role Role, members []kmsg.JoinGroupResponseMember) (all []kmsg.SyncGroupRequestGroupAssignment) {
	bids := map[string][]byte{}
	for _, member := range members {
		bids[member.MemberID] = member.ProtocolMetadata
	}
	for id, assignment := range role.Assign(bids) {
		all = append(all, kmsg.SyncGroupRequestGroupAssignment{MemberID: id, MemberAssignment: assignment})
	}
	return all
}

// Leave gives up the seat at once, after Keep has returned. Nothing is lost if that fails: the member then times out.
func (m *Member) Leave() {
	if m.seat.MemberID == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	_ = m.Group.Ask(ctx, func(coordinator Broker) error {
		_, err := (&kmsg.LeaveGroupRequest{
			Group: m.Group.Name, MemberID: m.seat.MemberID,
			Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.seat.MemberID, InstanceID: new(m.Instance)}},
		}).RequestWith(ctx, coordinator)
		return err
	})
}
