package keyed_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/bolts/dedupe"
	"github.com/downspout-go/downspout/bolts/internal/keyed"
	"github.com/downspout-go/downspout/bolts/join"
	"github.com/downspout-go/downspout/bolts/window"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/devserver"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

// The streams a, b and c have these columns, with the stream's name for x. In ClickHouse time is t, in milliseconds.
func fieldsOf(stream string) []tuple.Field {
	return []tuple.Field{
		{Name: "time", Type: tuple.Time}, {Name: "k", Type: tuple.String}, {Name: "j", Type: tuple.Int}, {Name: stream + "_id", Type: tuple.Int},
		{Name: stream + "_n", Type: tuple.Int}, {Name: stream + "_f", Type: tuple.Float}, {Name: stream + "_s", Type: tuple.String},
	}
}

const (
	steps       = 8
	rowsPerStep = 100
	stepMillis  = 60_000
	disorder    = 50_000          // within the default lateness
	epochMillis = 900_000_000_000 // before the fake clock's start
)

// makeStream returns rows with skewed keys and nulls. No two have the same time, which would leave SQL a choice.
func makeStream(random *rand.Rand) [][]any {
	orNull := func(value any) any {
		if random.IntN(12) == 0 {
			return nil
		}
		return value
	}
	var rows [][]any
	taken := map[int64]bool{}
	for id := range steps * rowsPerStep {
		// Times on a coarse grid often lie exactly on a window's edge or a join's bound.
		t := (epochMillis + int64(id*stepMillis/rowsPerStep) - random.Int64N(disorder)) / 250 * 250
		for taken[t] {
			t++
		}
		taken[t] = true
		rows = append(rows, []any{
			time.UnixMilli(t), orNull(fmt.Sprint("k", random.IntN(1+random.IntN(40)))), random.IntN(2), id,
			orNull(random.IntN(2000) - 500), orNull(float64(random.IntN(4000)-1000) / 8), orNull(fmt.Sprint("s", random.IntN(1+random.IntN(20)))),
		})
	}
	return rows
}

func load(db *servertest.Database, stream string, rows [][]any) {
	var values []string
	for _, row := range rows {
		var cells []string
		for _, value := range row {
			switch value := value.(type) {
			case nil:
				cells = append(cells, "NULL")
			case time.Time:
				cells = append(cells, fmt.Sprint(value.UnixMilli()))
			default:
				cells = append(cells, fmt.Sprintf("'%v'", value))
			}
		}
		values = append(values, "("+strings.Join(cells, ",")+")")
	}
	db.Exec(
		strings.ReplaceAll("CREATE TABLE % (t Int64, k Nullable(String), j Int64, %_id Int64, %_n Nullable(Int64), %_f Nullable(Float64), %_s Nullable(String)) ENGINE = Memory", "%", stream),
		"INSERT INTO "+stream+" VALUES "+strings.Join(values, ","))
}

// A question is asked of a topology, whose last bolt is named q, and of ClickHouse.
type question struct {
	name    string
	build   func(add adder)
	stream  string // of q, with its dot
	columns string
	sql     string
	inOrder bool // the answer depends on the order of arrival, so each stream has one partition
}

type adder func(name string, bolt topology.Bolt, inputs ...string)

var aggregates = []window.Aggregate{
	{Name: "rows", Function: "count"}, {Name: "ns", Function: "count", Field: "a_n"},
	{Name: "sum", Function: "sum", Field: "a_n"}, {Name: "fsum", Function: "sum", Field: "a_f"}, {Name: "avg", Function: "avg", Field: "a_f"},
	{Name: "min", Function: "min", Field: "a_n"}, {Name: "max", Function: "max", Field: "a_f"},
	{Name: "first", Function: "first", Field: "a_s"}, {Name: "last", Function: "last", Field: "a_n"},
	{Name: "distinct", Function: "distinct", Field: "a_s"}, {Name: "approx", Function: "approx_distinct", Field: "a_n"},
	{Name: "p90", Function: "quantile", Field: "a_f", Level: 0.9}, {Name: "top", Function: "top", Field: "a_s", K: 3},
}

