package format

import (
	"bytes"

	"github.com/downspout-go/downspout/tuple"
)

const (
	commonLine   = `$remote_addr $remote_ident $remote_user [$time_local] "$request" $status $body_bytes_sent`
	combinedLine = commonLine + ` "$http_referer" "$http_user_agent"`
	ingressLine  = combinedLine + ` $request_length $request_time [$proxy_upstream_name] [$proxy_alternative_upstream_name]` +
		` $upstream_addr $upstream_response_length $upstream_response_time $upstream_status $req_id`

	envoyStart = `[$time] "$request" $status $response_flags`
	envoyRest  = ` $bytes_received $bytes $request_time $upstream_response_time` +
		` "$http_x_forwarded_for" "$user_agent" "$request_id" "$host" "$upstream_addr"`
	istioLine = envoyStart + ` $response_code_details $connection_termination_details "$upstream_transport_failure_reason"` + envoyRest +
		` $upstream_cluster $upstream_local_address $downstream_local_address $client $requested_server_name $route_name`

	elbLine = `$time $elb $client $upstream_addr $request_processing_time $target_processing_time $response_processing_time` +
		` $status $upstream_status $request_length $bytes "$request" "$user_agent" $ssl_cipher $ssl_protocol`
	albLine = `$type ` + elbLine + ` $target_group_arn "$trace_id" "$domain_name" "$chosen_cert_arn" $matched_rule_priority` +
		` $request_creation_time "$actions_executed" "$redirect_url" "$error_reason" "$target_port_list" "$target_status_code_list"` +
		` "$classification" "$classification_reason"`

	haproxyLine = `$client [$time] $frontend $backend/$server $receive_time/$queue_time/$connect_time/$response_time/$request_time` +
		` $status $bytes $request_cookie $response_cookie $termination_state $actconn/$feconn/$beconn/$srv_conn/$retries` +
		` $srv_queue/$backend_queue $captures"$request"`
)

var presets = map[string]func(Options) []*Layout{
	"common":         fixed(line(commonLine)),
	"combined":       fixed(line(combinedLine)),
	"main":           fixed(line(combinedLine + ` "$http_x_forwarded_for"`)),
	"vhost_combined": fixed(line(`$host:$server_port ` + combinedLine)),
	"ingress_nginx":  fixed(line(ingressLine)),
	"haproxy":        fixed(haproxy),
	"envoy":          fixed(envoy(envoyStart + envoyRest)),
	"istio":          fixed(envoy(istioLine)),
	"traefik": fixed(traefikJSON,
		traefik(`"$router_name" "$service_url"`),
		traefik(`$router_name $service_url`)), // Without a route there may be dashes and no quotes.
	"caddy":      fixed(caddy),
	"elb":        fixed(loadBalancer(elbLine)),
	"alb":        fixed(loadBalancer(albLine)),
	"json":       fixed(func() *Layout { return newJSON().open() }),
	"logfmt":     fixed(logfmt),
	"csv":        func(o Options) []*Layout { return []*Layout{csv(o)} },
	"w3c":        func(o Options) []*Layout { return []*Layout{w3c(o, false)} },
	"cloudfront": func(o Options) []*Layout { return []*Layout{w3c(o, true)} },
}

// fixed returns a preset that takes no options.
func fixed(variants ...func() *Layout) func(Options) []*Layout {
	return func(Options) (layouts []*Layout) {
		for _, variant := range variants {
			layouts = append(layouts, variant())
		}
		return layouts
	}
}

func mustTemplate(text string, raw bool) (*Layout, *template) {
	l, t, err := nginxTemplate("", text, raw)
	if err != nil {
		panic(err)
	}
	return l, t
}

func line(text string) func() *Layout {
	return func() *Layout {
		l, _ := mustTemplate(text, false)
		return l.addCommon()
	}
}

func envoy(text string) func() *Layout {
	return func() *Layout {
		l, _ := mustTemplate(text, true)
		l.remake(seconds(3), "request_time", "upstream_response_time")
		l.remake(hostOf, "host")
		l.retype(tuple.Int, "bytes_received")
		if l.find("client") != nil {
			l.client(l.drop("client"))
		}
		return l.addCommon()
	}
}

func traefik(route string) func() *Layout {
	return func() *Layout {
		l, _ := mustTemplate(combinedLine+` $request_count `+route+` ${request_time}ms`, false)
		l.remake(seconds(3), "request_time")
		l.remake(unquoted, "router_name", "service_url")
		l.retype(tuple.Int, "request_count")
		return l.addCommon()
	}
}

