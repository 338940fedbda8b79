//go:build samplelogs

package parse_test

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/tuple"
)

// Each sample is read a second time here, with regular expressions and the standard library, by a
// function that returns the values of a line, or nil if it is no access line.
type values map[string]any

func sample(t *testing.T, name string) []string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(os.Getenv("DOWNSPOUT_SAMPLE_LOGS"), name))
	if err == nil && strings.HasSuffix(name, ".gz") {
		text, err = io.ReadAll(must(gzip.NewReader(bytes.NewReader(text))))
	}
	if err != nil {
		t.Fatalf("set DOWNSPOUT_SAMPLE_LOGS to the folder of sample logs: %v", err)
	}
	return strings.Split(strings.TrimSuffix(strings.ReplaceAll(string(text), "\r\n", "\n"), "\n"), "\n")
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func text(s string) any {
	if s == "-" {
		return nil
	}
	return s
}

func number(s string, perUnit float64) any {
	if s == "-" || s == "-1" {
		return nil
	}
	return must(strconv.ParseFloat(s, 64)) / perUnit
}

func list(s string, item func(string) any) any {
	if s == "-" {
		return nil
	}
	var items []any
	for part := range strings.SplitSeq(s, ", ") {
		items = append(items, item(part))
	}
	return items
}

func (v values) withURI(uri string) values {
	path, query, found := strings.Cut(uri, "?")
	if v["uri"], v["path"], v["query"] = uri, path, nil; found {
		v["query"] = query
	}
	return v
}

func (v values) withRequest(request string) values {
	words := strings.Split(request, " ")
	v["request"], v["method"], v["protocol"] = request, words[0], words[2]
	return v.withURI(words[1])
}

var combinedPattern = regexp.MustCompile(`^(\S+) - (\S+) \[(.*?)\] "(.*?)" (\d+) (\S+)(?: "([^"]*)" "([^"]*)("?))?(.*)$`)

// combinedThen reads a common or combined line, and gives the rest of it to more.
func combinedThen(more func(v values, rest string)) func(string) values {
	return func(line string) values {
		m := combinedPattern.FindStringSubmatch(line)
		v := values{"remote_addr": m[1], "remote_user": text(m[2]), "time": must(time.Parse("02/Jan/2006:15:04:05 -0700", m[3])),
			"status": number(m[5], 1), "bytes": cmp.Or(number(m[6], 1), any(0.0))}.withRequest(m[4])
		if m[7] != "" {
			v["referer"], v["user_agent"], v["truncated"] = text(must(strconv.Unquote(`"`+m[7]+`"`))), text(m[8]), m[9] == ""
		}
		if more != nil {
			delete(v, "truncated")
			more(v, strings.TrimSpace(m[10]))
		}
		return v
	}
}

func ingressTail(v values, rest string) {
	const items = `((?:\S+, )*\S+)`
	m := regexp.MustCompile(`^(\d+) (\S+) \[(.*?)\] \[\] ` + strings.Repeat(items+" ", 4) + `(\w+)$`).FindStringSubmatch(rest)
	plain := func(s string) any { return number(s, 1) }
	v["request_length"], v["request_time"], v["proxy_upstream_name"], v["req_id"] = plain(m[1]), plain(m[2]), m[3], m[8]
	v["upstream_addr"], v["upstream_response_length"] = list(m[4], text), list(m[5], plain)
	v["upstream_response_time"], v["upstream_status"] = list(m[6], plain), list(m[7], plain)
}

func loadBalancerLine(line string) values {
	m := regexp.MustCompile(`(\S+Z) \S+ (\S+):(\d+) (\S+) (\S+) (\S+) (\S+) (\d+) (\S+) (\d+) (\d+) "(.*?)" "(.*?)" (\S+) `).FindStringSubmatch(line)
	v := values{"time": must(time.Parse(time.RFC3339, m[1])), "remote_addr": m[2], "remote_port": number(m[3], 1), "upstream_addr": list(m[4], text),
		"target_processing_time": number(m[6], 1), "status": number(m[8], 1), "request_length": number(m[10], 1), "bytes": number(m[11], 1),
		"user_agent": text(m[13]), "ssl_cipher": text(m[14]), "request_time": nil}.withRequest(m[12])
	if m[6] != "-1" {
		v["request_time"] = number(m[5], 1).(float64) + number(m[6], 1).(float64) + number(m[7], 1).(float64)
	}
	parts := regexp.MustCompile(`^\w+://([^:/]*):\d+([^?]*)`).FindStringSubmatch(v["uri"].(string))
	v["host"], v["path"] = text(parts[1]), parts[2]
	return v
}

