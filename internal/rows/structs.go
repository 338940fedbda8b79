package rows

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unsafe"

	"github.com/downspout-go/downspout/tuple"
)

// A Struct is how the values of the struct type T are tuples.
type Struct[T any] struct{ members []member }

// A member is one field of a Go struct.
type member struct {
	codec
	name   string // of the tuple's field
	goName string
	offset uintptr
}

// StructOf examines T. An exported field is named by its tag `tuple:"name"`, or else in snake_case, and the tag "-"
// leaves it out. The fields of an embedded struct count as T's own.
func StructOf[T any]() (Struct[T], error) {
	t := reflect.TypeFor[T]()
	if _, isValue := familyOf(t); isValue || t.Kind() != reflect.Struct {
		return Struct[T]{}, fmt.Errorf("a tuple must be a struct of fields, and %s is not", t)
	}
	members, err := appendMembers(nil, t, 0)
	if err == nil && len(members) == 0 && t.NumField() > 0 {
		err = fmt.Errorf("%s has no exported field; start their names with capitals", t)
	}
	return Struct[T]{members}, err
}

func appendMembers(members []member, t reflect.Type, base uintptr) ([]member, error) {
	for field := range t.Fields() {
		tag := field.Tag.Get("tuple")
		goName := strings.TrimPrefix(t.Name()+"."+field.Name, ".")
		_, isValue := familyOf(field.Type)
		var err error
		switch {
		case tag == "-":
		case field.Anonymous && tag == "" && !isValue && field.Type.Kind() == reflect.Struct:
			members, err = appendMembers(members, field.Type, base+field.Offset)
		case field.IsExported():
			name := cmp.Or(tag, snakeCase(field.Name))
			members, err = appendMember(members, member{name: name, goName: goName, offset: base + field.Offset}, field.Type)
		case tag != "":
			err = fmt.Errorf("%s has a tag, but is not exported", goName)
		}
		if err != nil {
			return nil, err
		}
	}
	return members, nil
}

func appendMember(members []member, m member, t reflect.Type) (_ []member, err error) {
	if i := slices.IndexFunc(members, func(other member) bool { return other.name == m.name }); i >= 0 {
		return nil, fmt.Errorf("%s and %s are both the field %q", members[i].goName, m.goName, m.name)
	}
	if m.codec, err = codecOf(t); err != nil {
		return nil, fmt.Errorf("%s: %w", m.goName, err)
	}
	return append(members, m), nil
}

var (
	wordAfterWord    = regexp.MustCompile(`([\p{Ll}\d])(\p{Lu})`)
	wordAfterAcronym = regexp.MustCompile(`(\p{Lu})(\p{Lu}\p{Ll}{2})`)
)

// snakeCase makes user_id of UserID, http_status of HTTPStatus, and ids of IDs.
func snakeCase(name string) string {
	name = wordAfterWord.ReplaceAllString(name, "${1}_$2")
	return strings.ToLower(wordAfterAcronym.ReplaceAllString(name, "${1}_$2"))
}

// Fields returns the fields of T's tuples.
func (s Struct[T]) Fields() (fields []tuple.Field) {
	for _, m := range s.members {
		fields = append(fields, tuple.Field{Name: m.name, Type: m.column})
	}
	return fields
}

// Check reports a field of T that none of the schemas has, or that one has with a type that never converts.
func (s Struct[T]) Check(schemas []*tuple.Schema) error {
	for _, m := range s.members {
		var missing error
		found := false
		for _, schema := range schemas {
			i, err := schema.Lookup(m.name)
			if err != nil {
				missing = err
				continue
			}
			found = true
			if given := schema.Fields()[i].Type; !mayConvert(given.Item(), m.column.Item()) {
				return fmt.Errorf("%s takes a field of type %s, and %q is of type %s", m.goName, m.column, m.name, given)
			}
		}
		if !found {
			return fmt.Errorf("%s: %w", m.goName, missing)
		}
	}
	return nil
}

func mayConvert(from, to tuple.Type) bool {
	isEither := func(t tuple.Type) bool { return from == t || to == t }
	if from == to || isEither(tuple.String) || isEither(tuple.JSON) {
		return true
	}
	return !isEither(tuple.IP) && (!isEither(tuple.Time) || !isEither(tuple.Bool))
}

// A Reader turns one task's tuples into values of T.
type Reader[T any] struct {
	members   []member
	schema    *tuple.Schema
	places    []int           // of each member in the schema, or -1
	converted []*tuple.Column // for each member, to hold a value whose field has another type
	converter tuple.Converter
	value     T
}

// NewReader returns a Reader for one goroutine.
func (s Struct[T]) NewReader() *Reader[T] {
	r := &Reader[T]{members: s.members, places: make([]int, len(s.members))}
	for _, field := range s.Fields() {
		r.converted = append(r.converted, tuple.NewColumn(field))
	}
	return r
}

// Read returns t as a T, which is valid until the next call. What that refers to is the caller's to keep.
// A null, and a field that t's stream lacks, leave the zero value.
func (r *Reader[T]) Read(t tuple.Tuple) (*T, error) {
	frame := t.Frame()
	if schema := frame.Schema(); schema != r.schema {
		r.schema = schema
		r.converter.Zone = schema.Zone()
		for i, m := range r.members {
			r.places[i] = schema.Index(m.name)
		}
	}
	var zero T
	r.value = zero
	for i, place := range r.places {
		if place < 0 {
			continue
		}
		if err := r.readMember(i, frame.Column(place), t.Row()); err != nil {
			return nil, fmt.Errorf("field %q: %w", r.members[i].name, err)
		}
	}
	return &r.value, nil
}

func (r *Reader[T]) readMember(i int, column *tuple.Column, row int) error {
	m := &r.members[i]
	if column.Type() != m.column {
		r.converted[i].Truncate(0)
		if err := r.converter.Convert(r.converted[i], column, row); err != nil {
			return err
		}
		column, row = r.converted[i], 0
	}
	if column.IsNull(row) {
		return nil
	}
	return m.read(column, row, unsafe.Add(unsafe.Pointer(&r.value), m.offset))
}

// Write adds a row to a stream that was declared with the struct's Fields.
func (s Struct[T]) Write(w *Writer, name string, parent int, value *T) error {
	stream, err := w.open(name, false, len(s.members))
	if err != nil {
		return err
	}
	for i, column := range stream.columns {
		if column == nil {
			continue
		}
		m := &s.members[i]
		if err := m.write(column, unsafe.Add(unsafe.Pointer(value), m.offset)); err != nil {
			return stream.abandon(i, err)
		}
	}
	w.end(stream, parent)
	return nil
}
