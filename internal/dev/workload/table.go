package workload

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"
)

// A Column is one of a table's values. Its text is worked out both by ClickHouse and here.
type Column struct {
	Name, Type string
	SQL        string
	Of         func(Event) string
}

// NewColumn returns a column whose text is what ClickHouse prints.
func NewColumn(name, columnType string, of func(Event) string) Column {
	return Column{name, columnType, "toString(" + name + ")", of}
}

// Columns are all of the usual table's but the id.
var Columns = []Column{
	{"time", "DateTime('UTC')", "toString(toUnixTimestamp(time))", func(e Event) string { return strconv.FormatInt(e.Time.Unix(), 10) }},
	NewColumn("remote_addr", "IPv4", func(e Event) string { return e.RemoteAddr.String() }),
	NewColumn("user_id", "String", func(e Event) string { return e.UserID }),
	NewColumn("method", "LowCardinality(String)", func(e Event) string { return e.Method }),
	NewColumn("uri", "String", func(e Event) string { return e.URI }),
	NewColumn("protocol", "LowCardinality(String)", func(e Event) string { return e.Protocol }),
	NewColumn("status", "UInt16", func(e Event) string { return strconv.Itoa(int(e.Status)) }),
	NewColumn("bytes", "UInt64", func(e Event) string { return strconv.FormatUint(e.Bytes, 10) }),
	// Downspout stores a missing referer as empty. The peer keeps the dash, and is not charged for changing it.
	{"referer", "String", "if(referer = '', '-', referer)", func(e Event) string { return e.Referer }},
	NewColumn("user_agent", "String", func(e Event) string { return e.UserAgent }),
	{"request_time", "Float32", "toString(toUInt32(round(request_time * 1000)))", func(e Event) string { return strconv.Itoa(int(e.Millis)) }},
}

var (
	idColumn   = NewColumn("id", "UInt64", func(e Event) string { return strconv.FormatUint(e.ID, 10) })
	allColumns = append([]Column{idColumn}, Columns...)
)

// Table creates the usual table, which Text and JSON fill.
var Table = TableOf(allColumns)

// TableOf returns the statement that creates the table logs.
func TableOf(columns []Column) string {
	var definitions []string
	for _, column := range columns {
		definitions = append(definitions, column.Name+" "+column.Type)
	}
	return "CREATE TABLE logs (" + strings.Join(definitions, ", ") +
		") ENGINE = MergeTree PARTITION BY toYYYYMMDD(time) ORDER BY time SETTINGS non_replicated_deduplication_window = 1000"
}

// Sums describe a table that holds some events, once each.
type Sums struct {
	rows    uint64
	columns []Column
	// Each value's CRC-32 is weighted by its row's id, or else its bytes, so that a value in the wrong row shows.
	weighted []uint64
	hasID    bool
}

// Sums returns those of the usual table with the first rows events.
func (w *Workload) Sums(rows int) Sums { return SumsOf(allColumns, w.Events(0, rows)) }

// SumsOf returns the sums of a table that has the id or the bytes among its columns.
func SumsOf(columns []Column, events iter.Seq[Event]) Sums {
	s := Sums{columns: columns, weighted: make([]uint64, len(columns))}
	s.hasID = slices.ContainsFunc(columns, func(c Column) bool { return c.Name == idColumn.Name })
	for event := range events {
		weight := event.Bytes + 1
		if s.hasID {
			weight = event.ID + 1
		}
		for i, column := range columns {
			s.weighted[i] += weight * uint64(crc32.ChecksumIEEE([]byte(column.Of(event))))
		}
		s.rows++
	}
	return s
}

// Verify returns how the table differs, by count, distinct ids and column checksums.
func (s Sums) Verify(ctx context.Context, db clickhouse.Conn) error {
	weight, distinct := "bytes", "count()"
	if s.hasID {
		weight, distinct = "id", "groupBitmap(id)"
	}
	var sums []string
	for _, column := range s.columns {
		sums = append(sums, "sum(("+weight+" + 1) * CRC32("+column.SQL+"))")
	}
	var rows, ids uint64
	var got []uint64
	query := "SELECT count(), " + distinct + ", [" + strings.Join(sums, ", ") + "] FROM logs"
	if err := db.QueryRow(ctx, query).Scan(&rows, &ids, &got); err != nil {
		return err
	}
	if rows != s.rows || ids != s.rows {
		return fmt.Errorf("the table has %d rows with %d distinct ids, and should have %d", rows, ids, s.rows)
	}
	var wrong []error
	for i, column := range s.columns {
		if got[i] != s.weighted[i] {
			wrong = append(wrong, fmt.Errorf("column %s has checksum %d, and should have %d", column.Name, got[i], s.weighted[i]))
		}
	}
	return errors.Join(wrong...)
}
