package clickhouse

import (
	"cmp"
	"context"
	"strings"

	"github.com/downspout-go/downspout/internal/clickhouse/server"
	"github.com/downspout-go/downspout/internal/clickhouse/sqltext"
	"github.com/downspout-go/downspout/topology"
)

// A holder is a store, as any replica can find it. A view's inner table is named after the view's UUID, which
// may differ between them.
type holder struct {
	*table
	key  string // is the same on every replica
	name string // the SQL for the store's name on the replica that runs it
}

// holders returns the stores of t, which view fills unless it is nil.
func (t *table) holders(view *table) (holders []holder) {
	switch {
	case t.Engine == "Null":
	case view != nil && strings.HasPrefix(t.Name, ".inner_id."):
		name := "concat('.inner_id.', (SELECT toString(any(uuid)) FROM system.tables WHERE " +
			view.inDatabase() + " AND name = " + sqltext.String(view.Name) + "))"
		holders = append(holders, holder{t, view.quoted(), name})
	default:
		holders = append(holders, holder{t, t.quoted(), sqltext.String(t.Name)})
	}
	for _, next := range t.views {
		holders = append(holders, next.target.holders(next)...)
	}
	return holders
}

// checkReplica refuses a host that is not a replica of the first one that was asked.
func (c *courier) checkReplica(ctx context.Context, t *table) error {
	if c.client.Hosts() == 1 {
		return nil
	}
	for _, store := range t.holders(nil) {
		path, err := selectText(ctx, c.client, "zookeeper_path", "system.replicas WHERE "+store.inDatabase()+" AND table = "+store.name)
		if err != nil {
			return err
		}
		if first := cmp.Or(c.paths[store.key], path); first != path {
			return server.Faultf("url", "lists hosts of different shards, which keep %s under %q and %q; "+
				"list the replicas of one shard, and several shards in shards", store.key, first, path)
		}
		c.paths[store.key] = path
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
