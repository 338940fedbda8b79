package syslog

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	datagramsPerRead = 64
	// fastestFill is the bytes a second at which senders are expected to fill a socket's buffer at most. The kernel
	// charges over 1 KB for each datagram.
	fastestFill = 1 << 30
)

// A udpSocket reads many datagrams with each system call. It is kept out of Go's network poller, which would wake
// a thread for every datagram that arrives, even while nothing waits to read it.
type udpSocket struct {
	fd int
	// pause lets datagrams gather after a read that emptied the socket, for as long as its buffer surely has room.
	pause   time.Duration
	emptied bool
	dropped uint32

	headers   [datagramsPerRead]unix.Mmsghdr
	slots     [datagramsPerRead]slot
	datagrams [datagramsPerRead]datagram
}

// A slot is where the kernel puts one datagram.
type slot struct {
	vector  unix.Iovec
	from    unix.RawSockaddrInet6 // or the shorter IPv4 address
	control [32]byte
	payload []byte
}

// newUDPSocket takes conn over.
func newUDPSocket(conn *net.UDPConn) (*udpSocket, error) {
	defer conn.Close()
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	u := new(udpSocket)
	unusable := raw.Control(func(fd uintptr) { u.fd, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	if err = errors.Join(unusable, err); err != nil {
		return nil, err
	}
	wait := unix.NsecToTimeval(datagramWait.Nanoseconds())
	err = errors.Join(unix.SetNonblock(u.fd, false), unix.SetsockoptTimeval(u.fd, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &wait))
	if err != nil {
		u.close()
		return nil, err
	}
	// The socket works without these two. With the first, each datagram comes with the number that were dropped so far.
	_ = unix.SetsockoptInt(u.fd, unix.SOL_SOCKET, unix.SO_RXQ_OVFL, 1)
	u.setBuffer(socketBuffer)
	if buffer, err := unix.GetsockoptInt(u.fd, unix.SOL_SOCKET, unix.SO_RCVBUF); err == nil {
		u.pause = min(gatherTime, time.Duration(buffer/2)*time.Second/fastestFill)
	}
	// Payloads that were exactly 64 KiB apart would all compete for the same few lines of the CPU's cache.
	const stride = maxDatagram + 448
	payloads := make([]byte, datagramsPerRead*stride)
	for i := range u.slots {
		s, header := &u.slots[i], &u.headers[i].Hdr
		s.payload = payloads[i*stride:][:maxDatagram]
		s.vector.Base = &s.payload[0]
		s.vector.SetLen(maxDatagram)
		header.Iov = &s.vector
		header.SetIovlen(1)
		header.Name = (*byte)(unsafe.Pointer(&s.from))
		header.Control = &s.control[0]
	}
	return u, nil
}

func (u *udpSocket) setBuffer(size int) {
	_ = unix.SetsockoptInt(u.fd, unix.SOL_SOCKET, unix.SO_RCVBUF, size)
}

// read returns the next datagrams, or none after datagramWait, and how many the kernel has dropped in all.
func (u *udpSocket) read() (datagrams []datagram, dropped uint32, err error) {
	if u.emptied {
		time.Sleep(u.pause)
	}
	for i := range u.headers { // The kernel overwrites these sizes with what it used.
		u.headers[i].Hdr.Namelen = unix.SizeofSockaddrInet6
		u.headers[i].Hdr.SetControllen(len(u.slots[i].control))
	}
	count, _, errno := unix.Syscall6(unix.SYS_RECVMMSG,
		uintptr(u.fd), uintptr(unsafe.Pointer(&u.headers)), datagramsPerRead, unix.MSG_WAITFORONE, 0, 0)
	u.emptied = errno == 0 && count < datagramsPerRead
	if errno == unix.EAGAIN || errno == unix.EINTR {
		return nil, u.dropped, nil
	}
	if errno != 0 {
		return nil, u.dropped, os.NewSyscallError("recvmmsg", errno)
	}
	for i := range count {
		s, header := &u.slots[i], &u.headers[i]
		u.datagrams[i] = datagram{from: s.sender(), payload: s.payload[:header.Len]}
		if header.Hdr.Controllen > 0 { // Only the number of drops was asked for.
			u.dropped = binary.NativeEndian.Uint32(s.control[unix.CmsgLen(0):])
		}
	}
	return u.datagrams[:count], u.dropped, nil
}

func (s *slot) sender() netip.Addr {
	if s.from.Family == unix.AF_INET {
		return netip.AddrFrom4((*unix.RawSockaddrInet4)(unsafe.Pointer(&s.from)).Addr)
	}
	return netip.AddrFrom16(s.from.Addr)
}

func (u *udpSocket) close() { _ = unix.Close(u.fd) } // Nothing is written to it.
