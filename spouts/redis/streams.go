package redis

import (
	"cmp"
	"context"
	"time"

	"github.com/downspout-go/downspout/internal/redisclient"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/option/redisconn"
	"github.com/downspout-go/downspout/spouts/redis/internal/pull"
	"github.com/downspout-go/downspout/spouts/redis/internal/rows"
	"github.com/downspout-go/downspout/topology"
)

// Streams reads streams as a member of a consumer group, exactly once, and acknowledges an entry only
// after its rows are delivered. The _offset of the entry 1700000000000-5 is 1700000000000000005.
type Streams struct {
	URL option.Secret `option:"url" default:"redis://localhost:6379" doc:"The server, as redis://[user:password@]host[:port][/database]; rediss:// is TLS."`
	redisconn.Options
	Streams      []string      `option:"streams,required" doc:"The keys of the streams to read. One that does not exist is created empty."`
	Group        string        `option:"group" doc:"The consumer group. By default, the pipeline's name."`
	Start        string        `option:"start" default:"earliest" choices:"earliest,latest" doc:"Where a new group begins."`
	Field        string        `option:"field" doc:"The entry's field that holds the message. By default, its only field, or a JSON object of all."`
	ReclaimAfter time.Duration `option:"reclaim_after,none" default:"5m" doc:"Take over the unacknowledged entries of a consumer that has been silent this long."`
}

// Declare implements topology.Spout.
func (s *Streams) Declare(d *topology.Declaration) error {
	d.PerWorker = true
	rows.Declare(d)
	return cmp.Or(checkNames("streams", s.Streams), checkReclaim(s.ReclaimAfter), redisclient.Validate(s.URL, s.Options))
}

// Open implements topology.Spout.
func (s *Streams) Open(_ context.Context, task *topology.Task) (topology.Reader, error) {
	return s.settings(task).Open(task)
}

// Check implements topology.Checker.
func (s *Streams) Check(ctx context.Context, task *topology.Task) ([]string, error) {
	return s.settings(task).Check(ctx, task)
}

func (s *Streams) settings(task *topology.Task) pull.Streams {
	common := pull.Settings{URL: s.URL, Options: s.Options, Keys: s.Streams, Option: "streams", ReclaimAfter: s.ReclaimAfter}
	return pull.Streams{Settings: common, Group: cmp.Or(s.Group, task.Topology), Start: s.Start, Field: s.Field}
}
