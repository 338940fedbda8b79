package parse_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/tuple"
)

const (
	when        = `[10/Mar/2026:08:00:00 +0000]`
	atEight     = `"time":"2026-03-10T08:00:00Z"`
	afterUser   = ` ` + when + ` "GET / HTTP/1.1" 200 5 "-" "t/1"`
	twoReadings = "more than one of its fields"
)

// checkFormats parses each format's lines with everything wanted.
func checkFormats(t *testing.T, cases map[string][]lineCase) {
	t.Helper()
	for format, lines := range cases {
		d := newDirect(t, formats(format), everything)
		for _, c := range lines {
			d.check(format, c)
		}
	}
}

func TestAListBeforeItsOwnSeparator(t *testing.T) {
	checkFormats(t, map[string][]lineCase{
		`{"urt": $upstream_response_time, "ip": "$remote_addr"}`: {
			{`{"urt": 0.120, "ip": "192.0.2.1"}`, `{"upstream_response_time":[0.12],"remote_addr":"192.0.2.1"}`},
			{`{"urt": 0.001, - : 0.120, "ip": "192.0.2.1"}`, `{"upstream_response_time":[0.001,null,0.12]}`},
			{`{"urt": -, "ip": "192.0.2.1"}`, `{"upstream_response_time":null}`},
		},
		`{"us": $upstream_status, "rt": $request_time}`: {{`{"us": 502, 200, "rt": 0.006}`, `{"upstream_status":[502,200],"request_time":0.006}`}},
		`xff=$http_x_forwarded_for, host=$host`: {
			{`xff=192.0.2.1, host=example.com`, `{"host":"example.com"}`},
			{`xff=192.0.2.1, 192.0.2.2, host=example.com`, `{"http_x_forwarded_for":"192.0.2.1, 192.0.2.2","host":"example.com"}`},
		},
		`to: $upstream_addr: $request $status`: {
			{`to: 192.0.2.5:80 : 192.0.2.6:80: GET / HTTP/1.1 200`, `{"upstream_addr":["192.0.2.5:80","192.0.2.6:80"],"request":"GET / HTTP/1.1"}`},
			{`to: -: GET /a HTTP/1.1 200`, `{"upstream_addr":null,"uri":"/a"}`},
		},
		`$upstream_status, $request_time`: {
			{`200, 0.006`, `{"upstream_status":[200],"request_time":0.006}`},
			{`502, 200, 0.006`, `{"upstream_status":[502,200],"request_time":0.006}`},
		},
		`$host, $upstream_addr, $upstream_status, $upstream_response_time, $status`: {
			{`h, a:1, 200, 0.1, 200`, `{"upstream_addr":["a:1"],"upstream_status":[200],"upstream_response_time":[0.1]}`},
			{`h, 10.0.0.1:1, 10.0.0.2:1, 502, 200, 0.1, 0.2, 200`,
				`{"upstream_addr":["10.0.0.1:1","10.0.0.2:1"],"upstream_status":[502,200],"upstream_response_time":[0.1,0.2],"status":200}`},
		},
		`$upstream_addr:$status`:                      {{`192.0.2.5:80:200`, `{"upstream_addr":["192.0.2.5:80"],"status":200}`}},
		`$upstream_status : $status`:                  {{`502 : 200 : 201`, `{"upstream_status":[502,200],"status":201}`}},
		`$upstream_status, $upstream_response_length`: {{`502, 200, 0, 7`, `{"upstream_status":[502,200]}`}, {`502, 200, 7`, twoReadings}},
		`$http_x_forwarded_for, $remote_addr, $status`: {
			{`192.0.2.1, 192.0.2.9, 200`, `{"remote_addr":"192.0.2.9"}`},
			{`192.0.2.1, 192.0.2.2, 192.0.2.9, 200`, `{"http_x_forwarded_for":"192.0.2.1, 192.0.2.2","remote_addr":"192.0.2.9"}`},
		},
	})
}

