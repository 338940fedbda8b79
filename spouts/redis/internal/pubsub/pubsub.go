// Package pubsub is the workings of the redis_pubsub spout:
//
//	socket → gatherer → pushes → subscriber → spool
//
// The intake owns the subscribers and the spool, and outlives a reload. With shared state, a beacon publishes
// numbered markers among the messages, so that a follower can find another copy's place in its own spool.
// What that spool lacks, the follower reads as a loan from another copy's lender. Without shared state,
// a claim keeps a second copy from subscribing.
package pubsub

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/downspout-go/downspout/internal/redisclient"
	"github.com/downspout-go/downspout/internal/spool"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/option/redisconn"
	"github.com/downspout-go/downspout/spouts/internal/spooled"
	"github.com/downspout-go/downspout/spouts/redis/internal/rows"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// Settings are the options of redis.PubSub, which documents them.
type Settings struct {
	URL option.Secret
	redisconn.Options
	Channels  []string
	Patterns  []string
	Sharded   bool
	SpoolSize option.Size
}

var format = spooled.Format{
	Oversize: rows.ErrOversize,
	Rows: func(frame *tuple.Frame) func(*spool.Record) {
		appender := rows.To(frame)
		return func(message *spool.Record) {
			appender.Add(message.Payload, message.Position, message.Channel, message.Time)
		}
	},
}

// Open subscribes in the background, unless the process is subscribed already, and returns the spool's reader.
func (s Settings) Open(task *topology.Task) (topology.Reader, error) {
	in, err := s.intake(task)
	if err != nil {
		return nil, err
	}
	guide := spooled.Alone(in.Intake, task)
	if task.Shared {
		guide = &follower{task: task, intake: in}
	}
	defer in.subscribe() // After the reader has seen the spool as the last process left it.
	return spooled.NewReader(in.Intake, task, format, guide), nil
}

// Listen subscribes for a copy that stands by.
func (s Settings) Listen(task *topology.Task) error {
	in, err := s.intake(task)
	if err != nil {
		return err
	}
	in.subscribe()
	return nil
}

func (s Settings) intake(task *topology.Task) (*intake, error) {
	kept, err := task.Keep(s.fingerprint(task), func() (io.Closer, error) { return openIntake(s, task) })
	if err != nil {
		return nil, err
	}
	in := kept.(*intake)
	in.Attach(task, s.SpoolSize)
	return in, nil
}

// fingerprint differs between two configs that cannot share a subscription.
func (s Settings) fingerprint(task *topology.Task) string {
	settings := []any{task.Dir, string(s.URL), string(s.Password), s.Options, s.Channels, s.Patterns, s.Sharded}
	if s.Sentinel != nil {
		settings = append(settings, string(s.Sentinel.Password))
	}
	if task.Shared { // It names the markers' channel.
		settings = append(settings, task.Identity)
	}
	text, _ := json.Marshal(settings) // It holds nothing but text, numbers and flags.
	return fmt.Sprintf("%x", sha256.Sum256(text))
}

// digest is the same for two configs that receive the same messages from a server.
func (s Settings) digest() string {
	channels, patterns := slices.Sorted(slices.Values(s.Channels)), slices.Sorted(slices.Values(s.Patterns))
	return digest(fmt.Sprintf("%q %q %t", channels, patterns, s.Sharded))
}

// Check subscribes for a moment, since only that shows whether the user may.
func (s Settings) Check(ctx context.Context, task *topology.Task) ([]string, error) {
	client, err := redisclient.New(s.URL, s.Options)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	var lines []string
	for _, topics := range s.split() {
		addr, err := topics.try(ctx, client)
		if err != nil {
			return nil, client.Explain(err, topics.option())
		}
		lines = append(lines, fmt.Sprintf("subscribes to %s at %s", topics, addr))
		if !client.KeepsOrder(ctx, addr) {
			lines = append(lines, noCommonOrder)
		}
	}
	backlog, err := spooled.Describe(task, s.SpoolSize)
	if err != nil {
		return nil, err
	}
	const guarantee = "exactly once from the spool; Redis does not keep what is published while no one is subscribed"
	return append(lines, backlog, guarantee), nil
}

// split returns what each connection subscribes to. A cluster's shard channels may move apart at any time.
func (s Settings) split() []topics {
	if !s.Sharded || !s.Cluster {
		return []topics{{channels: s.Channels, patterns: s.Patterns, sharded: s.Sharded}}
	}
	var all []topics
	for one := range slices.Chunk(s.Channels, 1) {
		all = append(all, topics{channels: one, sharded: true})
	}
	return all
}
