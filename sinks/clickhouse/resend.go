package clickhouse

import (
	"cmp"
	"context"

	"github.com/downspout-go/downspout/internal/clickhouse/server"
	"github.com/downspout-go/downspout/internal/clickhouse/sqltext"
	"github.com/downspout-go/downspout/topology"
)

const (
	riskyResends = "resends_outside_window_total"
	// maxMisses ends the search of the query log. Batches are sent in order, so after this many that it does
	// not have, the rest of a backlog was never sent.
	maxMisses = 16
)

// settle is called before each attempt. If the table might no longer recognise the batch, it finds out whether
// that has landed. Where it cannot, it reports that the batch may be stored twice.
func (c *courier) settle(ctx context.Context, t *table, batch topology.Batch) (landed bool, err error) {
	if c.window == 0 {
		return false, nil
	}
	risk, err := c.crowding.before(ctx, c.host, t, batch, c.window)
	if c.address.stranger && c.client.OverHTTP() {
		risk = cmp.Or(risk, "its address has led to another server too, which may have got it")
	}
	if !c.flight.inherited {
		c.misses = 0
	}
	if err != nil || risk == "" || !c.flight.inDoubt() || c.flight.reported {
		return false, err
	}
	if c.misses < maxMisses {
		if landed, err = c.inQueryLog(ctx, batch.Token); err != nil {
			return false, err
		}
	}
	if landed {
		c.misses = 0
		c.task.Log.Info("a batch is not sent again, since the server's query log shows that it landed", "token", batch.Token)
		return true, nil
	}
	c.misses++
	c.flight.reported = true
	c.task.Meter(riskyResends).Add(1)
	c.task.Log.Warn("a batch is sent again, and may be stored twice if its first attempt landed",
		"reason", risk, "token", batch.Token, "rows", batch.Len())
	return false, nil
}

// inQueryLog reports whether a replica has recorded that it finished an insert under the token. Each has a log
// of its own. One that is down, keeps no log or hides it cannot be asked.
func (c *courier) inQueryLog(ctx context.Context, token string) (bool, error) {
	finished := "system.query_log WHERE type = 'QueryFinish' AND query_kind = 'Insert' AND Settings[" +
		sqltext.String(tokenSetting) + "] = " + sqltext.String(token)
	if since := c.crowding.mark.At; !since.IsZero() {
		// The log's dates are the server's, and the mark may be a little later than the attempt.
		finished += " AND event_date >= " + sqltext.String(since.AddDate(0, 0, -2).Format("2006-01-02"))
	}
	asks := 1
	if c.address.balanced {
		asks = probes
	}
	var found bool
	var fault error
	for i := range c.client.Hosts() { // This ends at the host where it began.
		host := c.client.Host()
		for ask := 0; ask < asks && !found && c.client.Host() == host; ask++ {
			if c.address.balanced {
				c.client.Close()
			}
			text, err := selectText(ctx, c.client, "1", finished+" LIMIT 1")
			found = text != ""
			if i == 0 && err != nil && server.Code(err) == 0 {
				fault = err // The insert would fail too.
			}
		}
		c.client.Leave(host)
	}
	if found {
		return true, nil
	}
	return false, fault
}
