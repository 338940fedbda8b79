package service

import (
	"maps"
	"slices"

	"github.com/downspout-go/downspout/internal/cluster"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/spouts/redis"
)

// redisGroup returns the server of the first Redis spout by name, if there is one, and that spout's path.
func (p *pipeline) redisGroup() (group cluster.Redis, path string) {
	for _, name := range slices.Sorted(maps.Keys(p.definitions)) {
		_ = option.Complete(p.definitions[name]) // It fills in the defaults. The engine reports any mistake.
		switch spout := p.definitions[name].(type) {
		case *redis.PubSub:
			group = cluster.Redis{URL: spout.URL, Options: spout.Options}
		case *redis.Streams:
			group = cluster.Redis{URL: spout.URL, Options: spout.Options}
		case *redis.List:
			group = cluster.Redis{URL: spout.URL, Options: spout.Options}
		default:
			continue
		}
		return group, p.paths[name]
	}
	return group, ""
}
