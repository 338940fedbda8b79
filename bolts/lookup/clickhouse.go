package lookup

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

// ClickHouse is a query whose rows are looked up in.
type ClickHouse struct {
	URL     option.Secret `option:"url,required" doc:"The server and database: clickhouse://user:password@host:9000/database, or the same with http:// or https://."`
	Query   string        `option:"query,required" doc:"A SELECT that gives one row for each key, with the key's columns and those of the fields."`
	TLS     *option.TLS   `option:"tls" doc:"Connect with TLS. An https:// url, or secure=true in it, does so too."`
	Timeout time.Duration `option:"timeout" default:"1m" doc:"How long the query may take."`
}

func (c *ClickHouse) options() (*clickhouse.Options, error) {
	dsn := strings.TrimSpace(string(c.URL))
	if strings.HasPrefix(dsn, "https://") && !strings.Contains(dsn, "secure=") {
		dsn += map[bool]string{false: "?", true: "&"}[strings.Contains(dsn, "?")] + "secure=true"
	}
	options, err := clickhouse.ParseDSN(dsn)
	// A password that breaks the URL could be anywhere in the error, or be taken for the host.
	if _, rest, _ := strings.Cut(dsn, "://"); err != nil || strings.ContainsAny(rest[:max(0, strings.LastIndex(rest, "@"))], "/?#") ||
		slices.ContainsFunc(options.Addr, func(addr string) bool { _, _, err := net.SplitHostPort(addr); return err != nil }) {
		return nil, option.Errorf("url", "must look like clickhouse://user:password@host:9000/database, or start with http:// or https://; "+
			"percent-encode any of / ? # %% in the password")
	}
	if options.ReadTimeout = c.Timeout; c.TLS != nil {
		options.TLS, err = c.TLS.Config()
	}
	return options, err
}

func (c *ClickHouse) read(ctx context.Context, t *builder) error {
	options, err := c.options()
	if err != nil {
		return under("clickhouse", err)
	}
	// The driver sends any deadline as a setting, which a read-only user may not change. So there is none, even to connect.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(c.Timeout, cancel).Stop()
	options.DialStrategy = func(_ context.Context, id int, options *clickhouse.Options, dial clickhouse.Dial) (clickhouse.DialResult, error) {
		return clickhouse.DefaultDialStrategy(ctx, id, options, dial)
	}
	conn, err := clickhouse.Open(options)
	if err != nil {
		return explain(err)
	}
	defer conn.Close()
	rows, err := conn.Query(ctx, c.Query)
	if err != nil {
		return explain(err)
	}
	defer func() { cancel(); _ = rows.Close() }() // Close alone would read to the end.
	places, _, err := t.locate(rows.Columns())
	if err != nil {
		return under("clickhouse.query", err)
	}
	var targets []any
	for _, column := range rows.ColumnTypes() {
		targets = append(targets, reflect.New(column.ScanType()).Interface())
	}
	cells := make([]string, len(places))
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return under("clickhouse.query", err)
		}
		for i, place := range places {
			cells[i] = spell(reflect.ValueOf(targets[place]).Elem())
		}
		if err := t.add(cells); err != nil {
			return under("clickhouse.query", err)
		}
		for _, target := range targets {
			reflect.ValueOf(target).Elem().SetZero() // Scan leaves a target as it is for some nulls.
		}
	}
	return explain(errors.Join(rows.Err(), ctx.Err()))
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

// passing are the server's codes for being busy, short of memory or on its way down.
var passing = []int32{3, 159, 202, 209, 210, 236, 241, 279, 394, 439, 745, 999}

// wrongURL are its codes for an unknown user, password or database, and a missing grant.
var wrongURL = []int32{81, 192, 193, 194, 195, 497, 516}

func explain(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err // The request's address has the user, and any password that was given as a parameter.
	}
	exception, answered := errors.AsType[*clickhouse.Exception](err)
	reply, replied := errors.AsType[*clickhouse.HTTPError](err)
	switch {
	case err == nil:
		return nil
	case answered && slices.Contains(wrongURL, exception.Code), !answered && replied && reply.StatusCode < 500:
		return option.Errorf("clickhouse.url", "has a user, password, database or port that is refused: %w", err)
	case answered && !slices.Contains(passing, exception.Code):
		return option.Errorf("clickhouse.query", "ClickHouse refuses it: %s", exception.Message)
	case errors.As(err, new(*tls.CertificateVerificationError)), errors.As(err, new(tls.RecordHeaderError)):
		return under("clickhouse.tls", err)
	case errors.Is(err, context.Canceled):
		return topology.Temporary(option.Errorf("clickhouse.timeout", "the query did not end in time"))
	default:
		return topology.Temporary(under("clickhouse.url", err))
	}
}
