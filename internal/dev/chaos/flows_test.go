package chaos

import (
	"slices"
	"testing"
)

func TestOnlyMessagesInAGapAreExcused(t *testing.T) {
	flow := &pubSubFlow{
		bursts:   [][]string{{"a"}, {"a"}, {"a"}, nil, {"a", "b"}, {"b"}},
		brokenAt: map[string]int{"a": 1},
	}
	for _, c := range []struct {
		arrived int // the one message that is in the table
		want    []bool
	}{
		{-1, []bool{true, false, false, false, true, true}},
		{2 * burstSize, []bool{true, true, true, false, true, true}},
		{4 * burstSize, []bool{true, false, false, false, true, true}}, // It may have come by b.
	} {
		var got []bool
		for burst := range slices.Chunk(flow.received(func(nth int) bool { return nth == c.arrived }), burstSize) {
			got = append(got, burst[0])
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("with message %d in the table, the bursts that must be there are %v, want %v", c.arrived, got, c.want)
		}
	}
}