// newerAggregates are those that the first release's saved state does not have.
var newerAggregates = []window.Aggregate{
	{Name: "some", Function: "count", Where: "a_n > 500"}, {Name: "some_sum", Function: "sum", Field: "a_f", Where: "a_n > 500"},
	{Name: "often", Function: "top", Field: "a_s", K: 2, Counts: "how_often"},
	{Name: "heavy", Function: "top", Field: "a_s", K: 2, Weight: "a_n", Counts: "how_heavy"},
	{Name: "earliest", Function: "first", Field: "a_n", K: 3}, {Name: "latest", Function: "last", Field: "a_n", K: 2, Where: "j == 1"},
}

const (
	aggregateColumns = " rows ns sum fsum avg min max first last distinct approx p90 top" +
		" some some_sum how_often heavy how_heavy earliest latest"
	aggregateSQL = `count(), count(a_n), sum(a_n), sum(a_f), avg(a_f), min(a_n), max(a_f), argMin(a_s, t), argMax(a_n, t),
		uniqExact(a_s), uniqExact(a_n), quantileExact(0.9)(a_f),
		toJSONString(arraySlice(arraySort(s -> (-countEqual(groupArray(a_s), s), s), arrayDistinct(groupArray(a_s))), 1, 3)),
		countIf(a_n > 500), sumIf(a_f, a_n > 500),
		arraySlice(arrayReverseSort(sumMapIf([assumeNotNull(a_s)], [1], a_s IS NOT NULL).2), 1, 2),
		toJSONString(arrayMap(p -> p.2, ` + heaviest + `)), arrayMap(p -> -p.1, ` + heaviest + `),
		arrayMap(p -> p.2, arraySlice(arraySort(groupArrayIf((t, assumeNotNull(a_n)), a_n IS NOT NULL)), 1, 3)),
		arrayMap(p -> p.2, arrayReverse(arraySlice(arrayReverseSort(groupArrayIf((t, assumeNotNull(a_n)), a_n IS NOT NULL AND j = 1)), 1, 2)))`
	// sumMap leaves out a sum of zero, so each weight gets a thousandth more, which is rounded away again.
	weighed  = "sumMapIf([assumeNotNull(a_s)], [assumeNotNull(a_n) * 1000 + 1], a_s IS NOT NULL AND a_n IS NOT NULL)"
	heaviest = "arraySlice(arraySort(arrayMap((s, w) -> (-toInt64(floor(w / 1000)), s), " + weighed + ".1, " + weighed + ".2)), 1, 2)"
	nearB    = " a.k = b.k AND abs(b.t - a.t) <= 10000"
	nearC    = " a.k = c.k AND abs(c.t - a.t) <= 10000"
)

func windowQuestion(name string, bolt window.Bolt, sql string) question {
	return question{
		name: name, columns: "window_start window_end " + strings.Join(bolt.By, " ") + aggregateColumns, sql: sql, inOrder: bolt.Count > 0,
		build: func(add adder) {
			fresh := bolt
			fresh.Aggregates = slices.Concat(aggregates, newerAggregates)
			add("q", &fresh, "a")
		},
	}
}

// emptyQuestion has windows of so many panes of 10 s, and two empty ones after each that has tuples.
func emptyQuestion(name string, panes int) question {
	return question{
		name: name, columns: "window_start k rows top",
		build: func(add adder) {
			add("q", &window.Bolt{
				By: []string{"k"}, Size: time.Duration(panes) * 10 * time.Second, Slide: 10 * time.Second, Empty: 20 * time.Second,
				Aggregates: []window.Aggregate{{Name: "rows", Function: "count"}, {Name: "top", Function: "max", Field: "a_id"}},
			}, "a")
		},
		sql: fmt.Sprintf(`SELECT t - t %% 10000 + 10000 * (2 - back) AS w, k, countIf(back >= 2), maxIf(toNullable(a_id), back >= 2)
			FROM a ARRAY JOIN range(%d) AS back WHERE w <= (SELECT max(t) FROM a) GROUP BY w, k`, panes+2),
	}
}

