package clickhouse

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync/atomic"
	"time"

	driver "github.com/ClickHouse/clickhouse-go/v2"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/internal/clickhouse/native"
	"github.com/downspout-go/downspout/internal/clickhouse/server"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

const (
	// rereadEvery bounds how long a change that fails no insert, such as a new view, goes unnoticed.
	rereadEvery = 10 * time.Second
	// maxPatience is the longest that a server may work on one insert in silence.
	maxPatience = time.Hour
)

// A courier inserts one task's batches.
type courier struct {
	sink     *Sink
	task     *topology.Task
	client   *server.Client
	settings driver.Settings
	packer   packer
	shard    string // its id, if the sink has shards
	notes    *notes
	late     bool // it was recalled, and has yet to start

	first  *table                // as it was at start
	table  atomic.Pointer[table] // The task's checks read it too.
	host   *host
	read   time.Time         // when those two were; zero after a fault
	trust  time.Duration     // if longer than rereadEvery, for how long they are not read again
	window int               // how many inserts may be unconfirmed; zero is any number
	paths  map[string]string // each store's path in Keeper

	flight   flight
	address  address
	crowding crowding
	largest  largest
	ceiling  int // the most bytes that a batch may have, since a limit refused more; zero is any number
	misses   int // how many batches in a row the query log did not have

	patience time.Duration   // for the current batch
	stranded string          // the token of a batch that the table took and a view refused
	dropped  map[string]bool // columns that went with no other in their place
	warned   map[string]bool
}

func newCourier(sink *Sink, task *topology.Task, client *server.Client) *courier {
	own := &notes{task: task}
	c := &courier{
		sink: sink, task: task, client: client, notes: own, settings: driver.Settings{},
		packer:   packer{sink: sink, encoders: map[column]*native.Encoder{}},
		crowding: crowding{client: client, notes: own},
		largest:  largest{notes: own},
		paths:    map[string]string{}, warned: map[string]bool{}, dropped: map[string]bool{},
	}
	for _, setting := range sink.Settings {
		c.settings[setting.Name] = setting.Value
	}
	return c
}

// start finds or creates the table, and makes sure that the input can be inserted into it. A check and
// a dry run may change nothing.
func (c *courier) start(ctx context.Context, mayChange bool) ([]batching.Column, error) {
	t, err := c.sink.find(ctx, c.client)
	if err == nil && t == nil {
		t, err = c.create(ctx, mayChange)
	}
	if err != nil {
		return nil, err
	}
	c.table.Store(t)
	c.first, c.read = t, time.Now()
	columns, err := c.fit(ctx, t)
	if err != nil {
		return nil, err
	}
	if err := c.checkGuarantee(ctx, t); err != nil {
		return nil, err
	}
	if t.planned {
		return columns, nil
	}
	if err := c.rehearse(ctx, t, columns, !mayChange); err != nil || !mayChange {
		return columns, err
	}
	if err := c.saveLastRun(t, columns); err != nil { // A full or read-only disk must not keep saved batches from leaving.
		c.task.Log.Warn("the table's columns cannot be noted, so a rename before the next start may go unnoticed", "error", err)
	}
	return columns, nil
}

// checkGuarantee refuses a profile, a table or an address that would break the sink's delivery, and sets the window.
func (c *courier) checkGuarantee(ctx context.Context, t *table) (err error) {
	if c.host, err = readHost(ctx, c.client, c.sink.Settings); err != nil {
		return err
	}
	exactlyOnce := c.sink.Delivery != AtLeastOnce
	if err := c.host.checkProfile(t, exactlyOnce); err != nil || !exactlyOnce {
		return err
	}
	if c.window, err = t.safeWindow(c.host, 1, c.client.Hosts()); err != nil || t.planned {
		return err
	}
	if err := c.checkHosts(ctx, t); err != nil {
		return err
	}
	return c.probe(ctx, t)
}

// Deliver implements topology.Courier.
func (c *courier) Deliver(ctx context.Context, batch topology.Batch) error {
	if batch.Len() == 0 {
		return nil
	}
	if _, placed := placementOf(batch.Frames); placed {
		return errUnsharded
	}
	if c.late {
		if err := c.startLate(ctx); err != nil {
			return err
		}
	}
	defer c.packer.release()
	c.takeUp(batch)
	err := c.deliver(ctx, batch)
	for errors.Is(err, errChanged) {
		err = c.send(ctx, batch)
	}
	if server.OverMemory(err) || server.OverBodyLimit(err) {
		err = c.shrink(batch, err)
	}
	switch _, refused := errors.AsType[*topology.Refusal](err); {
	case err == nil, refused:
		c.patience = 0
	case errors.Is(err, server.ErrSilent):
		// The server may just be slow. Without more time, it would be given up on at every attempt.
		c.patience = min(2*max(c.patience, c.client.Patience), maxPatience)
		fallthrough
	default:
		c.read = time.Time{}
	}
	return err
}

func (c *courier) deliver(ctx context.Context, batch topology.Batch) error {
	if time.Since(c.read) > max(rereadEvery, c.trust) {
		if _, err := c.reread(ctx); err != nil {
			return err
		}
	}
	t := c.table.Load()
	if err := c.checkAddress(ctx, t); err != nil {
		return err
	}
	if landed, err := c.settle(ctx, t, batch); landed || err != nil {
		return err
	}
	if err := c.fitCeiling(batch); err != nil {
		return err
	}
	return c.send(ctx, batch)
}

var errChanged = errors.New("the table has changed")

