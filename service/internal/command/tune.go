package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/internal/suggest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/service/internal/pipeline"
	"github.com/downspout-go/downspout/service/internal/standin"
	"github.com/downspout-go/downspout/service/internal/starter"
	"github.com/downspout-go/downspout/service/internal/tuning"
	"github.com/downspout-go/downspout/sinks/clickhouse"
	"github.com/downspout-go/downspout/spouts/file"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

const (
	tuneSampleRows = 100_000
	// A sample with fewer rows repeats within one compressed block, and so flatters the table.
	fewSampleRows = 5000
)

// A tuner is one use of `downspout tune`.
type tuner struct {
	sink                 string
	files                []string
	sizes                []int
	intervals            []time.Duration
	rate                 int
	each, wait, maxDelay time.Duration
	out, stderr          io.Writer
}

func tuneCommand(registry *pipeline.Registry) *cobra.Command {
	var source pipeline.Source
	var t tuner
	cmd := &cobra.Command{
		Use:   "tune [FILE...]",
		Short: "Try batch sizes and intervals on a scratch copy of the table, and print the batch: line to use",
		Long: "Take a sample from the files, or else from the config's own sources as a dry run would, and replay its rows\n" +
			"into a scratch copy of the table. The real table, the state, offsets and other sinks are not touched.\n" +
			"The server is loaded fully for part of the time.",
		Example: "  downspout tune --rate 50000\n  downspout tune -c logs.yaml --max-delay 2s access.log",
		RunE: func(cmd *cobra.Command, files []string) error {
			t.files, t.out, t.stderr = files, cmd.OutOrStdout(), cmd.ErrOrStderr()
			if len(t.sizes) == 0 || len(t.intervals) == 0 || min(slices.Min(t.sizes), t.rate) <= 0 || min(slices.Min(t.intervals), t.each, t.wait) <= 0 {
				return errors.New("--rate, --each, --wait and every one of --sizes and --intervals must be above zero")
			}
			p, err := registry.Load(source)
			if err != nil {
				return err
			}
			if len(files) == 0 {
				_ = p.Recall(cmd.Context()) // Without the state, the sample only starts somewhere else.
			}
			if err = p.Locate(t.run(cmd.Context(), p)); errors.Is(err, context.Canceled) {
				// Whatever else is joined to it, such as a table that could not be dropped, is still said.
				return errors.New(strings.Replace(err.Error(), context.Canceled.Error(), "interrupted", 1))
			}
			return err
		},
	}
	addConfigFlags(cmd, &source)
	flags := cmd.Flags()
	flags.IntVar(&t.rate, "rate", 10_000, "the rows a second that the sink gets at a busy time")
	flags.DurationVar(&t.maxDelay, "max-delay", 0, "the longest that a row may take to be stored")
	flags.IntSliceVar(&t.sizes, "sizes", []int{1000, 10_000, 30_000, 100_000, 300_000}, "the sizes to try")
	flags.DurationSliceVar(&t.intervals, "intervals", []time.Duration{200 * time.Millisecond, time.Second, 2 * time.Second, 5 * time.Second}, "the intervals to try")
	flags.DurationVar(&t.each, "each", 4*time.Second, "how long to try each, if two inserts do not take longer")
	flags.DurationVar(&t.wait, "wait", 10*time.Second, "the longest to spend on taking the sample")
	flags.StringVar(&t.sink, "sink", "", "the sink to tune, if there are several")
	return cmd
}

func (t *tuner) run(ctx context.Context, p *pipeline.Pipeline) error {
	sink, err := t.chooseSink(p)
	if err != nil {
		return err
	}
	rows, err := t.sample(ctx, p)
	if err != nil {
		return err
	}
	scratch, err := sink.Scratch(ctx, rows.Schema())
	if err != nil {
		return &topology.Error{Component: t.sink, Err: err}
	}
	fmt.Fprintf(t.out, "Replaying %d rows into %s, a scratch copy of %s.\n", rows.Len(), scratch, sink.Table)
	fmt.Fprintf(t.out, "The figures leave out %s.\n", strings.Join(append([]string{"reading and parsing"}, scratch.Omits...), ", and "))
	if rows.Len() < fewSampleRows {
		fmt.Fprintln(t.out, "The figures from so few rows can be far off, either way; name a larger log file for true ones.")
	}
	return t.measure(ctx, &tuning.Bench{
		Name: t.sink, Scratch: scratch, Rows: rows, Tasks: p.Parallelism(t.sink), Memory: p.Options.Memory, Each: t.each, Log: warnings(t.stderr),
	})
}

