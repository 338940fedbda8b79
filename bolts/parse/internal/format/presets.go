package format

import (
	"strings"

	"github.com/downspout-go/downspout/tuple"
)

const (
	commonLine   = `$remote_addr $remote_ident $remote_user [$time_local] "$request" $status $body_bytes_sent`
	combinedLine = commonLine + ` "$http_referer" "$http_user_agent"`
	ingressLine  = combinedLine + ` $request_length $request_time [$proxy_upstream_name] [$proxy_alternative_upstream_name]` +
		` $upstream_addr $upstream_response_length $upstream_response_time $upstream_status $req_id`
)

var olderIngressLine = strings.Replace(ingressLine, " [$proxy_alternative_upstream_name]", "", 1)

// withForwarded returns an ingress controller's line as it was before version 0.26.
func withForwarded(text string) string {
	return strings.Replace(text, "$remote_ident", "- [$forwarded_addrs] -", 1)
}

var presets = map[string]func(Options) []*Layout{
	"common":         fixed(line(commonLine)),
	"combined":       fixed(line(combinedLine)),
	"main":           fixed(line(combinedLine + ` "$http_x_forwarded_for"`)),
	"vhost_combined": fixed(line(`$host:$server_port `+combinedLine), line(`$host `+combinedLine)),
	"ingress_nginx": fixed(line(ingressLine), line(olderIngressLine),
		line(withForwarded(ingressLine)), line(withForwarded(olderIngressLine))),
	"haproxy": fixed(haproxy),
	"envoy":   fixed(envoy(envoyStart + envoyRest)),
	"istio": fixed(
		envoy(envoyStart+` $response_code_details $connection_termination_details`+istioRest),
		envoy(envoyStart+istioRest), // Istio 1.8.
		envoy(envoyStart+` "$mixer_status"`+istioRest)),
	"traefik": fixed(traefikJSON,
		traefik(`"$router_name" "$service_url"`),
		traefik(`$router_name $service_url`)), // Without a route there may be dashes and no quotes.
	"caddy":      fixed(caddy),
	"elb":        fixed(loadBalancer(elbLine, "request")),
	"alb":        fixed(loadBalancer(albLine, albEnds...)),
	"cloudflare": fixed(cloudflare),
	"gcp_lb":     fixed(googleLoadBalancer),
	"otlp":       fixed(otlpRecords),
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
	t.exact = true
	return l, t
}

func line(text string) func() *Layout {
	return func() *Layout {
		l, t := mustTemplate(text, false)
		t.endsAfter("upstream_status")
		if l.find("forwarded_addrs") != nil {
			l.drop("forwarded_addrs")
		}
		return l.addCommon()
	}
}

func traefik(route string) func() *Layout {
	return func() *Layout {
		l, _ := mustTemplate(combinedLine+` $request_count `+route+` ${request_time}ms`, true) // Traefik escapes nothing.
		l.remake(seconds(3), "request_time")
		l.remake(unquoted, "router_name", "service_url")
		l.retype(tuple.Int, "request_count")
		return l.addCommon()
	}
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
	l.unitless = true // It depends on duration_format.
	l.withExtra().hide(tuple.ExtraField)
	return l.addCommon()
}

func traefikJSON() *Layout {
	l := newJSON("DownstreamStatus")
	l.take("time", "StartUTC", "StartLocal", "time")
	l.take("remote_addr", "ClientHost")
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
