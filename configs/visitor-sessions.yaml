# One row for each visit: a run of requests from one address and browser, with no pause of over 30 minutes.
#
#   downspout run -c configs/visitor-sessions.yaml
#
# A visit is written once the logs have gone 31 minutes past its last request.
name: visitor-sessions
state: ./state # it holds the open sessions; keep it across restarts

spouts:
  backbone:
    type: kafka
    brokers: ["${KAFKA_BROKER:-localhost:9092}"]
    topics: ["${KAFKA_TOPIC:-access-logs}"]

bolts:
  parse:
    type: parse
    input: backbone
    format: combined
  visits:
    type: window
    input: parse
    by: [remote_addr, user_agent]
    gap: 30m
    aggregates:
      - {name: requests, function: count}
      - {name: pages, function: distinct, field: path}
      - {name: entry_page, function: first, field: path}
      - {name: exit_page, function: last, field: path}
      - {name: top_pages, function: top, field: path, k: 3}
      - {name: bytes, function: sum, field: bytes}

sinks:
  warehouse:
    type: clickhouse
    input: visits
    url: ${CLICKHOUSE_URL:-clickhouse://localhost:9000/default}
    table: visitor_sessions
    create: true
