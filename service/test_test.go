package service_test

import (
	"os"
	"strings"
	"testing"
)

func TestTheShippedTestsPass(t *testing.T) {
	stdout, _ := downspout(t, 0, "test ../configs/tests/traffic-per-minute.yaml")
	expectContains(t, stdout, "ok    requests are counted by minute and route", "4 passed")
}

const jsonToTwoSinks = `spouts:
  edge: {type: file, paths: [missing.log]}
bolts:
  parse: {type: parse, input: edge, format: json}
sinks:
  all: {type: jsonl, input: parse, path: all.jsonl}
  few: {type: jsonl, input: parse, path: few.jsonl, fields: [status, _file]}
`

func TestRowsMatchInAnyOrderAndByValue(t *testing.T) {
	inFolder(t, "downspout.yaml", jsonToTwoSinks, "tests.yaml", strings.ReplaceAll("\ufeff"+`tests:
  - input:
      - '{"time":"2026-03-10T08:00:00Z","status":200,"id":9007199254740993,"zip":"007","tags":[1.50,{"a":null}]}'
      - {_raw: '{"status":200}', _file: b.log}
    rows:
      all:
        - {status: 200}
        - {status: 200, time: 2026-03-10T09:00:00+01:00, id: 9007199254740993, zip: 007, tags: [1.5, {a: null}], host: null}
      few: [{_file: b.log}, {_file: null}]
    absent: [password]
`, "\n", "\r\n"))
	downspout(t, 0, "test tests.yaml")
	if entries, _ := os.ReadDir("."); len(entries) != 2 {
		t.Errorf("a test left files behind: %v", entries)
	}
}

func TestAFailedTestShowsWhatDiffers(t *testing.T) {
	inFolder(t, "downspout.yaml", jsonToTwoSinks, "tests.yaml", `tests:
  - name: wrong
    input: ['{"status":200,"id":9007199254740993,"user":"me"}', '{"status":404}', 'junk']
    rows:
      all:
        - {status: 404}
        - {status: 200, id: 9007199254740992, usr: null}
        - {status: 404}
      few: [{status: 200}]
    absent: [user]
  - {name: right, input: [junk], dead_letters: [{reason: does not fit, raw: junk}]}
`)
	stdout, _ := downspout(t, 1, "test tests.yaml")
	expectContains(t, stdout, `FAIL  wrong
      tests.yaml:7: all: this row differs
        - id: 9007199254740992
        + id: 9007199254740993
        - usr: null
        + (there is no field usr; did you mean "user"?)
      tests.yaml:8: all: this row is missing
        - {status: 404}
      tests.yaml:2: all: user should be absent
        + user: "me"
      tests.yaml:9: few: 1 row was not expected
        + {"status":404,"_file":null}
      tests.yaml:2: 1 dead letter was not expected
        + {component: parse, reason: "the line does not fit json`, "ok    right\n1 failed, 1 passed")
}

func TestMistakesInATestFileNameTheLine(t *testing.T) {
	const start = "tests:\n  - input: [a]\n"
	for text, want := range map[string]string{
		"":                                        "tests.yaml:1: has no tests",
		"tests:\n\t- input: a":                    "tests.yaml:2: not valid YAML",
		start:                                     "tests.yaml:2: the test has no rows",
		start + "    row: []":                     `tests.yaml:3: unknown key "row"; did you mean "rows"?`,
		start + "    input: [b]":                  "tests.yaml:3: input is already given on line 2",
		start + "    rows: []":                    "tests.yaml:3: say whose these are, as in rows: {all: [...]}",
		start + "    rows:\n      fw: []":         `tests.yaml:4: rows is a list, or lists by component, and "fw"`,
		start + "    rows:\n      parse.x: []":    `tests.yaml:4: "parse" has no stream "x"`,
		start + "    rows: {all: [200]}":          "tests.yaml:3: expected keys and values",
		start + "    rows: {all: [{a: &a [*a]}]}": "tests.yaml:3: ",
		start + "    dead_letters: [{why: a}]":    `tests.yaml:3: unknown key "why"`,
		"tests:\n  - rows: {all: []}\n    input:\n      - a\n      - {\"status\":200}": `tests.yaml:5: the spout has no field "status"`,
	} {
		inFolder(t, "downspout.yaml", jsonToTwoSinks, "tests.yaml", text)
		_, stderr := downspout(t, 1, "test tests.yaml")
		expectContains(t, stderr, want)
	}
}

func TestALookupInAServerIsGivenAFile(t *testing.T) {
	const test = "tests: [{input: ['{\"user\":\"7\"}'], rows: [{user: 7, plan: gold}]}]\n"
	inFolder(t, "users.csv", "user,plan\n7,gold\n", "bare.yaml", test,
		"tests.yaml", "set: [bolts.users.redis=false, bolts.users.csv.path=users.csv]\n"+test, "downspout.yaml", `
spouts: {edge: {type: file, paths: [missing.log]}}
bolts:
  parse: {type: parse, input: edge, format: json}
  users: {type: lookup, input: parse, by: [user], fields: [plan], redis: {url: "unix:///nonexistent/redis.sock"}}
sinks: {out: {type: jsonl, input: users}}`)
	_, stderr := downspout(t, 1, "test bare.yaml")
	expectContains(t, stderr, "set: [bolts.users.redis=false, bolts.users.csv.path=FILE]")
	downspout(t, 0, "test tests.yaml")
}

const twoSpoutsToAWindow = `spouts:
  a: {type: file, paths: [missing.log]}
  b: {type: file, paths: [missing.log]}
bolts:
  parse: {type: parse, input: [a, b], format: json}
  traffic: {type: window, input: parse, size: 1m, lateness: 30s, aggregates: [{name: requests, function: count}]}
sinks:
  out: {type: jsonl, input: traffic}
`

func TestAStepInTimeMakesALineLate(t *testing.T) {
	inFolder(t, "downspout.yaml", twoSpoutsToAWindow, "tests.yaml", `tests:
  - name: within lateness
    input:
      a: ['{"time":"2026-03-10T08:00:10Z"}', advance_to: 2026-03-10T08:01:29Z, '{"time":"2026-03-10T08:00:20Z"}']
    rows: [{requests: 2}]
  - name: late, and only after every spout has come to the step
    input:
      a:
        - advance_to: 2026-03-10 09:01:30+01:00
        - '{"time":"2026-03-10T08:00:20Z"}'
      b:
        - '{"time":"2026-03-10T08:00:10Z"}'
        - advance_to: 2026-03-10T08:01:00Z
        - '{"time":"2026-03-10T08:00:11Z"}'
        - advance_to: 2026-03-10T08:05:00Z
        - '{"time":"2026-03-10T08:05:00Z"}'
    rows: [{window_start: 2026-03-10T08:00:00Z, requests: 2}, {window_start: 2026-03-10T08:05:00Z, requests: 1}]
    dead_letters: [{component: traffic, raw: '{"time":"2026-03-10T08:00:20Z"}'}]
`)
	for range 5 {
		downspout(t, 0, "test tests.yaml")
	}
	for steps, want := range map[string]string{
		"advance_to: 5m": "tests.yaml:1: advance_to takes a time with its zone",
		"advance_to: 2026-03-10T08:05:00Z, advance_to: 2026-03-10T08:04:00Z": "time only goes forward",
	} {
		must(t, os.WriteFile("tests.yaml", []byte("tests: [{input: {a: ["+steps+"]}, rows: []}]"), 0o600))
		_, said := downspout(t, 1, "test tests.yaml")
		expectContains(t, said, want)
	}
}
