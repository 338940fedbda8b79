package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/rig"
)

const (
	fleetDemoConfig  = "configs/kafka-to-clickhouse.yaml"
	fleetDemoSeconds = 14
	fleetDemoKillAt  = 3
)

// runFleet has three copies share a Kafka topic, and kills one. Their state is a directory, so that it needs no S3.
func (d *demo) runFleet(ctx context.Context, config, dir string) error {
	broker, err := devserver.StartKafka(ctx)
	if err != nil {
		return err
	}
	defer broker.Close()
	topic, err := rig.NewTopic(ctx, broker.Addr, 6)
	if err != nil {
		return err
	}
	defer topic.Close()
	fmt.Printf("Kafka is at %s\n\n", broker.Addr)
	d.source = topic

	fleet := &rig.Fleet{Workers: 3, Args: rig.Set("state=file://"+dir+"/state", "member_timeout=6s"), Service: &rig.Service{
		Binary: d.binary, Dir: dir, Config: config, Env: []string{"KAFKA_BROKER=" + broker.Addr, "KAFKA_TOPIC=" + topic.Name, "CLICKHOUSE_URL=" + d.db.URL()},
	}}
	defer fleet.Kill()
	for range fleet.Workers {
		fmt.Printf("$ downspout run -c %s --set workers=3 %s &\n", fleetDemoConfig, strings.Join(fleet.Args, " "))
		if _, err := fleet.Add(); err != nil {
			return err
		}
	}
	if err := fleet.Settle(ctx); err != nil {
		return err
	}
	return d.showFleet(ctx, fleet)
}

func (d *demo) showFleet(ctx context.Context, fleet *rig.Fleet) error {
	for second := 0; second < fleetDemoSeconds || d.keep; second++ {
		if second == fleetDemoKillAt {
			victim := fleet.Copies[1]
			fmt.Printf("\n$ kill -9 %s\n", victim.Name)
			victim.Kill()
			fleet.Remove(victim)
		}
		if err := d.publishSecond(ctx); ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		for _, c := range fleet.Copies {
			running, _ := c.Workers()
			fmt.Printf("%s runs %-8s", c.Name, fmt.Sprint(running))
		}
		if err := d.showCount(ctx); err != nil {
			return err
		}
	}
	if err := fleet.Await(ctx, 50*time.Millisecond, func() error { return d.db.Holds(ctx, demoTable, d.sent) }); err != nil {
		return err
	}
	if err := fleet.Stop(ctx); err != nil {
		return err
	}
	rows, err := d.db.Number(ctx, "SELECT count() FROM "+demoTable)
	if err == nil && rows != d.sent {
		return fmt.Errorf("%d lines were published, and ClickHouse has %d rows", d.sent, rows)
	}
	if err == nil {
		fmt.Printf("\n%s lines were published, and ClickHouse has exactly as many rows.\n", humanize.Comma(int64(rows)))
	}
	return err
}
