package syslog

import (
	"encoding/binary"
	"net"

	"golang.org/x/sys/unix"
)

const readsInBulk = true

// countOverflows has the kernel say with each datagram how many it has dropped so far.
func countOverflows(socket *net.UDPConn) {
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RXQ_OVFL, 1) })
	}
}

// overflowCount returns that number from a datagram's control data, which holds nothing else.
func overflowCount(control []byte) (total uint32, told bool) {
	if len(control) < unix.CmsgLen(4) {
		return 0, false
	}
	return binary.NativeEndian.Uint32(control[unix.CmsgLen(0):]), true
}
