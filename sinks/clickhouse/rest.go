package clickhouse

import (
	"bytes"
	"context"
	"slices"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// restField holds, as a JSON object, the fields that no column takes.
const restField = "_downspout_rest"

// A gatherer adds restField to the frames on their way to the batcher.
type gatherer struct {
	batching.Executor
	schema  *tuple.Schema
	spare   []int // the fields that no column takes
	objects *tuple.Column
	object  []byte
}

func openWithRest(task *topology.Task, limits batching.Limits, target batching.Target) (topology.Executor, error) {
	rest := tuple.Field{Name: restField, Type: tuple.JSON}
	schema, err := tuple.NewSchema(append(slices.Clone(task.Input.Fields()), rest)...)
	if err != nil {
		return nil, err
	}
	g := &gatherer{schema: schema, objects: tuple.NewColumn(rest)}
	for i, field := range task.Input.Fields() {
		if !field.IsFact() && !slices.ContainsFunc(target.Columns, func(c batching.Column) bool { return c.From == field.Name }) {
			g.spare = append(g.spare, i)
		}
	}
	widened := *task
	widened.Input = schema
	if g.Executor, err = batching.Open(&widened, limits, target); err != nil {
		return nil, err
	}
	return g, nil
}

func (g *gatherer) Execute(ctx context.Context, in *tuple.Frame, out topology.Output) error {
	columns := make([]*tuple.Column, 0, len(g.schema.Fields()))
	for i := range in.Schema().Fields() {
		columns = append(columns, in.Column(i))
	}
	g.objects.Truncate(0)
	for row := range in.Len() {
		g.object = append(g.object[:0], '{')
		for _, i := range g.spare {
			g.object = appendMembers(g.object, columns[i], row)
		}
		g.object = append(bytes.TrimSuffix(g.object, []byte(",")), '}')
		g.objects.AppendBytes(g.object)
	}
	return g.Executor.Execute(ctx, in.View(g.schema, append(columns, g.objects)), asReceived{out, in})
}

// appendMembers appends a value that is not null, and a comma. The keys in tuple.ExtraField stand for themselves.
func appendMembers(object []byte, values *tuple.Column, row int) []byte {
	if values.IsNull(row) {
		return object
	}
	if field := values.Field(); field.Name == tuple.ExtraField && field.Type == tuple.JSON {
		if extra := bytes.TrimSpace(values.Bytes(row)); bytes.HasPrefix(extra, []byte("{")) {
			if members := bytes.TrimSpace(extra[1 : len(extra)-1]); len(members) > 0 {
				object = append(append(object, members...), ',')
			}
			return object
		}
	}
	object = append(tuple.AppendQuoted(object, []byte(values.Field().Name)), ':')
	return append(values.AppendJSON(object, row), ',')
}

// asReceived makes dead letters of the rows as they came, without restField.
type asReceived struct {
	topology.Output
	in *tuple.Frame
}

func (a asReceived) Reject(t tuple.Tuple, reason error) {
	a.Output.Reject(a.in.Tuple(t.Row()), reason)
}
