package clickhouse_test

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/sinks/clickhouse"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// withProfiles starts a server that has a user for each profile, of the same name. A profile is a list such as
// "a=1 b=2! c<3": a value, one that may not be changed, and a value that is also the most.
func withProfiles(t *testing.T, profiles map[string]string) database {
	item := regexp.MustCompile(`(\w+)([=<])([^ !]+)(!?)`)
	var definitions, users string
	for name, list := range profiles {
		var values, constraints string
		for _, m := range item.FindAllStringSubmatch(list, -1) {
			values += fmt.Sprintf("<%s>%s</%[1]s>", m[1], m[3])
			if m[4] != "" {
				constraints += fmt.Sprintf("<%s><readonly/></%[1]s>", m[1])
			} else if m[2] == "<" {
				constraints += fmt.Sprintf("<%s><max>%s</max></%[1]s>", m[1], m[3])
			}
		}
		definitions += fmt.Sprintf("<%s>%s<constraints>%s</constraints></%[1]s>", name, values, constraints)
		users += fmt.Sprintf("<%s><password/><profile>%[1]s</profile></%[1]s>", name)
	}
	return configured(t, "", "<profiles><default/>"+definitions+"</profiles><users><default><password/></default>"+users+"</users>")
}

func configured(t *testing.T, config, users string) database {
	server := servertest.ClickHouse(t, devserver.ClickHouseOptions{HTTP: true, Files: map[string]string{
		"config.xml": "<clickhouse><users_config>users.xml</users_config>" + config + "</clickhouse>",
		"users.xml":  "<clickhouse>" + users + "</clickhouse>",
	}})
	return database{server, "clickhouse", server.Addr}
}

func (db database) as(user string) database {
	return database{db.Database, db.scheme, user + "@" + db.addr}
}

const cloudProfile = "max_partitions_per_insert_block=100! max_insert_threads=2! receive_timeout<10"

func TestAConstrainedProfileIsExact(t *testing.T) {
	exactUnder(t, map[string]string{"cloud": cloudProfile + " use_query_cache=1 compatibility=23.8"})
}

// exactUnder loses a reply under each profile, of which one is named cloud.
func exactUnder(t *testing.T, profiles map[string]string) {
	t.Parallel()
	server := withProfiles(t, profiles)
	server.table("logs", "id UInt32, time DateTime('UTC'), v UInt8 DEFAULT 1", "PARTITION BY toDate(time)")
	server.table("counts", "n UInt64", "")
	server.Exec("CREATE MATERIALIZED VIEW counter TO counts AS SELECT toUInt64(l.id >= 0) AS n FROM logs AS l")
	const n = 3000
	rows := numbered(n, daily(12), func(i int) any { return []any{nil, 1}[i%2] })
	for _, db := range []database{server, server.overHTTP()} {
		for user := range profiles {
			db.Exec("TRUNCATE logs", "TRUNCATE counts")
			proxied, proxy := db.proxied(t)
			proxy.CutReply(n * 4)
			sink := proxied.as(user).sink("logs")
			sink.Batch = whole
			letters(t, load(t, sink, "id int, time time, v int", rows...), 0)
			db.want(t, totals+" -- as "+user+"\n", thrice(n))
			if proxy.Cuts() != 1 {
				t.Errorf("no reply to %s was lost", user)
			}
		}
	}
	contains(t, check(t, withoutTime(server.as("cloud").sink("logs"))), "at most 4 inserts")
}

func withoutTime(sink *clickhouse.Sink) *clickhouse.Sink {
	sink.Omit = []string{"time"}
	return sink
}

func TestAConstraintThatDefeatsTheGuaranteeIsNamed(t *testing.T) {
	t.Parallel()
	profiles := map[string]string{
		"async_insert":                     "async_insert=1!",
		"insert_deduplication_token":       "insert_deduplication_token=x!",
		"deduplicate_insert":               "deduplicate_insert=disable!",
		"timeout_overflow_mode":            "timeout_overflow_mode=break! max_execution_time=100",
		"materialized_views_ignore_errors": "materialized_views_ignore_errors=1!",
		"min_insert_block_size_rows":       "min_insert_block_size_rows<1000",
		"max_partitions_per_insert_block":  "max_partitions_per_insert_block=0!",
	}
	db := withProfiles(t, profiles)
	db.table("logs", "id UInt32", "PARTITION BY id")
	db.counted("")
	for name := range profiles {
		contains(t, check(t, db.as(name).sink("logs")), "url: has a user whose profile", name)
	}
	sink := db.as("async_insert").sink("logs")
	sink.Delivery = clickhouse.AtLeastOnce
	load(t, sink, "id int", []any{1})
	db.want(t, totals, thrice(1))

	db.Exec("ALTER TABLE logs MODIFY SETTING async_insert = true")
	advice := check(t, db.sink("logs"))
	db.Exec(advice[strings.Index(advice, "ALTER"):strings.LastIndex(advice, ", or accept")])
	contains(t, check(t, db.sink("logs")), "delivery is exactly once")
}

func granted(name string, grants ...string) string {
	return fmt.Sprintf("<%s><password/><grants><query>GRANT %s</query></grants></%[1]s>", name, strings.Join(grants, "</query><query>GRANT "))
}

