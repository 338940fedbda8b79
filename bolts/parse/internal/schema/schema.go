// Package schema decodes Avro and Protobuf messages, by a schema from a file or from Confluent's registry.
//
// Libraries parse the schemas and talk to the registry. The messages are walked here, since a library's generic
// values would cost several allocations for each field.
package schema

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/downspout-go/downspout/tuple"
)

// maxDepth is how deep a message's values may nest.
const maxDepth = 60

var (
	errTooDeep  = fmt.Errorf("it nests more than %d deep", maxDepth)
	errCutShort = errors.New("it ends before its schema does")
	errNoFrame  = errors.New("it does not start with a 0 and a schema's id, as Confluent's serializers write; " +
		"for messages without them, name the schema's file in schema")
)

// A Put takes one of a message's fields, as text or else as JSON.
type Put = func(name string, value []byte, isText bool)

// A compiled is a schema that is ready for use by any number of goroutines.
type compiled interface {
	// decode reads a message. If it is framed, Confluent's 0 and id have been taken off it.
	decode(w *work, message []byte, framed bool, put Put) error
}

// A Set is the schemas of one bolt's messages. Its tasks share it.
type Set struct {
	file     compiled // nil if there is none
	registry *sr.Client
	compile  func(root source, references []source) (compiled, error)
	language sr.SchemaType

	fetching sync.Mutex
	mutex    sync.Mutex
	byID     map[uint32]fetched
}

// A source is the text of a schema, with the name that others import it by.
type source struct{ name, text string }

// frameID returns the schema's id that Confluent's serializers put before a message.
func frameID(message []byte) (id uint32, body []byte, framed bool) {
	if len(message) < 5 || message[0] != 0 {
		return 0, nil, false
	}
	return binary.BigEndian.Uint32(message[1:]), message[5:], true
}

// A Decoder decodes messages, for one goroutine.
type Decoder struct {
	set    *Set
	work   work
	lastID uint32
	last   compiled
}

// NewDecoder returns a decoder. With a registry, a message must have been through [Set.Fetch] before it is decoded.
func (s *Set) NewDecoder() *Decoder { return &Decoder{set: s} }

// Decode calls put with each of a message's fields.
func (d *Decoder) Decode(message []byte, put Put) error {
	id, body, framed := frameID(message)
	switch {
	case framed && d.set.registry != nil:
		if d.last == nil || id != d.lastID {
			found := d.set.lookup(id)
			if found.err != nil {
				return found.err
			}
			d.last = found.schema
			d.lastID = id
		}
		return d.last.decode(&d.work, body, true, put)
	case d.set.file == nil:
		return errNoFrame
	case framed && id < 1<<24 && d.set.file.decode(&d.work, message, false, func(string, []byte, bool) {}) != nil:
		// An Avro message may start with a 0 of its own, so the frame is taken off only if it must be.
		return d.set.file.decode(&d.work, body, true, put)
	}
	return d.set.file.decode(&d.work, message, false, put)
}

// work is the memory and the state of decoding one message.
type work struct {
	err     error
	scratch []byte // a value that is not in the message as it stands
	json    []byte // a field that has values inside it

	rest  []byte // of an Avro message
	items int    // how many more an Avro message may have in its arrays and maps

	occurrences []occurrence // of the fields of the Protobuf messages that are open
	ends        []chain
}

func (w *work) fail(err error) {
	if w.err == nil {
		w.err = err
	}
	w.rest = nil
}

func (w *work) number(text []byte) ([]byte, bool) {
	w.scratch = text
	return text, false
}

func (w *work) text(text []byte) ([]byte, bool) {
	w.scratch = text
	return text, true
}

func (w *work) float(value float64, bits int) ([]byte, bool) {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return null, false
	}
	return w.number(strconv.AppendFloat(w.scratch[:0], value, 'g', -1, bits))
}

var null = []byte("null")

// appendValue adds a value to the JSON that is being made.
func (w *work) appendValue(value []byte, isText bool) {
	if isText {
		w.json = tuple.AppendQuoted(w.json, value)
	} else {
		w.json = append(w.json, value...)
	}
}

// appendKey starts a member of the object that is being made.
func (w *work) appendKey(name []byte) {
	w.appendComma()
	w.json = append(tuple.AppendQuoted(w.json, name), ':')
}

// appendComma parts an item or a member from the one before it, if there is one.
func (w *work) appendComma() {
	if last := w.json[len(w.json)-1]; last != '{' && last != '[' {
		w.json = append(w.json, ',')
	}
}
