package kafkaclient

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"time"
)

const dialTimeout = 3 * time.Second

// dial opens a connection for either library, with TLS if that is set.
func (c *Client) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, addr)
	if err != nil || c.tls == nil {
		return conn, err
	}
	config := c.tls.Clone()
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(addr)
	}
	ctx, cancel := context.WithTimeout(ctx, c.Patience)
	defer cancel()
	secured := tls.Client(conn, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return secured, nil
}

func (c *Client) dialSteady(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := c.dial(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return &steadyConn{Conn: conn}, nil
}

// A steadyConn renews its read deadline whenever bytes arrive, so that a slow link is not taken for a silent one.
// franz-go sets one deadline for a whole reply, which may have megabytes.
type steadyConn struct {
	net.Conn

	mu sync.Mutex
	// allowed is how far ahead the deadline was when it was set. It is negative if there is none, or it had passed.
	allowed time.Duration
}

func (s *steadyConn) SetReadDeadline(deadline time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.allowed = time.Until(deadline)
	return s.Conn.SetReadDeadline(deadline)
}

func (s *steadyConn) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && s.allowed > 0 {
		_ = s.Conn.SetReadDeadline(time.Now().Add(s.allowed)) // It fails only on a closed connection, as the next read will.
	}
	return n, err
}
