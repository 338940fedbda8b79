package chaos

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/downspout-go/downspout/internal/dev/workload"
)

// An answer is a table of results, and how ClickHouse works them out from the plain rows.
type answer struct{ table, columns, query string }

var answers = []answer{
	{"joined", "time DateTime('UTC'), id UInt64, bytes UInt64, event String",
		"SELECT time, id, bytes, if(id % 4 = 0, '', concat('e', toString(id))) FROM logs"},
	{"traffic", "time DateTime('UTC'), status UInt16, requests UInt64, bytes UInt64",
		"SELECT time, status, count(), sum(bytes) FROM logs GROUP BY time, status"},
	{"words", "time DateTime('UTC'), word String, uses UInt64",
		"SELECT toStartOfInterval(logs.time, INTERVAL 5 SECOND) AS time, word, count() FROM logs " +
			"ARRAY JOIN splitByChar('/', uri) AS word WHERE word != '' GROUP BY 1, word"},
}

func fleetTables() []string {
	tables := []string{workload.Table}
	for _, a := range answers {
		tables = append(tables, fmt.Sprintf("CREATE TABLE %s (%s) ENGINE = MergeTree ORDER BY time SETTINGS non_replicated_deduplication_window = 1000", a.table, a.columns))
	}
	return tables
}

// check publishes enough to close every window up to a time, and compares all before that.
func (f *Fleet) check(ctx context.Context) error {
	const longestWindow, closing = 5 * workload.LinesPerSecond, 10 * workload.LinesPerSecond
	published := int(f.published.Load())
	cutoff := (published/longestWindow + 1) * longestWindow
	if err := f.publish(ctx, cutoff+closing-published); err != nil {
		return err
	}
	compare := func() error { return f.compare(ctx, f.load.Event(uint64(cutoff)).Time) }
	if err := f.catchUp(ctx); err != nil {
		return err
	}
	if err := f.copies.Await(ctx, 500*time.Millisecond, compare); err != nil {
		return err
	}
	if err := f.copies.Stop(ctx); err != nil {
		return err
	}
	if err := f.load.Sums(cutoff+closing).Verify(ctx, f.db.Conn); err != nil {
		return err
	}
	if letters, err := f.copies.Service.Command("dlq list").Output(); err != nil {
		return fmt.Errorf("list the dead letters: %w", err)
	} else if len(letters) > 0 {
		return fmt.Errorf("dead letters: %.1000s", letters)
	}
	if err := compare(); err != nil {
		return err
	}
	fmt.Fprintf(f.Progress, "%d requests: the plain table, the join, the window and the word count are exact\n", cutoff+closing)
	if slices.Sort(f.takeovers); len(f.takeovers) > 0 {
		fmt.Fprintf(f.Progress, "%d takeovers, with a member_timeout of 6 s: median %.1f s, longest %.1f s\n",
			len(f.takeovers), f.takeovers[len(f.takeovers)/2].Seconds(), slices.Max(f.takeovers).Seconds())
	}
	return nil
}

func (f *Fleet) compare(ctx context.Context, before time.Time) error {
	for _, a := range answers {
		var missing, surplus int64
		err := f.db.Conn.QueryRow(ctx, fmt.Sprintf(`SELECT sumIf(n, n > 0), -sumIf(n, n < 0) FROM (SELECT sum(sign) AS n FROM (
SELECT time, toString(tuple(*)) AS row, 1 AS sign FROM (%s) UNION ALL SELECT time, toString(tuple(*)), -1 FROM %s) WHERE time < %d GROUP BY row)`,
			a.query, a.table, before.Unix())).Scan(&missing, &surplus)
		if err != nil {
			return err
		}
		if missing+surplus > 0 {
			return fmt.Errorf("table %s lacks %d rows, and has %d that it should not", a.table, missing, surplus)
		}
	}
	return nil
}
