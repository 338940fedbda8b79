package bench

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/downspout-go/downspout/internal/dev/workload"
)

// windowCase is kafka-text with requests and bytes for each minute and value of a field, uri or path.
func windowCase(field string, moreAggregates ...string) Case {
	aggregates := append([]string{"{name: requests, function: count}", "{name: bytes, function: sum, field: bytes}"}, moreAggregates...)
	return Case{
		Source: kafka(4), Shape: workload.Text,
		Settings: []string{
			"bolts.traffic.type=window", "bolts.traffic.input=parse", "bolts.traffic.by=[" + field + "]", "bolts.traffic.size=1m",
			"bolts.traffic.aggregates=[" + strings.Join(aggregates, ", ") + "]", "sinks.warehouse.input=traffic",
		},
		Job: func(b *bench) (Job, error) {
			return Job{
				Table: `CREATE TABLE logs (window_start DateTime('UTC'), ` + field + ` String, requests UInt64, bytes UInt64, p95 Float32 DEFAULT 0)
					ENGINE = MergeTree ORDER BY window_start SETTINGS non_replicated_deduplication_window = 1000`,
				Messages: b.load.Lines(workload.Text, 0, b.Rows),
				Verify: func(ctx context.Context, db clickhouse.Conn) error {
					return b.verifyWindows(ctx, db, field, len(moreAggregates) > 0)
				},
			}, nil
		},
	}
}

func quantileCase() Case {
	c := windowCase("path", "{name: p95, function: quantile, field: request_time, level: 0.95}")
	c.Name = "bolt-window"
	return c
}

// verifyWindows expects every window but those of the last two minutes, which a drain leaves open.
func (b *bench) verifyWindows(ctx context.Context, db clickhouse.Conn, field string, hasP95 bool) error {
	closedBy := b.load.Event(uint64(b.Rows - 1)).Time.Add(-time.Minute).Truncate(time.Minute)
	var got, want [3]uint64
	for e := range b.load.Events(0, b.Rows) {
		if e.Time.Before(closedBy) {
			key := e.URI
			if field == "path" {
				key, _, _ = strings.Cut(key, "?")
			}
			weight := crc(key) * uint64(e.Time.Unix()/60)
			want[0], want[1] = want[0]+weight, want[1]+weight*e.Bytes
		}
	}
	err := db.QueryRow(ctx, `WITH toUInt64(CRC32(`+field+`)) * intDiv(toUInt64(window_start), 60) AS weight
		SELECT sum(weight * requests), sum(weight * bytes), toUInt64(count() - uniqExact(window_start, `+field+`))
		+ countIf((p95 > 0) != ?) FROM logs`, hasP95).
		Scan(&got[0], &got[1], &got[2])
	if err == nil && got != want {
		return fmt.Errorf("the windows have the checksums %d, and should have %d", got, want)
	}
	return err
}

// joinCase pairs text lines one to one with JSON events from another topic, which give the user. Half of
// the messages are of each kind. With match: all, the same pairs are found, but each message is also held
// and saved until no other partner can come.
func joinCase(match string) Case {
	return Case{
		Name: "bolt-join-" + match, Source: twoTopics,
		Shape: workload.Shape{Format: strings.Replace(workload.Text.Format, "$user_id", "$remote_user", 1)},
		Settings: []string{
			"bolts.events.type=parse", "bolts.events.input=other", "bolts.events.format=json",
			"bolts.events.fields=[{name: id}, {name: time}, {name: user_id}]",
			"bolts.parse.input=source",
			"bolts.joined.type=join", "bolts.joined.input=[parse, events]", "bolts.joined.by=[id]",
			"bolts.joined.kind=inner", "bolts.joined.within=30s", "bolts.joined.match=" + match,
			"sinks.warehouse.input=joined",
		},
		Job: func(b *bench) (Job, error) {
			pairs := b.load.Events(0, b.Rows/2)
			return storing(func(yield func([]byte) bool) {
				for e := range pairs {
					if !yield(workload.Text.Append(nil, e)) || !yield(workload.JSON.Append(nil, e)) {
						return
					}
				}
			}, workload.Text.Columns, pairs), nil
		},
	}
}

// twoTopics puts the JSON messages in a topic of their own, which the spout "other" reads. Each has two partitions.
func twoTopics(ctx context.Context, site *site, messages iter.Seq[[]byte]) (*feed, error) {
	ofKind := func(json bool) iter.Seq[[]byte] {
		return func(yield func([]byte) bool) {
			for message := range messages {
				if (message[0] == '{') == json && !yield(message) {
					return
				}
			}
		}
	}
	lines, err := kafka(2)(ctx, site, ofKind(false))
	if err != nil {
		return nil, err
	}
	events, err := kafka(2)(ctx, site, ofKind(true))
	if err != nil {
		return nil, err
	}
	lines.other = events.Source
	return lines, nil
}
