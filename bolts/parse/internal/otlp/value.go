package otlp

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/downspout-go/downspout/tuple"
)

// maxDepth is how deep the values of attributes may nest.
const maxDepth = 20

var errTooDeep = errors.New("its OTLP values nest more than 20 deep")

// Each function here appends JSON that ends in a comma.

func appendKey(dst []byte, name string) []byte {
	return append(append(append(dst, '"'), name...), '"', ':')
}

func appendCount(dst []byte, name string, count uint64) []byte {
	return append(strconv.AppendUint(appendKey(dst, name), count, 10), ',')
}

// appendClosing ends an object or an array.
func appendClosing(dst []byte, bracket byte) []byte {
	return append(bytes.TrimSuffix(dst, []byte(",")), bracket, ',')
}

func (s *Splitter) appendText(dst []byte, value node) []byte {
	if s.isJSON && len(value.bytes) > 0 && value.bytes[0] == '"' {
		return append(append(dst, value.bytes...), ',')
	}
	return append(tuple.AppendQuoted(dst, value.bytes), ',')
}

// appendMember appends a member whose value is text, unless that is empty.
func (s *Splitter) appendMember(dst []byte, name string, value node) []byte {
	if len(value.bytes) == 0 || s.isJSON && string(value.bytes) == `""` {
		return dst
	}
	return s.appendText(appendKey(dst, name), value)
}

// appendID appends a trace's or a span's id in hexadecimal, as JSON has it already.
func (s *Splitter) appendID(dst []byte, name string, value node) []byte {
	if s.isJSON || len(value.bytes) == 0 {
		return s.appendMember(dst, name, value)
	}
	dst = append(appendKey(dst, name), '"')
	return append(hex.AppendEncode(dst, value.bytes), '"', ',')
}

// appendPairs appends an object of the pairs in a message's first field.
func (s *Splitter) appendPairs(dst []byte, message node, names shape, depth int) []byte {
	dst = append(dst, '{')
	s.fields(message, names, func(number protowire.Number, pair node) {
		if number == 1 {
			dst = s.appendPair(dst, pair, depth)
		}
	})
	return appendClosing(dst, '}')
}

// appendPair appends a KeyValue as a member.
func (s *Splitter) appendPair(dst []byte, pair node, depth int) []byte {
	start := len(dst)
	var key node
	s.fields(pair, keyValueShape, func(number protowire.Number, field node) {
		switch number {
		case 1:
			key = field
		case 2:
			dst = s.appendValue(dst[:start], field, depth)
		}
	})
	if len(dst) == start {
		dst = append(dst, "null,"...)
	}
	s.key = s.appendText(s.key[:0], key) // It may have come after its value.
	s.key[len(s.key)-1] = ':'
	return slices.Insert(dst, start, s.key...)
}

// appendValue appends an AnyValue.
func (s *Splitter) appendValue(dst []byte, message node, depth int) []byte {
	start := len(dst)
	if depth == maxDepth {
		s.err = errTooDeep
		return dst
	}
	s.fields(message, valueShape, func(kind protowire.Number, value node) {
		dst = s.appendKind(dst[:start], kind, value, depth)
	})
	if len(dst) == start {
		dst = append(dst, "null,"...)
	}
	return dst
}

// appendKind appends the value of one of an AnyValue's fields, or nothing if JSON cannot hold it.
func (s *Splitter) appendKind(dst []byte, kind protowire.Number, value node, depth int) []byte {
	switch kind {
	case 1:
		return s.appendText(dst, value)
	case 2:
		return append(strconv.AppendBool(dst, value.number != 0 || string(value.bytes) == "true"), ',')
	case 3:
		return append(strconv.AppendInt(dst, int64(s.integer(value)), 10), ',')
	case 4:
		if number := s.double(value); !math.IsNaN(number) && !math.IsInf(number, 0) {
			return append(strconv.AppendFloat(dst, number, 'g', -1, 64), ',')
		}
	case 5:
		dst = append(dst, '[')
		s.fields(value, listShape, func(_ protowire.Number, item node) { dst = s.appendValue(dst, item, depth+1) })
		return appendClosing(dst, ']')
	case 6:
		return s.appendPairs(dst, value, listShape, depth+1)
	case 7:
		if s.isJSON { // It has them in Base64 already.
			return s.appendText(dst, value)
		}
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), value.bytes), '"', ',')
	}
	return dst
}
