# Access logs with the visitor's country, network and browser, and without their address.
# Get GeoLite2-City.mmdb and GeoLite2-ASN.mmdb from MaxMind; geoipupdate keeps them current, with no restart.
#
#   export VISITOR_KEY=$(openssl rand -hex 32)   # keep it: another key gives other visitor ids
#   downspout run -c configs/enrich-and-mask.yaml
name: enriched-logs
state: ./state # dead letters here hold whole lines, addresses included

spouts:
  logs:
    type: file
    paths: ["${LOG_FILES:-/var/log/nginx/access.log*}"]

bolts:
  parse:
    type: parse
    input: logs
    format: main # combined, and then X-Forwarded-For

  client:
    type: transform
    input: parse
    fields:
      - name: remote_addr # add the networks of your load balancer or CDN
        expr: client_ip(http_x_forwarded_for, remote_addr, ["private"])
    drop: [http_x_forwarded_for]

  place:
    type: geoip
    input: client
    paths:
      - ${GEOIP_DIR:-/usr/share/GeoIP}/GeoLite2-City.mmdb
      - ${GEOIP_DIR:-/usr/share/GeoIP}/GeoLite2-ASN.mmdb

  agent:
    type: useragent
    input: place

  mask:
    type: transform
    input: agent
    key: ${VISITOR_KEY}
    fields:
      - name: visitor # counts visitors, and cannot be turned back without the key
        expr: hash(string(remote_addr) + " " + (user_agent ?? ""))
      - name: remote_addr # 203.0.113.77 becomes 203.0.113.0
        expr: mask_ip(remote_addr)
    drop: [remote_user, user_agent, geo_postal_code, geo_latitude, geo_longitude]

sinks:
  warehouse:
    type: clickhouse
    input: mask
    url: ${CLICKHOUSE_URL:-clickhouse://localhost:9000/default}
    table: enriched_logs
    create: true
