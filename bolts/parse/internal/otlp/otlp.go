// Package otlp cuts OpenTelemetry's messages of logs, in JSON or Protobuf, into one plain JSON object for each record.
package otlp

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"iter"
	"math"
	"strconv"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/downspout-go/downspout/tuple"
)

// maxDepth is how deep the values of attributes may nest.
const maxDepth = 32

var errTooDeep = errors.New("its OTLP values nest more than 32 deep")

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
	text    []byte // the members of every record, scope and resource, each with a comma after it
	records []record
	event   []byte
	nodes   []node
	err     error
}

type place struct{ start, end int }

// A record's members are kept apart from those that it shares, so that memory stays in proportion to the message.
type record struct{ own, scope, resource place }

// IsJSON reports whether text starts as a message in JSON does.
func IsJSON(text []byte) bool {
	head := text[:min(len(text), 64)]
	return bytes.Contains(head, []byte(`"resourceLogs"`)) || bytes.Contains(head, []byte(`"resource_logs"`))
}

// SplitJSON returns the records of a message in JSON. Each lasts until the next is asked for.
func (s *Splitter) SplitJSON(message []byte) (iter.Seq[[]byte], error) {
	return s.split(node{json: gjson.ParseBytes(message)})
}

// SplitProtobuf is SplitJSON for a message in Protobuf.
func (s *Splitter) SplitProtobuf(message []byte) (iter.Seq[[]byte], error) {
	return s.split(node{bytes: message})
}

// split reads the whole message first, so that one that is damaged gives no records at all.
func (s *Splitter) split(message node) (iter.Seq[[]byte], error) {
	s.text = s.text[:0]
	s.records = s.records[:0]
	s.err = nil
	s.fields(&message, requestShape, func(number protowire.Number, value node) {
		if number != 1 {
			s.err = errNotLogs
			return
		}
		s.resourceLogs(&value)
	})
	return s.events, s.err
}

func (s *Splitter) events(yield func([]byte) bool) {
	for _, r := range s.records {
		s.event = append(s.event[:0], '{')
		for _, part := range [...]place{r.own, r.scope, r.resource} {
			s.event = append(s.event, s.text[part.start:part.end]...)
		}
		s.event[len(s.event)-1] = '}'
		if !yield(s.event) {
			return
		}
	}
}

func (s *Splitter) resourceLogs(message *node) {
	first := len(s.records)
	var resource, schemaURL node
	s.fields(message, resourceLogsShape, func(number protowire.Number, value node) {
		switch number {
		case 1:
			resource = value
		case 2:
			s.scopeLogs(&value)
		case 3:
			schemaURL = value
		}
	})
	start := len(s.text)
	s.key("resource")
	s.attributes(&resource, resourceShape, 0)
	s.member("resource_schema_url", &schemaURL)
	for i := first; i < len(s.records); i++ {
		s.records[i].resource = place{start, len(s.text)}
	}
}

func (s *Splitter) scopeLogs(message *node) {
	first := len(s.records)
	var scope, schemaURL node
	s.fields(message, scopeLogsShape, func(number protowire.Number, value node) {
		switch number {
		case 1:
			scope = value
		case 2:
			s.record(&value)
		case 3:
			schemaURL = value
		}
	})
	start := len(s.text)
	s.nodes = s.nodes[:0]
	s.fields(&scope, scopeShape, func(number protowire.Number, value node) {
		switch number {
		case 1:
			s.member("scope_name", &value)
		case 2:
			s.member("scope_version", &value)
		case 3:
			s.nodes = append(s.nodes, value)
		}
	})
	s.gathered("scope_attributes")
	s.member("scope_schema_url", &schemaURL)
	for i := first; i < len(s.records); i++ {
		s.records[i].scope = place{start, len(s.text)}
	}
}

func (s *Splitter) record(message *node) {
	start := len(s.text)
	var happened, observed, severity, flags uint64
	s.nodes = s.nodes[:0]
	s.fields(message, recordShape, func(number protowire.Number, value node) {
		switch number {
		case 1:
			if !value.isJSON() && value.wire != protowire.Fixed64Type { // Spans and metrics have text here.
				s.err = errNotLogs
			}
			happened = value.uint()
		case 2:
			severity = value.uint()
		case 3:
			s.member("severity", &value)
		case 5:
			s.key("body")
			s.value(&value, 0)
		case 6:
			s.nodes = append(s.nodes, value)
		case 8:
			flags = value.uint()
		case 9:
			s.id("trace_id", &value)
		case 10:
			s.id("span_id", &value)
		case 11:
			observed = value.uint()
		case 12:
			s.member("event_name", &value)
		}
	})
	if nanos := cmp.Or(happened, observed); nanos != 0 {
		s.count("time", nanos)
	}
	s.count("severity_number", severity)
	s.count("trace_flags", flags&0xff)
	s.gathered("attributes")
	s.records = append(s.records, record{own: place{start, len(s.text)}})
}

