package chaos

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/faultproxy"
	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/workload"
	"github.com/downspout-go/downspout/internal/outage"
)

//go:embed fleet.yaml
var fleetConfig []byte

const (
	fleetSize = 3
	// fleetBurst makes log time run a little faster than the clock, so that a takeover outlasts the lateness.
	fleetBurst = 25
)

// A Fleet is a run of three copies that share their state in S3, while they come, go, freeze and die.
type Fleet struct {
	Binary string
	// Dir gets the config, and each copy's log.
	Dir string
	// Broker, if set, is a running Kafka to use. It is then spared.
	Broker string
	Seed   uint64
	// Faults is how many to inject. The kinds come once in their order, and then at random.
	Faults   int
	Kinds    []FleetFault
	Progress io.Writer

	copies    rig.Fleet
	random    *rand.Rand
	load      *workload.Workload
	published atomic.Int64
	takeovers []time.Duration

	db               *rig.Warehouse
	kafka, s3        *devserver.Server
	s3Link           *faultproxy.Proxy
	dbLinks          map[string]*faultproxy.Proxy // by copy
	requests, events *rig.Topic
	cleanups         []func()
}

// Run injects the faults, and returns an error unless every table ends exact.
func (f *Fleet) Run(ctx context.Context) error {
	f.random, f.load, f.dbLinks = rand.New(rand.NewPCG(f.Seed, 0)), workload.New(f.Seed), map[string]*faultproxy.Proxy{}
	defer func() {
		f.copies.Kill()
		for _, cleanup := range slices.Backward(f.cleanups) {
			cleanup()
		}
	}()
	if err := f.open(ctx); err != nil {
		return err
	}
	stop := make(chan struct{})
	group, flowing := errgroup.WithContext(ctx)
	group.Go(func() error {
		return repeat(flowing, stop, func(ctx context.Context) error { return f.publish(ctx, fleetBurst) })
	})
	group.Go(func() error {
		defer close(stop)
		return f.injectAll(flowing)
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return f.check(ctx)
}

func (f *Fleet) open(ctx context.Context) (err error) {
	if f.db, err = rig.StartWarehouse(ctx, fleetTables()...); err != nil {
		return err
	}
	f.cleanups = append(f.cleanups, f.db.Close)
	if f.s3, err = devserver.StartS3(ctx); err != nil {
		return err
	}
	f.cleanups = append(f.cleanups, f.s3.Close)
	if f.s3Link, err = faultproxy.Start(f.s3.Addr); err != nil {
		return err
	}
	f.cleanups = append(f.cleanups, f.s3Link.Close)
	if f.Broker == "" {
		if f.kafka, err = devserver.StartKafka(ctx); err != nil {
			return err
		}
		f.Broker, f.cleanups = f.kafka.Addr, append(f.cleanups, f.kafka.Close)
	}
	// The workers get uneven shares, and one of them no partition of the events.
	for topic, partitions := range map[**rig.Topic]int{&f.requests: 4, &f.events: 2} {
		if *topic, err = rig.NewTopic(ctx, f.Broker, partitions); err != nil {
			return err
		}
		f.cleanups = append(f.cleanups, (*topic).Close)
	}
	service := &rig.Service{Binary: f.Binary, Dir: f.Dir, Config: filepath.Join(f.Dir, "downspout.yaml")}
	service.Env = append(devserver.S3Env(f.s3Link.Addr), "DOWNSPOUT_NAME="+strings.ToLower(f.requests.Name),
		"KAFKA_BROKER="+f.Broker, "REQUESTS="+f.requests.Name, "EVENTS="+f.events.Name, "CLICKHOUSE_URL="+f.db.URL())
	f.copies = rig.Fleet{Service: service, Workers: fleetSize}
	return os.WriteFile(service.Config, fleetConfig, 0o600)
}

// publish sends the next requests, and an event for three in four of them.
func (f *Fleet) publish(ctx context.Context, count int) error {
	from := int(f.published.Load())
	var events [][]byte
	for id := from; id < from+count; id++ {
		if id%4 != 0 {
			events = append(events, fmt.Appendf(nil, `{"id":"%d","time":%q,"event":"e%[1]d"}`, id, f.load.Event(uint64(id)).Time.Format(time.RFC3339)))
		}
	}
	defer f.published.Add(int64(count))
	return errors.Join(f.requests.Publish(ctx, f.load.Lines(workload.Text, from, from+count)), f.events.Publish(ctx, slices.Values(events)))
}

func (f *Fleet) injectAll(ctx context.Context) error {
	if err := f.refill(ctx); err != nil {
		return err
	}
	for i := range f.Faults {
		fault, start := f.Kinds[f.random.IntN(len(f.Kinds))], time.Now()
		if i < len(f.Kinds) {
			fault = f.Kinds[i]
		}
		err := fault.inject(f, ctx)
		if err == nil {
			err = f.refill(ctx)
		}
		if err != nil {
			return fmt.Errorf("fault %d (%s): %w", i+1, fault.Name, err)
		}
		fmt.Fprintf(f.Progress, "%4d/%d %5.1f s  %s\n", i+1, f.Faults, time.Since(start).Seconds(), fault.Name)
	}
	return nil
}

// refill brings the fleet to its size with new machines, and lets it run for a moment.
func (f *Fleet) refill(ctx context.Context) error {
	for len(f.copies.Copies) < fleetSize {
		if err := f.add(); err != nil {
			return err
		}
	}
	if err := f.copies.Settle(ctx); err != nil {
		return err
	}
	return f.linger(ctx, 1500*time.Millisecond)
}

func (f *Fleet) add() error {
	link, err := faultproxy.Start(f.db.Addr)
	if err != nil {
		return err
	}
	f.cleanups = append(f.cleanups, link.Close)
	added, err := f.copies.Add("CLICKHOUSE_URL=clickhouse://" + link.Addr + "/default")
	if err == nil {
		f.dbLinks[added.Name] = link
	}
	return err
}

func (f *Fleet) linger(ctx context.Context, limit time.Duration) error {
	return outage.Sleep(ctx, time.Duration(f.random.Int64N(int64(limit))))
}
