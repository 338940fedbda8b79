package clickhouse_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/faultproxy"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/sinks/clickhouse"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

const deduplicating = " SETTINGS non_replicated_deduplication_window = 1000"

// A database is a server, and the way that the sink reaches it.
type database struct {
	*servertest.Database
	scheme, addr string
}

// olderVersion returns the version that a test is to use, when TestCompatOlderVersions runs it under that name.
func olderVersion(t testing.TB) string {
	if names := strings.Split(t.Name(), "/"); names[0] == "TestCompatOlderVersions" {
		return names[1]
	}
	return ""
}

func start(t testing.TB) database { return startVersion(t, olderVersion(t)) }

func startVersion(t testing.TB, version string) database {
	db := servertest.ClickHouse(t, devserver.ClickHouseOptions{HTTP: true, Version: version})
	if version != "" {
		return database{db, "http", db.HTTPAddr}
	}
	return database{db, "clickhouse", db.Addr}
}

// overBoth runs a test over TCP and over HTTP, each on a server of its own.
func overBoth(t *testing.T, test func(t *testing.T, db database)) {
	t.Parallel()
	if olderVersion(t) == "" { // Older ones speak HTTP only.
		t.Run("tcp", func(t *testing.T) { test(t, start(t)) })
	}
	t.Run("http", func(t *testing.T) { test(t, start(t).overHTTP()) })
}

func (db database) overHTTP() database { return database{db.Database, "http", db.HTTPAddr} }

func (db database) proxied(t *testing.T) (database, *faultproxy.Proxy) {
	proxy, err := faultproxy.Start(db.addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(proxy.Close)
	return database{db.Database, db.scheme, proxy.Addr}, proxy
}

func (db database) sink(table string) *clickhouse.Sink {
	return &clickhouse.Sink{URL: option.Secret(db.scheme + "://" + db.addr + "/default"), Table: table}
}

// table creates a table that deduplicates.
func (db database) table(name, columns, clauses string) {
	db.Exec("CREATE TABLE " + name + " (" + columns + ") ENGINE = MergeTree " + clauses + " ORDER BY tuple()" + deduplicating)
}

// counted gives the table logs a view that counts its rows into the table counts.
func (db database) counted(where string) {
	db.table("counts", "n UInt64", "")
	db.Exec("CREATE MATERIALIZED VIEW counter TO counts AS SELECT count() AS n FROM logs " + where)
}

func (db database) want(t *testing.T, query, want string) {
	t.Helper()
	if got := db.Query(query); got != want {
		t.Errorf("%s\ngot  %q\nwant %q", query, got, want)
	}
}

// fields reads a list such as "id uint, path string".
func fields(list string) []tuple.Field {
	var fields []tuple.Field
	for item := range strings.SplitSeq(list, ", ") {
		space := strings.LastIndex(item, " ")
		field := tuple.Field{Name: item[:space]}
		if err := field.Type.UnmarshalText([]byte(item[space+1:])); err != nil {
			panic(err)
		}
		fields = append(fields, field)
	}
	return fields
}

func pipe(spout topology.Spout, sink *clickhouse.Sink) *topology.Topology {
	topo := topology.New("test")
	topo.Spout("in", spout)
	topo.Bolt("out", sink).From("in")
	return topo
}

// load runs rows into the sink, to the end.
func load(t *testing.T, sink *clickhouse.Sink, fieldList string, rows ...[]any) *topologytest.Running {
	t.Helper()
	return topologytest.Run(t, pipe(topologytest.Rows(fields(fieldList), rows...), sink))
}

// deliverUnnoticed delivers the saved batches from a copy of the state, so that the next run sends them again.
func deliverUnnoticed(t *testing.T, options engine.Options, sink *clickhouse.Sink, fieldList string) {
	t.Helper()
	copied := engine.Options{State: t.TempDir()}
	if err := os.CopyFS(copied.State, os.DirFS(options.State)); err != nil {
		t.Fatal(err)
	}
	finish(t, topologytest.Start(t, pipe(topologytest.Rows(fields(fieldList)), sink), copied))
}

// replay starts a run with no input of its own, which replays the dead letters.
func replay(t *testing.T, options engine.Options, sink *clickhouse.Sink, fieldList string) *topologytest.Running {
	t.Helper()
	saved, err := engine.OpenSaved(t.Context(), options.State)
	if err == nil {
		err = saved.RequestReplay()
	}
	if err != nil {
		t.Fatal(err)
	}
	return topologytest.Start(t, pipe(topologytest.NewFeeder(fields(fieldList)...), sink), options)
}

// numbered returns rows that start with their number, and go on with what more gives.
func numbered(n int, more ...func(i int) any) [][]any {
	rows := make([][]any, n)
	for i := range rows {
		rows[i] = []any{i}
		for _, value := range more {
			rows[i] = append(rows[i], value(i))
		}
	}
	return rows
}

// refused returns why a run with the sink does not start.
func refused(t *testing.T, sink *clickhouse.Sink, fieldList string) string {
	t.Helper()
	err := topologytest.Start(t, pipe(topologytest.Rows(fields(fieldList)), sink), engine.Options{}).Wait()
	if err == nil {
		t.Fatal("the run started")
	}
	return err.Error()
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from: %s", part, text)
		}
	}
}

func awaitLog(t *testing.T, run *topologytest.Running, text string) {
	t.Helper()
	servertest.Eventually(t, func() error {
		if !strings.Contains(run.Logs(), text) {
			return fmt.Errorf("%q was not logged", text)
		}
		return nil
	})
}

func finish(t *testing.T, run *topologytest.Running) {
	t.Helper()
	if err := run.Wait(); err != nil {
		t.Fatal(err)
	}
}

// letters returns the reasons of a run's dead letters, of which there must be n.
func letters(t *testing.T, run *topologytest.Running, n int) string {
	t.Helper()
	var reasons []string
	for _, letter := range run.DeadLetters() {
		reasons = append(reasons, letter.Reason)
	}
	if len(reasons) != n {
		t.Fatalf("%d dead letters, want %d: %.2000q", len(reasons), n, reasons)
	}
	return strings.Join(reasons, "\n")
}
