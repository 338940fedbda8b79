package tuning

import (
	"strings"
	"testing"
	"time"

	"github.com/downspout-go/downspout/batching"
)

func TestTheSizeIsTheSmallestThatIsFastAndHoldsASecond(t *testing.T) {
	var results []Result
	for i, speed := range []float64{100e3, 460e3, 500e3, 300e3} {
		results = append(results, Result{Limits: batching.Limits{Size: []int{1000, 10_000, 100_000, 1e6}[i]}, RowsPerSecond: speed})
	}
	for rate, want := range map[int]string{
		1000:    "Size 10,000 is the smallest within 10% of the fastest. It clears a backlog at 460,000 rows/s, 460.0 times",
		50_000:  "Size 100,000 is the smallest within 10% of the fastest that holds a second",
		200_000: "Size 100,000 is the largest within 10% of the fastest",
		900_000: "does not keep up",
	} {
		if _, why := ChooseSize(results, rate); !strings.Contains(why, want) {
			t.Errorf("at %d: %s", rate, why)
		}
	}
}

func TestTheIntervalIsTheShortestWithFewParts(t *testing.T) {
	var results []Result
	for _, interval := range []time.Duration{200 * time.Millisecond, time.Second, 2 * time.Second, 5 * time.Second} {
		results = append(results, Result{Limits: batching.Limits{Interval: interval}, Delay: interval + 100*time.Millisecond, PartsPerSecond: 2 / interval.Seconds()})
	}
	for maxDelay, want := range map[time.Duration]string{
		0:                "Interval 2s is the shortest",
		2 * time.Second:  "Interval 1s makes the fewest parts within --max-delay 2s",
		time.Millisecond: "Interval 200ms has the least delay, though none met",
	} {
		if _, why := ChooseInterval(results, maxDelay); !strings.HasPrefix(why, want) {
			t.Errorf("within %s: %s", maxDelay, why)
		}
	}
}

func TestSpeedIsMeasuredBetweenInsertsAndPartsAreCounted(t *testing.T) {
	start := time.Unix(0, 0)
	w := &watch{inserts: 5, first: start, last: start.Add(2 * time.Second), rows: 4000, insert: 1}
	if r := w.result(batching.Limits{}, 15); r.RowsPerSecond != 2000 || r.RowsPerBatch != 1000 || r.PartsPerSecond != 6 || r.Insert != 200*time.Millisecond {
		t.Errorf("got %+v", r)
	}
}
