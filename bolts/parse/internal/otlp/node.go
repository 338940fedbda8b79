package otlp

import (
	"errors"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protowire"
)

// A node is a value in either of OTLP's encodings. In JSON only json is set.
type node struct {
	json   gjson.Result
	wire   protowire.Type
	number uint64
	bytes  []byte
}

func (n *node) isJSON() bool { return n.json.Raw != "" }

// A shape gives the numbers of a message's fields by their names in JSON.
type shape map[string]protowire.Number

var capital = regexp.MustCompile(`[A-Z]`)

// newShape numbers names from 1. The collector reads their snake_case spellings too.
func newShape(names string) shape {
	s := shape{}
	for i, name := range strings.Fields(names) {
		s[name] = protowire.Number(i + 1)
		s[strings.ToLower(capital.ReplaceAllString(name, "_$0"))] = protowire.Number(i + 1)
	}
	return s
}

var errNotLogs = errors.New("it is not a whole OTLP message of logs")

// fields calls visit with each of a message's fields, and with each item of one that is repeated.
func (s *Splitter) fields(message *node, names shape, visit func(protowire.Number, node)) {
	if message.isJSON() {
		s.jsonFields(message.json, names, visit)
		return
	}
	if message.number != 0 {
		s.err = errNotLogs
	}
	for rest := message.bytes; len(rest) > 0 && s.err == nil; {
		number, wire, size := protowire.ConsumeTag(rest)
		value := node{wire: wire}
		if size > 0 {
			rest = rest[size:]
			switch wire {
			case protowire.BytesType:
				value.bytes, size = protowire.ConsumeBytes(rest)
			case protowire.VarintType:
				value.number, size = protowire.ConsumeVarint(rest)
			case protowire.Fixed64Type:
				value.number, size = protowire.ConsumeFixed64(rest)
			case protowire.Fixed32Type:
				var word uint32
				word, size = protowire.ConsumeFixed32(rest)
				value.number = uint64(word)
			default:
				size = -1
			}
		}
		if size < 0 {
			s.err = errNotLogs
			return
		}
		rest = rest[size:]
		visit(number, value)
	}
}

func (s *Splitter) jsonFields(object gjson.Result, names shape, visit func(protowire.Number, node)) {
	if !object.IsObject() {
		s.err = errNotLogs
		return
	}
	for key, value := range object.ForEach {
		switch number := names[key.Str]; {
		case number == 0, value.Type == gjson.Null:
		case value.IsArray():
			for _, item := range value.ForEach {
				visit(number, node{json: item})
			}
		default:
			visit(number, node{json: value})
		}
	}
}
