# Access logs from a Redis Pub/Sub channel into ClickHouse.
#
#   downspout run -c configs/redis-to-clickhouse.yaml
name: access-logs
state: ./state # checkpoints, spool and dead letters; keep it across restarts

spouts:
  edge:
    type: redis_pubsub
    url: ${REDIS_URL:-redis://localhost:6379}
    channels: [access-logs]

bolts:
  parse:
    type: parse
    input: edge
    format: combined # or json, or paste your nginx log_format

sinks:
  warehouse:
    type: clickhouse
    input: parse
    url: ${CLICKHOUSE_URL:-clickhouse://localhost:9000/default}
    table: access_logs
    create: true # if the table is missing
    batch:
      size: 100000 # insert at this many rows,
      interval: 1s # or after this long
