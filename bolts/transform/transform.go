// Package transform is the bolt that computes, renames, casts and drops fields. See docs/transforms.md.
package transform

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/downspout-go/downspout/bolts/internal/expression"
	"github.com/downspout-go/downspout/bolts/relay"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// Bolt changes some fields of each tuple, and passes on the others. A tuple for which an expression or a
// cast fails is a dead letter.
type Bolt struct {
	Fields []Field       `option:"fields" doc:"The fields to compute, rename or cast, in order: each sees those above it."`
	Drop   []string      `option:"drop" doc:"The fields to remove afterwards."`
	Keep   []string      `option:"keep" doc:"Fields to pass on although they may hold what a dropped or replaced field did, as _raw does, or uri for query."`
	Key    option.Secret `option:"key" doc:"The secret of the function hash, at least 16 characters long."`

	declaration *topology.Declaration // Each task compiles programs of its own from it.
}

// A Field is one change.
type Field struct {
	Name string     `option:"name,required" doc:"The field to set. It replaces any of that name."`
	Expr string     `option:"expr" doc:"The expression that computes it, such as request_time * 1000."`
	From string     `option:"from" doc:"The field to rename to it."`
	Type tuple.Type `option:"type" doc:"The type to cast it to, such as int or []string."`
}

// Needs implements topology.Needer. It follows the demand back through the changes.
func (b *Bolt) Needs(_ context.Context, inquiry topology.Inquiry) (topology.Demand, error) {
	needs := inquiry.Wanted
	if needs.Wants(tuple.Field{Name: tuple.ExtraField}) {
		needs = needs.With(b.Drop...) // A field takes its key out of extra, whatever the key is called.
	}
	for _, field := range slices.Backward(b.Fields) {
		used := needs.Type(field.Name)
		switch needs = relay.Without(needs, field.Name); {
		case field.Expr != "":
			needs = needs.With(expression.Reads(field.Expr)...)
		case field.Type != tuple.Any:
			needs = needs.With(cmp.Or(field.From, field.Name))
		default:
			needs = relay.Without(needs, field.From).Union(topology.Demand{Fields: []tuple.Field{{Name: cmp.Or(field.From, field.Name), Type: used}}})
		}
	}
	return needs, nil
}

// Declare implements topology.Bolt.
func (b *Bolt) Declare(d *topology.Declaration) error {
	if len(b.Fields)+len(b.Drop) == 0 {
		return option.Errorf("fields", "there is nothing to do; list fields to set, or some to drop")
	}
	b.declaration = d
	layout, _, err := b.compile(d)
	if err == nil {
		d.Stream(topology.Default, layout.Fields()...)
	}
	return err
}

// A step fills one column.
type step struct {
	name    string
	column  int
	program *expression.Program
}

func (b *Bolt) compile(d *topology.Declaration) (*relay.Layout, []step, error) {
	layout, err := relay.NewLayout(d)
	if err != nil {
		return nil, nil, err
	}
	var steps []step
	for i, field := range b.Fields {
		program, err := b.compileField(layout, field)
		if err != nil {
			return nil, nil, option.Under("fields."+strconv.Itoa(i), err)
		}
		if program != nil {
			steps = append(steps, step{field.Name, layout.Make(program.Field(field.Name)), program})
		}
	}
	return layout, steps, b.conceal(layout, d)
}

// compileField returns no program for a field that is only renamed.
func (b *Bolt) compileField(layout *relay.Layout, field Field) (*expression.Program, error) {
	switch {
	case field.Expr != "" && field.From != "":
		return nil, option.Errorf("from", "cannot be combined with expr; keep from to rename a field, or expr to compute one")
	case field.Expr == "" && field.From == "" && field.Type == tuple.Any:
		return nil, fmt.Errorf("nothing is said of %q; give it an expr, a from or a type", field.Name)
	}
	source, key := field.Expr, "expr"
	if source == "" {
		from := cmp.Or(field.From, field.Name)
		if _, err := layout.Lookup(from); err != nil {
			return nil, err
		}
		if layout.Rename(from, field.Name); field.Type == tuple.Any {
			return nil, nil
		}
		source, key = "$env["+strconv.Quote(field.Name)+"]", "type"
	}
	program, err := expression.Compile(source, field.Type, layout, b.Key)
	if err != nil {
		return nil, option.Under(key, err)
	}
	return program, nil
}
