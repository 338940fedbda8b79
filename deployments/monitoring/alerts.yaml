# Prometheus rules. A counter appears with its first event, which increase() cannot see; hence each "unless ... offset".
groups:
  - name: downspout
    rules:
      - alert: DownspoutDown
        expr: up == 0 and on (job, instance) last_over_time(downspout_workers[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          description: Kafka and streams keep their messages. Pub/Sub messages are missed, unless another copy is listening.

      - alert: DownspoutWorkersNotRunning
        expr: sum by (job) (downspout_workers_owned) < max by (job) (downspout_workers)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Some of {{ $labels.job }}'s workers run nowhere"
          description: The log says what the copies are waiting for.

      - alert: DownspoutCannotDeliver
        expr: downspout_failing_deliveries > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.component }} on {{ $labels.instance }} cannot deliver"
          description: Batches are kept and tried again, while the backlog grows. The log has the cause.

      - alert: DownspoutInTrouble
        expr: downspout_condition{status!="working"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} on {{ $labels.instance }} is {{ $labels.status }}"
          description: /api/status and the log have the cause.

      - alert: DownspoutMissedMessages
        expr: >-
          increase(downspout_gaps_total[15m]) > 0
          or (downspout_gaps_total > 0 unless downspout_gaps_total offset 15m)
          or (downspout_gaps_total > 0 and on (job, instance) time() - process_start_time_seconds < 900)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} on {{ $labels.instance }} may have missed messages"
          description: Pub/Sub had no subscriber, or retention deleted what was unread. The log has the gap's start and end.

      - alert: DownspoutSpoolDropping
        expr: >-
          increase(downspout_spool_dropped_total[5m]) > 0
          or (downspout_spool_dropped_total > 0 unless downspout_spool_dropped_total offset 5m)
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.component }} on {{ $labels.instance }} is dropping messages"
          description: The spool or its disk is full. Restore delivery, or raise spool_size.

      - alert: DownspoutSpoolFilling
        expr: downspout_spool_bytes > 4 * 2^30 # a quarter of the default spool_size
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} on {{ $labels.instance }} has spooled {{ $value | humanize1024 }}B"
          description: At spool_size, new messages are dropped.

      - alert: DownspoutFallingBehind
        expr: downspout_lag_messages > 1e6 and deriv(downspout_lag_messages[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} on {{ $labels.instance }} is {{ $value | humanize }} messages behind, and losing ground"
          description: The dashboard marks the bottleneck.

      - alert: DownspoutRejectingRows
        expr: rate(downspout_dead_letters_total[5m]) > 0.01 * rate(downspout_rows_in_total[5m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} on {{ $labels.instance }} rejects over 1% of its rows"
          description: Has the log format changed? See downspout dlq list, fix the config, and run downspout dlq replay.

      - alert: DownspoutKeyStopped
        expr: downspout_stopped_keys > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} on {{ $labels.instance }} no longer gets a key that its lines used to have"
          description: The field is now null in every row. The log names the key; if it was renamed, set its from in fields.

      - alert: DownspoutDeadLettersFilling
        expr: downspout_dead_letter_bytes > 0.75 * 2^30 # of the default dead_letter_limit
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps {{ $value | humanize1024 }}B of dead letters"
          description: At dead_letter_limit the spouts pause. Replay or drop them.

      - alert: DownspoutStateFilling
        expr: sum without (component) (downspout_state_bytes) > 0.75 * 2 * 2^30 # of the default state_memory
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds {{ $value | humanize1024 }}B of keyed state"
          description: At state_memory reading pauses or the run stops. Raise it, or shorten the joins and windows.

      - alert: DownspoutMayHaveDoubledRows
        expr: >-
          increase(downspout_resends_outside_window_total[1h]) > 0
          or (downspout_resends_outside_window_total > 0 unless downspout_resends_outside_window_total offset 1h)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} on {{ $labels.instance }} resent a batch that ClickHouse may have forgotten"
          description: Other writers filled the table's deduplication window. Raise it.

      - alert: DownspoutConfigRefused
        expr: downspout_config_is_current == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its changed config"
          description: The old one still runs, but the next start would use the new one. The log says what is wrong.
