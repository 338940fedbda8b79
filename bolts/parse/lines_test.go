package parse_test

import (
	"strings"
	"testing"

	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/topology"
)

const (
	head     = `192.0.2.1 - - [10/Mar/2026:08:00:00 +0000] `
	common   = head + `"GET /a?b=1 HTTP/1.1" 200 12`
	combined = common + ` "http://r.test/" "curl/8"`

	combinedFormat = `$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent"`
)

func TestCombinedRow(t *testing.T) {
	got := run(t, formats("combined"), everything, combined).rows.JSON()
	want := `{"time":"2026-03-10T08:00:00Z","remote_addr":"192.0.2.1","remote_user":null,"request":"GET /a?b=1 HTTP/1.1",` +
		`"method":"GET","uri":"/a?b=1","path":"/a","query":"b=1","protocol":"HTTP/1.1","status":200,"bytes":12,` +
		`"referer":"http://r.test/","user_agent":"curl/8","truncated":false}`
	if len(got) != 1 || got[0] != want {
		t.Errorf("got  %v\nwant [%s]", got, want)
	}
}

func TestAwkwardLines(t *testing.T) {
	user := func(name string) string { return strings.Replace(combined, "- - [", "- "+name+" [", 1) }
	at := func(time string) string { return strings.Replace(combined, "10/Mar/2026:08:00:00 +0000", time, 1) }
	cases := []lineCase{
		{head + `"\x16\x03\x01" 400 0 "-" "-"`, `{"request":"\u0016\u0003\u0001","method":null,"uri":null,"status":400,"referer":null}`},
		{head + `"" 400 0 "-" "-"`, `{"request":"","method":null}`},
		{head + `"-" 408 0 "-" "-"`, `{"request":"-","method":null,"path":null}`},
		{head + `"HELLO" 400 0 "-" "-"`, `{"request":"HELLO","method":null}`},
		{head + `"HELLO THERE" 400 0 "-" "-"`, `{"request":"HELLO THERE","method":null}`},
		{head + `"GET /old" 200 0 "-" "-"`, `{"method":"GET","uri":"/old","protocol":null}`},
		{head + `"GET /a b c HTTP/1.1" 400 0 "" "x"`, `{"uri":"/a b c","protocol":"HTTP/1.1","status":400,"referer":"","user_agent":"x"}`},
		{head + `"GET http://h.test:80/p?q HTTP/1.1" 200 - "-" "-"`, `{"uri":"http://h.test:80/p?q","path":"/p","query":"q","bytes":0}`},
		{common + ` "a\" \"b" "say \"hi\" \\"`, `{"referer":"a\" \"b","user_agent":"say \"hi\" \\","truncated":false}`},
		{common + ` "-" "\x22x\x22 \x5Cx22 \q"`, `{"user_agent":"\"x\" \\x22 \\q"}`},
		{user(`""`), `{"status":200}`},
		{user("test user"), `{"remote_user":"test user","status":200}`},
		{user("a@example.test"), `{"remote_user":"a@example.test"}`},
		{user("a [b] c"), `{"remote_user":"a [b] c","time":"2026-03-10T08:00:00Z"}`},
		{at("25/Oct/2026:02:30:00 +0200"), `{"time":"2026-10-25T00:30:00Z"}`},
		{at("25/Oct/2026:02:30:00 +0100"), `{"time":"2026-10-25T01:30:00Z"}`},
		{at("30/Feb/2026:02:30:00 +0100"), `field "time"`},
		{common + ` "-" "Mozilla/5.0 (comp`, `{"user_agent":"Mozilla/5.0 (comp","truncated":true}`},
		{common + ` "-" "ends in \"`, `{"user_agent":"ends in \"","truncated":true}`},
		{common + ` "http://r.te`, "expected http_referer"},
		{common, "it fits the preset common"},
		{head + `"GET / HT`, "expected request"},
		{head + `"GET / HTTP/1.1" oops 1 "-" "-"`, "expected a number for status"},
		{common + ` "-" "a "quoted" agent"`, `{"user_agent":"a \"quoted\" agent"}`},
		{"h.test" + strings.TrimPrefix(combined, "192.0.2.1"), `{"remote_addr":"h.test"}`},
		{combined + "\r", `{"user_agent":"curl/8"}`},
		{combined + " \t", `{"user_agent":"curl/8"}`},
		{"\ufeff" + combined, `{"remote_addr":"192.0.2.1"}`},
		{"\xff\xfe1\x009\x00", "UTF-16"},
		{"", ""},
		{" \r", ""},
	}
	for _, format := range []string{"combined", combinedFormat} {
		if r := check(t, formats(format), everything, cases); r.Meter("parse", "truncated_lines_total") != 2 {
			t.Errorf("counted %d truncated lines, want 2", r.Meter("parse", "truncated_lines_total"))
		}
	}
}

