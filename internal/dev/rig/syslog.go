package rig

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/downspout-go/downspout/internal/dev/devserver"
)

// syslogHeader is one that nginx writes.
const syslogHeader = "<190>Mar 10 08:00:00 web-1 nginx: "

// Syslog is a sender to a syslog spout, which keeps nothing: see Listening.
type Syslog struct {
	Network string // tcp or udp
	Addr    string
	Rate    int // if set, the messages a second, which are sent one by one whether or not the spout keeps up
}

// Spout implements Source.
func (s Syslog) Spout() Options { return Options{"type": "syslog", "listen": s.Addr} }

// Listening returns an error unless the spout listens.
func (s Syslog) Listening(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Addr)
	if err != nil {
		return err
	}
	return conn.Close()
}

// Publish implements Source. Unless there is a Rate, it sends as fast as the spout reads: over UDP, which has no flow
// control, it fills up to half of the spout's buffer and then waits until that is empty.
func (s Syslog) Publish(ctx context.Context, messages iter.Seq[[]byte]) error {
	conn, err := new(net.Dialer).DialContext(ctx, s.Network, s.Addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	burst := datagramBurst()
	out := bufio.NewWriterSize(conn, 64<<10)
	start, sent := time.Now(), 0
	for message := range messages {
		_, _ = fmt.Fprintf(out, "%s%s\n", syslogHeader, message) // Flush returns the error.
		sent++
		if s.Network == "tcp" && s.Rate == 0 {
			continue
		}
		if err := out.Flush(); err != nil {
			return err
		}
		if s.Rate > 0 {
			time.Sleep(time.Until(start.Add(time.Duration(sent) * time.Second / time.Duration(s.Rate))))
		} else if sent%burst == 0 {
			if err := Await(ctx, 200*time.Microsecond, s.drained); err != nil {
				return err
			}
		}
	}
	return out.Flush()
}

// datagramBurst returns how many datagrams surely fit in half of the buffer that the kernel gives the spout, which is
// twice its limit.
func datagramBurst() int {
	const charged, asked, least = 2304, 32 << 20, 64
	text, _ := os.ReadFile("/proc/sys/net/core/rmem_max")
	limit, _ := strconv.Atoi(string(bytes.TrimSpace(text)))
	return max(least, min(limit, asked)/charged)
}

// drained returns an error while datagrams wait in the spout's socket.
func (s Syslog) drained() error {
	sockets, err := os.ReadFile("/proc/net/udp")
	if err != nil {
		return err
	}
	port, err := strconv.Atoi(devserver.Port(s.Addr))
	if err == nil && !bytes.Contains(sockets, fmt.Appendf(nil, ":%04X 00000000:0000 07 00000000:00000000", port)) {
		return errors.New("the spout does not read its datagrams")
	}
	return err
}

// Close implements Source.
func (s Syslog) Close() {}
