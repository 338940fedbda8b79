package redis

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/internal/disk"
	"github.com/downspout-go/downspout/internal/spool"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/option/redisconn"
	"github.com/downspout-go/downspout/topology"
)

// minSpool leaves room for several of the largest messages.
const minSpool = 16 * option.MiB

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
	declareFields(d)
	switch {
	case len(p.Channels)+len(p.Patterns) == 0:
		return option.Errorf("channels", "is empty; list the channels to subscribe to, or set patterns")
	case p.Sharded && len(p.Patterns) > 0:
		return option.Errorf("patterns", "cannot match shard channels; list them in channels, or remove sharded")
	case p.SpoolSize < minSpool:
		return option.Errorf("spool_size", "is too small for the largest message; make it at least %s", minSpool)
	}
	if err := checkNames("channels", p.Channels); err != nil {
		return err
	}
	if err := checkNames("patterns", p.Patterns); err != nil {
		return err
	}
	return p.Validate(p.URL)
}

// Open implements topology.Spout. It subscribes at once, in the background.
func (p *PubSub) Open(_ context.Context, task *topology.Task) (topology.Reader, error) {
	in, err := p.intake(task)
	if err != nil {
		return nil, err
	}
	return in.newReader(task), nil
}

// Listen implements topology.Listener.
func (p *PubSub) Listen(task *topology.Task) error {
	in, err := p.intake(task)
	if err == nil {
		in.subscribe()
	}
	return err
}

func (p *PubSub) intake(task *topology.Task) (*intake, error) {
	kept, err := task.Keep(p.fingerprint(task.Dir)+sharedAs(task), func() (io.Closer, error) { return openIntake(p, task) })
	if err != nil {
		return nil, err
	}
	in := kept.(*intake)
	in.spool.SetLimit(int64(p.SpoolSize))
	in.current.Store(task)
	in.measure()
	return in, nil
}

// fingerprint differs between two configs that cannot share a subscription.
func (p *PubSub) fingerprint(dir string) string {
	settings := []any{dir, string(p.URL), string(p.Password), p.Options, p.Channels, p.Patterns, p.Sharded}
	if p.Sentinel != nil {
		settings = append(settings, string(p.Sentinel.Password))
	}
	text, _ := json.Marshal(settings) // It holds nothing but text, numbers and flags.
	return fmt.Sprintf("%x", sha256.Sum256(text))
}

// Check implements topology.Checker. It subscribes for a moment, since only that shows whether it may.
func (p *PubSub) Check(ctx context.Context, task *topology.Task) ([]string, error) {
	client, err := p.Client(p.URL)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	var lines []string
	for _, topics := range p.split() {
		addr, err := topics.try(ctx, client)
		if err != nil {
			return nil, client.Explain(err, topics.option())
		}
		lines = append(lines, fmt.Sprintf("subscribes to %s at %s", topics, addr))
	}
	backlog, err := spool.Backlog(disk.OS, task.Dir, savedCheckpoint(task))
	if err != nil {
		return nil, err
	}
	return append(lines,
		fmt.Sprintf("the spool holds %s that is still to be read, and may grow to %s", option.Size(backlog), p.SpoolSize),
		"exactly once from the spool; Redis does not keep what is published while no one is subscribed"), nil
}

// split returns what each connection subscribes to. A cluster's shard channels may move apart at any time.
func (p *PubSub) split() []topics {
	if !p.Sharded || !p.Cluster {
		return []topics{{channels: p.Channels, patterns: p.Patterns, sharded: p.Sharded}}
	}
	var all []topics
	for one := range slices.Chunk(p.Channels, 1) {
		all = append(all, topics{channels: one, sharded: true})
	}
	return all
}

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

// sharedAs returns the name under which a task's markers go, or "" if it has none.
func sharedAs(task *topology.Task) string {
	if task.Shared {
		return task.Identity
	}
	return ""
}
