# Access logs from Confluent Cloud into ClickHouse.
# This config has not been tried against that service.
#
#   KAFKA_BROKER=HOST:9092 KAFKA_KEY=... KAFKA_SECRET=... downspout run -c configs/confluent-cloud.yaml
name: access-logs
state: ./state # checkpoints and dead letters; keep it across restarts

spouts:
  backbone:
    type: kafka
    brokers: ["${KAFKA_BROKER}"] # the cluster's bootstrap server
    topics: [access-logs]
    tls: true
    sasl: # a cluster API key, with Read on the topic and on the group access-logs
      username: ${KAFKA_KEY}
      password: ${KAFKA_SECRET}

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
