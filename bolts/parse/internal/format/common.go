package format

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/tuple"
)

// A commonField has one name and unit, whatever wrote the line.
type commonField struct {
	name      string
	variables []string // the nginx variables that give it, the best first
	keys      []string // what else it is called in JSON and logfmt
}

var commonFields = []commonField{
	{"time", []string{"msec", "time_iso8601", "time_local"}, []string{"@timestamp", "timestamp", "ts"}},
	{"remote_addr", nil, []string{"client_ip", "remote_ip"}},
	{"remote_user", nil, nil},
	{"host", nil, nil},
	{"request", nil, nil},
	{"method", []string{"request_method"}, nil},
	{"uri", []string{"request_uri"}, nil},
	{"path", []string{"document_uri"}, nil},
	{"query", []string{"args", "query_string"}, nil},
	{"protocol", []string{"server_protocol"}, nil},
	{"status", nil, nil},
	{"bytes", []string{"body_bytes_sent", "bytes_sent"}, []string{"body_bytes"}},
	{"referer", []string{"http_referer"}, []string{"http_referrer", "referrer"}},
	{"user_agent", []string{"http_user_agent"}, nil},
	{"request_time", nil, nil},
}

// TypeOf returns the type that a value of this name has unless it is used as another.
func TypeOf(name string) tuple.Type { return describe(name).Type }

// describe returns what is known of a value from its name. One that is not known is text.
func describe(name string) Value {
	value := Value{Field: tuple.Field{Name: name, Type: tuple.String}}
	switch name {
	case "time", "msec", "time_iso8601", "time_local":
		value.Type = tuple.Time
	case "status", "bytes", "body_bytes_sent", "bytes_sent", "request_length", "content_length", "connection",
		"connection_requests", "pid", "remote_port", "server_port":
		value.Type = tuple.Int
	case "request_time", "connection_time", "gzip_ratio":
		value.Type = tuple.Float
	case "upstream_addr":
		value.Type = tuple.ListOf(tuple.String)
	case "upstream_status":
		value.Type = tuple.ListOf(tuple.Int)
	case "upstream_response_length", "upstream_bytes_received", "upstream_bytes_sent":
		value.Type, value.Additive = tuple.ListOf(tuple.Int), true
	case "upstream_response_time", "upstream_connect_time", "upstream_header_time", "upstream_queue_time":
		value.Type, value.Additive = tuple.ListOf(tuple.Float), true
	}
	value.Listed = value.Type.IsList() || strings.HasSuffix(name, "x_forwarded_for")
	return value
}

// addCommon gives the layout the common fields that follow from its values, and puts them first.
func (l *Layout) addCommon() *Layout {
	if path := l.find("path"); path != nil && !l.Keyed() { // What people call a path often has its query.
		whole := path.Slot
		l.remake(pathOf, "path")
		if len(l.having("uri", "request_uri", "request", "query", "args", "query_string")) == 0 {
			l.offer("uri", whole)
		}
	}
	for _, field := range commonFields {
		for _, variable := range field.variables {
			if value := l.find(variable); value != nil && l.find(field.name) == nil {
				value.Hidden = true
				l.offer(field.name, value.Slot)
			} else if value != nil && field.name == tuple.TimeField {
				value.Hidden = true
			}
		}
	}
	request := l.find("request")
	onlyWhole := request != nil && !l.Keyed() && len(l.having(requestPartNames[:]...)) == 0
	if request != nil {
		l.splitRequest(request.Slot)
	}
	if l.find("path") != nil {
		l.derive("uri", l.joinURI())
	}
	if uri := l.find("uri"); uri != nil {
		slot := uri.Slot
		l.derive("path", from(slot, pathOf))
		l.derive("query", from(slot, queryOf))
	}
	if onlyWhole {
		l.split = &requestSplit{request: l.find("request").Slot}
		for part, name := range requestPartNames {
			l.split.parts[part] = l.find(name).Slot
		}
	}
	for _, name := range []string{"http_host", "server_name"} {
		if value := l.find(name); value != nil {
			l.derive("host", from(value.Slot, hostOf))
		}
	}
	return l.sorted()
}

