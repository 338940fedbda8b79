package bench

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/downspout-go/downspout/internal/dev/rig"
)

// This is ClickHouse's own Kafka table engine at its best: it takes whole lines, and a materialized
// view parses each once. Its usual set-up, JSONEachRow, costs more than twice as much.
const (
	peerQueue = `CREATE TABLE queue (line String) ENGINE = Kafka SETTINGS kafka_broker_list = '%s', kafka_topic_list = '%s',
  kafka_group_name = '%s', kafka_format = 'LineAsString', kafka_num_consumers = 2, kafka_thread_per_consumer = 1,
  kafka_max_block_size = 100000, kafka_flush_interval_ms = 500`

	peerJSON = `WITH JSONExtract(line, 'Tuple(id UInt64, time String, remote_addr String, user_id String, method String, uri String,
    protocol String, status UInt16, bytes UInt64, referer String, user_agent String, request_time Float32)') AS j
SELECT j.1 AS id, toDateTime(substring(j.2, 1, 19), 'UTC') AS time, toIPv4(j.3) AS remote_addr, j.4 AS user_id, j.5 AS method, j.6 AS uri,
  j.7 AS protocol, j.8 AS status, j.9 AS bytes, j.10 AS referer, j.11 AS user_agent, j.12 AS request_time
FROM queue`

	peerText = `WITH splitByChar('"', line) AS quoted, splitByChar(' ', quoted[1]) AS head, splitByChar(' ', quoted[2]) AS request,
  splitByChar(' ', quoted[3]) AS result, splitByChar(' ', quoted[7]) AS tail
SELECT toUInt64(tail[3]) AS id, parseDateTime(head[4], '[%d/%b/%Y:%H:%i:%s', 'UTC') AS time, toIPv4(head[1]) AS remote_addr,
  head[3] AS user_id, request[1] AS method, request[2] AS uri, request[3] AS protocol, toUInt16(result[2]) AS status,
  toUInt64(result[3]) AS bytes, quoted[4] AS referer, quoted[6] AS user_agent, toFloat32(tail[2]) AS request_time
FROM queue`
)

// kafkaEngine is the peer whose view parses lines with the query.
func kafkaEngine(query string) *Peer {
	return &Peer{"Kafka engine", func(ctx context.Context, b *bench, job Job, feed *feed) (Sample, error) {
		return b.measure(ctx, Case{}, job, func(db *rig.Warehouse, _ string, _ *Sample) error {
			topic := feed.Source.(*rig.Topic)
			queue := fmt.Sprintf(peerQueue, topic.Broker, topic.Name, "peer-"+rand.Text())
			if err := db.Exec(ctx, queue, "CREATE MATERIALIZED VIEW load TO logs AS "+query); err != nil {
				return err
			}
			return rig.Await(ctx, pollInterval, func() error { return db.Holds(ctx, "logs", b.Rows) })
		})
	}}
}
