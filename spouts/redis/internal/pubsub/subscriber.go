package pubsub

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/internal/redisclient"
	"github.com/downspout-go/downspout/internal/resp"
	"github.com/downspout-go/downspout/internal/spool"
)

// subscribing names the activity in the log and in the component's condition.
const subscribing = "subscribing to Redis"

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

	socket *gatherer
	batch  *spool.Batch
	readAt int64

	route  route // the connection's
	marker int64 // the last one heard, guarded by the beacon
}

// run subscribes again and again, until ctx ends and Redis has confirmed the end of the subscription.
func (s *subscriber) run(ctx context.Context) {
	tracker := outage.Track(s.intake.Task().Log, subscribing)
	for established := false; ctx.Err() == nil; {
		began := time.Now()
		err := s.session(ctx, func(addr string) {
			established = true
			tracker.Worked()
			s.announce(addr)
		})
		lasted := s.subscribed.Swap(false) && time.Since(began) > time.Second
		s.heard.CompareAndSwap(0, began.UnixNano())
		if err = s.client.Explain(err, s.topics.option()); !established && redisclient.Refused(err) {
			if s.topics.control != "" && strings.Contains(err.Error(), "NOPERM") {
				err = fmt.Errorf("%w; copies with shared state also subscribe to %s", err, s.topics.control)
			}
			s.intake.Fail(err)
		}
		if err != nil && ctx.Err() == nil {
			s.fault.Store(&err)
		}
		s.intake.assess()
		if lasted && ctx.Err() == nil { // Every moment of waiting would lose messages.
			s.intake.Task().Log.Warn("the subscription broke; subscribing again", "error", err)
		} else if err != nil {
			_ = tracker.Failed(ctx, err) // The loop sees the end of ctx.
		}
	}
}

func (s *subscriber) announce(addr string) {
	now, beacon := time.Now().UnixNano(), s.intake.beacon
	var gap []byte
	switch heard := s.heard.Swap(now); {
	case heard == 0:
	case beacon == nil:
		s.intake.ReportGap(subscriptionGap, heard, now, "channels", s.topics.String())
	default: // It loses nothing unless this copy comes to read that part of its spool.
		gap = binary.LittleEndian.AppendUint64(nil, uint64(heard))
	}
	s.batch.Add(spool.Break, now, nil, gap)
	if beacon != nil {
		s.route = beacon.route(addr)
		beacon.broke(true)
	}
	s.subscribed.Store(true)
	s.fault.Store(nil)
	s.intake.assess()
	s.intake.Task().Log.Info("subscribed", "channels", s.topics.String(), "server", addr)
}

// session lasts as long as one connection.
func (s *subscriber) session(ctx context.Context, onSubscribed func(addr string)) error {
	socket, addr, err := s.client.Dial(ctx, s.topics.names()[0])
	if err != nil {
		return err
	}
	defer socket.Close()
	defer s.flush()
	defer s.busySince.Store(0)
	s.socket = &gatherer{socket: socket, timeout: s.client.Timeout(), busySince: &s.busySince}
	if err := s.send(socket, s.topics.command("")); err != nil {
		return err
	}
	live, end := context.WithCancelCause(context.WithoutCancel(ctx))
	defer end(nil)
	go func() {
		end(s.watch(ctx, live, socket, addr))
		_ = socket.Close()
	}()

	pushes := s.newPushes()
	if err = pushes.awaitSubscribed(); err == nil {
		onSubscribed(addr)
		err = pushes.awaitUnsubscribed()
	}
	switch {
	case live.Err() != nil:
		return context.Cause(live)
	case err == nil && ctx.Err() == nil:
		return errMoved
	}
	return err
}

func (s *subscriber) newPushes() (p *pushes) {
	beacon := s.intake.beacon
	if beacon == nil {
		return newPushes(s, s.topics, func(kind spool.Kind, channel, payload []byte) { s.batch.Add(kind, s.readAt, channel, payload) })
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

// watch makes a live link speak, follows a failover, and unsubscribes when ctx ends. The connection is
// closed when it returns.
func (s *subscriber) watch(ctx, live context.Context, socket net.Conn, addr string) error {
	ticker := time.NewTicker(max(s.client.Timeout()/5, time.Millisecond))
	defer ticker.Stop()
	var moved atomic.Bool
	for ctx.Err() == nil && !moved.Load() {
		select {
		case <-live.Done():
			return nil
		case <-ctx.Done():
		case <-ticker.C:
			_ = s.send(socket, resp.AppendCommand(nil, "PING")) // The reader meets the same fault, after the last message.
			// A deposed primary that is cut off from its Sentinels still answers. They may be slow to.
			go func() {
				if s.client.Deposed(live, addr) {
					moved.Store(true)
				}
			}()
		}
	}
	_ = s.send(socket, s.topics.command("UN"))
	_ = outage.Sleep(live, min(s.client.Timeout(), unsubscribeWait))
	return errMoved
}

// unsubscribeWait limits how long a silent server can hold up a stop.
const unsubscribeWait = 3 * time.Second

func (s *subscriber) send(socket net.Conn, command []byte) error {
	_ = socket.SetWriteDeadline(time.Now().Add(s.client.Timeout())) // A closed socket fails the write too.
	_, err := socket.Write(command)
	return err
}

// Read is the socket's, and first passes on the messages of the previous read.
func (s *subscriber) Read(buffer []byte) (int, error) {
	s.flush()
	n, err := s.socket.Read(buffer)
	if s.readAt = time.Now().UnixNano(); n > 0 && s.subscribed.Load() {
		s.heard.Store(s.readAt)
	}
	return n, err
}

func (s *subscriber) flush() { s.batch = s.intake.Add(s.batch) }