func joinQuestion(name string, bolt join.Bolt, inputs, sql string) question {
	return question{
		name: name, columns: "time k " + strings.ReplaceAll(inputs+" ", " ", "_id ") + "b_s", sql: sql,
		build: func(add adder) {
			fresh := bolt
			add("q", &fresh, strings.Fields(inputs)...)
		},
	}
}

func questions() []question {
	k, within := []string{"k"}, 10*time.Second
	const (
		two      = "SELECT coalesce(a.t, b.t), coalesce(a.k, b.k), a_id, b_id, b_s FROM a "
		three    = "SELECT coalesce(a.t, b.t, c.t), coalesce(a.k, b.k, c.k), a_id, b_id, c_id, b_s FROM a "
		numbered = "(SELECT *, row_number() OVER (PARTITION BY k ORDER BY a_id) - 1 AS n, count() OVER (PARTITION BY k) AS total FROM a)"
		sessions = `(SELECT *, sum(opens) OVER (PARTITION BY k ORDER BY t) AS session FROM
			(SELECT *, t - lagInFrame(t) OVER (PARTITION BY k ORDER BY t) > 10000 AS opens FROM a))`
	)
	expired := joinQuestion("expired", join.Bolt{By: k, Kind: "left", Within: within}, "a b", two+"RIGHT JOIN b ON"+nearB+" WHERE a_id IS NULL")
	expired.stream = ".expired"
	return []question{
		windowQuestion("tumbling", window.Bolt{By: []string{"k", "j"}, Size: time.Minute},
			"SELECT t - t % 60000 AS w, w + 60000, k, j, "+aggregateSQL+" FROM a GROUP BY w, k, j"),
		windowQuestion("no key", window.Bolt{Size: 45 * time.Second},
			"SELECT t - t % 45000 AS w, w + 45000, "+aggregateSQL+" FROM a GROUP BY w"),
		windowQuestion("sliding", window.Bolt{By: k, Size: time.Minute, Slide: 15 * time.Second},
			"SELECT t - t % 15000 - 15000 * back AS w, w + 60000, k, "+aggregateSQL+" FROM a ARRAY JOIN range(4) AS back GROUP BY w, k"),
		windowQuestion("sessions", window.Bolt{By: k, Gap: 10 * time.Second},
			"SELECT min(t), max(t), k, "+aggregateSQL+" FROM "+sessions+" GROUP BY k, session"),
		windowQuestion("count", window.Bolt{By: k, Count: 7},
			"SELECT min(t), max(t), k, "+aggregateSQL+" FROM "+numbered+" GROUP BY k, intDiv(n, 7)"),
		windowQuestion("sliding count", window.Bolt{By: k, Count: 9, CountSlide: 3},
			"SELECT min(t), max(t), k, "+aggregateSQL+" FROM "+numbered+" ARRAY JOIN range(3) AS on WHERE intDiv(n, 3) + on <= intDiv(total - 1, 3) GROUP BY k, intDiv(n, 3) + on"),
		emptyQuestion("empty", 1), emptyQuestion("empty and sliding", 3),
		joinQuestion("inner", join.Bolt{By: []string{"k", "j"}, Kind: "inner", Within: within}, "a b", two+"JOIN b ON a.j = b.j AND"+nearB),
		joinQuestion("left", join.Bolt{By: k, Kind: "left", Within: within}, "a b", two+"LEFT JOIN b ON"+nearB),
		joinQuestion("full", join.Bolt{By: k, Kind: "full", Within: within}, "a b", two+"FULL JOIN b ON"+nearB),
		expired,
		joinQuestion("inner of three", join.Bolt{By: k, Kind: "inner", Within: within}, "a b c", three+"JOIN b ON"+nearB+" JOIN c ON"+nearC),
		joinQuestion("full of three", join.Bolt{By: k, Kind: "full", Within: within}, "a b c", three+"FULL JOIN b ON"+nearB+" FULL JOIN c ON"+nearC),
		joinQuestion("latest", join.Bolt{By: k, Kind: "left", Match: "latest"}, "a b", two+"ASOF LEFT JOIN b ON a.k = b.k AND a.t >= b.t"),
		joinQuestion("latest within", join.Bolt{By: k, Kind: "inner", Match: "latest", Within: within}, "a b",
			two+"ASOF JOIN b ON a.k = b.k AND a.t >= b.t WHERE a.t - b.t <= 10000"),
		{
			name: "once", columns: "time a_id b_n",
			build: func(add adder) {
				add("q", &join.Bolt{
					By: []string{"a_id"}, Keys: []join.Key{{Input: "b", By: []string{"b_id"}}}, Kind: "full", Match: "once", Within: within,
				}, "a", "b")
			},
			sql: "SELECT coalesce(a.t, b.t), coalesce(a_id, b_id), b_n FROM a FULL JOIN b ON a_id = b_id AND abs(a.t - b.t) <= 10000",
		},
		{
			name: "windows behind a left join", columns: "time k rows matched",
			build: func(add adder) {
				add("joined", &join.Bolt{By: k, Kind: "left", Within: within}, "a", "b")
				add("short", &window.Bolt{By: k, Size: 5 * time.Second, Lateness: -1, Aggregates: []window.Aggregate{
					{Name: "rows", Function: "count"}, {Name: "matched", Function: "count", Field: "b_id"},
				}}, "joined")
				add("q", &window.Bolt{By: k, Size: time.Minute, Lateness: -1, Aggregates: []window.Aggregate{
					{Name: "rows", Function: "sum", Field: "rows"}, {Name: "matched", Function: "sum", Field: "matched"},
				}}, "short")
			},
			sql: "SELECT a.t - a.t % 60000 AS w, a.k, count(), count(b_id) FROM a LEFT JOIN b ON" + nearB + " GROUP BY w, a.k",
		},
		{
			name: "dedupe", columns: "k j",
			build: func(add adder) { add("q", &dedupe.Bolt{By: []string{"k", "j"}, Within: time.Hour}, "a") },
			sql:   "SELECT DISTINCT k, j FROM a",
		},
	}
}