func TestATimeOfDayIsJoinedToItsDate(t *testing.T) {
	d := newDirect(t, formats("json", "logfmt"), uses("time", "extra"))
	for _, c := range []lineCase{
		{`{"date":"2026-03-10","time":"08:00:00"}`, `{` + atEight + `}`},
		{`{"time":"09:00:00.000+01:00","date":"2026-03-10"}`, `{` + atEight + `}`},
		{`{"date":"1999-01-01",` + atEight + `}`, `{` + atEight + `,"date":"1999-01-01"}`},
		{`{"date":"soon","time":"08:00:00"}`, "not a valid time"},
		{`date=2026/03/10 time=08:00:00 status=200`, `{` + atEight + `}`},
	} {
		d.check("json or logfmt", c)
	}
	lines := slices.Repeat([]string{`{"date":"2026-03-10","time":"08:00:00"}`}, 100)
	d = newDirect(t, formats("json"), uses("time"))
	if rows := d.execute(d.frameOf(lines...)).Len(); rows != len(lines) {
		t.Errorf("%d lines of one shape give %d rows: %v", len(lines), rows, d.reasons)
	}
}

func TestAUserNameDoesNotSwallowAField(t *testing.T) {
	const refused = "does not fit"
	lines := []lineCase{
		{`192.0.2.1 192.0.2.9 - -` + afterUser, refused},
		{`192.0.2.9 192.0.2.1, 192.0.2.2 -` + afterUser, refused},
		{`192.0.2.1 - - h.test` + afterUser, refused},
		{`192.0.2.1 - h.test -` + afterUser, refused},
		{`192.0.2.1 - 192.0.2.9 ann` + afterUser, refused},
		{`192.0.2.1 h.test - ann` + afterUser, refused},
		{`192.0.2.1 - h.test ann` + afterUser, refused},
		{`192.0.2.1 - ann TLSv1.3` + afterUser, refused},
		{`192.0.2.1 - ann https://h.test/` + afterUser, refused},
		{`192.0.2.1 - /C=US/O=Acme Inc/CN=ann` + afterUser, `{"remote_user":"/C=US/O=Acme Inc/CN=ann"}`},
		{`192.0.2.1 - ann 0.123` + afterUser, refused},
		{`192.0.2.1 - Ann E. Dijk` + afterUser, `{"remote_user":"Ann E. Dijk"}`},
		{`192.0.2.1 - Ann van Dijk` + afterUser, `{"remote_user":"Ann van Dijk"}`},
		{`192.0.2.1, 192.0.2.2 - -` + afterUser, `{"remote_addr":"192.0.2.1","remote_user":null}`},
		{`192.0.2.1, 192.0.2.2, ::1 - ann` + afterUser, `{"remote_addr":"192.0.2.1","remote_user":"ann"}`},
		{`192.0.2.1,192.0.2.2 - -` + afterUser, `{"remote_addr":"192.0.2.1"}`},
	}
	checkFormats(t, map[string][]lineCase{"combined": lines, combinedFormat: lines, "traefik": {
		{`192.0.2.1, 192.0.2.2 - -` + afterUser + ` 1 "r" "http://192.0.2.3" 3ms`, `{"remote_addr":"192.0.2.1","request_time":0.003}`},
	}})
}

