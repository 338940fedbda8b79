package syslog

import (
	"bytes"
	"testing"
)

const logLine = `192.0.2.1 - - [10/Mar/2026:08:00:00 +0000] "GET /a: HTTP/1.1" 200 5`

var headers = []struct {
	header    string
	priority  int
	host, app string
}{
	{"<190>Mar 10 08:00:00 web-1 nginx: ", 190, "web-1", "nginx"},
	{"<190>Mar  1 08:00:00 nginx: ", 190, "", "nginx"},
	{"<134>Mar 10 08:00:00 haproxy[7]: ", 134, "", "haproxy"},
	{"<134>Dec 31 23:59:59 2001:db8::1 haproxy[7]: ", 134, "2001:db8::1", "haproxy"},
	{"<134>Dec 31 23:59:59 2001:db8:: docker/web[7]: ", 134, "2001:db8::", "docker/web"},
	{"<13>2026-03-10T08:00:00.123456+01:00 web-1 nginx: ", 13, "web-1", "nginx"},
	{"<6>2026-03-10T08:00:00.123456+00:00 ", 6, "", ""},
	{"<0>", 0, "", ""},
	{"<134>1 2026-03-10T08:00:00.1Z lb haproxy 7 - - ", 134, "lb", "haproxy"},
	{"<134>1 - - - - - - \uFEFF", 134, "", ""},
	{`<134>1 - lb app 7 id [a@1 x="] \" [" y="\\"][b@1] `, 134, "lb", "app"},
	{"", noPriority, "", ""},
}

func TestHeadersComeOff(t *testing.T) {
	for _, c := range headers {
		for _, text := range []string{logLine, `{"time": "08:00", "a": 1}`, `{ "a": 1}`, "[x] y", "2001:db8:: - -", "1 - x", ""} {
			m := parse([]byte(c.header + text))
			if m.priority != c.priority || string(m.host) != c.host || string(m.app) != c.app || string(m.text) != text {
				t.Errorf("%q gave %d, %q, %q and %q", c.header+text, m.priority, m.host, m.app, m.text)
			}
		}
	}
}

func TestWhatIsNoHeaderStays(t *testing.T) {
	for raw, want := range map[string]string{
		"<192>x":                           "<192>x",
		"<>x":                              "<>x",
		"<html>":                           "<html>",
		"<1":                               "<1",
		"<13>Foo 10 08:00:00 host app: x":  "Foo 10 08:00:00 host app: x",
		"<13>1 GET / 200 5 - - x":          "1 GET / 200 5 - - x",
		`<13>1 - host app - - [a x="]" y`:  `1 - host app - - [a x="]" y`,
		"<13>Mar 10 08:00:00 host no tags": "host no tags",
	} {
		if got := parse([]byte(raw)).text; string(got) != want {
			t.Errorf("%q gave %q", raw, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range headers {
		f.Add([]byte(c.header + logLine))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		m := parse(raw)
		if !bytes.HasSuffix(raw, m.text) || m.priority > maxPriority || m.priority == noPriority && len(m.text) != len(raw) {
			t.Errorf("%q gave %+v", raw, m)
		}
	})
}
