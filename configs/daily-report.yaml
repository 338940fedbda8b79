# One row for each day in Berlin: requests, errors, visitors, and the paths that were asked for most.
#
#   downspout run -c configs/daily-report.yaml
#
# A day's row is written a few minutes after its midnight, even on a quiet night. Days on which the clocks
# change have 23 or 25 hours. Files that are already there are reported too.
name: daily-report
state: ./state # it holds the open day; keep it across restarts

spouts:
  logs:
    type: file
    paths: ["${LOG_FILES:-/var/log/nginx/access.log*}"]
    follow: true

bolts:
  parse:
    type: parse
    input: logs
    format: combined
  days:
    type: window
    input: parse
    size: 1d
    zone: Europe/Berlin
    lateness: 5m
    idle: 1m # with no traffic, go on by the wall clock
    empty: 720h # a day with no requests gets a row too
    aggregates:
      - {name: requests, function: count}
      - {name: errors, function: count, where: status >= 500}
      - {name: visitors, function: distinct, field: remote_addr}
      - {name: top_paths, function: top, field: path, k: 5, counts: top_requests}
      - {name: heavy_paths, function: top, field: path, k: 5, weight: bytes, counts: heavy_bytes}
  report:
    type: transform
    input: days
    fields:
      - name: day
        expr: window_start.In("Europe/Berlin").Format("2006-01-02")

sinks:
  warehouse:
    type: clickhouse
    input: report
    url: ${CLICKHOUSE_URL:-clickhouse://localhost:9000/default}
    table: daily_report
    create: true
