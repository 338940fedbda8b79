pipeline: {name: peer, threads: 1, io_threads: 1}
admin: {listen: none}
metrics: {exporter: none}
backpressure: {max_inflight_bytes: 1GiB}

source:
  kafka:
    brokers: ${BROKER}
    topic: ${TOPIC}
    group_id: ${GROUP}
    rdkafka:
      auto.offset.reset: earliest
      queued.min.messages: "10000"
      fetch.queue.backoff.ms: "1"
      fetch.wait.max.ms: "10"

sink:
  clickhouse:
    table: logs
    shards:
      - replicas: ["${CLICKHOUSE}"]
    format: native
    compression: "off"
    chunk: {target_bytes: 2MiB}
    batch: {max_rows: 100000, linger: 500ms}
