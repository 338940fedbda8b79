package format

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"github.com/downspout-go/downspout/tuple"
)

const (
	envoyStart = `[$time] "$request" $status $response_flags`
	envoyRest  = ` $bytes_received $bytes $request_time $upstream_response_time` +
		` "$http_x_forwarded_for" "$user_agent" "$request_id" "$host" "$upstream_addr"`
	istioRest = ` "$upstream_transport_failure_reason"` + envoyRest +
		` $upstream_cluster $upstream_local_address $downstream_local_address $client $requested_server_name $route_name`
)

func envoy(text string) func() *Layout {
	return func() *Layout {
		l, t := mustTemplate(text, true)
		t.endsAfter("requested_server_name")
		if l.find("mixer_status") != nil {
			l.hide("mixer_status")
		}
		return l.addEnvoy()
	}
}

// addEnvoy gives Envoy's values their types and units.
func (l *Layout) addEnvoy() *Layout {
	timers := []string{"request_duration", "response_duration", "response_tx_duration", "request_tx_duration", "roundtrip_duration"}
	l.remake(seconds(3), append(timers, "request_time", "upstream_response_time")...)
	l.retype(tuple.Float, timers...)
	l.remake(hostOf, "host")
	l.retype(tuple.Int, "bytes_received")
	if l.find("client") != nil {
		l.client(l.drop("client"))
	}
	return l.addCommon()
}

var (
	// envoyOperator matches %NAME(argument):length%.
	envoyOperator = regexp.MustCompile(`%([A-Z][A-Z_0-9]{2,})(?:\(([^)]*)\))?(?::\d+)?%`)
	// A fraction of a second needs no place in a Go layout.
	envoyFraction = regexp.MustCompile(`[.,]?%\d?f|(%)E[\d*](S)`)
)

// envoyNames are the operators and headers that have a name of their own. Other operators keep theirs, in lower case.
var envoyNames = map[string]string{
	"START_TIME": "time", "START_TIME_LOCAL": "time", "PROTOCOL": "server_protocol", "RESPONSE_CODE": "status", "BYTES_SENT": "bytes",
	"DURATION": "request_time", "UPSTREAM_HOST": "upstream_addr", "DOWNSTREAM_REMOTE_ADDRESS": "client", "PATH": "request_uri",
	"DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT": "remote_addr", "DOWNSTREAM_REMOTE_PORT": "remote_port",
	"UPSTREAM_CLUSTER_RAW": "upstream_cluster",

	"http_method": "request_method", "http_path": "request_uri", "http_x_envoy_original_path": "request_uri", "http_authority": "host",
	"http_scheme": "scheme", "http_x_request_id": "request_id", "sent_http_x_envoy_upstream_service_time": "upstream_response_time",
}

var envoyHeaderPrefixes = map[string]string{
	"REQ": "http_", "REQUEST_HEADER": "http_", "REQ_WITHOUT_QUERY": "http_", "RESP": "sent_http_", "RESPONSE_HEADER": "sent_http_",
}

// compileEnvoy compiles the text format of an access log.
func compileEnvoy(text string, zone *time.Location) (*Layout, error) {
	text = strings.TrimSpace(text)
	if isQuotedPieces(text) {
		words, err := configWords(text)
		if err != nil {
			return nil, err
		}
		text = strings.Join(words, "")
	}
	text = strings.NewReplacer(`\"`, `"`, `\t`, "\t").Replace(withoutLineBreaks(text))
	fixed := envoyOperator.Split(text, -1)
	var pieces []piece
	var spelling string
	for i, match := range envoyOperator.FindAllStringSubmatch(text, -1) {
		operator, argument := match[1], match[2]
		p := piece{name: cmp.Or(envoyNames[operator], FieldName(operator+" "+argument)), after: fixed[i+1]}
		if prefix, isHeader := envoyHeaderPrefixes[operator]; isHeader {
			header, _, _ := strings.Cut(argument, "?")
			p.name = cmp.Or(envoyNames[prefix+FieldName(header)], prefix+FieldName(header))
		}
		if p.name == "time" && argument != "" && !strings.HasPrefix(argument, "%s") {
			var err error
			argument = strings.ReplaceAll(envoyFraction.ReplaceAllString(argument, "$1$2"), "%Ez", "-07:00")
			if spelling, err = goTimeLayout(argument); err != nil {
				return nil, err
			}
			p.name, p.width = spelledTime, shortestTime(spelling)
			if operator == "START_TIME" {
				zone = time.UTC
			}
		}
		pieces = append(pieces, p)
	}
	l, _, err := joinedTemplate("the Envoy format", fixed[0], pieces, true)
	if err != nil {
		return nil, err
	}
	l.deriveSpelledTime(spelling, zone)
	return l.addEnvoy(), nil
}
