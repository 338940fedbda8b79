package chaos

import (
	"bytes"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/workload"
)

const (
	burstSize     = 8
	burstInterval = 15 * time.Millisecond
)

// Even ids go through Kafka, and odd ones through Pub/Sub.
const (
	viaKafka = iota
	viaPubSub
)

func messageID(via, nth int) uint64 { return uint64(2*nth + via) }

func message(load *workload.Workload, via, nth int) []byte {
	return workload.Text.Append(nil, load.Event(messageID(via, nth)))
}

// A kafkaFlow's messages are all received: each is sent until the broker has it.
type kafkaFlow struct {
	topic *rig.Topic
	load  *workload.Workload
	acked atomic.Int64
}

func (k *kafkaFlow) published() int { return int(k.acked.Load()) }

func (k *kafkaFlow) publish(ctx context.Context) error {
	var messages [][]byte
	for i := range burstSize {
		messages = append(messages, message(k.load, viaKafka, k.published()+i))
	}
	if err := k.topic.Publish(ctx, slices.Values(messages)); err != nil {
		return err
	}
	k.acked.Add(burstSize)
	return nil
}

// A pubSubFlow knows which connections Redis gave each burst of messages to. Every message that was given
// to a connection must arrive, with one exception. Before a fault cuts a connection, the flow finds the
// newest of its messages in the spool; only those after that one may have fallen into the gap.
type pubSubFlow struct {
	client *redis.Client
	load   *workload.Workload

	mu       sync.Mutex
	bursts   [][]string     // the subscribers of each
	brokenAt map[string]int // for a connection that a fault cut, its first burst that was not seen in the spool
	crashing bool           // any connection that appears is about to be cut
}

const publisherName = "publisher"

var clientName = regexp.MustCompile(`(?m)^id=\d+ addr=\S+`)

// holdsBurst matches a client whose output buffer has the burst. Downspout also subscribes to a channel of its own.
var holdsBurst = regexp.MustCompile(` obl=\d{4}| oll=[1-9]`)

func (p *pubSubFlow) published() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.bursts) * burstSize
}

func (p *pubSubFlow) publish(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	burst := len(p.bursts)
	transaction := p.client.TxPipeline()
	for i := range burstSize {
		transaction.Publish(ctx, rig.Key, message(p.load, viaPubSub, burst*burstSize+i))
	}
	clients := transaction.Do(ctx, "CLIENT", "LIST", "TYPE", "pubsub")
	_, _ = transaction.Exec(ctx) // If Redis was down, or died, the burst has no known subscriber.
	list, _ := clients.Text()
	var subscribers []string
	for client := range strings.Lines(list) {
		if holdsBurst.MatchString(client) {
			subscribers = append(subscribers, clientName.FindString(client))
		}
	}
	for _, name := range subscribers {
		if _, broken := p.brokenAt[name]; p.crashing && !broken {
			p.brokenAt[name] = burst
		}
	}
	p.bursts = append(p.bursts, subscribers)
	return ctx.Err()
}

func (p *pubSubFlow) setCrashing(crashing bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.crashing = crashing
}

// subscribed returns an error until a message later than the nth has gone to a connection that no fault has cut.
func (p *pubSubFlow) subscribed(nth int) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, name := range slices.Concat(p.bursts[nth/burstSize:]...) {
		if _, broken := p.brokenAt[name]; !broken {
			return nil
		}
	}
	return errors.New("nobody has subscribed")
}

// deserted returns an error while Redis has a client other than the publisher's.
func (p *pubSubFlow) deserted(ctx context.Context) error {
	list, err := p.client.ClientList(ctx).Result()
	for client := range strings.Lines(list) {
		if !strings.Contains(client, " name="+publisherName+" ") {
			return errors.New("a client is still connected: " + clientName.FindString(client))
		}
	}
	return err
}

// expectCut excuses the current connection from all that is not in the spool yet. It returns an error
// while there is no such connection, or the spool has none of its latest messages.
func (p *pubSubFlow) expectCut(spool []byte) error {
	const lookBack = 50
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.bursts) - 1
	for burst := last; burst >= max(0, last-lookBack); burst-- {
		for _, name := range p.bursts[burst] {
			_, broken := p.brokenAt[name]
			if !broken && slices.Contains(p.bursts[last], name) && bytes.Contains(spool, message(p.load, viaPubSub, (burst+1)*burstSize-1)) {
				p.brokenAt[name] = burst + 1
				return nil
			}
		}
	}
	return errors.New("no new Pub/Sub message has reached the spool")
}

// received says of each message whether it must be in the table. A connection delivers in order, so a
// message in the table that only one connection was given vouches for all that it was given before.
func (p *pubSubFlow) received(arrived func(nth int) bool) []bool {
	received, vouched := make([]bool, p.published()), map[string]bool{}
	for nth := len(received) - 1; nth >= 0; nth-- {
		subscribers := p.bursts[nth/burstSize]
		if len(subscribers) == 1 && arrived(nth) {
			vouched[subscribers[0]] = true
		}
		received[nth] = slices.ContainsFunc(subscribers, func(name string) bool {
			at, broken := p.brokenAt[name]
			return !broken || nth/burstSize < at || vouched[name]
		})
	}
	return received
}
