package syslog

import (
	"context"
	"net/netip"
	"time"

	"github.com/downspout-go/downspout/internal/health"
	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/internal/spool"
)

const (
	maxDatagram = 64 << 10
	// socketBuffer is asked of the kernel, which gives no more than its own limit.
	socketBuffer = 32 << 20
	// datagramWait is how long a read waits before it returns nothing, so that the receiver can see that it should stop.
	datagramWait = 200 * time.Millisecond
	// overflowCalm is how long the kernel must drop nothing before its dropping counts as over.
	overflowCalm = 5 * time.Second
)

// A datagram is valid until its socket is read again.
type datagram struct {
	from    netip.Addr
	payload []byte
}

func (s *server) receiveDatagrams(ctx context.Context) {
	defer s.flush()
	overflows := &overflows{server: s, losing: health.For(s.Task().Log, "receiving datagrams")}
	defer overflows.close()
	tracker := outage.Track(s.Task().Log, "receiving datagrams")
	var stopAt time.Time
	for stopAt.IsZero() || time.Now().Before(stopAt) {
		if ctx.Err() != nil && stopAt.IsZero() {
			stopAt = time.Now().Add(lastCall)
		}
		datagrams, dropped, err := s.udp.read()
		if err != nil {
			if tracker.Failed(ctx, err) != nil {
				return
			}
			continue
		}
		tracker.Worked()
		s.addDatagrams(datagrams)
		overflows.note(dropped)
	}
}

func (s *server) addDatagrams(datagrams []datagram) {
	now := time.Now().UnixNano()
	var last netip.Addr
	sender := make([]byte, 0, 64)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, d := range datagrams {
		if d.from != last {
			last = d.from
			sender = appendSender(sender[:0], d.from)
		}
		if message := trimEnd(d.payload); len(message) > 0 {
			s.addLocked(spool.Message, now, sender, message)
		}
	}
}

// overflows reports the datagrams that the kernel dropped because the socket's buffer was full.
type overflows struct {
	server *server
	losing *health.Reporter
	total  uint32
	calm   *time.Timer // ends a spell of dropping
}

func (o *overflows) note(total uint32) {
	if total == o.total {
		return
	}
	task := o.server.Task()
	task.Meter("missed_messages_total").Add(int64(total - o.total))
	o.total = total
	const cause = "the kernel drops datagrams that come faster than they are read; raise net.core.rmem_max, or send over TCP"
	if o.calm == nil || !o.calm.Stop() {
		task.Meter("gaps_total").Add(1)
		task.Log.Error(cause)
	}
	o.losing.Set(health.Losing, cause)
	o.calm = time.AfterFunc(overflowCalm, o.losing.Clear)
}

func (o *overflows) close() {
	if o.calm != nil {
		o.calm.Stop()
	}
	o.losing.Clear()
}
