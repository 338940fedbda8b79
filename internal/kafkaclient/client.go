// Package kafkaclient is what the Kafka spout and sink share: connections, authentication, and errors
// that name the option to change.
//
// kafka-go's Transport dials, secures, authenticates and pools the connections. Requests go over them as
// kmsg's wire types, which have what kafka-go's lack: topic ids, and record batches left undecoded.
package kafkaclient

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/downspout-go/downspout/option"
)

const (
	clientID    = "downspout"
	defaultPort = "9092"
	dialTimeout = 3 * time.Second
)

// A Client talks to one cluster. It is safe for concurrent use.
type Client struct {
	// Patience is how long a broker may stay silent, beyond the wait that a request asks for.
	Patience time.Duration

	seeds []string
	tls   *tls.Config
	sasl  sasl.Mechanism

	mu         sync.Mutex
	known      []string         // the brokers of the latest metadata
	controller string           // as of the latest metadata
	peers      map[string]*peer // by address; "" is any broker
}

// A peer is the connections to one address. They are all dropped when one fails, since the others have
// most likely gone silent too.
type peer struct {
	addr      net.Addr
	transport *kafka.Transport
	versions  sync.Map // a request's key to the newest version that the broker takes
}

// New checks the options brokers, tls and sasl. It uses no network.
func New(brokers []string, tlsOptions *option.TLS, saslOptions *SASL) (*Client, error) {
	c := &Client{Patience: 10 * time.Second, peers: map[string]*peer{}}
	for _, addr := range Split(brokers) {
		if strings.ContainsAny(addr, "/@") {
			return nil, option.Errorf("brokers", "takes addresses such as localhost:9092, not URLs; security is set with tls and sasl")
		}
		if !strings.Contains(addr, ":") {
			addr = net.JoinHostPort(addr, defaultPort)
		}
		_, port, _ := net.SplitHostPort(addr)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return nil, option.Errorf("brokers", "%q is not an address; write host:port, such as localhost:9092", addr)
		}
		c.seeds = append(c.seeds, addr)
	}
	if c.seeds == nil {
		return nil, option.Errorf("brokers", "is required; write host:port, such as localhost:9092")
	}
	if tlsOptions == nil && saslOptions != nil && saslOptions.Mechanism == mskIAM {
		tlsOptions = new(option.TLS) // MSK offers IAM over TLS only, and the token must not travel in the clear.
	}
	var err error
	if c.tls, err = tlsOptions.Config(); err != nil {
		return nil, err
	}
	if c.sasl, err = saslOptions.mechanism(); err != nil {
		return nil, option.Under("sasl", err)
	}
	return c, nil
}

// Close drops the connections.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.peers {
		p.transport.CloseIdleConnections()
	}
	clear(c.peers)
}

// A Broker is where requests go. It is a kmsg.Requestor.
type Broker struct {
	// Buffer, if set, is reused for each reply, which then borrows from it.
	Buffer *[]byte

	client *Client
	addr   string
}

// Broker returns the broker at addr, or any broker if addr is "".
func (c *Client) Broker(addr string) Broker { return Broker{client: c, addr: addr} }

// Request sends a request in its own version, or in the broker's newest if that is older.
// The request must not be used again.
func (b Broker) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	p := b.client.peer(b.addr)
	call := &exchange{ctx: ctx, request: request, versions: &p.versions, patience: b.client.Patience}
	if b.Buffer != nil {
		call.body, *b.Buffer = *b.Buffer, nil // An abandoned exchange may still write to it.
	}
	_, err := p.transport.RoundTrip(ctx, p.addr, call)
	b.client.release(b.addr, p, err != nil && !errors.Is(ctx.Err(), context.Canceled))
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, b.client.explain(p.addr.String(), call.connected, err)
	case b.Buffer != nil:
		*b.Buffer = call.body
	}
	return call.response, nil
}

func (c *Client) peer(addr string) *peer {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.peers[addr] == nil {
		addrs := []string{addr}
		if addr == "" {
			addrs = slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.seeds, c.known))))
		}
		c.peers[addr] = &peer{addr: kafka.TCP(addrs...), transport: &kafka.Transport{
			Dial: (&net.Dialer{Timeout: dialTimeout}).DialContext, DialTimeout: c.Patience,
			ClientID: clientID, TLS: c.tls, SASL: c.sasl,
			// The Transport polls metadata for routing that is not used here, so it is asked for no topic.
			MetadataTopics: []string{}, MetadataTTL: 3 * c.Patience,
		}}
	}
	return c.peers[addr]
}

// release closes a peer that has failed, in this request or in another that ran beside it.
func (c *Client) release(addr string, p *peer, failed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if failed && c.peers[addr] == p {
		delete(c.peers, addr)
	}
	if c.peers[addr] != p {
		p.transport.CloseIdleConnections()
	}
}

// Split also takes apart the items that are lists themselves, as Kafka's own tools write them: "a,b".
func Split(items []string) []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(items, ","), ",", " "))
}

func address(host string, port int32) string { return net.JoinHostPort(host, strconv.Itoa(int(port))) }
