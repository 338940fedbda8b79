package workload

import "strings"

const (
	request  = `"{method} {uri} {protocol}"`
	envoyEnd = ` 0 {bytes} {request_time:millis} 7 "198.51.100.9" "{user_agent}" "{trace}" "shop.test" "10.0.0.1:80"`
	elbLine  = `{time:precise} front {remote_addr}:{port} 10.0.0.1:80 0.000 {request_time} 0.000 {status} {status} 34 {bytes} ` + request +
		` "{user_agent}" ECDHE-RSA-AES128-GCM-SHA256 TLSv1.2`
	otlpStart = `{"resourceLogs":[{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":"shop"}}]},` +
		`"scopeLogs":[{"scope":{},"logRecords":[{"timeUnixNano":"{time:nanos}",`
	otlpEnd = `}]}]}]}`
)

func preset(name, template string) Shape { return Shape{Name: name, Format: name}.written(template) }

// Formats has a shape for each preset but json, and for each other way to name a format.
var Formats = []Shape{
	Combined,
	preset("common", commonLine),
	preset("main", combinedLine+` "198.51.100.9"`),
	preset("vhost_combined", "shop.test:443 "+combinedLine),
	preset("ingress_nginx", combinedLine+` 410 {request_time} [shop-web-80] [] 10.0.0.1:80 {bytes} {request_time} {status} {trace}`),
	preset("haproxy", `Dec  1 00:00:00 lb haproxy[7]: {remote_addr}:{port} [{time:zoneless}] web~ shop/s1 1/0/2/7/{request_time:millis}`+
		` {status} {bytes} - - ---- 2/1/0/0/0 0/0 `+request),
	preset("envoy", `[{time:precise}] `+request+` {status} -`+envoyEnd),
	preset("istio", `[{time:precise}] `+request+` {status} - via_upstream - "-"`+envoyEnd+
		` outbound|80||shop 10.0.0.9:1 10.0.0.8:80 {remote_addr}:{port} - default`),
	preset("traefik", combinedLine+` {id:unread} "shop@docker" "http://10.0.0.1:80" {request_time:millis}ms`),
	preset("caddy", `{"level":"info","ts":{time:unix},"logger":"http.log.access","msg":"handled request","request":{"remote_ip":"10.0.0.2",`+
		`"remote_port":"{port}","client_ip":"{remote_addr}","proto":"{protocol}","method":"{method}","host":"shop.test","uri":"{uri}",`+
		`"headers":{"Accept":["*/*"],"Referer":["{referer}"],"User-Agent":["{user_agent}"]}},"bytes_read":0,"user_id":"",`+
		`"duration":{request_time},"size":{bytes},"status":{status},"resp_headers":{"Server":["Caddy"],"Etag":["\"{port}\""]}}`),
	preset("elb", elbLine),
	preset("alb", "https "+elbLine+` arn:aws:elasticloadbalancing:eu-west-1:000000000000:targetgroup/web/0123456789abcdef "Root=1-{trace}"`+
		` "shop.test" "-" 1 {time:precise} "forward" "-" "-" "10.0.0.1:80" "{status}" "-" "-"`),
	preset("cloudfront", strings.ReplaceAll(`{time:date} {time:clock} FRA53 {bytes} {remote_addr} {method} d0.cloudfront.test {uri:path} {status}`+
		` {referer} {user_agent:percent} {uri:query} - Hit {trace} shop.test https 23 {request_time} - TLSv1.3 TLS_AES_128_GCM_SHA256 Hit`+
		` {protocol} - - {port} 0.001 Hit text/html {bytes} - -`, " ", "\t")),
	Shape{Name: "w3c", Format: "w3c", Header: strings.Fields(
		"date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) cs(Referer) sc-status sc-bytes time-taken"),
	}.written(`{time:date} {time:clock} 10.0.0.1 {method} {uri:path} {uri:query} 443 - {remote_addr} {user_agent:plus} {referer} {status} {bytes}` +
		` {request_time:millis}`),
	preset("cloudflare", `{"ClientIP":"{remote_addr}","ClientRequestHost":"shop.test","ClientRequestMethod":"{method}",`+
		`"ClientRequestReferer":"{referer}","ClientRequestURI":"{uri}","ClientRequestUserAgent":"{user_agent}","EdgeResponseBytes":{bytes},`+
		`"EdgeResponseStatus":{status},"EdgeStartTimestamp":"{time:iso}","RayID":"{trace}"}`),
	preset("gcp_lb", `{"insertId":"{trace}","jsonPayload":{"statusDetails":"response_sent_by_backend"},"httpRequest":{"requestMethod":"{method}",`+
		`"requestUrl":"{uri}","requestSize":"34","status":{status},"responseSize":"{bytes}","userAgent":"{user_agent}","remoteIp":"{remote_addr}",`+
		`"referer":"{referer}","latency":"{request_time}s"},"resource":{"type":"http_load_balancer","labels":{"backend_service_name":"shop"}},`+
		`"timestamp":"{time:precise}","severity":"INFO"}`),
	preset("otlp", otlpStart+`"attributes":[{"key":"client.address","value":{"stringValue":"{remote_addr}"}},`+
		`{"key":"http.request.method","value":{"stringValue":"{method}"}},{"key":"http.target","value":{"stringValue":"{uri}"}},`+
		`{"key":"http.response.status_code","value":{"intValue":"{status}"}},{"key":"http.response.body.size","value":{"intValue":"{bytes}"}},`+
		`{"key":"user_agent.original","value":{"stringValue":"{user_agent}"}}]`+otlpEnd),
	preset("logfmt", `time={time:iso} remote_addr={remote_addr} method={method} uri={uri} status={status} bytes={bytes} referer={referer}`+
		` user_agent="{user_agent}" request_time={request_time}`),
	Shape{Name: "csv", Format: "csv", Header: strings.Fields("time remote_addr method uri status bytes referer user_agent request_time")}.
		written(`{time:iso},{remote_addr},{method},{uri},{status},{bytes},{referer},"{user_agent}",{request_time}`),
	Shape{Name: "apache", Format: `LogFormat "%h %l %u %t \"%r\" %>s %b \"%{Referer}i\" \"%{User-Agent}i\" %D"`}.
		written(combinedLine + " {request_time:millis}000"),
	Shape{Name: "tomcat", Format: `pattern="%h %l %u %t &quot;%r&quot; %s %b %T %I"`}.written(commonLine + " {request_time} http-nio-8080-exec-1"),
	Shape{Name: "pasted-haproxy", Format: `log-format "%ci:%cp [%tr] %ft %b/%s %TR/%Ta %ST %B %{+Q}r"`}.
		written(`{remote_addr}:{port} [{time:zoneless}] web~ shop/s1 1/{request_time:millis} {status} {bytes} ` + request),
	Shape{Name: "pasted-envoy", Format: `[%START_TIME%] "%REQ(:METHOD)% %REQ(:PATH)% %PROTOCOL%" %RESPONSE_CODE% %BYTES_SENT% %DURATION% "%REQ(USER-AGENT)%"`}.
		written(`[{time:precise}] ` + request + ` {status} {bytes} {request_time:millis} "{user_agent}"`),
	Shape{Name: "unquoted", Format: `$remote_addr|$time_local|$request|$status|$body_bytes_sent|$http_referer|$http_user_agent`}.
		written(`{remote_addr}|{time:local}|{method} {uri} {protocol}|{status}|{bytes}|{referer}|{user_agent}`),
	Shape{Name: "regex", Format: `(?P<remote_addr>\S+) \S+ \S+ \[(?P<time>[^]]+)\] "(?P<request>[^"]*)" (?P<status>\d+) (?P<bytes>\d+)`}.
		written(commonLine),
	Shape{Name: "in-syslog", Format: "combined", Envelope: []string{"syslog"}}.written("<190>Dec  1 00:00:00 web nginx: " + combinedLine),
	Shape{Name: "in-cri", Format: "combined", Envelope: []string{"cri"}}.written("{time:precise} stdout F " + combinedLine),
	Shape{Name: "in-otlp-json", Format: "combined", Envelope: []string{"otlp"}}.
		written(otlpStart + `"body":{"stringValue":"` + strings.ReplaceAll(combinedLine, `"`, `\"`) + `"}` + otlpEnd),
	Shape{Name: "in-docker", Format: "combined", Envelope: []string{"docker"}}.
		written(`{"log":"` + strings.ReplaceAll(combinedLine, `"`, `\"`) + `\n","stream":"stdout","time":"{time:precise}"}`),
}
