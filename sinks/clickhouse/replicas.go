package clickhouse

import (
	"cmp"
	"context"

	"github.com/downspout-go/downspout/internal/clickhouse/server"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

// checkReplica refuses a host that is not a replica of the first one that was asked.
func (c *courier) checkReplica(ctx context.Context, t *table) error {
	if c.client.Hosts() == 1 {
		return nil
	}
	for _, store := range t.stores() {
		path, err := selectText(ctx, c.client, "zookeeper_path", "system.replicas WHERE "+store.where())
		if err != nil {
			return err
		}
		if first := cmp.Or(c.paths[store.quoted()], path); first != path {
			return option.Errorf("url", "lists hosts of different shards, which keep %s under %s and %s; list the replicas of one shard, and several shards in shards", store, first, path)
		}
		c.paths[store.quoted()] = path
	}
	return nil
}

// checkHosts asks each host that is up which shard it holds. The others are asked when their turn comes.
func (c *courier) checkHosts(ctx context.Context, t *table) error {
	for range c.client.Hosts() {
		host := c.client.Host()
		if err := server.Explain(c.checkReplica(ctx, t)); err != nil && !topology.IsTemporary(err) {
			return err
		}
		c.client.Leave(host)
	}
	return nil
}
