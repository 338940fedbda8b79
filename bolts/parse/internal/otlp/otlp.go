// Package otlp cuts OpenTelemetry's messages of logs, in JSON or Protobuf, into one plain JSON object for each record.
package otlp

import (
	"bytes"
	"cmp"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/downspout-go/downspout/bolts/parse/internal/format"
)

// These are the messages of opentelemetry/proto/logs/v1, with their fields in the order of their numbers.
var (
	requestShape      = newShape("resourceLogs")
	resourceLogsShape = newShape("resource scopeLogs schemaUrl")
	resourceShape     = newShape("attributes")
	scopeLogsShape    = newShape("scope logRecords schemaUrl")
	scopeShape        = newShape("name version attributes")
	recordShape       = newShape("timeUnixNano severityNumber severityText - body attributes droppedAttributesCount flags " +
		"traceId spanId observedTimeUnixNano eventName")
	keyValueShape = newShape("key value")
	valueShape    = newShape("stringValue boolValue intValue doubleValue arrayValue kvlistValue bytesValue")
	listShape     = newShape("values")
)

// A Splitter cuts messages, for one goroutine. The zero value is ready.
type Splitter struct {
	isJSON bool
	cursor format.Cursor
	err    error

	text       []byte // the members of every record, scope and resource, each with a comma after it
	records    []record
	attributes []byte // of the record or the scope that is being read
	key        []byte
	event      []byte
}

type place struct{ start, end uint32 }

// A record's members are kept apart from those that it shares, so that memory stays in proportion to the message.
type record struct{ own, scope, scopeURL, resource, resourceURL place }

// IsJSON reports whether text starts as a message in JSON does.
func IsJSON(text []byte) bool {
	head := text[:min(len(text), 64)]
	return bytes.Contains(head, []byte(`"resourceLogs"`)) || bytes.Contains(head, []byte(`"resource_logs"`))
}

// Split reads a whole message, for Records to yield. One that is damaged has no records at all.
func (s *Splitter) Split(message []byte, isJSON bool) error {
	s.isJSON = isJSON
	s.text = s.text[:0]
	s.records = s.records[:0]
	s.err = nil
	request := node{bytes: message}
	if isJSON {
		s.cursor.Reset(message)
		request = node{}
	}
	s.fields(request, requestShape, func(number protowire.Number, value node) {
		if number != 1 {
			s.err = errNotLogs
			return
		}
		s.resourceLogs(value)
	})
	if isJSON && !s.cursor.Done() {
		s.err = cmp.Or(s.err, errNotLogs)
	}
	if s.err != nil {
		s.records = s.records[:0]
	}
	return s.err
}

// Records yields those of the last message. Each lasts until the next is asked for.
func (s *Splitter) Records(yield func([]byte) bool) {
	for _, r := range s.records {
		s.event = append(s.event[:0], '{')
		for _, part := range [...]place{r.own, r.scope, r.scopeURL, r.resource, r.resourceURL} {
			s.event = append(s.event, s.text[part.start:part.end]...)
		}
		s.event[len(s.event)-1] = '}'
		if !yield(s.event) {
			return
		}
	}
}

// keep takes s.text with more appended to it, and returns the place of that.
func (s *Splitter) keep(text []byte) place {
	added := place{uint32(len(s.text)), uint32(len(text))}
	s.text = text
	return added
}

func (s *Splitter) resourceLogs(message node) {
	first := len(s.records)
	var resource, url place
	s.fields(message, resourceLogsShape, func(number protowire.Number, value node) {
		switch number {
		case 1:
			resource = s.keep(s.appendPairs(appendKey(s.text, "resource"), value, resourceShape, 0))
		case 2:
			s.scopeLogs(value)
		case 3:
			url = s.keep(s.appendMember(s.text, "resource_schema_url", value))
		}
	})
	for i := first; i < len(s.records); i++ {
		s.records[i].resource = resource
		s.records[i].resourceURL = url
	}
}

func (s *Splitter) scopeLogs(message node) {
	first := len(s.records)
	var scope, url place
	s.fields(message, scopeLogsShape, func(number protowire.Number, value node) {
		switch number {
		case 1:
			scope = s.keep(s.appendScope(s.text, value))
		case 2:
			s.records = append(s.records, record{own: s.keep(s.appendRecord(s.text, value))})
		case 3:
			url = s.keep(s.appendMember(s.text, "scope_schema_url", value))
		}
	})
	for i := first; i < len(s.records); i++ {
		s.records[i].scope = scope
		s.records[i].scopeURL = url
	}
}

func (s *Splitter) appendScope(dst []byte, message node) []byte {
	s.attributes = append(s.attributes[:0], '{')
	s.fields(message, scopeShape, func(number protowire.Number, value node) {
		switch number {
		case 1:
			dst = s.appendMember(dst, "scope_name", value)
		case 2:
			dst = s.appendMember(dst, "scope_version", value)
		case 3:
			s.attributes = s.appendPair(s.attributes, value, 0)
		}
	})
	return appendClosing(append(appendKey(dst, "scope_attributes"), s.attributes...), '}')
}

func (s *Splitter) appendRecord(dst []byte, message node) []byte {
	var happened, observed, severity, flags uint64
	s.attributes = append(s.attributes[:0], '{')
	s.fields(message, recordShape, func(number protowire.Number, value node) {
		switch number {
		case 1:
			if !s.isJSON && value.wire != protowire.Fixed64Type { // Spans and metrics have text here.
				s.err = errNotLogs
			}
			happened = s.integer(value)
		case 2:
			severity = s.integer(value)
		case 3:
			dst = s.appendMember(dst, "severity", value)
		case 5:
			dst = s.appendValue(appendKey(dst, "body"), value, 0)
		case 6:
			s.attributes = s.appendPair(s.attributes, value, 0)
		case 8:
			flags = s.integer(value)
		case 9:
			dst = s.appendID(dst, "trace_id", value)
		case 10:
			dst = s.appendID(dst, "span_id", value)
		case 11:
			observed = s.integer(value)
		case 12:
			dst = s.appendMember(dst, "event_name", value)
		}
	})
	if nanos := cmp.Or(happened, observed); nanos != 0 {
		dst = appendCount(dst, "time", nanos)
	}
	dst = appendCount(dst, "severity_number", severity)
	dst = appendCount(dst, "trace_flags", flags&0xff)
	return appendClosing(append(appendKey(dst, "attributes"), s.attributes...), '}')
}
