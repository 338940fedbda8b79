package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"math"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/compress"
	"github.com/ClickHouse/clickhouse-go/v2"
)

const dialTimeout = 10 * time.Second

// A session is the connections to one host.
type session struct {
	options  clickhouse.Options
	queries  clickhouse.Conn
	progress atomic.Int64 // counts the reads and writes that have ended

	alive  context.Context
	hangUp context.CancelFunc // closes every socket, which is the only way to interrupt all that the drivers do

	inserts    *ch.Client // over TCP, once there has been one
	socket     net.Conn   // that of inserts
	compressor *compress.Writer
	vetted     time.Time // when the server last passed a Vet
}

func newSession(options clickhouse.Options, host, compression string) (*session, error) {
	s := &session{options: options}
	s.alive, s.hangUp = context.WithCancel(context.Background())
	if method, err := compress.MethodString(compression); err == nil && method != compress.None {
		s.compressor = compress.NewWriter(compress.LevelZero, method)
	}
	s.options.Addr, s.options.DialContext = []string{host}, s.dial
	// The driver turns a deadline into the setting max_execution_time, which a restricted user may not change.
	// So it never sees one: neither its own for connecting, nor the caller's.
	s.options.DialStrategy = func(_ context.Context, id int, options *clickhouse.Options, dial clickhouse.Dial) (clickhouse.DialResult, error) {
		return clickhouse.DefaultDialStrategy(s.alive, id, options, dial)
	}
	s.options.ReadTimeout = math.MaxInt32 * time.Second // watch is the judge of that.
	s.options.TransportFunc = func(transport *http.Transport) (http.RoundTripper, error) {
		return &httpTransport{Transport: transport}, nil
	}
	var err error
	s.queries, err = clickhouse.Open(&s.options)
	return s, err
}

func (s *session) close() {
	s.hangUp()
	_ = s.queries.Close() // Its sockets are closed already.
}

func (s *session) dial(ctx context.Context, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: cmp.Or(s.options.DialTimeout, dialTimeout)}
	raw, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	conn := &watchedConn{Conn: raw, progress: &s.progress, release: context.AfterFunc(s.alive, func() { _ = raw.Close() })}
	if s.options.TLS == nil || s.options.Protocol == clickhouse.HTTP {
		return conn, nil
	}
	config := s.options.TLS.Clone()
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(address)
	}
	return tls.Client(conn, config), nil
}

// watch hangs up when ctx ends or nothing has moved for patience. Stop returns the cause if it did.
func (s *session) watch(ctx context.Context, patience time.Duration) (watched context.Context, stop func() error) {
	const looks = 10
	watched, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	unlink := context.AfterFunc(ctx, func() { cancel(context.Cause(ctx)) })
	disarm := context.AfterFunc(watched, s.hangUp)
	go func() {
		ticker := time.NewTicker(patience / looks)
		defer ticker.Stop()
		for seen, quiet := s.progress.Load(), 0; quiet < looks; quiet++ {
			select {
			case <-watched.Done():
				return
			case <-ticker.C:
			}
			if now := s.progress.Load(); now != seen {
				seen, quiet = now, -1
			}
		}
		cancel(fmt.Errorf("%w for %s", ErrSilent, patience))
	}()
	return watched, func() error {
		defer cancel(nil)
		unlink()
		if disarm() {
			return nil
		}
		return context.Cause(watched)
	}
}

type watchedConn struct {
	net.Conn
	progress *atomic.Int64
	release  func() bool
}

func (c *watchedConn) Read(p []byte) (int, error)  { return c.moved(c.Conn.Read(p)) }
func (c *watchedConn) Write(p []byte) (int, error) { return c.moved(c.Conn.Write(p)) }

func (c *watchedConn) moved(n int, err error) (int, error) {
	if n > 0 {
		c.progress.Add(1)
	}
	return n, err
}

func (c *watchedConn) Close() error {
	c.release()
	return c.Conn.Close()
}
