package topology

import (
	"bytes"
	"encoding"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
)

// stateLog is a State as the engine sees it. A record is a key and a value, each after its length as a
// uint32; a deleted key has the length tombstone and no value.
type stateLog[V any] State[V]

const tombstone = 1<<32 - 1

func (l *stateLog[V]) Size() int { return l.size }

func (l *stateLog[V]) AppendChanges(dst []byte, group int) []byte {
	for _, entry := range l.groups[group].changed {
		if entry.saved || !entry.deleted {
			dst = l.appendEntry(dst, entry)
		}
	}
	l.groups[group].changed = nil
	return dst
}

func (l *stateLog[V]) AppendAll(dst []byte, group int) []byte {
	for _, entry := range l.groups[group].members {
		dst = l.appendEntry(dst, entry)
	}
	l.groups[group].changed = nil
	return dst
}

func (l *stateLog[V]) appendEntry(dst []byte, entry *stateEntry[V]) []byte {
	entry.changed, entry.saved = false, true
	dst = append(binary.LittleEndian.AppendUint32(dst, uint32(len(entry.key))), entry.key...)
	dst = binary.LittleEndian.AppendUint32(dst, tombstone)
	if entry.deleted {
		return dst
	}
	start := len(dst)
	dst, err := appendValue(dst, &entry.value)
	if err != nil {
		panic(fmt.Errorf("save the value of key %q: %w", entry.key, err))
	}
	binary.LittleEndian.PutUint32(dst[start-4:], uint32(len(dst)-start))
	(*State[V])(l).resize(entry, len(dst)-start)
	return dst
}

func (l *stateLog[V]) Load(group int, saved []byte) error {
	state := (*State[V])(l)
	for len(saved) > 0 {
		key, rest, keyOK := cutRecord(saved)
		value, rest, valueOK := cutRecord(rest)
		if !keyOK || !valueOK {
			return errors.New("a record is cut short")
		}
		saved = rest
		if old := state.entries[string(key)]; old != nil {
			state.remove(old)
		}
		if value == nil {
			continue
		}
		entry := state.add(group, string(key))
		entry.saved = true
		state.resize(entry, len(value))
		if err := readValue(value, &entry.value); err != nil {
			return fmt.Errorf("the value of key %q: %w", key, err)
		}
	}
	return nil
}

// cutRecord returns nil for a tombstone.
func cutRecord(data []byte) (record, rest []byte, ok bool) {
	if len(data) < 4 {
		return nil, nil, false
	}
	size, data := int(binary.LittleEndian.Uint32(data)), data[4:]
	if size == tombstone {
		return nil, data, true
	}
	if size > len(data) {
		return nil, nil, false
	}
	return data[:size], data[size:], true
}

type binaryValue interface {
	encoding.BinaryAppender
	encoding.BinaryUnmarshaler
}

func appendValue(dst []byte, value any) ([]byte, error) {
	switch value := value.(type) {
	case binaryValue:
		return value.AppendBinary(dst)
	case *string: // JSON would replace the bytes that are not UTF-8,
		return append(dst, *value...), nil
	case *float64: // and refuse NaN and the infinities.
		return strconv.AppendFloat(dst, *value, 'g', -1, 64), nil
	}
	text, err := json.Marshal(value)
	return append(dst, text...), err
}

func readValue(saved []byte, value any) (err error) {
	switch value := value.(type) {
	case binaryValue:
		err = value.UnmarshalBinary(saved)
	case *string:
		*value = string(saved)
	case *float64:
		*value, err = strconv.ParseFloat(string(saved), 64)
	default:
		decoder := json.NewDecoder(bytes.NewReader(saved))
		decoder.DisallowUnknownFields() // A field that has been renamed must not start again from zero.
		err = decoder.Decode(value)
	}
	return err
}

// checkSavable refuses a type that would come back from a checkpoint with parts missing.
func checkSavable[V any]() error {
	if _, savesItself := any(new(V)).(binaryValue); savesItself {
		return nil
	}
	return checkJSON(reflect.TypeFor[V](), map[reflect.Type]bool{})
}

func checkJSON(t reflect.Type, seen map[reflect.Type]bool) error {
	pointer := reflect.PointerTo(t)
	if seen[t] || pointer.Implements(reflect.TypeFor[json.Marshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
		return nil
	}
	switch seen[t] = true; t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return checkJSON(t.Elem(), seen)
	case reflect.Chan, reflect.Func, reflect.Interface:
		return fmt.Errorf("a value of type %s cannot be saved and read back; use a concrete type of data", t)
	case reflect.Struct:
		for field := range t.Fields() {
			if field.Tag.Get("json") == "-" {
				continue
			}
			if !field.IsExported() && (!field.Anonymous || field.Type.Kind() != reflect.Struct) {
				return fmt.Errorf("the field %s of %s would not be saved; export it, or tag it `json:\"-\"`", field.Name, t)
			}
			if err := checkJSON(field.Type, seen); err != nil {
				return err
			}
		}
	}
	return nil
}
