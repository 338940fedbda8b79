package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/tuple"
)

const haproxyLine = `$client [$time] $frontend $backend/$server $receive_time/$queue_time/$connect_time/$response_time/$request_time` +
	` $status $bytes $request_cookie $response_cookie $termination_state $actconn/$feconn/$beconn/$srv_conn/$retries` +
	` $srv_queue/$backend_queue $captures"$request"`

// haproxy returns the layout of option httplog.
func haproxy() *Layout {
	l, t := mustTemplate(haproxyLine, true)
	t.skip = beforeBracketedTime
	l.client(l.drop("client"))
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
	return l.addHAProxy()
}

// beforeBracketedTime returns where the word before the time is. HAProxy logs through syslog, in one of many
// headers, and this is where its own text starts.
func beforeBracketedTime(line []byte) int {
	for pos := indexFrom(line, 0, '['); pos+1 < len(line); pos = indexFrom(line, pos+1, '[') {
		if pos > 0 && line[pos-1] == ' ' && isDigit(line[pos+1]) {
			if start := bytes.LastIndexByte(line[:pos-1], ' ') + 1; start > 0 {
				return start
			}
			return priorityEnd(line)
		}
	}
	return 0
}

// addHAProxy gives HAProxy's values their types and units.
func (l *Layout) addHAProxy() *Layout {
	timers := []string{
		"receive_time", "queue_time", "connect_time", "response_time", "request_time", "total_time", "handshake_time",
		"idle_time", "client_time", "data_time", "user_time",
	}
	l.remake(seconds(3), timers...)
	l.retype(tuple.Float, timers...)
	if total := l.find("total_time"); total != nil {
		l.derive("request_time", from(total.Slot, unchanged))
	}
	l.retype(tuple.Int, "actconn", "feconn", "beconn", "srv_conn", "retries", "srv_queue", "backend_queue", "bytes_received")
	l.remake(unlessMinusOne, "status")
	l.remake(func(_ *Record, name []byte, whole span) span { // A tilde marks a frontend with TLS.
		return whole.part(0, len(bytes.TrimSuffix(name, []byte("~"))))
	}, "frontend")
	l.deriveQuery()
	return l.addCommon()
}

var (
	// haproxyItem matches % with its (name), its {flags}, and its variable or [sample expression].
	haproxyItem = regexp.MustCompile(`%%|%(?:\(([\w:-]*)\))?(?:\{([+\-\w,]*)\})?(?:\[([^\]]*)\]|([a-zA-Z]+))`)
	// haproxySign matches what no other server's format has.
	haproxySign    = regexp.MustCompile(`^\s*log-format\s|%\{[+-][QEX]|%\[\w|%(ci|cp|ST|tr|ft|Ta|Tt|TR|HM|HU|tsc)\b|HAPROXY_HTTPS?_LOG_FMT`)
	haproxyHeader  = regexp.MustCompile(`^(req\.|res\.)?f?hdr\(([\w-]+)`)
	haproxyComment = regexp.MustCompile(`([^\\ \t])[ \t]+#[^"'%]*$`)
)

var haproxyVariables = map[string]string{
	"B": "bytes", "CC": "request_cookie", "CS": "response_cookie", "H": "hostname", "HM": "request_method", "HP": "document_uri",
	"HPO": "document_uri", "HQ": "marked_query", "HU": "request_uri", "HV": "server_protocol", "ID": "unique_id", "ST": "status",
	"T": "time_local", "Tl": "time_local", "trg": "time_local", "trl": "time_local", "t": "time", "tr": "time", "Ts": "msec",
	"Ta": "request_time", "Tc": "connect_time", "Td": "data_time", "Th": "handshake_time", "Ti": "idle_time", "Tq": "client_time",
	"TR": "receive_time", "Tr": "response_time", "Tt": "total_time", "Tu": "user_time", "Tw": "queue_time", "U": "bytes_received",
	"ac": "actconn", "b": "backend", "bc": "beconn", "bi": "backend_source_addr", "bp": "backend_source_port", "bq": "backend_queue",
	"ci": "remote_addr", "cp": "remote_port", "f": "frontend", "ft": "frontend", "fc": "feconn", "fi": "frontend_addr",
	"fp": "frontend_port", "hr": "request_headers", "hrl": "http_request_headers", "hs": "response_headers",
	"hsl": "http_response_headers", "lc": "log_counter", "ms": "accept_ms", "pid": "pid", "r": "request", "rc": "retries",
	"rt": "request_counter", "s": "server", "sc": "srv_conn", "si": "server_addr", "sp": "server_port", "sq": "srv_queue",
	"sslc": "ssl_cipher", "sslv": "ssl_protocol", "ts": "termination_state", "tsc": "termination_state",
}

// haproxyFetches are the samples that give a common field.
var haproxyFetches = map[string]string{
	"src": "remote_addr", "capture.req.method": "request_method", "capture.req.uri": "request_uri", "capture.req.ver": "server_protocol",
}

// haproxyTexts are the variables that the flag +Q puts in quotes. It leaves numbers and times bare.
var haproxyTexts = strings.Fields("CC CS H HM HP HPO HQ HU HV ID b bi ci f fi ft hr hs r s si sslc sslv")