func TestAHostNameIsRejectedOnlyWhereAnAddressIsNeeded(t *testing.T) {
	rest := strings.TrimPrefix(combined, "192.0.2.1")
	run(t, formats("combined"), uses("remote_addr:ip"), combined, "unix:"+rest, "h.test"+rest).
		has(t, `{"remote_addr":"192.0.2.1"}`, `{"remote_addr":null}`).rejects(t, "needs a String column")
}

func TestBytesThatAreNotUTF8AreKept(t *testing.T) {
	got := run(t, formats("combined"), everything, common+" \"\\xE9\" \"caf\xe9\"").rows
	if got.Strings("referer")[0] != "\xe9" || got.Strings("user_agent")[0] != "caf\xe9" {
		t.Errorf("got %v", got.JSON())
	}
}

func TestUpstreamLists(t *testing.T) {
	check(t, formats("$status $upstream_status $upstream_response_time $request_time"), everything, []lineCase{
		{"200 502, 200 0.003, 0.120 0.125", `{"status":200,"upstream_status":[502,200],"upstream_response_time":[0.003,0.12],"request_time":0.125}`},
		{"200 502 : 200 0.003 : 0.120 0.125", `{"upstream_status":[502,200],"upstream_response_time":[0.003,0.12],"request_time":0.125}`},
		{"200 -, 200 -, 0.120 0.125", `{"upstream_status":[null,200],"upstream_response_time":[null,0.12],"request_time":0.125}`},
		{"200 - - 0.125", `{"upstream_status":null,"upstream_response_time":null}`},
		{"200 502, x 1 1", `field "upstream_status"`},
	})
	check(t, formats(`$http_x_forwarded_for $upstream_addr $upstream_connect_time`),
		uses("http_x_forwarded_for:[]ip", "upstream_addr:string", "upstream_connect_time:float"), []lineCase{{
			"192.0.2.1, ::1 [::1]:80, unix:/a : b:81 0.5, 1",
			`{"http_x_forwarded_for":["192.0.2.1","::1"],"upstream_addr":["[::1]:80","unix:/a","b:81"],"upstream_connect_time":[0.5,1]}`,
		}})
	fields := settle(t, formats("$upstream_status $upstream_connect_time"), everything).Outputs[topology.Default].Fields()
	if fields[0].Additive || !fields[1].Additive {
		t.Errorf("got %v; times add up, and statuses do not", fields)
	}
}

func TestMoreFieldsThanTheFormatHas(t *testing.T) {
	longer := combined + ` "10.0.0.1" 0.5`
	r := run(t, formats("combined"), everything, longer, longer).has(t, `{"user_agent":"curl/8"}`, `{"user_agent":"curl/8"}`)
	if r.Meter("parse", "longer_lines_total") != 2 || strings.Count(r.Logs(), "the rest is ignored") != 1 {
		t.Errorf("counted %d, and logged:\n%s", r.Meter("parse", "longer_lines_total"), r.Logs())
	}
	run(t, &parse.Bolt{Format: []string{"combined"}, Extra: "reject"}, everything, longer).rejects(t, "goes on after")
	run(t, formats(combinedFormat), everything, longer).has(t).rejects(t, "extra: ignore")
	run(t, formats("$status $id"), everything, "200 7 8").has(t).rejects(t, "extra: ignore")
	run(t, &parse.Bolt{Format: []string{combinedFormat}, Extra: "ignore"}, everything, longer).has(t, `{"bytes":12}`)
	check(t, formats("common", "combined", combinedFormat+` "$http_x_forwarded_for" $request_time`), everything, []lineCase{
		{longer, `{"request_time":0.5,"user_agent":"curl/8"}`},
		{combined, `{"request_time":null,"user_agent":"curl/8"}`},
		{common, `{"bytes":12,"user_agent":null}`},
		{common + ` "-" "cut`, `{"user_agent":"cut","truncated":true}`},
		{combined + ` 7`, `{"user_agent":"curl/8"}`},
		{longer + "x", `field "request_time"`},
	})
}

