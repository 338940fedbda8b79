package service_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"unicode"

	"github.com/downspout-go/downspout/service"
)

const (
	goodLine = `192.0.2.1 - - [10/Mar/2026:08:00:00 +0100] "GET /a HTTP/1.1" 200 5 "-" "curl"` + "\n"
	// commonLine lacks the last two fields of the combined format.
	commonLine = `192.0.2.2 - - [10/Mar/2026:08:00:01 +0100] "GET /b HTTP/1.1" 404 7` + "\n"
)

const filesToJSON = `name: test
spouts:
  logs:
    type: file
    paths: [access.log]
bolts:
  parse:
    type: parse
    input: logs
    format: combined
sinks:
  out:
    type: jsonl
    input: parse
    path: out.jsonl
    fields: [time, status]
`

// inProject moves the test to a new folder with a config and a log.
func inProject(t *testing.T, config, log string) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{"downspout.yaml": config, "access.log": log} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

// downspout runs a command line, which must end with the given status.
func downspout(t *testing.T, status int, line string) (stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	if got := service.New().Execute(t.Context(), strings.Fields(line), &out, &errs); got != status {
		t.Fatalf("downspout %s: status %d, want %d\n%s%s", line, got, status, &out, &errs)
	}
	return out.String(), errs.String()
}

func expectContains(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("want %q in:\n%s", want, text)
		}
	}
}

func expectFile(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s is %q, %v; want %q", path, got, err, want)
	}
}

const firstRow, secondRow = `{"time":"2026-03-10T07:00:00Z","status":200}` + "\n", `{"time":"2026-03-10T07:00:01Z","status":404}` + "\n"

func TestADeadLetterIsListedAndThenReplayedOnceUnderAFixedConfig(t *testing.T) {
	inProject(t, filesToJSON, goodLine+commonLine)
	downspout(t, 0, "run")
	downspout(t, 0, "run")
	expectFile(t, "out.jsonl", firstRow)

	letters, _ := downspout(t, 0, "dlq list")
	expectContains(t, letters, `"component":"parse"`, `"partition":"access.log","offset":2,"raw":"192.0.2.2 - -`)
	said, _ := downspout(t, 0, "dlq replay")
	expectContains(t, said, "replayed: 1", "now: 1")
	said, _ = downspout(t, 0, "dlq replay --set bolts.parse.format=common")
	expectContains(t, said, "replayed: 1", "now: 0")
	downspout(t, 0, "dlq replay --set bolts.parse.format=common")
	expectFile(t, "out.jsonl", firstRow+secondRow)
}

func TestDeadLettersAreAStreamAndCanBeDropped(t *testing.T) {
	inProject(t, filesToJSON+"  bad: {type: jsonl, input: dead_letters, path: bad.jsonl, fields: [component, offset]}\n", commonLine)
	downspout(t, 0, "run")
	expectFile(t, "bad.jsonl", `{"component":"parse","offset":1}`+"\n")
	downspout(t, 0, "dlq drop")
	if letters, _ := downspout(t, 0, "dlq list"); letters != "" {
		t.Errorf("still listed: %s", letters)
	}
}

func TestDroppingASpoutsStateReadsItsSourceAgain(t *testing.T) {
	inProject(t, filesToJSON, goodLine)
	downspout(t, 0, "run")
	shown, _ := downspout(t, 0, "state show")
	expectContains(t, shown, "logs: 1 position", "dead letters: 0")
	_, refused := downspout(t, 1, "state drop log")
	expectContains(t, refused, `did you mean "logs"?`)
	downspout(t, 0, "state drop logs")
	downspout(t, 0, "run")
	expectFile(t, "out.jsonl", firstRow+firstRow)
}

func TestDryRunAndCheckLeaveNothingBehind(t *testing.T) {
	inProject(t, filesToJSON, goodLine+commonLine)
	rows, log := downspout(t, 0, "run --dry-run")
	if expectContains(t, log, "access.log:2: "); rows != firstRow {
		t.Errorf("printed %q", rows)
	}
	said, _ := downspout(t, 0, "check")
	expectContains(t, said, "out: exactly once", "ready to run")
	if entries, _ := os.ReadDir("."); len(entries) != 2 {
		t.Errorf("the folder now holds %v", entries)
	}
}

func TestParsePrintsRowsAndNamesRejectedLines(t *testing.T) {
	inProject(t, "", goodLine+"\n"+commonLine+goodLine)
	rows, rejected := downspout(t, 1, "parse --format combined access.log")
	if strings.Count(rows, `"time":"2026-03-10T07:00:00Z"`) != 2 || !strings.HasPrefix(rejected, "access.log:3: ") || strings.Count(rejected, "\n") != 1 {
		t.Errorf("printed\n%s\nand rejected\n%s", rows, rejected)
	}
	downspout(t, 0, "parse -f combined -f common access.log")
}

