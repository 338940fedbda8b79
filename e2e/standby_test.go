package e2e

import (
	"context"
	"io"
	"os"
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

// A copy that is given the worker while ClickHouse is down reads nothing. So after both restarts each spool has a
// hole, past the checkpoint, that only the other's can fill.
func TestRestartingBothCopiesWhileClickHouseIsDownLosesNothing(t *testing.T) {
	t.Parallel()
	db, channel := newWarehouse(t, workload.Table), rig.Channel(servertest.Redis(t).Addr)
	settings := rig.Set("name=outage", "state=file://"+t.TempDir())
	services := []*rig.Service{newService(t, channel, workload.Text.Format, db), newService(t, channel, workload.Text.Format, db)}
	runs := make([]*rig.Process, len(services))
	launch := func(i int, until string) {
		logged := len(services[i].Log())
		runs[i] = start(t, services[i], settings...)
		awaitLogged(t, services[i], runs[i], logged, "msg=subscribed")
		awaitLogged(t, services[i], runs[i], logged, until)
	}
	launch(0, "msg=running")
	verify := publishSteadily(t, channel, db)
	launch(1, "in step")

	db.Kill()
	for i := range services {
		awaitLogged(t, services[i], runs[i], 0, "retrying until it works")
		logged := len(services[1-i].Log())
		must(t, runs[i].Stop(t.Context()))
		awaitLogged(t, services[1-i], runs[1-i], logged, "given workers")
		launch(i, "standing by")
	}
	must(t, db.Start(t.Context()))
	verify(runs[0])
}

func TestACopyWithAClonedLocalFolderStandsBy(t *testing.T) {
	t.Parallel()
	db, channel := newWarehouse(t, workload.Table), rig.Channel(servertest.Redis(t).Addr)
	shared := rig.Set("name=cloned", "state=file://"+t.TempDir())
	original, clone := newService(t, channel, workload.Text.Format, db), newService(t, channel, workload.Text.Format, db)
	local, clonedLocal := t.TempDir(), t.TempDir()
	originalRun := start(t, original, append(rig.Set("local="+local), shared...)...)
	awaitLogged(t, original, originalRun, 0, "msg=running")
	awaitLogged(t, original, originalRun, 0, "msg=subscribed")
	verify := publishSteadily(t, channel, db)
	db.awaitRows(t, originalRun, "logs", 1)

	must(t, os.CopyFS(clonedLocal, os.DirFS(local)))
	cloneRun := start(t, clone, append(rig.Set("local="+clonedLocal), shared...)...)
	awaitLogged(t, clone, cloneRun, 0, "standing by")
	awaitLogged(t, clone, cloneRun, 0, "in step")
	must(t, originalRun.Stop(t.Context()))
	if log := original.Log(); strings.Contains(log, "taken over") {
		t.Errorf("the clone took the worker:\n%s", log)
	}
	verify(cloneRun)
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