func haproxyLine(line string) values {
	m := regexp.MustCompile(`: (\S+):\d+ \[(.*?)\] (\w+)~ (\w+)/(\w+) \d+/\d+/\d+/(\d+)/(\d+) (\d+) (\d+) .*?\{(.*?)\} \{\} "(.*)"$`).FindStringSubmatch(line)
	if m == nil {
		return nil
	}
	return values{"remote_addr": m[1], "time": must(time.Parse("02/Jan/2006:15:04:05", m[2])), "frontend": m[3], "backend": m[4], "server": m[5],
		"response_time": number(m[6], 1000), "request_time": number(m[7], 1000), "status": number(m[8], 1), "bytes": number(m[9], 1),
		"request_headers": m[10]}.withRequest(m[11])
}

func caddyLine(line string) values {
	var entry struct {
		Msg          string
		TS           json.Number
		Duration     float64
		Size, Status float64
		Request      struct {
			ClientIP                 string `json:"client_ip"`
			Proto, Method, Host, URI string
			Headers                  map[string][]string
		}
	}
	if err := json.Unmarshal([]byte(strings.TrimPrefix(line, "caddy  | ")), &entry); err != nil || entry.Msg != "handled request" {
		return nil
	}
	request := entry.Request
	if host, _, err := net.SplitHostPort(request.Host); err == nil {
		request.Host = host
	}
	return values{"time": time.Unix(0, 0).Add(must(time.ParseDuration(entry.TS.String() + "s"))), "remote_addr": request.ClientIP, "host": request.Host,
		"method": request.Method, "protocol": request.Proto, "status": entry.Status, "bytes": entry.Size, "request_time": entry.Duration,
		"user_agent": request.Headers["User-Agent"][0]}.withURI(request.URI)
}

func nginxJSONLine(line string) values {
	var v values
	if err := json.Unmarshal([]byte(line), &v); err != nil {
		panic(err)
	}
	want := values{"time": must(time.Parse(time.RFC3339, v["time"].(string))), "method": v["method"], "status": v["status"],
		"bytes": v["body_bytes"], "request_time": v["request_time"], "remote_addr": nil}
	return want.withURI(v["uri"].(string))
}

// extendedLine reads lines under #Fields, whose time-taken has perSecond units in a second.
func extendedLine(perSecond float64, decode func(string) string) func(string) values {
	var names []string
	return func(line string) values {
		if strings.HasPrefix(line, "#Fields:") {
			names = strings.Fields(line)[1:]
		}
		if line[0] == '#' {
			return values{}
		}
		get := func(name string) string { return strings.Fields(line)[slices.Index(names, name)] }
		return values{"time": must(time.Parse(time.DateTime, get("date")+" "+get("time"))), "remote_addr": get("c-ip"), "method": get("cs-method"),
			"path": get("cs-uri-stem"), "query": text(get("cs-uri-query")), "status": number(get("sc-status"), 1), "bytes": number(get("sc-bytes"), 1),
			"referer": text(get("cs(Referer)")), "user_agent": text(decode(get("cs(User-Agent)"))), "request_time": number(get("time-taken"), perSecond)}
	}
}

func same(got, want any) bool {
	switch want := want.(type) {
	case time.Time:
		return got == want.UTC()
	case float64:
		value, err := strconv.ParseFloat(fmt.Sprint(got), 64)
		return err == nil && math.Abs(value-want) < 1e-12
	case []any:
		items, _ := got.([]any)
		return slices.EqualFunc(items, want, same)
	}
	return (got == nil) == (want == nil) && fmt.Sprint(got) == fmt.Sprint(want)
}

