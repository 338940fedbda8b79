name: access-logs

spouts:
  edge:
    type: redis_pubsub
    url: redis://redis:6379
    channels: [access-logs]
  backbone:
    type: kafka
    brokers: [kafka:9092]
    topics: [access-logs]

bolts:
  parse:
    type: parse
    input: [edge, backbone]
    format: combined

sinks:
  warehouse:
    type: clickhouse
    input: parse
    url: clickhouse://default@clickhouse:9000/default # the password comes from the environment
    table: access_logs
    create: true
    batch: {size: 100000, interval: 1s}
