package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/workload"
	"github.com/downspout-go/downspout/internal/outage"
)

// An Outage has ClickHouse go down for long while Pub/Sub messages keep coming. Downspout has its defaults.
type Outage struct {
	Binary   string
	Dir      string
	Length   time.Duration
	Rate     int // messages a second
	Progress io.Writer
}

// Run reports the loss and the peak memory, and returns an error unless the table is right.
func (o Outage) Run(ctx context.Context) error {
	db, err := rig.StartWarehouse(ctx, workload.Table)
	if err != nil {
		return err
	}
	defer db.Close()
	redis, err := devserver.StartRedis(ctx)
	if err != nil {
		return err
	}
	defer redis.Close()
	p := &pacer{Outage: o, channel: rig.Channel(redis.Addr), load: workload.New(1)}
	service, err := rig.NewService(o.Binary, o.Dir, rig.Pipeline{
		Spouts: map[string]rig.Options{"edge": p.channel.Spout()}, Format: workload.Text.Format, ClickHouse: db.URL(),
	})
	if err != nil {
		return err
	}
	if p.run, err = service.Start(); err != nil {
		return err
	}
	defer p.run.Kill()
	if err := p.run.Await(ctx, pollInterval, func() error { return p.channel.Subscribed(ctx) }); err != nil {
		return err
	}

	if err := p.publish(ctx, "ClickHouse is up", 2*time.Second); err != nil {
		return err
	}
	db.Kill()
	if err := p.publish(ctx, "ClickHouse is down", o.Length); err != nil {
		return err
	}
	if err := db.Start(ctx); err != nil {
		return err
	}
	back := time.Now()
	if err := p.publish(ctx, "ClickHouse is back", o.Length/10); err != nil {
		return err
	}
	waited := p.run.Await(ctx, time.Second, func() error { return db.Holds(ctx, "logs", p.sent) })
	caughtUp := time.Since(back)
	if err := p.run.Stop(ctx); err != nil {
		return err
	}
	rows, err := db.Number(ctx, "SELECT count() FROM logs")
	ids, idsErr := db.Number(ctx, "SELECT groupBitmap(id) FROM logs")
	if err := errors.Join(err, idsErr); err != nil {
		return err
	}
	fmt.Fprintf(o.Progress, "\npublished: %d\nlost: %d\ndoubled: %d\npeak RSS: %d MB\ncaught up %.0f s after ClickHouse was back\n",
		p.sent, p.sent-ids, rows-ids, p.run.PeakRSS()/1e6, caughtUp.Seconds())
	return errors.Join(waited, p.load.Sums(p.sent).Verify(ctx, db.Conn))
}

type pacer struct {
	Outage
	channel *rig.Redis
	load    *workload.Workload
	run     *rig.Process
	sent    int
}

func (p *pacer) publish(ctx context.Context, phase string, length time.Duration) error {
	const step, report = 20 * time.Millisecond, 30 * time.Second
	start, first := time.Now(), p.sent
	return p.channel.Pipeline(ctx, func(conn io.Writer) error {
		for due := step; due <= length; due += step {
			from := p.sent
			p.sent = first + int(due.Seconds()*float64(p.Rate))
			err := p.channel.Encode(conn, p.load.Lines(workload.Text, from, p.sent))
			if err = errors.Join(err, p.run.Alive(), outage.Sleep(ctx, time.Until(start.Add(due)))); err != nil {
				return err
			}
			if due%report == 0 || due+step > length {
				fmt.Fprintf(p.Progress, "%s, %.0f s: %.0f messages a second, peak RSS %d MB\n",
					phase, due.Seconds(), float64(p.sent-first)/time.Since(start).Seconds(), p.run.PeakRSS()/1e6)
			}
		}
		return nil
	})
}
