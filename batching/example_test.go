package batching_test

import (
	"context"
	"fmt"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
)

// Write rows two at a time. What is left at the end of the input is a batch too.
func ExampleBolt() {
	write := batching.WriterFunc(func(_ context.Context, batch topology.Batch) error {
		var paths []string
		for _, frame := range batch.Frames {
			for row := range frame.Len() {
				paths = append(paths, frame.Tuple(row).String("path"))
			}
		}
		_, err := fmt.Println(paths)
		return err
	})
	t := topology.New("archive")
	t.Spout("requests", topologytest.Rows(topology.FieldsOf("path"), []any{"/a"}, []any{"/b"}, []any{"/c"}))
	t.Bolt("archive", &batching.Bolt{Limits: batching.Limits{Size: 2, Interval: option.None}, Writer: write}).From("requests")
	if err := engine.Run(context.Background(), t, engine.Options{}); err != nil {
		fmt.Println(err)
	}
	// Output:
	// [/a /b]
	// [/c]
}
