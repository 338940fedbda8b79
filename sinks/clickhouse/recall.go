package clickhouse

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/internal/clickhouse/server"
	"github.com/downspout-go/downspout/internal/place"
	"github.com/downspout-go/downspout/topology"
)

const memoFile = "table.json"

// A memo is what the sink needs in order to gather batches when it starts without its servers.
type memo struct {
	Servers string // a digest of the options that say where the table is
	Plan    string // for tenants, a digest of what their model table was planned from
	Table   *table
	Columns []column
	Fates   map[string]string
	Added   []string
	Window  int
	Shards  []string // their ids
}

func (s *Sink) serversDigest() string {
	facts := []string{s.Destination(), s.Delivery}
	for i, shard := range s.Shards {
		facts = append(facts, fmt.Sprint(i, shard.Hosts))
	}
	return place.Digest(facts)
}

func (s *Sink) planDigest(task *topology.Task) string {
	if s.admitting == nil {
		return ""
	}
	text, _ := json.Marshal([]any{s.design(), s.Columns, s.Omit, s.Rest, task.Input.Fields()}) // It has nothing that can fail.
	return place.Digest([]string{string(text)})
}

// saveMemo notes what the couriers found at their start. A fault only makes a later start wait for the servers.
func (s *Sink) saveMemo(couriers []*courier, window int) {
	c := couriers[0]
	m := memo{
		Servers: s.serversDigest(), Plan: s.planDigest(c.task),
		Table: c.first, Columns: c.first.columns, Fates: c.first.fates, Added: c.sink.added, Window: window,
	}
	for _, c := range couriers {
		m.Shards = append(m.Shards, c.shard)
	}
	_ = c.saveNote(filepath.Join(c.task.Dir, memoFile), m)
}

// Recall is called by the engine when a start would wait for this sink. It reports whether the sink will now open with
// the table that its last start noted in dir, and leave the waiting to its deliveries. The table may have changed
// since, so the sink does that only for the sake of other sinks, or of its own other shards.
func (s *Sink) Recall(dir string, holdsUpOthers bool) bool {
	if s.recalled != nil || !holdsUpOthers && len(s.Shards) < 2 {
		return false
	}
	var last memo
	if !loadNote(filepath.Join(dir, memoFile), &last) || last.Servers != s.serversDigest() {
		return false
	}
	last.Table.columns = last.Columns
	last.Table.fates = last.Fates
	last.Table.markKeys()
	if s.table != nil && !slices.Equal(s.table.columns, last.Table.columns) {
		return false // The server has answered, and the input has been fitted to other columns.
	}
	if s.checkNames(last.Table) != nil {
		return false // The options name a column that has come since.
	}
	s.recalled = &last
	return true
}

var errOtherPlan = errors.New("the tenants' tables would now have other columns")

// recall stands in for start, and asks nothing of the server. The courier then starts at its first delivery.
func (c *courier) recall(last *memo) ([]batching.Column, error) {
	if last.Plan != c.sink.planDigest(c.task) {
		return nil, errOtherPlan
	}
	c.late = true
	c.first = last.Table
	c.table.Store(last.Table)
	c.window = last.Window
	c.sink.added = last.Added
	return c.sink.match(last.Table, c.task.Input)
}

func (c *courier) startLate(ctx context.Context) error {
	if _, err := c.start(ctx, true); err != nil {
		c.client.Close() // A connection keeps the profile that it began with.
		return server.Explain(err)
	}
	if c.shard != "" {
		id, err := c.identify(ctx, slices.Index(c.sink.recalled.Shards, c.shard))
		if err != nil {
			return err
		}
		if id != c.shard {
			return errors.New("its hosts lead to another table than at the last start; restart Downspout while all shards are up")
		}
	}
	c.late = false
	// The engine was given the recalled window, so the table is checked again for that one.
	c.window = c.sink.recalled.Window
	c.read = time.Time{}
	return nil
}
