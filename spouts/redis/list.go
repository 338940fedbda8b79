package redis

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/downspout-go/downspout/internal/redisclient"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/option/redisconn"
	"github.com/downspout-go/downspout/spouts/redis/internal/pull"
	"github.com/downspout-go/downspout/spouts/redis/internal/rows"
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
	rows.Declare(d)
	for i, key := range s.Lists {
		if s.Cluster && !pull.HasHashTag(key) && strings.Contains(key, "}") {
			return option.Errorf("lists."+strconv.Itoa(i), "has a } but no hash tag, so no other key can share its slot; rename the list")
		}
	}
	return cmp.Or(checkNames("lists", s.Lists), checkReclaim(s.ReclaimAfter), redisclient.Validate(s.URL, s.Options))
}

// Open implements topology.Spout.
func (s *List) Open(_ context.Context, task *topology.Task) (topology.Reader, error) {
	return s.settings().Open(task)
}

// Check implements topology.Checker.
func (s *List) Check(ctx context.Context, task *topology.Task) ([]string, error) {
	return s.settings().Check(ctx, task)
}

func (s *List) settings() pull.Lists {
	common := pull.Settings{URL: s.URL, Options: s.Options, Keys: s.Lists, Option: "lists", ReclaimAfter: s.ReclaimAfter}
	return pull.Lists{Settings: common}
}
