// Package bench measures what a row costs: the processor time of the ingester plus ClickHouse's, which
// varies far less than wall time does on a machine that the broker shares.
package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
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
	// Baseline, if set, is another binary to run the cases of the whole bill with.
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
	Case                      string
	Rows, Bytes               int
	Bill                      bool
	Downspout, Peer, Baseline []Sample
	Line                      string // of a case that runs alone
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

	if c.Bill {
		err := b.runBills(ctx, c, job, feed, &result)
		return result, err
	}

	measure := func(who string, samples *[]Sample, ingest func(*rig.Warehouse, *Sample) error) error {
		sample, err := b.measure(ctx, devserver.ClickHouseOptions{HTTP: c.HTTP}, job, ingest)
		if err != nil {
			return fmt.Errorf("%s: %w", who, err)
		}
		*samples = append(*samples, sample)
		fmt.Fprintf(b.Progress, "%s, %s, run %d of %d: %.2f µs a row, %.1f s\n",
			c.Name, who, len(*samples), b.Runs, perRow(sample.cpu(), b.Rows), sample.Wall.Seconds())
		return nil
	}
	for range b.Runs {
		if topic, isKafka := feed.Source.(*rig.Topic); isKafka && c.Peer != "" {
			err = measure(peerName, &result.Peer, func(db *rig.Warehouse, _ *Sample) error { return runPeer(ctx, db, topic, c.Peer, b.Rows) })
		}
		if err == nil && feed.refill != nil {
			err = feed.refill(ctx)
		}
		if err == nil {
			err = measure(ownName, &result.Downspout, func(db *rig.Warehouse, s *Sample) error { return b.runDownspout(ctx, c, feed, db, s) })
		}
		if err != nil {
			return result, err
		}
	}
	return result, nil
}

func (b *bench) jobOf(c Case) (Job, error) {
	if c.Job != nil {
		return c.Job(b)
	}
	return b.plainJob(c.Shape), nil
}

// measure has ingest fill the table of a new ClickHouse, and verifies it.
func (b *bench) measure(ctx context.Context, server devserver.ClickHouseOptions, job Job, ingest func(*rig.Warehouse, *Sample) error) (Sample, error) {
	var sample Sample
	db, err := rig.StartWarehouseWith(ctx, server, job.Table, "SYSTEM STOP MERGES logs")
	if err != nil {
		return sample, err
	}
	defer db.Close()
	before, err := rig.CPU(db.PID())
	if err != nil {
		return sample, err
	}
	start := time.Now()
	if err := ingest(db, &sample); err != nil {
		return sample, err
	}
	sample.Wall = time.Since(start)
	after, err := rig.CPU(db.PID())
	if err != nil {
		return sample, err
	}
	sample.ClickHouseCPU, sample.ClickHouseRSS = after-before, rig.PeakRSS(db.PID())
	return sample, job.Verify(ctx, db.Conn)
}

// runDownspout counts the whole life of the process, with its start and its last checkpoint.
func (b *bench) runDownspout(ctx context.Context, c Case, feed *feed, db *rig.Warehouse, sample *Sample) error {
	dir, err := os.MkdirTemp("", "downspout-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	url := db.URL()
	if c.HTTP {
		url = "http://" + db.HTTPAddr + "/default"
	}
	start := b.startService
	if c.Program != nil {
		start = b.startProgram
	}
	run, err := start(c, dir, feed, url)
	if err != nil {
		return err
	}
	defer run.Kill()

	if feed.live == nil {
		err = run.Wait(ctx)
	} else if err = feed.live(ctx, run); err == nil {
		if err = run.Await(ctx, pollInterval, func() error { return db.Holds(ctx, "logs", b.Rows) }); err == nil {
			err = run.Stop(ctx)
		}
	}
	if err == nil {
		sample.IngesterCPU, sample.IngesterRSS = run.CPU(), run.PeakRSS()
		sample.Written = run.Written()
	}
	return err
}

func (b *bench) startService(c Case, dir string, feed *feed, url string) (*rig.Process, error) {
	if c.Data != nil {
		data, err := c.Data()
		if err = errors.Join(err, os.WriteFile(filepath.Join(dir, "data"), data, 0o600)); err != nil {
			return nil, err
		}
	}
	service, err := rig.NewService(b.Binary, dir, rig.Pipeline{Spouts: feed.spouts(), Format: c.Shape.Format, ClickHouse: url})
	if err != nil {
		return nil, err
	}
	settings := parseSettings(c.Shape)
	if c.Shape.Schema != "" {
		path := filepath.Join(dir, "schema")
		if err := os.WriteFile(path, []byte(c.Shape.Schema), 0o600); err != nil {
			return nil, err
		}
		settings = append(settings, "bolts.parse.schema="+path)
	}
	args := rig.Set(slices.Concat(settings, c.Settings, b.Settings)...)
	if feed.live == nil {
		args = append(args, "--drain")
	}
	return service.Start(args...)
}
