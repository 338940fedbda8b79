package pubsub

import (
	"bytes"
	"io"

	"github.com/downspout-go/downspout/internal/resp"
	"github.com/downspout-go/downspout/internal/spool"
	"github.com/downspout-go/downspout/topology"
)

// maxOwnerBytes bounds the memory spent on remembering channels.
const maxOwnerBytes = 1 << 20

// pushes splits what Redis sends to a subscriber.
type pushes struct {
	reader  *resp.Reader
	deliver func(kind spool.Kind, channel, payload []byte)
	// subscriptions is how many there are when all are confirmed, and confirmed how many there are now.
	subscriptions, confirmed int
	pattern, channel         []byte
	// lead is all of the previous message but its payload. The next mostly starts the same.
	lead []byte
	// control is the channel whose messages are markers. Its subscription is the last to start, and never ends.
	control string

	// Redis sends a message once for each subscription that it matches, one copy after the other. The
	// first subscription to bring a channel becomes its owner, and only the owner's copies count.
	owners     map[string]string // nil if no two subscriptions can overlap
	ownerBytes int
	last       []byte // the previous message's channel
	owner      string
}

func newPushes(source io.Reader, t topics, deliver func(kind spool.Kind, channel, payload []byte)) *pushes {
	p := &pushes{reader: resp.NewReader(source, topology.MaxMessageSize), deliver: deliver, subscriptions: len(t.names())}
	if len(t.patterns) > 0 && p.subscriptions > 1 {
		p.owners = map[string]string{}
	}
	if p.control = t.control; p.control != "" {
		p.subscriptions++
	}
	return p
}

// awaitSubscribed delivers messages until every subscription is confirmed.
func (p *pushes) awaitSubscribed() error {
	for p.confirmed < p.subscriptions && p.reader.Err() == nil {
		p.next()
	}
	return p.reader.Err()
}

// awaitUnsubscribed delivers messages until no subscription is left.
func (p *pushes) awaitUnsubscribed() error {
	for left := min(len(p.control), 1); p.confirmed > left && p.reader.Err() == nil; {
		p.next()
		if p.reader.Err() != nil {
			_ = p.reader.Refusal() // A refused PING is a sign of life too.
		}
	}
	return p.reader.Err()
}

func (p *pushes) next() {
	r := p.reader
	if len(p.lead) > 0 && r.Consume(p.lead) {
		p.payload()
		return
	}
	if r.Peek() != resp.Array {
		r.Skip(1)
		return
	}
	items := r.Array()
	if items < 3 {
		r.Skip(items)
		return
	}
	switch kind, _ := r.Bytes(); string(kind) {
	case "message", "smessage", "pmessage":
		p.lead = resp.AppendArg(resp.AppendHeader(p.lead[:0], resp.Array, items), kind)
		if p.pattern = p.pattern[:0]; kind[0] == 'p' {
			p.pattern = p.name(p.pattern)
		}
		p.channel = p.name(p.channel)
		p.payload()
	case "subscribe", "psubscribe", "ssubscribe":
		p.confirmed++
		r.Skip(items - 1)
	case "unsubscribe", "punsubscribe", "sunsubscribe":
		p.confirmed--
		r.Skip(items - 1)
	default:
		r.Skip(items - 1)
	}
}

// name reads a message's pattern or channel into dst.
func (p *pushes) name(dst []byte) []byte {
	name, _ := p.reader.Bytes()
	p.lead = resp.AppendArg(p.lead, name)
	return append(dst[:0], name...)
}

func (p *pushes) payload() {
	payload, whole := p.reader.Bytes()
	switch {
	case p.reader.Err() != nil:
	case len(p.pattern) > 0 && bytes.HasPrefix(p.channel, []byte(controlPrefix)):
	case p.control != "" && string(p.channel) == p.control:
		p.deliver(spool.Marker, p.channel, payload)
	case p.owners != nil && p.isCopy():
	case whole:
		p.deliver(spool.Message, p.channel, payload)
	default:
		p.deliver(spool.Oversize, p.channel, payload)
	}
}

func (p *pushes) isCopy() bool {
	if len(p.owners) == 0 || !bytes.Equal(p.channel, p.last) {
		p.last = append(p.last[:0], p.channel...)
		var known bool
		if p.owner, known = p.owners[string(p.channel)]; !known {
			// A change of channel lies between two messages, so forgetting is safe here.
			if p.ownerBytes += len(p.channel) + len(p.pattern) + 64; p.ownerBytes > maxOwnerBytes {
				clear(p.owners)
				p.ownerBytes = 0
			}
			p.owner = string(p.pattern)
			p.owners[string(p.channel)] = p.owner
		}
	}
	return string(p.pattern) != p.owner
}
