# Tests of a config's bolts. They need no servers.
#
#   downspout test configs/tests/traffic-per-minute.yaml
config: ../traffic-per-minute.yaml

tests:
  - name: requests are counted by minute and route
    input: |
      192.0.2.1 - - [10/Mar/2026:08:00:05 +0000] "GET /users/42 HTTP/1.1" 200 100 "-" "curl/8.5" 0.020
      192.0.2.2 - - [10/Mar/2026:09:00:59 +0100] "GET /users/7?tab=orders HTTP/1.1" 503 20 "-" "curl/8.5" 1.500
      192.0.2.1 - - [10/Mar/2026:08:01:00 +0000] "GET /users/42 HTTP/1.1" 200 100 "-" "curl/8.5" 0.020
    rows: # every row, in any order; fields that are left out may be anything
      - {window_start: 2026-03-10T08:00:00Z, route: /users/:id, requests: 2, errors: 1, bytes: 120}
      - {window_start: 2026-03-10T08:01:00Z, route: /users/:id, requests: 1, errors: 0}

  - name: a line without a request time is a dead letter
    input: |
      192.0.2.1 - - [10/Mar/2026:08:00:05 +0000] "GET / HTTP/1.1" 200 100 "-" "curl/8.5"
    rows: []
    dead_letters:
      - {component: parse, reason: it fits the preset combined}

  - name: only 5xx responses are errors
    input: |
      192.0.2.1 - - [10/Mar/2026:08:00:05 +0000] "GET /a HTTP/1.1" 499 0 "-" "curl/8.5" 0.020
      192.0.2.1 - - [10/Mar/2026:08:00:06 +0000] "GET /a HTTP/1.1" 500 0 "-" "curl/8.5" 0.020
    rows:
      classify: # what a bolt emits can be checked too
        - {status: 499, failed: false}
        - {status: 500, failed: true}

  - name: a line that comes five minutes late is not counted
    input:
      - 192.0.2.1 - - [10/Mar/2026:08:00:05 +0000] "GET / HTTP/1.1" 200 100 "-" "curl/8.5" 0.020
      - advance_to: 2026-03-10T08:05:00Z
      - 192.0.2.2 - - [10/Mar/2026:08:00:59 +0000] "GET / HTTP/1.1" 200 100 "-" "curl/8.5" 0.020
    rows:
      - {window_start: 2026-03-10T08:00:00Z, requests: 1}
    dead_letters:
      - {reason: late}