func TestAValueThatHoldsItsSeparator(t *testing.T) {
	checkFormats(t, map[string][]lineCase{
		`$status $sent_http_content_type $host "$request"`: {
			{`200 text/html; charset=utf-8 example.com "GET / HTTP/1.1"`, `{"host":"example.com","sent_http_content_type":"text/html; charset=utf-8"}`},
		},
		`$sent_http_content_type $http_user_agent`: {{`text/html; charset=utf-8 Mozilla/5.0 (X11)`, `{"user_agent":"Mozilla/5.0 (X11)"}`}},
		`$host|$request|$status`: {
			{`example.com|GET /css?f=a|b HTTP/1.1|200`, `{"uri":"/css?f=a|b","status":200}`},
			{`example.com|GET /css?f=a|1 HTTP/1.1|200`, `{"uri":"/css?f=a|1","status":200}`},
			{`example.com|GET / HTTP/1.1|200|7`, "goes on after"},
		},
		`$status|$request|$http_user_agent`: {
			{`200|GET /a|b HTTP/1.1|curl/8`, `{"uri":"/a|b","user_agent":"curl/8"}`},
			{`200|GET /a HTTP/1.1|App | 1.0`, `{"uri":"/a","user_agent":"App | 1.0"}`},
		},
		`$request_uri|$http_referer|$status`: {
			{`/a|b|http://r.test/|200`, `{"uri":"/a|b","referer":"http://r.test/"}`},
			{`/a|http://r.test/?a|b|200`, `{"uri":"/a","referer":"http://r.test/?a|b"}`},
		},
		`$request_uri,$status,$http_user_agent,$host`: {
			{`/a?x=1,2,200,M (KHTML, like Gecko),h.test`, `{"uri":"/a?x=1,2","status":200,"user_agent":"M (KHTML, like Gecko)"}`},
			{`/a?x=1,404,200,M (KHTML, like Gecko),h.test`, twoReadings},
			{`/a,200,2345Explorer (KHTML, like Gecko),h.test`, `{"uri":"/a"}`},
		},
		`$request_uri,$status,$bytes_sent`:         {{`/a?x=1,2,200,5`, `{"uri":"/a?x=1,2","status":200,"bytes":5}`}, {`/a,9,5`, `{"status":9}`}},
		`$http_x_forwarded_for,$status`:            {{`192.0.2.1,192.0.2.2,200`, `{"http_x_forwarded_for":"192.0.2.1,192.0.2.2","status":200}`}},
		`$status $http_x_a $http_x_b`:              {{`200 a b c`, twoReadings}, {`200 a b`, `{"http_x_a":"a","http_x_b":"b"}`}},
		`$http_x_a|$http_x_b|$status`:              {{`a|b|c|200`, twoReadings}},
		`$status $http_user_agent $request_time`:   {{`200 Mozilla/5.0 (X11; Linux 5) Safari/1 0.5`, `{"user_agent":"Mozilla/5.0 (X11; Linux 5) Safari/1","request_time":0.5}`}},
		`$http_user_agent $host:$server_port`:      {{`a b h.test:80`, `{"user_agent":"a b","host":"h.test"}`}},
		`$http_user_agent $time_local $status`:     {{`a 5.0 10/Mar/2026:08:00:00 +0000 200`, `{"user_agent":"a 5.0",` + atEight + `}`}},
		`$status;$http_user_agent;$bytes_sent`:     {{`200;Mozilla/5.0 (X11; Linux);7`, `{"user_agent":"Mozilla/5.0 (X11; Linux)","bytes":7}`}},
		`$status,$http_user_agent,$http_referer`:   {{`200,A (KHTML, like Gecko),http://r.test/`, `{"user_agent":"A (KHTML, like Gecko)"}`}},
		`$geoip_city $status $request_time`:        {{`New York 200 0.5`, `{"geoip_city":"New York"}`}, {`Paris - 200 0.5 0.7`, "goes on after"}},
		`$status $host "$request"`:                 {{`200 extra h.test "GET / HTTP/1.1"`, "expected host"}},
		`$status $zone $host [$time_local]`:        {{`200 a 192.0.2.1 h.test ` + when, "expected host"}},
		`$remote_addr $http_x_id $http_user_agent`: {{`192.0.2.1 7 a b c`, `{"http_x_id":"7","user_agent":"a b c"}`}},
		`$scheme://$host$request_uri | $status`: {
			{`https://example.com- | 400`, `{"host":"example.com","uri":null}`},
			{`https://example.com* | 200`, `{"host":"example.com","uri":"*"}`},
			{`https://example.com/a- | 200`, `{"host":"example.com","uri":"/a-"}`},
		},
	})
}

func TestTheSearchForAReadingIsBounded(t *testing.T) {
	d := newDirect(t, formats(`$http_a|$http_b|$http_c|$http_d|$status`), everything)
	d.check("bars", lineCase{strings.Repeat("a|", 1<<19) + "x", "too many separators"})
}

func TestAQuoteThatTheServerDidNotEscape(t *testing.T) {
	const start = `192.0.2.1 - - ` + when + ` "GET / HTTP/1.1" 200 5 "-" `
	const route = ` 1 "r" "http://192.0.2.3" 3ms`
	const envoy = `[2026-03-10T08:00:00.533Z] "GET / HTTP/1.1" 200 - 0 4 0 - "-" `
	checkFormats(t, map[string][]lineCase{
		"traefik": {
			{start + `"Tab 10" Build/1"` + route, `{"user_agent":"Tab 10\" Build/1","request_count":1}`},
			{start + `"C:\new\"` + route, `{"user_agent":"C:\\new\\","router_name":"r"}`},
			{start + `""quoted""` + route, `{"user_agent":"\"quoted\""}`},
		},
		"envoy": {
			{envoy + `"App "A" "B" 1.0" "id" "example.com" "-"`, `{"user_agent":"App \"A\" \"B\" 1.0","host":"example.com"}`},
			{envoy + `"a" "b" "id" "example.com" "10.0.0.1:80"`, `{"user_agent":"a\" \"b","host":"example.com"}`},
			{envoy + `"a" "id" "example.com" "10.0.0.1:80" "more"`, `{"host":"example.com","upstream_addr":["10.0.0.1:80"]}`},
		},
		"combined": {
			{start + `"Tab 10" Build/1"`, `{"user_agent":"Tab 10\" Build/1"}`},
			{start + `"cut` + start + `"next"`, "does not fit"},
			{strings.Replace(start, "/ HTTP", `/a"b HTTP`, 1) + `"t/1"`, `{"uri":"/a\"b","status":200}`},
			{`192.0.2.9 - - ` + when + ` "GET /cut` + start + `"next"`, "does not fit"},
		},
		"main":                            {{start + `"Tab 10" Build/1" "-"`, `{"user_agent":"Tab 10\" Build/1"}`}},
		combinedFormat + ` $request_time`: {{start + `"a" "extra" 0.5`, "does not fit"}},
	})
}

