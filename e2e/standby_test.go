package e2e

import (
	"context"
	"io"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/internal/dev/workload"
	"github.com/downspout-go/downspout/internal/outage"
)

// publishSteadily sends a few thousand messages a second until the function that it returns is called. That
// waits for them to arrive through run, stops it, and expects each of them once.
func publishSteadily(t *testing.T, channel *rig.Redis, db warehouse) (verify func(run *rig.Process)) {
	const each = 20
	load, sent := workload.New(9), 0
	ctx, stop := context.WithCancel(t.Context())
	var publishing sync.WaitGroup
	t.Cleanup(publishing.Wait)
	publishing.Go(func() {
		err := channel.Pipeline(context.Background(), func(conn io.Writer) (err error) {
			for ; err == nil && outage.Sleep(ctx, 5*time.Millisecond) == nil; sent += each {
				err = channel.Encode(conn, load.Lines(workload.Text, sent, sent+each))
			}
			return err
		})
		if err != nil {
			t.Error(err)
		}
	})
	return func(run *rig.Process) {
		t.Helper()
		stop()
		publishing.Wait()
		db.awaitRows(t, run, "logs", sent)
		must(t, run.Stop(t.Context()))
		must(t, load.Sums(sent).Verify(t.Context(), db.Conn))
		t.Log(sent, "messages arrived once")
	}
}

// awaitLogged waits for a service's log to gain text after its first from bytes.
func awaitLogged(t *testing.T, service *rig.Service, run *rig.Process, from int, text string) {
	t.Helper()
	await(t, run, func() error { return check(strings.Contains(service.Log()[from:], text), "the log lacks: "+text) })
}

func TestTwoCopiesOnOneChannelThroughRestartsAndKills(t *testing.T) {
	t.Parallel()
	db, channel := newWarehouse(t, workload.Table), rig.Channel(servertest.Redis(t).Addr)
	settings := rig.Set("name=standby", "state=file://"+t.TempDir(), "member_timeout=2s", "sinks.warehouse.batch.interval=100ms")
	type process struct {
		service *rig.Service
		run     *rig.Process
		logged  int // before this run
	}
	launch := func(p *process, until string) {
		p.logged = len(p.service.Log())
		p.run = start(t, p.service, settings...)
		awaitLogged(t, p.service, p.run, p.logged, until)
	}
	owner := &process{service: newService(t, channel, workload.Text.Format, db)}
	standby := &process{service: newService(t, channel, workload.Text.Format, db)}
	launch(owner, "msg=running")
	awaitLogged(t, owner.service, owner.run, 0, "msg=subscribed")
	verify := publishSteadily(t, channel, db)

	for round := range 20 {
		launch(standby, "in step")
		awaitLogged(t, standby.service, standby.run, standby.logged, "standing by")
		if round%2 == 0 {
			must(t, owner.run.Stop(t.Context()))
		} else {
			owner.run.Kill()
		}
		owner, standby = standby, owner
		// Half of the killed copies stay away until their lease has run out.
		if round%4 == 1 || round == 19 {
			awaitLogged(t, owner.service, owner.run, owner.logged, "msg=running")
		}
	}

	launch(standby, "in step")
	owner.run.Signal(syscall.SIGSTOP)
	awaitLogged(t, standby.service, standby.run, standby.logged, "msg=running")
	woken := len(owner.service.Log())
	owner.run.Signal(syscall.SIGCONT)
	awaitLogged(t, owner.service, owner.run, woken, "standing by")
	must(t, standby.run.Stop(t.Context()))
	awaitLogged(t, owner.service, owner.run, woken, "msg=running")

	for _, p := range []*process{owner, standby} {
		if log := p.service.Log(); strings.Contains(log, "gap in the") {
			t.Fatalf("there was a gap:\n%s", log)
		}
	}
	verify(owner.run)
}

// With small batches the outbox is soon full, and each copy then has a backlog that only its own spool holds.
func TestRestartingBothCopiesWhileClickHouseIsDownLosesNothing(t *testing.T) {
	t.Parallel()
	for name, batch := range map[string]string{"checkpoints go on": "{interval: 1s}", "reading is paused": "{size: 20}"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db, channel := newWarehouse(t, workload.Table), rig.Channel(servertest.Redis(t).Addr)
			settings := rig.Set("name=outage", "state=file://"+t.TempDir(), "grace=4s", "sinks.warehouse.batch="+batch)
			var services [2]*rig.Service
			var runs [2]*rig.Process
			launch := func(i int, until string) {
				logged := len(services[i].Log())
				runs[i] = start(t, services[i], settings...)
				awaitLogged(t, services[i], runs[i], logged, "msg=subscribed")
				awaitLogged(t, services[i], runs[i], logged, until)
			}
			for i := range services {
				services[i] = newService(t, channel, workload.Text.Format, db)
			}
			launch(0, "msg=running")
			verify := publishSteadily(t, channel, db)
			launch(1, "in step")

			db.Kill()
			awaitLogged(t, services[0], runs[0], 0, "retrying until it works")
			for i := range services {
				must(t, outage.Sleep(t.Context(), 2*time.Second)) // A backlog gathers.
				_ = runs[i].Stop(t.Context())                     // It says that rows are undelivered.
				launch(i, "standing by")
			}
			must(t, db.Start(t.Context()))
			verify(runs[0])
		})
	}
}

func TestAStandbyIsReadyOnlyOnceTheOwnersBacklogIsDelivered(t *testing.T) {
	t.Parallel()
	db, channel := newWarehouse(t, workload.Table), rig.Channel(servertest.Redis(t).Addr)
	settings := rig.Set("name=ready", "state=file://"+t.TempDir(), "sinks.warehouse.batch={size: 10, interval: none}")
	publish := func(from, to int) {
		must(t, channel.Publish(t.Context(), workload.New(1).Lines(workload.Text, from, to)))
	}
	owner, standby := newService(t, channel, workload.Text.Format, db), newService(t, channel, workload.Text.Format, db)
	ownerRun := start(t, owner, settings...)
	awaitLogged(t, owner, ownerRun, 0, "msg=running")
	awaitLogged(t, owner, ownerRun, 0, "msg=subscribed")
	publish(0, 5) // Half a batch, which stays undelivered.

	server := devserver.FreeAddr()
	ready := func() error {
		page, err := rig.Get(t.Context(), server, "/readyz")
		if err == nil {
			err = page.Close()
		}
		return err
	}
	standbyRun := start(t, standby, append(settings, rig.Set("http.listen="+server)...)...)
	awaitLogged(t, standby, standbyRun, 0, "standing by")
	awaitLogged(t, standby, standbyRun, 0, "msg=subscribed")
	await(t, standbyRun, func() error {
		err := ready()
		if err == nil {
			t.Fatal("the standby is ready, though it lacks five undelivered messages")
		}
		return check(strings.Contains(err.Error(), "not yet in step"), err.Error())
	})
	publish(5, 10)
	await(t, standbyRun, ready)
}