// merge is a bolt that passes on what its inputs, the partitions of one stream, give it.
type merge struct{}

func (merge) Declare(d *topology.Declaration) error {
	d.Stream(topology.Default, d.Inputs[0].Schema.Fields()...)
	return nil
}

func (m merge) Open(context.Context, *topology.Task) (topology.Executor, error) { return m, nil }

func (merge) Execute(_ context.Context, in *tuple.Frame, out topology.Output) error {
	keyed.Pass(in, tuple.Sequence(in.Len()), out, topology.Default)
	return nil
}

func TestAnswersEqualClickHouses(t *testing.T) {
	db := servertest.ClickHouse(t, devserver.ClickHouseOptions{})
	random, streams := rand.New(rand.NewPCG(4, 4)), map[string][][]any{}
	for _, name := range []string{"a", "b", "c"} {
		streams[name] = makeStream(random)
		load(db, name, streams[name])
	}
	for i, q := range questions() {
		want := strings.Split(db.Query(q.sql+" SETTINGS join_use_nulls = 1"), "\n")
		if slices.Sort(want); len(want) < 10 {
			t.Fatalf("%s has too small an answer to prove anything: %q", q.name, want)
		}
		// Each list is the parallelism of one start after another, with a kill in between.
		for _, starts := range [][]int{{1}, {2}, {7}, {1, 1, 2}, {2, 2, 7}, {7, 7, 1}} {
			t.Run(fmt.Sprint(q.name, starts), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					got := answer(t, q, streams, starts, rand.New(rand.NewPCG(uint64(i), uint64(starts[0]*len(starts)))))
					if slices.Sort(got); !slices.Equal(got, want) {
						t.Errorf("%d rows, want %d\nextra   %q\nmissing %q", len(got), len(want), lacking(got, want), lacking(want, got))
					}
				})
			})
		}
	}
}

