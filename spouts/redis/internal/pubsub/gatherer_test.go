package pubsub

import (
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/downspout-go/downspout/internal/resp"
)

// frozenOnce is a socket whose reader sleeps through its first deadline.
type frozenOnce struct {
	net.Conn
	woken bool
}

func (f *frozenOnce) SetReadDeadline(deadline time.Time) error {
	if !f.woken {
		f.woken, deadline = true, time.Now().Add(-time.Second)
	}
	return f.Conn.SetReadDeadline(deadline)
}

func TestAFreezePastTheTimeoutLosesNothingThatWasWaiting(t *testing.T) {
	ours, theirs := net.Pipe()
	defer ours.Close()
	go func() { _, _ = theirs.Write([]byte("waiting")) }()
	buffer := make([]byte, 100)
	n, err := (&gatherer{socket: &frozenOnce{Conn: ours}, timeout: time.Minute, busySince: new(atomic.Int64)}).Read(buffer)
	if err != nil || string(buffer[:n]) != "waiting" {
		t.Errorf("read %q, %v", buffer[:n], err)
	}
}

func TestGathererDoesNotPauseWithinALargeMessage(t *testing.T) {
	socket, server := net.Pipe()
	defer socket.Close()
	g := &gatherer{socket: socket, timeout: time.Minute, busySince: new(atomic.Int64)}
	for wanted, pauses := range map[int]bool{resp.BulkRead: true, 3 << 20: false} {
		go func() { _, _ = server.Write([]byte("a piece")) }()
		if _, err := g.Read(make([]byte, wanted)); err != nil || g.pauses != pauses {
			t.Errorf("awaiting %d bytes, it pauses: %t, %v", wanted, g.pauses, err)
		}
	}
}
