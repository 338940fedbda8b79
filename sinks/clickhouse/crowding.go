package clickhouse

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/downspout-go/downspout/internal/clickhouse/server"
	"github.com/downspout-go/downspout/topology"
)

// crowding tells when other writers may have pushed a batch out of the deduplication window before it is
// sent again. The server does not show its window, but it numbers the blocks that it takes. Our own
// unconfirmed inserts fill less than half of the window, so it takes the other half to push one out.
type crowding struct {
	client *server.Client
	notes  *notes

	mark    mark
	inserts int // since the mark

	token   string // of the batch in hand
	batches int    // how many have been in hand
	atStart string // the risk to the batches that an earlier run may have sent
}

// A mark is how many blocks each store had taken when our unconfirmed inserts were sent, or shortly before.
type mark struct {
	At     time.Time
	Blocks map[string]int
}

const blocksNote = "blocks"

// before is called before each attempt. A fresh batch may move the mark. A resent one is held against it, and
// the result says why a store may have forgotten it, if one may.
func (c *crowding) before(ctx context.Context, h *host, t *table, batch topology.Batch, window int) (risk string, err error) {
	again := batch.Token == c.token
	// Every saved batch comes as resent after a restart, but only the first window of them can have been.
	inherited := batch.Resent && !again && c.batches < window
	switch {
	case inherited && c.batches > 0:
		risk = c.atStart // Measuring again would count our own inserts.
	case inherited, again && batch.Resent:
		now, err := c.measure(ctx, t)
		if err != nil {
			return "", err
		}
		risk = c.risk(h, t, now)
		if inherited {
			c.atStart = risk
		}
	case again:
	case c.inserts+1 < window/max(c.notes.task.Count, 1) && time.Since(c.mark.At) < rereadEvery:
		c.inserts++
	default:
		now, err := c.measure(ctx, t)
		if err != nil {
			return "", err
		}
		c.mark, c.inserts = now, 0
		c.notes.save(c.notes.own(blocksNote), c.mark)
	}
	if !again {
		c.token = batch.Token
		c.batches++
	}
	return risk, nil
}

func (c *crowding) measure(ctx context.Context, t *table) (mark, error) {
	now := mark{At: time.Now(), Blocks: map[string]int{}}
	for _, store := range t.holders(nil) {
		total := "max(last)"
		if store.replicated() {
			total = "sum(last + 1)" // It numbers each partition's blocks apart, from 0.
		}
		text, err := selectText(ctx, c.client, total,
			"(SELECT max(max_block_number) AS last FROM system.parts WHERE "+store.where()+" GROUP BY partition_id)")
		if server.Denied(err) {
			return mark{At: now.At}, nil
		}
		if err != nil {
			return now, err
		}
		if now.Blocks[store.key], err = strconv.Atoi(text); err != nil {
			return now, err
		}
	}
	return now, nil
}

func (c *crowding) risk(h *host, t *table, now mark) string {
	if now.Blocks == nil {
		return "this user may not read system.parts, which shows how much others have written since"
	}
	if c.mark.At.IsZero() {
		loadNote(c.notes.own(blocksNote), &c.mark)
	}
	age := now.At.Sub(c.mark.At).Round(time.Second)
	for _, store := range t.holders(nil) {
		then, known := c.mark.Blocks[store.key]
		taken, remembered := now.Blocks[store.key]-then, h.remembered(store.table)
		switch {
		case !known && taken <= remembered/2:
		case !known:
			return fmt.Sprintf("there is no record of how much %s has taken since", store)
		case taken > remembered/2:
			return fmt.Sprintf("%s has taken %d blocks since, and remembers %d", store, taken, remembered)
		}
		// Blocks expire as later ones come, and this replica may not have fetched those yet.
		if known && store.replicated() && age.Seconds() >= float64(store.windowSeconds) {
			return fmt.Sprintf("%s remembers blocks for %d seconds, and %s have passed", store, store.windowSeconds, age)
		}
	}
	return ""
}
