package kafkaclient

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/downspout-go/downspout/internal/outage"
)

// WorkersSuffix ends the name of the group in which a pipeline's copies meet.
const WorkersSuffix = "-workers"

// Protocol names Downspout's ways of sharing things out. Members that lack it cannot join.
const Protocol = "downspout"

const leaveTimeout = 2 * time.Second

// A Group is a group's coordinator.
type Group struct {
	Client *Client
	Name   string
	// Mistakes has the errors to return for the codes that are the user's to fix.
	Mistakes map[kafka.Error]error

	coordinator atomic.Pointer[string]
}

// A Seat is a static member's place in one generation of a group. It starts with only its Instance.
type Seat struct {
	Instance, MemberID string
	Generation         int32
}

// An Offer is what a member joins with.
type Offer struct {
	Type string
	// Bid goes to the leader. It must be new each time: the coordinator answers a repeated one with the old assignment.
	Bid     []byte
	Timeout time.Duration
	// Assign is the leader's work. The others are told of no members.
	Assign func([]kmsg.JoinGroupResponseMember) []kmsg.SyncGroupRequestGroupAssignment
}

// Ask runs requests against the coordinator, and follows it for a few seconds while it moves or loads.
func (g *Group) Ask(ctx context.Context, requests func(coordinator kmsg.Requestor) error) error {
	for attempt := 0; ; attempt++ {
		addr, err := g.find(ctx)
		if err == nil {
			err = requests(g.Client.Broker(addr))
		}
		if err == nil {
			return nil
		}
		g.coordinator.Store(nil)
		moving := errors.Is(err, kafka.GroupLoadInProgress) || errors.Is(err, kafka.GroupCoordinatorNotAvailable) || errors.Is(err, kafka.NotCoordinatorForGroup)
		if !moving || attempt == 100 || outage.Sleep(ctx, 100*time.Millisecond) != nil {
			return err
		}
	}
}

func (g *Group) find(ctx context.Context) (string, error) {
	if addr := g.coordinator.Load(); addr != nil {
		return *addr, nil
	}
	reply, err := (&kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: g.Name}).RequestWith(ctx, g.Client.Broker(""))
	if err != nil {
		return "", err
	}
	if err := g.Failure(reply.ErrorCode); err != nil {
		return "", err
	}
	addr := address(reply.Host, reply.Port)
	g.coordinator.Store(&addr)
	return addr, nil
}

// Failure returns the error of a reply's code, or nil.
func (g *Group) Failure(code int16) error {
	if mistake := g.Mistakes[kafka.Error(code)]; mistake != nil {
		return mistake
	}
	return Failure(code, fmt.Sprintf("group %q", g.Name))
}

// Join takes a seat in the next generation. It returns the assignment, and when it asked for that. A static
// member that restarts is handed the assignment of its previous life, which may be empty.
func (g *Group) Join(ctx context.Context, seat *Seat, offer Offer) (assignment []byte, asked time.Time, err error) {
	timeout, instance := int32(offer.Timeout.Milliseconds()), seat.Instance
	err = g.Ask(ctx, func(coordinator kmsg.Requestor) error {
		joined, err := (&kmsg.JoinGroupRequest{
			Version: 5, Group: g.Name, MemberID: seat.MemberID, InstanceID: &instance, ProtocolType: offer.Type,
			SessionTimeoutMillis: timeout, RebalanceTimeoutMillis: 2 * timeout, // A silent member expires before a rebalance goes on without it.
			Protocols: []kmsg.JoinGroupRequestProtocol{{Name: Protocol, Metadata: offer.Bid}},
		}).RequestWith(ctx, coordinator)
		if err != nil {
			return err
		}
		if joined.MemberID != "" {
			seat.MemberID = joined.MemberID
		}
		if err := g.Failure(joined.ErrorCode); err != nil {
			return err
		}
		seat.Generation, asked = joined.Generation, time.Now()
		synced, err := (&kmsg.SyncGroupRequest{
			Version: 3, Group: g.Name, Generation: seat.Generation, MemberID: seat.MemberID, InstanceID: &instance,
			GroupAssignment: offer.Assign(joined.Members),
		}).RequestWith(ctx, coordinator)
		if err != nil {
			return err
		}
		assignment = synced.MemberAssignment
		return g.Failure(synced.ErrorCode)
	})
	if errors.Is(err, kafka.UnknownMemberId) {
		seat.MemberID = ""
	}
	return assignment, asked, err
}

// Heartbeat returns nil if the seat is still the member's.
func (g *Group) Heartbeat(ctx context.Context, seat Seat) error {
	return g.Ask(ctx, func(coordinator kmsg.Requestor) error {
		request := &kmsg.HeartbeatRequest{Version: 3, Group: g.Name, Generation: seat.Generation, MemberID: seat.MemberID}
		if seat.Instance != "" {
			request.InstanceID = &seat.Instance
		}
		reply, err := request.RequestWith(ctx, coordinator)
		if err != nil {
			return err
		}
		return g.Failure(reply.ErrorCode)
	})
}

// Try tests the permission to join, with the heartbeat of no member.
func (g *Group) Try(ctx context.Context) error {
	if err := g.Heartbeat(ctx, Seat{MemberID: "downspout-check"}); !Outdated(err) {
		return err
	}
	return nil
}

// Occupied reports whether the group is known to have members.
func (g *Group) Occupied(ctx context.Context) (occupied bool) {
	_ = g.Ask(ctx, func(coordinator kmsg.Requestor) error {
		reply, err := (&kmsg.DescribeGroupsRequest{Version: 4, Groups: []string{g.Name}}).RequestWith(ctx, coordinator)
		if err != nil || len(reply.Groups) == 0 {
			return err
		}
		occupied = len(reply.Groups[0].Members) > 0
		return g.Failure(reply.Groups[0].ErrorCode)
	})
	return occupied
}

// Leave gives up a seat at once. Nothing is lost if that fails: the member then times out.
func (g *Group) Leave(seat Seat) {
	if seat.MemberID == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	_ = g.Ask(ctx, func(coordinator kmsg.Requestor) error {
		_, err := (&kmsg.LeaveGroupRequest{
			Version: 3, Group: g.Name, MemberID: seat.MemberID,
			Members: []kmsg.LeaveGroupRequestMember{{MemberID: seat.MemberID, InstanceID: &seat.Instance}},
		}).RequestWith(ctx, coordinator)
		return err
	})
}

// Outdated reports whether err asks a member to join again.
func Outdated(err error) bool {
	return errors.Is(err, kafka.RebalanceInProgress) || errors.Is(err, kafka.IllegalGeneration) ||
		errors.Is(err, kafka.UnknownMemberId) || errors.Is(err, kafka.MemberIDRequired)
}
