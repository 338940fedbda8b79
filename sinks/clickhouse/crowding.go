package clickhouse

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/downspout-go/downspout/internal/clickhouse/server"
	"github.com/downspout-go/downspout/topology"
)

const riskyResends = "resends_outside_window_total"

// crowding tells when other writers may have pushed a batch out of the deduplication window before it is
// sent again. The server does not show its window, but it numbers the blocks that it takes. Our own
// unconfirmed inserts fill less than half of the window, so it takes the other half to push one out.
type crowding struct {
	task   *topology.Task
	client *server.Client
	shard  string // its id, if the sink has shards

	mark    mark
	inserts int // since the mark

	token   string // of the batch in hand
	batches int    // how many have been in hand
	counted bool   // the batch in hand has been reported
	atStart string // the risk to the batches that an earlier run may have sent
}

// A mark is how many blocks each store had taken when our unconfirmed inserts were sent, or shortly before.
type mark struct {
	At     time.Time
	Blocks map[string]int
}

// before is called before each attempt. A fresh batch may move the mark, and a resent one is held against it.
func (c *crowding) before(ctx context.Context, t *table, batch topology.Batch, window int) error {
	again := batch.Token == c.token
	// Every saved batch comes as resent after a restart, but only the first window of them can have been.
	inherited := batch.Resent && !again && c.batches < window
	var risk string
	switch {
	case inherited && c.batches > 0:
		risk = c.atStart // Measuring again would count our own inserts.
	case inherited, again && batch.Resent && !c.counted:
		now, err := c.measure(ctx, t)
		if err != nil {
			return err
		}
		if risk = c.risk(t, now); inherited {
			c.atStart = risk
		}
	case again:
	case c.inserts+1 < window/max(c.task.Count, 1) && time.Since(c.mark.At) < rereadEvery:
		c.inserts++
	default:
		now, err := c.measure(ctx, t)
		if err != nil {
			return err
		}
		c.mark, c.inserts = now, 0
		c.save()
	}
	if !again {
		c.token, c.batches, c.counted = batch.Token, c.batches+1, false
	}
	if risk != "" {
		c.counted = true
		c.task.Meter(riskyResends).Add(1)
		c.task.Log.Warn("a batch is sent again, and may be stored twice if its first attempt landed", "reason", risk, "token", batch.Token, "rows", batch.Len())
	}
	return nil
}

func (c *crowding) measure(ctx context.Context, t *table) (mark, error) {
	now := mark{At: time.Now(), Blocks: map[string]int{}}
	for _, store := range t.stores() {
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
		if now.Blocks[store.quoted()], err = strconv.Atoi(text); err != nil {
			return now, err
		}
	}
	return now, nil
}

func (c *crowding) risk(t *table, now mark) string {
	if now.Blocks == nil {
		return "this user may not read system.parts, which shows how much others have written since"
	}
	if c.mark.At.IsZero() {
		c.load()
	}
	for _, store := range t.stores() {
		then, known := c.mark.Blocks[store.quoted()]
		taken, age := now.Blocks[store.quoted()]-then, now.At.Sub(c.mark.At).Round(time.Second)
		switch {
		case !known && now.Blocks[store.quoted()] <= store.window/2:
		case !known:
			return fmt.Sprintf("there is no record of how much %s has taken since", store)
		case taken > store.window/2:
			return fmt.Sprintf("%s has taken %d blocks since, and remembers %d", store, taken, store.window)
		case taken > 0 && store.replicated() && age.Seconds() >= float64(store.windowSeconds):
			return fmt.Sprintf("%s remembers blocks for %d seconds, and %s have passed", store, store.windowSeconds, age)
		}
	}
	return ""
}

func (c *crowding) path() string {
	return filepath.Join(c.task.Dir, "blocks-"+strconv.Itoa(c.task.Index)+"-"+c.shard+".json")
}

// save and load ignore faults: without a mark, a resend is reported rather than missed.
func (c *crowding) save() {
	text, _ := json.Marshal(c.mark)
	_ = os.MkdirAll(c.task.Dir, 0o700)
	if os.WriteFile(c.path()+".new", text, 0o600) == nil {
		_ = os.Rename(c.path()+".new", c.path())
	}
}

func (c *crowding) load() {
	text, _ := os.ReadFile(c.path())
	_ = json.Unmarshal(text, &c.mark)
}
