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
	known      map[string]bool // which of the Pinned settings the host has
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

// statementKey holds, in a context, the statement of an insert over HTTP.
type statementKey struct{}

// httpTransport corrects two things in the driver's requests.
type httpTransport struct {
	*http.Transport
	loginTried, certificateRefused atomic.Bool
}

func (t *httpTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	// The driver cuts a statement with a regular expression, which drops a SELECT and trips over quoted names.
	if statement, ok := request.Context().Value(statementKey{}).(string); ok && request.URL.Query().Has("query") {
		query := request.URL.Query()
		query.Set("query", statement)
		request.URL.RawQuery = query.Encode()
	}
	// It also takes a user with no password to log in by certificate. There may be none, or it may be for a
	// proxy, which only the server's answer to the first request can tell.
	const byCertificate = "X-ClickHouse-SSL-Certificate-Auth"
	if t.TLSClientConfig != nil && len(t.TLSClientConfig.Certificates) == 0 || t.certificateRefused.Load() {
		request.Header.Del(byCertificate)
	}
	reply, err := t.Transport.RoundTrip(request)
	if err != nil || t.loginTried.Swap(true) || request.Header.Get(byCertificate) != "on" || request.GetBody == nil ||
		reply.StatusCode != http.StatusUnauthorized && reply.StatusCode != http.StatusForbidden {
		return reply, err
	}
	_ = reply.Body.Close()
	t.certificateRefused.Store(true)
	again := request.Clone(request.Context())
	if again.Body, err = request.GetBody(); err != nil {
		return nil, err
	}
	return t.RoundTrip(again)
}
