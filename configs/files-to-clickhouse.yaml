# Access logs from files into ClickHouse. Run it as often as you like: each line is loaded once.
#
#   downspout run -c configs/files-to-clickhouse.yaml
name: access-logs
state: ./state # what has been read, and dead letters; keep it between runs

spouts:
  logs:
    type: file
    paths: ["${LOG_FILES:-/var/log/nginx/access.log*}"] # rotated and gzipped files too
    follow: false # true keeps reading, as tail -F does

bolts:
  parse:
    type: parse
    input: logs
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
