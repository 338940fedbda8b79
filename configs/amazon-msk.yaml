# Access logs from Amazon MSK, with IAM, into ClickHouse.
# This config has not been tried against that service.
#
#   KAFKA_BROKER=HOST:9098 AWS_REGION=eu-west-1 downspout run -c configs/amazon-msk.yaml
name: access-logs
state: ./state # checkpoints and dead letters; keep it across restarts

spouts:
  backbone:
    type: kafka
    brokers: ["${KAFKA_BROKER}"] # the bootstrap brokers for IAM, separated by commas
    topics: [access-logs]
    # Credentials come from AWS's usual chain. The role needs kafka-cluster:Connect, DescribeTopic and
    # ReadData, and DescribeGroup and AlterGroup on the group access-logs.
    sasl:
      mechanism: aws-msk-iam
      region: ${AWS_REGION}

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