const (
	guardedSystem = "<access_control_improvements><select_from_system_db_requires_grant>true" +
		"</select_from_system_db_requires_grant></access_control_improvements>"
	showAll = "SHOW TABLES, SHOW COLUMNS ON default.*"
)

func TestCheckFindsEveryMissingGrant(t *testing.T) {
	t.Parallel()
	db := configured(t, guardedSystem, "<profiles><default/></profiles><users><default><password/></default>"+
		granted("bare", showAll)+
		granted("advised", showAll, "INSERT(id, v) ON default.logs", "SELECT(id) ON default.logs", "SELECT ON default.names", "SELECT(n) ON default.counts")+
		granted("plain", showAll, "INSERT ON default.defined")+"</users>")
	db.table("logs", "id UInt32, v UInt8 DEFAULT 1", "")
	for _, name := range []string{"names", "defined"} {
		db.table(name, "id UInt32", "")
	}
	db.counted("WHERE id NOT IN (SELECT id FROM names)")
	db.table("copies", "n UInt64", "")
	db.Exec("CREATE MATERIALIZED VIEW copier TO copies AS SELECT n FROM counts",
		"CREATE MATERIALIZED VIEW owned TO names DEFINER = default SQL SECURITY DEFINER AS SELECT id + 100 AS id FROM defined")

	for _, db := range []database{db, db.overHTTP()} {
		contains(t, check(t, db.as("bare").sink("logs")), "run GRANT INSERT(id) ON default.logs, SELECT",
			"ON default.names", "SELECT(n) ON default.counts TO the user")
		contains(t, check(t, db.as("advised").sink("logs")), "delivery is exactly once", "without GRANT SELECT ON system.parts")
		load(t, db.as("advised").sink("logs"), "id int", []any{1})
		load(t, db.as("plain").sink("defined"), "id int", []any{1})
	}
	db.want(t, "SELECT sum(n), (SELECT count() FROM names) FROM copies", "2\t2")

	// This is the answer of a server before 26.5.
	older := fronted(t, db, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if !strings.Contains(r.URL.Query().Get("query"), " input(") {
			server.ServeHTTP(w, r)
			return
		}
		w.WriteHeader(http.StatusForbidden)
		_, _ = io.WriteString(w, "Code: 497. DB::Exception: advised: Not enough privileges. To execute this query, "+
			"it's necessary to have the grant CREATE TEMPORARY TABLE ON *.*. (ACCESS_DENIED)")
	}).as("advised").sink("logs")
	older.Columns = []clickhouse.Column{{Name: "v", From: "id"}}
	contains(t, check(t, older), "run GRANT CREATE TEMPORARY TABLE ON *.* TO the user")
	contains(t, load(t, older, "id int", []any{1}).Logs(), "will pause delivery", "CREATE TEMPORARY TABLE")
}

// The engine ends a restart for a mistake in an option, and waits for anything else.
func TestWhatTheServerLacksIsNoMistakeInTheConfig(t *testing.T) {
	t.Parallel()
	db := configured(t, "", "<profiles><default/></profiles><users><default><password/></default>"+
		granted("bare", showAll)+granted("blind", "INSERT ON default.logs")+"</users>")
	db.table("logs", "id UInt32", "")
	db.counted("")
	db.Exec("CREATE TABLE forgetful (id UInt32) ENGINE = MergeTree ORDER BY id")
	elsewhere := db.sink("logs")
	elsewhere.URL += "_gone"
	task := &topology.Task{Input: tuple.MustSchema(fields("id int")...), Log: slog.Default()}
	for _, sink := range []*clickhouse.Sink{
		db.sink("gone"), db.sink("forgetful"), elsewhere, db.as("bare").sink("logs"), db.as("blind").sink("logs"), db.as("gone").sink("logs"),
	} {
		if err := option.Complete(sink); err != nil {
			t.Fatal(err)
		}
		_, err := sink.Needs(t.Context(), topology.Inquiry{})
		if err == nil {
			_, err = sink.Open(t.Context(), task)
		}
		if err == nil || errors.As(err, new(*option.Error)) || topology.IsTemporary(err) {
			t.Errorf("%s: want an error that ends a first start only, got %#v", sink.Table, err)
		}
	}
}

func TestFaultsOfDeliveryQuoteNoRow(t *testing.T) {
	overBoth(t, func(t *testing.T, db database) {
		db.table("logs", "id UInt32, text String", "")
		db.counted("")
		feeder, run := flowing(t, db, db.sink("logs"), engine.Options{}, "id int, text string", "1")
		// No trial finds the row, since the view fails only in an insert.
		db.Exec("ALTER TABLE counter MODIFY QUERY SELECT count() AS n FROM logs WHERE toUInt8(if(currentQueryID() LIKE 'downspout-%', text, '1')) > 0")
		feeder.Feed(1, "private")
		awaitLog(t, run, "CANNOT_PARSE_TEXT while pushing to view default.counter")
		if strings.Contains(run.Logs(), "private") {
			t.Errorf("a value is in the log: %s", run.Logs())
		}
		run.Kill()
	})
}
