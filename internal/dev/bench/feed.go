package bench

import (
	"context"
	"errors"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/rig"
)

// An Opener sets up a source of messages for all the runs of a case.
type Opener func(ctx context.Context, site *site, messages iter.Seq[[]byte]) (*feed, error)

// A feed is a source that is ready to be measured.
type feed struct {
	rig.Source
	// other, if set, is read by a second spout.
	other rig.Source
	// refill, if set, comes before each run, since reading empties the source.
	refill func(ctx context.Context) error
	// live, if set, publishes while Downspout runs, as soon as ready passes. Otherwise Downspout drains a backlog.
	ready, live func(ctx context.Context) error
	// steady leaves out what Downspout spends before it is ready.
	steady bool
}

func (f *feed) spouts() map[string]rig.Options {
	spouts := map[string]rig.Options{"source": f.Spout()}
	if f.other != nil {
		spouts["other"] = f.other.Spout()
	}
	return spouts
}

// A site is where one case runs.
type site struct {
	dir      string
	kafka    func() (*devserver.Server, error)
	cleanups []func()
}

func (s *site) onClose(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

func (s *site) close() {
	for _, cleanup := range s.cleanups {
		cleanup()
	}
	_ = os.RemoveAll(s.dir)
}

func kafka(partitions int, producer ...kgo.Opt) Opener {
	return func(ctx context.Context, site *site, messages iter.Seq[[]byte]) (*feed, error) {
		broker, err := site.kafka()
		if err != nil {
			return nil, err
		}
		topic, err := rig.NewTopic(ctx, broker.Addr, partitions, producer...)
		if err != nil {
			return nil, err
		}
		site.onClose(topic.Close)
		return &feed{Source: topic}, topic.Publish(ctx, messages)
	}
}

func file(ctx context.Context, site *site, messages iter.Seq[[]byte]) (*feed, error) {
	log := rig.File{Path: filepath.Join(site.dir, "access.log")}
	return &feed{Source: log}, log.Publish(ctx, messages)
}

// pubSub publishes with no pacing and no wait for replies, to a Redis with its default limits.
func pubSub(ctx context.Context, site *site, messages iter.Seq[[]byte]) (*feed, error) {
	channel, publish, err := recordRedis(ctx, site, rig.Channel, messages)
	return &feed{Source: channel, ready: channel.Subscribed, live: publish}, err
}

// collect makes the messages beforehand, so that making them up does not slow a sender.
func collect(messages iter.Seq[[]byte]) (made [][]byte) {
	for message := range messages {
		made = append(made, slices.Clone(message))
	}
	return made
}

// syslog sends the messages over tcp or udp, at a rate for each second. At 0 they go as fast as Downspout takes them.
func syslog(network string, rate int) Opener {
	return func(_ context.Context, _ *site, messages iter.Seq[[]byte]) (*feed, error) {
		made, sender := collect(messages), rig.Syslog{Network: network, Addr: devserver.FreeAddr(), Rate: rate}
		send := func(ctx context.Context) error { return sender.Publish(ctx, slices.Values(made)) }
		return &feed{Source: sender, ready: sender.Listening, live: send}, nil
	}
}

func stream(ctx context.Context, site *site, messages iter.Seq[[]byte]) (*feed, error) {
	source, publish, err := recordRedis(ctx, site, rig.Stream, messages)
	return &feed{Source: source, refill: publish}, err
}

func list(ctx context.Context, site *site, messages iter.Seq[[]byte]) (*feed, error) {
	source, publish, err := recordRedis(ctx, site, rig.List, messages)
	return &feed{Source: source, refill: publish}, err
}

// recordRedis starts a Redis and writes the commands to a file, so that making them up does not slow
// the publisher. What it returns empties the server and sends them.
func recordRedis(ctx context.Context, site *site, kind func(addr string) *rig.Redis, messages iter.Seq[[]byte]) (*rig.Redis, func(context.Context) error, error) {
	server, err := devserver.StartRedis(ctx)
	if err != nil {
		return nil, nil, err
	}
	site.onClose(server.Close)
	commands, err := os.Create(filepath.Join(site.dir, "commands"))
	if err != nil {
		return nil, nil, err
	}
	site.onClose(func() { _ = commands.Close() })
	source := kind(server.Addr)
	publish := func(ctx context.Context) error {
		return source.Pipeline(ctx, func(conn io.Writer) error {
			if _, err := commands.Seek(0, io.SeekStart); err != nil {
				return err
			}
			_, err := io.Copy(conn, commands)
			return err
		})
	}
	_, err = commands.WriteString("FLUSHALL\r\n")
	return source, publish, errors.Join(err, source.Encode(commands, messages), commands.Sync())
}