func TestTheKeysOfARequestsTarget(t *testing.T) {
	checkFormats(t, map[string][]lineCase{
		"json": {
			{`{"uri":"/index.php","request_uri":"/shop?b=1"}`, `{"uri":"/shop?b=1","path":"/shop","query":"b=1","document_uri":"/index.php"}`},
			{`{"uri":"/a","request":"GET /a?b=1 HTTP/1.1"}`, `{"uri":"/a?b=1","query":"b=1"}`},
			{`{"uri":"/a","request":"\x16\x03"}`, `{"uri":"/a"}`},
			{`{"uri":"/a","request_uri":"-"}`, `{"uri":"/a"}`},
			{`{"uri":"/a","args":"b=1"}`, `{"uri":"/a?b=1","path":"/a"}`},
			{`{"request_uri":"/a?b=1","args":""}`, `{"query":"b=1"}`},
			{`{"uri":"/a?b=1","args":"-"}`, `{"query":"b=1"}`},
			{`{"request":"GET /a?b=1 HTTP/1.1","query_string":null}`, `{"query":"b=1"}`},
			{`{"method":"GET","path":"/a?b=1"}`, `{"uri":"/a?b=1","path":"/a","query":"b=1"}`},
			{`{"path":"/p.php?a=1","status":"200"}`, `{"path":"/p.php"}`},
			{`{"path":"/a","query":"?b=1"}`, `{"uri":"/a?b=1","query":"b=1"}`},
		},
		`(?P<path>\S+)`: {{`/a?b=1`, `{"uri":"/a?b=1","path":"/a","query":"b=1"}`}},
		`$path $args`:   {{`/a b=1`, `{"uri":"/a?b=1","path":"/a"}`}},
		`$uri $status`:  {{`/what? 200`, `{"path":"/what?"}`}}, // It is decoded, so the mark is part of it.
		"logfmt":        {{`method=GET path="/a?b=1"`, `{"path":"/a","query":"b=1"}`}},
		"csv":           {{"uri,request_uri\n/index.php,/shop?b=1", `{"uri":"/shop?b=1"}`}},
	})
}

func TestDurationsAreInSeconds(t *testing.T) {
	const caddy = `{"ts":1773129600.1,"request":{"remote_ip":"192.0.2.1","client_ip":"","uri":"/"},"size":5,"duration":`
	checkFormats(t, map[string][]lineCase{
		`%D %T`: {{`297 0.297`, `{"request_time":0.297}`}, {`297000 0`, `{"request_time":0.297}`}},
		"caddy": {{caddy + `"17.5µs"}`, `{"request_time":0.0000175,"remote_addr":"192.0.2.1"}`}, {caddy + `"1m30.5s"}`, `{"request_time":90.5}`}},
		"json": {
			{`{"request_time":"5000ms"}`, `{"request_time":5}`},
			{`{"request_time":"2m"}`, `{"request_time":120}`},
			{`{"request_time":"12 MS"}`, `{"request_time":0.012}`},
			{`{"request_time":"0.5 sec"}`, `{"request_time":0.5}`},
			{`{"request_time":"7 millis"}`, `{"request_time":0.007}`},
			{`{"request_time":"7 microseconds"}`, `{"request_time":0.000007}`},
			{`{"request_time":"2min"}`, `{"request_time":120}`},
			{`{"request_time":"PT1M0.5S"}`, `{"request_time":60.5}`},
			{`{"request_time":"5 parsecs"}`, "is not a duration"},
		},
	})
	for _, unit := range []string{"", "ms"} { // The option and the row of units do not both apply.
		run(t, &parse.Bolt{Format: []string{"csv"}, DurationUnit: unit}, everything, "time,request_time", "yyyy-mm-dd,(ms)", "2026-03-10,125").
			has(t, `{"request_time":0.125}`)
	}
	bolt := &parse.Bolt{Format: []string{"json"}, DurationUnit: "ms", Fields: []parse.Field{{Name: "request_time", From: "took"}}}
	run(t, bolt, everything, `{"took":125}`, `{"took":"2s"}`, `{"took":0.5}`).
		has(t, `{"request_time":0.125}`, `{"request_time":2}`, `{"request_time":0.0005}`)
}

