package topology

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/internal/rows"
	"github.com/downspout-go/downspout/tuple"
)

// Streams declares what a [Basic] bolt or a [BasicSpout] emits.
type Streams struct {
	// Emits are the fields of the default stream.
	Emits []tuple.Field
	// Named are further streams, and Direct those whose tuples each name their task.
	Named, Direct map[string][]tuple.Field
}

// FieldsOf returns the fields that are written as "word" for a string, or with a type as "count:int".
// It panics on an unknown type.
func FieldsOf(specs ...string) []tuple.Field {
	fields := make([]tuple.Field, len(specs))
	for i, spec := range specs {
		var err error
		if fields[i], err = ParseField(spec); err != nil {
			panic(err)
		}
	}
	return fields
}

// ParseField reads one field as [FieldsOf] does.
func ParseField(spec string) (tuple.Field, error) {
	name, kind, typed := strings.Cut(spec, ":")
	field := tuple.Field{Name: strings.TrimSpace(name), Type: tuple.String}
	if typed {
		if err := field.Type.UnmarshalText([]byte(strings.TrimSpace(kind))); err != nil {
			return field, fmt.Errorf("field %q: %w", field.Name, err)
		}
	}
	return field, nil
}

// All yields every stream's name and fields.
func (s Streams) All() iter.Seq2[string, []tuple.Field] {
	all := map[string][]tuple.Field{}
	if s.Emits != nil {
		all[Default] = s.Emits
	}
	maps.Copy(all, s.Named)
	maps.Copy(all, s.Direct)
	return func(yield func(string, []tuple.Field) bool) {
		for _, name := range slices.Sorted(maps.Keys(all)) {
			if !yield(name, all[name]) {
				return
			}
		}
	}
}

// IsDirect reports whether the named stream is direct.
func (s Streams) IsDirect(name string) bool {
	_, direct := s.Direct[name]
	return direct
}

// DeclareIn declares every stream, each with the leading fields before its own.
func (s Streams) DeclareIn(d *Declaration, leading ...tuple.Field) {
	for name, fields := range s.All() {
		if fields = slices.Concat(leading, fields); s.IsDirect(name) {
			d.DirectStream(name, fields...)
		} else {
			d.Stream(name, fields...)
		}
	}
}

func (s Streams) writer() (w rows.Writer) {
	for name, fields := range s.All() {
		w.Declare(name, fields, s.IsDirect(name))
	}
	return w
}
