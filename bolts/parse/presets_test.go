package parse_test

import (
	"testing"

	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/bolts/parse/internal/format"
)

const (
	agent = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/130.0.0.0 Safari/537.36"
	hit   = `192.0.2.1 - ann [10/Mar/2026:09:00:00 +0100] "GET /shop/cart?item=7 HTTP/1.1" 200 5120`
	visit = hit + ` "https://r.test/start" "` + agent + `"`

	// Every preset's example tells of the same request.
	asked     = `"time":"2026-03-10T08:00:00Z","method":"GET","path":"/shop/cart","query":"item=7","status":200,"bytes":5120`
	requested = asked + `,"remote_addr":"192.0.2.1"`
	visited   = requested + `,"user_agent":"` + agent + `"`
	timed     = visited + `,"request_time":0.125`

	elbHead  = `2026-03-10T08:00:00.000000Z front 192.0.2.1:4711 10.0.0.1:80 0.001 0.122 0.002 200 200 34 5120 `
	elbTail  = `"GET https://h.test:443/shop/cart?item=7 HTTP/1.1" "` + agent + `" ECDHE-RSA-AES128-GCM-SHA256 TLSv1.2`
	albTail  = ` arn:aws:elasticloadbalancing:eu-west-1:000000000000:targetgroup/web/0123456789abcdef "Root=1-00000000-0123456789abcdef01234567" "h.test" "-" 1 2026-03-10T07:59:59.875000Z "forward" "-" "-" "10.0.0.1:80" "200" "-" "-"`
	envoyEnd = ` 0 5120 125 120 "198.51.100.9" "` + agent + `" "5f0c1e9a-0000-4000-8000-0123456789ab" "h.test:8080" "10.0.0.1:80"`

	iisFields = "#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) cs(Referer) sc-status sc-bytes time-taken"
)

// An example is a line of a preset, after its header if it has one, and the members of its row.
type example struct{ format, header, line, want string }

