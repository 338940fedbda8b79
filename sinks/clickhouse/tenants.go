package clickhouse

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/internal/clickhouse/sqltext"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// tenantWindow is how many batches may be unconfirmed. It is set before the tables are known, and suits a
// partitioned one that remembers 1,000 blocks.
const tenantWindow = 24

// tenantTrust is how often each tenant's table is read again. That costs the server more than an insert does.
const tenantTrust = time.Minute

var errOneTable = errors.New("a saved batch is meant for a single table, which may have its rows; " +
	"put that table back in the table option until the batch is delivered")

// tenants delivers each batch to the tables that its rows name, one after another. Each table has a courier,
// and they share one client.
type tenants struct {
	*naming
	// model is the courier of a table that is only planned. It stands for the tables that will be made.
	model    *courier
	couriers map[string]*courier // by table
}

// connectTenants returns the target of a sink that has a table for each tenant, and its model courier.
func (s *Sink) connectTenants(ctx context.Context, task *topology.Task, n *naming) (batching.Target, []*courier, error) {
	model, columns, err := s.into(n.model()).connect(ctx, task, nil, false)
	if err != nil {
		return batching.Target{}, nil, err
	}
	// A table that was made by other means may store what ours derive.
	for _, d := range derivations {
		if fills(columns, d.verbatim()) {
			columns = append(columns, batching.Column{Name: d.name, From: d.name, Type: tuple.String})
		}
	}
	model.window = min(model.window, tenantWindow)
	writer := &tenants{naming: n, model: model, couriers: map[string]*courier{}}
	return batching.Target{Columns: append(columns, n.column(task.Input)), Writer: writer, Window: model.window}, []*courier{model}, nil
}

// into returns a copy of the sink that inserts into t.
func (s *Sink) into(t *table) *Sink {
	single := *s
	single.Table = t.quoted()
	return &single
}

// Deliver implements topology.Courier.
func (ts *tenants) Deliver(ctx context.Context, batch topology.Batch) error {
	if batch.Len() == 0 {
		return nil
	}
	fields := batch.Frames[0].Schema().Fields()
	if fields[len(fields)-1].Name != tableField {
		return errOneTable
	}
	shares := dealByTable(batch.Frames)
	for i := range shares {
		if slices.Contains(batch.Stalled, shares[i].destination) {
			shares[i].err = errBehind
		}
	}
	if err := ts.admit(ctx, shares, batch); err != nil {
		return err
	}
	for i := range shares {
		s := &shares[i]
		if s.err != nil {
			continue
		}
		c := ts.couriers[s.destination]
		s.err = ts.deliverShare(ctx, batch, *s)
		if !s.hasFailed() {
			continue
		}
		// Other tenants' views may fill the same target, and make it forget an insert whose fate is not known.
		if c.flight.reached && len(c.table.Load().views) > 0 || ts.isDown(ctx) {
			return s.err
		}
	}
	return outcome(shares, batch.Len())
}

// isDown reports whether one table's fault is the whole server's.
func (ts *tenants) isDown(ctx context.Context) bool {
	_, err := ts.existing(ctx)
	return err != nil
}

// dealByTable returns the rows of each table, in the order in which the tables first come.
func dealByTable(frames []*tuple.Frame) []share {
	var shares []share
	places, first := map[string]int{}, 0
	for _, frame := range frames {
		names := frame.Column(len(frame.Schema().Fields()) - 1)
		for row := range frame.Len() {
			i, known := places[string(names.Bytes(row))]
			if !known {
				i = len(shares)
				shares = append(shares, share{destination: string(names.Bytes(row))})
				places[shares[i].destination] = i
			}
			shares[i].rows = append(shares[i].rows, first+row)
		}
		first += frame.Len()
	}
	return shares
}

