package tuning

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const (
	// nearBest is the share of the best speed past which a larger batch is not worth its memory.
	nearBest = 0.9
	// fewParts is what ClickHouse's makers advise, about one a second, with room for noise.
	fewParts = 1.2
)

func fastest(results []Result) Result {
	return slices.MaxFunc(results, func(a, b Result) int { return cmp.Compare(a.RowsPerSecond, b.RowsPerSecond) })
}

// ChooseSize picks from trials that ran flat out, in ascending order, for a usual rate. It says why.
func ChooseSize(results []Result, rate int) (Result, string) {
	best := fastest(results).RowsPerSecond
	fast := slices.DeleteFunc(slices.Clone(results), func(r Result) bool { return r.RowsPerSecond < nearBest*best })
	chosen, why := fast[0], "is the smallest within 10% of the fastest"
	// A size below the rate would make more than one insert a second, whatever the interval.
	if i := slices.IndexFunc(fast, func(r Result) bool { return r.Size >= rate }); i > 0 {
		chosen, why = fast[i], why+" that holds a second of your traffic"
	} else if i < 0 {
		chosen, why = fast[len(fast)-1], "is the largest within 10% of the fastest"
	}
	why = fmt.Sprintf("Size %s %s. It clears a backlog at %s rows/s, ", count(float64(chosen.Size)), why, rounded(chosen.RowsPerSecond))
	if chosen.RowsPerSecond < float64(rate) {
		why += "which does not keep up with your rate; try a higher parallelism for the sink, or a cheaper table."
	} else {
		why += fmt.Sprintf("%.1f times your rate.", chosen.RowsPerSecond/float64(rate))
	}
	if chosen.Capped {
		why += fmt.Sprintf("\nIts batches are sealed by bytes at about %s rows; raise memory, or batch.bytes if it is set, for full ones.", rounded(chosen.RowsPerBatch))
	}
	return chosen, why
}

// ChooseInterval picks from trials at the usual rate, in ascending order. A maxDelay of zero is no limit. It says why.
func ChooseInterval(results []Result, maxDelay time.Duration) (Result, string) {
	prompt := slices.DeleteFunc(slices.Clone(results), func(r Result) bool { return maxDelay > 0 && r.Delay > maxDelay })
	var chosen Result
	var why string
	switch i := slices.IndexFunc(prompt, func(r Result) bool { return r.PartsPerSecond <= fewParts }); {
	case i >= 0:
		chosen, why = prompt[i], "is the shortest that makes about one part a second or fewer, as ClickHouse likes"
	case len(prompt) == 0:
		chosen = slices.MinFunc(results, func(a, b Result) int { return cmp.Compare(a.Delay, b.Delay) })
		why = fmt.Sprintf("has the least delay, though none met --max-delay %s", maxDelay)
	default:
		chosen = slices.MinFunc(prompt, func(a, b Result) int { return cmp.Compare(a.PartsPerSecond, b.PartsPerSecond) })
		if why = "makes the fewest parts"; len(prompt) < len(results) {
			why += fmt.Sprintf(" within --max-delay %s", maxDelay)
		}
		why += ", though more than the one a second that ClickHouse likes"
	}
	return chosen, fmt.Sprintf("Interval %s %s. Rows are stored within %s.", chosen.Interval, why, brief(chosen.Delay))
}