var examples = []example{
	{"combined", "", visit, visited + `,"remote_user":"ann","referer":"https://r.test/start","protocol":"HTTP/1.1"`},
	{"common", "", hit, requested},
	{"main", "", visit + ` "198.51.100.9, 10.0.0.2"`, visited + `,"http_x_forwarded_for":"198.51.100.9, 10.0.0.2"`},
	{"vhost_combined", "", "h.test:443 " + visit, visited + `,"host":"h.test","server_port":443`},
	{"ingress_nginx", "", visit + ` 410 0.125 [shop-web-80] [] 10.0.0.1:80, 10.0.0.2:80 0, 5120 0.003, 0.120 502, 200 0123456789abcdef0123456789abcdef`,
		timed + `,"proxy_upstream_name":"shop-web-80","upstream_addr":["10.0.0.1:80","10.0.0.2:80"],"upstream_status":[502,200]`},
	{"haproxy", "", `Mar 10 08:00:00 lb haproxy[7]: 192.0.2.1:4711 [10/Mar/2026:08:00:00.000] web~ shop/s1 1/0/2/120/125 200 5120 - - ---- 2/1/0/0/0 0/0 {h.test|a b} {} "GET /shop/cart?item=7 HTTP/1.1"`,
		requested + `,"request_time":0.125,"response_time":0.12,"remote_port":4711,"frontend":"web","server":"s1","request_headers":"h.test|a b","response_headers":""`},
	{"envoy", "", `[2026-03-10T08:00:00.000Z] "GET /shop/cart?item=7 HTTP/2" 200 -` + envoyEnd,
		asked + `,"request_time":0.125,"upstream_response_time":[0.12],"host":"h.test","protocol":"HTTP/2","http_x_forwarded_for":"198.51.100.9"`},
	{"istio", "", `[2026-03-10T08:00:00.000Z] "GET /shop/cart?item=7 HTTP/2" 200 - via_upstream - "-"` + envoyEnd + ` outbound|80||shop 10.0.0.9:1 10.0.0.8:80 192.0.2.1:4711 - default`,
		timed + `,"upstream_cluster":"outbound|80||shop","route_name":"default"`},
	{"traefik", "", visit + ` 262 "shop@docker" "http://10.0.0.1:80" 125ms`, timed + `,"router_name":"shop@docker","service_url":"http://10.0.0.1:80","request_count":262`},
	{"traefik", "", `{"ClientAddr":"192.0.2.1:4711","ClientHost":"192.0.2.1","ClientPort":"4711","ClientUsername":"-","DownstreamContentSize":5120,"DownstreamStatus":200,` +
		`"Duration":125000000,"OriginStatus":200,"RequestCount":1,"RequestHost":"h.test","RequestMethod":"GET","RequestPath":"/shop/cart?item=7","RequestProtocol":"HTTP/1.1",` +
		`"RouterName":"shop@docker","StartUTC":"2026-03-10T08:00:00Z","level":"info","msg":"","request_User-Agent":"` + agent + `","time":"2026-03-10T08:00:01Z"}`,
		timed + `,"host":"h.test","remote_user":null,"router_name":"shop@docker"`},
	{"caddy", "", `{"level":"info","ts":1773129600.0,"logger":"http.log.access","msg":"handled request","request":{"remote_ip":"10.0.0.2","remote_port":"4711","client_ip":"192.0.2.1",` +
		`"proto":"HTTP/2.0","method":"GET","host":"h.test:443","uri":"/shop/cart?item=7","headers":{"Accept":["*/*"],"User-Agent":["` + agent + `"]}},` +
		`"bytes_read":0,"user_id":"","duration":0.125,"size":5120,"status":200,"resp_headers":{"Server":["Caddy"],"Etag":["\"abc\""]}}`,
		timed + `,"host":"h.test","remote_ip":"10.0.0.2","remote_user":null,"referer":null`},
	{"elb", "", elbHead + elbTail, timed + `,"host":"h.test","uri":"https://h.test:443/shop/cart?item=7","upstream_addr":["10.0.0.1:80"]`},
	{"alb", "", "https " + elbHead + elbTail + albTail, timed + `,"target_processing_time":0.122,"request_creation_time":"2026-03-10T07:59:59.875Z"`},
	{"cloudfront", "", "2026-03-10\t08:00:00\tFRA53\t5120\t192.0.2.1\tGET\td0.cloudfront.test\t/shop/cart\t200\thttps://r.test/start\t" +
		"Mozilla/5.0%20(X11;%20Linux%20x86_64)%2520AppleWebKit/537.36%20(KHTML,%20like%20Gecko)%20Chrome/130.0.0.0%20Safari/537.36\titem=7\t-\tHit\t" +
		"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQR==\th.test\thttps\t23\t0.125\t-\tTLSv1.3\tTLS_AES_128_GCM_SHA256\tHit\tHTTP/2.0\t-\t-\t4711\t0.120\tHit\ttext/html\t4800\t-\t-",
		timed + `,"host":"h.test","uri":"/shop/cart?item=7","protocol":"HTTP/2.0","x_edge_location":"FRA53"`},
	{"w3c", iisFields, "2026-03-10 08:00:00 10.0.0.1 GET /shop/cart item=7 443 - 192.0.2.1 " +
		"Mozilla/5.0+(X11;+Linux+x86_64)+AppleWebKit/537.36+(KHTML,+like+Gecko)+Chrome/130.0.0.0+Safari/537.36 https://r.test/start 200 5120 125",
		timed + `,"uri":"/shop/cart?item=7","remote_user":null,"s_port":"443"`},
	{"cloudflare", "", `{"ClientIP":"192.0.2.1","ClientRequestHost":"h.test","ClientRequestMethod":"GET","ClientRequestURI":"/shop/cart?item=7",` +
		`"ClientRequestUserAgent":"` + agent + `","EdgeEndTimestamp":1773129600125000000,"EdgeResponseBytes":5120,"EdgeResponseStatus":200,` +
		`"EdgeStartTimestamp":1773129600000000000,"EdgeTimeToFirstByteMs":120,"RayID":"0123456789abcdef"}`,
		timed + `,"host":"h.test","ray_id":"0123456789abcdef","first_byte_time":0.12`},
	{"gcp_lb", "", `{"insertId":"a1","jsonPayload":{"statusDetails":"response_sent_by_backend"},"httpRequest":{"requestMethod":"GET",` +
		`"requestUrl":"https://h.test/shop/cart?item=7","requestSize":"34","status":200,"responseSize":"5120","userAgent":"` + agent + `",` +
		`"remoteIp":"192.0.2.1","latency":"0.125s"},"resource":{"labels":{"backend_service_name":"shop"}},"timestamp":"2026-03-10T08:00:00Z"}`,
		timed + `,"host":"h.test","backend_service":"shop","status_details":"response_sent_by_backend"`},
	{"json", "", `{"time":"2026-03-10T08:00:00Z","remote_addr":"192.0.2.1","method":"GET","uri":"/shop/cart?item=7","status":200,"bytes":5120,"user_agent":"` + agent + `","request_time":0.125}`, timed},
	{"logfmt", "", `time=2026-03-10T08:00:00Z remote_addr=192.0.2.1 method=GET uri=/shop/cart?item=7 status=200 bytes=5120 user_agent="` + agent + `" request_time=0.125`, timed},
	{"csv", "time,remote_addr,method,uri,status,bytes,user_agent,request_time", `2026-03-10T08:00:00Z,192.0.2.1,GET,/shop/cart?item=7,200,5120,"` + agent + `",0.125`, timed},
}

