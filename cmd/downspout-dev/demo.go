package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/workload"
	"github.com/downspout-go/downspout/internal/outage"
)

const (
	demoConfig  = "configs/redis-to-clickhouse.yaml"
	demoTable   = "access_logs"
	demoSeconds = 5
)

var demoQueries = []string{
	"SELECT status, count() AS requests, formatReadableSize(sum(bytes)) AS sent FROM access_logs GROUP BY status ORDER BY requests DESC LIMIT 5",
	"SELECT path, count() AS requests, uniq(remote_addr) AS visitors FROM access_logs GROUP BY path ORDER BY requests DESC LIMIT 5",
}

type demo struct {
	binary string
	rate   int
	keep   bool
	fleet  bool

	db      *rig.Warehouse
	channel *rig.Redis
	source  rig.Source
	load    *workload.Workload
	sent    int
}

func demoCommand() *cobra.Command {
	d := &demo{}
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Send access logs through Redis Pub/Sub into ClickHouse, and query them",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return d.run(cmd.Context()) },
	}
	binaryFlag(cmd, &d.binary)
	cmd.Flags().IntVar(&d.rate, "rate", 20_000, "log lines a second")
	cmd.Flags().BoolVar(&d.keep, "keep", false, "keep everything running until Ctrl-C")
	cmd.Flags().BoolVar(&d.fleet, "fleet", false, "run three copies on Kafka instead, and kill one; it needs Java and Maven")
	return cmd
}

func (d *demo) run(ctx context.Context) error {
	config, show := demoConfig, d.runOne
	if d.fleet {
		config, show = fleetDemoConfig, d.runFleet
	}
	config, err := filepath.Abs(config)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "downspout-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	if d.db, err = rig.StartWarehouse(ctx); err != nil {
		return err
	}
	defer d.db.Close()
	fmt.Println("ClickHouse is at", d.db.URL())
	d.load = workload.New(1)
	return show(ctx, config, dir)
}

// runOne has one process read a Pub/Sub channel.
func (d *demo) runOne(ctx context.Context, config, dir string) error {
	redisAddr, closeRedis, err := startDemoRedis(ctx)
	if err != nil {
		return err
	}
	defer closeRedis()
	fmt.Println("Redis is at redis://" + redisAddr)
	d.channel = rig.Channel(redisAddr)
	d.source = d.channel

	fmt.Printf("\n$ downspout run -c %s\n", demoConfig)
	service := rig.Service{Binary: d.binary, Dir: dir, Config: config, Env: []string{"REDIS_URL=redis://" + redisAddr, "CLICKHOUSE_URL=" + d.db.URL()}}
	run, err := service.Start()
	if err != nil {
		return err
	}
	defer run.Kill()
	for _, ready := range []func() error{
		func() error { return d.channel.Subscribed(ctx) },
		func() error { return d.db.Holds(ctx, demoTable, 0) },
	} {
		if err := run.Await(ctx, 50*time.Millisecond, ready); err != nil {
			return err
		}
	}
	fmt.Print(service.Log())
	if err := d.show(ctx, run); err != nil {
		return err
	}

	if !d.keep {
		fmt.Println("To keep it all running and query it yourself: make demo ARGS=--keep")
		return run.Stop(ctx)
	}
	fmt.Printf("Still publishing, until Ctrl-C. Connect with: clickhouse client --port %s\n", devserver.Port(d.db.Addr))
	for err == nil {
		if err = run.Alive(); err == nil {
			err = d.publishSecond(ctx)
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (d *demo) show(ctx context.Context, run *rig.Process) error {
	fmt.Printf("\nPublishing lines like this one to the channel %s:\n%s\n\n", rig.Key, d.line(nil, 0))
	for range demoSeconds {
		if err := d.publishSecond(ctx); err != nil {
			return err
		}
		if err := d.showCount(ctx); err != nil {
			return err
		}
	}
	if err := run.Await(ctx, 50*time.Millisecond, func() error { return d.db.Holds(ctx, demoTable, d.sent) }); err != nil {
		return err
	}
	if err := d.showCount(ctx); err != nil {
		return err
	}
	for _, query := range demoQueries {
		fmt.Printf("\n%s\n", query)
		if err := d.db.Print(ctx, os.Stdout, query); err != nil {
			return err
		}
	}
	fmt.Println()
	return nil
}

func (d *demo) showCount(ctx context.Context) error {
	rows, err := d.db.Number(ctx, "SELECT count() FROM "+demoTable)
	if err == nil {
		fmt.Printf("%10s published %10s in ClickHouse\n", humanize.Comma(int64(d.sent)), humanize.Comma(int64(rows)))
	}
	return err
}

func (d *demo) line(line []byte, id int) []byte {
	event := d.load.Event(uint64(id))
	event.Time = time.Now()
	return workload.Combined.Append(line, event)
}

func (d *demo) publishSecond(ctx context.Context) error {
	const slices = 10
	start, first := time.Now(), d.sent
	for slice := 1; slice <= slices; slice++ {
		from := d.sent
		d.sent = first + d.rate*slice/slices
		err := d.source.Publish(ctx, func(yield func([]byte) bool) {
			for id := from; id < d.sent && yield(d.line(nil, id)); {
				id++
			}
		})
		if err != nil {
			return err
		}
		if err := outage.Sleep(ctx, time.Until(start.Add(time.Duration(slice)*time.Second/slices))); err != nil {
			return err
		}
	}
	return nil
}

// startDemoRedis installs nothing.
func startDemoRedis(ctx context.Context) (addr string, stop func(), err error) {
	if _, err := exec.LookPath("redis-server"); err == nil {
		server, err := devserver.StartRedis(ctx)
		if err != nil {
			return "", nil, err
		}
		return server.Addr, server.Close, nil
	}
	fmt.Println("There is no redis-server on the PATH, so miniredis stands in for it.")
	server, err := miniredis.Run()
	if err != nil {
		return "", nil, err
	}
	return server.Addr(), server.Close, nil
}
