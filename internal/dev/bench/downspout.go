package bench

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/downspout-go/downspout/internal/dev/rig"
)

// downspout runs a case with a binary. The whole life of the process counts, with its start and its last
// checkpoint, unless the traffic is steady.
func downspout(name, binary string, c Case) *Peer {
	return &Peer{name, func(ctx context.Context, b *bench, job Job, feed *feed) (Sample, error) {
		return b.measure(ctx, c, job, func(db *rig.Warehouse, dir string, sample *Sample) error {
			url := db.URL()
			if c.HTTP {
				url = "http://" + db.HTTPAddr + "/default"
			}
			start := b.startService
			if c.Program != nil {
				start = startProgram
			}
			run, err := start(binary, c, dir, feed, url)
			if err != nil {
				return err
			}
			defer run.Kill()
			if feed.live == nil {
				err = run.Wait(ctx)
			} else {
				err = b.publishLive(ctx, run, feed, db, sample)
			}
			if err != nil {
				return err
			}
			sample.IngesterCPU += run.CPU()
			sample.IngesterRSS, sample.Written = run.PeakRSS(), run.Written()
			return nil
		})
	}}
}

// publishLive feeds a running process and stops it. For steady traffic it takes the start off the sample.
func (b *bench) publishLive(ctx context.Context, run *rig.Process, feed *feed, db *rig.Warehouse, sample *Sample) error {
	if err := run.Await(ctx, 10*time.Millisecond, func() error { return feed.ready(ctx) }); err != nil {
		return err
	}
	starting, err := rig.CPU(run.PID())
	if err != nil {
		return err
	}
	began := time.Now()
	if err := feed.live(ctx); err != nil {
		return err
	}
	if feed.steady {
		sample.IngesterCPU, sample.Wall = -starting, time.Since(began)
	}
	return b.stopWhenStored(ctx, run, db)
}

func (b *bench) stopWhenStored(ctx context.Context, run *rig.Process, db *rig.Warehouse) error {
	if err := run.Await(ctx, pollInterval, func() error { return db.Holds(ctx, "logs", b.Rows) }); err != nil {
		return err
	}
	return run.Stop(ctx)
}

func (b *bench) startService(binary string, c Case, dir string, feed *feed, url string) (*rig.Process, error) {
	if c.Data != nil {
		data, err := c.Data()
		if err = errors.Join(err, os.WriteFile(filepath.Join(dir, "data"), data, 0o600)); err != nil {
			return nil, err
		}
	}
	service, err := rig.NewService(binary, dir, rig.Pipeline{Spouts: feed.spouts(), Format: c.Shape.Format, ClickHouse: url})
	if err != nil {
		return nil, err
	}
	settings := parseSettings(c.Shape)
	if c.Bill {
		settings = append(settings, billSettings...)
	}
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
