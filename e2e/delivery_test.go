package e2e

import (
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/internal/dev/workload"
	"github.com/downspout-go/downspout/topology"
)

// sources has every spout.
var sources = map[string]func(t *testing.T) rig.Source{
	"kafka":        func(t *testing.T) rig.Source { return newTopic(t, 3, kgo.ProducerBatchMaxBytes(8<<20)) },
	"redis_pubsub": func(t *testing.T) rig.Source { return rig.Channel(servertest.Redis(t).Addr) },
	"redis_stream": func(t *testing.T) rig.Source { return rig.Stream(servertest.Redis(t).Addr) },
	"redis_list":   func(t *testing.T) rig.Source { return rig.List(servertest.Redis(t).Addr) },
	"file":         func(t *testing.T) rig.Source { return rig.File{Path: filepath.Join(t.TempDir(), "access.log")} },
}

// trials follow each other on one pipeline. Each begins and ends with it running, and after each the
// table must hold all that has been sent, once.
var trials = []struct {
	name string
	run  func(*delivery)
}{
	{"messages arrive", func(d *delivery) { d.send(3000) }},

	{"several lines in one message", func(d *delivery) {
		d.publish(messages(d.nextLine() + "\r\n\n" + d.nextLine() + "\n"))
	}},

	{"SIGTERM delivers what is held", func(d *delivery) {
		d.stop()
		d.start("sinks.warehouse.batch.interval=none")
		d.send(1100)
		d.db.awaitRows(d.t, d.run, "logs", d.sent-100)
		d.stop()
		d.start()
	}},

	{"kill -9 with a batch open, and another config", func(d *delivery) {
		d.stop()
		d.start("sinks.warehouse.batch.interval=none")
		d.send(1000)
		d.db.awaitRows(d.t, d.run, "logs", d.sent)
		d.sendDurably(300)
		d.run.Kill()
		d.start("sinks.warehouse.batch.size=70", "bolts.parse.parallelism=3")
	}},

	{"an insert's reply is lost", func(d *delivery) {
		d.db.link.CutReply(10 << 10)
		d.send(2000)
		await(d.t, d.run, func() error { return check(d.db.link.Cuts() > 0, "no reply has been cut") })
	}},

	{"ClickHouse is down", func(d *delivery) {
		d.db.Kill()
		d.send(2000)
		d.awaitLog("delivery failed")
		must(d.t, d.db.Start(d.t.Context()))
	}},

	{"kill -9 while ClickHouse is down", func(d *delivery) {
		d.db.Kill()
		d.sendDurably(2000)
		d.awaitLog("delivery failed")
		d.run.Kill()
		must(d.t, d.db.Start(d.t.Context()))
		d.start()
	}},

	{"bad messages alone are dead letters", func(d *delivery) {
		bad := []string{"not a log line", strings.Replace(d.line(0), " - ", "x - ", 1), strings.Repeat("x", topology.MaxMessageSize+1)}
		d.send(10)
		d.publish(messages(bad...))
		d.send(10)
		await(d.t, d.run, func() error {
			letters := command(d.t, d.service, "dlq list")
			return check(strings.Count(letters, "\n") == len(bad) && strings.Contains(letters, bad[0]), fmt.Sprintf("dead letters: %.1000s", letters))
		})
	}},

	{"a drain takes what waits, and ends", func(d *delivery) {
		if d.channel() != nil {
			d.send(2000) // Only the spool keeps anything.
		}
		d.stop()
		if d.channel() == nil {
			d.send(2000)
		}
		finish(d.t, start(d.t, d.service, "--drain"))
		must(d.t, d.load.Sums(d.sent).Verify(d.t.Context(), d.db.Conn))
		d.start()
	}},
}

func TestDeliveryOverEverySpout(t *testing.T) {
	t.Parallel()
	for name, open := range sources {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := &delivery{t: t, db: newWarehouse(t, workload.Table), source: open(t), load: workload.New(4)}
			d.service = newService(t, d.source, workload.Text.Format, d.db)
			d.start()
			for _, trial := range trials {
				t.Log(trial.name)
				d.logged = len(d.service.Log())
				trial.run(d)
				d.db.awaitRows(t, d.run, "logs", d.sent)
				must(t, d.service.Explain(d.load.Sums(d.sent).Verify(t.Context(), d.db.Conn)))
			}
			d.stop()
			must(t, d.load.Sums(d.sent).Verify(t.Context(), d.db.Conn))
		})
	}
}

type delivery struct {
	t       *testing.T
	db      warehouse
	source  rig.Source
	load    *workload.Workload
	service *rig.Service
	run     *rig.Process
	sent    int
	logged  int // before this trial
}

// channel returns the source if it is Pub/Sub.
func (d *delivery) channel() *rig.Redis {
	if d.source.Spout()["type"] != "redis_pubsub" {
		return nil
	}
	return d.source.(*rig.Redis)
}

func (d *delivery) start(settings ...string) {
	if d.channel() != nil {
		servertest.Eventually(d.t, func() error {
			return check(d.channel().Subscribed(d.t.Context()) != nil, "the last run is still subscribed")
		})
	}
	d.logged = len(d.service.Log())
	d.run = start(d.t, d.service, rig.Set(append([]string{"sinks.warehouse.batch.size=500", "sinks.warehouse.batch.interval=100ms"}, settings...)...)...)
	d.awaitLog("msg=running")
	if d.channel() != nil {
		await(d.t, d.run, func() error { return d.channel().Subscribed(d.t.Context()) })
	}
}

func (d *delivery) stop() { must(d.t, d.run.Stop(d.t.Context())) }

func (d *delivery) line(id int) string {
	return string(workload.Text.Append(nil, d.load.Event(uint64(id))))
}

func (d *delivery) nextLine() string {
	d.sent++
	return d.line(d.sent - 1)
}

func (d *delivery) publish(messages iter.Seq[[]byte]) {
	must(d.t, d.source.Publish(d.t.Context(), messages))
}

func (d *delivery) send(count int) {
	d.sent += count
	d.publish(d.load.Lines(workload.Text, d.sent-count, d.sent))
}

// sendDurably returns once the messages count as received, which for Pub/Sub is when they are in the spool.
func (d *delivery) sendDurably(count int) {
	if d.send(count); d.channel() != nil {
		await(d.t, d.run, func() error {
			return check(strings.Contains(string(d.service.SpoolEnd()), d.line(d.sent-1)), "the last message is not in the spool")
		})
	}
}

func (d *delivery) awaitLog(text string) {
	await(d.t, d.run, func() error { return check(strings.Contains(d.service.Log()[d.logged:], text), "the log lacks: "+text) })
}

func check(holds bool, otherwise string) error {
	if holds {
		return nil
	}
	return errors.New(otherwise)
}
