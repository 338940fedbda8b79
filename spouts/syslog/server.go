package syslog

import (
	"context"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/internal/spool"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/spouts/internal/spooled"
	"github.com/downspout-go/downspout/topology"
)

const (
	// maxConnections is how many TCP connections are read at once. Further ones wait for their turn.
	maxConnections = 1024
	// A batch goes to the spool gatherTime after its first message, or once it has gatherBytes.
	gatherTime  = 10 * time.Millisecond
	gatherBytes = 256 << 10
	// lastCall is how long the sockets are still read when the process exits, for what has already arrived.
	lastCall = 100 * time.Millisecond
)

// sockets are one address, in both protocols.
type sockets struct {
	udp *udpSocket
	tcp *net.TCPListener
}

func listen(address string) (sockets, error) {
	conn, err := net.ListenPacket("udp", address)
	if err != nil {
		return sockets{}, cannotListen(err)
	}
	udp, err := newUDPSocket(conn.(*net.UDPConn))
	if err != nil {
		return sockets{}, err
	}
	tcp, err := net.Listen("tcp", address)
	if err != nil {
		udp.close()
		return sockets{}, cannotListen(err)
	}
	return sockets{udp: udp, tcp: tcp.(*net.TCPListener)}, nil
}

func cannotListen(err error) error {
	return option.Errorf("listen", "%w; name a free port above 1023, at one of this machine's addresses", err)
}

func (s sockets) close() {
	s.udp.close()
	_ = s.tcp.Close() // Nothing is written to it.
}

// A server copies what its sockets receive to a spool. It outlives a reload.
type server struct {
	*spooled.Intake
	sockets
	started sync.Once

	mu       sync.Mutex
	batch    *spool.Batch // all senders' messages, so that a hundred quiet ones cost one write
	size     int
	gathered chan struct{} // the batch has its first message
}

func openServer(settings *Spout, task *topology.Task) (*server, error) {
	sockets, err := listen(settings.address())
	if err != nil {
		return nil, err
	}
	s := &server{sockets: sockets, batch: new(spool.Batch), gathered: make(chan struct{}, 1)}
	s.Intake, err = spooled.Open(task, settings.SpoolSize, s)
	if err != nil {
		sockets.close()
		return nil, err
	}
	return s, nil
}

// start begins to receive, unless it has begun.
func (s *server) start() {
	s.started.Do(func() {
		now := time.Now().UnixNano()
		if s.HeardBefore != 0 {
			s.ReportGap("gap in listening; syslog does not resend what was sent in it", s.HeardBefore, now)
		}
		s.batch.Add(spool.Break, now, nil, nil)
		s.flush()
		s.Go(s.receiveDatagrams)
		s.Go(s.accept)
		s.Go(s.flushGathered)
		s.Task().Log.Info("listening for syslog", "address", s.tcp.Addr().String())
	})
}

func (s *server) accept(ctx context.Context) {
	defer context.AfterFunc(ctx, func() { _ = s.tcp.SetDeadline(time.Now().Add(lastCall)) })()
	listener := netutil.LimitListener(s.tcp, maxConnections)
	tracker := outage.Track(s.Task().Log, "accepting a syslog connection")
	for {
		conn, err := listener.Accept()
		if err == nil {
			tracker.Worked()
			s.Go(func(ctx context.Context) { s.receiveStream(ctx, conn) })
		} else if tracker.Failed(ctx, err) != nil {
			return
		}
	}
}

func (s *server) receiveStream(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer s.flush()
	defer context.AfterFunc(ctx, func() { _ = conn.SetReadDeadline(time.Now().Add(lastCall)) })()
	sender := appendSender(nil, conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr())
	stream := &timedReader{Reader: conn}
	readMessages(stream, func(message []byte, whole bool) {
		kind := spool.Message
		if !whole {
			kind = spool.Oversize
		}
		s.add(kind, stream.readAt, sender, message)
	})
}

// A timedReader notes the time once for each read, which is cheaper than once for each message.
type timedReader struct {
	io.Reader
	readAt int64
}

func (r *timedReader) Read(buffer []byte) (int, error) {
	n, err := r.Reader.Read(buffer)
	r.readAt = time.Now().UnixNano()
	return n, err
}

func appendSender(dst []byte, from netip.Addr) []byte { return from.Unmap().AppendTo(dst) }

func (s *server) add(kind spool.Kind, receivedAt int64, sender, message []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.addLocked(kind, receivedAt, sender, message)
}

func (s *server) addLocked(kind spool.Kind, receivedAt int64, sender, message []byte) {
	if s.batch.Empty() {
		select {
		case s.gathered <- struct{}{}:
		default:
		}
	}
	s.batch.Add(kind, receivedAt, sender, message)
	s.size += len(message)
	if s.size >= gatherBytes {
		s.flushLocked()
	}
}

func (s *server) flushGathered(ctx context.Context) {
	for {
		select {
		case <-s.gathered:
			time.Sleep(gatherTime)
			s.flush()
		case <-ctx.Done(): // Each receiver flushes as it ends.
			return
		}
	}
}

func (s *server) flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flushLocked()
}

func (s *server) flushLocked() {
	s.batch = s.Add(s.batch)
	s.size = 0
}

// Close stops listening, and leaves all that was received on disk.
func (s *server) Close() error {
	defer s.close()
	return s.Intake.Close()
}

// The server is a spooled.Source that listens for as long as it exists.

func (*server) Up() bool      { return true }
func (*server) Starved() bool { return false }
func (*server) Dropped()      {}
func (*server) Heard() int64  { return time.Now().UnixNano() }
