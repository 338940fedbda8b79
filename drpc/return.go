package drpc

import (
	"context"
	"fmt"
	"slices"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// Return is the sink that answers calls. Its input has [RequestField], and either one other field or
// [ResultField], whose text is the answer.
//
// It may follow any bolt, and answers with a call's first tuple. If it also reads its inputs' [Done] streams,
// it waits for them, and fails a call that has no result or several.
type Return struct{}

// Needs implements topology.Needer.
func (*Return) Needs(context.Context, topology.Inquiry) (topology.Demand, error) {
	return topology.Demand{Rest: true}, nil
}

// Declare implements topology.Bolt.
func (*Return) Declare(d *topology.Declaration) error {
	d.Single = true
	for _, input := range d.Inputs {
		if err := checkRequest(input); err != nil {
			return err
		}
		if input.Stream != Done && resultIndex(input.Schema) < 0 {
			return option.Errorf("input", "%q must emit one field besides %q, or name the answer %q", input.From, RequestField, ResultField)
		}
	}
	if slices.ContainsFunc(d.Inputs, func(input topology.Input) bool { return input.Stream == Done }) {
		return coordinate(d.Inputs)
	}
	return nil
}

func resultIndex(schema *tuple.Schema) int {
	if len(schema.Fields()) == 2 {
		return 1 - schema.Index(RequestField)
	}
	return schema.Index(ResultField)
}

// Open implements topology.Bolt.
func (*Return) Open(_ context.Context, task *topology.Task) (topology.Executor, error) {
	return &returner{task: task, reports: reports(task), tallies: map[int64]tally{}}, nil
}

type returner struct {
	task    *topology.Task
	reports int
	tallies map[int64]tally
}

type tally struct {
	result           string
	results, reports int
}

func (r *returner) Execute(_ context.Context, in *tuple.Frame, out topology.Output) error {
	isDone, result := r.task.Inputs[out.Input()].Stream == Done, resultIndex(in.Schema())
	for row, id := range in.Named(RequestField).Ints() {
		t := r.tallies[id]
		if isDone {
			t.reports++
		} else if t.results++; t.results == 1 {
			t.result = string(in.Column(result).AppendText(nil, row))
		}
		if t.reports < r.reports {
			r.tallies[id] = t
			continue
		}
		delete(r.tallies, id)
		if c := findCall(id); c != nil && t.results == 1 {
			c.end(answer{t.result})
		} else if c != nil {
			c.end(fmt.Errorf("%w: the last bolt emitted %d results instead of one", ErrFailed, t.results))
		}
	}
	return nil
}
