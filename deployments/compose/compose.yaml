# nginx publishes its own requests to Redis. Downspout reads them, and the Kafka topic access-logs, into ClickHouse.
#
#   echo "PASSWORD=$(openssl rand -hex 16)" > .env
#   docker compose up --build
#   curl localhost:8080/hello
#   docker compose exec clickhouse clickhouse-client -q 'SELECT time, path, status FROM access_logs'
#
# The dashboard is at localhost:9464, Grafana (as admin) at localhost:3000, and Prometheus at localhost:9090.
name: downspout

x-password: &password ${PASSWORD:?write PASSWORD=... into .env; it is ClickHouse's, Grafana's and the dashboard's}

services:
  downspout:
    build: {context: ../.., dockerfile: deployments/Dockerfile}
    environment:
      DOWNSPOUT_HTTP_TOKEN: *password
      DOWNSPOUT_SINKS_WAREHOUSE_PASSWORD: *password
    volumes:
      - ./downspout:/etc/downspout:ro # a folder, so that an edited file is seen and reloaded
      - downspout:/var/lib/downspout
    ports: ["127.0.0.1:9464:9464"]
    read_only: true
    restart: unless-stopped
    stop_grace_period: 30s # longer than the config's grace
    depends_on:
      redis: {condition: service_started}
      clickhouse: {condition: service_healthy}
      topic: {condition: service_completed_successfully}

  nginx:
    build:
      dockerfile_inline: |
        FROM debian:bookworm-slim
        RUN apt-get update && apt-get install -y --no-install-recommends nginx libnginx-mod-http-lua lua-nginx-redis
        STOPSIGNAL SIGQUIT
        CMD ["nginx", "-g", "daemon off;"]
    volumes: ["./nginx.conf:/etc/nginx/nginx.conf:ro"]
    ports: ["127.0.0.1:8080:8080"]
    depends_on: [downspout]

  redis:
    image: redis:7.4

  kafka:
    image: apache/kafka:4.0.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]

  topic:
    image: apache/kafka:4.0.1
    command: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092 --create --if-not-exists --topic access-logs --partitions 4
    restart: on-failure
    depends_on: [kafka]

  clickhouse:
    image: clickhouse/clickhouse-server:25.8
    environment:
      CLICKHOUSE_PASSWORD: *password
    volumes: ["clickhouse:/var/lib/clickhouse"]
    ulimits: {nofile: 262144}
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://clickhouse:8123/ping"]
      interval: 2s
      retries: 60

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: *password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/downspout.json
    volumes:
      - ./grafana:/etc/grafana/provisioning:ro
      - ../monitoring/grafana.json:/etc/grafana/dashboards/downspout.json:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  clickhouse:
  downspout:
  kafka:
