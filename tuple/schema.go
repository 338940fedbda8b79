package tuple

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/downspout-go/downspout/internal/suggest"
)

// Fields with a fixed meaning.
const (
	RawField    = "_raw"    // a spout's message, kept for dead letters
	OffsetField = "_offset" // the message's place in its partition; for a file, its line number
	TimeField   = "time"    // event time, which watermarks follow
	ExtraField  = "extra"   // if of type JSON, an object with the keys of a message that no other field took
)

// A Field is a named, typed value of a tuple.
type Field struct {
	Name string
	Type Type
	// Additive marks a list that becomes a single value by summing. Other lists give their last item.
	Additive bool
	// Zone, if set, is where the field's times are local: text with no zone is read in it, and it decides
	// which day a time falls on. It is not saved.
	Zone *time.Location
}

// IsFact reports whether the field describes where a message came from, as _topic does, rather than
// what it says. Facts reach only the components that ask for them.
func (f Field) IsFact() bool { return strings.HasPrefix(f.Name, "_") }

// A Schema is the ordered fields of a stream. It is immutable, and recycles its frames.
type Schema struct {
	fields []Field
	index  map[string]int
	unused []string
	zone   *time.Location
	frames framePool
}

// NewSchema returns the schema of fields, which need distinct names and definite types.
func NewSchema(fields ...Field) (*Schema, error) {
	schema := &Schema{fields: slices.Clone(fields), index: make(map[string]int, len(fields))}
	for i, field := range fields {
		if _, taken := schema.index[field.Name]; taken {
			return nil, fmt.Errorf("field %q is declared twice", field.Name)
		}
		if !field.Type.valid() {
			return nil, fmt.Errorf("field %q needs a type", field.Name)
		}
		schema.index[field.Name] = i
		schema.zone = cmp.Or(schema.zone, field.Zone)
	}
	return schema, nil
}

// MustSchema is NewSchema for fields that are known to be valid.
func MustSchema(fields ...Field) *Schema {
	schema, err := NewSchema(fields...)
	if err != nil {
		panic(err)
	}
	return schema
}

// Fields returns the fields, which the caller must not change.
func (s *Schema) Fields() []Field { return s.fields }

// Index returns the position of the named field, or -1.
func (s *Schema) Index(name string) int {
	if i, ok := s.index[name]; ok {
		return i
	}
	return -1
}

// Lookup returns the position of the named field, or an error that names the nearest one.
func (s *Schema) Lookup(name string) (int, error) {
	if i := s.Index(name); i >= 0 {
		return i, nil
	}
	return -1, fmt.Errorf("there is no field %q; %s", name, suggest.Hint(name, s.Offered()))
}

// Offered returns the names of the fields, and of those left out because nothing asked for them.
func (s *Schema) Offered() []string {
	names := make([]string, 0, len(s.fields)+len(s.unused))
	for _, field := range s.fields {
		names = append(names, field.Name)
	}
	return append(names, s.unused...)
}

// Zone returns the zone of the first field that has one, here or else upstream, or nil. It stands in for
// that of a time which a bolt has made from another.
func (s *Schema) Zone() *time.Location { return s.zone }

// Keep returns the schema of the fields that are used. It still offers the others as spellings,
// with those that the upstream schemas left out.
func (s *Schema) Keep(used func(Field) bool, upstream ...*Schema) *Schema {
	var kept []Field
	unused := slices.Clone(s.unused)
	for _, field := range s.fields {
		if used(field) {
			kept = append(kept, field)
		} else {
			unused = append(unused, field.Name)
		}
	}
	narrowed := MustSchema(kept...)
	for _, schema := range upstream {
		unused = append(unused, schema.unused...)
		narrowed.zone = cmp.Or(narrowed.zone, schema.zone)
	}
	narrowed.unused = slices.Compact(slices.Sorted(slices.Values(unused)))
	return narrowed
}

// Equal reports whether both schemas have the same fields in the same order.
func (s *Schema) Equal(other *Schema) bool { return s == other || sameFields(s.fields, other.fields) }

// sameFields ignores zones, which do not change how values are held.
func sameFields(a, b []Field) bool {
	return slices.EqualFunc(a, b, func(x, y Field) bool {
		return x.Name == y.Name && x.Type == y.Type && x.Additive == y.Additive
	})
}
