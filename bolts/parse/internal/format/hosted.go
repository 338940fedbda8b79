package format

import (
	"bytes"
	"strconv"
	"time"

	"github.com/downspout-go/downspout/tuple"
)

const (
	elbLine = `$time $elb $client $upstream_addr $request_processing_time $target_processing_time $response_processing_time` +
		` $status $upstream_status $request_length $bytes "$request" "$user_agent" $ssl_cipher $ssl_protocol`
	albLine = `$type ` + elbLine + ` $target_group_arn "$trace_id" "$domain_name" "$chosen_cert_arn" $matched_rule_priority` +
		` $request_creation_time "$actions_executed" "$redirect_url" "$error_reason" "$target_port_list" "$target_status_code_list"` +
		` "$classification" "$classification_reason"`
)

// albEnds are the values that have been the last of a line, as AWS added more.
var albEnds = []string{
	"target_group_arn", "trace_id", "chosen_cert_arn", "matched_rule_priority", "actions_executed", "redirect_url", "error_reason",
	"target_status_code_list",
}

// loadBalancer returns a layout of AWS's, whose older lines may stop after any of ends.
func loadBalancer(text string, ends ...string) func() *Layout {
	return func() *Layout {
		l, t := mustTemplate(text, false)
		t.endsAfter(ends...)
		l.client(l.drop("client"))
		var slots []int
		for _, step := range []string{"request_processing_time", "target_processing_time", "response_processing_time"} {
			l.remake(unlessMinusOne, step)
			l.retype(tuple.Float, step)
			slots = append(slots, l.find(step).Slot)
		}
		l.derive("request_time", total(slots...))
		l.offer("upstream_response_time", slots[1]).Hidden = true
		l.retype(tuple.Time, "request_creation_time")
		return l.addCommon().withHostOfURL()
	}
}

// withHostOfURL derives host from a uri that is a whole URL.
func (l *Layout) withHostOfURL() *Layout {
	l.derive("host", from(l.find("uri").Slot, func(r *Record, uri []byte, whole span) span {
		if start, end := authority(uri); end > start {
			return hostOf(r, uri[start:end], whole.part(start, end))
		}
		return null
	}))
	return l.sorted()
}

// cloudflare returns the layout of Logpush's HTTP requests. A job chooses which of the keys it sends.
func cloudflare() *Layout {
	l := newJSON("EdgeResponseStatus or EdgeStartTimestamp")
	l.take("time", "EdgeStartTimestamp", "EdgeEndTimestamp")
	l.take("remote_addr", "ClientIP")
	l.take("remote_port", "ClientSrcPort")
	l.take("host", "ClientRequestHost")
	l.remake(hostOf, "host")
	l.take("method", "ClientRequestMethod")
	l.take("uri", "ClientRequestURI", "ClientRequestPath")
	l.take("protocol", "ClientRequestProtocol")
	l.take("status", "EdgeResponseStatus")
	l.take("bytes", "EdgeResponseBytes", "EdgeResponseBodyBytes")
	l.take("referer", "ClientRequestReferer")
	l.take("user_agent", "ClientRequestUserAgent")
	l.derive("request_time", between(l.key("EdgeStartTimestamp"), l.key("EdgeEndTimestamp")))
	l.take("request_length", "ClientRequestBytes")
	l.take("ray_id", "RayID")
	l.take("country", "ClientCountry")
	l.take("cache_status", "CacheCacheStatus")
	l.take("origin_status", "OriginResponseStatus")
	l.retype(tuple.Int, "origin_status")
	l.take("first_byte_time", "EdgeTimeToFirstByteMs")
	l.remake(seconds(3), "first_byte_time")
	l.retype(tuple.Float, "first_byte_time")
	l.withExtra().hide(tuple.ExtraField)
	return l.addCommon()
}

// between returns the rule for the seconds from one time to another. It is null if they are only to the second.
func between(startSlot, endSlot int) rule {
	inSeconds := seconds(9)
	return func(r *Record) span {
		startText, _ := r.get(startSlot)
		endText, whole := r.get(endSlot)
		if whole.kind < Text {
			return whole
		}
		start, startIsFine := preciseNanos(startText)
		end, endIsFine := preciseNanos(endText)
		if start == 0 || end < start || !startIsFine && !endIsFine {
			return null
		}
		count := r.made(strconv.AppendInt(r.room(), end-start, 10))
		return inSeconds(r, r.text[count.start:count.end], count)
	}
}

// preciseNanos reads Unix nanoseconds or RFC 3339, and reports whether that tells parts of a second. It gives 0
// for anything else.
func preciseNanos(text []byte) (nanos int64, fine bool) {
	if len(text) == len("1773129600000000000") {
		nanos, _ = strconv.ParseInt(string(text), 10, 64)
		return nanos, true
	}
	var t time.Time
	if bytes.IndexByte(text, 'T') < 0 || t.UnmarshalText(text) != nil {
		return 0, false
	}
	return t.UnixNano(), bytes.IndexByte(text, '.') >= 0
}

// googleLoadBalancer returns the layout of a load balancer's entries in Cloud Logging.
func googleLoadBalancer() *Layout {
	l := newJSON("httpRequest")
	l.take("time", "timestamp")
	l.take("remote_addr", "httpRequest.remoteIp")
	l.take("method", "httpRequest.requestMethod")
	l.take("uri", "httpRequest.requestUrl")
	l.take("protocol", "httpRequest.protocol")
	l.take("status", "httpRequest.status")
	l.take("bytes", "httpRequest.responseSize")
	for _, name := range []string{"status", "bytes"} { // Google leaves out a number that is 0.
		l.derive(name, func(r *Record) span { return r.made(append(r.room(), '0')) })
	}
	l.take("referer", "httpRequest.referer")
	l.take("user_agent", "httpRequest.userAgent")
	l.take("request_time", "httpRequest.latency")
	l.remake(func(_ *Record, text []byte, whole span) span {
		return whole.part(0, len(bytes.TrimSuffix(text, []byte("s"))))
	}, "request_time")
	l.take("request_length", "httpRequest.requestSize")
	l.take("server_addr", "httpRequest.serverIp")
	l.take("status_details", "jsonPayload.statusDetails")
	l.take("backend_service", "resource.labels.backend_service_name")
	l.take("insert_id", "insertId")
	l.withExtra().hide(tuple.ExtraField)
	return l.addCommon().withHostOfURL()
}
