package kafkaclient

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/describegroups"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/downspout-go/downspout/internal/outage"
)

// WorkersSuffix ends the name of the group in which a pipeline's copies meet.
const WorkersSuffix = "-workers"

// A coordinator that is moving or loading is followed for this many attempts, with this pause between them.
const (
	movingAttempts = 100
	movingPause    = 100 * time.Millisecond
)

// A Group is a group's coordinator.
type Group struct {
	Client *Client
	Name   string
	// Mistakes has the errors to return for the codes that are the user's to fix.
	Mistakes map[kafka.Error]error

	coordinator atomic.Pointer[string]
}

// Ask runs requests against the coordinator, and follows it for a few seconds while it moves or loads.
func (g *Group) Ask(ctx context.Context, requests func(coordinator Broker) error) error {
	for attempt := 1; ; attempt++ {
		addr, err := g.find(ctx)
		if err == nil {
			err = requests(g.Client.Broker(addr))
		}
		if err == nil || Outdated(err) {
			return err
		}
		g.coordinator.Store(nil)
		if !isMoving(err) || attempt == movingAttempts || outage.Sleep(ctx, movingPause) != nil {
			return err
		}
	}
}

func isMoving(err error) bool {
	code := Code(err)
	return code == kafka.GroupLoadInProgress || code == kafka.GroupCoordinatorNotAvailable ||
		code == kafka.NotCoordinatorForGroup
}

// find returns the coordinator that most brokers name.
func (g *Group) find(ctx context.Context) (string, error) {
	if addr := g.coordinator.Load(); addr != nil {
		return *addr, nil
	}
	named, err := canvassCluster(ctx, g.Client, func(b Broker) (kmsg.FindCoordinatorResponseCoordinator, error) {
		request := &kmsg.FindCoordinatorRequest{CoordinatorKey: g.Name, CoordinatorKeys: []string{g.Name}}
		reply, err := request.RequestWith(ctx, b)
		if err != nil {
			return kmsg.FindCoordinatorResponseCoordinator{}, err
		}
		if len(reply.Coordinators) > 0 { // Since Kafka 3.0.
			return reply.Coordinators[0], nil
		}
		return kmsg.FindCoordinatorResponseCoordinator{Host: reply.Host, Port: reply.Port, ErrorCode: reply.ErrorCode}, nil
	})
	if err != nil {
		return "", err
	}
	best, votes := "", map[string]int{}
	for _, i := range rand.Perm(len(named)) { // A tie falls another way at the next attempt.
		if err = g.Failure(named[i].ErrorCode); err != nil {
			continue
		}
		addr := address(named[i].Host, named[i].Port)
		votes[addr]++
		if votes[addr] > votes[best] {
			best = addr
		}
	}
	if best == "" {
		return "", err
	}
	g.coordinator.Store(&best)
	return best, nil
}

// Failure returns the error of a reply's code, or nil.
func (g *Group) Failure(code int16) error {
	if mistake := g.Mistakes[kafka.Error(code)]; mistake != nil {
		return mistake
	}
	return Failure(code, fmt.Sprintf("group %q", g.Name))
}

// heartbeat returns nil if the seat is still the member's.
func (g *Group) heartbeat(ctx context.Context, seat Seat) error {
	return g.Ask(ctx, func(coordinator Broker) error {
		request := &kmsg.HeartbeatRequest{Group: g.Name, Generation: seat.Generation, MemberID: seat.MemberID}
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
	if err := g.heartbeat(ctx, Seat{MemberID: "downspout-check"}); !Outdated(err) && Code(err) != kafka.GroupIdNotFound {
		return err
	}
	return nil
}

// Occupied reports whether the group is known to have members.
func (g *Group) Occupied(ctx context.Context) (occupied bool) {
	_ = g.Ask(ctx, func(coordinator Broker) error {
		ctx := ctx
		if g.Client.allowance(coordinator.addr) == shortAllowance { // It has just been silent, and may hold up a start.
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, usualAllowance)
			defer cancel()
		}
		request := &describegroups.Request{Groups: []string{g.Name}}
		reply, err := RoundTrip[*describegroups.Response](ctx, coordinator, request, 0)
		if err != nil || len(reply.Groups) == 0 {
			return err
		}
		occupied = len(reply.Groups[0].Members) > 0
		return g.Failure(reply.Groups[0].ErrorCode)
	})
	return occupied
}

// Outdated reports whether err asks a member to join again.
func Outdated(err error) bool {
	return errors.Is(err, kafka.RebalanceInProgress) || errors.Is(err, kafka.IllegalGeneration) ||
		errors.Is(err, kafka.UnknownMemberId) || errors.Is(err, kafka.MemberIDRequired)
}