func (t *tuner) chooseSink(p *pipeline.Pipeline) (*clickhouse.Sink, error) {
	names := slices.DeleteFunc(slices.Clone(p.Config.Keys("sinks")), func(name string) bool {
		_, ok := p.Definitions[name].(*clickhouse.Sink)
		return !ok
	})
	switch t.sink = strings.ToLower(t.sink); {
	case len(names) == 0:
		return nil, fmt.Errorf("%s has no clickhouse sink to tune", p.Source.File)
	case t.sink == "" && len(names) == 1:
		t.sink = names[0]
	case !slices.Contains(names, t.sink):
		return nil, fmt.Errorf("name a clickhouse sink with --sink; %s", suggest.Hint(t.sink, names))
	}
	return p.Definitions[t.sink].(*clickhouse.Sink), nil
}

// sample returns the rows that reach the sink in a dry run of what feeds it.
func (t *tuner) sample(ctx context.Context, p *pipeline.Pipeline) (*tuple.Frame, error) {
	nodes, err := p.Plan()
	if err != nil {
		return nil, err
	}
	nodes = pipeline.Upstream(nodes, t.sink)
	sink := nodes[len(nodes)-1]
	recorder := &standin.Recorder{For: sink.Bolt, Online: true}
	sink.Bolt = recorder
	for _, n := range nodes {
		// A pipeline that has caught up leaves nothing after its position.
		if spout, ok := n.Spout.(interface{ Latest(int) topology.Spout }); ok {
			n.Spout = spout.Latest(2 * tuneSampleRows) // Not every message becomes a row.
		}
	}
	if len(t.files) > 0 {
		lines, err := starter.Take(ctx, &file.Spout{Paths: t.files}, tuneSampleRows, t.wait, warnings(t.stderr))
		if fault, ok := errors.AsType[*topology.Error](err); ok {
			return nil, errors.New(fault.Err.Error()) // It is no fault of the config.
		} else if err != nil {
			return nil, err
		}
		for _, n := range nodes {
			if n.Spout != nil {
				n.Spout = lines.Feeder(n.Spout)
				lines = starter.Sample{} // Only the first spout gets them.
			}
		}
	}
	fmt.Fprintf(t.stderr, "Taking a sample, for up to %s.\n", t.wait)
	letters, err := recorder.Sample(ctx, p.Rewire(nodes, 0), warnings(t.stderr), tuneSampleRows, t.wait)
	switch {
	case err != nil:
		return nil, err
	case recorder.Rows == nil:
		return nil, fmt.Errorf("the pipeline did not start within %s; `downspout check` says why", t.wait)
	case recorder.Rows.Len() > 0:
		return recorder.Rows, nil
	case len(letters) > 0:
		return nil, fmt.Errorf("no row of the sample reached %s; %s rejected one: %s", t.sink, letters[0].Component, letters[0].Reason)
	}
	return nil, fmt.Errorf("no row reached %s; name a log file as the sample, or allow longer with --wait", t.sink)
}

func (t *tuner) measure(ctx context.Context, bench *tuning.Bench) error {
	var bySize, byInterval []tuning.Result
	fmt.Fprint(t.out, "\nWith a backlog, as fast as the table takes it:\n\n")
	tuning.PrintHeading(t.out, "size")
	for _, size := range slices.Compact(slices.Sorted(slices.Values(t.sizes))) {
		result, err := bench.Try(ctx, batching.Limits{Size: size, Interval: option.None}, 0)
		if err != nil {
			return err
		}
		bySize = append(bySize, result)
		tuning.PrintRow(t.out, tuning.SizeLabel(result), result)
	}
	tuning.PlotSizes(t.out, bySize)
	size, whySize := tuning.ChooseSize(bySize, t.rate)

	fmt.Fprintf(t.out, "\nAt %d rows/s (say yours with --rate), with size %s:\n\n", t.rate, tuning.SizeLabel(size))
	tuning.PrintHeading(t.out, "interval")
	for _, interval := range slices.Compact(slices.Sorted(slices.Values(t.intervals))) {
		result, err := bench.Try(ctx, batching.Limits{Size: size.Size, Interval: interval}, t.rate)
		if err != nil {
			return err
		}
		byInterval = append(byInterval, result)
		tuning.PrintRow(t.out, tuning.IntervalLabel(result), result)
	}
	tuning.PlotIntervals(t.out, byInterval)
	interval, whyInterval := tuning.ChooseInterval(byInterval, t.maxDelay)

	disk, err := bench.Weigh(ctx)
	if err != nil {
		return err
	}
	tuning.PrintDisk(t.out, disk, t.rate)

	kept := ""
	if bytes := bench.Scratch.Sink.Batch.Bytes; bytes > 0 {
		kept = ", bytes: " + bytes.String()
	}
	fmt.Fprintf(t.out, "\n%s\n%s\n\nPaste this under sinks.%s:\n\n    batch: {size: %d, interval: %s%s}\n",
		whySize, whyInterval, t.sink, size.Size, interval.Interval, kept)
	return nil
}