func TestPresetsGiveTheSameNamesAndUnits(t *testing.T) {
	shown := map[string]bool{}
	for _, e := range examples {
		shown[e.format] = true
		t.Run(e.format, func(t *testing.T) {
			run(t, formats(e.format), everything, e.header, e.line).has(t, "{"+e.want+"}").rejects(t)
			if r := run(t, formats(e.format), everything, e.header, "2026/03/10 08:00:00 [error] 7#7: no live upstreams").has(t); len(r.reasons()) != 1 {
				t.Errorf("an error log's line gave the dead letters %q", r.reasons())
			}
		})
	}
	for _, preset := range format.Presets() {
		if !shown[preset] && preset != "otlp" { // Its records need not be requests.
			t.Errorf("the preset %s has no example", preset)
		}
	}
}

func TestPresetsWhenTheRequestFailed(t *testing.T) {
	for preset, cases := range map[string][]lineCase{
		"alb": {{`h2 2026-03-10T08:00:00.000001Z front 2001:db8::1:4711 - -1 -1 -1 503 - 34 366 "- - - " "-" - -` + albTail + " TID_1",
			`{"time":"2026-03-10T08:00:00.000001Z","remote_addr":"2001:db8::1","remote_port":4711,"upstream_addr":null,"upstream_status":null,"request_time":null,
			"request_processing_time":null,"target_processing_time":null,"response_processing_time":null,"status":503,"method":null,"host":null}`}},
		"haproxy": {
			{`::1:4711 [10/Mar/2026:08:00:00.250] web web/<NOSRV> -1/-1/-1/-1/+8 -1 +0 - - CR-- 2/2/0/0/+1 0/0 "<BADREQ>"`,
				`{"time":"2026-03-10T08:00:00.25Z","remote_addr":"::1","connect_time":null,"request_time":0.008,"status":null,"bytes":0,"retries":1,"method":null,"request_headers":null}`},
			{`<134>Mar 10 08:00:00 haproxy[7]: 192.0.2.1:1 [10/Mar/2026:08:00:00.250] web/1: SSL handshake failure`, "does not fit haproxy"},
		},
		"envoy": {{`[2026-03-10T08:00:00.000Z] "- - -" 0 UF,URX 0 0 1500 - "-" "a "b" c" "-" "-" "-"`,
			`{"method":null,"status":0,"response_flags":"UF,URX","request_time":1.5,"upstream_response_time":null,"user_agent":"a \"b\" c"}`}},
		"traefik": {
			{visit + ` 1 - - 0ms`, `{"router_name":null,"request_time":0}`},
			{`{"level":"info","msg":"Starting provider"}`, `an access log entry, with the key DownstreamStatus`},
		},
		"caddy": {
			{`{"ts":1773129600.5,"request":{"remote_addr":"[::1]:4711","uri":"/"},"size":0}`, `{"remote_addr":"::1","remote_port":4711}`},
			{`{"ts":1773129600.5,"logger":"http.log.error","request":{"uri":"/"},"status":502}`, "an access log entry"},
		},
		"combined": {
			{"unix:" + visit[len("192.0.2.1"):], `{"remote_addr":null,"status":200}`},
			{`192.0.2.1 identd "" [10/Mar/2026:09:00:00 +0100] "GET / HTTP/1.1" 401 1 "-" "-"`, `{"remote_user":""}`},
			{"  " + visit, `{"remote_addr":"192.0.2.1"}`},
		},
	} {
		t.Run(preset, func(t *testing.T) { check(t, formats(preset), everything, cases) })
	}
}

