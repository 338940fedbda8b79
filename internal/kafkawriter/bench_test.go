package kafkawriter

import (
	"slices"
	"testing"

	"github.com/segmentio/kafka-go/compress"

	"github.com/downspout-go/downspout/internal/dev/workload"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

func BenchmarkEncode(b *testing.B) {
	frame := tuple.MustSchema(tuple.Field{Name: ValueColumn, Type: tuple.String}, tuple.Field{Name: KeyColumn, Type: tuple.Int}).NewFrame()
	for line := range workload.New(1).Lines(workload.Text, 0, 50_000) {
		frame.Column(0).AppendBytes(line)
		frame.Column(1).AppendInt(int64(frame.Len()))
		frame.EndRow(tuple.NoParent)
	}
	batch, leaders := topology.Batch{Frames: []*tuple.Frame{frame}}, slices.Repeat([]string{"leader"}, 4)
	d, e := new(dealer), encoder{compression: compress.Lz4}
	for b.Loop() {
		for d.reset(len(leaders)); d.deal(batch, leaders); {
			for i := range d.queues {
				for q := &d.queues[i]; len(q.messages) > 0; q.messages = q.messages[q.front:] {
					if _, err := e.encodeFront(q); err != nil {
						b.Fatal(err)
					}
				}
			}
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*frame.Len()), "ns/row")
}