func TestTheClientIsABareAddress(t *testing.T) {
	addresses := map[string]string{
		"192.0.2.1:60162": `"192.0.2.1"`, "[2001:db8::1]:443": `"2001:db8::1"`, "[2001:db8::1]": `"2001:db8::1"`,
		"2001:db8::1:443": `"2001:db8::1:443"`, "2001:db8::1:60162": `"2001:db8::1"`, "1.2.3.4:5": `"1.2.3.4"`, "::1": `"::1"`,
		"/192.0.2.1:80": `"192.0.2.1"`, "/192.0.2.1": `"192.0.2.1"`, "unix:": "null", "unix": "null", "unix:/run/a.sock": "null", "192.0.2.1:80, 192.0.2.2": `"192.0.2.1"`,
	}
	for _, demand := range []string{"remote_addr:ip", "remote_addr:string"} {
		text, keyed := newDirect(t, formats("combined"), uses(demand)), newDirect(t, formats("json"), uses(demand))
		for logged, bare := range addresses {
			text.check(demand, lineCase{logged + " - -" + afterUser, `{"remote_addr":` + bare + `}`})
			keyed.check(demand, lineCase{`{"remote_addr":"` + logged + `","more":"to fill the line"}`, `{"remote_addr":` + bare + `}`})
		}
	}
	const rest = ` [10/Mar/2026:08:00:00.123] f b/s 0/0/0/1/5 200 9 - - ---- 1/1/0/0/0 0/0 "GET / HTTP/1.1"`
	checkFormats(t, map[string][]lineCase{"haproxy": {
		{"<6>192.0.2.1:4000" + rest, `{"remote_addr":"192.0.2.1"}`},
		{"unix:1" + rest, `{"remote_addr":null,"remote_port":null}`},
	}, "json": {
		{`{"remote_addr":["192.0.2.1","192.0.2.2"]}`, `{"remote_addr":"192.0.2.1"}`},
		{`{"remote_addr":["192.0.2.1"],"more":"to fill the line"}`, `{"remote_addr":"192.0.2.1"}`},
		{`{"remote_addr":"[192.0.2.1, 192.0.2.2]"}`, `{"remote_addr":"192.0.2.1"}`},
		{`{"remote_addr":"[192.0.2.1:80 192.0.2.2:80]"}`, `{"remote_addr":"192.0.2.1"}`},
		{`{"remote_addr":["[::1]:80"]}`, `{"remote_addr":"::1"}`},
		{`{"remote_addr":[]}`, `{"remote_addr":null}`},
		{`{"host":"h.test:8080"}`, `{"host":"h.test"}`},
		{`{"http_host":"h.test:8080"}`, `{"host":"h.test"}`},
		{`{"host":{"name":"a"}}`, `{"host":"{\"name\":\"a\"}"}`},
	}})
}

