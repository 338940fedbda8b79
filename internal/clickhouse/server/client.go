// Package server talks to ClickHouse over TCP or HTTP. It gives up on a silent host, and then moves to the next.
package server

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/ext"
	"github.com/ClickHouse/clickhouse-go/v2/lib/column"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/downspout-go/downspout/internal/clickhouse/native"
)

// External is the name under which a query finds the block that was sent with it.
const External = "_downspout_rows"

// A Client uses one host at a time, from one goroutine.
type Client struct {
	// Patience is how long a call may go without a byte sent or received.
	Patience time.Duration
	// QuerySettings go with each Select and SelectFrom.
	QuerySettings clickhouse.Settings

	driver      *clickhouse.Options
	compression string
	host        int
	session     *session
	writer      native.Writer
}

// New checks the options, and does not connect.
func New(options Options) (*Client, error) {
	parsed, compression, err := options.parse()
	return &Client{Patience: 30 * time.Second, driver: parsed, compression: compression}, err
}

// Compresses reports whether inserts are compressed on their way to the first host.
func (c *Client) Compresses() bool { return c.compressionFor(c.driver.Addr[0]) != "none" }

func (c *Client) compressionFor(host string) string {
	return cmp.Or(c.compression, defaultCompression(host))
}

// Hosts returns how many hosts there are.
func (c *Client) Hosts() int { return len(c.driver.Addr) }

// Addresses returns the hosts, each with its port.
func (c *Client) Addresses() []string { return c.driver.Addr }

// OverHTTP reports whether the client speaks HTTP, where each request may reach another server.
func (c *Client) OverHTTP() bool { return c.driver.Protocol == clickhouse.HTTP }

// Host returns the address of the host in use.
func (c *Client) Host() string { return c.driver.Addr[c.host] }

// Leave moves to the next host, unless there is no other or a fault has moved the client on already.
func (c *Client) Leave(host string) {
	if c.Hosts() > 1 && c.Host() == host {
		c.Close()
		c.host = (c.host + 1) % c.Hosts()
	}
}

// Close ends the connections. The next call makes new ones.
func (c *Client) Close() {
	if c.session != nil {
		c.session.close()
		c.session = nil
	}
}

// Exec runs a statement.
func (c *Client) Exec(ctx context.Context, sql string) error {
	return c.call(ctx, c.Patience, func(ctx context.Context, s *session) error { return s.queries.Exec(ctx, sql) })
}

// Select scans a query's rows into a slice of structs.
func (c *Client) Select(ctx context.Context, rows any, sql string) error {
	ctx = clickhouse.Context(ctx, clickhouse.WithSettings(merged(c.QuerySettings)))
	return c.call(ctx, c.Patience, func(ctx context.Context, s *session) error { return s.queries.Select(ctx, rows, sql) })
}

// Query hands a query's rows to read, which need not take them all. An error of read's own is returned as it is.
func (c *Client) Query(ctx context.Context, sql string, read func(driver.Rows) error) error {
	var own error
	err := c.call(ctx, c.Patience, func(ctx context.Context, s *session) error {
		rows, err := s.queries.Query(ctx, sql)
		if err != nil {
			return err
		}
		defer rows.Close()
		if own = read(rows); own != nil {
			s.hangUp() // Close alone would read to the end.
			return own
		}
		return rows.Err()
	})
	return cmp.Or(own, err)
}

// AnyHost calls do until it ends without a fault of the host, at most once for each. It leaves the client there.
func (c *Client) AnyHost(do func() error) (err error) {
	for range c.Hosts() {
		host := c.Host()
		if err = do(); err == nil || c.Host() == host {
			break
		}
	}
	return err
}

// SelectFrom is Select for a query that reads block as the table External. Patience replaces the client's, if it is longer.
func (c *Client) SelectFrom(ctx context.Context, rows any, sql string, block native.Block, settings clickhouse.Settings, patience time.Duration) error {
	table, err := ext.NewTable(External)
	if err != nil {
		return err
	}
	for _, values := range block.Columns {
		table.Block().Columns = append(table.Block().Columns, encoded{values: values, rows: block.Rows, writer: &c.writer})
	}
	ctx = clickhouse.Context(ctx, clickhouse.WithExternalTable(table), clickhouse.WithSettings(merged(settings, c.QuerySettings)))
	err = c.call(ctx, max(c.Patience, patience), func(ctx context.Context, s *session) error { return s.queries.Select(ctx, rows, sql) })
	return withRows(err, block.Rows)
}

// merged returns a new map, in which later settings override earlier ones.
func merged(layers ...clickhouse.Settings) clickhouse.Settings {
	settings := clickhouse.Settings{}
	for _, layer := range layers {
		maps.Copy(settings, layer)
	}
	return settings
}

// encoded is as much of a driver's column as sending one needs.
type encoded struct {
	column.Interface
	values native.Column
	rows   int
	writer *native.Writer
}

func (e encoded) Name() string      { return e.values.Name }
func (e encoded) Type() column.Type { return column.Type(e.values.Wire) }
func (e encoded) Rows() int         { return e.rows }

func (e encoded) Encode(buffer *proto.Buffer) {
	if e.rows > 0 {
		buffer.Buf = e.writer.Append(buffer.Buf, e.values.Encoder)
	}
}

const cacheWrites, cacheReads = "enable_writes_to_query_cache", "enable_reads_from_query_cache"

// call runs do until it ends, ctx ends or the host goes silent.
func (c *Client) call(ctx context.Context, patience time.Duration, do func(context.Context, *session) error) error {
	host := c.Host()
	if c.session == nil {
		var err error
		if c.session, err = newSession(*c.driver, host, c.compressionFor(host)); err != nil {
			return err
		}
	}
	watched, stop := c.session.watch(ctx, patience)
	err := do(watched, c.session)
	interrupted := stop()
	if interrupted != nil {
		c.Close()
	}
	if err == nil {
		return nil
	}
	err = asException(cmp.Or(interrupted, err))
	code := Code(err)
	if slices.Contains(uncached, code) && c.driver.Settings[cacheWrites] == nil {
		// The user's profile caches every query, even the driver's greeting. A profile may forbid a change to
		// any setting, so these are sent only once they are needed.
		c.driver.Settings = merged(c.driver.Settings, clickhouse.Settings{cacheWrites: 0, cacheReads: 0})
		c.Close()
		return c.call(ctx, patience, do)
	}
	tooLarge := OverMemory(err) || OverBodyLimit(err) // Another host would say the same.
	if ctx.Err() == nil && !tooLarge && (code == 0 || slices.Contains(hostFaults, code)) {
		c.Close()
		c.Leave(host)
	}
	return &hostError{host, err}
}

// A hostError makes its text when asked, so that withRows can still change what its exception shows.
type hostError struct {
	host string
	err  error
}

func (e *hostError) Error() string { return "ClickHouse at " + e.host + ": " + e.err.Error() }
func (e *hostError) Unwrap() error { return e.err }
