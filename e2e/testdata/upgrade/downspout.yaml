# The config under which the first release wrote state-v1. Never change either: add the next release's beside them.
name: upgrade
spouts:
  requests: {type: redis_pubsub, url: "${REDIS_URL}", channels: [requests]}
  events: {type: redis_pubsub, url: "${REDIS_URL}", channels: [events]}
bolts:
  request: {type: parse, input: requests, format: json, fields: [{name: time}, {name: id, type: int}, {name: status}]}
  event: {type: parse, input: events, format: json, fields: [{name: time}, {name: id, type: int}, {name: action}]}
  joined: {type: join, input: [request, event], by: [id], kind: inner, within: 1h}
  hourly:
    type: window
    input: request
    by: [status]
    size: 1h
    aggregates: [{name: requests, function: count}, {name: ids, function: sum, field: id}]
sinks:
  logs: {type: clickhouse, input: request, url: "${CLICKHOUSE_URL}", table: logs, batch: {interval: "${INTERVAL}"}}
  pairs: {type: clickhouse, input: joined, url: "${CLICKHOUSE_URL}", table: pairs, batch: {interval: "${INTERVAL}"}}
  hours: {type: clickhouse, input: hourly, url: "${CLICKHOUSE_URL}", table: hours, batch: {interval: "${INTERVAL}"}}
