package redis

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/option/redisconn"
	"github.com/downspout-go/downspout/topology"
)

// List takes messages from the head of lists, as Filebeat and Logstash fill them, exactly once. A message
// stays in Redis, in a list of this reader's own, until its rows are delivered. Its _offset counts the
// messages that this reader has taken from the list.
type List struct {
	URL option.Secret `option:"url" default:"redis://localhost:6379" doc:"The server, as redis://[user:password@]host[:port][/database]; rediss:// is TLS."`
	redisconn.Options
	Lists        []string      `option:"lists,required" doc:"The keys of the lists to take messages from."`
	ReclaimAfter time.Duration `option:"reclaim_after,none" default:"5m" doc:"Put back the undelivered messages of a reader that has been silent this long."`
}

// Declare implements topology.Spout.
func (s *List) Declare(d *topology.Declaration) error {
	d.PerWorker = true
	declareFields(d)
	for i, key := range s.Lists {
		if s.Cluster && !hasHashTag(key) && strings.Contains(key, "}") {
			return option.Errorf("lists."+strconv.Itoa(i), "has a } but no hash tag, so no other key can share its slot; rename the list")
		}
	}
	return cmp.Or(checkNames("lists", s.Lists), checkReclaim(s.ReclaimAfter), s.Validate(s.URL))
}

// Open implements topology.Spout.
func (s *List) Open(_ context.Context, task *topology.Task) (topology.Reader, error) {
	like := feed{option: "lists", reclaimAfter: s.ReclaimAfter}
	return pull(task, s.Options, s.URL, &like, s.Lists, func(f *feed) source { return s.newSource(f) })
}

func (s *List) newSource(f *feed) *listSource {
	stem := f.key
	if s.Cluster && !hasHashTag(stem) {
		stem = "{" + stem + "}"
	}
	list := &listSource{feed: f, reader: readerName(f.task), stem: stem + ":"}
	list.positionKey = list.positionOf(list.reader)
	return list
}

// hasHashTag reports whether a cluster places a key by a part of its name, which stands in braces.
func hasHashTag(key string) bool {
	_, rest, _ := strings.Cut(key, "{")
	return strings.Index(rest, "}") > 0
}

// Check implements topology.Checker.
func (s *List) Check(ctx context.Context, task *topology.Task) ([]string, error) {
	lines, err := checkKeys(ctx, s.Options, s.URL, "lists", s.Lists, func(l *link, key string) (string, error) {
		list := s.newSource(&feed{task: task, key: key})
		if err := list.start(l); err != nil {
			return "", err
		}
		l.queue("LLEN", key)
		l.queue("LLEN", list.keys(list.reader)[1])
		return fmt.Sprintf("%d messages wait, and %d are taken but not yet delivered", l.Int(), l.Int()), l.Err()
	})
	if err != nil {
		return nil, err
	}
	return append(lines, "exactly once; messages leave Redis after delivery"), nil
}