func TestConfigMistakesNameTheFileLineKeyAndFix(t *testing.T) {
	t.Setenv(listenVariable, "") // It restores the variable afterwards.
	must(t, os.Unsetenv(listenVariable))
	for _, c := range []struct{ old, typo, want string }{
		{"type: file", "type: files", `downspout.yaml:4: spouts.logs.type: there is no type "files"; did you mean "file"?`},
		{"type: parse", "type: jsonl", "downspout.yaml:8: bolts.parse.type: jsonl belongs under sinks"},
		{"input: logs", "input: log", `downspout.yaml:9: bolts.parse.input: there is no component "log"; did you mean "logs"?`},
		{"input: logs", "input: [logs, logs]", `downspout.yaml:9: bolts.parse.input: "logs" is listed twice`},
		{"input: logs", "input: parse", "downspout.yaml:9: bolts.parse.input: leads into a cycle"},
		{"input: parse", "input: parse.late", `downspout.yaml:14: sinks.out.input: "parse" has no stream "late"`},
		{"input: parse", "input: {from: parse, fields: [usr_agent]}", `downspout.yaml:14: sinks.out.input: grouping of "parse": there is no field "usr_agent"; did you mean "user_agent"?`},
		{"    input: parse\n", "", "downspout.yaml:12: sinks.out.input: is required; name one of logs, parse"},
		{"status]", "stauts]", `downspout.yaml:16: sinks.out.fields: there is no field "stauts"; did you mean "status"?`},
		{"    paths: [access.log]\n", "", "downspout.yaml:3: spouts.logs.paths: is required"},
		{"name: test", "memory: 5KiB", "downspout.yaml:1: memory: must be at least 1MiB"},
		{"name: test", "http: {listen: 9464}", "downspout.yaml:1: http.listen: \"9464\" is not an address; write host:port"},
		{"name: test", "```yaml", "downspout.yaml:1: not valid YAML (found character that cannot start any token); remove the lines with ```"},
		{"name: test", "name:\u00a0test", "downspout.yaml:1: not valid YAML (mapping values are not allowed in this context); this line has a no-break"},
		{"sinks:", "sink:", `downspout.yaml:11: sink: unknown key; did you mean "sinks"?`},
		{"  out:", "  logs:", "downspout.yaml:12: sinks.logs: this name is taken by spouts.logs"},
	} {
		t.Run(c.typo, func(t *testing.T) {
			inProject(t, strings.Replace(filesToJSON, c.old, c.typo, 1), goodLine)
			for _, command := range []string{"check --offline", "run"} {
				_, said := downspout(t, 1, command)
				expectContains(t, said, c.want)
			}
		})
	}
}

func TestAComponentThatNothingReadsIsRefused(t *testing.T) {
	for _, c := range []struct{ old, more, want string }{
		{"bolts:", "  more: {type: file, paths: access.log}\nbolts:", "downspout.yaml:6: spouts.more: nothing reads it"},
		{"sinks:", "  mask: {type: transform, input: parse, drop: status}\nsinks:", "downspout.yaml:11: bolts.mask: nothing reads it"},
	} {
		t.Run(c.want, func(t *testing.T) {
			inProject(t, strings.Replace(filesToJSON, c.old, c.more, 1), goodLine)
			for _, command := range []string{"check", "check --offline", "run"} {
				_, said := downspout(t, 1, command)
				expectContains(t, said, c.want)
			}
		})
	}
}

func TestAMistypedCommandFails(t *testing.T) {
	inProject(t, filesToJSON, goodLine)
	for line, want := range map[string]string{
		"dlq repaly":      `there is no command "repaly"; did you mean "replay"?`,
		"state dorp logs": `there is no command "dorp"; did you mean "drop"?`,
		"state drop":      "write it as: downspout state drop COMPONENT",
		"tap":             "write it as: downspout tap COMPONENT[.STREAM]",
	} {
		_, said := downspout(t, 1, line)
		expectContains(t, said, want)
	}
	help, _ := downspout(t, 0, "dlq")
	expectContains(t, help, "replay")
}

func TestAStreamThatNothingReadsIsRefusedUnlessItIsDiscarded(t *testing.T) {
	const route = "  sort: {type: route, input: parse, streams: [{name: bots, when: status == 404}, {name: slow, when: status == 504}]}\nsinks:"
	config := strings.NewReplacer("sinks:", route, "input: parse\n", "input: sort\n", "name: test", "http: none").Replace(filesToJSON)
	inProject(t, config, goodLine+strings.Replace(goodLine, " 200 ", " 404 ", 1))
	for args, want := range map[string]string{
		"":                                  `downspout.yaml:11: bolts.sort: nothing reads its stream "bots"`,
		"--set bolts.sort.discard=bots":     "add the line discard: [bots, slow]",
		"--set bolts.sort.discard=bost":     `did you mean "bots"?`,
		"--set bolts.parse.discard=default": `something reads the stream "default"`,
	} {
		for _, command := range []string{"check --offline ", "run "} {
			_, said := downspout(t, 1, command+args)
			expectContains(t, said, want)
		}
	}
	downspout(t, 0, "run --set bolts.sort.discard=[bots,slow]")
	expectFile(t, "out.jsonl", firstRow)
}

