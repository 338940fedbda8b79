// Package split is the bolt that makes one tuple of each item in a field. See docs/transforms.md.
package split

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"github.com/downspout-go/downspout/bolts/relay"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// Bolt repeats a tuple for each item of one field, with the item in place of that field.
type Bolt struct {
	Field     string `option:"field,required" doc:"The field to split: a list, a JSON array, or text with a separator."`
	Separator string `option:"separator" doc:"What stands between the items of text. Items are trimmed, and empty ones skipped."`
	Name      string `option:"name" doc:"A new name for the field."`
	Empty     string `option:"empty" default:"keep" choices:"keep,drop" doc:"Whether a tuple with no items is kept, with a null for its item, or dropped."`

	layout *relay.Layout
	field  int
	list   tuple.Type
}

func (b *Bolt) name() string { return cmp.Or(b.Name, b.Field) }

// Needs implements topology.Needer.
func (b *Bolt) Needs(_ context.Context, inquiry topology.Inquiry) (topology.Demand, error) {
	return relay.Without(inquiry.Wanted, b.Field, b.name()).With(b.Field), nil
}

// Declare implements topology.Bolt.
func (b *Bolt) Declare(d *topology.Declaration) (err error) {
	if b.layout, err = relay.NewLayout(d); err != nil {
		return err
	}
	if b.field, err = b.layout.Lookup(b.Field); err != nil {
		return option.Under("field", err)
	}
	switch t := b.layout.Field(b.field).Type; {
	case t != tuple.String && b.Separator != "":
		return option.Errorf("separator", "is for text, but %q is %s; remove it", b.Field, t)
	case t.IsList():
		b.list = t
	case t == tuple.String, t == tuple.JSON:
		b.list = tuple.ListOf(tuple.String)
	default:
		return option.Errorf("field", "%q is %s, which has no items; name a list, JSON or text", b.Field, t)
	}
	b.layout.Rename(b.Field, b.name())
	b.layout.Make(tuple.Field{Name: b.name(), Type: b.list.Item()})
	d.Stream(topology.Default, b.layout.Fields()...)
	return nil
}

// Open implements topology.Bolt.
func (b *Bolt) Open(_ context.Context, task *topology.Task) (topology.Executor, error) {
	return &executor{Relay: b.layout.Open(task), bolt: b, list: tuple.NewColumn(tuple.Field{Type: b.list})}, nil
}

type executor struct {
	*relay.Relay
	bolt      *Bolt
	list      *tuple.Column // of one row
	converter tuple.Converter
	parents   []int32
}

func (e *executor) Execute(_ context.Context, in *tuple.Frame, out topology.Output) error {
	e.Begin(in, out)
	e.parents = e.parents[:0]
	size := 0
	items := e.list.Items()
	dst := out.Frame(topology.Default).Named(e.bolt.name())
	for row := range in.Len() {
		if err := e.split(in.Column(e.bolt.field), row); err != nil {
			e.Reject(row, fmt.Errorf("field %q: %w", e.bolt.Field, err))
			continue
		}
		if items.Len() == 0 && e.bolt.Empty == "keep" {
			items.AppendNull()
		}
		// Each item repeats the rest of the row, so one row can make many frames' worth.
		repeated := in.Size(row, row+1) - in.Column(e.bolt.field).Size(row, row+1)
		for i := range items.Len() {
			if dst != nil {
				dst.AppendRange(items, i, i+1)
			}
			e.parents = append(e.parents, int32(row))
			size += repeated
			if len(e.parents) >= tuple.FrameRows || size >= tuple.FrameBytes {
				e.Send(topology.Default, e.parents)
				out.Flush()
				e.parents = e.parents[:0]
				size = 0
				dst = out.Frame(topology.Default).Named(e.bolt.name())
			}
		}
	}
	e.Send(topology.Default, e.parents)
	return nil
}

// split leaves the items of one row in e.list.
func (e *executor) split(src *tuple.Column, row int) error {
	e.list.Truncate(0)
	if e.bolt.Separator == "" {
		return e.converter.Convert(e.list, src, row)
	}
	for item := range bytes.SplitSeq(src.Bytes(row), []byte(e.bolt.Separator)) {
		if item = bytes.TrimSpace(item); len(item) > 0 {
			e.list.Items().AppendBytes(item)
		}
	}
	return nil
}
