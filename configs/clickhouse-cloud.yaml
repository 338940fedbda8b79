# Access logs from Kafka into ClickHouse Cloud.
# This config has not been tried against that service.
#
#   CLICKHOUSE_HOST=HOST CLICKHOUSE_PASSWORD=... downspout run -c configs/clickhouse-cloud.yaml
name: access-logs
state: ./state # checkpoints and dead letters; keep it across restarts

spouts:
  backbone:
    type: kafka
    brokers: ["${KAFKA_BROKER:-localhost:9092}"]
    topics: [access-logs]

bolts:
  parse:
    type: parse
    input: backbone
    format: combined # or json, or paste your nginx log_format

sinks:
  warehouse:
    type: clickhouse
    input: parse
    url: clickhouse://default@${CLICKHOUSE_HOST}/default # with TLS, the port is 9440
    tls: true
    password: ${CLICKHOUSE_PASSWORD}
    table: access_logs
    create: true # if the table is missing
    timeout: 2m # an idle service takes a while to wake
