package clickhouse_test

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/bolts/transform"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/sinks/clickhouse"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

// parsed returns a topology that takes lines through a chain of bolts, the last of which is the sink.
func parsed(lines []string, bolts ...topology.Bolt) *topology.Topology {
	var rows [][]any
	for _, line := range lines {
		rows = append(rows, []any{line})
	}
	topo, previous := topology.New("test"), "in"
	topo.Spout(previous, topologytest.Rows(fields("_raw string"), rows...))
	for _, bolt := range bolts {
		topo.Bolt(previous+"x", bolt).From(previous)
		previous += "x"
	}
	return topo
}

func asJSON() *parse.Bolt { return &parse.Bolt{Format: []string{"json"}} }

func TestAddedColumnsTakeTheirDefault(t *testing.T) {
	t.Parallel()
	db := start(t)
	db.table("logs", "time DateTime('UTC'), id UInt8", "")
	options := engine.Options{State: t.TempDir()}
	var rows [][]any
	restart := func() *topologytest.Running {
		rows = append(rows, []any{"2026-03-10 08:00:00", 1, nil, "192.0.2.1"})
		spout := topologytest.Rows(fields("time time, id int, seen time, peer ip"), rows...)
		run := topologytest.Start(t, pipe(spout, db.sink("logs")), options)
		finish(t, run)
		letters(t, run, 0)
		return run
	}
	restart()
	db.Exec("ALTER TABLE logs ADD COLUMN team String, ADD COLUMN seen DateTime('UTC'), ADD COLUMN peer UInt8")
	for range 2 {
		contains(t, restart().Logs(), "take their default", "team, peer")
	}
	db.want(t, "SELECT count(), max(team), max(seen) FROM logs", "3\t\t1970-01-01 00:00:00")

	// The only time of a row is never left to its default.
	db.Exec("ALTER TABLE logs DROP COLUMN time, ADD COLUMN ts DateTime")
	err := topologytest.Start(t, pipe(topologytest.Rows(fields("time time, id int, seen time")), db.sink("logs")), options).Wait()
	if err == nil || !strings.Contains(err.Error(), `{name: "ts", from: "time"}`) {
		t.Errorf("a start with no time for the rows: %v", err)
	}
}

func TestAFirstStartNamesEveryUnfilledColumn(t *testing.T) {
	t.Parallel()
	db := start(t)
	db.table("logs", "ts DateTime('UTC'), id UInt8, team String, cost Float32, statsu UInt16", "")
	const list = "time time, id int, status int"
	sink := db.sink("logs")
	contains(t, refused(t, sink, list), `columns "ts", "team", "cost", "statsu" of`,
		`columns: [{name: "ts", from: "time"}, {name: "statsu", from: "status"}]`)
	sink.Omit = []string{clickhouse.Unfilled}
	contains(t, refused(t, sink, list), `column "ts" of`)
	sink.Omit, sink.Columns = nil, []clickhouse.Column{{Name: "ts", From: "time"}}
	contains(t, refused(t, sink, list), `columns "team", "cost", "statsu" of`, "omit: unfilled")
	sink.Omit = []string{clickhouse.Unfilled}
	load(t, sink, list, []any{"2026-03-10 08:00:00", 7, 200})
	db.want(t, "SELECT * FROM logs", "2026-03-10 08:00:00\t7\t\t0\t0")
}

func TestAMissingStatusIsNeverStoredAsZero(t *testing.T) {
	t.Parallel()
	db := start(t)
	lines := []string{`{"time":1773129600,"status":200}`, `{"time":1773129601,"code":503}`}
	run := func(sink *clickhouse.Sink) *topologytest.Running {
		return topologytest.Run(t, parsed(lines, asJSON(), sink))
	}

	made := db.sink("made")
	made.Create = true
	contains(t, letters(t, run(made), 1), "the status is missing", "DEFAULT 0")
	db.want(t, "SELECT status FROM made", "200")

	db.table("mapped", "response Int32", "")
	mapped := db.sink("mapped")
	mapped.Columns = []clickhouse.Column{{Name: "response", From: "status"}}
	letters(t, run(mapped), 1)

	db.table("defaulted", "status UInt16 DEFAULT 0", "")
	db.table("nullable", "status Nullable(UInt16)", "")
	letters(t, run(db.sink("defaulted")), 0)
	letters(t, run(db.sink("nullable")), 0)
	db.want(t, "SELECT status FROM defaulted ORDER BY status", "0\n200")
	db.want(t, "SELECT status FROM nullable ORDER BY status", "200\n\\N")
}

