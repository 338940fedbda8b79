package bench

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/downspout-go/downspout/internal/dev/rig"
)

// queries are ten that are typical of an access log, and two that search the columns which a table may derive.
// PATH, CLIENT and MIDDLE stand for the commonest path and client, and the median time.
var queries = []struct{ name, sql string }{
	{"requests by status", "SELECT status, count() FROM made GROUP BY status"},
	{"errors by minute", "SELECT toStartOfMinute(time) AS minute, countIf(status >= 500) FROM made GROUP BY minute"},
	{"top paths", "SELECT path, count() AS n FROM made GROUP BY path ORDER BY n DESC, path LIMIT 10"},
	{"top paths not found", "SELECT path, count() AS n FROM made WHERE status = 404 GROUP BY path ORDER BY n DESC, path LIMIT 10"},
	{"one path by minute", "SELECT toStartOfMinute(time) AS minute, count(), sum(bytes) FROM made WHERE path = PATH GROUP BY minute"},
	{"statuses under a prefix", "SELECT status, count() FROM made WHERE path LIKE '/p%' GROUP BY status"},
	{"top clients", "SELECT remote_addr, sum(bytes) AS n FROM made GROUP BY remote_addr ORDER BY n DESC, remote_addr LIMIT 10"},
	{"one client's latest", "SELECT time, request, status FROM made WHERE remote_addr = CLIENT ORDER BY time DESC, request, status LIMIT 100"},
	{"clients by hour", "SELECT toStartOfHour(time) AS hour, uniqExact(remote_addr) FROM made GROUP BY hour"},
	{"five minutes' failures", "SELECT time, remote_addr, uri, user_agent FROM made WHERE time BETWEEN MIDDLE AND MIDDLE + 300 AND status >= 500"},
	{"(a search of uri)", "SELECT count() FROM made WHERE uri LIKE '%=3%'"},
	{"(a search of request)", "SELECT count() FROM made WHERE request LIKE '%=3%'"},
}

// A Table is what was found of one that Downspout made.
type Table struct {
	Rows, Bytes int
	// Parts is how many the inserts made.
	Parts   int
	Queries []Query
}

// A Query is the outcome of one of the queries.
type Query struct {
	CPU    time.Duration
	Answer uint64 // a checksum
}

// examine measures the table, and the queries on it.
func examine(ctx context.Context, db *rig.Warehouse) (Table, error) {
	var rows, bytes, parts uint64
	err := db.Conn.QueryRow(ctx, "SELECT sum(rows), sum(bytes_on_disk), toUInt64(max(max_block_number)) FROM system.parts WHERE active AND table = 'made'").
		Scan(&rows, &bytes, &parts)
	if err != nil {
		return Table{}, err
	}
	table := Table{Rows: int(rows), Bytes: int(bytes), Parts: int(parts)}

	commonest := func(column string) string {
		return "(SELECT hex(" + column + ") FROM made GROUP BY " + column + " ORDER BY count() DESC, " + column + " LIMIT 1)"
	}
	var path, client, middle string
	err = db.Conn.QueryRow(ctx, "SELECT "+commonest("path")+", "+commonest("remote_addr")+", toString(medianExact(toUnixTimestamp(time))) FROM made").
		Scan(&path, &client, &middle)
	if err != nil {
		return table, err
	}
	values := strings.NewReplacer("PATH", "unhex('"+path+"')", "CLIENT", "unhex('"+client+"')", "MIDDLE", "toDateTime("+middle+")")
	for _, query := range queries {
		outcome, err := timeQuery(ctx, db, values.Replace(query.sql))
		if err != nil {
			return table, fmt.Errorf("%s: %w", query.name, err)
		}
		table.Queries = append(table.Queries, outcome)
	}
	return table, nil
}

// timeQuery repeats a query until the server's CPU time, which is counted in hundredths of a second, says enough.
func timeQuery(ctx context.Context, db *rig.Warehouse, sql string) (Query, error) {
	const enough = 400 * time.Millisecond
	sql = "SELECT sum(cityHash64(formatRow('TSV', *))) FROM (" + sql + ") SETTINGS max_threads = 1, use_query_condition_cache = 0"
	var query Query
	var start time.Duration
	for runs := 0; ; runs++ { // The first run only warms the caches.
		if err := db.Conn.QueryRow(ctx, sql).Scan(&query.Answer); err != nil {
			return query, err
		}
		now, err := rig.CPU(db.PID())
		switch {
		case err != nil:
			return query, err
		case runs == 0:
			start = now
		case now-start >= enough:
			query.CPU = (now - start) / time.Duration(runs)
			return query, nil
		}
	}
}

func sameAnswers(baseline, own []Query) error {
	for i, query := range queries {
		if baseline[i].Answer != own[i].Answer {
			return fmt.Errorf("the query %q has another answer than on the baseline's table", query.name)
		}
	}
	return nil
}
