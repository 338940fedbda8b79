// Package sample is the bolt that keeps a share of the tuples, by key or at random. See docs/transforms.md.
package sample

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"github.com/downspout-go/downspout/bolts/relay"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// seed keeps the choice of keys apart from a grouping's, which would leave some tasks with none.
// Changing it changes which keys users get.
const seed = 0x73616d706c65

// Bolt keeps all tuples of some keys, and none of the others.
type Bolt struct {
	Rate float64  `option:"rate,required" doc:"The share to keep, above 0 and up to 1: 0.1 keeps a tenth."`
	By   []string `option:"by" doc:"The fields of a key that is kept or dropped whole, alike in every run. With no key, or a null one, each tuple is drawn at random."`

	layout *relay.Layout
	by     []int
}

// Needs implements topology.Needer.
func (b *Bolt) Needs(_ context.Context, inquiry topology.Inquiry) (topology.Demand, error) {
	return inquiry.Wanted.With(b.By...), nil
}

// Declare implements topology.Bolt.
func (b *Bolt) Declare(d *topology.Declaration) (err error) {
	if inRange := b.Rate > 0 && b.Rate <= 1; !inRange {
		return option.Errorf("rate", "must be above 0 and at most 1; write 0.1 to keep 10%%")
	}
	if b.layout, err = relay.NewLayout(d); err != nil {
		return err
	}
	d.Stream(topology.Default, b.layout.Fields()...)
	b.by, err = b.layout.LookupAll("by", b.By)
	return err
}

// Open implements topology.Bolt.
func (b *Bolt) Open(_ context.Context, task *topology.Task) (topology.Executor, error) {
	return &executor{Relay: b.layout.Open(task), bolt: b, dropped: task.Meter("dropped_total")}, nil
}

type executor struct {
	*relay.Relay
	bolt    *Bolt
	dropped *atomic.Int64
	key     []byte
	kept    []int32
}

func (e *executor) Execute(_ context.Context, in *tuple.Frame, out topology.Output) error {
	e.Begin(in, out)
	e.kept = e.kept[:0]
	for row := range in.Len() {
		if e.draw(in, row) < e.bolt.Rate {
			e.kept = append(e.kept, int32(row))
		}
	}
	e.dropped.Add(int64(in.Len() - len(e.kept)))
	e.Send(topology.Default, e.kept)
	return nil
}

// draw returns a number from 0 up to 1.
func (e *executor) draw(in *tuple.Frame, row int) float64 {
	if !slices.ContainsFunc(e.bolt.by, func(i int) bool { return !in.Column(i).IsNull(row) }) {
		if in.IsReplayed() {
			return 0 // It was drawn once already, before it became a dead letter.
		}
		return rand.Float64()
	}
	e.key = in.AppendKey(e.key[:0], row, e.bolt.by)
	return float64(xxh3.HashSeed(e.key, seed)>>11) / (1 << 53)
}
