package topology

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
)

type binaryValue interface {
	encoding.BinaryAppender
	encoding.BinaryUnmarshaler
}

func appendValue(dst []byte, value any) ([]byte, error) {
	switch value := value.(type) {
	case binaryValue:
		return value.AppendBinary(dst)
	case *string: // As it is, whatever its bytes.
		return append(dst, *value...), nil
	case *float64: // JSON would refuse NaN and the infinities.
		return strconv.AppendFloat(dst, *value, 'g', -1, 64), nil
	}
	text, err := json.Marshal(value)
	if refused, ok := errors.AsType[*json.UnsupportedValueError](err); ok && refused.Value.CanFloat() {
		return dst, fmt.Errorf("%w; keep such a number as its math.Float64bits", err)
	}
	if bytes.Contains(text, []byte(`\ufffd`)) { // What JSON writes for a byte that is not UTF-8.
		dst = append(dst, widened...)
		text, err = json.Marshal(withStrings(reflect.ValueOf(value).Elem(), widen).Addr().Interface())
	}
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
		text, isWidened := bytes.CutPrefix(saved, []byte(widened))
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.DisallowUnknownFields() // A field that has been renamed must not start again from zero.
		if err = decoder.Decode(value); err == nil && isWidened {
			changeStrings(reflect.ValueOf(value).Elem(), narrow)
		}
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
	if seen[t] || marshalsItself(t) {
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

func marshalsItself(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return pointer.Implements(reflect.TypeFor[json.Marshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

// widened starts JSON whose strings have a character for each byte of the value's. No JSON starts with it.
const widened = "~"

func widen(text string) string {
	characters := make([]rune, len(text))
	for i := range characters {
		characters[i] = rune(text[i])
	}
	return string(characters)
}

func narrow(text string) string {
	narrowed := make([]byte, 0, len(text))
	for _, character := range text {
		narrowed = append(narrowed, byte(character))
	}
	return string(narrowed)
}

// withStrings returns a copy of v in which the strings that JSON would save are changed.
func withStrings(v reflect.Value, change func(string) string) reflect.Value {
	changed := reflect.New(v.Type()).Elem()
	changed.Set(v)
	changeStrings(changed, change)
	return changed
}

// changeStrings changes v itself, and copies what v refers to, since that may be shared.
func changeStrings(v reflect.Value, change func(string) string) {
	if v.IsZero() || marshalsItself(v.Type()) {
		return
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString(change(v.String()))
	case reflect.Pointer:
		v.Set(withStrings(v.Elem(), change).Addr())
	case reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		fallthrough
	case reflect.Array:
		for i := range v.Len() {
			changeStrings(v.Index(i), change)
		}
	case reflect.Map:
		changed := reflect.MakeMapWithSize(v.Type(), v.Len())
		for key, value := range v.Seq2() {
			changed.SetMapIndex(withStrings(key, change), withStrings(value, change))
		}
		v.Set(changed)
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.Tag.Get("json") != "-" {
				changeStrings(value, change)
			}
		}
	}
}
