package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/internal/dev/workload"
)

const reloadedConfig = `
name: reloads
state: %s
spouts:
  edge: {type: redis_pubsub, url: %s, channels: [%s], spool_size: %dGiB}
bolts:
  parse: {type: parse, input: edge, format: %q, parallelism: %d}
sinks:
  warehouse: {type: clickhouse, input: parse, url: %s, table: %s, batch: {size: %d, interval: 100ms}}
`

func TestFiftyReloadsUnderPubSubLoad(t *testing.T) {
	t.Parallel()
	for _, sharing := range []string{"alone", "shared"} {
		t.Run(sharing, func(t *testing.T) {
			t.Parallel()
			state := t.TempDir()
			if sharing == "shared" {
				state = "file://" + state
			}
			testReloads(t, state)
		})
	}
}

func testReloads(t *testing.T, state string) {
	const inPlace, restarted, refused = "applied the new batch settings in place", "msg=running", "the new config is refused"
	db, channel := newWarehouse(t, workload.Table), rig.Channel(servertest.Redis(t).Addr)
	service := newService(t, channel, workload.Text.Format, db)
	spool, parsers, batch := 1, 1, 1000
	config := func(table string) string {
		return fmt.Sprintf(reloadedConfig, state, channel.Spout()["url"], rig.Key, spool, workload.Text.Format, parsers, db.url(), table, batch)
	}
	// Each gives the file's next text, and what the log then says.
	edits := []func() (text, outcome string){
		func() (string, string) { batch += 37; return config("logs"), inPlace },
		func() (string, string) { parsers = parsers%3 + 1; return config("logs"), restarted },
		func() (string, string) { return config("logs") + "  broken: [", refused },
		func() (string, string) { return config("logs"), restarted }, // Nothing has changed, so it comes with SIGHUP.
		func() (string, string) { return config("missing"), refused },
		func() (string, string) { spool++; batch -= 50; return config("logs"), restarted },
	}
	save := func(text string) {
		must(t, os.WriteFile(service.Config+".new", []byte(text), 0o600))
		must(t, os.Rename(service.Config+".new", service.Config))
	}
	save(config("logs"))
	run := start(t, service)
	awaitLogged(t, service, run, 0, restarted)
	awaitLogged(t, service, run, 0, "msg=subscribed")
	verify := publishSteadily(t, channel, db)

	for i := range 50 {
		text, outcome := edits[i%len(edits)]()
		logged := len(service.Log())
		if save(text); i%len(edits) == 3 || i%5 > 1 {
			run.Signal(syscall.SIGHUP)
		}
		awaitLogged(t, service, run, logged, outcome)
	}
	verify(run)
	if log := service.Log(); strings.Count(log, "msg=subscribed") != 1 || strings.Contains(log, "gap") {
		t.Errorf("the subscription did not stay up:\n%s", log)
	}
}
