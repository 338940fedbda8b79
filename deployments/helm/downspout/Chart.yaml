apiVersion: v2
name: downspout
description: Moves access logs from Redis or Kafka into ClickHouse, exactly once
version: 0.1.0
kubeVersion: ">=1.25.0-0"
