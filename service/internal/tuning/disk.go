package tuning

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/dustin/go-humanize"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/sinks/clickhouse"
)

// Disk is what the sample takes in the table.
type Disk struct {
	Rows    int
	Columns []clickhouse.ColumnSize // the largest first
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
		disk.Columns, err = b.Scratch.Columns(ctx)
		return err
	})
	return disk, err
}

// PrintDisk says what the table and its largest columns take, and what a day at a rate per second adds to that.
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
}