func TestDatesAndZones(t *testing.T) {
	_ = time.Local.String()            // Go reads TZ once, and the other tests keep the real one.
	t.Setenv("TZ", "America/New_York") // for the server
	db := start(t)
	db.want(t, "SELECT timezone()", "America/New_York")
	const late = "2026-03-10T23:30:00Z"
	for i, c := range []struct{ zone, columnType, written, want string }{
		{"Europe/Berlin", "Date", "2026-03-10", "2026-03-10"},
		{"Europe/Berlin", "Nullable(Date32)", "1950-03-10", "1950-03-10"},
		{"America/Sao_Paulo", "Date", "2018-11-04", "2018-11-04"}, // That day had no midnight.
		{"", "Date", "2026-03-10", "2026-03-10"},
		{"", "Date", "2026-03-10T02:00:00Z", "2026-03-09"},
		{"", "Array(Date)", "2026-03-10T02:00:00Z", "['2026-03-09']"},
		{"UTC", "Date", "2026-03-10T02:00:00Z", "2026-03-10"},
		{"Europe/Berlin", "Date", late, "2026-03-11"},
		{"", "DateTime", "2026-03-10 08:00:00", "2026-03-10 08:00:00"},
		{"", "DateTime64(1, 'Asia/Tokyo')", "2026-03-10 08:00:00.5", "2026-03-10 08:00:00.5"},
		{"", "DateTime('Asia/Tokyo')", late, "2026-03-11 08:30:00"},
		{"UTC", "DateTime('Asia/Tokyo')", "2026-03-10 08:00:00", "2026-03-10 17:00:00"},
	} {
		name := "t" + string(rune('a'+i))
		db.table(name, "v "+c.columnType, "")
		line := []string{`{"v":"` + c.written + `"}`}
		// The parse bolt converts the value, or else leaves it as text for the sink.
		for _, asked := range []string{"", "v string"} {
			bolt := &parse.Bolt{Format: []string{"json"}, Zone: c.zone}
			if asked != "" {
				bolt.Fields = []parse.Field{{Name: "v", Type: fields(asked)[0].Type}}
			}
			letters(t, topologytest.Run(t, parsed(line, bolt, db.sink(name))), 0)
		}
		if got := db.Query("SELECT v FROM " + name); got != c.want+"\n"+c.want {
			t.Errorf("%s into %s with zone %q is %q, want %s twice", c.written, c.columnType, c.zone, got, c.want)
		}
	}

	// A day goes by the DateTime that the same field fills, and a copy of a time keeps its zone.
	db.table("both", "day Date, time DateTime('Asia/Tokyo')", "")
	sink := db.sink("both")
	sink.Columns = []clickhouse.Column{{Name: "day", From: "time"}}
	topologytest.Run(t, parsed([]string{`{"time":"2026-03-10 01:00:00"}`}, asJSON(), sink))
	db.want(t, "SELECT * FROM both", "2026-03-10\t2026-03-10 01:00:00")

	db.table("copied", "day Date", "")
	topologytest.Run(t, parsed([]string{`{"time":"2026-03-10"}`}, &parse.Bolt{Format: []string{"json"}, Zone: "Europe/Berlin"},
		&transform.Bolt{Fields: []transform.Field{{Name: "day", Expr: "time"}}}, db.sink("copied")))
	db.want(t, "SELECT * FROM copied", "2026-03-10")
}

func TestAddedColumnsNeedNoRecordWhenTheStateIsShared(t *testing.T) {
	t.Parallel()
	db := start(t)
	db.table("logs", "id UInt8, team String", "")
	sink := db.sink("logs")
	if err := option.Complete(sink); err != nil {
		t.Fatal(err)
	}
	fits := func(ran bool) bool {
		task := &topology.Task{Input: tuple.MustSchema(fields("id int")...), Log: slog.Default(), Dir: t.TempDir(), Shared: true, Ran: ran}
		_, err := sink.Check(t.Context(), task)
		return err == nil
	}
	if fits(true) {
		t.Error("an empty table was taken for one that the sink has filled")
	}
	db.Exec("INSERT INTO logs (id) VALUES (1)")
	if first, later := fits(false), fits(true); first || !later {
		t.Errorf("it fits a first start: %t, and a later one: %t", first, later)
	}
}
