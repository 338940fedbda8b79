package e2e

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/downspout-go/downspout/internal/dev/rig"
)

// A request is one line of a log, which a test also puts in the table requests, for SQL to answer from.
type request struct {
	time          time.Time
	addr, path    string
	status, bytes int
}

func logRequests(t *testing.T, db warehouse, requests []request) rig.File {
	var lines, rows []string
	for _, r := range requests {
		lines = append(lines, fmt.Sprintf(`%s - - [%s] "GET %s HTTP/1.1" %d %d "-" "curl/8.5"`,
			r.addr, r.time.Format("02/Jan/2006:15:04:05 -0700"), r.path, r.status, r.bytes))
		rows = append(rows, fmt.Sprintf("(%d, '%s', '%s', %d, %d)", r.time.Unix(), r.addr, r.path, r.status, r.bytes))
	}
	db.Exec("CREATE TABLE requests (time DateTime('UTC'), addr String, path String, status Int64, bytes Int64) ENGINE = Memory",
		"INSERT INTO requests VALUES "+strings.Join(rows, ","))
	log := rig.File{Path: filepath.Join(t.TempDir(), "access.log")}
	must(t, log.Publish(t.Context(), messages(lines...)))
	return log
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
	service := shipped(t, "daily-report.yaml", db, "LOG_FILES="+logRequests(t, db, requests).Path)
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