func loadBalancer(text string) func() *Layout {
	return func() *Layout {
		l, _ := mustTemplate(text, false)
		l.client(l.drop("client"))
		var slots []int
		for _, step := range []string{"request_processing_time", "target_processing_time", "response_processing_time"} {
			l.remake(unlessMinusOne, step)
			l.retype(tuple.Float, step)
			slots = append(slots, l.find(step).Slot)
		}
		l.derive("request_time", total(slots...))
		l.offer("upstream_response_time", slots[1]).Hidden = true
		if l.find("request_creation_time") != nil {
			l.retype(tuple.Time, "request_creation_time")
		}
		l.derive("host", from(l.addCommon().find("uri").Slot, func(r *Record, uri []byte, whole span) span {
			if start, end := authority(uri); end > start {
				return hostOf(r, uri[start:end], whole.part(start, end))
			}
			return null
		}))
		return l.sorted()
	}
}

func haproxy() *Layout {
	l, t := mustTemplate(haproxyLine, true)
	// HAProxy logs through syslog, so a line starts at the word before its time in brackets.
	t.skip = func(line []byte) int {
		for pos := indexFrom(line, 0, '['); pos+1 < len(line); pos = indexFrom(line, pos+1, '[') {
			if pos > 0 && line[pos-1] == ' ' && isDigit(line[pos+1]) {
				return bytes.LastIndexByte(line[:pos-1], ' ') + 1
			}
		}
		return 0
	}
	l.client(l.drop("client"))
	timers := []string{"receive_time", "queue_time", "connect_time", "response_time", "request_time"}
	l.remake(seconds(3), timers...)
	l.retype(tuple.Float, timers...)
	l.retype(tuple.Int, "actconn", "feconn", "beconn", "srv_conn", "retries", "srv_queue", "backend_queue")
	l.remake(unlessMinusOne, "status")
	l.remake(func(_ *Record, name []byte, whole span) span { // A tilde marks a frontend with TLS.
		return whole.part(0, len(bytes.TrimSuffix(name, []byte("~"))))
	}, "frontend")
	captures := l.drop("captures")
	for block, name := range []string{"request_headers", "response_headers"} {
		l.derive(name, from(captures, func(_ *Record, text []byte, whole span) span {
			start := indexFrom(text, 0, '{')
			if block == 1 {
				start = indexFrom(text, indexFrom(text, start, '}'), '{')
			}
			if start == len(text) {
				return null
			}
			return whole.part(start+1, indexFrom(text, start, '}'))
		}))
	}
	return l.addCommon()
}

func caddy() *Layout {
	l := newJSON("request.uri", "size")
	l.take("time", "ts")
	l.take("remote_addr", "request.client_ip", "request.remote_ip")
	l.take("remote_port", "request.remote_port")
	l.client(l.key("request.remote_addr")) // Before Caddy 2.5.
	l.take("remote_ip", "request.remote_ip")
	l.take("remote_user", "user_id")
	l.remake(func(_ *Record, user []byte, whole span) span {
		if len(user) == 0 {
			return null
		}
		return whole
	}, "remote_user")
	l.take("host", "request.host")
	l.remake(hostOf, "host")
	l.take("method", "request.method")
	l.take("uri", "request.uri")
	l.take("protocol", "request.proto")
	l.take("status", "status")
	l.take("bytes", "size")
	l.take("bytes_received", "bytes_read")
	l.retype(tuple.Int, "bytes_received")
	l.take("referer", "request.headers.Referer.0")
	l.take("user_agent", "request.headers.User-Agent.0")
	l.take("request_time", "duration")
	l.withExtra().hide(tuple.ExtraField)
	return l.addCommon()
}

func traefikJSON() *Layout {
	l := newJSON("DownstreamStatus")
	l.take("time", "StartUTC", "StartLocal", "time")
	l.take("remote_addr", "ClientHost")
	l.remake(func(_ *Record, hosts []byte, whole span) span { // It is X-Forwarded-For when a proxy is trusted.
		return whole.part(0, indexFrom(hosts, 0, ','))
	}, "remote_addr")
	l.take("remote_port", "ClientPort")
	l.client(l.key("ClientAddr"))
	l.take("remote_user", "ClientUsername")
	l.take("host", "RequestHost")
	l.take("method", "RequestMethod")
	l.take("uri", "RequestPath")
	l.take("protocol", "RequestProtocol")
	l.take("status", "DownstreamStatus")
	l.take("bytes", "DownstreamContentSize")
	l.take("referer", "request_Referer")
	l.take("user_agent", "request_User-Agent")
	l.take("request_time", "Duration")
	l.remake(seconds(9), "request_time")
	l.take("request_count", "RequestCount")
	l.retype(tuple.Int, "request_count")
	l.take("router_name", "RouterName")
	l.take("service_url", "ServiceURL")
	l.withExtra().hide(tuple.ExtraField)
	return l.addCommon()
}
