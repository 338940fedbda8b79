package pubsub

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/downspout-go/downspout/internal/redisclient"
	"github.com/downspout-go/downspout/internal/resp"
	"github.com/downspout-go/downspout/internal/spool"
)

// topics are what one connection subscribes to.
type topics struct {
	channels, patterns []string
	sharded            bool
	control            string // the beacon's channel, if there is one
}

func (t topics) names() []string { return slices.Concat(t.channels, t.patterns) }
func (t topics) String() string  { return strings.Join(t.names(), ", ") }

func (t topics) option() string {
	if len(t.channels) == 0 {
		return "patterns"
	}
	return "channels"
}

// command returns the commands that subscribe to the topics, or with the prefix UN unsubscribe.
func (t topics) command(prefix string) []byte {
	var command []byte
	add := func(kind string, names []string) {
		if len(names) > 0 {
			command = resp.AppendCommand(command, append([]string{kind + prefix + "SUBSCRIBE"}, names...)...)
		}
	}
	if t.sharded {
		add("S", t.channels)
	} else {
		add("", t.channels)
		add("P", t.patterns)
	}
	if t.control != "" && prefix == "" {
		add("", []string{t.control})
	}
	return command
}

// try subscribes, waits for the confirmations and hangs up.
func (t topics) try(ctx context.Context, client *redisclient.Client) (addr string, err error) {
	socket, addr, err := client.Dial(ctx, t.names()[0])
	if err != nil {
		return "", err
	}
	defer socket.Close()
	_ = socket.SetDeadline(time.Now().Add(client.Timeout())) // A closed socket fails the write too.
	if _, err := socket.Write(t.command("")); err != nil {
		return "", err
	}
	return addr, newPushes(socket, t, func(spool.Kind, []byte, []byte) {}).awaitSubscribed()
}
