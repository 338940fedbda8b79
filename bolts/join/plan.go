package join

import (
	"fmt"
	"slices"
	"strings"

	"github.com/downspout-go/downspout/bolts/internal/keyed"
	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A plan says where each field of a result comes from. Tasks share it.
type plan struct {
	sides   []side
	columns []column
}

// A side is an input.
type side struct {
	name   string
	schema *tuple.Schema
	by     []string
	key    []int
}

// A column is a field of the result: the first of its origins that is not null.
type column struct {
	tuple.Field
	origins []origin
}

type origin struct{ side, field int }

func newPlan(b *Bolt, inputs []topology.Input) (*plan, error) {
	p := new(plan)
	for _, input := range inputs {
		name := strings.TrimSuffix(input.From+"."+input.Stream, "."+topology.Default)
		p.sides = append(p.sides, side{name: name, schema: input.Schema})
	}
	if err := p.findKeys(b); err != nil {
		return nil, err
	}
	for s, side := range p.sides {
		for i, name := range b.By {
			p.add(name, origin{s, side.key[i]})
		}
		for i, field := range side.schema.Fields() {
			if !slices.Contains(b.By, field.Name) && field.Name != InputField {
				p.add(field.Name, origin{s, i})
			}
		}
	}
	for i, f := range b.Fields {
		if err := p.addOwn(f, b.Fields[:i]); err != nil {
			return nil, option.Under(fmt.Sprintf("fields.%d", i), err)
		}
	}
	return p, nil
}

func (p *plan) side(name string) (int, error) {
	var names []string
	for i, side := range p.sides {
		if side.name == strings.TrimSuffix(name, "."+topology.Default) {
			return i, nil
		}
		names = append(names, side.name)
	}
	return 0, option.Errorf("input", "the join has no input %q; %s", name, suggest.Hint(name, names))
}

func (p *plan) findKeys(b *Bolt) error {
	for i, key := range b.Keys {
		s, err := p.side(key.Input)
		switch {
		case err != nil:
		case p.sides[s].by != nil:
			err = option.Errorf("input", "%q is listed twice; remove one", key.Input)
		case len(key.By) != len(b.By):
			err = option.Errorf("by", "needs one field for each of %s", strings.Join(b.By, ", "))
		default:
			p.sides[s].by = key.By
			if p.sides[s].key, err = keyed.Indexes(p.sides[s].schema, key.By); err != nil {
				err = option.Under("by", err)
			}
		}
		if err != nil {
			return option.Under(fmt.Sprintf("keys.%d", i), err)
		}
	}
	for s := range p.sides {
		if side := &p.sides[s]; side.by == nil {
			var err error
			side.by = b.By
			if side.key, err = keyed.Indexes(side.schema, b.By); err != nil {
				return option.Errorf("by", "in %q, %w (keys gives an input other names for these fields)", side.name, err)
			}
		}
	}
	return nil
}

// add gives a column one more origin. Origins of different types make it text, which converts to each.
func (p *plan) add(name string, from origin) {
	field := p.sides[from.side].schema.Fields()[from.field]
	field.Name = name
	i := slices.IndexFunc(p.columns, func(c column) bool { return c.Name == name })
	if i < 0 {
		p.columns = append(p.columns, column{field, []origin{from}})
		return
	}
	p.columns[i].origins = append(p.columns[i].origins, from)
	if p.columns[i].Type != field.Type {
		p.columns[i].Field = tuple.Field{Name: name, Type: tuple.String}
	}
}

// addOwn adds a field that the options name, in place of any that the inputs have under that name.
func (p *plan) addOwn(f Field, earlier []Field) error {
	s, err := p.side(f.Input)
	if err != nil {
		return err
	}
	i, err := p.sides[s].schema.Lookup(f.source())
	switch {
	case err != nil:
		return option.Errorf("from", "in %q, %w", f.Input, err)
	case f.Name == InputField || slices.ContainsFunc(earlier, func(other Field) bool { return other.Name == f.Name }):
		return option.Errorf("name", "%q is taken; use another name", f.Name)
	}
	p.columns = slices.DeleteFunc(p.columns, func(c column) bool { return c.Name == f.Name })
	p.add(f.Name, origin{s, i})
	return nil
}

func (p *plan) keys() string {
	var keys []string
	for _, side := range p.sides {
		keys = append(keys, fmt.Sprint(side.name, side.by))
	}
	return strings.Join(keys, " = ")
}
