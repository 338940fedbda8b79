package clickhouse

import (
	"fmt"
	"testing"

	"github.com/downspout-go/downspout/tuple"
)

// savedKeys is a frame as a release saved it, which later ones must deal in the same way.
func savedKeys(rows int) (placement, *tuple.Frame) {
	frame := tuple.MustSchema(tuple.Field{Name: "_shard_by String aa*1 bb*2", Type: tuple.String}).NewFrame()
	for i := range rows {
		frame.Column(0).AppendString(fmt.Sprint("user-", i))
		frame.EndRow(tuple.NoParent)
	}
	place, _ := placementOf([]*tuple.Frame{frame})
	return place, frame
}

func TestASavedPlacementKeepsItsMeaning(t *testing.T) {
	place, frame := savedKeys(12)
	if got := fmt.Sprint(place.shards, place.deal(frame.Column(0))); got != "[aa bb] [[3 4 6 9] [0 1 2 5 7 8 10 11]]" {
		t.Error(got)
	}
	if got := place.fieldName(); got != frame.Schema().Fields()[0].Name {
		t.Error(got)
	}
}

func BenchmarkDealAFrameToShards(b *testing.B) {
	place, frame := savedKeys(tuple.FrameRows)
	for b.Loop() {
		for _, rows := range place.deal(frame.Column(0)) {
			frame.Select(rows).Release()
		}
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*frame.Len()), "ns/row")
}
