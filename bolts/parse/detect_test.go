package parse_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/tuple"
)

func detect(t *testing.T, formats []string, messages ...string) parse.Detection {
	t.Helper()
	found, ok, err := parse.Detect(messages, formats)
	if !ok || err != nil {
		t.Fatalf("nothing was detected in %q: %v", messages, err)
	}
	return found
}

func TestEveryPresetIsDetectedInEveryEnvelope(t *testing.T) {
	wraps := map[string]func(string) string{
		"":        func(line string) string { return "\ufeff" + line + "\r\n" },
		"syslog":  func(line string) string { return "<190>Mar 10 08:00:00 web nginx: " + line },
		"cri":     func(line string) string { return "2026-03-10T08:00:00Z stdout F " + line },
		"compose": func(line string) string { return "web-1  | " + line },
		"docker": func(line string) string {
			return `{"log":` + strconv.Quote(line+"\n") + `,"time":"2026-03-10T08:00:00Z"}`
		},
		"json": func(line string) string { return `[{"host":"a","path":"/log","message":` + strconv.Quote(line) + `}]` },
		"json cri": func(line string) string {
			return `{"log":` + strconv.Quote("2026-03-10T08:00:00Z stdout F "+line) + `}`
		},
	}
	for _, e := range examples {
		for envelope, wrap := range wraps {
			if e.format == "haproxy" && envelope != "" {
				continue // It skips whatever comes before its first field.
			}
			messages := []string{wrap(e.line), wrap(e.line)}
			if e.header != "" {
				messages = slices.Insert(messages, 0, wrap(e.header))
			}
			bolt := detect(t, nil, messages...).Bolt
			if got := strings.Join(slices.Concat(bolt.Format, bolt.Envelope), " "); got != strings.TrimSpace(e.format+" "+envelope) {
				t.Errorf("%s in %q was taken for %s", e.format, envelope, got)
			}
		}
	}
}

func TestDetectionSaysWhatIsOpen(t *testing.T) {
	for _, c := range []struct {
		lines, given []string
		formats      string
		doubt        string
	}{
		{[]string{combined, "junk", combined, common}, nil, "[combined common]", ""},
		{[]string{combined + " 0.125"}, nil, "[combined]", `go on after the last field of combined, as with " 0.125"`},
		{[]string{"192.0.2.9 " + combined}, nil, "[vhost_combined]", "The first word is taken for the host"},
		{[]string{combined + ` "h.test"`}, nil, "[main]", "X-Forwarded-For"},
		{[]string{combined + ` "192.0.2.9, 10.0.0.1"`}, nil, "[main]", ""},
		{[]string{`time="2026-03-10 08:00:00" status=200`}, nil, "[logfmt]", "no zone"},
		{[]string{`{"time":"10/03/2026","status":200}`}, nil, "[json]", `time is kept as text, since it has values such as "10/03/2026"`},
		{[]string{"7 8"}, []string{"log_format a '$x $y';", "log_format b '$y $x';"}, "[log_format a '$x $y';]", "fits log_format b as well as it fits log_format a"},
	} {
		found := detect(t, c.given, c.lines...)
		doubts := strings.Join(found.Doubts, "\n")
		if fmt.Sprint(found.Bolt.Format) != c.formats || !strings.Contains(doubts, c.doubt) || c.doubt == "" && doubts != "" {
			t.Errorf("%q gave %v, with the doubts %q", c.lines, found.Bolt.Format, doubts)
		}
	}
}

func TestKeysBecomeTypedFields(t *testing.T) {
	found := detect(t, nil,
		`{"Created At":"2026-03-10T08:00:00Z","status":200,"http_referer":"-","tries":1,"share":1,"latency":3,"user_id":7,"code":"007","ok":true,"tags":[],"upstream_status":"200"}`,
		`{"Created At":"2026-03-10T08:00:01Z","status":"ok","tries":"2","share":0.5,"latency":"-","code":1}`)
	var got []string
	for _, field := range found.Bolt.Fields {
		got = append(got, strings.TrimSuffix(strings.TrimSuffix(field.Name+"<"+field.From, "<")+":"+field.Type.String(), ":"+parse.Field{}.Type.String()))
	}
	const want = "status:string referer time<Created At tries:int share:float latency:float user_id code ok:bool tags:json upstream_status extra"
	if strings.Join(got, " ") != want {
		t.Errorf("got  %s\nwant %s", strings.Join(got, " "), want)
	}
}

func TestWhatIsNoLogIsNotDetected(t *testing.T) {
	for _, text := range []string{"", "\n \n", "\x00\x01\x02\xff", "Dear all, hello\nthis is a letter\nand no log\nat all\nso, there", "Dear all, hello\nprose, with, commas\non, most, lines\nis no, table"} {
		if found, ok, _ := parse.Detect([]string{text}, nil); ok {
			t.Errorf("%q was taken for %v", text, found.Bolt.Format)
		}
	}
}

// summary spells a detected bolt's options on one line.
func summary(b parse.Bolt) string {
	words := []string{strings.Join(b.Format, ","), strings.Join(b.Envelope, ",")}
	for _, field := range slices.Concat(b.EnvelopeFields, b.Fields) {
		word := strings.TrimSuffix(field.Name+"<"+field.From, "<")
		if field.Type != tuple.Any {
			word += ":" + field.Type.String()
		}
		words = append(words, word)
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

func TestDetectionOfSamplesAsFleetsShipThem(t *testing.T) {
	const starting = `{"level":"info","ts":1773129600.5,"logger":"admin.api","method":"POST","host":"localhost","uri":"/load"}`
	caddy := examples[slices.IndexFunc(examples, func(e example) bool { return e.format == "caddy" })].line
	blank := stamp + " stdout F "
	for want, messages := range map[string][]string{
		"caddy":                   append(slices.Repeat([]string{starting}, 20), caddy),
		"combined cri":            {blank, blank, blank + combined, blank, stamp + " stdout P " + head, blank + combined[len(head):]},
		"common":                  {compressed("zstd", common+"\n"+common)},
		"common otlp service pod": {otlpMessages()["gzip"]},
		"json json pod uri path query status extra":             {`{"kubernetes":{"pod_name":"a"},"log":"{\"status\":200,\"uri\":\"/\"}"}`},
		"combined,syslog > common hostname app":                 {combined, combined, "Mar 10 08:00:00 web nginx: " + common},
		"json status latency:float took extra":                  {`{"status":200,"latency":"1.2ms","took":"5ms"}`},
		"json status time<date extra":                           {`{"date":1773129600.5,"status":200}`},
		"json status time<start_time wait_time:float extra":     {`{"start_time":"1773129600000","status":200,"wait_time":7}`},
		"json status upstream_time:[]float waits:[]float extra": {`{"status":200,"upstream_time":"0.5","waits":"0.5, 1"}`},
	} {
		if got := summary(detect(t, nil, messages...).Bolt); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	for _, line := range []string{"192.0.2.1|GET|/a?b=1|200", "ip=192.0.2.1|request=GET / HTTP/1.1|status=200", "a=1|b=2 c=3",
		"ip=192.0.2.1, status=200", "ip=192.0.2.1; status=200"} {
		if found, ok, _ := parse.Detect([]string{line, line}, nil); ok {
			t.Errorf("%q was taken for %v", line, found.Bolt.Format)
		}
	}
	if found, ok, _ := parse.Detect([]string{framed(1, nil, avroExample)}, nil); ok || !strings.Contains(fmt.Sprint(found.Doubts), "Confluent") {
		t.Errorf("a framed message gives %v", found)
	}
}