// These are the formats that HAProxy has in variables, for a log-format to build on.
const (
	haproxyHTTPFormat  = "%ci:%cp [%tr] %ft %b/%s %TR/%Tw/%Tc/%Tr/%Ta %ST %B %CC %CS %tsc %ac/%fc/%bc/%sc/%rc %sq/%bq %hr %hs %{+Q}r"
	haproxyHTTPSFormat = haproxyHTTPFormat +
		" %[fc_err]/%[ssl_fc_err,hex]/%[ssl_c_err]/%[ssl_c_ca_err]/%[ssl_fc_is_resumed] %[ssl_fc_sni]/%sslv/%sslc"
)

var haproxyShorthands = strings.NewReplacer(
	"${HAPROXY_HTTP_LOG_FMT}", haproxyHTTPFormat, "$HAPROXY_HTTP_LOG_FMT", haproxyHTTPFormat,
	"${HAPROXY_HTTPS_LOG_FMT}", haproxyHTTPSFormat, "$HAPROXY_HTTPS_LOG_FMT", haproxyHTTPSFormat,
	"%Ts.%ms", "%Ts", "%Ts%ms", "%Ts", // With its milliseconds, it is still a Unix time.
	`\ `, " ",
)

// compileHAProxy compiles a log-format directive, or its string.
func compileHAProxy(text string) ([]*Layout, error) {
	text = strings.TrimSpace(text)
	if rest, isDirective := strings.CutPrefix(text, "log-format"); isDirective {
		text = haproxyComment.ReplaceAllString(strings.TrimSpace(rest), "$1")
	}
	if isQuotedPieces(text) {
		words, err := configWords(text)
		if err != nil {
			return nil, err
		}
		if len(words) != 1 {
			return nil, errors.New("log-format takes one string")
		}
		text = words[0]
	}
	text = strings.NewReplacer(`\"`, `"`, `\t`, "\t").Replace(haproxyShorthands.Replace(text))
	text = strings.Join(strings.FieldsFunc(text, func(c rune) bool { return c == ' ' }), " ") // HAProxy writes several as one.

	// A block of headers is left out, with its space, if the proxy captures none.
	variants := []string{text}
	for _, block := range []string{`hs`, `hr`} {
		without := regexp.MustCompile(` %(\{[^}]*\})?`+block+`\b`).ReplaceAllString(variants[len(variants)-1], "")
		variants = append(variants, without)
	}
	var layouts []*Layout
	for _, variant := range slices.Compact(variants) {
		l, err := haproxyTemplate(variant)
		if err != nil {
			return nil, err
		}
		layouts = append(layouts, l)
	}
	return layouts, nil
}

func haproxyTemplate(text string) (*Layout, error) {
	fixed := haproxyItem.Split(text, -1)
	pieces := []piece{{after: fixed[0]}} // The first holds only the text before the first variable.
	quoteAll := false
	for i, match := range haproxyItem.FindAllStringSubmatch(text, -1) {
		label, flags, sample, variable := match[1], match[2], match[3], match[4]
		last := &pieces[len(pieces)-1]
		quoted := strings.Contains(flags, "+Q") || quoteAll && !strings.Contains(flags, "-Q")
		switch {
		case match[0] == "%%":
			last.after += "%" + fixed[i+1]
			continue
		case variable == "o": // It sets the flags of those that follow.
			quoteAll = quoted
			last.after += strings.TrimPrefix(fixed[i+1], " ")
			continue
		case strings.Contains(flags, "+X"), strings.Contains(flags, "+json"), strings.Contains(flags, "+cbor"):
			return nil, fmt.Errorf("the flags of %s cannot be read; leave out +X and +cbor, and for +json write format: json", match[0])
		}
		p := piece{name: haproxyVariables[variable]}
		if sample != "" {
			p.name = haproxySampleName(label, sample)
		}
		if p.name == "" {
			return nil, fmt.Errorf("%s is not a variable of HAProxy's log-format", match[0])
		}
		if p.name == "time_local" {
			p.width = timeLocalWidth
		}
		var opening, closing string
		if variable == "hr" || variable == "hs" {
			opening, closing = "{", "}"
		}
		if quoted && (sample != "" || slices.Contains(haproxyTexts, variable)) {
			opening, closing = `"`+opening, closing+`"`
		}
		last.after += opening
		p.after = closing + fixed[i+1]
		pieces = append(pieces, p)
	}
	escapes := strings.Contains(text, "+E") || strings.Contains(text, ",json")
	l, t, err := joinedTemplate("the HAProxy format", pieces[0].after, pieces[1:], !escapes)
	if err != nil {
		return nil, err
	}
	t.skip = func(line []byte) int {
		header, _ := readSyslogHeader(line)
		return header.end
	}
	return l.addHAProxy(), nil
}

// haproxySampleName names a %[sample expression] by its label, as nginx would name its header, or else by its text.
func haproxySampleName(label, sample string) string {
	label, _, _ = strings.Cut(label, ":")
	fetch, _, _ := strings.Cut(sample, ",")
	switch header := haproxyHeader.FindStringSubmatch(sample); {
	case label != "":
		return FieldName(label)
	case header != nil && header[1] == "res.":
		return "sent_http_" + FieldName(header[2])
	case header != nil:
		return "http_" + FieldName(header[2])
	}
	return cmp.Or(haproxyFetches[fetch], FieldName(fetch))
}
