# Access logs from a Kafka topic into ClickHouse.
#
#   downspout run -c configs/kafka-to-clickhouse.yaml
name: access-logs
state: ./state # checkpoints and dead letters; keep it across restarts

spouts:
  backbone:
    type: kafka
    brokers: ["${KAFKA_BROKER:-localhost:9092}"]
    topics: ["${KAFKA_TOPIC:-access-logs}"]
    start: earliest # for a new consumer group, which is named after the topology

bolts:
  parse:
    type: parse
    input: backbone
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