func TestWordsBeforeALineDoNotShiftItsFields(t *testing.T) {
	for _, format := range []string{"combined", combinedFormat} {
		run(t, formats(format), uses("remote_addr:string"), "h.test:443 "+combined, "Mar 10 08:00:00 web nginx: "+combined, "client.test"+combined[len("192.0.2.1"):]).
			has(t, `{"remote_addr":"client.test"}`).rejects(t, "does not fit", "does not fit")
	}
}

func TestPastedApacheFormats(t *testing.T) {
	const when = `"time":"2026-03-10T08:00:00.25Z"`
	for format, c := range map[string]lineCase{
		`LogFormat "%h %l %u %t \"%r\" %>s %b \"%{Referer}i\" \"%{User-Agent}i\" %D" timed`: {visit + " 125000", "{" + timed + "}"},
		"LogFormat \"%h %l %u %t \\\n\\\"%r\\\" %>s %O\" short":                             {hit, "{" + requested + "}"},
		`CustomLog ${APACHE_LOG_DIR}/a.log "%h %l %u %t \"%r\" %>s %b"`:                     {hit, "{" + requested + "}"},
		`"%h %l %u %t \"%r\" %>s %b"`:                                                       {hit, "{" + requested + "}"},
		`%h %l %u %t \"%r\" %>s %b`:                                                         {hit, "{" + requested + "}"},
		`"%r" %s %>s "%!200,304{X-Trace}o" %{sid}C %{UNIQUE_ID}e 100%%`: {
			`"GET / HTTP/1.1" 302 200 "t" c u 100%`, `{"original_status":"302","status":200,"sent_http_x_trace":"t","cookie_sid":"c","unique_id":"u"}`},
		`%T/%D`:                    {"2/2000001", `{"request_time":2.000001}`},
		`%{ms}T %h %a:%{remote}p`:  {"7 c.test 2001:db8::1:80", `{"request_time":0.007,"remote_host":"c.test","remote_addr":"2001:db8::1","remote_port":80}`},
		`%v "%m %U%q %H"`:          {`h.test "GET /a b?c HTTP/1.0"`, `{"host":"h.test","uri":"/a b?c","query":"c","protocol":"HTTP/1.0"}`},
		`%U "%q" %T`:               {`/a "?b" 3`, `{"uri":"/a?b","query":"b","request_time":3}`},
		`%{usec}t %>s`:             {"1773129600250000 200", "{" + when + "}"},
		`%{sec}t.%{msec_frac}t %B`: {"1773129600.250 1", "{" + when + `,"bytes":1}`},
		`[%{%d/%b/%Y %T}t.%{msec_frac}t %{%z}t] %>s`:         {"[10/Mar/2026 09:00:00.250 +0100] 200", "{" + when + `,"status":200}`},
		`%{end:%m/%d/%y %I:%M:%S}t.%{usec_frac}t %{%p}t %>s`: {"03/10/26 08:00:00.250000 AM 200", "{" + when + `,"status":200}`},
		`%{%d.%m.%Y %T}t %>s`:                                {"31.02.2026 08:00:00 200", `field "time"`},
	} {
		t.Run(format, func(t *testing.T) { check(t, formats(format), everything, []lineCase{c}) })
	}
}

