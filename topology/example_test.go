package topology_test

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// Count words, with each word's total kept by one of three tasks.
func Example() {
	t := topology.New("words")
	t.Spout("words", topology.Generate(func(_ context.Context, out *topology.SpoutEmitter) error {
		for word := range strings.FieldsSeq("drip drop drip") {
			out.Emit(word)
		}
		return io.EOF
	}, topology.FieldsOf("word")...))
	t.Bolt("count", topology.EachByKey(func(t tuple.Tuple, count *int, out *topology.Emitter) error {
		*count++
		out.Emit(t.String("word"), *count)
		return nil
	}, topology.FieldsOf("word", "count:int")...)).Parallelism(3).Grouped("words", topology.Fields("word"))
	t.Bolt("print", topology.Each(func(t tuple.Tuple, _ *topology.Emitter) error {
		fmt.Println(t.String("word"), t.Int("count"))
		return nil
	})).From("count")
	if err := engine.Run(context.Background(), t, engine.Options{}); err != nil {
		fmt.Println(err)
	}
	// Unordered output:
	// drip 1
	// drip 2
	// drop 1
}

// Send tuples down different streams.
func ExampleEmitter_EmitTo() {
	sorter := topology.Each(func(t tuple.Tuple, out *topology.Emitter) error {
		if t.Int("status") >= 500 {
			out.EmitTo("errors", t.Int("status"))
		}
		return nil
	})
	sorter.Named = map[string][]tuple.Field{"errors": topology.FieldsOf("status:int")}

	t := topology.New("errors")
	t.Spout("responses", topology.Generate(func(_ context.Context, out *topology.SpoutEmitter) error {
		out.Emit(200)
		out.Emit(502)
		return io.EOF
	}, topology.FieldsOf("status:int")...))
	t.Bolt("sort", sorter).From("responses")
	t.Bolt("alert", topology.Each(func(t tuple.Tuple, _ *topology.Emitter) error {
		fmt.Println("alert:", t.Int("status"))
		return nil
	})).From("sort.errors")
	if err := engine.Run(context.Background(), t, engine.Options{}); err != nil {
		fmt.Println(err)
	}
	// Output: alert: 502
}