func TestPastedNginxFormats(t *testing.T) {
	for format, c := range map[string]lineCase{
		"log_format  main  '$remote_addr - $remote_user [$time_local] \"$request\" ' # who\n  '$status $body_bytes_sent';": {
			common, `{"uri":"/a?b=1","bytes":12}`},
		`'$status "$http_referer" ' '$request_time';`:        {`200 "r" 1.5`, `{"referer":"r","request_time":1.5}`},
		`log_format d "$status \"$http_user_agent\"";`:       {`200 "a b"`, `{"user_agent":"a b"}`},
		`"$request" $status "$http_referer"`:                 {`"GET / HTTP/1.1" 200 "r"`, `{"path":"/","referer":"r"}`},
		`log_format n escape=none '"$a" "$http_user_agent"'`: {`"x\x22" "say "hi" \"`, `{"a":"x\\x22","user_agent":"say \"hi\" \\"}`},
		`log_format j escape=json '{"u":"$remote_user","t":$request_time,"ua":"$http_user_agent"}';`: {
			`{"u":"","t":0.5,"ua":"\"\u001f\n\\"}`, `{"remote_user":"","request_time":0.5,"user_agent":"\"\u001f\n\\"}`},
		`$time_local\t$http_user_agent\t$status`: {"10/Mar/2026:08:00:00 +0100\ta b\t200", `{"time":"2026-03-10T07:00:00Z","user_agent":"a b"}`},
		`$time_local $request $status $http_user_agent`: {
			`10/Mar/2026:08:00:00 +0000 GET /a b HTTP/1.1 200 x y`, `{"uri":"/a b","status":200,"user_agent":"x y"}`},
		`[$time_local] $msec|$request_uri|$uri`: {
			`[10/Mar/2026:08:00:00 +0000] 1773129600.123|/a%20b?c|/a b`, `{"time":"2026-03-10T08:00:00.123Z","uri":"/a%20b?c","path":"/a b","query":"c"}`},
		`"$request_method $request_uri $server_protocol" ${request_time}s`: {
			`"GET /a b HTTP/2.0" 0.5s`, `{"method":"GET","uri":"/a b","protocol":"HTTP/2.0","request_time":0.5}`},
		`$scheme://$host$request_uri $status`: {`https://h.test/a?b 200`, `{"scheme":"https","host":"h.test","uri":"/a?b","path":"/a"}`},
		`$uri$is_args$args $http_host`:        {`/a?b h.test:8080`, `{"uri":"/a?b","query":"b","host":"h.test","http_host":"h.test:8080"}`},
		`$uri $args $a$b`:                     {`/a b xy`, `{"uri":"/a?b","path":"/a","a_b":"xy"}`},
	} {
		t.Run(format, func(t *testing.T) { check(t, formats(format), everything, []lineCase{c}) })
	}
}

func TestVariablesKeepTheirNamesAndTakeTheTypeTheyAreUsedAs(t *testing.T) {
	demand := uses("http_user_agent", "body_bytes_sent", "time_local:string", "time:string", "remote_addr:string", "id:uint")
	got := run(t, formats(combinedFormat+" $id"), demand, combined+" 9007199254740993").rows.JSON()
	want := `{"time":"2026-03-10T08:00:00Z","remote_addr":"192.0.2.1","time_local":"10/Mar/2026:08:00:00 +0000",` +
		`"body_bytes_sent":12,"http_user_agent":"curl/8","id":9007199254740993}`
	if len(got) != 1 || got[0] != want {
		t.Errorf("got  %v\nwant [%s]", got, want)
	}
}

func TestFieldsAddToALineFormat(t *testing.T) {
	bolt := formats("common")
	bolt.Fields = []parse.Field{{Name: "client", From: "remote_addr"}, {Name: "status", Type: uses("x:string").Fields[0].Type}}
	run(t, bolt, everything, common).has(t, `{"client":"192.0.2.1","remote_addr":"192.0.2.1","status":"200","bytes":12}`)
}
