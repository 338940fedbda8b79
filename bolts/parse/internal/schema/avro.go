package schema

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"math/big"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"
)

// Avro returns the schemas of Avro messages. Either file or registry may be left out.
func Avro(file string, registry *sr.Client) (*Set, error) {
	s := &Set{registry: registry, compile: compileAvro, language: sr.TypeAvro, byID: map[uint32]fetched{}}
	if file == "" {
		return s, nil
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	s.file, err = compileAvro(source{text: string(bytes.TrimPrefix(text, []byte("\ufeff")))}, nil)
	return s, err
}

type avroKind uint8

// The kinds from avroRecord on have values inside them.
const (
	avroNull avroKind = iota
	avroBoolean
	avroLong
	avroFloat
	avroDouble
	avroBytes
	avroFixed
	avroEnum
	avroUnion
	avroRecord
	avroArray
	avroMap
)

var avroKinds = map[string]avroKind{
	"null": avroNull, "boolean": avroBoolean, "int": avroLong, "long": avroLong, "float": avroFloat, "double": avroDouble,
	"bytes": avroBytes, "string": avroBytes, "fixed": avroFixed, "enum": avroEnum, "union": avroUnion, "record": avroRecord,
	"error": avroRecord, "array": avroArray, "map": avroMap,
}

// An avroType is a part of a schema.
type avroType struct {
	kind    avroKind
	names   []string    // of a record's fields, or an enum's symbols
	inner   []*avroType // a record's fields, a union's branches, or the items of an array or a map
	size    int
	logical string
	scale   int
}

func compileAvro(root source, references []source) (compiled, error) {
	var cache avro.SchemaCache
	var t *avroType
	named := map[string]*avroType{}
	for _, source := range append(references, root) {
		parsed, err := cache.Parse(source.text)
		if err != nil {
			return nil, err
		}
		if t, err = newAvroType(parsed.Root(), "", named); err != nil {
			return nil, err
		}
	}
	if t.kind != avroRecord && t.kind != avroUnion {
		return nil, errAvroNotRecord
	}
	return t, nil
}

func newAvroType(node *avro.SchemaNode, namespace string, named map[string]*avroType) (*avroType, error) {
	kind, builtIn := avroKinds[node.Type]
	if !builtIn {
		for _, name := range []string{namespace + "." + node.Type, node.Type, "." + node.Type} {
			if t := named[name]; t != nil {
				return t, nil
			}
		}
		return nil, errors.New("it names a type that it does not define: " + node.Type)
	}
	t := &avroType{kind: kind, names: node.Symbols, size: node.Size, scale: node.Scale}
	if node.OkLogicalType() {
		t.logical = node.LogicalType
	}
	if kind == avroRecord || kind == avroEnum || kind == avroFixed {
		name := node.Name
		if !strings.Contains(name, ".") {
			name = node.Namespace + "." + name
		}
		named[name] = t
		namespace = name[:strings.LastIndexByte(name, '.')]
	}
	var inner []avro.SchemaNode
	switch kind {
	case avroUnion:
		inner = node.Branches
	case avroArray:
		inner = append(inner, *node.Items)
	case avroMap:
		inner = append(inner, *node.Values)
	case avroRecord:
		for _, field := range node.Fields {
			t.names = append(t.names, field.Name)
			inner = append(inner, field.Type)
		}
	default:
	}
	for i := range inner {
		part, err := newAvroType(&inner[i], namespace, named)
		if err != nil {
			return nil, err
		}
		t.inner = append(t.inner, part)
	}
	return t, nil
}

var (
	errAvroNotRecord = errors.New("it is not an Avro record")
	errAvroLonger    = errors.New("it goes on after its schema's last field, so it was written with another schema")
	errAvroChoice    = errors.New("it picks a branch or a symbol that its schema lacks")
	errAvroCount     = errors.New("it claims more items than it has room for")
)

func (t *avroType) decode(w *work, message []byte, _ bool, put Put) error {
	const emptyItems = 1000 // Nulls take no room.
	w.err = nil
	w.rest = message
	w.items = len(message) + emptyItems
	if t = w.branch(t); t.kind != avroRecord {
		w.fail(errAvroNotRecord)
		return w.err
	}
	for i, field := range t.inner {
		var value []byte
		var isText bool
		if field = w.branch(field); field.kind < avroRecord {
			value, isText = w.avroScalar(field)
		} else {
			w.json = w.json[:0]
			w.avroJSON(field, 1)
			value = w.json
		}
		if w.err != nil {
			return w.err
		}
		put(t.names[i], value, isText)
	}
	if len(w.rest) > 0 {
		return errAvroLonger
	}
	return nil
}

func (w *work) long() int64 {
	value, size := binary.Varint(w.rest)
	if size <= 0 {
		w.fail(errCutShort)
		return 0
	}
	w.rest = w.rest[size:]
	return value
}

// take returns the next size bytes. If there are not that many, it returns enough zeros for any number.
func (w *work) take(size int64) []byte {
	if size < 0 || size > int64(len(w.rest)) {
		w.fail(errCutShort)
		return make([]byte, 8)
	}
	taken := w.rest[:size]
	w.rest = w.rest[size:]
	return taken
}

// choice reads which of count branches or symbols a value is. It returns -1 for one that is out of range.
func (w *work) choice(count int) int {
	i := w.long()
	if i < 0 || i >= int64(count) {
		w.fail(errAvroChoice)
		return -1
	}
	return int(i)
}

// branch returns the type of the next value, which is t unless that is a union.
func (w *work) branch(t *avroType) *avroType {
	if t.kind != avroUnion {
		return t
	}
	if i := w.choice(len(t.inner)); i >= 0 {
		return t.inner[i]
	}
	return &avroType{}
}

func (w *work) avroScalar(t *avroType) (value []byte, isText bool) {
	switch t.kind {
	case avroBoolean:
		return w.number(strconv.AppendBool(w.scratch[:0], w.take(1)[0] != 0))
	case avroLong:
		return w.avroCount(t, w.long())
	case avroFloat:
		return w.float(float64(math.Float32frombits(binary.LittleEndian.Uint32(w.take(4)))), 32)
	case avroDouble:
		return w.float(math.Float64frombits(binary.LittleEndian.Uint64(w.take(8))), 64)
	case avroBytes:
		return w.avroText(t, w.take(w.long()))
	case avroFixed:
		return w.avroText(t, w.take(int64(t.size)))
	case avroEnum:
		if i := w.choice(len(t.names)); i >= 0 {
			return w.text(append(w.scratch[:0], t.names[i]...))
		}
	default:
	}
	return null, false
}

// avroCount spells an int or a long, which may stand for a time.
func (w *work) avroCount(t *avroType, count int64) (value []byte, isText bool) {
	var at time.Time
	unit, isLocal := strings.CutPrefix(t.logical, "local-")
	switch unit {
	case "timestamp-millis":
		at = time.UnixMilli(count)
	case "timestamp-micros":
		at = time.UnixMicro(count)
	case "timestamp-nanos":
		at = time.Unix(0, count)
	case "date":
		return w.text(time.Unix(count*24*60*60, 0).UTC().AppendFormat(w.scratch[:0], time.DateOnly))
	default:
		return w.number(strconv.AppendInt(w.scratch[:0], count, 10))
	}
	text := at.UTC().AppendFormat(w.scratch[:0], time.RFC3339Nano)
	if isLocal {
		text = bytes.TrimSuffix(text, []byte("Z"))
	}
	return w.text(text)
}

// avroText spells a string, bytes or a fixed, which may stand for a decimal or a UUID.
func (w *work) avroText(t *avroType, text []byte) (value []byte, isText bool) {
	const longestDecimal = 64
	switch {
	case t.logical == "decimal" && len(text) <= longestDecimal && t.scale <= 4*longestDecimal:
		unscaled := new(big.Int).SetBytes(text)
		if len(text) > 0 && text[0] >= 0x80 { // It is in two's complement.
			unscaled.Sub(unscaled, new(big.Int).Lsh(big.NewInt(1), uint(8*len(text))))
		}
		divisor := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(t.scale)), nil)
		return []byte(new(big.Rat).SetFrac(unscaled, divisor).FloatString(t.scale)), false
	case t.logical == "uuid" && t.kind == avroFixed && len(text) == len(uuid.UUID{}):
		return []byte(uuid.UUID(text).String()), true
	}
	return text, true
}

