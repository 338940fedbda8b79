package redis

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/option/redisconn"
	"github.com/downspout-go/downspout/topology"
)

// Streams reads streams as a member of a consumer group, exactly once, and acknowledges an entry only
// after its rows are delivered. The _offset of the entry 1700000000000-5 is 1700000000000000005.
type Streams struct {
	URL option.Secret `option:"url" default:"redis://localhost:6379" doc:"The server, as redis://[user:password@]host[:port][/database]; rediss:// is TLS."`
	redisconn.Options
	Streams      []string      `option:"streams,required" doc:"The keys of the streams to read. One that does not exist is created empty."`
	Group        string        `option:"group" doc:"The consumer group, which is created if need be. It defaults to the topology's name."`
	Start        string        `option:"start" default:"earliest" choices:"earliest,latest" doc:"Where a new group begins."`
	Field        string        `option:"field" doc:"The field of each entry that holds the message. Without it, an entry with one field gives that field's value, and one with several gives them all as a JSON object."`
	ReclaimAfter time.Duration `option:"reclaim_after,none" default:"5m" doc:"Take over the unacknowledged entries of a consumer that has been silent this long."`
}

// Declare implements topology.Spout.
func (s *Streams) Declare(d *topology.Declaration) error {
	d.PerWorker = true
	declareFields(d)
	return cmp.Or(checkNames("streams", s.Streams), checkReclaim(s.ReclaimAfter), s.Validate(s.URL))
}

// Open implements topology.Spout.
func (s *Streams) Open(_ context.Context, task *topology.Task) (topology.Reader, error) {
	like := feed{option: "streams", reclaimAfter: s.ReclaimAfter}
	return pull(task, s.Options, s.URL, &like, s.Streams, func(f *feed) source { return s.newSource(f) })
}

func (s *Streams) newSource(f *feed) *streamSource {
	return &streamSource{
		feed: f, group: cmp.Or(s.Group, f.task.Topology), reader: readerName(f.task), latest: s.Start == "latest",
		entries: entries{field: s.Field},
	}
}

// Check implements topology.Checker.
func (s *Streams) Check(ctx context.Context, task *topology.Task) ([]string, error) {
	lines, err := checkKeys(ctx, s.Options, s.URL, "streams", s.Streams, func(l *link, key string) (string, error) {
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
			return fmt.Sprintf("has %s entries; the new group %q would start at the %s", info.stream["length"], stream.group, s.Start), nil
		}
		return fmt.Sprintf("group %q would go on after entry %s, with %s unread and %s unacknowledged", stream.group,
			info.group["last-delivered-id"], cmp.Or(info.group["lag"], "an unknown number"), info.group["pending"]), nil
	})
	if err != nil {
		return nil, err
	}
	return append(lines, "exactly once; entries are acknowledged after delivery"), nil
}
