package relay

import (
	"fmt"
	"runtime"
	"slices"

	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// Without returns what is wanted, less the fields that a bolt makes itself.
func Without(wanted topology.Demand, made ...string) topology.Demand {
	wanted.Fields = slices.DeleteFunc(slices.Clone(wanted.Fields), func(f tuple.Field) bool { return slices.Contains(made, f.Name) })
	return wanted
}

// A Layout numbers a bolt's columns, first the input's and then those that it makes, and says which of them
// come out under what name. It is built in Declare, and shared by the tasks.
type Layout struct {
	input   *tuple.Schema
	columns []tuple.Field
	outputs []output
	// claimed are the names that are set or dropped. A key of such a name is taken out of tuple.ExtraField,
	// where it would bring back the old value.
	claimed []string
	// scrubbed are the keys that Scrub was given, folded.
	scrubbed []string
}

type output struct {
	name   string
	column int
}

// NewLayout returns the layout that passes on every field of the input. It gives the bolt one task for each
// core, unless the user or the bolt then chooses otherwise.
func NewLayout(d *topology.Declaration) (*Layout, error) {
	input, err := d.Input()
	if err != nil {
		return nil, err
	}
	d.Parallelism = runtime.GOMAXPROCS(0)
	l := &Layout{input: input, columns: slices.Clone(input.Fields())}
	for i, field := range l.columns {
		l.outputs = append(l.outputs, output{field.Name, i})
	}
	return l, nil
}

func (l *Layout) index(name string) int {
	return slices.IndexFunc(l.outputs, func(o output) bool { return o.name == name })
}

// Has reports whether a field comes out.
func (l *Layout) Has(name string) bool { return l.index(name) >= 0 }

// Lookup returns the column that holds a field, or an error that names the nearest one.
func (l *Layout) Lookup(name string) (int, error) {
	if i := l.index(name); i >= 0 {
		return l.outputs[i].column, nil
	}
	if slices.Contains(l.claimed, name) {
		return -1, fmt.Errorf("the field %q has been renamed or dropped by now", name)
	}
	known := l.input.Offered()
	for _, o := range l.outputs {
		known = append(known, o.name)
	}
	known = slices.DeleteFunc(known, func(other string) bool { return other == name })
	return -1, fmt.Errorf("there is no field %q; %s", name, suggest.Hint(name, known))
}

// LookupAll is Lookup for the fields that an option lists. Its error names that option, the key.
func (l *Layout) LookupAll(key string, names []string) ([]int, error) {
	columns := make([]int, len(names))
	for i, name := range names {
		var err error
		if columns[i], err = l.Lookup(name); err != nil {
			return nil, option.Under(key, err)
		}
	}
	return columns, nil
}

// Field returns what a column holds.
func (l *Layout) Field(column int) tuple.Field { return l.columns[column] }

// Make adds a column for the bolt to fill, in place of any field of its name, and returns its number.
func (l *Layout) Make(field tuple.Field) int {
	made := output{field.Name, len(l.columns)}
	if i := l.index(field.Name); i >= 0 {
		l.outputs[i] = made
	} else {
		l.outputs = append(l.outputs, made)
	}
	l.columns = append(l.columns, field)
	l.claimed = append(l.claimed, field.Name)
	return made.column
}

// Rename gives a field another name. It must exist.
func (l *Layout) Rename(from, to string) {
	if from != to {
		l.Drop(to)
		l.outputs[l.index(from)].name = to
		l.claimed = append(l.claimed, from)
	}
}

// Drop keeps a field from coming out, be it a column or a key in tuple.ExtraField.
func (l *Layout) Drop(name string) {
	l.outputs = slices.DeleteFunc(l.outputs, func(o output) bool { return o.name == name })
	l.claimed = append(l.claimed, name)
}

// Fields returns the fields that come out, to declare a stream with.
func (l *Layout) Fields() []tuple.Field {
	fields := make([]tuple.Field, len(l.outputs))
	for i, o := range l.outputs {
		fields[i] = l.columns[o.column]
		fields[i].Name = o.name
	}
	return fields
}
