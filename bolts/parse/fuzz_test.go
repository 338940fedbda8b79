package parse_test

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/tuple"
)

// survive checks what must hold of any input: whole rows, valid JSON, and the same result whether or not
// the scanners can read past the message, as their quick paths do.
func survive(t *testing.T, d [2]*direct, message string) {
	t.Helper()
	var results [2][]string
	for i, next := range []string{"", strings.Repeat("1\" ,}.\t]9", 4)} {
		in := d[i].frameOf(message, next)
		in.Truncate(1) // What was the next message stays in the spare capacity.
		out := d[i].execute(in)
		if err := out.Validate(); err != nil {
			t.Fatalf("%q: %v", message, err)
		}
		for row := range out.Len() {
			text := out.Tuple(row).AppendJSON(nil)
			if results[i] = append(results[i], string(text)); !json.Valid(text) {
				t.Fatalf("%q made a row that is not JSON: %s", message, text)
			}
		}
		for _, reason := range d[i].reasons {
			results[i] = append(results[i], reason.Error())
		}
	}
	if !slices.Equal(results[0], results[1]) {
		t.Fatalf("the bytes after %q changed %q to %q", message, results[0], results[1])
	}
}

func twoTasks(t *testing.T, bolt *parse.Bolt, header string) (tasks [2]*direct) {
	for i := range tasks {
		tasks[i] = newDirect(t, bolt, everything.Union(uses("extra", "tags:[]int", "body:json", "upstream_status")))
		tasks[i].execute(tasks[i].frameOf(header))
	}
	return tasks
}

// FuzzPresets covers the scanners of templates, JSON, logfmt, CSV and W3C, and every preset's rules.
func FuzzPresets(f *testing.F) {
	for i, e := range examples {
		f.Add(uint8(i), e.header, e.line)
	}
	f.Fuzz(func(t *testing.T, which uint8, header, message string) {
		survive(t, twoTasks(t, formats(examples[int(which)%len(examples)].format), header), message)
	})
}

func TestDamagedLines(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	bits := strings.Fields(`" \ \" \x \u00 [ ] { } , : - -1 ? % + = / 0 e # null`)
	bits = append(bits, "", "", " ", "  ", "\t", "\n", "\xff", ", ", " : ")
	for _, e := range slices.Concat(examples, pastedExamples) {
		tasks := twoTasks(t, formats(e.format), e.header)
		for range 400 {
			line := e.line
			for range 1 + random.IntN(3) {
				start := random.IntN(len(line) + 1)
				end := min(len(line), start+random.IntN(1<<random.IntN(9)))
				line = line[:start] + bits[random.IntN(len(bits))] + line[end:]
			}
			survive(t, tasks, line)
		}
	}
}

func FuzzPastedFormats(f *testing.F) {
	f.Add("log_format a escape=none '"+combinedFormat+"' ' $upstream_addr';", combined+" a, b")
	f.Add(`$remote_addr:$remote_port $request $host$uri$is_args$args|$upstream_status`, "::1:80 GET / HTTP/1.1 h/a?b|1 : 2")
	f.Add(`LogFormat "%h %{%d/%b/%Y %T}t.%{msec_frac}t \"%m %U%q %H\" %D" a`, `::1 10/Mar/2026 08:00:00.000 "GET /a HTTP/1.1" 7`)
	f.Add(`log-format "%ci:%cp [%tr] %hr %{+Q}r %[src]"`, `::1:80 [10/Mar/2026:08:00:00.000] {a} "GET / HTTP/1.1" ::1`)
	f.Add(`[%START_TIME(%Y-%m-%d %T.%3f)%] "%REQ(USER-AGENT)%" %DURATION%`, `[2026-03-10 08:00:00.000] "a" b" 5`)
	f.Add(`$http_user_agent|$request|$upstream_status, $upstream_addr, $remote_user`, `a|b|GET /a|b HTTP/1.1|1, 2, a:1, b:2, c d`)
	f.Add(`(?P<request>.*) (?P<status>\d+)?`, "GET / HTTP/1.1 200")
	f.Fuzz(func(t *testing.T, format, message string) {
		if _, err := planFor(formats(format), everything); err == nil {
			survive(t, twoTasks(t, formats(format), ""), message)
		}
	})
}

func FuzzEnvelopes(f *testing.F) {
	names := []string{"syslog", "syslog", "cri", "compose", "docker", "json", "timestamp"}
	for i, message := range []string{
		`<1>1 - - - - - [a b="c"] 200`, "Mar 10 08:00:00 h t: 200", "2026-03-10T08:00:00Z stdout F 200", "a | 200", `{"log":"200\n"}`, `[{"message":200}]`,
		"2026-03-10T08:00:00Z 200",
	} {
		f.Add(uint8(i), message)
	}
	f.Fuzz(func(t *testing.T, which uint8, message string) {
		bolt := &parse.Bolt{Format: []string{"$status"}, Envelope: []string{names[int(which)%len(names)]}}
		survive(t, twoTasks(t, bolt, ""), message)
	})
}

// FuzzJSON compares the scanner with encoding/json on the objects that both accept.
func FuzzJSON(f *testing.F) {
	f.Add(`{"a":"x\ud83d\ude00\n","b":[1,{"c":null}], "a" : -1.5e3,"\u0064":true}`)
	f.Fuzz(func(t *testing.T, message string) {
		decode := func(text []byte) (members map[string]any) {
			decoder := json.NewDecoder(bytes.NewReader(text))
			decoder.UseNumber()
			_ = decoder.Decode(&members) // What is not an object stays nil.
			return members
		}
		want := decode([]byte(message))
		if want == nil || !json.Valid([]byte(message)) || !utf8.ValidString(message) || strings.Count(message, "[")+strings.Count(message, "{") > 64 {
			return
		}
		for key, value := range want {
			if value == "-" {
				want[key] = nil
			}
		}
		d := newDirect(t, formats("json"), uses(tuple.ExtraField))
		out := d.execute(d.frameOf(message, message)) // The second time, its keys are known.
		if out.Len() != 2 {
			t.Fatalf("rejected: %v", d.reasons)
		}
		for row := range 2 {
			if got := decode(out.Column(0).Bytes(row)); !reflect.DeepEqual(got, want) {
				t.Fatalf("got %v, want %v", got, want)
			}
		}
	})
}

func FuzzDetect(f *testing.F) {
	for _, e := range examples {
		f.Add(e.header, e.line)
	}
	f.Fuzz(func(t *testing.T, first, second string) {
		if found, ok, _ := parse.Detect([]string{first, second}, nil); ok {
			if _, err := planFor(&found.Bolt, everything); err != nil {
				t.Fatalf("the detected options are refused: %v", err)
			}
		}
	})
}