func TestOlderLayoutsOfPresets(t *testing.T) {
	const balanced = `2026-03-10T08:00:00.1Z app/lb/1 192.0.2.1:2817 192.0.2.2:80 0.000 0.001 0.000 200 200 34 366 "GET http://h.test:80/ HTTP/1.1"`
	const alb = `http ` + balanced + ` "t/1" - - arn:x "Root=1"`
	const istio = ` 0 5 6 5 "-" "t/1" "id" "h.test" "192.0.2.4:443" c 192.0.2.9:1 192.0.2.4:443 192.0.2.1:2 -`
	const stamped = `[2026-03-10T08:00:00.533Z] "GET / HTTP/1.1" 200 - `
	const ingress = afterUser + ` 27 0.000 [s] 192.0.2.2:80 5 0.000 200`
	checkFormats(t, map[string][]lineCase{
		"alb": {
			{alb, `{"status":200,"trace_id":"Root=1","domain_name":null}`},
			{alb + ` "-" "-" 0`, `{"matched_rule_priority":"0"}`},
			{alb + ` "-" "-" 0 2026-03-10T08:00:00.0Z "forward" "-" "-"`, `{"actions_executed":"forward","classification":null}`},
			{alb + ` "-" "-" 0 2026-03-10T08:00:00.0Z "forw`, "does not fit"},
		},
		"elb": {{balanced, `{"status":200,"user_agent":null}`}},
		"istio": {
			{stamped + `"-" "-"` + istio + " -", `{"bytes":5,"remote_addr":"192.0.2.1"}`},
			{stamped + `"-"` + istio + " default", `{"bytes":5,"route_name":"default"}`},
			{stamped + `"-" "-"` + istio, `{"bytes":5,"route_name":null}`},
		},
		"vhost_combined": {
			{"h.test 192.0.2.1 - -" + afterUser, `{"host":"h.test","remote_addr":"192.0.2.1","server_port":null}`},
			{"h.test 2001:db8::1 - -" + afterUser, `{"host":"h.test","remote_addr":"2001:db8::1"}`},
			{"192.0.2.1 - -" + afterUser, "does not fit"},
		},
		"ingress_nginx": {
			{"192.0.2.1 - -" + ingress + " 3db7", `{"upstream_status":[200],"req_id":"3db7"}`},
			{"192.0.2.1 - [192.0.2.1] - -" + ingress, `{"remote_user":null,"upstream_addr":["192.0.2.2:80"],"req_id":null}`},
			{"192.0.2.1 - [192.0.2.1] - -" + strings.Replace(ingress, "[s]", "[s] []", 1) + " 3db7", `{"remote_user":null,"req_id":"3db7"}`},
		},
		"w3c": {{"#Fields: date-local time-local sc-status TimeTakenMS\n2026-03-10 08:00:00.363 200 109",
			`{"time":"2026-03-10T08:00:00.363Z","request_time":0.109}`}},
		"common":     {{`192.0.2.1 - - [Mar/10/2026:10:00:00 +0200] "GET / HTTP/1.1" 200 -`, `{` + atEight + `,"bytes":0}`}},
		"gcp_lb":     {{`{"httpRequest":{"requestUrl":"http://h.test/"},"timestamp":"2026-03-10T08:00:00Z"}`, `{"status":0,"bytes":0}`}},
		"cloudflare": {{`{"EdgeStartTimestamp":"2026-03-10T08:00:00Z","EdgeEndTimestamp":"2026-03-10T08:00:01Z"}`, `{` + atEight + `,"request_time":null}`}},
		"json":       {{"{\"status\":200}\x00", `{"status":200}`}, {"\x00\x00\x00\x00\x00\x00{\"time\":\"202603100800\"}", `{` + atEight + `}`}},
		"csv": {{"time,request_time,bytes\n(UTC),s,bytes\n2026-03-10 08:00:00,0.5,7", `{` + atEight + `}`},
			{"time,request_time,status\ndatetime,ms,code\n2026-03-10 08:00:00,500,200", `{"request_time":0.5}`},
			{"time,request_time,bytes\n,-,-\n2026-03-10 08:00:00,0.5,7", `{` + atEight + `}`}},
	})
}

