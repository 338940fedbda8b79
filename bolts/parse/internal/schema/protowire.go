package schema

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/downspout-go/downspout/bolts/parse/internal/wire"
)

var (
	errNotProtobuf  = errors.New("it is not a whole Protobuf message")
	errProtoIndex   = errors.New("its frame picks a message that its schema lacks")
	errProtoUnknown = errors.New("it has none of its schema's fields")
)

// An occurrence is one value of a field. A field's values may be anywhere in its message.
type occurrence struct {
	number uint64
	bytes  []byte
	packed bool // bytes holds several numbers
	next   int  // the field's next occurrence, or 0
}

// A chain is a field's first and last occurrences, which are 0 if it has none.
type chain struct{ first, last int }

func (f *protoFile) decode(w *work, message []byte, framed bool, put Put) error {
	m := f.chosen
	if framed {
		if m, message = f.indexed(message); m == nil {
			return errProtoIndex
		}
	}
	w.err = nil
	w.occurrences = append(w.occurrences[:0], occurrence{}) // A field that is left out has this one's zero.
	w.ends = w.ends[:0]
	chains := w.gather(m, message)
	if len(w.occurrences) == 1 && len(message) > 0 {
		w.fail(errProtoUnknown)
	}
	for i := 0; i < len(m.fields) && w.err == nil; i++ {
		field := &m.fields[i]
		switch {
		case field.optional && chains[i].first == 0:
		case field.repeated, field.isMap, field.message != nil && !field.message.isTime():
			w.json = w.json[:0]
			w.protoField(field, chains[i], 1)
			if w.err == nil {
				put(field.name, w.json, false)
			}
		default:
			value, isText := w.protoScalar(field, &w.occurrences[chains[i].last])
			put(field.name, value, isText)
		}
	}
	return w.err
}

// indexed reads the path to a message's type that Confluent's frame ends in. An empty path means the file's first.
func (f *protoFile) indexed(framed []byte) (m *protoMessage, rest []byte) {
	count, size := binary.Varint(framed)
	if size <= 0 || count < 0 {
		return nil, nil
	}
	m, rest = f.messages[0], framed[size:]
	for choices := f.messages; count > 0; count-- {
		i, size := binary.Varint(rest)
		if size <= 0 || i < 0 || i >= int64(len(choices)) {
			return nil, nil
		}
		m, rest = choices[i], rest[size:]
		choices = m.nested
	}
	return m, rest
}

// gather finds the occurrences of each of m's fields. It skips those of a newer schema.
func (w *work) gather(m *protoMessage, data []byte) []chain {
	w.ends = append(w.ends, make([]chain, len(m.fields))...)
	chains := w.ends[len(w.ends)-len(m.fields):]
	for len(data) > 0 {
		number, kind, tagSize := protowire.ConsumeTag(data)
		count, bytes, size := wire.Consume(number, kind, data[max(tagSize, 0):])
		if tagSize < 0 || size < 0 {
			w.fail(errNotProtobuf)
			break
		}
		data = data[tagSize+size:]
		i := int(number) - 1 // Fields are mostly numbered in their order.
		if i >= len(m.fields) || m.fields[i].number != number {
			var known bool
			if i, known = m.byNumber[number]; !known {
				continue
			}
		}
		field := &m.fields[i]
		packed := kind != field.wire
		if packed && (!field.repeated || kind != protowire.BytesType || field.message != nil) {
			w.fail(fmt.Errorf("its field %s is not of the type that the schema says", field.name))
			break
		}
		if chains[i].first == 0 {
			chains[i].first = len(w.occurrences)
		} else {
			w.occurrences[chains[i].last].next = len(w.occurrences)
		}
		chains[i].last = len(w.occurrences)
		w.occurrences = append(w.occurrences, occurrence{})
		added := &w.occurrences[chains[i].last] // Filling it in place is quicker than copying it there.
		added.number, added.bytes, added.packed = count, bytes, packed
	}
	return chains
}

func (m *protoMessage) isTime() bool {
	return (m.name == "google.protobuf.Timestamp" || m.name == "google.protobuf.Duration") && len(m.fields) == 2
}

