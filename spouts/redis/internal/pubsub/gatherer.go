package pubsub

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/downspout-go/downspout/internal/resp"
)

const (
	gatherTime = 2 * time.Millisecond
	// gatherBytes is far more than arrives in gatherTime.
	gatherBytes = 16 << 20
)

// A gatherer reads a socket in bulk: after a read that emptied it, the next one waits a moment. A steady
// flow then costs a few hundred wake-ups a second, not one for each message, and a lone message does not wait.
type gatherer struct {
	socket  net.Conn
	timeout time.Duration
	pauses  bool // the next read waits first
	// busySince is when the socket was last seen empty, in Unix nanoseconds, or zero during a wait for data.
	busySince *atomic.Int64
}

func (g *gatherer) Read(buffer []byte) (int, error) {
	if g.pauses {
		// The low-water mark keeps each packet from waking the runtime's poller meanwhile. On Linux it also
		// grows the socket's buffer, which then rides out the times when this goroutine has no CPU.
		g.setLowWater(gatherBytes)
		time.Sleep(gatherTime)
		g.setLowWater(1)
		g.busySince.Store(0)
	}
	_ = g.socket.SetReadDeadline(time.Now().Add(g.timeout)) // A closed socket fails the read too.
	n, err := g.socket.Read(buffer)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		// The silence may have been this process's own. After a freeze the deadline has passed with
		// messages waiting in the socket, and hanging up would lose them.
		_ = g.socket.SetReadDeadline(time.Now().Add(g.timeout / 5))
		n, err = g.socket.Read(buffer)
	}
	// TLS gives one record at a time, however much is waiting.
	if _, secure := g.socket.(*tls.Conn); secure && err == nil {
		_ = g.socket.SetReadDeadline(time.Now().Add(gatherTime / 2))
		more, _ := io.ReadFull(g.socket, buffer[n:]) // The next read meets any fault but the deadline again.
		n += more
	}
	emptied := n < len(buffer)
	// A buffer this large awaits the rest of a large message. That comes in bulk anyway, and a pause for each piece
	// would fill Redis's output buffer.
	g.pauses = emptied && len(buffer) <= resp.BulkRead
	if emptied || g.busySince.Load() == 0 {
		g.busySince.Store(time.Now().UnixNano())
	}
	return n, err
}

// setLowWater only saves CPU, so it may fail.
func (g *gatherer) setLowWater(bytes int) {
	socket := g.socket
	if secure, is := socket.(*tls.Conn); is {
		socket = secure.NetConn()
	}
	if tcp, is := socket.(*net.TCPConn); is {
		if raw, err := tcp.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, bytes) })
		}
	}
}
