package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/workload"
	"github.com/downspout-go/downspout/internal/outage"
)

// liveCase is a service as it mostly runs, on Pub/Sub and Kafka at once: its delay under steady traffic
// and under a trickle, its cost while idle, and how soon it reads again after a restart.
var liveCase = Case{Name: "live", Alone: runLive}

const (
	liveStep = 10 * time.Millisecond
	liveTime = 20 * time.Second
)

// A pace is so many messages at each step.
type pace struct {
	rows int
	step time.Duration
}

var steady, trickle = pace{1000, liveStep}, pace{1, 10 * liveStep}

func runLive(ctx context.Context, o Options) (string, error) {
	dir, err := os.MkdirTemp("", "downspout-bench-")
	if err != nil {
		return "", err
	}
	site, load := &site{dir: dir}, workload.New(o.Seed)
	defer site.close()
	site.kafka = func() (*devserver.Server, error) {
		broker, err := devserver.StartKafka(ctx)
		if err == nil {
			site.onClose(broker.Close)
		}
		return broker, err
	}
	topic, err := kafka(4)(ctx, site, load.Lines(workload.Text, 0, 0))
	if err != nil {
		return "", err
	}
	redis, err := devserver.StartRedis(ctx)
	if err != nil {
		return "", err
	}
	defer redis.Close()
	db, err := rig.StartWarehouse(ctx, workload.Table)
	if err != nil {
		return "", err
	}
	defer db.Close()
	channel, server := rig.Channel(redis.Addr), devserver.FreeAddr()
	service, err := rig.NewService(o.Binary, dir, rig.Pipeline{
		Spouts: map[string]rig.Options{"edge": channel.Spout(), "backbone": topic.Spout()}, Format: workload.Text.Format, ClickHouse: db.URL(),
	})
	if err != nil {
		return "", err
	}
	args := rig.Set(append(o.Settings, "http.listen="+server)...)
	run, err := service.Start(args...)
	if err != nil {
		return "", err
	}
	defer run.Kill()
	if err := run.Await(ctx, liveStep, func() error { return channel.Subscribed(ctx) }); err != nil {
		return "", err
	}

	var report string
	for _, p := range []pace{steady, trickle} {
		var delays []time.Duration
		cost, err := measureCost(run.PID(), func() (err error) {
			delays, err = measureDelays(ctx, channel, db, load, p)
			return err
		})
		if err != nil {
			return "", err
		}
		report += fmt.Sprintf("\n- at %d messages a second, publish to queryable is %v at the median and %v at p99; %s",
			p.rows*int(time.Second/p.step), delays[len(delays)/2], delays[len(delays)*99/100], cost)
	}
	if err := outage.Sleep(ctx, 3*time.Second); err != nil {
		return "", err
	}
	idle, err := measureCost(run.PID(), func() error { return outage.Sleep(ctx, liveTime) })
	if err == nil {
		err = errors.Join(run.Stop(ctx), topic.Publish(ctx, load.Lines(workload.Text, 0, 1)))
	}
	if err != nil {
		return "", err
	}
	began := time.Now()
	if run, err = service.Start(args...); err != nil {
		return "", err
	}
	defer run.Kill()
	err = run.Await(ctx, 5*time.Millisecond, func() error { return hasRead(ctx, server) })
	return fmt.Sprintf("%s\n- idle, %s\n- a restart reads its first Kafka row after %v", report, idle, time.Since(began).Round(time.Millisecond)), err
}

// measureDelays returns, sorted, how long each step's rows took to be counted in the table.
func measureDelays(ctx context.Context, channel *rig.Redis, db *rig.Warehouse, load *workload.Workload, p pace) ([]time.Duration, error) {
	var published, counted []time.Time
	steps := int(liveTime / p.step)
	had, err := db.Number(ctx, "SELECT count() FROM logs")
	if err != nil {
		return nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return channel.Pipeline(ctx, func(conn io.Writer) (err error) {
			for step, began := 0, time.Now(); step < steps && err == nil; step++ {
				time.Sleep(time.Until(began.Add(time.Duration(step) * p.step)))
				published = append(published, time.Now())
				err = channel.Encode(conn, load.Lines(workload.Text, had+step*p.rows, had+(step+1)*p.rows))
			}
			return err
		})
	})
	group.Go(func() error {
		return rig.Await(ctx, liveStep, func() error {
			rows, err := db.Number(ctx, "SELECT count() FROM logs")
			for had+(len(counted)+1)*p.rows <= rows {
				counted = append(counted, time.Now())
			}
			if len(counted) < steps {
				return errors.Join(err, fmt.Errorf("only %d rows have arrived", rows))
			}
			return nil
		})
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	delays := make([]time.Duration, steps)
	for step := range delays {
		delays[step] = counted[step].Sub(published[step]).Round(time.Millisecond)
	}
	slices.Sort(delays)
	return delays, nil
}

var writtenBytes = regexp.MustCompile(`(?m)^write_bytes: (\d+)`)

// measureCost says what a process takes of the machine during a phase.
func measureCost(pid int, phase func() error) (string, error) {
	usage := func() (cpu time.Duration, written uint64, err error) {
		counts, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", pid))
		if err == nil {
			_, err = fmt.Sscanf(string(writtenBytes.Find(counts)), "write_bytes: %d", &written)
		}
		if err == nil {
			cpu, err = rig.CPU(pid)
		}
		return cpu, written, err
	}
	began := time.Now()
	cpuBefore, writtenBefore, errBefore := usage()
	errDuring := phase()
	cpu, written, err := usage()
	return fmt.Sprintf("it takes %.2f%% of a core and writes %s to disk in %.0f s", 100*float64(cpu-cpuBefore)/float64(time.Since(began)),
		humanize.Bytes(written-writtenBefore), time.Since(began).Seconds()), errors.Join(errBefore, errDuring, err)
}

var readSomething = regexp.MustCompile(`rows_out_total\{component="backbone"\} [1-9]`)

func hasRead(ctx context.Context, server string) error {
	page, err := rig.Get(ctx, server, "/metrics")
	if err != nil {
		return err
	}
	defer page.Close()
	if text, err := io.ReadAll(page); !readSomething.Match(text) {
		return errors.Join(err, errors.New("no row has been read"))
	}
	return nil
}