func (w *work) protoScalar(field *protoField, v *occurrence) (value []byte, isText bool) {
	signed := int64(v.number)
	switch field.kind {
	case protoreflect.StringKind, protoreflect.BytesKind:
		return v.bytes, true
	case protoreflect.MessageKind:
		return w.protoTime(field.message, v.bytes)
	case protoreflect.BoolKind:
		return w.number(strconv.AppendBool(w.scratch[:0], v.number != 0))
	case protoreflect.FloatKind:
		return w.float(float64(math.Float32frombits(uint32(v.number))), 32)
	case protoreflect.DoubleKind:
		return w.float(math.Float64frombits(v.number), 64)
	case protoreflect.Uint32Kind, protoreflect.Uint64Kind, protoreflect.Fixed32Kind, protoreflect.Fixed64Kind:
		return w.number(strconv.AppendUint(w.scratch[:0], v.number, 10))
	case protoreflect.Sint32Kind, protoreflect.Sint64Kind:
		signed = protowire.DecodeZigZag(v.number)
	case protoreflect.Sfixed32Kind, protoreflect.Int32Kind:
		signed = int64(int32(v.number))
	case protoreflect.EnumKind:
		if symbol := field.symbols.ByNumber(protoreflect.EnumNumber(signed)); symbol != nil {
			if symbol.FullName() == "google.protobuf.NULL_VALUE" {
				return null, false
			}
			return w.text(append(w.scratch[:0], symbol.Name()...))
		}
	default:
	}
	return w.number(strconv.AppendInt(w.scratch[:0], signed, 10))
}

// protoTime spells a Timestamp in RFC 3339, and a Duration in seconds.
func (w *work) protoTime(m *protoMessage, data []byte) (value []byte, isText bool) {
	chains := w.gather(m, data)
	seconds := int64(w.occurrences[chains[0].last].number)
	nanos := int64(int32(w.occurrences[chains[1].last].number))
	if m.name == "google.protobuf.Duration" {
		return w.float((float64(seconds)*1e9+float64(nanos))/1e9, 64)
	}
	return w.text(time.Unix(seconds, nanos).UTC().AppendFormat(w.scratch[:0], time.RFC3339Nano))
}

// protoField adds all of a field's values to the JSON that is being made.
func (w *work) protoField(field *protoField, values chain, depth int) {
	switch {
	case field.isMap:
		w.json = append(w.json, '{')
		for i := values.first; i != 0; i = w.occurrences[i].next {
			entry := w.gather(field.message, w.occurrences[i].bytes)
			key, _ := w.protoScalar(&field.message.fields[0], &w.occurrences[entry[0].last])
			w.appendKey(key)
			w.protoField(&field.message.fields[1], entry[1], depth+1)
		}
		w.json = append(w.json, '}')
	case field.repeated:
		w.json = append(w.json, '[')
		for i := values.first; i != 0; i = w.occurrences[i].next {
			w.protoItems(field, w.occurrences[i], depth+1)
		}
		w.json = append(w.json, ']')
	case field.message != nil && values.first != values.last: // The parts of a message are merged.
		var merged []byte
		for i := values.first; i != 0; i = w.occurrences[i].next {
			merged = append(merged, w.occurrences[i].bytes...)
		}
		w.protoValue(field, occurrence{bytes: merged}, depth)
	default:
		w.protoValue(field, w.occurrences[values.last], depth)
	}
}

func (w *work) protoItems(field *protoField, v occurrence, depth int) {
	if !v.packed {
		w.appendComma()
		w.protoValue(field, v, depth)
		return
	}
	for rest := v.bytes; len(rest) > 0; {
		number, _, size := wire.Consume(field.number, field.wire, rest)
		if size < 0 {
			w.fail(errNotProtobuf)
			return
		}
		rest = rest[size:]
		w.appendComma()
		w.protoValue(field, occurrence{number: number}, depth)
	}
}

func (w *work) protoValue(field *protoField, v occurrence, depth int) {
	m := field.message
	if m == nil || m.isTime() {
		w.appendValue(w.protoScalar(field, &v))
		return
	}
	if depth >= maxDepth {
		w.fail(errTooDeep)
		return
	}
	open, found := len(w.ends), len(w.occurrences)
	chains := w.gather(m, v.bytes)
	if m.wraps {
		set := max(0, slices.IndexFunc(chains, func(c chain) bool { return c.first != 0 }))
		w.protoField(&m.fields[set], chains[set], depth+1)
	} else {
		w.json = append(w.json, '{')
		for i := range m.fields {
			if !m.fields[i].optional || chains[i].first != 0 {
				w.appendKey([]byte(m.fields[i].name))
				w.protoField(&m.fields[i], chains[i], depth+1)
			}
		}
		w.json = append(w.json, '}')
	}
	w.ends = w.ends[:open]
	w.occurrences = w.occurrences[:found]
}