func TestLogfmt(t *testing.T) {
	check(t, formats("logfmt"), everything, []lineCase{
		{`status=200 msg="a \"b\"\n" empty= cached a.b=c=d`, `{"status":200,"msg":"a \"b\"\n","empty":"","cached":true,"a.b":"c=d"}`},
		{`  cached=no   status=- `, `{"status":null,"cached":"no"}`},
		{`status=200 msg="cut`, "a closing quote"},
		{`just some words`, "expected key=value"},
	})
}

func TestRegularExpression(t *testing.T) {
	check(t, formats(`^(?P<request_method>[A-Z]+) (?<uri>\S+)(?: took (?P<request_time>[\d.]+)s)? #(?P<n>\d+)$`), uses("method", "path", "request_time", "n:int"), []lineCase{
		{"GET /a?b took 0.5s #7", `{"method":"GET","path":"/a","request_time":0.5,"n":7}`},
		{"GET /a #8", `{"request_time":null,"n":8}`},
		{"get", "does not match"},
	})
}

func TestEnvelopes(t *testing.T) {
	const row, quoted = `{"remote_addr":"192.0.2.1","bytes":12}`, `"192.0.2.1 - - [10/Mar/2026:08:00:00 +0000] \"GET /a?b=1 HTTP/1.1\" 200 12`
	for name, cases := range map[string][]lineCase{
		"syslog": {
			{"<190>Mar  1 08:00:00 web nginx: " + common, row},
			{"Mar 10 08:00:00 nginx[7]: " + common, row},
			{"2026-03-10T08:00:00.1+00:00 web nginx[7]: " + common, row},
			{"<190>1 2026-03-10T08:00:00Z web nginx 7 - - \ufeff" + common, row},
			{`<190>1 2026-03-10T08:00:00Z web nginx 7 - [a b="\"]"][c] ` + common, row},
			{common, "no syslog header"},
		},
		"docker": {
			{`{"log":` + quoted + `\n","stream":"stdout","time":"2026-03-10T08:00:00Z"}`, row},
			{`{"log":"\n"}`, ""},
			{`{"log":` + quoted + `"}`, "ends in the middle of a line"},
		},
		"cri": {
			{"2026-03-10T08:00:00.1Z stdout F " + common, row},
			{common, "as a CRI line does"},
		},
		"compose": {{"web-1  | " + common, row}, {common, "Docker Compose"}},
		"json": {
			{`{"log":{"offset":1},"message":` + quoted + `"}`, row},
			{`[{"date":1,"log":` + quoted + `"}]`, row},
			{`{"message":` + quoted + `\nmore"}`, "several lines"},
			{`{"msg":"x"}`, "no key message or log"},
			{common, "expected a JSON object"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			check(t, &parse.Bolt{Format: []string{"common"}, Envelope: []string{name}}, everything, cases)
		})
	}
	nested := &parse.Bolt{Format: []string{"json"}, Envelope: []string{"json", "cri"}, EnvelopeKey: "event.original"}
	run(t, nested, everything, `{"event":{"original":"2026-03-10T08:00:00Z stdout F {\"status\":200}"}}`).has(t, `{"status":200}`)
}
