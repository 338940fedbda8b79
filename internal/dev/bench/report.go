package bench

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
)

const ownName, peerName = "Downspout", "Kafka engine"

// Report prints the medians of each case's runs, as a Markdown table.
func Report(w io.Writer, results []Result) error {
	table := tabwriter.NewWriter(w, 0, 0, 1, ' ', 0)
	fmt.Fprintln(table, "| case\t| ingester\t| CPU µs/row\t| of it ClickHouse\t| CPU ns/byte\t| wall\t| rows/s\t| peak RSS\t| ClickHouse RSS\t| CPU against the peer\t|")
	fmt.Fprintln(table, "| ---\t| ---\t| ---\t| ---\t| ---\t| ---\t| ---\t| ---\t| ---\t| ---\t|")
	var lines string
	for _, result := range results {
		if result.Line != "" {
			lines += "\n" + result.Case + ": " + result.Line + "\n"
			continue
		}
		row := func(who string, samples []Sample, ratio string) {
			wall := median(samples, func(s Sample) time.Duration { return s.Wall })
			fmt.Fprintf(table, "| %s\t| %s\t| %.2f\t| %.2f\t| %.1f\t| %.1f s\t| %s\t| %s\t| %s\t| %s\t|\n", result.Case, who,
				perRow(median(samples, Sample.cpu), result.Rows),
				perRow(median(samples, func(s Sample) time.Duration { return s.ClickHouseCPU }), result.Rows),
				float64(median(samples, Sample.cpu))/float64(result.Bytes),
				wall.Seconds(), humanize.Comma(int64(float64(result.Rows)/wall.Seconds())/1000*1000),
				megabytes(median(samples, func(s Sample) int64 { return s.IngesterRSS })),
				megabytes(median(samples, func(s Sample) int64 { return s.ClickHouseRSS })), ratio)
		}
		ratio := ""
		if len(result.Peer) > 0 {
			row(peerName, result.Peer, "")
			ratio = fmt.Sprintf("%.2f", float64(median(result.Downspout, Sample.cpu))/float64(median(result.Peer, Sample.cpu)))
		}
		row(ownName, result.Downspout, ratio)
	}
	fmt.Fprint(table, lines)
	return table.Flush()
}

func (s Sample) cpu() time.Duration { return s.IngesterCPU + s.ClickHouseCPU }

func perRow(cpu time.Duration, rows int) float64 { return float64(cpu.Microseconds()) / float64(rows) }

func megabytes(bytes int64) string {
	if bytes == 0 {
		return ""
	}
	return fmt.Sprintf("%d MB", bytes/1e6)
}

// median returns the middle figure, or the higher of the middle two.
func median[T cmp.Ordered](samples []Sample, figure func(Sample) T) T {
	var figures []T
	for _, sample := range samples {
		figures = append(figures, figure(sample))
	}
	slices.Sort(figures)
	return figures[len(figures)/2]
}
