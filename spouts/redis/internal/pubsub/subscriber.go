package pubsub

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/internal/guard"
	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/internal/redisclient"
	"github.com/downspout-go/downspout/internal/resp"
	"github.com/downspout-go/downspout/internal/spool"
)

const (
	// subscribing names the activity in the log and in the component's condition.
	subscribing = "subscribing to Redis"
	// unsubscribeWait limits how long a silent server can hold up the end of a subscription.
	unsubscribeWait = 3 * time.Second
)

var errMoved = errors.New("the channel has moved to another server")

// A subscriber keeps one connection subscribed, and hands its messages to the spool's writer.
type subscriber struct {
	intake *intake
	client *redisclient.Client
	topics topics

	subscribed atomic.Bool
	fault      atomic.Pointer[error] // why it is not subscribed, once an attempt has failed
	// heard is when the subscription was last known to be up, in Unix nanoseconds. It starts as the spool's.
	heard     atomic.Int64
	busySince atomic.Int64 // see gatherer

	addr string // the server of the last subscription
	// reached is when publishers' messages were last known to reach addr, in Unix nanoseconds.
	reached atomic.Int64

	socket *gatherer
	batch  *spool.Batch
	readAt int64

	route  route // the connection's
	marker int64 // the last one heard, guarded by the beacon
}

// run subscribes again and again, until ctx ends and Redis has confirmed the end of the subscription.
func (s *subscriber) run(ctx context.Context) {
	tracker := outage.Track(s.intake.Task().Log, subscribing)
	for ctx.Err() == nil {
		began := time.Now()
		err := guard.Call(func() error { return s.session(ctx, tracker.Worked) })
		lasted := s.subscribed.Swap(false) && time.Since(began) > time.Second
		s.heard.CompareAndSwap(0, began.UnixNano())
		switch {
		case ctx.Err() != nil:
		case errors.Is(err, errStandingBy):
			tracker.Worked()
			s.setFault(nil)
			s.intake.claim.await(ctx)
		case lasted: // Every moment of waiting would lose messages.
			s.intake.Task().Log.Warn("the subscription broke; subscribing again", "error", s.explain(err))
		default:
			_ = tracker.Failed(ctx, s.explain(err)) // The loop sees the end of ctx.
		}
	}
}

// explain records why the subscriber is not subscribed. If it never was, a refusal ends the run.
func (s *subscriber) explain(err error) error {
	err = s.client.Explain(err, s.topics.option())
	if s.addr == "" && redisclient.Refused(err) {
		if s.topics.control != "" && strings.Contains(err.Error(), "NOPERM") {
			err = fmt.Errorf("%w; copies with shared state also subscribe to %s", err, s.topics.control)
		}
		s.intake.Fail(err)
	}
	s.setFault(&err)
	return err
}

func (s *subscriber) setFault(fault *error) {
	s.fault.Store(fault)
	s.intake.assess()
}

// announce records a new subscription, whose server was chosen at the time dialled, and the gap before it.
func (s *subscriber) announce(addr string, dialled time.Time) {
	now := time.Now().UnixNano()
	gapStart := s.heard.Swap(now)
	reached := s.reached.Swap(dialled.UnixNano())
	if s.addr != "" && s.addr != addr { // The last server may have gone on answering after the publishers left it.
		gapStart = min(gapStart, reached)
	}
	s.addr = addr

	beacon := s.intake.beacon
	var gap []byte
	switch {
	case gapStart == 0:
	case beacon == nil:
		s.intake.ReportGap(subscriptionGap, gapStart, now, "channels", s.topics.String())
	default: // It loses nothing unless this copy comes to read that part of its spool.
		gap = binary.LittleEndian.AppendUint64(nil, uint64(gapStart))
	}
	s.batch.Add(spool.Break, now, nil, gap)
	if beacon != nil {
		beacon.broke(true)
	}
	s.subscribed.Store(true)
	s.setFault(nil)
	s.intake.Task().Log.Info("subscribed", "channels", s.topics.String(), "server", addr)
}

