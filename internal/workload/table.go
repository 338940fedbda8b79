package workload

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"
)

// Table creates the table that the workload fills.
const Table = `CREATE TABLE logs (id UInt64, time DateTime('UTC'), remote_addr IPv4, user_id String, method LowCardinality(String),
  uri String, protocol LowCardinality(String), status UInt16, bytes UInt64, referer String, user_agent String, request_time Float32)
ENGINE = MergeTree PARTITION BY toYYYYMMDD(time) ORDER BY time SETTINGS non_replicated_deduplication_window = 1000`

// A Column is one of the table's values as text, worked out both by ClickHouse and here.
type Column struct {
	Name string
	SQL  string
	Of   func(Event) string
}

// Columns are all of the table's but the id.
var Columns = []Column{
	{"time", "toString(toUnixTimestamp(time))", func(e Event) string { return strconv.FormatInt(e.Time.Unix(), 10) }},
	{"remote_addr", "toString(remote_addr)", func(e Event) string { return e.RemoteAddr.String() }},
	{"user_id", "user_id", func(e Event) string { return e.UserID }},
	{"method", "method", func(e Event) string { return e.Method }},
	{"uri", "uri", func(e Event) string { return e.URI }},
	{"protocol", "protocol", func(e Event) string { return e.Protocol }},
	{"status", "toString(status)", func(e Event) string { return strconv.Itoa(int(e.Status)) }},
	{"bytes", "toString(bytes)", func(e Event) string { return strconv.FormatUint(e.Bytes, 10) }},
	// Downspout stores a missing referer as empty. The peer keeps the dash, and is not charged for changing it.
	{"referer", "if(referer = '', '-', referer)", func(e Event) string { return e.Referer }},
	{"user_agent", "user_agent", func(e Event) string { return e.UserAgent }},
	{"request_time", "toString(toUInt32(round(request_time * 1000)))", func(e Event) string { return strconv.Itoa(int(e.Millis)) }},
}

// Sums describe a table that holds the first events of a workload, once each.
type Sums struct {
	rows    uint64
	columns []uint64 // each value's CRC-32 is weighted by its id, so that a value in the wrong row shows
}

// Sums returns the sums of the first rows events.
func (w *Workload) Sums(rows int) Sums {
	sums := Sums{rows: uint64(rows), columns: make([]uint64, len(Columns))}
	for id := range sums.rows {
		event := w.Event(id)
		for i, column := range Columns {
			sums.columns[i] += (id + 1) * uint64(crc32.ChecksumIEEE([]byte(column.Of(event))))
		}
	}
	return sums
}

// Verify returns how the table differs, by count, distinct ids and column checksums.
func (s Sums) Verify(ctx context.Context, db clickhouse.Conn) error {
	var rows, ids uint64
	var got []uint64
	var sums []string
	for _, column := range Columns {
		sums = append(sums, "sum((id + 1) * CRC32("+column.SQL+"))")
	}
	query := "SELECT count(), groupBitmap(id), [" + strings.Join(sums, ", ") + "] FROM logs"
	if err := db.QueryRow(ctx, query).Scan(&rows, &ids, &got); err != nil {
		return err
	}
	if rows != s.rows || ids != s.rows {
		return fmt.Errorf("the table has %d rows with %d distinct ids, and should have %d", rows, ids, s.rows)
	}
	var wrong []error
	for i, column := range Columns {
		if got[i] != s.columns[i] {
			wrong = append(wrong, fmt.Errorf("column %s has checksum %d, and should have %d", column.Name, got[i], s.columns[i]))
		}
	}
	return errors.Join(wrong...)
}