func (l *Layout) sorted() *Layout {
	rank := func(v Value) uint {
		return uint(slices.IndexFunc(commonFields, func(f commonField) bool { return f.name == v.Name }))
	}
	slices.SortStableFunc(l.Values, func(a, b Value) int { return cmp.Compare(rank(a), rank(b)) })
	return l
}

// splitRequest derives the three parts of a request line. Whichever is asked for first sets the others,
// unless they may have keys of their own.
func (l *Layout) splitRequest(request int) {
	var slots [3]int
	for i, name := range []string{"method", "uri", "protocol"} {
		l.derive(name, func(r *Record) span {
			text, whole := r.get(request)
			if whole.kind < Null {
				return whole
			}
			method, uri, protocol := requestParts(text, whole)
			if !l.Open {
				r.setIfUnset(slots[0], method)
				r.setIfUnset(slots[1], uri)
				r.setIfUnset(slots[2], protocol)
			}
			switch i {
			case 0:
				return method
			case 1:
				return uri
			}
			return protocol
		})
		slots[i] = l.find(name).Slot
	}
}

// requestParts splits "GET /a b HTTP/1.1". Text that is no request, such as a TLS handshake, has null parts.
func requestParts(text []byte, whole span) (method, uri, protocol span) {
	first := 0
	for first < len(text) && (text[first]|0x20-'a' < 26 || first > 0 && (text[first] == '-' || text[first] == '_')) {
		first++
	}
	if first == 0 || first+1 >= len(text) || text[first] != ' ' {
		return null, null, null
	}
	start, end := first+1, len(text)
	protocol = null
	last := max(0, len(text)-len(" HTTP/1.1"))
	if text[last] != ' ' {
		last = bytes.LastIndexByte(text, ' ')
	}
	if last > start && last+6 < len(text) && string(text[last+1:last+6]) == "HTTP/" {
		end, protocol = last, whole.part(last+1, len(text))
	} else if text[start] != '/' {
		return null, null, null
	}
	for start < end-1 && text[start] == ' ' {
		start++
	}
	return whole.part(0, first), whole.part(start, end), protocol
}

// authority returns where the host and port of an absolute URL are, or zeros.
func authority(uri []byte) (start, end int) {
	if len(uri) == 0 || uri[0] == '/' {
		return 0, 0
	}
	start = bytes.Index(uri[:min(len(uri), len("https://"))], []byte("://"))
	if start < 0 {
		return 0, 0
	}
	start += len("://")
	for end = start; end < len(uri) && uri[end] != '/' && uri[end] != '?'; {
		end++
	}
	return start, end
}

func pathOf(_ *Record, uri []byte, whole span) span {
	_, start := authority(uri)
	return whole.part(start, indexFrom(uri, start, '?'))
}

func queryOf(_ *Record, uri []byte, whole span) span {
	if mark := bytes.IndexByte(uri, '?'); mark >= 0 {
		return whole.part(mark+1, len(uri))
	}
	return null
}

func (l *Layout) joinURI() rule {
	query := l.newSlot()
	if value := l.find("query"); value != nil {
		query = value.Slot
	}
	return from(l.find("path").Slot, func(r *Record, path []byte, whole span) span {
		text, _ := r.get(query)
		if len(text) == 0 {
			return whole
		}
		return r.made(append(append(append(r.room(), path...), '?'), text...))
	})
}

// hostOf drops the port from host:port or [address]:port.
func hostOf(_ *Record, text []byte, whole span) span {
	if whole.kind != Text { // Filebeat's host is an object.
		return whole
	}
	if len(text) > 0 && text[0] == '[' {
		return whole.part(1, indexFrom(text, 1, ']'))
	}
	if colon := bytes.IndexByte(text, ':'); colon >= 0 && colon == bytes.LastIndexByte(text, ':') {
		return whole.part(0, colon)
	}
	return whole
}

// NextItem splits the first item off a list as nginx writes them: commas part the servers that were
// tried, and colons the groups of an internal redirect.
func NextItem(list []byte) (item, rest []byte) {
	for i, b := range list {
		if b == ',' || b == ':' && i > 0 && list[i-1] == ' ' && i+1 < len(list) && list[i+1] == ' ' {
			return bytes.TrimSpace(list[:i]), list[i+1:]
		}
	}
	return bytes.TrimSpace(list), nil
}
