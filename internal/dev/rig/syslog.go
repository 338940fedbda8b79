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

// Publish implements Source. Over UDP it waits for the spout to keep up, so that the kernel drops nothing.
func (s Syslog) Publish(ctx context.Context, messages iter.Seq[[]byte]) error {
	const burst = 64 // datagrams, which the smallest default buffer holds
	conn, err := new(net.Dialer).DialContext(ctx, s.Network, s.Addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	out := bufio.NewWriterSize(conn, 64<<10)
	sent := 0
	for message := range messages {
		_, _ = fmt.Fprintf(out, "%s%s\n", syslogHeader, message) // Flush returns the error.
		if s.Network == "tcp" {
			continue
		}
		err := out.Flush()
		sent++
		if err == nil && sent%burst == 0 {
			err = Await(ctx, 200*time.Microsecond, s.drained)
		}
		if err != nil {
			return err
		}
	}
	return out.Flush()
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
