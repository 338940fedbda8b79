// Package pull is the workings of the redis_stream and redis_list spouts, whose messages stay in Redis until they
// are delivered:
//
//	link → streamSource or listSource → pages → puller → frames
//
// One feed for each key runs its source, over one link after another.
package pull

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/downspout-go/downspout/internal/redisclient"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/option/redisconn"
	"github.com/downspout-go/downspout/topology"
)

// Settings are the options that streams and lists have in common.
type Settings struct {
	URL option.Secret
	redisconn.Options
	Keys []string
	// Option is the name of the option that lists the keys.
	Option       string
	ReclaimAfter time.Duration
}

// Lists are the options of redis.List, which documents them.
type Lists struct{ Settings }

// Open starts reading.
func (s Lists) Open(task *topology.Task) (topology.Reader, error) {
	return s.pull(task, func(f *feed) source { return s.newSource(f) })
}

func (s Lists) newSource(f *feed) *listSource {
	stem := f.key
	if s.Cluster && !HasHashTag(stem) {
		stem = "{" + stem + "}"
	}
	list := &listSource{feed: f, reader: readerName(f.task), stem: stem + ":"}
	list.positionKey = list.positionOf(list.reader)
	return list
}

// HasHashTag reports whether a cluster places a key by a part of its name, which stands in braces.
func HasHashTag(key string) bool {
	_, rest, _ := strings.Cut(key, "{")
	return strings.Index(rest, "}") > 0
}

// Check says what each list holds.
func (s Lists) Check(ctx context.Context, task *topology.Task) ([]string, error) {
	return s.check(ctx, "exactly once; messages leave Redis after delivery", func(l *link, key string) (string, error) {
		list := s.newSource(&feed{task: task, key: key})
		if err := list.start(l); err != nil {
			return "", err
		}
		l.queue("LLEN", key)
		l.queue("LLEN", list.keys(list.reader)[1])
		return fmt.Sprintf("%d messages wait, and %d are taken but not yet delivered", l.Int(), l.Int()), l.Err()
	})
}

// Streams are the options of redis.Streams, which documents them.
type Streams struct {
	Settings
	Group, Start, Field string
}

// Open starts reading.
func (s Streams) Open(task *topology.Task) (topology.Reader, error) {
	return s.pull(task, func(f *feed) source { return s.newSource(f) })
}

func (s Streams) newSource(f *feed) *streamSource {
	return &streamSource{
		feed:    f,
		group:   s.Group,
		reader:  readerName(f.task),
		latest:  s.Start == "latest",
		entries: entries{field: s.Field},
	}
}

// Check says where reading would start in each stream.
func (s Streams) Check(ctx context.Context, task *topology.Task) ([]string, error) {
	return s.check(ctx, "exactly once; entries are acknowledged after delivery", func(l *link, key string) (string, error) {
		stream := s.newSource(&feed{task: task, key: key})
		if err := stream.probe(l); err != nil {
			return "", err
		}
		info, err := stream.inspect(l)
		switch {
		case err != nil:
			return "", err
		case info.stream == nil:
			return "does not exist yet, and would be created", nil
		case info.group == nil:
			return fmt.Sprintf("has %s entries; the new group %q would start at the %s",
				info.stream["length"], stream.group, s.Start), nil
		}
		return fmt.Sprintf("group %q would go on after entry %s, with %s unread and %s unacknowledged", stream.group,
			info.group["last-delivered-id"], cmp.Or(info.group["lag"], "an unknown number"), info.group["pending"]), nil
	})
}

// check returns a line about each key, and then the guarantee.
func (s Settings) check(
	ctx context.Context, guarantee string, describe func(l *link, key string) (string, error),
) (lines []string, err error) {
	client, err := redisclient.New(s.URL, s.Options)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	for _, key := range s.Keys {
		l, err := dial(ctx, client, key)
		if err != nil {
			return nil, client.Explain(err, s.Option)
		}
		detach := l.breakWith(ctx)
		line, err := describe(l, key)
		detach()
		l.close()
		if err != nil {
			return nil, client.Explain(err, s.Option)
		}
		lines = append(lines, key+" at "+l.addr+": "+line)
	}
	return append(lines, guarantee), nil
}
