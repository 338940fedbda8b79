package clickhouse_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/sinks/clickhouse"
	"github.com/downspout-go/downspout/topologytest"
)

const (
	requestFields  = "id int, request string, method string, uri string, path string, query string, protocol string"
	requestColumns = "id UInt32, request String, method String, uri String, path String, query String, protocol String"
	requestAnswers = "SELECT id, request, method, uri, path, query, protocol FROM "
)

func (db database) creating(table string, design clickhouse.Design) *clickhouse.Sink {
	sink := db.sink(table)
	sink.Design = &design
	return sink
}

func (db database) definition(table string) string {
	return db.Query("SELECT create_table_query FROM system.tables WHERE name = '" + table + "'")
}

func TestDerivedColumnsAnswerAsStoredOnesDo(t *testing.T) {
	overBoth(t, func(t *testing.T, db database) {
		requests := []string{
			"GET /a?b=c HTTP/1.1", "GET /a HTTP/1.1", "GET /a b?c d HTTP/2.0", "GET /a?b?c HTTP/1.1", // These are derived.
			"GET /a? HTTP/1.1", "GET  /a HTTP/1.1", "GET /old", "GET http://example.test:80/a?b HTTP/1.1", `\x16\x03\x01\xff`, "", "-", "HELLO",
		}
		var lines []string
		for id, request := range requests {
			lines = append(lines, fmt.Sprintf(`%d "%s"`, id, request))
		}
		db.table("plain", requestColumns, "")
		for _, sink := range []*clickhouse.Sink{db.sink("plain"), db.creating("made", clickhouse.Design{})} {
			for range 2 { // The second run finds the table, and asks only for its fields.
				format := &parse.Bolt{Format: []string{`$id "$request"`}}
				letters(t, topologytest.Run(t, parsed(lines, format, sink)), 0)
			}
		}
		const inOrder = " ORDER BY toUInt32(id)"
		db.want(t, requestAnswers+"made"+inOrder, db.Query(requestAnswers+"plain"+inOrder))
		db.want(t, "SELECT count(), count(uri_verbatim), count(request_verbatim) FROM made WHERE toUInt32(id) < 4", "8\t0\t0")
	})
}

func TestDerivedColumnsKeepFieldsThatDisagree(t *testing.T) {
	t.Parallel()
	db := start(t)
	random := rand.New(rand.NewPCG(1, 1))
	piece := func(int) any {
		return []any{nil, "", "a", "?", " ", "a?a", "a?", "a a a", "  ", "a  "}[random.IntN(10)]
	}
	rows := numbered(5000, piece, piece, piece, piece, piece, piece)
	db.table("plain", requestColumns, "")
	load(t, db.sink("plain"), requestFields, rows...)
	want := db.Query(requestAnswers + "plain ORDER BY id")

	made := db.creating("made", clickhouse.Design{})
	load(t, made, requestFields)
	db.table("uris", "id UInt32, request String, uri String", "")
	db.Exec("CREATE MATERIALIZED VIEW copier TO uris AS SELECT assumeNotNull(id) AS id, request, uri FROM made")
	load(t, made, requestFields, rows...)
	db.want(t, requestAnswers+"made ORDER BY id", want)
	db.want(t, "SELECT * FROM uris ORDER BY id", db.Query("SELECT id, request, uri FROM plain ORDER BY id"))
	db.want(t, "SELECT count(uri_verbatim) < 5000, count(request_verbatim) < 5000 FROM made", "1\t1")

	// A part that is no longer stored leaves the whole as it was.
	db.Exec("TRUNCATE TABLE made")
	made.Omit = []string{"query", "method"}
	load(t, made, requestFields, rows...)
	db.want(t, "SELECT id, request, uri FROM made ORDER BY id", db.Query("SELECT id, request, uri FROM plain ORDER BY id"))
}

