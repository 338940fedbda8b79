package engine_test

import (
	"context"
	"fmt"
	"os"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

// A second run on the same state goes on where the first ended: the spout's position and the bolt's counts
// were saved together.
func ExampleRun() {
	state, err := os.MkdirTemp("", "state")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(state)

	for _, source := range [][]string{{"/a", "/b"}, {"/a", "/b", "/a"}} {
		t := topology.New("hits")
		t.Spout("paths", topologytest.Messages(source...))
		t.Bolt("count", topology.EachByKey(func(t tuple.Tuple, hits *int, _ *topology.Emitter) error {
			*hits++
			fmt.Println(t.String("_raw"), *hits)
			return nil
		})).Grouped("paths", topology.Fields("_raw"))
		fmt.Println("ended:", engine.Run(context.Background(), t, engine.Options{State: state}))
	}
	// Output:
	// /a 1
	// /b 1
	// ended: <nil>
	// /a 2
	// ended: <nil>
}