func TestFormatsPastedFromOtherServers(t *testing.T) {
	const haproxy = `192.0.2.1:4000 [10/Mar/2026:08:00:00.000] `
	const httplog = `log-format "%ci:%cp [%tr] %ft %b/%s %TR/%Ta %ST %B %hr %hs %{+Q}r"`
	const tomcat = `192.0.2.1 ` + when + ` "GET / HTTP/1.1" 200`
	checkFormats(t, map[string][]lineCase{
		`%ci:%cp [%tr] %ST %B %{+Q}r`: {{haproxy + `200 9 "GET /a?b HTTP/1.1"`, `{` + atEight + `,"status":200,"remote_port":4000,"query":"b"}`}},
		`log-format %ci:%cp\ [%t]\ %ST\ %Tt`: {
			{"<134>Mar 10 08:00:00 haproxy[7]: " + haproxy + `-1 +5`, `{"remote_addr":"192.0.2.1","status":null,"request_time":0.005}`},
		},
		httplog: {
			{haproxy + `web~ b/s 1/5 200 9 "GET / HTTP/1.1"`, `{"frontend":"web","request_time":0.005,"request_headers":null}`},
			{haproxy + `web b/s 1/5 200 9 {a b|c} "GET / HTTP/1.1"`, `{"request_headers":"a b|c"}`},
			{haproxy + `web b/s 1/5 200 9 {a} {b} "GET / HTTP/1.1"`, `{"request_headers":"a","response_headers":"b"}`},
		},
		`log-format "%ci %[capture.req.uri] %ST" # short`: {{`::1 /a?b 200`, `{"path":"/a","status":200}`}},
		`syslog > common`: {{`Mar 10 08:00:00 web nginx[12] 192.0.2.1 - - ` + when + ` "GET / HTTP/1.1" 200 5`, `{"remote_addr":"192.0.2.1"}`}},
		`log-format "${HAPROXY_HTTPS_LOG_FMT}"`: {{
			haproxy + `f b/s 0/0/0/1/5 200 9 - - ---- 1/1/0/0/0 0/0 "GET / HTTP/1.1" 0/0/0/0/0 h.test/TLSv1.3/TLS_AES_256_GCM_SHA384`,
			`{"status":200,"ssl_fc_sni":"h.test","ssl_protocol":"TLSv1.3"}`}},
		`%ci %Ts.%ms %HM %HP%HQ %{+Q}[req.hdr(User-Agent)] %(id)[unique-id]`: {
			{`::1 1773129600.000 GET /a?b "a b" 7`, `{` + atEight + `,"uri":"/a?b","user_agent":"a b","id":"7"}`},
		},
		`[%START_TIME%] %RESPONSE_CODE% %DURATION%`: {{`[2026-03-10T08:00:00.000Z] 200 5`, `{` + atEight + `,"status":200,"request_time":0.005}`}},
		`%START_TIME(%Y/%m/%d %H:%M:%S.%3f)% "%REQ(:METHOD)% %REQ(X-ENVOY-ORIGINAL-PATH?:PATH)% %PROTOCOL%" "%REQ(USER-AGENT):20%" ` +
			`%REQ(:AUTHORITY)% %DOWNSTREAM_REMOTE_ADDRESS% %RESP(X-ENVOY-UPSTREAM-SERVICE-TIME)% %UPSTREAM_CLUSTER%\n`: {{
			`2026/03/10 08:00:00.000 "GET /a?b HTTP/2" "a b" h.test:80 [::1]:4 120 shop`,
			`{` + atEight + `,"path":"/a","user_agent":"a b","host":"h.test","remote_addr":"::1","upstream_response_time":[0.12],"upstream_cluster":"shop"}`}},
		`%h %t &quot;%r&quot; %s %I %S`: {{tomcat + ` http-nio-8080-exec-1 A1`, `{"thread":"http-nio-8080-exec-1","session_id":"A1"}`}},
		`<Valve className="org.apache.catalina.valves.AccessLogValve" directory="${catalina.base}"
		  pattern="%h %t &quot;%r&quot; %s %D %T" />`: {{tomcat + ` 297 0.297`, `{"request_time":0.297}`}},
		`server.tomcat.accesslog.pattern=%{yyyy-MM-dd HH:mm:ss.SSS}t "%r" %{sid}c`: {{`2026-03-10 08:00:00.000 "GET / HTTP/1.1" 7`, `{` + atEight + `,"cookie_sid":"7"}`}},
		`log_format a '$remote_addr $status\n\n';`:                                 {{"192.0.2.1 200", `{"status":200}`}},
		`LogFormat "%h %>s\n" a`:                                                   {{"192.0.2.1 200", `{"status":200}`}},
	})
	for unit, logged := range map[string]string{"ms": "297", "us": "297000"} {
		bolt := &parse.Bolt{Format: []string{`pattern="%h %D"`}, DurationUnit: unit}
		newDirect(t, bolt, everything).check(unit, lineCase{"::1 " + logged, `{"request_time":0.297}`})
	}
	labelled := &parse.Bolt{Format: []string{`LogFormat "%h %I %Dms" timed`}, DurationUnit: "us"}
	newDirect(t, labelled, everything).check("Apache's, with ms after %D", lineCase{"::1 7 297000ms", `{"request_time":0.297,"remote_addr":"::1"}`})
	for format, name := range map[string]string{
		`%{IPORHOST:client} %{NUMBER:status}`: "grok", `%{COMBINEDAPACHELOG}`: "grok", `%ts.%03tu %6tr %>a %Ss/%03>Hs`: "Squid",
		`%(h)s %(l)s "%(r)s"`: "Gunicorn", `:remote-addr :method`: "morgan", `pattern="%h %D"`: "duration_unit: ms", `%ci %zz`: "HAProxy",
		`%t %a "%r" %s (%D ms)`: "duration_unit: ms",
	} {
		if _, err := planFor(formats(format), everything); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s gives %v, want an error with %s", format, err, name)
		}
	}
}

