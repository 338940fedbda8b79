# Requests, errors, bytes and the 95th percentile of the request time, for each minute and path.
#
#   downspout run -c configs/traffic-per-minute.yaml
#
# A minute's rows are written once the logs have gone a further minute, the default lateness.
name: traffic-per-minute
state: ./state # it holds the open windows; keep it across restarts

spouts:
  backbone:
    type: kafka
    brokers: ["${KAFKA_BROKER:-localhost:9092}"]
    topics: ["${KAFKA_TOPIC:-access-logs}"]

bolts:
  parse:
    type: parse
    input: backbone
    format: '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent" $request_time'
  classify:
    type: transform
    input: parse
    fields:
      - {name: route, expr: path_template(path)} # /users/42 becomes /users/:id
      - {name: failed, expr: status >= 500}
  traffic:
    type: window
    input: classify
    by: [route]
    size: 1m
    aggregates:
      - {name: requests, function: count}
      - {name: errors, function: sum, field: failed}
      - {name: bytes, function: sum, field: bytes}
      - {name: p95, function: quantile, field: request_time, level: 0.95}

sinks:
  warehouse:
    type: clickhouse
    input: traffic
    url: ${CLICKHOUSE_URL:-clickhouse://localhost:9000/default}
    table: traffic_per_minute
    create: true
