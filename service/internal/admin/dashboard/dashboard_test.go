package dashboard_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/service"
	"github.com/downspout-go/downspout/service/internal/admin"
)

const (
	markup = "<img src=x onerror=alert(1)><b id=injected>"
	lines  = `203.0.113.7 - - [02/Jan/2026:15:04:05 +0000] "GET / HTTP/1.1" 200 5 "-" "` + markup + "\"\n</code>" + markup
	config = `
name: <i>shop</i>
http: {listen: "%s", token: sésame}
grace: 100ms
spouts:
  logs: {type: file, paths: [access.log], follow: true}
bolts:
  parse: {type: parse, input: logs, format: combined}
sinks:
  store: {type: redis, input: parse, url: "redis://%s", write: stream, key: rows, batch: {interval: 100ms}}
`
)

// serve runs the config on a log that keeps growing.
func serve(t *testing.T, config string) {
	t.Chdir(t.TempDir())
	write(t, config)
	log, err := os.Create("access.log")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var group sync.WaitGroup
	group.Go(func() { service.New().Execute(ctx, []string{"run"}, io.Discard, t.Output()) })
	group.Go(func() {
		defer log.Close()
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			_, _ = log.WriteString(lines + strings.Repeat("x", 1100) + "the end\n")
		}
	})
	t.Cleanup(func() { cancel(); group.Wait() })
}

func write(t *testing.T, config string) {
	if err := os.WriteFile("downspout.yaml", []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestTheDashboardInABrowser(t *testing.T) {
	addr, redis := devserver.FreeAddr(), servertest.Redis(t)
	idle := admin.New(admin.Settings{Listen: addr}, slog.New(slog.DiscardHandler))
	pipeline := admin.Pipeline{Name: "idle", State: t.TempDir(), Components: []admin.Component{{Name: "logs", Role: "spout"}}}
	idle.Show(pipeline)
	if err := idle.Listen(); err != nil {
		t.Fatal(err)
	}
	defer idle.Close()
	b := startBrowser(t)
	b.open(addr)
	b.await("#state", "Starting")
	pipeline.Workers, pipeline.StandingBy = 3, true
	idle.Show(pipeline)
	b.await("#state", "Standing by")
	b.await("#workers", "0 of 3 workers")
	idle.Close()
	b.await("#state", "Unreachable")

	serve(t, fmt.Sprintf(config, addr, redis.Addr))
	b.await("#name", "<i>shop</i>")
	b.await("[data-name=parse]", "rejected")
	b.await("#unlock", "http.token")
	b.expect(`document.body.textContent.includes("onerror")`, "false")
	b.do(chromedp.SendKeys("#token", "wrong\r"))
	b.await("#refusal", "not the token")
	b.expect("document.activeElement.id", "token")
	b.do(chromedp.SendKeys("#token", "sésame\r"))
	b.await("#tap td", markup)
	b.await("#letters code", "</code>"+markup)
	b.await("#letters p", "does not fit combined")
	b.expect(`document.querySelectorAll("#injected, main img, h1 i").length`, "0")
	b.await(".flowing .rate", "/s")
	b.do(chromedp.Click("[data-name=store]"))
	b.await("#meters", "rows delivered")
	b.await("#selected-name", "store")
	b.do(chromedp.EmulateViewport(360, 700))
	b.expect(`document.documentElement.scrollWidth <= innerWidth`, "true")

	b.await("#letters-size", "kept")
	b.await("#causes", "parse: ")
	b.do(chromedp.Click("#letters .more"))
	b.await("#letters code", "the end")
	b.await("#letters-pause", "Resume")
	b.eval(`window.count = document.getElementById("letters-size").textContent, window.first = document.querySelector("#letters li")`)
	b.awaitTrue(`document.getElementById("letters-size").textContent != count`)
	b.expect("first.isConnected", "true") // The count goes on during a pause, and the list stands still.
	b.do(chromedp.Click("#letters-pause"))
	b.awaitTrue("!first.isConnected")
	b.expect(`performance.getEntriesByType("resource").map(r => r.name).filter(url => !url.startsWith(origin))`, "")

	checkRates(b)
}

// checkRates feeds the page's arithmetic two readings, five seconds apart, of a chain of two tasks each.
func checkRates(b browser) {
	b.eval(`import("./rates.js").then(({Rates, bottleneck}) => window.after = (run, parse, store, storeBefore = {}) => {
		const rates = new Rates(), reading = (uptime_seconds, run, parse, store) => rates.next({running: true, run, uptime_seconds, components: [
			{name: "parse", local_tasks: 2, meters: parse}, {name: "store", local_tasks: 2, meters: store, inputs: [{from: "parse"}]}]});
		reading(10, 1, {rows_in_total: 500}, storeBefore);
		const now = reading(15, run, parse, store);
		return now[0].rowsIn + " " + bottleneck(now)?.name;
	})`)
	b.expect(`after(1, {rows_in_total: 1000, busy_nanoseconds_total: 5e9}, {})`, "100 undefined")
	b.expect(`after(1, {rows_in_total: 1000, busy_nanoseconds_total: 9e9}, {})`, "100 parse")
	b.expect(`after(1, {rows_in_total: 1000, busy_nanoseconds_total: 10e9}, {delivery_nanoseconds_total: 9e9})`, "100 store")
	b.expect(`after(2, {rows_in_total: 20}, {})`, "undefined undefined") // A reload is no negative rate.
}