// session lasts as long as one connection.
func (s *subscriber) session(ctx context.Context, onSubscribed func()) error {
	dialled := time.Now()
	socket, addr, err := s.client.Dial(ctx, s.topics.names()[0])
	if err != nil {
		return err
	}
	defer socket.Close()
	claimLost, err := s.intake.claim.hold(ctx)
	if err != nil {
		return err
	}
	if beacon := s.intake.beacon; beacon != nil {
		s.route = beacon.route(ctx, addr)
	}
	defer s.flush()
	defer s.busySince.Store(0)
	s.socket = &gatherer{socket: socket, timeout: s.client.Timeout(), busySince: &s.busySince}
	if err := s.send(socket, s.topics.command("")); err != nil {
		return err
	}

	// The helpers end with live. The first to have a reason to leave the server cancels stay with it.
	var helpers sync.WaitGroup
	defer helpers.Wait()
	live, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	stay, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	help := func(job func() error) { helpers.Go(func() { leave(guard.Call(job)) }) }
	help(func() error {
		select {
		case <-claimLost:
			return errStandingBy
		case <-live.Done():
			return nil
		}
	})
	help(func() error { return s.keepAlive(stay, live, socket) })

	pushes := s.newPushes()
	if err = pushes.awaitSubscribed(); err == nil {
		onSubscribed()
		s.announce(addr, dialled)
		help(func() error { return s.awaitMove(live, addr) })
		err = pushes.awaitUnsubscribed()
	}
	// With neither a reason nor an error, a cluster has ended the subscription to a shard channel.
	return cmp.Or(context.Cause(stay), err, errMoved)
}

func (s *subscriber) newPushes() (p *pushes) {
	beacon := s.intake.beacon
	if beacon == nil {
		return newPushes(s, s.topics, func(kind spool.Kind, channel, payload []byte) {
			s.batch.Add(kind, s.readAt, channel, payload)
		})
	}
	return newPushes(s, s.topics, func(kind spool.Kind, channel, payload []byte) {
		// With only some of the subscriptions, this copy counts differently from the others.
		switch whole := p.confirmed == p.subscriptions; {
		case kind == spool.Marker:
			if whole {
				beacon.hear(s, string(payload))
			}
			return
		case !whole:
			s.batch.Add(spool.Break, s.readAt, nil, nil)
		case !beacon.unmarked.Load():
			beacon.unmarked.Store(true)
		}
		s.batch.Add(kind, s.readAt, channel, payload)
	})
}

func (s *subscriber) newTicker() *time.Ticker {
	return time.NewTicker(max(s.client.Timeout()/5, time.Millisecond))
}

// keepAlive makes a quiet server speak. When stay ends it unsubscribes, and gives the reader a while to take the
// last messages before it hangs up.
func (s *subscriber) keepAlive(stay, live context.Context, socket net.Conn) error {
	defer socket.Close()
	ticker := s.newTicker()
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			_ = s.send(socket, resp.AppendCommand(nil, "PING")) // The reader meets the same fault, after the last message.
		case <-stay.Done():
			if live.Err() == nil {
				_ = s.send(socket, s.topics.command("UN"))
			}
			return outage.Sleep(live, min(s.client.Timeout(), unsubscribeWait))
		}
	}
}

// awaitMove returns errMoved once publishers' messages no longer reach the server at addr.
func (s *subscriber) awaitMove(ctx context.Context, addr string) error {
	news := make(chan struct{}, 1)
	go s.client.WatchFailovers(ctx, func() { signal(news) })
	ticker := s.newTicker()
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-news:
		case <-ctx.Done():
			return nil
		}
		asked := time.Now()
		switch reaches, err := s.client.Reaches(ctx, addr, s.topics.names()[0]); {
		case err != nil: // The subscription may well be sound, and is better than none.
		case reaches:
			s.reached.Store(asked.UnixNano())
		default:
			return errMoved
		}
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (s *subscriber) send(socket net.Conn, command []byte) error {
	_ = socket.SetWriteDeadline(time.Now().Add(s.client.Timeout())) // A closed socket fails the write too.
	_, err := socket.Write(command)
	return err
}

// Read is the socket's, and first passes on the messages of the previous read.
func (s *subscriber) Read(buffer []byte) (int, error) {
	s.flush()
	n, err := s.socket.Read(buffer)
	s.readAt = time.Now().UnixNano()
	if n > 0 && s.subscribed.Load() {
		s.heard.Store(s.readAt)
	}
	return n, err
}

func (s *subscriber) flush() { s.batch = s.intake.Add(s.batch) }