func TestAnUnquotedPasswordIsNotPrinted(t *testing.T) {
	for _, password := range []string{"*sesame", "&sesame", "!sesame", "!!sesame", "!open sesame", "@sesame", "%sesame", "[sesame]", "open,sesame", "'sesame"} {
		inProject(t, filesToJSON+"  table: {type: clickhouse, input: parse, url: nowhere, table: logs, password: "+password+" }\n", "")
		_, said := downspout(t, 1, "check --offline")
		if !strings.Contains(said, "downspout.yaml:1") || !strings.Contains(said, "quotes") || strings.Contains(said, "sesame") {
			t.Errorf("%s: %s", password, said)
		}
	}
	inProject(t, filesToJSON+"    password: *sesame\n", "")
	_, said := downspout(t, 1, "check --offline")
	expectContains(t, said, "downspout.yaml:17: a value that starts with *")
}

func TestDeadLettersAreListedWithoutControlCharacters(t *testing.T) {
	const line = "é \x1b[2J \x7f \u009b31m \u202egol \u2066 \u2028 \U000e0041"
	inProject(t, filesToJSON+"http: none\n", line+"\n")
	_, rejected := downspout(t, 0, "run --dry-run")
	downspout(t, 0, "run")
	listed, _ := downspout(t, 0, "dlq list")
	if strings.ContainsFunc(listed+rejected, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
		t.Errorf("printed %q and %q", listed, rejected)
	}
	var letter struct{ Raw string }
	if err := json.Unmarshal([]byte(listed), &letter); err != nil || letter.Raw != line || !strings.Contains(listed, "é") {
		t.Errorf("%s reads as %q, %v", listed, letter.Raw, err)
	}
}

func TestDeadLettersAreSummedUpAndChosenByCause(t *testing.T) {
	var log strings.Builder
	for i := range 30 {
		fmt.Fprintf(&log, `{"time":"2026-03-10T08:00:00Z","status":"oops%d"}`+"\n", i)
		fmt.Fprintf(&log, `{"time":"day %d\u001b[2J","status":200}`+"\n", i%10)
	}
	inProject(t, strings.Replace(filesToJSON, "combined", "json", 1), log.String())
	_, logged := downspout(t, 0, "run")
	if strings.Contains(logged, "oops") {
		t.Errorf("the log has a value from a line:\n%s", logged)
	}
	summary, _ := downspout(t, 0, "dlq summary --since 1h --component parse")
	if strings.Count(summary, "30 from parse: ") != 2 || strings.Count(summary, " from parse: ") != 2 || strings.Contains(summary, "\x1b") {
		t.Errorf("want two causes of 30 letters each, got\n%s", summary)
	}
	expectContains(t, summary, `"status":"oops0"`, "first  ", "last  ")
	said, _ := downspout(t, 0, "dlq drop --cause status")
	expectContains(t, said, "dropped: 30")
	said, _ = downspout(t, 0, "dlq replay --cause time")
	expectContains(t, said, "replayed: 30", "now: 30")
	said, _ = downspout(t, 0, "dlq summary --since 2999-01-01")
	expectContains(t, said, "no such dead letters")
}

func TestAReplayedRowIsMendedAndMaskedByATransformThatWasAdded(t *testing.T) {
	const rejecting = "  check: {type: transform, input: %s, fields: [{name: share, expr: 'int(user_agent)'}]}\n"
	config := func(bolts string) string {
		config := strings.Replace(filesToJSON, "sinks:\n", bolts+"sinks:\n  other: {type: jsonl, input: parse, path: other.jsonl, fields: [status]}\n", 1)
		return strings.Replace(config, "input: parse\n    path: out.jsonl\n    fields: [time, status]",
			"input: check\n    path: out.jsonl\n    fields: [remote_addr, share]", 1)
	}
	inProject(t, config(fmt.Sprintf(rejecting, "parse")), goodLine)
	downspout(t, 0, "run")
	mend := "  mend: {type: transform, input: parse, fields: [{name: user_agent, expr: 'string(status)'}, " +
		"{name: remote_addr, expr: 'mask_ip(remote_addr)'}]}\n"
	if err := os.WriteFile("downspout.yaml", []byte(config(mend+fmt.Sprintf(rejecting, "mend"))), 0o600); err != nil {
		t.Fatal(err)
	}
	said, _ := downspout(t, 0, "dlq replay")
	expectContains(t, said, "replayed: 1", "now: 0")
	expectFile(t, "out.jsonl", `{"remote_addr":"192.0.2.0","share":200}`+"\n")
	expectFile(t, "other.jsonl", `{"status":200}`+"\n")
}
