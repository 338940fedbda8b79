# Four pipelines in one topology: rows as they are, a join, a window, and a count of the words in paths.
state: s3://downspout/state
member_timeout: 6s
grace: 1m

spouts:
  backbone: {type: kafka, brokers: ["${KAFKA_BROKER}"], topics: ["${REQUESTS}"]}
  application: {type: kafka, brokers: ["${KAFKA_BROKER}"], topics: ["${EVENTS}"]}

bolts:
  requests:
    type: parse
    input: backbone
    format: '$remote_addr - $user_id [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent" $request_time $id'
  events:
    type: parse
    input: application
    format: json
    fields: [{name: time, type: time}, {name: id, type: string}, {name: event, type: string}]
  joined: {type: join, input: [requests, events], by: [id], kind: left, within: 1s, lateness: 3s}
  traffic:
    type: window
    input: requests
    by: [status]
    size: 1s
    lateness: 3s
    aggregates: [{name: requests, function: count}, {name: bytes, function: sum, field: bytes}]
  words: {type: split, input: requests, field: uri, separator: /, name: word}
  counts:
    type: window
    input: words
    by: [word]
    size: 5s
    lateness: 3s
    aggregates: [{name: uses, function: count}]

sinks:
  plain: {type: clickhouse, input: requests, url: "${CLICKHOUSE_URL}", timeout: 5s, table: logs}
  pairs: {type: clickhouse, input: joined, url: "${CLICKHOUSE_URL}", timeout: 5s, table: joined}
  windows: {type: clickhouse, input: traffic, url: "${CLICKHOUSE_URL}", timeout: 5s, table: traffic}
  totals: {type: clickhouse, input: counts, url: "${CLICKHOUSE_URL}", timeout: 5s, table: words}