func TestAMappedFieldKeepsItsTypeAndItsParts(t *testing.T) {
	mapped := func(fields ...parse.Field) *parse.Bolt { return &parse.Bolt{Format: []string{"json"}, Fields: fields} }
	run(t, mapped(parse.Field{Name: "status", From: "Code"}, parse.Field{Name: "uri", From: "req.URI"}, parse.Field{Name: "remote_addr", From: "peer"}),
		everything, `{"Code":"200","req":{"URI":"/a?b"},"peer":"192.0.2.1:80"}`,
	).has(t, `{"status":200,"uri":"/a?b","path":"/a","query":"b","remote_addr":"192.0.2.1"}`)
	run(t, mapped(parse.Field{Name: "request", From: "line"}), uses("method", "query"), `{"line":"GET /a?b HTTP/1.1"}`).has(t, `{"method":"GET","query":"b"}`)
	run(t, mapped(parse.Field{Name: "path", From: "url"}), everything, `{"url":"/a?b"}`).has(t, `{"path":"/a","query":"b"}`)
	run(t, mapped(parse.Field{Name: "host"}, parse.Field{Name: "site", From: "host"}), everything, `{"host":"h.test:80"}`).
		has(t, `{"host":"h.test","site":"h.test:80"}`)
	run(t, mapped(parse.Field{Name: "uri"}), uses("path"), `{"uri":"/a?b"}`).has(t, `{"path":"/a"}`)
	run(t, mapped(parse.Field{Name: "urt", Type: tuple.ListOf(tuple.Float)}), everything, `{"urt":"0.5, 1"}`).has(t, `{"urt":[0.5,1]}`)
}

func TestExtraHasNoCopyOfANestedKeyThatAFieldTook(t *testing.T) {
	bolt := &parse.Bolt{Format: []string{"json"}, Fields: []parse.Field{
		{Name: "remote_addr", From: "httpRequest.remoteIp"}, {Name: "hop", From: "a.hops.0"}, {Name: "extra"},
	}}
	got := run(t, bolt, everything, `{"httpRequest":{"remoteIp":"192.0.2.1","status":200},"a":{"hops":["192.0.2.2","x"]},"b":{"remoteIp":1}}`).
		rows.Strings(tuple.ExtraField)
	if want := `{"httpRequest":{"status":200},"a":{"hops":[null,"x"]},"b":{"remoteIp":1}}`; !slices.Equal(got, []string{want}) {
		t.Errorf("extra is %s, want %s", got, want)
	}
}

// Whatever the order of a format's variables, a row has the values that were logged, or there is none.
func TestUnquotedValuesAreNeverShifted(t *testing.T) {
	logged := map[string][]string{
		"remote_addr": {"192.0.2.1", "2001:db8::1"}, "host": {"h.test"}, "status": {"200"}, "request_time": {"0.125"},
		"request":                {"GET / HTTP/1.1", "GET /a|b,c;d HTTP/2.0"},
		"http_user_agent":        {"curl/8", agent},
		"sent_http_content_type": {"text/html", "text/html; charset=utf-8"},
		"time_local":             {"10/Mar/2026:08:00:00 +0000"},
	}
	random, rows := rand.New(rand.NewPCG(9, 10)), 0
	const rounds = 300
	for range rounds {
		names := slices.Sorted(maps.Keys(logged))
		random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		names = names[:2+random.IntN(len(names)-1)]
		var values, wanted []string
		for _, name := range names {
			values = append(values, logged[name][random.IntN(len(logged[name]))])
			wanted = append(wanted, name+":string")
		}
		separator := []string{" ", "|", ",", ", ", ";", " | "}[random.IntN(6)]
		format := "$" + strings.Join(names, separator+"$")
		d := newDirect(t, formats(format), uses(wanted...))
		out := d.execute(d.frameOf(strings.Join(values, separator)))
		rows += out.Len()
		for i, name := range names {
			if out.Len() == 1 && out.Tuple(0).String(name) != values[i] {
				t.Errorf("%s\n%s\ngives %s", format, strings.Join(values, separator), out.Tuple(0).AppendJSON(nil))
				break
			}
		}
	}
	if rows < rounds*9/10 {
		t.Errorf("only %d of %d lines made rows", rows, rounds)
	}
}
