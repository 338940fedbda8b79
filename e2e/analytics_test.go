package e2e

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/downspout-go/downspout/internal/dev/rig"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/internal/dev/workload"
)

func afterEight(seconds int) time.Time {
	return time.Date(2026, time.March, 10, 8, 0, seconds, 0, time.UTC)
}

func curlLine(seconds int, addr, path string, status int, suffix string) string {
	return fmt.Sprintf(`%s - - [%s] "GET %s HTTP/1.1" %d 100 "-" "curl/8.5"%s`,
		addr, afterEight(seconds).Format("02/Jan/2006:15:04:05 -0700"), path, status, suffix)
}

// analytics returns a service on a shipped config that reads a topic. The broker is shared, so the group needs a name of its own.
func analytics(t *testing.T, config string, db warehouse, topic *rig.Topic, env ...string) *rig.Service {
	return shipped(t, config, db, append(env, "KAFKA_BROKER="+topic.Broker, "KAFKA_TOPIC="+topic.Name, "DOWNSPOUT_NAME=e2e-"+strings.ToLower(rand.Text()))...)
}

func expectRows(t *testing.T, db warehouse, service *rig.Service, query, want string) {
	t.Helper()
	if got := db.Query(query); got != want {
		t.Errorf("got\n%.1000s\nwant\n%.1000s\nlog:\n%s", got, want, service.Log())
	}
	if letters, err := service.Command("dlq", "list").Output(); err != nil || len(letters) > 0 {
		t.Errorf("dead letters: %v %.1000s", err, letters)
	}
}

func TestRequestsWithEventsConfig(t *testing.T) {
	t.Parallel()
	db, redis, topic := newWarehouse(t), servertest.Redis(t), newTopic(t, 2)
	service, channel := analytics(t, "requests-with-events.yaml", db, topic, "REDIS_URL=redis://"+redis.Addr), rig.Channel(redis.Addr)
	request := func(seconds int, id string) string { return curlLine(seconds, "192.0.2.1", "/"+id, 200, " "+id) }
	event := func(seconds int, id, name string) string {
		return fmt.Sprintf(`{"time":%q,"req":%q,"event":%q,"user_id":"u1"}`, afterEight(seconds).Format(time.RFC3339), id, name)
	}
	command(t, service, "check")
	run := start(t, service)
	await(t, run, func() error { return channel.Subscribed(t.Context()) })
	must(t, channel.Publish(t.Context(), messages(request(0, "two"), request(1, "none"), request(2, "slow"), request(3, "one"))))
	must(t, topic.Publish(t.Context(), messages(event(2, "one", "login"))))
	db.awaitRows(t, run, "requests_with_events", 1)

	// The next run finds the table, and so asks for other fields and types than those of the held requests.
	run.Kill()
	run = start(t, service)
	must(t, topic.Publish(t.Context(), messages(event(1, "two", "cart"), event(30, "two", "paid"), event(33, "slow", "too late"), event(600, "other", "later"))))
	db.awaitRows(t, run, "requests_with_events", 5) // The last two come once the silent channel counts as idle.
	must(t, run.Stop(t.Context()))
	expectRows(t, db, service, "SELECT path, event, user_id, toSecond(event_time) FROM requests_with_events ORDER BY time, event",
		"/two\tcart\tu1\t1\n/two\tpaid\tu1\t30\n/none\t\t\t\\N\n/slow\t\t\t\\N\n/one\tlogin\tu1\t2")
}

func TestTrafficConfigOnAWeeksBacklog(t *testing.T) {
	t.Parallel()
	const rows, apart = 60_000, 10 * time.Second
	db := newWarehouse(t, "CREATE TABLE lines (line String) ENGINE = Memory")
	topic, load := newTopic(t, 4), workload.New(1)
	service := analytics(t, "traffic-per-minute.yaml", db, topic)
	var lines []string
	for id := range rows {
		e := load.Event(uint64(id))
		e.Time = afterEight(-int(e.Millis % 50)).Add(time.Duration(id) * apart)
		e.URI = []string{"/", "/users/42?tab=1", "/users/7"}[e.Bytes%3]
		lines = append(lines, fmt.Sprintf("%s %.3f", workload.Combined.Append(nil, e), float64(e.Millis)/1000))
	}
	must(t, db.Conn.Exec(t.Context(), "INSERT INTO lines VALUES ('"+strings.Join(lines, "'), ('")+"')"))

	must(t, topic.Publish(t.Context(), messages(lines[:rows/2]...)))
	run := start(t, service)
	db.awaitRows(t, run, "traffic_per_minute", 1)
	run.Kill()
	must(t, topic.Publish(t.Context(), messages(append(lines[rows/2:], curlLine(rows*10+3600, "192.0.2.1", "/", 200, " 0.1"))...)))
	finish(t, start(t, service, "--drain"))
	expectRows(t, db, service, "SELECT toDateTime(window_start, 'UTC'), route, requests, errors, bytes, p95 FROM traffic_per_minute ORDER BY 1, 2",
		db.Query(`WITH splitByChar(' ', line) AS word
		SELECT toStartOfMinute(parseDateTime(word[4], '[%d/%b/%Y:%H:%i:%s', 'UTC')), if(word[7] = '/', '/', '/users/:id'), count(),
			countIf(word[9] >= '500'), sum(toUInt64(word[10])), quantileExact(0.95)(toDecimal64(word[-1], 3))
		FROM lines GROUP BY 1, 2 ORDER BY 1, 2`))
}

func TestVisitorSessionsConfig(t *testing.T) {
	t.Parallel()
	db, topic := newWarehouse(t), newTopic(t, 1)
	service := analytics(t, "visitor-sessions.yaml", db, topic)
	visit := func(minute int, addr, path string) string { return curlLine(60*minute, addr, path, 200, "") }
	for _, lines := range [][]string{
		{visit(0, "192.0.2.1", "/home"), visit(0, "192.0.2.1", "/app.js"), visit(1, "2001:db8::1", "/"), visit(30, "192.0.2.1", "/cart")},
		{visit(40, "2001:db8::1", "/again"), visit(59, "192.0.2.1", "/cart"), visit(200, "192.0.2.9", "/still-open")},
	} {
		must(t, topic.Publish(t.Context(), messages(lines...)))
		finish(t, start(t, service, "--drain"))
	}
	expectRows(t, db, service, `SELECT remote_addr, toMinute(window_start), toMinute(window_end), requests, pages, entry_page, exit_page, top_pages, bytes
		FROM visitor_sessions ORDER BY window_start`,
		"192.0.2.1\t0\t59\t4\t3\t/home\t/cart\t['/cart','/app.js','/home']\t400\n"+
			"2001:db8::1\t1\t1\t1\t1\t/\t/\t['/']\t100\n2001:db8::1\t40\t40\t1\t1\t/again\t/again\t['/again']\t100")
}