func (n *node) uint() uint64 { return n.number + n.json.Uint() }

func (s *Splitter) key(name string) {
	s.text = append(s.text, '"')
	s.text = append(s.text, name...)
	s.text = append(s.text, '"', ':')
}

func (s *Splitter) count(name string, value uint64) {
	s.key(name)
	s.text = append(strconv.AppendUint(s.text, value, 10), ',')
}

// member writes a member whose value is text, unless that is empty.
func (s *Splitter) member(name string, value *node) {
	if len(value.bytes) > 0 || value.json.Str != "" {
		s.key(name)
		s.quoted(value, ',')
	}
}

// id writes a trace's or a span's id in hexadecimal, as JSON has it already.
func (s *Splitter) id(name string, value *node) {
	if len(value.bytes) == 0 {
		s.member(name, value)
		return
	}
	s.key(name)
	s.text = append(hex.AppendEncode(append(s.text, '"'), value.bytes), '"', ',')
}

func (s *Splitter) quoted(value *node, after byte) {
	if value.json.Type == gjson.String {
		s.text = append(s.text, value.json.Raw...)
	} else {
		s.text = tuple.AppendQuoted(s.text, value.bytes)
	}
	s.text = append(s.text, after)
}

// closeWith ends an object or an array, and puts a comma after it.
func (s *Splitter) closeWith(bracket byte) {
	s.text = append(bytes.TrimSuffix(s.text, []byte(",")), bracket, ',')
}

// gathered writes a member whose value is an object of the attributes in s.nodes.
func (s *Splitter) gathered(name string) {
	s.key(name)
	s.text = append(s.text, '{')
	for i := range s.nodes {
		s.keyValue(&s.nodes[i], 0)
	}
	s.closeWith('}')
}

// attributes writes an object of the pairs in a message's first field.
func (s *Splitter) attributes(message *node, names shape, depth int) {
	s.text = append(s.text, '{')
	s.fields(message, names, func(number protowire.Number, pair node) {
		if number == 1 {
			s.keyValue(&pair, depth)
		}
	})
	s.closeWith('}')
}

func (s *Splitter) keyValue(pair *node, depth int) {
	var key, value node
	s.fields(pair, keyValueShape, func(number protowire.Number, field node) {
		switch number {
		case 1:
			key = field
		case 2:
			value = field
		}
	})
	s.quoted(&key, ':')
	s.value(&value, depth)
}

// value writes an AnyValue, and a comma.
func (s *Splitter) value(message *node, depth int) {
	if depth == maxDepth {
		s.err = errTooDeep
		return
	}
	var kind protowire.Number
	var value node
	s.fields(message, valueShape, func(number protowire.Number, field node) { kind, value = number, field })
	switch kind {
	case 1:
		s.quoted(&value, ',')
	case 2:
		s.text = append(strconv.AppendBool(s.text, value.number != 0 || value.json.Bool()), ',')
	case 3:
		s.text = append(strconv.AppendInt(s.text, int64(value.number)+value.json.Int(), 10), ',')
	case 4:
		s.float(math.Float64frombits(value.number) + value.json.Float())
	case 5:
		s.text = append(s.text, '[')
		s.fields(&value, listShape, func(_ protowire.Number, item node) { s.value(&item, depth+1) })
		s.closeWith(']')
	case 6:
		s.attributes(&value, listShape, depth+1)
	case 7:
		s.base64(&value)
	default:
		s.text = append(s.text, "null,"...)
	}
}

func (s *Splitter) float(value float64) {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		s.text = append(s.text, "null,"...)
		return
	}
	s.text = append(strconv.AppendFloat(s.text, value, 'g', -1, 64), ',')
}

// base64 writes bytes as the JSON encoding has them already.
func (s *Splitter) base64(value *node) {
	if value.isJSON() {
		s.quoted(value, ',')
		return
	}
	s.text = append(base64.StdEncoding.AppendEncode(append(s.text, '"'), value.bytes), '"', ',')
}
