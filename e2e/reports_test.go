package e2e

import (
	"encoding/json"
	"fmt"
	"iter"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/servertest"
)

// A request is one line of a log, which a test also puts in the table requests, for SQL to answer from.
type request struct {
	time          time.Time
	addr, path    string
	status, bytes int
}

// logRequests fills that table, and returns the lines.
func logRequests(db warehouse, requests []request) iter.Seq[[]byte] {
	var lines, rows []string
	for _, r := range requests {
		lines = append(lines, fmt.Sprintf(`%s - - [%s] "GET %s HTTP/1.1" %d %d "-" "curl/8.5"`,
			r.addr, r.time.Format("02/Jan/2006:15:04:05 -0700"), r.path, r.status, r.bytes))
		rows = append(rows, fmt.Sprintf("(%d, '%s', '%s', %d, %d)", r.time.Unix(), r.addr, r.path, r.status, r.bytes))
	}
	db.Exec("CREATE TABLE requests (time DateTime('UTC'), addr String, path String, status Int64, bytes Int64) ENGINE = Memory",
		"INSERT INTO requests VALUES "+strings.Join(rows, ","))
	return messages(lines...)
}

func TestDailyReportConfig(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 1))
	var requests []request
	// Each stretch has a change of the clocks, and the site is down for two days in the middle of it.
	for _, first := range []time.Time{time.Date(2025, 3, 28, 0, 0, 0, 0, time.UTC), time.Date(2025, 10, 24, 0, 0, 0, 0, time.UTC)} {
		for minute := 0; minute < 9*24*60; minute += 10 {
			if day := minute / (24 * 60); day != 5 && day != 6 {
				requests = append(requests, request{
					time: first.Add(time.Duration(minute) * time.Minute), addr: fmt.Sprint("192.0.2.", random.IntN(100)),
					path: fmt.Sprint("/", random.IntN(1+random.IntN(20))), status: 200 + 303*(random.IntN(10)/9), bytes: 1 + random.IntN(5000),
				})
			}
		}
	}
	db := newWarehouse(t)
	log := rig.File{Path: filepath.Join(t.TempDir(), "access.log")}
	must(t, log.Publish(t.Context(), logRequests(db, requests)))
	service := shipped(t, "daily-report.yaml", db, "LOG_FILES="+log.Path)
	finish(t, start(t, service, "--set", "spouts.logs.follow=false"))

	// A request is in its own day, and makes that and the next 30 days known.
	want := db.Query(`
		SELECT day, toUnixTimestamp(toDateTime(day, 'Europe/Berlin')), toUnixTimestamp(toDateTime(day + 1, 'Europe/Berlin')),
			requests, errors, visitors, arrayMap(p -> p.2, top), arrayMap(p -> -p.1, top), arrayMap(p -> p.2, heavy), arrayMap(p -> -p.1, heavy)
		FROM (
			SELECT toDate(time, 'Europe/Berlin') + later AS day, countIf(later = 0) AS requests,
				countIf(later = 0 AND status >= 500) AS errors, uniqExactIf(addr, later = 0) AS visitors,
				sumMapIf([path], [toInt64(1)], [bytes], later = 0) AS paths,
				arraySlice(arraySort(arrayZip(arrayMap(n -> -n, paths.2), paths.1)), 1, 5) AS top,
				arraySlice(arraySort(arrayZip(arrayMap(n -> -n, paths.3), paths.1)), 1, 5) AS heavy
			FROM requests ARRAY JOIN range(31) AS later
			WHERE day <= (SELECT toDate(max(time), 'Europe/Berlin') FROM requests) GROUP BY day)
		ORDER BY day`)
	if days := strings.Count(want, "\n") + 1; days != 50 {
		t.Fatalf("SQL gives %d days", days)
	}
	expectRows(t, db, service, `SELECT day, toUnixTimestamp(window_start), toUnixTimestamp(window_end), requests, errors, visitors,
		top_paths, top_requests, heavy_paths, heavy_bytes FROM daily_report ORDER BY day`, want)
}

func TestErrorAlertConfig(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var alerts []string
	webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var alert struct{ Text string }
		if err := json.NewDecoder(r.Body).Decode(&alert); err != nil {
			t.Error(err)
		}
		mu.Lock()
		defer mu.Unlock()
		alerts = append(alerts, alert.Text)
	}))
	defer webhook.Close()

	// Windows of two seconds stand for minutes. Traffic stops once in the middle, and for good at the end.
	random := rand.New(rand.NewPCG(2, 2))
	var requests []request
	for second := range 60 {
		for range 20 {
			if second < 20 || second >= 30 {
				requests = append(requests, request{afterEight(second), "192.0.2.1", "/", 200 + 303*(random.IntN(20)/19), 1})
			}
		}
	}
	db, redis := newWarehouse(t), servertest.Redis(t)
	lines := logRequests(db, requests)
	want := strings.Split(db.Query(`
		SELECT if(requests = 0, 'No requests', format('{} of {} requests failed', errors, requests))
			|| ' in the minute from ' || formatDateTime(start, '%FT%TZ', 'UTC')
		FROM (
			SELECT toStartOfInterval(time, INTERVAL 2 SECOND) + 2 * later AS start,
				countIf(later = 0) AS requests, countIf(later = 0 AND status >= 500) AS errors
			FROM requests ARRAY JOIN range(3) AS later GROUP BY start)
		WHERE requests = 0 OR errors / requests > 0.05 ORDER BY start`), "\n")
	if len(want) < 8 || want[len(want)-1] != "No requests in the minute from 2026-03-10T08:01:02Z" {
		t.Fatalf("SQL gives %q", want)
	}

	service := shipped(t, "error-alert.yaml", db, "REDIS_URL=redis://"+redis.Addr, "ALERT_URL="+webhook.URL)
	run := start(t, service, "--set", "bolts.minutes.size=2s", "--set", "bolts.minutes.lateness=1s",
		"--set", "bolts.minutes.idle=1s", "--set", "bolts.minutes.empty=4s")
	channel := rig.Channel(redis.Addr)
	await(t, run, func() error { return channel.Subscribed(t.Context()) })
	must(t, channel.Publish(t.Context(), lines))
	await(t, run, func() error {
		mu.Lock()
		defer mu.Unlock()
		if len(alerts) < len(want) {
			return fmt.Errorf("there are %d alerts of %d", len(alerts), len(want))
		}
		return nil
	})
	must(t, run.Stop(t.Context()))
	slices.Sort(alerts)
	slices.Sort(want)
	if !slices.Equal(alerts, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(alerts, "\n"), strings.Join(want, "\n"))
	}
}
