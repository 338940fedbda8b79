package kafkaclient

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Broker is where requests go. Each has connections of its own, so one that is silent holds up no other.
type Broker struct {
	client *Client
	addr   string
}

// Broker returns the broker at addr.
func (c *Client) Broker(addr string) Broker { return Broker{client: c, addr: addr} }

// Request sends a request through franz-go. It makes a Broker a kmsg.Requestor.
func (b Broker) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	p, err := b.client.peer(b.addr)
	if err != nil {
		return nil, err
	}
	reply, err := p.franz.SeedBrokers()[0].Request(ctx, request)
	return reply, b.outcome(ctx, p, err)
}

// RoundTrip sends a request through kafka-go. The broker may hold back its reply for wait.
func RoundTrip[Reply kafka.Response](
	ctx context.Context, b Broker, request kafka.Request, wait time.Duration,
) (reply Reply, err error) {
	p, err := b.client.peer(b.addr)
	if err != nil {
		return reply, err
	}
	limited, cancel := context.WithTimeout(ctx, b.client.Patience+wait)
	defer cancel()
	answer, err := p.transport.RoundTrip(limited, kafka.TCP(b.addr), request)
	reply, _ = answer.(Reply)
	return reply, b.outcome(ctx, p, err)
}

// outcome explains a request's error, and drops the connections after one: the others have most likely gone silent too.
func (b Broker) outcome(ctx context.Context, p *peer, err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	c := b.client
	c.mu.Lock()
	current := c.peers[b.addr] == p
	if current {
		delete(c.peers, b.addr)
	}
	c.mu.Unlock()
	if current {
		p.close()
	}
	return c.Explain(b.addr, err)
}

// A peer is both libraries' connections to one address. Neither connects before its first request.
type peer struct {
	franz     *kgo.Client
	transport *kafka.Transport
}

func (c *Client) peer(addr string) (*peer, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, net.ErrClosed
	}
	if addr == "" { // franz-go would take it for localhost.
		return nil, errors.New("no broker is in charge of that at present")
	}
	if p := c.peers[addr]; p != nil {
		return p, nil
	}
	franz, err := kgo.NewClient(c.Options(addr)...)
	if err != nil {
		return nil, err
	}
	// The Transport polls the metadata that it routes by. A nil list would stand for every topic.
	routed := []string{}
	if c.Written != "" {
		routed = append(routed, c.Written)
	}
	c.peers[addr] = &peer{franz: franz, transport: &kafka.Transport{
		Dial: c.dial, DialTimeout: c.Patience, ClientID: clientID, SASL: c.sasl,
		MetadataTopics: routed, MetadataTTL: 3 * c.Patience,
	}}
	return c.peers[addr], nil
}

func (p *peer) close() {
	p.transport.CloseIdleConnections()
	p.franz.Close()
}
