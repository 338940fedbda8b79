package bench

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/faultproxy"
	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/workload"
)

// workersCase runs kafka-text with its state in S3, as one copy and as three.
var workersCase = Case{Name: "kafka-workers", Alone: runWorkers}

type fleetSetup struct {
	name     string
	workers  int
	settings []string
}

var fleetSetups = []fleetSetup{
	{"one worker", 1, nil},
	{"three workers", 3, nil},
	{"three workers, shuffling the lines", 3, []string{"bolts.parse.input={from: source, grouping: shuffle}"}},
}

// A fleetSample has bytes too: those that the copies read, nearly all from Kafka, and those that they sent.
type fleetSample struct {
	Sample
	read, stored, inserted int64
}

type fleetBench struct {
	bench
	job        Job
	broker, s3 string
}

func runWorkers(ctx context.Context, options Options) (string, error) {
	b := &fleetBench{bench: bench{Options: options, load: workload.New(options.Seed)}}
	b.job = b.plainJob(workload.Text)
	broker, err := devserver.StartKafka(ctx)
	if err != nil {
		return "", err
	}
	defer broker.Close()
	s3, err := devserver.StartS3(ctx)
	if err != nil {
		return "", err
	}
	defer s3.Close()
	b.broker, b.s3 = broker.Addr, s3.Addr

	samples, last := make([][]Sample, len(fleetSetups)), make([]fleetSample, len(fleetSetups))
	for run := range b.Runs {
		for i, setup := range fleetSetups {
			if last[i], err = b.measureFleet(ctx, setup); err != nil {
				return "", fmt.Errorf("%s: %w", setup.name, err)
			}
			samples[i] = append(samples[i], last[i].Sample)
			fmt.Fprintf(b.Progress, "%s, run %d of %d: %.2f µs a row\n", setup.name, run+1, b.Runs, perRow(last[i].cpu(), b.Rows))
		}
	}
	var report strings.Builder
	own := func(i int) float64 {
		return median(samples[i], func(s Sample) float64 { return perRow(s.IngesterCPU, b.Rows) })
	}
	all := func(i int) float64 { return perRow(median(samples[i], Sample.cpu), b.Rows) }
	for i, setup := range fleetSetups {
		rows := int64(b.Rows)
		fmt.Fprintf(&report, "\n- %s: %.2f µs a row in Downspout (%.2f times one worker's), %.2f with ClickHouse (%.2f times); "+
			"bytes a row: %d from Kafka, %d to S3, %d to ClickHouse",
			setup.name, own(i), own(i)/own(0), all(i), all(i)/all(0), last[i].read/rows, last[i].stored/rows, last[i].inserted/rows)
	}
	return report.String(), nil
}

// measureFleet counts the whole life of every copy. They share out the workers on an empty topic, and are
// frozen while it fills, so that all start on the backlog together.
func (b *fleetBench) measureFleet(ctx context.Context, setup fleetSetup) (result fleetSample, err error) {
	topic, err := rig.NewTopic(ctx, b.broker, 6)
	if err != nil {
		return result, err
	}
	defer topic.Close()
	result.Sample, err = b.measure(ctx, Case{}, b.job, func(db *rig.Warehouse, dir string, sample *Sample) error {
		dbLink, dbErr := faultproxy.Start(db.Addr)
		s3Link, s3Err := faultproxy.Start(b.s3)
		if err := errors.Join(dbErr, s3Err); err != nil {
			return err
		}
		defer dbLink.Close()
		defer s3Link.Close()
		service, err := rig.NewService(b.Binary, dir, rig.Pipeline{
			Spouts: map[string]rig.Options{"source": topic.Spout()}, Format: workload.Text.Format, ClickHouse: "clickhouse://" + dbLink.Addr + "/default",
		})
		if err != nil {
			return err
		}
		service.Env = devserver.S3Env(s3Link.Addr)
		settings := append([]string{"state=s3://" + devserver.Bucket + "/" + topic.Name, "member_timeout=20m"}, setup.settings...)
		fleet := &rig.Fleet{Service: service, Workers: setup.workers, Args: rig.Set(append(settings, b.Settings...)...)}
		defer fleet.Kill()
		if err := b.drainTogether(ctx, fleet, topic, db); err != nil {
			return err
		}
		copies := fleet.Copies
		for _, c := range copies {
			result.read += c.BytesRead()
		}
		if err := fleet.Stop(ctx); err != nil {
			return err
		}
		for _, c := range copies {
			sample.IngesterCPU += c.CPU()
		}
		result.stored, result.inserted = s3Link.Sent(), dbLink.Sent()
		return nil
	})
	return result, err
}

func (b *fleetBench) drainTogether(ctx context.Context, fleet *rig.Fleet, topic *rig.Topic, db *rig.Warehouse) error {
	for range fleet.Workers {
		if _, err := fleet.Add(); err != nil {
			return err
		}
	}
	if err := fleet.Settle(ctx); err != nil {
		return err
	}
	for _, c := range fleet.Copies {
		c.Signal(syscall.SIGSTOP)
	}
	if err := topic.Publish(ctx, b.load.Lines(workload.Text, 0, b.Rows)); err != nil {
		return err
	}
	for _, c := range fleet.Copies {
		c.Signal(syscall.SIGCONT)
	}
	return fleet.Await(ctx, pollInterval, func() error { return db.Holds(ctx, "logs", b.Rows) })
}
