package tuning

import (
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

const rowFormat = "%9s  %10s  %10s  %7s  %7s  %7s  %6s  %8s%s\n"

// PrintHeading starts a table whose rows differ in the named limit.
func PrintHeading(w io.Writer, limit string) {
	fmt.Fprintf(w, rowFormat, limit, "rows/batch", "rows/s", "insert", "delay", "parts/s", "merges", "memory", "")
}

// PrintRow adds a trial to the table.
func PrintRow(w io.Writer, label string, r Result) {
	note := ""
	if r.Capped {
		note = "  sealed by bytes"
	}
	fmt.Fprintf(w, rowFormat, label, count(r.RowsPerBatch), rounded(r.RowsPerSecond), brief(r.Insert), brief(r.Delay), parts(r),
		fmt.Sprintf("%.1f", r.Merges), r.Memory, note)
}

// SizeLabel names a trial by its size.
func SizeLabel(r Result) string { return count(float64(r.Size)) }

// IntervalLabel names a trial by its interval.
func IntervalLabel(r Result) string { return r.Interval.String() }

// PlotSizes draws each size's speed.
func PlotSizes(w io.Writer, results []Result) {
	plot(w, "rows/s", results, SizeLabel, func(r Result) (float64, string) { return r.RowsPerSecond, rounded(r.RowsPerSecond) })
}

// PlotIntervals draws the two things that an interval trades.
func PlotIntervals(w io.Writer, results []Result) {
	plot(w, "delay", results, IntervalLabel, func(r Result) (float64, string) { return r.Delay.Seconds(), brief(r.Delay) })
	plot(w, "parts/s", results, IntervalLabel, func(r Result) (float64, string) { return r.PartsPerSecond, parts(r) })
}

func plot(w io.Writer, title string, results []Result, label func(Result) string, measure func(Result) (float64, string)) {
	const width = 48
	most := math.SmallestNonzeroFloat64
	for _, r := range results {
		value, _ := measure(r)
		most = max(most, value)
	}
	fmt.Fprintf(w, "\n%9s  %s\n", "", title)
	for _, r := range results {
		value, text := measure(r)
		fmt.Fprintf(w, "%9s  %s %s\n", label(r), strings.Repeat("█", max(1, int(math.Round(width*value/most)))), text)
	}
}

func count(n float64) string { return humanize.Comma(int64(math.Round(n))) }

// rounded keeps three digits, which is more than a trial of seconds can tell.
func rounded(n float64) string {
	unit := math.Pow(10, max(0, math.Floor(math.Log10(max(n, 1)))-2))
	return count(math.Round(n/unit) * unit)
}

func parts(r Result) string { return fmt.Sprintf("%.1f", r.PartsPerSecond) }

func brief(d time.Duration) string {
	if d < time.Second {
		return d.Round(time.Millisecond).String()
	}
	return fmt.Sprintf("%.1fs", d.Seconds())
}