func (ts *tenants) deliverShare(ctx context.Context, batch topology.Batch, s share) error {
	c := ts.couriers[s.destination]
	// A batch has the columns of a new table, and an older one need not have them all.
	var fields []tuple.Field
	var sources []int
	all := batch.Frames[0].Schema().Fields()
	for i, field := range all[:len(all)-1] {
		if _, found := c.first.column(field.Name); found || c.first.fates[field.Name] != "" {
			fields = append(fields, field)
			sources = append(sources, i)
		}
	}
	own := tuple.MustSchema(fields...).NewFrame()
	rows, first := s.rows, 0
	var picked []int32
	for _, frame := range batch.Frames {
		picked = picked[:0]
		for ; len(rows) > 0 && rows[0] < first+frame.Len(); rows = rows[1:] {
			picked = append(picked, int32(rows[0]-first))
		}
		for i, source := range sources {
			own.Column(i).AppendRows(frame.Column(source), picked)
		}
		first += frame.Len()
	}
	own.EndRows(slices.Repeat([]int32{tuple.NoParent}, len(s.rows)))

	// Views of several tables may fill one target, which must not take their blocks for the same.
	err := c.Deliver(ctx, topology.Batch{Token: batch.Token + "-" + tenantID(s.destination), Frames: []*tuple.Frame{own}, Resent: batch.Resent})
	clear(c.packer.encoders) // Kept, each table's buffers would grow to the size of its largest share.
	if _, dropped := errors.AsType[*missingTable](err); dropped {
		delete(ts.couriers, s.destination) // The next attempt makes it again.
	}
	return err
}

func tenantID(table string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(table))) }

// admit finds or makes the tables that have no courier yet. A share whose table cannot take it gets an error.
func (ts *tenants) admit(ctx context.Context, shares []share, batch topology.Batch) error {
	isNew := func(s share) bool { return s.err == nil && ts.couriers[s.destination] == nil }
	if !slices.ContainsFunc(shares, isNew) {
		return nil
	}
	sink := ts.model.sink
	sink.admitting.Lock()
	defer sink.admitting.Unlock()
	existing, err := ts.existing(ctx)
	if err != nil {
		return err
	}
	letters := maxRejected(batch)
	// The rows past this round's number of letters stay in the batch, and are refused in the next.
	refuse := func(s *share, reason error) {
		refusal := &topology.Refusal{Rejected: map[int]error{}}
		for row := range min(len(s.rows), letters) {
			refusal.Rejected[row] = reason
		}
		letters -= len(refusal.Rejected)
		s.err = refusal
	}
	full := fmt.Errorf("the row needs a new table, and there are max_tables (%d) already; raise it, and replay the dead letters", sink.MaxTables)
	for i := range shares {
		s := &shares[i]
		if !isNew(*s) {
			continue
		}
		existed := existing[s.destination]
		if !existed && len(existing) >= sink.MaxTables {
			refuse(s, full)
			continue
		}
		existing[s.destination] = true
		s.err = ts.start(ctx, s.destination)
		// Rows choose their table, and no wait helps one that names a table of another shape.
		misfit, _ := errors.AsType[*option.Error](s.err)
		switch isMisfit := misfit != nil && existed && slices.Contains(fitOptions, misfit.Key); {
		case isMisfit && batch.Resent:
			refuse(s, fmt.Errorf("%w; the table may have the row already, and would get it again from a replay", s.err))
		case isMisfit:
			refuse(s, s.err)
		case s.err != nil && ts.isDown(ctx):
			return s.err
		}
	}
	return nil
}

// fitOptions are those that an error names when the input does not fit a table's columns.
var fitOptions = []string{"columns", "rest"}

// existing returns the tables that count towards the limit: all whose names a tenant could have.
func (ts *tenants) existing(ctx context.Context) (map[string]bool, error) {
	var tables []table
	err := ts.model.client.Select(ctx, &tables, "SELECT name FROM system.tables WHERE "+ts.naming.model().inDatabase()+
		" AND startsWith(name, "+sqltext.String(ts.prefix)+") AND endsWith(name, "+sqltext.String(ts.suffix)+")")
	names := map[string]bool{}
	for _, t := range tables {
		names[t.Name] = true
	}
	return names, err
}

// start gives a table its courier, and makes the table if it is missing.
func (ts *tenants) start(ctx context.Context, name string) error {
	model := ts.model
	c := newCourier(model.sink.into(ts.table(name)), model.task, model.client)
	c.notes.shard = tenantID(name)
	if _, err := c.start(ctx, !model.task.DryRun); err != nil {
		return err
	}
	if c.window < model.window {
		c.read = time.Time{} // It looks at the table again before it inserts, and says how to enlarge its window.
	}
	c.window = model.window
	c.trust = tenantTrust
	ts.couriers[name] = c
	return nil
}

// Close implements io.Closer.
func (ts *tenants) Close() error { return ts.model.Close() }