// reread describes the table again, and reports whether its columns have changed.
func (c *courier) reread(ctx context.Context) (changed bool, err error) {
	host := c.client.Host()
	h, err := readHost(ctx, c.client, c.sink.Settings)
	if err != nil {
		c.client.Leave(host)
		return false, err
	}
	t, err := c.sink.describe(ctx, c.client)
	if err == nil {
		err = c.recheck(ctx, h, t)
	}
	if err != nil {
		c.client.Leave(host)
		c.client.Close() // A connection keeps the profile that it began with.
		return false, err
	}
	c.host, c.read = h, time.Now()
	if changed = !slices.Equal(c.table.Swap(t).columns, t.columns); changed {
		c.task.Log.Info("the table's columns have changed; new ones are filled from their fields after a restart", "table", t.String())
		clear(c.packer.encoders)
	}
	return changed, nil
}

// confirm returns errChanged if the columns are no longer those that were last read.
func (c *courier) confirm(ctx context.Context) error {
	changed, err := c.reread(ctx)
	if changed {
		return errChanged
	}
	return err
}

func (c *courier) send(ctx context.Context, batch topology.Batch) (err error) {
	t := c.table.Load()
	if batch.Frames, err = c.followRenames(t, batch.Frames); err != nil {
		return err
	}
	if err := c.screen(ctx, t, batch); err != nil {
		return err
	}
	load, err := c.packer.pack(t, batch.Frames, nil)
	if err != nil {
		return err
	}
	// Rejecting a row needs today's types. So does INSERT SELECT, which converts to them unchecked.
	if len(load.rejected) > 0 || load.needsDefaults() {
		if err := c.confirm(ctx); err != nil {
			return err
		}
	}
	if len(load.rejected) > 0 {
		return refuse(t, batch, load.rejected)
	}
	if err := c.checkDropped(load); err != nil {
		return err
	}

	err = c.attempt(ctx, batch, load, maxPartitions)
	if server.TooManyPartitions(err) && server.FromView(err) {
		// The table may have the rows, so they cannot be split.
		c.warnOnce("an insert fills more partitions of a view's target than its share of the deduplication window; " +
			"partition the target no finer than the table, or a crash may repeat rows there")
		err = c.attempt(ctx, batch, load, math.MaxInt32)
	}
	if server.Code(err) == 0 {
		return err
	}
	return c.diagnose(ctx, batch, err)
}

// diagnose turns the server's exception into a refusal if the batch is at fault. Other faults are waited out.
func (c *courier) diagnose(ctx context.Context, batch topology.Batch, cause error) error {
	if server.Passing(cause) {
		return cause
	}
	if err := c.confirm(ctx); err != nil {
		return err
	}
	switch t := c.table.Load(); {
	case server.TooManyPartitions(cause) && !server.FromView(cause):
		return c.splitByPartition(ctx, t, batch)
	case server.MayBeData(cause) && server.FromView(cause):
		return c.strand(batch, cause)
	case server.MayBeData(cause):
		if err := c.isolate(ctx, t, batch); err != nil {
			return err
		}
	}
	return cause
}

// checkDropped lets rows land without the columns that are gone, unless that would leave them empty or undated.
func (c *courier) checkDropped(load *payload) error {
	if len(load.columns) == 0 {
		return fmt.Errorf("%s has none of the columns of a saved batch; add them, or restore the table option", load.table)
	}
	for _, field := range load.dropped {
		for _, other := range load.table.columns {
			encoder, err := c.sink.encoder(other)
			undated := err == nil && encoder.Field == tuple.Time && !encoder.Nullable && !other.hasDefault() && !slices.Contains(c.sink.Omit, other.Name)
			if field.Type == tuple.Time && undated && !slices.ContainsFunc(load.columns, func(f filled) bool { return f.column == other }) {
				return fmt.Errorf("a saved batch has its time in column %q, which %s now lacks, so %q would be 1970; add the old column back, and give the new one a DEFAULT",
					field.Name, load.table, other.Name)
			}
		}
		c.warnOnce(fmt.Sprintf("%s no longer has column %q; rows are inserted without it", load.table, field.Name))
	}
	return nil
}

// attempt inserts the batch in hand, and keeps track of whether any of it can have landed.
func (c *courier) attempt(ctx context.Context, batch topology.Batch, load *payload, partitions int) error {
	blocks, err := c.markBlocks(ctx, load.table)
	if err != nil {
		return err
	}
	largest := c.largest.size
	c.largest.set(max(largest, c.flight.size))
	switch err = c.insert(ctx, load, batch.Token, partitions); {
	case err == nil:
	case c.leftNothing(ctx, load.table, batch, blocks, err):
		c.largest.set(largest)
	default:
		c.flight.reached = true
		c.address.stale = true
	}
	return err
}

func (c *courier) insert(ctx context.Context, load *payload, token string, partitions int) error {
	if c.sink.Delivery == AtLeastOnce {
		// A table that is not checked may send the rows elsewhere this time, and then a used token loses them.
		token = rand.Text()
	}
	sql, block := load.insert(c.settingsClause(token, partitions))
	beside := maps.Clone(c.settings)
	if !c.client.OverHTTP() {
		beside[silenceLimit] = c.silence() // The server sets its socket's timeout before it reads the statement.
	}
	return c.client.Insert(ctx, server.Insert{
		SQL: sql, Block: block, ID: "downspout-" + token, Patience: c.patience, Settings: beside, Vet: c.vet(),
	})
}

func (c *courier) warnOnce(message string) {
	if !c.warned[message] {
		c.warned[message] = true
		c.task.Log.Warn(message)
	}
}

// Close implements io.Closer.
func (c *courier) Close() error {
	c.client.Close()
	return nil
}
