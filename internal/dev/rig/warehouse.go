package rig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/downspout-go/downspout/internal/dev/devserver"
)

// A Warehouse is a ClickHouse server with a connection to it.
type Warehouse struct {
	*devserver.ClickHouse
	Conn clickhouse.Conn
}

// StartWarehouse starts a server, and runs statements on it.
func StartWarehouse(ctx context.Context, statements ...string) (*Warehouse, error) {
	return StartWarehouseWith(ctx, devserver.ClickHouseOptions{}, statements...)
}

// StartWarehouseWith is StartWarehouse for a server with options.
func StartWarehouseWith(ctx context.Context, options devserver.ClickHouseOptions, statements ...string) (*Warehouse, error) {
	server, err := devserver.StartClickHouse(ctx, options)
	if err != nil {
		return nil, err
	}
	conn, err := clickhouse.Open(&clickhouse.Options{Addr: []string{server.Addr}})
	if err != nil {
		server.Close()
		return nil, err
	}
	w := &Warehouse{server, conn}
	if err := w.Exec(ctx, statements...); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// Exec runs statements.
func (w *Warehouse) Exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if err := w.Conn.Exec(ctx, statement); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	return nil
}

// Number returns the result of a query for one UInt64.
func (w *Warehouse) Number(ctx context.Context, query string) (int, error) {
	var number uint64
	err := w.Conn.QueryRow(ctx, query).Scan(&number)
	return int(number), err
}

// Holds returns an error unless a table has at least so many rows.
func (w *Warehouse) Holds(ctx context.Context, table string, rows int) error {
	count, err := w.Number(ctx, "SELECT count() FROM "+table)
	if err == nil && count < rows {
		return fmt.Errorf("only %d of %d rows have arrived", count, rows)
	}
	return err
}

// Print writes a query's result as a table.
func (w *Warehouse) Print(ctx context.Context, out io.Writer, query string) error {
	rows, err := w.Conn.Query(ctx, "SELECT * APPLY toString FROM ("+query+")")
	if err != nil {
		return err
	}
	defer rows.Close()
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	cells, targets := make([]string, len(rows.Columns())), []any{}
	for i, name := range rows.Columns() {
		cells[i], targets = strings.TrimSuffix(strings.TrimPrefix(name, "toString("), ")"), append(targets, &cells[i])
	}
	for more := true; more; more = rows.Next() && rows.Scan(targets...) == nil {
		fmt.Fprintln(table, "  "+strings.Join(cells, "\t"))
	}
	return errors.Join(rows.Err(), table.Flush())
}

// Close stops the server and removes its data.
func (w *Warehouse) Close() {
	_ = w.Conn.Close()
	w.ClickHouse.Close()
}
