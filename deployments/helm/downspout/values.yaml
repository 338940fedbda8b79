# Build it from deployments/Dockerfile, and push it where your cluster can pull.
image: downspout:latest
imagePullSecrets: []

# More than one replica needs shared state. Replicas beyond the number of workers stand by.
replicas: 1
workers: 1
# s3://bucket/prefix, or file:///directory on a volume that all pods mount. Empty keeps the state on the pod's own volume.
state: ""

# How long a stop may take. Kubernetes waits 15 seconds longer.
graceSeconds: 20

# The pipeline; or use --set-file config=downspout.yaml. The chart sets state, local, workers, grace and http.listen.
# Pods reload a change without restarting.
config: |
  name: access-logs
  spouts:
    edge:
      type: redis_pubsub
      url: ${REDIS_URL:-redis://redis:6379}
      channels: [access-logs]
  bolts:
    parse:
      type: parse
      input: edge
      format: combined
  sinks:
    warehouse:
      type: clickhouse
      input: parse
      url: ${CLICKHOUSE_URL:-clickhouse://clickhouse:9000/default}
      table: access_logs
      create: true
      batch: {size: 100000, interval: 1s}

# A Secret of yours whose keys become environment variables, such as CLICKHOUSE_URL, AWS_ACCESS_KEY_ID, and
# DOWNSPOUT_HTTP_TOKEN, without which the dashboard shows no log contents.
secretName: ""

# Each pod's volume. It must hold spool_size (16 GiB) and dead_letter_limit (1 GiB), and three times the keyed state.
storage:
  size: 24Gi
  className: ""

resources:
  requests: {cpu: "1", memory: 512Mi}

# For the Prometheus Operator. Without it, the pods carry the usual prometheus.io annotations.
podMonitor: false

serviceAccountName: ""
nodeSelector: {}
tolerations: []
volumes: []
volumeMounts: []
