package bench

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	ownName      = "Downspout"
	baselineName = "baseline"
)

// Report prints the medians of each case's runs, as Markdown tables.
func Report(w io.Writer, results []Result) error {
	var others []Result
	for _, result := range results {
		if !result.Bill {
			others = append(others, result)
		} else if err := reportBill(w, result); err != nil {
			return err
		}
	}
	if len(others) == 0 {
		return nil
	}
	fmt.Fprintln(w)
	return reportCosts(w, others)
}

// reportCosts prints one table, with a line for each case and peer.
func reportCosts(w io.Writer, results []Result) error {
	table := tabwriter.NewWriter(w, 0, 0, 1, ' ', 0)
	fmt.Fprintln(table, "| case\t| ingester\t| CPU µs/row\t| of it ClickHouse\t| its own\t| own share of a core\t| CPU ns/byte\t| wall\t| rows/s\t| peak RSS\t| ClickHouse RSS\t| CPU against the peer\t|")
	fmt.Fprintln(table, strings.Repeat("| ---\t", 12)+"|")
	var lines string
	for _, result := range results {
		if result.Line != "" {
			lines += "\n" + result.Case + ": " + result.Line + "\n"
			continue
		}
		row := func(who string, samples []Sample, ratio string) {
			wall := median(samples, func(s Sample) time.Duration { return s.Wall })
			fmt.Fprintf(table, "| %s\t| %s\t| %.2f\t| %.2f\t| %.2f\t| %.1f%%\t| %.1f\t| %.1f s\t| %s\t| %s\t| %s\t| %s\t|\n", result.Case, who,
				perRow(median(samples, Sample.cpu), result.Rows),
				perRow(median(samples, func(s Sample) time.Duration { return s.ClickHouseCPU }), result.Rows),
				perRow(median(samples, Sample.own), result.Rows),
				median(samples, func(s Sample) float64 { return 100 * s.own().Seconds() / s.Wall.Seconds() }),
				float64(median(samples, Sample.cpu))/float64(result.Bytes),
				wall.Seconds(), humanize.Comma(int64(float64(result.Rows)/wall.Seconds()+500)/1000*1000),
				megabytes(median(samples, func(s Sample) int64 { return s.IngesterRSS })),
				megabytes(median(samples, func(s Sample) int64 { return s.ClickHouseRSS })), ratio)
		}
		ratio := ""
		if len(result.Peer) > 0 {
			row(result.PeerName, result.Peer, "")
			ratio = result.againstPeer()
		}
		row(ownName, result.Downspout, ratio)
	}
	fmt.Fprint(table, lines)
	return table.Flush()
}

// againstPeer compares the ingesters' own CPU, unless the peer runs inside ClickHouse and so has none.
func (r Result) againstPeer() string {
	figure, kind := Sample.own, "own"
	if median(r.Peer, Sample.own) == 0 {
		figure, kind = Sample.cpu, "with ClickHouse"
	}
	return fmt.Sprintf("%.3f, %s", float64(median(r.Downspout, figure))/float64(median(r.Peer, figure)), kind)
}

func (s Sample) own() time.Duration { return s.IngesterCPU }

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

// reportBill prints a table for one case of the whole bill.
func reportBill(w io.Writer, result Result) error {
	table := tabwriter.NewWriter(w, 0, 0, 1, ' ', 0)
	fmt.Fprintf(table, "\n| %s, %s rows\t| %s\t| %s\t| ratio\t|\n", result.Case, humanize.Comma(int64(result.Rows)), ownName, baselineName)
	fmt.Fprintln(table, "| ---\t| ---\t| ---\t| ---\t|")
	row := func(name string, figure func(Sample) float64) {
		own := median(result.Downspout, figure)
		if len(result.Peer) == 0 {
			fmt.Fprintf(table, "| %s\t| %.2f\t|\t|\t|\n", name, own)
			return
		}
		baseline := median(result.Peer, figure)
		fmt.Fprintf(table, "| %s\t| %.2f\t| %.2f\t| %.2f\t|\n", name, own, baseline, own/baseline)
	}
	rows := float64(result.Rows)
	row("CPU µs/row", func(s Sample) float64 { return perRow(s.cpu(), result.Rows) })
	row("of it ClickHouse", func(s Sample) float64 { return perRow(s.ClickHouseCPU, result.Rows) })
	row("bytes/row stored", func(s Sample) float64 { return float64(s.Table.Bytes) / rows })
	row("bytes/row written to state", func(s Sample) float64 { return float64(s.Written) / rows })
	row("parts made", func(s Sample) float64 { return float64(s.Table.Parts) })
	row("peak RSS, MB", func(s Sample) float64 { return float64(s.IngesterRSS) / 1e6 })
	for i, query := range queries {
		row("CPU ms, "+query.name, func(s Sample) float64 { return s.Table.Queries[i].CPU.Seconds() * 1000 })
	}
	return table.Flush()
}