func TestSampleLogs(t *testing.T) {
	const timed = combinedFormat + ` "$http_x_forwarded_for" $upstream_response_time`
	plain := combinedThen(nil)
	twice := func(s string) string { return must(url.PathUnescape(must(url.PathUnescape(s)))) }
	for name, s := range map[string]struct {
		bolt           *parse.Bolt
		read           func(string) values
		rows, rejected int
	}{
		"apache-combined-small.log": {formats("combined"), plain, 5, 0},
		"apache-combined.log":       {formats("combined"), plain, 10_000, 0},
		"apache-common.log":         {formats("common"), plain, 10, 0},
		"aws-alb.log":               {formats("alb"), loadBalancerLine, 63, 0},
		"aws-elb-classic.log":       {formats("elb"), loadBalancerLine, 2, 0},
		"caddy-json-compose.log":    {&parse.Bolt{Format: []string{"caddy"}, Envelope: []string{"compose"}}, caddyLine, 4, 35},
		"caddy-json.log":            {formats("caddy"), caddyLine, 4, 0},
		"cloudfront-2019.log":       {formats("cloudfront"), extendedLine(1, twice), 3, 0},
		"cloudfront.log.gz":         {formats("cloudfront"), extendedLine(1, twice), 66, 0},
		"haproxy-http.log":          {formats("haproxy"), haproxyLine, 13, 4},
		"iis-w3c.log":               {formats("w3c"), extendedLine(1000, strings.NewReplacer("+", " ").Replace), 210, 0},
		"ingress-nginx.log":         {formats("ingress_nginx"), combinedThen(ingressTail), 29, 0},
		"nginx-combined.log":        {formats("combined", "common"), plain, 8, 0},
		"nginx-json.log":            {formats("json"), nginxJSONLine, 14, 0},
		"nginx-main.log": {formats("main"), combinedThen(func(v values, rest string) {
			v["http_x_forwarded_for"] = text(strings.Trim(rest, `"`))
		}), 1000, 0},
		"nginx-timed.log": {formats(timed, timed+" $request_time"), combinedThen(func(v values, rest string) {
			words := append(strings.Fields(rest), "-")
			v["upstream_response_time"], v["request_time"] = list(words[1], func(s string) any { return number(s, 1) }), number(words[2], 1)
		}), 14, 0},
		"traefik-clf.log": {formats("traefik"), combinedThen(func(v values, rest string) {
			words := strings.Fields(strings.ReplaceAll(rest, `"`, ""))
			v["request_count"], v["router_name"], v["service_url"] = number(words[0], 1), words[1], words[2]
			v["request_time"] = number(strings.TrimSuffix(words[3], "ms"), 1000)
		}), 2, 0},
	} {
		t.Run(name, func(t *testing.T) {
			lines := sample(t, name)
			r := run(t, s.bolt, everything.With(tuple.OffsetField), lines...)
			rows, letters := r.rows.Tuples(), r.DeadLetters()
			if len(rows) != s.rows || len(letters) != s.rejected {
				t.Fatalf("got %d rows and the dead letters %q; want %d and %d", len(rows), r.reasons(), s.rows, s.rejected)
			}
			for i, line := range lines {
				switch want := s.read(line); {
				case want == nil:
					if letters[0].Offset != int64(i) || !strings.Contains(letters[0].Reason, "expected") {
						t.Fatalf("line %d should be rejected with a reason; the next dead letter is %+v", i+1, letters[0])
					}
					letters = letters[1:]
				case len(want) > 0:
					for field, value := range want {
						if got := rows[0].Value(field); !same(got, value) {
							t.Fatalf("line %d: %s is %#v, want %#v", i+1, field, got, value)
						}
					}
					rows = rows[1:]
				}
			}
		})
	}
}

// The expected file is what another project's parser makes of the sample.
func TestSampleAgainstAnotherParser(t *testing.T) {
	rows := run(t, formats("combined", "common"), everything, sample(t, "nginx-combined.log")...).rows
	expected := strings.Join(sample(t, "nginx-combined.expected.yaml"), "\n")
	for key, field := range map[string]string{
		"protocol": "protocol", "referer": "referer", "remoteIp": "remote_addr", "requestMethod": "method",
		"requestUrl": "uri", "responseSize": "bytes", "status": "status", "userAgent": "user_agent", "timestamp": "time",
	} {
		var want []string
		for _, m := range regexp.MustCompile(`(?m)^ +`+key+`: "?(.*?)"?$`).FindAllStringSubmatch(expected, -1) {
			if field == "bytes" || field == "status" {
				m[1] = strings.TrimSuffix(m[1], ".0")
			}
			want = append(want, strings.Replace(m[1], ".000000000Z", "Z", 1))
		}
		if got := rows.Strings(field); !slices.Equal(got, want) {
			t.Errorf("%s is %q, want %q", field, got, want)
		}
	}
}
