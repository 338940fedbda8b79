package parse_test

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/spouts/file"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

const (
	stamp  = "2026-03-10T08:00:01.5Z"
	theRow = `{"remote_addr":"192.0.2.1","bytes":12}`
)

func wrapped(format string, envelopes ...string) *parse.Bolt {
	return &parse.Bolt{Format: []string{format}, Envelope: envelopes}
}

func named(names ...string) (fields []parse.Field) {
	for _, name := range names {
		fields = append(fields, parse.Field{Name: name})
	}
	return fields
}

func dockerLine(text, stream string) string {
	return `{"log":` + strconv.Quote(text) + `,"stream":"` + stream + `","time":"` + stamp + `"}`
}

func TestVariantsOfEnvelopes(t *testing.T) {
	for name, starts := range map[string][]string{
		"syslog": {
			"Mar 10 08:00:00 web web nginx: ", "Mar 10 08:00:00 web local7.info nginx: ", "<190>nginx: ", "<6>", "120 <190>Mar 10 08:00:00 web nginx: ",
			"<190>Mar 10 2026 08:00:00 web nginx: ", "2026-03-10 08:00:00 web nginx[7]: ", "Mar 10 08:00:00.123 ::1 nginx: ",
		},
		"compose":   {"\x1b[36mweb_1  |\x1b[0m ", "\x1b[36mweb-1  | \x1b[0m", "web| ", "\x1b[2K\x1b[33;1mweb-1 |\x1b[0m "},
		"cri":       {stamp + " stderr F:x "},
		"timestamp": {stamp + " "},
	} {
		d := newDirect(t, wrapped("common", name), everything)
		for _, start := range starts {
			d.check(name, lineCase{start + common, theRow})
		}
	}
}

func TestAnEnvelopesValuesAreKept(t *testing.T) {
	bolt := wrapped("common", "json", "cri")
	bolt.EnvelopeFields = append(named("pod", "namespace", "stream", "time"), parse.Field{Name: "shard", From: "kubernetes.labels.shard", Type: tuple.Int})
	line := strconv.Quote(stamp + " stdout F " + common)
	run(t, bolt, everything,
		`{"log":`+line+`,"kubernetes":{"pod_name":"a","namespace_name":"shop","labels":{"shard":"7"}}}`,
		`{"message":`+line+`,"kubernetes":{"pod":{"name":"b"},"namespace":"shop"}}`,
	).has(t, `{"pod":"a","namespace":"shop","shard":7,"stream":"stdout",`+atEight+`}`, `{"pod":"b","namespace":"shop","shard":null}`)

	bolt.EnvelopeFields = named("hostname")
	run(t, bolt, everything,
		`{"message":`+line+`,"host":{"name":"filebeat"}}`,
		`{"message":`+line+`,"host":"vector"}`,
		`{"log":`+line+`,"host":"shop.example","hostname":"fluent-bit"}`,
	).has(t, `{"hostname":"filebeat"}`, `{"hostname":"vector"}`, `{"hostname":"fluent-bit"}`)

	bolt = wrapped("json", "syslog")
	bolt.EnvelopeFields = named("time", "hostname", "app")
	header := "<190>1 " + stamp + " web nginx 7 - - "
	run(t, bolt, everything, header+`{"status":200}`, header+`{"app":"own",`+atEight+`}`).
		has(t, `{"status":200,"hostname":"web","app":"nginx","time":"`+stamp+`"}`, `{"app":"own",`+atEight+`}`)

	bolt.EnvelopeFields = named("hostnam")
	if _, err := planFor(bolt, everything); err == nil || !strings.Contains(err.Error(), `did you mean "hostname"?`) {
		t.Errorf("a misspelt value gives %v", err)
	}
}

func TestEachFormatHasItsOwnEnvelope(t *testing.T) {
	bolt := formats("syslog > common", "docker > $status", "json>cri>common", "common")
	bolt.EnvelopeFields = named("hostname")
	check(t, bolt, everything, []lineCase{
		{"Mar 10 08:00:00 web nginx: " + common, `{"bytes":12,"hostname":"web"}`},
		{dockerLine("404\n", "stdout"), `{"status":404}`},
		{`{"message":` + strconv.Quote(stamp+" stdout F "+common) + `}`, theRow},
		{common, `{"bytes":12,"hostname":null}`},
		{"Mar 10 08:00:00 web nginx: " + head + "junk", "does not fit common"},
	})
}

func TestALineSplitAtAnyByteIsJoined(t *testing.T) {
	cri, docker := newDirect(t, wrapped("combined", "cri"), everything), newDirect(t, wrapped("combined", "docker"), everything)
	const whole = `{"remote_addr":"192.0.2.1","uri":"/a?b=1","user_agent":"curl/8","truncated":false}`
	for at := range len(combined) + 1 {
		first, rest := combined[:at], combined[at:]
		cri.check("cri", lineCase{stamp + " stdout P " + first + "\n" + stamp + " stdout F " + rest, whole})
		docker.check("docker", lineCase{dockerLine(first, "stdout") + "\n" + dockerLine(rest+"\n", "stdout"), whole})
	}
}

func TestThePartsOfSeveralStreamsAreKeptApart(t *testing.T) {
	part := func(pod, rest string) string {
		return `{"pod":"` + pod + `","log":` + strconv.Quote(stamp+" "+rest) + `}`
	}
	run(t, wrapped("common", "json", "cri"), uses("uri"),
		part("a", `stdout P `+head+`"GET /a`), part("b", `stdout P `+head+`"GET /b`), part("a", `stderr P `+head+`"GET /c`),
		part("a", `stdout P a`), part("a", "stdout F "+common),
		part("b", `stdout F b HTTP/1.1" 200 1`), part("a", `stdout F a HTTP/1.1" 200 1`),
	).has(t, `{"uri":"/a?b=1"}`, `{"uri":"/bb"}`, `{"uri":"/aaa"}`).rejects(t, "ends in the middle of a line")
}

func TestPartsPastTheLimitAreADeadLetter(t *testing.T) {
	d := newDirect(t, wrapped("common", "cri"), everything)
	d.execute(d.frameOf(slices.Repeat([]string{stamp + " stdout P " + strings.Repeat("x", 1<<20)}, 16)...))
	if len(d.reasons) != 1 || !strings.Contains(d.reasons[0].Error(), "more than 16 MiB") {
		t.Errorf("got %v", d.reasons)
	}
}

func TestARestartBetweenTwoPartsGivesOneRow(t *testing.T) {
	state, rows := t.TempDir(), &topologytest.Collector{}
	before := stamp + " stdout P " + combined[:50] + "\n" + stamp + " stderr F " + combined + "\n"
	path := writeFile(t, "0.log", before)
	start := func(follow bool) *topologytest.Running {
		spout := &file.Spout{Paths: []string{path}, Follow: follow}
		return topologytest.Start(t, pipeline(spout, wrapped("combined", "cri"), rows), engine.Options{State: state})
	}
	first := start(true)
	eventually(t, "the whole line", func() bool { return len(rows.JSON()) == 1 })
	if err := first.Stop(); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(before+stamp+" stdout F "+combined[50:]+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	second := start(false)
	if err := second.Wait(); err != nil {
		t.Fatal(err)
	}
	result{second, rows}.has(t, theRow, theRow).rejects(t)
}
