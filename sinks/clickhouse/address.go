package clickhouse

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/internal/clickhouse/server"
)

// probes is how many new connections ask an address which server it leads to. A balancer that chooses at random
// between two goes unnoticed once in 128 times, and one that takes turns never does.
const probes = 8

// An identity is who remembers a table's tokens: one server, or all the replicas under a path in Keeper.
type identity struct{ Server, Path string }

func parseIdentity(text string) identity {
	server, path, _ := strings.Cut(text, "\n")
	return identity{server, path}
}

func (a identity) sharesTokens(b identity) bool {
	return a.Server == b.Server || a.Path != "" && a.Path == b.Path
}

// An address is what a courier has found out about where its hosts lead. That may be to a balancer or a proxy.
type address struct {
	question string   // the SQL that gives an identity
	leadsTo  identity // as the last probes found it
	balanced bool     // they reached several replicas
	stale    bool     // it must be probed again before the next insert

	home     homeNote
	stranger bool // one has answered since the batch in hand was first sent
}

// A homeNote says who got the inserts that may be unconfirmed.
type homeNote struct {
	Hosts []string
	identity
}

// identityQuery returns the SQL for who holds t's tokens. Without keeper it needs no grant, and takes each
// replica for a stranger.
func identityQuery(t *table, keeper bool) string {
	holders := t.holders(nil)
	if len(holders) == 0 {
		return "SELECT 'nobody' AS text"
	}
	first, path := holders[0], "''"
	switch {
	case slices.ContainsFunc(holders, func(h holder) bool { return !h.replicated() }):
	case strings.HasPrefix(first.Engine, "Shared"):
		path = "'Cloud'" // A service there has no shards.
	case keeper:
		path = "ifNull((SELECT any(zookeeper_path) FROM system.replicas WHERE " + first.inDatabase() + " AND table = " + first.name + "), '')"
	}
	// An embedded server has no UUID, and is known by its folder.
	return "SELECT concat(if(empty(serverUUID()), splitByString('store/', any(data_paths[1]))[1], toString(serverUUID())), '\\n', " +
		path + ") AS text FROM system.tables WHERE " + first.inDatabase() + " AND name = " + first.name
}

// probe asks the host in use who it is, over several connections, and refuses one that leads to strangers.
func (c *courier) probe(ctx context.Context, t *table) error {
	a, advice := &c.address, ""
	a.question = identityQuery(t, true)
	var found []identity
	for len(found) < probes {
		c.client.Close()
		text, err := selectText(ctx, c.client, "text", "("+a.question+")")
		if server.Denied(err) && advice == "" {
			a.question = identityQuery(t, false)
			advice = ", or if they are replicas of one shard, run GRANT SELECT ON system.replicas TO the user"
			continue
		}
		if err != nil {
			return err
		}
		found = append(found, parseIdentity(text))
	}
	if slices.ContainsFunc(found, func(other identity) bool { return !found[0].sharesTokens(other) }) {
		a.stranger = true
		return server.Faultf("url", "%s leads to several servers, and one would not know what another has stored in %s; "+
			"name one server, or list each in shards%s, %s", c.client.Host(), t, advice, orAtLeastOnce)
	}
	a.leadsTo, a.stale = found[0], false
	a.balanced = slices.ContainsFunc(found, func(other identity) bool { return other != found[0] })
	return nil
}

// vet returns the check that an insert goes to a server which the probes have found, or to one of its replicas.
func (c *courier) vet() *server.Vet {
	if c.window == 0 {
		return nil
	}
	return &server.Vet{SQL: c.address.question, Accept: func(text string) error {
		if c.address.leadsTo.sharesTokens(parseIdentity(text)) {
			return nil
		}
		c.address.stale = true
		return fmt.Errorf("the address now leads to a server that does not share the tokens of %s", c.table.Load())
	}}
}

func (c *courier) homePath() string { return c.notes.path("server", "all") }

// checkAddress keeps a batch that one server may have from being sent to another. Any other batch may go on
// to a server that has taken the address over.
func (c *courier) checkAddress(ctx context.Context, t *table) error {
	a := &c.address
	if c.window == 0 {
		if a.home.Hosts == nil {
			a.home.Hosts = c.client.Addresses()
			_ = os.Remove(c.homePath()) // It will not be true after this run.
		}
		return nil
	}
	if !c.flight.inDoubt() {
		a.stranger = false
	}
	if a.stale {
		if err := c.probe(ctx, t); err != nil {
			return err
		}
	}
	if a.home.Hosts == nil {
		loadNote(c.homePath(), &a.home)
	}
	switch {
	case !slices.Equal(a.home.Hosts, c.client.Addresses()): // This is the first run, or the operator has named other hosts.
	case a.home.sharesTokens(a.leadsTo):
		return nil
	case c.flight.inDoubt():
		a.stale, a.stranger = true, true
		return fmt.Errorf("%s now leads to another server, and the one before may have stored a batch already; bring that one back or, "+
			"if its data is gone, run with delivery: %s until the saved batches are delivered", c.client.Host(), AtLeastOnce)
	default:
		c.task.Log.Warn("the address leads to another server than before, which gets the rows from now on", "host", c.client.Host())
	}
	a.home = homeNote{c.client.Addresses(), a.leadsTo}
	c.notes.save(c.homePath(), a.home)
	return nil
}
