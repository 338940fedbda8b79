package clickhouse

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/downspout-go/downspout/internal/clickhouse/server"
	"github.com/downspout-go/downspout/internal/clickhouse/sqltext"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/tuple"
)

// A Design says how a missing table is made. It never changes a table that exists.
type Design struct {
	TTL         string       `option:"ttl" doc:"How long rows are kept, from their time: 72h, 30d, 6 months, or a whole TTL clause in SQL. By default, for ever."`
	OrderBy     []string     `option:"order_by" doc:"The sorting key's columns or expressions. By default, the time."`
	PartitionBy string       `option:"partition_by" doc:"The partition key, such as toDate(time). By default there is none, or with a ttl the month."`
	Cluster     string       `option:"cluster" doc:"Make a replicated table on every server of this cluster. A Replicated database and ClickHouse Cloud need none."`
	Types       []ColumnType `option:"types" doc:"Columns that get another type than the one that suits their field."`
}

// A ColumnType is the type of one column of a new table.
type ColumnType struct {
	Name string `option:"name,required" doc:"The column."`
	Type string `option:"type,required" doc:"Its type in ClickHouse, such as LowCardinality(String)."`
}

// design returns how to make a missing table, or nil if it is not to be made.
func (s *Sink) design() *Design {
	if s.Design == nil && s.Create {
		return &Design{}
	}
	return s.Design
}

// sortingKey returns OrderBy as SQL, or "" if it is not set.
func (d *Design) sortingKey(t *table) string {
	if len(d.OrderBy) == 0 {
		return ""
	}
	key := sqltext.List(d.OrderBy, func(item string) string {
		if slices.Contains(t.names(), item) {
			return sqltext.Name(item)
		}
		return item
	})
	if head, items := sqltext.Call(key); head == "" && key == "("+strings.Join(items, ", ")+")" {
		return key
	}
	return "(" + key + ")"
}

var (
	lifetime  = regexp.MustCompile(`^(\d+) *([a-z]*?)s?$`)
	timeUnits = map[string]string{
		"h": "HOUR", "hour": "HOUR", "d": "DAY", "day": "DAY", "w": "WEEK", "week": "WEEK",
		"mo": "MONTH", "month": "MONTH", "y": "YEAR", "year": "YEAR",
	}
)

// isLifetime tells a TTL that is meant as a length of time from one in SQL.
func isLifetime(ttl string) bool { return strings.IndexAny(ttl, "-0123456789") == 0 }

// ttlClause returns TTL as SQL, given the column of the event's time if there is one.
func (d *Design) ttlClause(eventTime string) (string, error) {
	if !isLifetime(d.TTL) {
		return d.TTL, nil
	}
	match := lifetime.FindStringSubmatch(strings.ToLower(d.TTL))
	if match == nil || timeUnits[match[2]] == "" || strings.Trim(match[1], "0") == "" {
		return "", fmt.Errorf("cannot be %q; write a whole number of hours, days, weeks, months or years, such as 30d", d.TTL)
	}
	if eventTime == "" {
		return "", fmt.Errorf("counts from the field %q, which no column takes; write it in SQL, such as day + INTERVAL 30 DAY", tuple.TimeField)
	}
	// Older servers refuse a TTL that is a DateTime64.
	return "toDateTime(" + eventTime + ") + INTERVAL " + match[1] + " " + timeUnits[match[2]], nil
}

// ttlAction starts what follows the first expression of a TTL clause.
var ttlAction = regexp.MustCompile(`(?is)\s(DELETE|WHERE|TO|RECOMPRESS|GROUP)\s.*|\sDELETE$`)

// try has the server work out the design's SQL for one row of t, so that a check finds a mistake in it,
// and names its option.
func (d *Design) try(ctx context.Context, client *server.Client, t *table) error {
	type term struct{ key, with, sql string }
	var terms []term
	for i, given := range d.Types {
		terms = append(terms, term{"types." + strconv.Itoa(i) + ".type", "", "defaultValueOfTypeName(" + sqltext.String(given.Type) + ")"})
	}
	row := "WITH " + t.filling(nil, t.names())
	terms = append(terms, term{"order_by", row, d.sortingKey(t)}, term{"partition_by", row, d.PartitionBy})
	if !isLifetime(d.TTL) {
		terms = append(terms, term{"ttl", row, ttlAction.ReplaceAllString(d.TTL, "")})
	}
	for _, term := range terms {
		if term.sql == "" {
			continue
		}
		_, err := selectText(ctx, client, "sum(tried)", "("+term.with+" SELECT ignore("+term.sql+") AS tried)")
		if server.Code(err) != 0 && !server.Passing(err) {
			return option.Errorf("create."+term.key, "the server refuses it: %w", err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
