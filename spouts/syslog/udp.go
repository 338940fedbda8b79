package syslog

import (
	"context"
	"net"
	"time"

	"golang.org/x/net/ipv4"

	"github.com/downspout-go/downspout/internal/health"
	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/internal/spool"
)

const (
	maxDatagram = 64 << 10
	// datagramsPerRead is how many one system call takes, where the system can.
	datagramsPerRead = 32
	// socketBuffer is asked of the kernel, which gives no more than its own limit.
	socketBuffer = 32 << 20
	// datagramPause lets datagrams gather after a read that emptied the socket, so that each does not cost a wake-up.
	datagramPause = 500 * time.Microsecond
	// overflowCalm is how long the kernel must drop nothing before its dropping counts as over.
	overflowCalm = 5 * time.Second
)

func (s *server) receiveDatagrams(ctx context.Context) {
	defer s.flush()
	defer context.AfterFunc(ctx, func() { _ = s.udp.SetReadDeadline(time.Now().Add(lastCall)) })()
	_ = s.udp.SetReadBuffer(socketBuffer) // What a small buffer drops is counted.
	countOverflows(s.udp)
	overflows := &overflows{server: s, losing: health.For(s.Task().Log, "receiving datagrams")}
	defer overflows.close()

	datagrams := make([]ipv4.Message, datagramsPerRead)
	for i := range datagrams {
		datagrams[i] = ipv4.Message{Buffers: [][]byte{make([]byte, maxDatagram)}, OOB: make([]byte, 64)}
	}
	socket := ipv4.NewPacketConn(s.udp) // Its reading serves IPv6 as well.
	tracker := outage.Track(s.Task().Log, "receiving datagrams")
	var sender []byte
	for {
		n, err := socket.ReadBatch(datagrams, 0)
		if err != nil {
			if tracker.Failed(ctx, err) != nil {
				return
			}
			continue
		}
		tracker.Worked()
		now := time.Now().UnixNano()
		for _, datagram := range datagrams[:n] {
			if message := trimEnd(datagram.Buffers[0][:datagram.N]); len(message) > 0 {
				sender = appendSender(sender[:0], datagram.Addr.(*net.UDPAddr).AddrPort())
				s.add(spool.Message, now, sender, message)
			}
		}
		last := datagrams[n-1]
		if total, told := overflowCount(last.OOB[:last.NN]); told {
			overflows.note(total)
		}
		if readsInBulk && n < datagramsPerRead {
			time.Sleep(datagramPause)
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
