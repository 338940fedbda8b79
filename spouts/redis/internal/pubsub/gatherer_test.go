package pubsub

import (
	"net"
	"sync/atomic"
	"testing"
	"time"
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
