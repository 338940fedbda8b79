apiVersion: 1
providers:
  - {name: Downspout, type: file, options: {path: /etc/grafana/dashboards}}
