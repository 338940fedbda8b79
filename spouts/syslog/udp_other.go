//go:build !linux

package syslog

import (
	"errors"
	"net"
	"os"
	"time"
)

// A udpSocket reads one datagram at a time. Only Linux gives several at once, and says how many it has dropped.
type udpSocket struct {
	conn      *net.UDPConn
	payload   [maxDatagram]byte
	datagrams [1]datagram
}

// newUDPSocket takes conn over.
func newUDPSocket(conn *net.UDPConn) (*udpSocket, error) {
	u := &udpSocket{conn: conn}
	u.setBuffer(socketBuffer)
	return u, nil
}

func (u *udpSocket) setBuffer(size int) { _ = u.conn.SetReadBuffer(size) } // A smaller buffer works too.

// read returns the next datagram, or none after datagramWait.
func (u *udpSocket) read() (datagrams []datagram, dropped uint32, err error) {
	_ = u.conn.SetReadDeadline(time.Now().Add(datagramWait)) // If the socket is closed, the read says so.
	size, from, err := u.conn.ReadFromUDPAddrPort(u.payload[:])
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, 0, nil
	}
	u.datagrams[0] = datagram{from: from.Addr(), payload: u.payload[:size]}
	return u.datagrams[:], 0, err
}

func (u *udpSocket) close() { _ = u.conn.Close() } // Nothing is written to it.
