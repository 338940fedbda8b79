# The service reloads this file when it changes. Keep passwords in /etc/downspout/environment.
# Start it with: systemctl enable --now downspout
name: access-logs
state: /var/lib/downspout/state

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
    create: true
    batch: {size: 100000, interval: 1s}
