// Batchbolt batches by hand, as Storm's bolts do: it holds tuples, writes them at 100 or on a tick, and only
// then acks them. Package batching does the same for you, exactly once.
//
//	go run ./examples/batchbolt
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"time"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

func main() {
	source := new(numbers)
	t := topology.New("batches")
	t.Spout("numbers", &topology.BasicSpout{
		Streams: topology.Streams{Emits: topology.FieldsOf("n:int")},
		New:     func(context.Context, *topology.Task) (topology.TupleReader, error) { return source, nil },
	})
	t.Bolt("batch", &topology.Basic{
		New: func(context.Context, *topology.Task) (topology.TupleExecutor, error) { return new(batcher), nil },
	}).From("numbers").TickEvery(time.Second)
	if err := engine.Run(context.Background(), t, engine.Options{}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(source.acked, "acked")
}

type batcher struct{ held []topology.Held }

var _ topology.TupleTicker = (*batcher)(nil)

func (b *batcher) Execute(_ tuple.Tuple, out *topology.Emitter) error {
	if b.held = append(b.held, out.Hold()); len(b.held) == 100 {
		b.flush("count")
	}
	return nil
}

func (b *batcher) Tick(time.Time, *topology.Emitter) error {
	if len(b.held) > 0 {
		b.flush("tick")
	}
	return nil
}

func (b *batcher) flush(why string) {
	first, last := b.held[0].Tuple().Int("n"), b.held[len(b.held)-1].Tuple().Int("n")
	_, err := fmt.Printf("wrote %d to %d by %s\n", first, last, why) // Your bulk insert goes here.
	for _, held := range b.held {
		if err != nil {
			held.Fail(err)
		} else {
			held.Ack()
		}
	}
	b.held = nil
}

// numbers emits 1 to 250, and again any that fail.
type numbers struct {
	last, acked int
	failed      []any
}

func (n *numbers) NextTuple(_ context.Context, out *topology.SpoutEmitter) error {
	var next any
	switch {
	case len(n.failed) > 0:
		next, n.failed = n.failed[0], n.failed[1:]
	case n.last < 250:
		n.last++
		next = n.last
	default:
		return io.EOF
	}
	out.Emit(next)
	out.Track(next)
	return nil
}

func (n *numbers) Ack(any)     { n.acked++ }
func (n *numbers) Fail(id any) { n.failed = append(n.failed, id) }
