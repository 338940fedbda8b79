package lookup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/downspout-go/downspout/internal/clickhouse/server"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

// ClickHouse is a query whose result is held in memory.
type ClickHouse struct {
	URL      option.Secret `option:"url,required" doc:"The server, as clickhouse://user:password@host:9000/database, or with http:// or https://."`
	Password option.Secret `option:"password" doc:"The password, if it is not in the url."`
	Query    string        `option:"query,required" doc:"A SELECT that gives one row for each key, with the key's columns and those of the fields."`
	TLS      *option.TLS   `option:"tls" doc:"Connect with TLS. An https:// url, or secure=true in it, does so too."`
	Timeout  time.Duration `option:"timeout" default:"1m" doc:"How long the query may take."`
}

func (c *ClickHouse) client() (*server.Client, error) {
	client, err := server.New(server.Options{URL: c.URL, Password: c.Password, TLS: c.TLS})
	client.Patience = max(c.Timeout, time.Millisecond)
	return client, err
}

func (c *ClickHouse) read(ctx context.Context, t *builder) error {
	client, err := c.client()
	if err != nil {
		return option.Under("clickhouse", err)
	}
	defer client.Close()
	// A host is chosen first, since rows cannot be taken back from t.
	err = client.AnyHost(func() error { return client.Exec(ctx, "SELECT 1") })
	if err != nil {
		return explain(server.Explain(err))
	}
	limited, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	err = client.Query(limited, c.Query, func(rows driver.Rows) error { return option.Under("query", copyRows(t, rows)) })
	switch exception, answered := errors.AsType[*server.Exception](err); {
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, server.ErrSilent):
		return topology.Temporary(option.Errorf("clickhouse.timeout", "the query did not end in time"))
	case answered && !server.Passing(err) && !server.Denied(err):
		return option.Errorf("clickhouse.query", "ClickHouse refuses it: %s", exception.Message)
	}
	return explain(server.Explain(err))
}

// explain puts a fault under the source's key, and keeps it temporary if it is.
func explain(err error) error {
	if _, hasKey := errors.AsType[*server.Fault](err); hasKey {
		return fmt.Errorf("clickhouse.%w", err)
	}
	return option.Under("clickhouse", err)
}

func copyRows(t *builder, rows driver.Rows) error {
	places, _, err := t.locate(rows.Columns())
	if err != nil {
		return err
	}
	var targets []any
	for _, column := range rows.ColumnTypes() {
		targets = append(targets, reflect.New(column.ScanType()).Interface())
	}
	cells := make([]string, len(places))
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		for i, place := range places {
			cells[i] = spell(reflect.ValueOf(targets[place]).Elem())
		}
		if err := t.add(cells); err != nil {
			return err
		}
		for _, target := range targets {
			reflect.ValueOf(target).Elem().SetZero() // Scan leaves a target as it is for some nulls.
		}
	}
	return nil
}

// spell returns a value of the driver's as the text that tuple.Converter reads.
func spell(value reflect.Value) string {
	if value.Kind() == reflect.Pointer && value.IsNil() {
		return ""
	}
	switch v := reflect.Indirect(value).Interface().(type) {
	case time.Time:
		return v.UTC().Format(time.RFC3339Nano)
	case string:
		return v
	case fmt.Stringer:
		return v.String()
	case big.Int:
		return v.String()
	case []uint8: // JSON would make base64 of it.
		return strings.ReplaceAll(fmt.Sprintf("%d", v), " ", ",")
	default:
		text, _ := json.Marshal(v) // Only NaN and the like fail, and are null.
		return string(text)
	}
}
