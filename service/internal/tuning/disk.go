package tuning

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/sinks/clickhouse"
)

// Disk is what the sample takes in the table, and what merging it costs.
type Disk struct {
	Rows    int
	Columns []clickhouse.ColumnSize // the largest first
	// Merge is how long the server took to merge all the rows once, or zero if it would not.
	Merge time.Duration
}

// Weigh stores the sample once. The trials repeat it, and so would compress far too well.
func (b *Bench) Weigh(ctx context.Context) (Disk, error) {
	state, err := os.MkdirTemp("", "downspout-tune-")
	if err != nil {
		return Disk{}, err
	}
	defer os.RemoveAll(state)
	disk := Disk{Rows: b.Rows.Len()}
	err = b.onScratch(ctx, b.Scratch.CreateWide, func() error {
		t := b.pipeline(&loop{rows: b.Rows, once: true}, batching.Limits{Size: disk.Rows, Interval: option.None})
		refused := func(engine.DeadLetter) { disk.Rows-- }
		e, err := engine.New(t, engine.Options{State: state, Memory: b.Memory, Log: b.Log, OnDeadLetter: refused})
		if err != nil {
			return err
		}
		defer context.AfterFunc(ctx, e.Kill)()
		if err := e.Run(context.WithoutCancel(ctx)); err != nil {
			return err
		}
		if disk.Merge, err = b.timeMerge(ctx); err != nil && ctx.Err() == nil {
			b.Log.Warn("cannot time a merge, for which the user needs OPTIMIZE", "error", err)
		}
		disk.Columns, err = b.Scratch.Columns(ctx)
		return err
	})
	return disk, err
}

// timeMerge has the server rewrite the scratch table. A merge runs on one core, so its time is about its CPU.
func (b *Bench) timeMerge(ctx context.Context) (time.Duration, error) {
	fastest := statementTimeout
	for range 3 { // Any of them may meet other work on the server.
		began := time.Now()
		if err := b.Scratch.Merge(ctx); err != nil {
			return 0, err
		}
		fastest = min(fastest, time.Since(began))
	}
	return fastest, nil
}

// PrintDisk says what the table and its largest columns take, and what a rate per second costs in disk and merging.
func PrintDisk(w io.Writer, disk Disk, rate int) {
	const shown, secondsPerDay = 6, 24 * 60 * 60
	perRow := func(bytes uint64) float64 { return float64(bytes) / float64(max(disk.Rows, 1)) }
	var total uint64
	for _, column := range disk.Columns {
		total += column.Bytes
	}
	fmt.Fprintf(w, "\nA row takes %.1f bytes on disk. The largest columns:\n\n", perRow(total))
	for _, column := range disk.Columns[:min(shown, len(disk.Columns))] {
		fmt.Fprintf(w, "%9.1f  %s %s\n", perRow(column.Bytes), column.Name, column.Type)
	}
	daily := perRow(total) * float64(rate) * secondsPerDay
	fmt.Fprintf(w, "\nAt %d rows/s the table grows by %s a day.\n", rate, humanize.Bytes(uint64(daily)))
	if seconds := disk.Merge.Seconds() / float64(max(disk.Rows, 1)); seconds > 0 {
		fmt.Fprintf(w, "Each time that a row is merged takes the server %.2f µs, which at that rate is %.1f%% of a core.\n",
			seconds*1e6, 100*seconds*float64(rate))
	}
}
