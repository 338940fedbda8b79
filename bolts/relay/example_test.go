package relay_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"

	"github.com/downspout-go/downspout/bolts/relay"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// Depth is a bolt that adds the number of segments in a path, and passes every other field on.
type Depth struct {
	layout      *relay.Layout
	path, depth int // columns
}

func (b *Depth) Needs(_ context.Context, inquiry topology.Inquiry) (topology.Demand, error) {
	return relay.Without(inquiry.Wanted, "depth").With("path"), nil
}

func (b *Depth) Declare(d *topology.Declaration) (err error) {
	if b.layout, err = relay.NewLayout(d); err != nil {
		return err
	}
	if b.path, err = b.layout.Lookup("path"); err != nil {
		return err
	}
	if b.layout.Field(b.path).Type != tuple.String {
		return errors.New("the field path must be text")
	}
	b.depth = b.layout.Make(tuple.Field{Name: "depth", Type: tuple.Int})
	d.Stream(topology.Default, b.layout.Fields()...)
	return nil
}

func (b *Depth) Open(_ context.Context, task *topology.Task) (topology.Executor, error) {
	return depthExecutor{b, b.layout.Open(task)}, nil
}

type depthExecutor struct {
	bolt  *Depth
	relay *relay.Relay
}

func (e depthExecutor) Execute(_ context.Context, in *tuple.Frame, out topology.Output) error {
	e.relay.Begin(in, out)
	paths, depths := e.relay.Columns[e.bolt.path], e.relay.Columns[e.bolt.depth]
	for row := range in.Len() {
		// Every row gets a value, even one that is rejected.
		depths.AppendInt(int64(bytes.Count(paths.Bytes(row), []byte("/"))))
		if paths.IsNull(row) {
			e.relay.Reject(row, errors.New("it has no path"))
		}
	}
	e.relay.SendAll() // To keep only some rows, list them for Send.
	return nil
}

func Example() {
	t := topology.New("depths")
	t.Spout("requests", topology.Generate(func(_ context.Context, out *topology.SpoutEmitter) error {
		out.Emit("/", 200)
		out.Emit("/users/42", 404)
		return io.EOF
	}, topology.FieldsOf("path", "status:int")...))
	t.Bolt("depth", new(Depth)).From("requests")
	t.Bolt("print", topology.Each(func(t tuple.Tuple, _ *topology.Emitter) error {
		fmt.Println(string(t.AppendJSON(nil)))
		return nil
	})).From("depth")
	if err := engine.Run(context.Background(), t, engine.Options{}); err != nil {
		log.Fatal(err)
	}
	// Output:
	// {"path":"/","status":200,"depth":1}
	// {"path":"/users/42","status":404,"depth":2}
}