func TestABatchSavedForStoredColumnsFillsDerivedOnes(t *testing.T) {
	t.Parallel()
	db := start(t)
	db.table("logs", requestColumns, "")
	options := engine.Options{State: t.TempDir()}
	feeder := topologytest.NewFeeder(fields(requestFields)...)
	run := topologytest.Start(t, pipe(feeder, db.sink("logs")), options)
	<-run.Engine().Running()
	db.Exec("DROP TABLE logs")
	feeder.Feed(1, "HELLO", nil, "/odd", nil, nil, nil)
	awaitLog(t, run, "does not exist")
	run.Engine().Kill()
	_ = run.Wait()

	finish(t, topologytest.Start(t, pipe(topologytest.Rows(fields(requestFields)), db.creating("logs", clickhouse.Design{})), options))
	db.want(t, "SELECT request, uri FROM logs", "HELLO\t/odd")
}

func TestStrayTimesMakeNoMoreParts(t *testing.T) {
	t.Parallel()
	db := start(t)
	sink := db.creating("logs", clickhouse.Design{})
	load(t, sink, "id int, time time", numbered(200, func(i int) any { return time.Date(2026, time.Month(-i), 1, 0, 0, 0, 0, time.UTC) })...)
	db.want(t, "SELECT sum(rows), max(max_block_number) <= 2 FROM system.parts WHERE table = 'logs' AND active", "200\t1")
}

func TestCreateTakesADesign(t *testing.T) {
	t.Parallel()
	db := start(t)
	const list = "time time, host string, " + requestFields
	row := func(at time.Time) []any {
		return []any{at, "example.test", 1, "GET /?a HTTP/1.1", "GET", "/?a", "/", "a", "HTTP/1.1"}
	}
	type design = clickhouse.Design
	for i, c := range []struct {
		design design
		want   string
	}{
		{design{TTL: "30d"}, "PARTITION BY toYYYYMM(time) ORDER BY time TTL toDateTime(time) + toIntervalDay(30)"},
		{design{TTL: "6 Months", PartitionBy: "toDate(time)"}, "PARTITION BY toDate(time)|toIntervalMonth(6)"},
		{design{TTL: "toDate(time) + INTERVAL 1 YEAR DELETE WHERE id = 7"}, "toIntervalYear(1) WHERE id = 7"},
		{design{OrderBy: []string{"host", "toStartOfHour(time)", "uri", "id"}}, "`uri` String CODEC|`request` String ALIAS|(host, toStartOfHour(time), uri, id)"},
		{design{OrderBy: []string{"(host, time)"}}, "ORDER BY (host, time)"},
		{design{Types: []clickhouse.ColumnType{{Name: "request", Type: "String"}, {Name: "id", Type: "UInt8"}}}, "`request` String CODEC|`id` UInt8"},
	} {
		name := fmt.Sprint("logs", i)
		letters(t, load(t, db.creating(name, c.design), list, row(time.Now())), 0)
		contains(t, db.definition(name), strings.Split(c.want, "|")...)
		db.want(t, "SELECT request, uri FROM "+name, "GET /?a HTTP/1.1\t/?a")
	}
	load(t, db.sink("logs0"), list, row(time.Now().AddDate(0, 0, -31)))
	db.Exec("OPTIMIZE TABLE logs0 FINAL")
	db.want(t, "SELECT count() FROM logs0", "1")

	for _, c := range []struct {
		design design
		want   string
	}{
		{design{TTL: "30m"}, `create.ttl: cannot be "30m"`},
		{design{TTL: "30"}, "create.ttl: cannot be"},
		{design{TTL: "0d"}, "create.ttl: cannot be"},
		{design{TTL: "30d"}, `create.ttl: counts from the field "time"`},
		{design{TTL: "tme + INTERVAL 1 DAY"}, "create.ttl: |tme"},
		{design{OrderBy: []string{"idd"}}, "create.order_by: |idd"},
		{design{PartitionBy: "toDate(tme)"}, "create.partition_by: |tme"},
		{design{Types: []clickhouse.ColumnType{{Name: "idd", Type: "UInt8"}}}, `create.types.0.name: |did you mean "id"`},
		{design{Types: []clickhouse.ColumnType{{Name: "id", Type: "Uint9"}}}, "create.types.0.type: |Uint9"},
		{design{Cluster: "nowhere"}, `create.cluster: the server knows no cluster "nowhere"`},
	} {
		contains(t, check(t, db.creating("wrong", c.design)), strings.Split(c.want, "|")...)
	}
}