// lacking returns the first few of some lines that others lack.
func lacking(lines, others []string) []string {
	lines = slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
	return lines[:min(len(lines), 2)]
}

// answer feeds the streams step by step, so that watermarks move and checkpoints are taken in between.
func answer(t *testing.T, q question, streams map[string][][]any, starts []int, random *rand.Rand) []string {
	feeders, sink := map[string][]*topologytest.Feeder{}, new(topologytest.Collector)
	sink.Demand = sink.Demand.With(strings.Fields(q.columns)...)
	options := engine.Options{State: t.TempDir(), Log: slog.New(slog.DiscardHandler)}
	start := func(tasks int) *topologytest.Running {
		topo := topology.New("sql")
		q.build(func(name string, bolt topology.Bolt, inputs ...string) {
			component := topo.Bolt(name, bolt).Parallelism(tasks)
			for _, input := range inputs {
				if component.From(input); streams[input] == nil {
					continue
				}
				merged := topo.Bolt(input, merge{}).Parallelism(2)
				for p := range 2 {
					if len(feeders[input]) == p {
						feeders[input] = append(feeders[input], topologytest.NewFeeder(fieldsOf(input)...))
						feeders[input][p].FrameRows = 40
					}
					topo.Spout(fmt.Sprint(input, p), feeders[input][p])
					if merged.From(fmt.Sprint(input, p)); q.inOrder {
						merged.Parallelism(1)
						break
					}
				}
			}
		})
		topo.Bolt("sink", sink).From("q" + q.stream)
		return topologytest.Start(t, topo, options)
	}

	run, kills := start(starts[0]), random.Perm(steps)[:len(starts)-1]
	for step := range steps {
		for name, partitions := range feeders {
			for i, row := range streams[name][step*rowsPerStep:][:rowsPerStep] {
				partitions[i%len(partitions)].Feed(row...)
			}
		}
		// With no sleep at all, the kill comes in the middle of the work.
		time.Sleep([]time.Duration{0, 5, 150, 1100}[random.IntN(4)] * time.Millisecond)
		if slices.Contains(kills, step) {
			run.Kill()
			starts = starts[1:]
			run = start(starts[0])
		}
	}
	if time.Sleep(2 * time.Second); sink.Len() == 0 {
		t.Error("nothing was emitted before the input ended")
	}
	for _, partitions := range feeders {
		for _, feeder := range partitions {
			feeder.End()
		}
	}
	if err := run.Wait(); err != nil {
		t.Fatal(err)
	}
	if letters := run.DeadLetters(); len(letters) > 0 {
		t.Errorf("%d dead letters, such as: %s", len(letters), letters[0].Reason)
	}
	var lines []string
	for _, row := range sink.Tuples() {
		lines = append(lines, asTSV(row, strings.Fields(q.columns)))
	}
	return lines
}

func asTSV(row tuple.Tuple, columns []string) string {
	var cells []string
	for _, name := range columns {
		switch value := row.Value(name).(type) {
		case nil:
			cells = append(cells, `\N`)
		case time.Time:
			cells = append(cells, strconv.FormatInt(value.UnixMilli(), 10))
		default:
			cells = append(cells, string(row.Frame().Named(name).AppendText(nil, row.Row())))
		}
	}
	return strings.Join(cells, "\t")
}
