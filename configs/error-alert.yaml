# Calls a webhook for each minute in which over 5% of requests fail, or in which there are no requests at all.
#
#   ALERT_URL=https://chat.example.com/hooks/alerts downspout run -c configs/error-alert.yaml
#
# Silence is noticed once there has been a first request, and only while Redis can be reached. Watch Downspout
# itself with deployments/monitoring/alerts.yaml.
name: error-alert
state: ./state # it holds the open minutes, and the alerts not yet sent; keep it across restarts

spouts:
  edge:
    type: redis_pubsub
    url: ${REDIS_URL:-redis://localhost:6379}
    channels: [access-logs]

bolts:
  parse:
    type: parse
    input: edge
    format: combined
  minutes:
    type: window
    input: parse # add by: [host] to watch each site by itself
    size: 1m
    lateness: 15s
    idle: 15s # with no traffic, go on by the wall clock,
    empty: 30m # and report the empty minutes for this long
    aggregates:
      - {name: requests, function: count}
      - {name: errors, function: count, where: status >= 500}
  bad:
    type: filter
    input: minutes
    when: requests == 0 || errors / requests > 0.05
  worded:
    type: transform
    input: bad
    fields:
      - name: problem
        expr: 'requests == 0 ? "No requests" : sprintf("%d of %d requests failed", errors, requests)'

sinks:
  pager:
    type: http
    input: worded
    url: ${ALERT_URL:-http://localhost:8080/alerts}
    body: '{"text": "{{problem}} in the minute from {{window_start}}"}'
