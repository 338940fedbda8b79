// Package bench measures what a row costs: the processor time of the ingester plus ClickHouse's, which
// varies far less than wall time does on a machine that the broker shares.
package bench

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/workload"
)

// pollInterval is long, since ClickHouse is charged for the polls.
const pollInterval = 200 * time.Millisecond

// Options say what to measure.
type Options struct {
	Binary string
	// Baseline, if set, is another binary, which runs in turn with Binary and in place of any peer.
	Baseline   string
	Cases      []Case
	Rows, Runs int
	Seed       uint64
	// Settings are added to those of each case.
	Settings []string
	// Progress gets a line for each run.
	Progress io.Writer
}

// A Sample is one run, whose table was found to be right.
type Sample struct {
	IngesterCPU, ClickHouseCPU, Wall time.Duration
	IngesterRSS, ClickHouseRSS       int64
	Written                          int64 // the bytes that the ingester wrote to disk
	Table                            Table // in a case of the whole bill
}

// A Result is the runs of one case.
type Result struct {
	Case            string
	Rows, Bytes     int
	Bill            bool
	Downspout, Peer []Sample
	PeerName        string
	Line            string // of a case that runs alone
}

type bench struct {
	Options
	load *workload.Workload
}

// Run measures the cases. It returns the results that it has even after an error.
func Run(ctx context.Context, options Options) ([]Result, error) {
	b := &bench{Options: options, load: workload.New(options.Seed)}

	var broker *devserver.Server
	kafka := sync.OnceValues(func() (*devserver.Server, error) {
		var err error
		broker, err = devserver.StartKafka(ctx)
		return broker, err
	})
	defer func() {
		if broker != nil {
			broker.Close()
		}
	}()

	var results []Result
	for _, c := range b.Cases {
		result, err := b.runCase(ctx, c, kafka)
		if err != nil {
			return results, fmt.Errorf("%s: %w", c.Name, err)
		}
		results = append(results, result)
	}
	return results, nil
}

func (b *bench) runCase(ctx context.Context, c Case, kafka func() (*devserver.Server, error)) (Result, error) {
	b = new(*b)
	b.Rows = min(b.Rows, cmp.Or(c.MaxRows, b.Rows)) * cmp.Or(c.Scale, 1)
	result := Result{Case: c.Name, Rows: b.Rows, Bill: c.Bill}
	if c.Alone != nil {
		line, err := c.Alone(ctx, b.Options)
		return Result{Case: c.Name, Line: line}, err
	}
	job, err := b.jobOf(c)
	if err != nil {
		return result, err
	}
	dir, err := os.MkdirTemp("", "downspout-bench-")
	if err != nil {
		return result, err
	}
	site := &site{dir: dir, kafka: kafka}
	defer site.close()
	if c.Program != nil {
		if b.Binary, err = rig.Build(ctx, dir, "internal/dev/bench/program"); err != nil {
			return result, err
		}
	}
	feed, err := c.Source(ctx, site, func(yield func([]byte) bool) {
		result.Bytes = 0 // A source may go through them twice.
		for message := range job.Messages {
			if result.Bytes += len(message); !yield(message) {
				return
			}
		}
	})
	if err != nil {
		return result, err
	}

	err = b.runInTurns(ctx, c, job, feed, &result)
	return result, err
}

// runInTurns runs a case with its peer or baseline, if it has one, and then with Downspout, so many times.
func (b *bench) runInTurns(ctx context.Context, c Case, job Job, feed *feed, result *Result) error {
	rival := c.Peer
	if b.Baseline != "" && c.Program == nil {
		rival = downspout(baselineName, b.Baseline, c)
	}
	turn := func(who *Peer, samples *[]Sample) error {
		if feed.refill != nil {
			if err := feed.refill(ctx); err != nil {
				return err
			}
		}
		sample, err := who.Run(ctx, b, job, feed)
		if err != nil {
			return fmt.Errorf("%s: %w", who.Name, err)
		}
		*samples = append(*samples, sample)
		result.Rows = cmp.Or(sample.Table.Rows, result.Rows)
		fmt.Fprintf(b.Progress, "%s, %s, run %d of %d: %.2f µs a row, of which its own %.3f, in %.1f s\n", c.Name, who.Name, len(*samples), b.Runs,
			perRow(sample.cpu(), result.Rows), perRow(sample.IngesterCPU, result.Rows), sample.Wall.Seconds())
		return nil
	}
	for i := range b.Runs {
		if rival != nil {
			result.PeerName = rival.Name
			if err := turn(rival, &result.Peer); err != nil {
				return err
			}
		}
		if err := turn(downspout(ownName, b.Binary, c), &result.Downspout); err != nil {
			return err
		}
		if c.Bill && rival != nil {
			if err := sameAnswers(result.Peer[i].Table.Queries, result.Downspout[i].Table.Queries); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *bench) jobOf(c Case) (Job, error) {
	if c.Job != nil {
		return c.Job(b)
	}
	return b.plainJob(c.Shape), nil
}

// An ingester fills the table, and notes its own cost in the sample. The folder is new, and is removed afterwards.
type ingester func(db *rig.Warehouse, dir string, sample *Sample) error

// measure has ingest fill the table of a new ClickHouse, and verifies it.
func (b *bench) measure(ctx context.Context, c Case, job Job, ingest ingester) (Sample, error) {
	var sample Sample
	dir, err := os.MkdirTemp("", "downspout-bench-")
	if err != nil {
		return sample, err
	}
	defer os.RemoveAll(dir)
	setup := []string{job.Table, "SYSTEM STOP MERGES logs"}
	if c.Bill {
		setup = nil
	}
	db, err := rig.StartWarehouseWith(ctx, devserver.ClickHouseOptions{HTTP: c.HTTP}, setup...)
	if err != nil {
		return sample, err
	}
	defer db.Close()
	before, err := rig.CPU(db.PID())
	if err != nil {
		return sample, err
	}
	start := time.Now()
	if err := ingest(db, dir, &sample); err != nil {
		return sample, err
	}
	sample.Wall = cmp.Or(sample.Wall, time.Since(start))
	after, err := rig.CPU(db.PID())
	if err == nil && c.Bill {
		after, err = awaitMerges(ctx, db)
	}
	if err != nil {
		return sample, err
	}
	sample.ClickHouseCPU, sample.ClickHouseRSS = after-before, rig.PeakRSS(db.PID())
	if c.Bill {
		sample.Table, err = examineMade(ctx, db, c.Shape, job)
		return sample, err
	}
	return sample, job.Verify(ctx, db.Conn)
}
