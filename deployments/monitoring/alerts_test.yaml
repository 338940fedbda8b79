# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a counter's first event fires, and then clears
    interval: 1m
    input_series:
      - {series: 'downspout_gaps_total{job="d", instance="a", component="edge"}', values: "_x20 1x40"}
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 19m, exp_samples: []}
      - {expr: count by (alertname) (ALERTS), eval_time: 22m, exp_samples: [{labels: '{alertname="DownspoutMissedMessages"}', value: 1}]}
      - {expr: count(ALERTS), eval_time: 40m, exp_samples: []}

  - name: a standby is no fault, but a worker that runs nowhere is
    interval: 1m
    input_series:
      - {series: 'downspout_workers{job="d", instance="a"}', values: 1x30}
      - {series: 'downspout_workers{job="d", instance="b"}', values: 1x30}
      - {series: 'downspout_workers_owned{job="d", instance="a"}', values: 1x10 0x19}
      - {series: 'downspout_workers_owned{job="d", instance="b"}', values: 0x30}
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 9m, exp_samples: []}
      - {expr: count by (alertname) (ALERTS), eval_time: 20m, exp_samples: [{labels: '{alertname="DownspoutWorkersNotRunning"}', value: 1}]}

  - name: only Downspout's own targets count as down
    interval: 1m
    input_series:
      - {series: 'downspout_workers{job="d", instance="a"}', values: 1x5 stale}
      - {series: 'up{job="d", instance="a"}', values: 1x5 0x30}
      - {series: 'up{job="other", instance="b"}', values: 0x35}
    promql_expr_test:
      - {expr: 'count by (alertname, job) (ALERTS)', eval_time: 30m, exp_samples: [{labels: '{alertname="DownspoutDown", job="d"}', value: 1}]}