// avroJSON adds the next value to the JSON that is being made.
func (w *work) avroJSON(t *avroType, depth int) {
	switch t = w.branch(t); {
	case w.err != nil:
	case depth == maxDepth:
		w.fail(errTooDeep)
	case t.kind == avroRecord:
		w.json = append(w.json, '{')
		for i, field := range t.inner {
			w.appendKey([]byte(t.names[i]))
			w.avroJSON(field, depth+1)
		}
		w.json = append(w.json, '}')
	case t.kind == avroArray:
		w.json = append(w.json, '[')
		w.avroItems(func() {
			w.appendComma()
			w.avroJSON(t.inner[0], depth+1)
		})
		w.json = append(w.json, ']')
	case t.kind == avroMap:
		w.json = append(w.json, '{')
		w.avroItems(func() {
			w.appendKey(w.take(w.long()))
			w.avroJSON(t.inner[0], depth+1)
		})
		w.json = append(w.json, '}')
	default:
		w.appendValue(w.avroScalar(t))
	}
}

// avroItems calls read for each item of an array or a map. They come in blocks, the last of which is empty.
func (w *work) avroItems(read func()) {
	for count := w.long(); count != 0 && w.err == nil; count = w.long() {
		if count < 0 {
			count = -count
			w.long() // The block's size in bytes.
		}
		if count < 0 || count > int64(w.items) {
			w.fail(errAvroCount)
			return
		}
		w.items -= int(count)
		for range count {
			read()
		}
	}
}
