package clickhouse

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/internal/clickhouse/server"
	"github.com/downspout-go/downspout/internal/place"
	"github.com/downspout-go/downspout/topology"
)

const memoFile = "table.json"

// A memo is what the sink needs in order to gather batches when it starts without its table.
type memo struct {
	Options string // a digest of those that the rest depends on
	Table   *table
	Columns []column
	Fates   map[string]string
	Added   []string
	Window  int
}

func (s *Sink) memoOptions() string {
	return place.Digest([]string{fmt.Sprintf("%s %q %q %q %s %d", s.Destination(), s.Columns, s.Omit, s.Rest, s.Delivery, len(s.Shards))})
}

func (c *courier) saveMemo(t *table) error {
	if len(c.sink.Shards) > 0 || c.sink.admitting != nil {
		return nil // Only the servers can say which shard is which, or which tenants have tables.
	}
	return c.saveNote(filepath.Join(c.task.Dir, memoFile), memo{c.sink.memoOptions(), t, t.columns, t.fates, c.sink.added, c.window})
}

// Recall is called by the engine when a start would wait for this sink, and so hold up the others. It reports whether
// the sink will now open with the table that its last start noted in dir, and leave the waiting to its deliveries.
func (s *Sink) Recall(dir string) bool {
	var last memo
	text, _ := os.ReadFile(filepath.Join(dir, memoFile)) // Without one, the start waits.
	if s.recalled != nil || json.Unmarshal(text, &last) != nil || last.Options != s.memoOptions() {
		return false
	}
	last.Table.columns = last.Columns
	last.Table.fates = last.Fates
	last.Table.markKeys()
	if s.table != nil && !slices.Equal(s.table.columns, last.Table.columns) {
		return false // The server has answered, and the input has been fitted to other columns.
	}
	s.recalled = &last
	return true
}

// recalledTarget returns a target that does not connect until it has a batch to deliver.
func (s *Sink) recalledTarget(task *topology.Task) (batching.Target, error) {
	client, err := s.client()
	if err != nil {
		return batching.Target{}, err
	}
	// The checks have a courier of their own, since they run while the other one starts.
	late := &lateCourier{courier: newCourier(new(*s), task, client), checks: newCourier(new(*s), task, nil)}
	late.checks.sink.added = s.recalled.Added
	late.checks.table.Store(s.recalled.Table)
	columns, err := late.checks.sink.match(s.recalled.Table, task.Input)
	for i, column := range columns {
		columns[i].Check = late.checks.checker(column)
	}
	if err != nil {
		client.Close()
	}
	return batching.Target{Columns: columns, Writer: late, Window: s.recalled.Window}, err
}

// A lateCourier starts at its first delivery.
type lateCourier struct {
	*courier
	checks  *courier
	started bool
}

func (l *lateCourier) Deliver(ctx context.Context, batch topology.Batch) error {
	if !l.started {
		if _, err := l.start(ctx, true); err != nil {
			l.client.Close() // A connection keeps the profile that it began with.
			return server.Explain(err)
		}
		l.started = true
		// The engine was given the recalled window, so the table is checked again for that one.
		l.window = l.sink.recalled.Window
		l.read = time.Time{}
	}
	defer func() { l.checks.table.Store(l.table.Load()) }()
	return l.courier.Deliver(ctx, batch)
}
