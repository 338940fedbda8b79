package redis

import (
	"cmp"
	"context"

	"github.com/downspout-go/downspout/internal/redisclient"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/option/redisconn"
	"github.com/downspout-go/downspout/spouts/internal/spooled"
	"github.com/downspout-go/downspout/spouts/redis/internal/pubsub"
	"github.com/downspout-go/downspout/spouts/redis/internal/rows"
	"github.com/downspout-go/downspout/topology"
)

// PubSub subscribes to channels. Redis keeps no message for an absent subscriber, so every message goes
// straight into a spool on disk, and counts exactly once from there. Its _offset is its place in the spool.
// With shared state every copy spools, and the one that is given the worker goes on where the last one stopped.
type PubSub struct {
	URL option.Secret `option:"url" default:"redis://localhost:6379" doc:"The server, as redis://[user:password@]host[:port]; rediss:// is TLS."`
	redisconn.Options
	Channels  []string    `option:"channels" doc:"The channels to subscribe to."`
	Patterns  []string    `option:"patterns" doc:"Glob patterns of channels to subscribe to, such as logs.*. A message that matches several is one row."`
	Sharded   bool        `option:"sharded" doc:"The channels are shard channels, written with SPUBLISH."`
	SpoolSize option.Size `option:"spool_size" default:"16GiB" doc:"The most disk that undelivered messages may take. Past it, new messages are dropped and counted."`
}

// Declare implements topology.Spout.
func (p *PubSub) Declare(d *topology.Declaration) error {
	d.Single = true
	rows.Declare(d)
	switch {
	case len(p.Channels)+len(p.Patterns) == 0:
		return option.Errorf("channels", "is empty; list the channels to subscribe to, or set patterns")
	case p.Sharded && len(p.Patterns) > 0:
		return option.Errorf("patterns", "cannot match shard channels; list them in channels, or remove sharded")
	}
	return cmp.Or(
		spooled.CheckSize(p.SpoolSize),
		checkNames("channels", p.Channels),
		checkNames("patterns", p.Patterns),
		redisclient.Validate(p.URL, p.Options))
}

// Open implements topology.Spout. It subscribes at once, in the background.
func (p *PubSub) Open(_ context.Context, task *topology.Task) (topology.Reader, error) {
	return pubsub.Settings(*p).Open(task)
}

// Listen implements topology.Listener.
func (p *PubSub) Listen(task *topology.Task) error { return pubsub.Settings(*p).Listen(task) }

// Check implements topology.Checker.
func (p *PubSub) Check(ctx context.Context, task *topology.Task) ([]string, error) {
	return pubsub.Settings(*p).Check(ctx, task)
}
