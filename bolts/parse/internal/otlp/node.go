package otlp

import (
	"bytes"
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/downspout-go/downspout/bolts/parse/internal/wire"
)

// A node is the value of a field. In JSON, bytes has it as it is written; an object has none, since the cursor is at it.
type node struct {
	number uint64
	bytes  []byte
	wire   protowire.Type
}

// A shape has the names that a message's fields have in JSON, with their quotes.
type shape []struct {
	name   string
	number protowire.Number
}

var capital = regexp.MustCompile(`[A-Z]`)

// newShape numbers names from 1. The collector reads their snake_case spellings too.
func newShape(names string) shape {
	fields := strings.Fields(names)
	s := make(shape, 2*len(fields))
	for i, name := range fields {
		camel, snake := &s[i], &s[len(fields)+i]
		camel.name = strconv.Quote(name)
		camel.number = protowire.Number(i + 1)
		snake.name = strings.ToLower(capital.ReplaceAllString(camel.name, "_$0"))
		snake.number = camel.number
	}
	return s
}

func (s shape) numberOf(key []byte) protowire.Number {
	for i := range s {
		if s[i].name == string(key) {
			return s[i].number
		}
	}
	return 0
}

var errNotLogs = errors.New("it is not a whole OTLP message of logs")

// fields calls visit with each of a message's fields, and with each item of one that is repeated. A field that is
// itself a message must be read before visit returns, or not at all.
func (s *Splitter) fields(message node, names shape, visit func(protowire.Number, node)) {
	switch {
	case s.isJSON && message.bytes == nil:
		s.jsonFields(names, visit)
	case s.isJSON, message.number != 0:
		s.err = errNotLogs
	default:
		s.protobufFields(message.bytes, visit)
	}
}

func (s *Splitter) protobufFields(rest []byte, visit func(protowire.Number, node)) {
	for len(rest) > 0 && s.err == nil {
		number, kind, size := protowire.ConsumeTag(rest)
		value := node{wire: kind}
		if size > 0 {
			rest = rest[size:]
			value.number, value.bytes, size = wire.Consume(number, kind, rest)
		}
		if size < 0 {
			s.err = errNotLogs
			return
		}
		rest = rest[size:]
		visit(number, value)
	}
}

func (s *Splitter) jsonFields(names shape, visit func(protowire.Number, node)) {
	c := &s.cursor
	c.Expect('{')
	for more := c.Peek() != '}'; more; more = c.Take(',') {
		number := names.numberOf(c.Value())
		c.Expect(':')
		if !c.Take('[') {
			s.jsonField(number, visit)
			continue
		}
		for more := c.Peek() != ']'; more; more = c.Take(',') {
			s.jsonField(number, visit)
		}
		c.Expect(']')
	}
	c.Expect('}')
}

func (s *Splitter) jsonField(number protowire.Number, visit func(protowire.Number, node)) {
	c := &s.cursor
	if c.Peek() != '{' {
		if text := c.Value(); number != 0 && text != nil && string(text) != "null" {
			visit(number, node{bytes: text})
		}
		return
	}
	start := c.Place()
	if number != 0 {
		visit(number, node{})
	}
	if c.Place() == start {
		c.Value()
	}
}

// integer returns a field's 64 bits. JSON may have them in quotes, and an enum by a name that tells nothing more.
func (s *Splitter) integer(value node) uint64 {
	if !s.isJSON {
		return value.number
	}
	signed, _ := strconv.ParseInt(string(bytes.Trim(value.bytes, `"`)), 10, 64)
	return uint64(signed)
}

func (s *Splitter) double(value node) float64 {
	if !s.isJSON {
		return math.Float64frombits(value.number)
	}
	number, err := strconv.ParseFloat(string(bytes.Trim(value.bytes, `"`)), 64)
	if err != nil {
		return math.NaN()
	}
	return number
}
