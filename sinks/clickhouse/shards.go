package clickhouse

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/internal/clickhouse/server"
	"github.com/downspout-go/downspout/internal/clickhouse/sqltext"
	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

// A Shard is one part of a cluster.
type Shard struct {
	Hosts    []string `option:"hosts,required" doc:"Its replicas, as host or host:port."`
	Weight   int      `option:"weight" default:"1" doc:"Its share of the keys, as in the cluster's definition."`
	Replaces []string `option:"replaces" doc:"Shards that are gone for good, by the ids that the log gives. This one takes the rows that were saved for them."`
}

// home checks the shards, and returns the one that the url leads to. That one describes the table, and gets
// the batches that were saved before there were shards.
func (s *Sink) home() (int, error) {
	if (s.ShardBy == "") != (len(s.Shards) == 0) {
		return 0, option.Errorf("shard_by", "goes with shards; set both or neither")
	}
	own, err := s.clientOf(nil)
	if err != nil || len(s.Shards) == 0 {
		return 0, err
	}
	home := -1
	for i, shard := range s.Shards {
		if len(shard.Hosts) == 0 || slices.ContainsFunc(shard.Hosts, func(host string) bool { return host == "" || strings.ContainsAny(host, "/@, ") }) {
			return 0, option.Errorf("shards."+strconv.Itoa(i)+".hosts", "must be a list such as [host1:9000, host2:9000]; the login and the database go in url")
		}
		client, err := s.clientOf(shard.Hosts)
		if err != nil {
			return 0, err
		}
		if !slices.ContainsFunc(own.Addresses(), func(host string) bool { return !slices.Contains(client.Addresses(), host) }) {
			home = i
		}
	}
	if home < 0 {
		return 0, option.Errorf("url", "must name hosts of one of the shards, spelt as they are there")
	}
	return home, nil
}

// connectShards returns a router for shards that are known to take the input, and the columns of its batches.
func (s *Sink) connectShards(ctx context.Context, task *topology.Task, home int, mayChange bool) (_ *router, columns []batching.Column, err error) {
	r := &router{byID: map[string]*lane{}}
	defer func() {
		if err != nil {
			_ = r.Close()
		}
	}()
	var place placement
	for i, shard := range s.Shards {
		key := "shards." + strconv.Itoa(i)
		c, own, err := s.connect(ctx, task, shard.Hosts, mayChange)
		if err != nil {
			return nil, nil, fmt.Errorf("at %s: %w", key, err)
		}
		r.lanes = append(r.lanes, &lane{courier: c})
		if c.late {
			c.shard = s.recalled.Shards[i]
		} else if c.shard, err = c.identify(ctx, i); err != nil {
			return nil, nil, err
		}
		if twin := slices.Index(place.shards, c.shard); twin >= 0 {
			return nil, nil, option.Errorf(key+".hosts", "lead to the same table as those of shards.%d; list the replicas of a shard together", twin)
		}
		if columns == nil {
			columns = own
		} else if !sameColumns(columns, own) {
			return nil, nil, server.Faultf(key, "has other columns in %s than shards.0 has; alter the table on every shard", s.Table)
		}
		place.add(c.shard, shard.Weight)
		r.byID[c.shard] = r.lanes[i]
	}
	r.home = r.lanes[home]
	window := slices.MinFunc(r.lanes, func(a, b *lane) int { return a.window - b.window }).window
	for i, l := range r.lanes {
		l.window, l.notes.shard = window, l.shard
		for _, id := range s.Shards[i].Replaces {
			if r.byID[id] == nil {
				r.byID[id] = l
			}
		}
	}

	key, err := s.shardKey(r.home.table.Load(), columns, &place)
	return r, append(columns, key), err
}

// shardKey returns the field that a batch is dealt by, and completes the placement with its type.
func (s *Sink) shardKey(t *table, columns []batching.Column, place *placement) (batching.Column, error) {
	var names []string
	for _, key := range columns {
		if names = append(names, key.Name); key.Name != s.ShardBy {
			continue
		}
		c, _ := t.column(key.Name)
		match := keyType.FindStringSubmatch(c.Type)
		if match == nil {
			return key, option.Errorf("shard_by", "column %q is %s; name an integer, String, IPv4 or IPv6 column that is not Nullable", c.Name, c.Type)
		}
		place.keyType = match[1]
		key.Name = place.fieldName()
		return key, nil
	}
	return batching.Column{}, option.Errorf("shard_by", "%q is not a column that the sink fills; %s", s.ShardBy, suggest.Hint(s.ShardBy, names))
}

func sameColumns(a, b []batching.Column) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(x batching.Column) bool {
		return !slices.ContainsFunc(b, func(y batching.Column) bool { return x.Name == y.Name && x.Type == y.Type })
	})
}

// identify names the shard by what remembers its tokens, so that the name outlasts new addresses and replicas.
func (c *courier) identify(ctx context.Context, number int) (string, error) {
	t := c.table.Load()
	if c.sink.Delivery == AtLeastOnce || t.planned {
		return "number-" + strconv.Itoa(number), nil
	}
	store := append(t.stores(), t)[0]
	// ON CLUSTER gives a table's folder the same name everywhere, and an embedded server has no UUID.
	expression, from := "(serverUUID(), splitByChar('/', data_paths[1])[-2])", "system.tables WHERE "+store.inDatabase()+" AND name = "+sqltext.String(store.Name)
	if store.replicated() {
		expression, from = "zookeeper_path", "system.replicas WHERE "+store.where()
	}
	var name string
	err := c.client.AnyHost(func() (err error) {
		name, err = selectText(ctx, c.client, expression, from)
		return err
	})
	if err == nil && name == "" {
		err = server.Faultf("shards", "%s is hidden from this user; run GRANT SELECT ON system.replicas TO the user", store)
	}
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(name))), server.Explain(err)
}

var errUnsharded = errors.New("a saved batch is meant for shards, some of which may have their rows; put shards and shard_by back until it is delivered")
