// Package redisclient connects to Redis by the options of package redisconn, for every component that uses Redis.
package redisclient

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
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

	mu      sync.Mutex
	servers map[string]*redis.Client
	members []string // a cluster's nodes, as last heard of
	closed  bool
}

// New returns a client for url. It connects when it is first used.
func New(url option.Secret, o redisconn.Options) (*Client, error) {
	node, err := parse(url, &o)
	if err != nil {
		return nil, err
	}
	c := &Client{options: o, node: node, seeds: append([]string{node.Addr}, o.Nodes...)}
	c.servers = map[string]*redis.Client{}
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

// Server returns a client for one primary or cluster node. It closes with c.
func (c *Client) Server(addr string) *redis.Client { return c.pooled(c.at(addr)) }

func (c *Client) sentinel(addr string) *redis.Client {
	node := c.at(addr)
	node.DB = 0
	node.Username, node.Password = c.options.Sentinel.Username, string(c.options.Sentinel.Password)
	return c.pooled(node)
}

func (c *Client) pooled(node *redis.Options) *redis.Client {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.servers[node.Addr] == nil {
		c.servers[node.Addr] = redis.NewClient(node)
		if c.closed {
			_ = c.servers[node.Addr].Close() // Its commands then fail as those of the others do.
		}
	}
	return c.servers[node.Addr]
}

// Close closes every connection but those that [Client.Dial] returned.
func (c *Client) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for _, server := range c.servers {
		_ = server.Close() // It fails only if it is closed already.
	}
	return c.UniversalClient.Close()
}

// KeepsOrder reports whether the server at addr sends all subscribers their messages in the same order.
// Dragonfly does not, since each of its threads dispatches what its own clients publish.
func (c *Client) KeepsOrder(ctx context.Context, addr string) bool {
	hello, _ := c.Server(addr).Do(ctx, "hello", 2).Slice() // Dragonfly has HELLO, and lets every user send it.
	return !slices.ContainsFunc(hello, func(item any) bool { return item == "dragonfly_version" })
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
	case err != nil && !refusesOnlyPing(err):
		return nil, "", err
	}
	loan := <-sockets
	if !loan.keep() {
		return nil, "", ctx.Err()
	}
	return loan.Conn, addr, nil
}

// refusesOnlyPing reports whether an error leaves the connection fit for other commands. A user need not be allowed
// to PING, and Pub/Sub works while Redis is loading, cannot save, or is a replica that has lost its primary.
func refusesOnlyPing(err error) bool {
	return redis.IsPermissionError(err) || redis.IsLoadingError(err) || redis.IsMasterDownError(err) ||
		redis.HasErrorPrefix(err, "MISCONF")
}

// lent is a socket that go-redis may use but not close. It closes with the handshake unless it is kept.
type lent struct {
	net.Conn
	keep func() bool
}

func (lent) Close() error { return nil }
