// Package kafkaclient is what Downspout's users of Kafka share: one set-up of TLS and SASL for two client
// libraries, the membership of a group, and errors that name the option to change.
//
// kafka-go writes messages, and keeps a group's offsets. franz-go does the jobs that kafka-go gets wrong or lacks:
//
//   - Fetching. kafka-go passes on aborted transactions, and knows no leader epochs.
//   - Describing topics and partitions. kafka-go answers from a cache, and has no topic ids.
//   - Membership. kafka-go misreads the reply to a heartbeat, and so never hears of a rebalance.
//   - Setting up topics. kafka-go hangs when it only asks whether it may create one, and cannot delete messages.
//
// library_test.go shows the last two faults, and fails when an upgrade has mended them.
package kafkaclient

import (
	"crypto/tls"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/segmentio/kafka-go/sasl"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/downspout-go/downspout/option"
)

const (
	clientID    = "downspout"
	defaultPort = "9092"
	// maxReply is above the largest request, and so the largest batch, that a broker takes by default.
	maxReply = 128 << 20
)

// A Client talks to one cluster. It is safe for concurrent use.
type Client struct {
	// Patience is how long a broker may stay silent, beyond the wait that a request asks for.
	Patience time.Duration
	// Written is the topic, if any, that messages are written to. Set it before the first request.
	Written string

	seeds []string
	tls   *tls.Config
	sasl  sasl.Mechanism

	mu         sync.Mutex
	closed     bool
	known      []string                 // the brokers of the latest metadata
	controller string                   // as of the latest metadata
	peers      map[string]*peer         // by address
	allowances map[string]time.Duration // by address: see Gather
}

// New checks the options brokers, tls and sasl. It uses no network.
func New(brokers []string, tlsOptions *option.TLS, saslOptions *SASL) (*Client, error) {
	c := &Client{Patience: 10 * time.Second, peers: map[string]*peer{}, allowances: map[string]time.Duration{}}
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

// Options returns what a franz-go client needs to reach the cluster through the given brokers.
func (c *Client) Options(addrs ...string) []kgo.Opt {
	options := []kgo.Opt{
		kgo.SeedBrokers(addrs...), kgo.ClientID(clientID), kgo.Dialer(c.dialSteady), kgo.DisableClientMetrics(),
		kgo.RequestTimeoutOverhead(c.Patience), kgo.BrokerMaxReadBytes(maxReply),
	}
	if c.sasl != nil {
		options = append(options, kgo.SASL(franzMechanism{c.sasl}))
	}
	return options
}

// Disconnect drops the connections, and what kafka-go has cached about leaders. The next request makes new ones.
func (c *Client) Disconnect() {
	c.mu.Lock()
	peers := c.peers
	c.peers = map[string]*peer{}
	c.mu.Unlock()
	for _, p := range peers {
		p.close()
	}
}

// Close drops the connections for good.
func (c *Client) Close() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.Disconnect()
}

// Split also takes apart the items that are lists themselves, as Kafka's own tools write them: "a,b".
func Split(items []string) []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(items, ","), ",", " "))
}

func address(host string, port int32) string { return net.JoinHostPort(host, strconv.Itoa(int(port))) }
