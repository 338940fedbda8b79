// Package redisclient connects to Redis by the options of package redisconn, for every component that uses Redis.
package redisclient

import (
	"context"
	"errors"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/option/redisconn"
)

// A Client is a go-redis client for a single server, a Sentinel's primary or a cluster. It speaks
// version 2 of the protocol, and leaves retrying to its caller.
type Client struct {
	redis.UniversalClient

	options redisconn.Options
	node    *redis.Options
	seeds   []string
}

// New returns a client for url. It connects when it is first used.
func New(url option.Secret, o redisconn.Options) (*Client, error) {
	node, err := parse(url, &o)
	if err != nil {
		return nil, err
	}
	c := &Client{options: o, node: node, seeds: append([]string{node.Addr}, o.Nodes...)}
	if !o.Cluster && o.Sentinel == nil {
		c.UniversalClient = redis.NewClient(c.at(node.Addr))
		return c, nil
	}
	group := &redis.UniversalOptions{
		Addrs: append([]string(nil), c.seeds...), IsClusterMode: o.Cluster,
		DB: node.DB, Username: node.Username, Password: node.Password, TLSConfig: node.TLSConfig, ClientName: node.ClientName,
		Protocol: node.Protocol, DisableIdentity: true, MaintNotificationsConfig: node.MaintNotificationsConfig,
		MaxRetries: node.MaxRetries, DialerRetries: node.DialerRetries, ContextTimeoutEnabled: true,
		DialTimeout: o.Timeout, ReadTimeout: o.Timeout, WriteTimeout: o.Timeout,
	}
	if s := o.Sentinel; s != nil {
		group.MasterName, group.SentinelUsername, group.SentinelPassword = s.Primary, s.Username, string(s.Password)
	}
	c.UniversalClient = redis.NewUniversalClient(group)
	return c, nil
}

// Timeout returns how long Redis may stay silent.
func (c *Client) Timeout() time.Duration { return c.options.Timeout }

// Database returns the number of the database in use.
func (c *Client) Database() int { return c.node.DB }

func (c *Client) at(addr string) *redis.Options {
	node := *c.node
	node.Addr = addr
	return &node
}

// Primary returns the address of the server that now holds a key or a sharded channel. A cluster's
// answer may be out of date, and is then right in a later call.
func (c *Client) Primary(ctx context.Context, key string) (string, error) {
	if cluster, is := c.UniversalClient.(*redis.ClusterClient); is {
		defer cluster.ReloadState(ctx)
		node, err := cluster.MasterForKey(ctx, key)
		if err != nil {
			return "", err
		}
		return node.Options().Addr, nil
	}
	if c.options.Sentinel == nil {
		return c.node.Addr, nil
	}
	// All are asked at once, so that a silent one delays nothing.
	type answer struct {
		addr string
		err  error
	}
	answers := make(chan answer, len(c.seeds))
	for _, seed := range c.seeds {
		go func() {
			addr, err := c.askSentinel(ctx, seed)
			answers <- answer{addr, err}
		}()
	}
	var failure error
	votes, best := map[string]int{}, ""
	for range c.seeds {
		var a answer
		select {
		case a = <-answers:
		case <-ctx.Done():
			return "", ctx.Err()
		}
		if a.err != nil {
			if !Refused(failure) {
				failure = a.err
			}
			continue
		}
		if votes[a.addr]++; votes[a.addr] > votes[best] {
			best = a.addr
		}
		if 2*votes[best] > len(c.seeds) {
			break
		}
	}
	if best == "" {
		return "", failure
	}
	return best, nil
}

// Deposed reports whether the Sentinels, if there are any, name another primary than addr.
func (c *Client) Deposed(ctx context.Context, addr string) bool {
	if c.options.Sentinel == nil {
		return false
	}
	primary, err := c.Primary(ctx, "")
	return err == nil && primary != addr
}

func (c *Client) askSentinel(ctx context.Context, addr string) (string, error) {
	node, s := c.at(addr), c.options.Sentinel
	node.DB, node.Username, node.Password = 0, s.Username, string(s.Password)
	sentinel := redis.NewSentinelClient(node)
	defer sentinel.Close()
	hostPort, err := sentinel.GetMasterAddrByName(ctx, s.Primary).Result()
	switch {
	case errors.Is(err, redis.Nil) || err == nil && len(hostPort) != 2:
		return "", refuse("sentinel.primary", "the Sentinel at %s monitors no primary named %q; use a name that SENTINEL MASTERS lists", addr, s.Primary)
	case redis.IsAuthError(err) || redis.IsPermissionError(err):
		return "", refuse("sentinel.password", "the Sentinel at %s refused the user or password; set the Sentinels' own in sentinel.username and sentinel.password", addr)
	case redis.HasErrorPrefix(err, "unknown command"):
		return "", refuse("url", "%s is not a Sentinel; name a Sentinel (usually on port 26379), or remove sentinel", addr)
	case err != nil:
		return "", err
	}
	return net.JoinHostPort(hostPort[0], hostPort[1]), nil
}

// Dial returns an authenticated socket to the [Client.Primary] of key, and its address. It is for a caller
// that reads replies in bulk by itself.
func (c *Client) Dial(ctx context.Context, key string) (net.Conn, string, error) {
	addr, err := c.Primary(ctx, key)
	if err != nil {
		return nil, "", err
	}
	handshake, abandon := context.WithCancel(ctx)
	defer abandon()
	node, sockets := c.at(addr), make(chan lent, 1)
	dial := redis.NewDialer(node)
	node.Dialer = func(_ context.Context, network, addr string) (net.Conn, error) {
		socket, err := dial(handshake, network, addr)
		if err != nil {
			return nil, err
		}
		loan := lent{socket, context.AfterFunc(handshake, func() { _ = socket.Close() })}
		select {
		case sockets <- loan:
			return loan, nil
		default:
			return nil, errors.New("the connection broke as it was made")
		}
	}
	client := redis.NewClient(node)
	defer client.Close()
	switch err := client.Ping(ctx).Err(); {
	case node.TLSConfig == nil && (errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)):
		return nil, "", option.Errorf("url", "%s hung up at once; if it wants TLS, use rediss://", addr)
	case err != nil && !redis.IsPermissionError(err): // A user need not be allowed to PING.
		return nil, "", err
	}
	loan := <-sockets
	if !loan.keep() {
		return nil, "", ctx.Err()
	}
	return loan.Conn, addr, nil
}

// lent is a socket that go-redis may use but not close. It closes with the handshake unless it is kept.
type lent struct {
	net.Conn
	keep func() bool
}

func (lent) Close() error { return nil }
