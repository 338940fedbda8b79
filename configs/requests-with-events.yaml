# Requests from Redis Pub/Sub, each joined to the application's events from Kafka by request id.
#
#   downspout run -c configs/requests-with-events.yaml
#
# An event looks like {"time":"2026-03-10T08:00:01Z","req":"9f3a","event":"checkout","user_id":"u12"}.
name: requests-with-events
state: ./state # it holds the tuples that wait for a partner; keep it across restarts

spouts:
  edge:
    type: redis_pubsub
    url: ${REDIS_URL:-redis://localhost:6379}
    channels: [access-logs]
  backbone:
    type: kafka
    brokers: ["${KAFKA_BROKER:-localhost:9092}"]
    topics: ["${KAFKA_TOPIC:-app-events}"]

bolts:
  requests:
    type: parse
    input: edge
    format: '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent" $request_id'
  events:
    type: parse
    input: backbone
    format: json
    fields:
      - {name: time, type: time}
      - {name: request_id, from: req, type: string}
      - {name: event, type: string}
      - {name: user_id, type: string}
  joined:
    type: join
    input: [requests, events]
    by: [request_id]
    kind: left # a request with no event is kept, once the wait for one is over
    within: 30s
    fields:
      - {name: event_time, input: events, from: time} # time itself is the request's

sinks:
  warehouse:
    type: clickhouse
    input: joined
    url: ${CLICKHOUSE_URL:-clickhouse://localhost:9000/default}
    table: requests_with_events
    create: true
