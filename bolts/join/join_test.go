package join_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/bolts/join"
	"github.com/downspout-go/downspout/bolts/window"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

// at returns a time that is before the start of the fake clock.
func at(seconds int) time.Time { return time.Date(1999, time.December, 1, 0, 0, seconds, 0, time.UTC) }

// fields reads a list such as "id:int name:string".
func fields(list string) (fields []tuple.Field) {
	for _, word := range strings.Fields(list) {
		name, typeName, _ := strings.Cut(word, ":")
		field := tuple.Field{Name: name}
		if err := field.Type.UnmarshalText([]byte(typeName)); err != nil {
			panic(err)
		}
		fields = append(fields, field)
	}
	return fields
}

var byID = []string{"id"}

// wire joins the spouts, named a, b and so on, into a sink with the named fields.
func wire(bolt *join.Bolt, names string, spouts ...topology.Spout) (*topology.Topology, *topologytest.Collector) {
	topo := topology.New("joins")
	component := topo.Bolt("join", bolt).Parallelism(3)
	for i, spout := range spouts {
		topo.Spout(string(rune('a'+i)), spout)
		component.From(string(rune('a' + i)))
	}
	return topo, collect(topo, "join", names)
}

func collect(topo *topology.Topology, stream, names string) *topologytest.Collector {
	sink := &topologytest.Collector{Demand: topology.Demand{}.With(strings.Fields(names)...)}
	topo.Bolt("sink_"+strings.ReplaceAll(stream, ".", "_"), sink).From(stream)
	return sink
}

func expect(t *testing.T, sink *topologytest.Collector, want ...string) {
	t.Helper()
	if got := slices.Sorted(slices.Values(sink.JSON())); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Fatalf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func feed(feeder *topologytest.Feeder, values ...any) {
	feeder.Feed(values...)
	time.Sleep(2 * time.Second)
}

func TestGendersMeetAges(t *testing.T) {
	var genders, ages [][]any
	var want []string
	for id := range 10 {
		gender := []string{"male", "female"}[id%2]
		genders, ages = append(genders, []any{id, gender}), append(ages, []any{9 - id, 29 - id})
		want = append(want, fmt.Sprintf(`{"gender":%q,"age":%d}`, gender, id+20))
	}
	topo, sink := wire(&join.Bolt{By: byID, Kind: "inner", Match: "once", Within: time.Hour}, "gender age",
		topologytest.Rows(fields("id:int gender:string"), genders...), topologytest.Rows(fields("id:int age:int"), ages...))
	topologytest.Run(t, topo)
	expect(t, sink, want...)
}

func TestOncePairsInTurnAndGivesUpByArrival(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, c := topologytest.NewFeeder(fields("id:int a:int")...), topologytest.NewFeeder(fields("id:int b:int")...), topologytest.NewFeeder(fields("id:int c:int")...)
		topo, sink := wire(&join.Bolt{By: byID, Kind: "left", Match: "once", Within: time.Minute}, "a b c", a, b, c)
		expired := collect(topo, "join.expired", "id b _input")
		run := topologytest.Start(t, topo, engine.Options{})
		for n := 1; n <= 3; n++ {
			feed(b, 7, n)
		}
		feed(a, 7, 1)
		feed(a, 7, 2)
		feed(c, 7, 1)
		feed(a, nil, 3)
		feed(b, nil, 4)
		expect(t, sink, `{"a":1,"b":1,"c":1}`, `{"a":3,"b":null,"c":null}`)
		time.Sleep(3 * time.Minute)
		expect(t, sink, `{"a":1,"b":1,"c":1}`, `{"a":3,"b":null,"c":null}`, `{"a":2,"b":2,"c":null}`)
		expect(t, expired, `{"id":7,"b":3,"_input":"b"}`, `{"id":null,"b":4,"_input":"b"}`)
		if unmatched, dropped := run.Meter("join", "unmatched_total"), run.Meter("join", "expired_total"); unmatched != 4 || dropped != 2 {
			t.Errorf("%d unmatched and %d expired, want 4 and 2", unmatched, dropped)
		}
	})
}

func TestNamesAndTypesMayDiffer(t *testing.T) {
	topo, sink := wire(&join.Bolt{
		By: byID, Kind: "inner", Within: time.Second, Keys: []join.Key{{Input: "b", By: []string{"request"}}},
		Fields: []join.Field{{Name: "code", Input: "a", From: "status"}, {Name: "outcome", Input: "b", From: "status"}, {Name: "time", Input: "b"}},
	}, "",
		topologytest.Rows(fields("time:time id:int status:int note:string hops:[]ip"), []any{at(0), 7, 200, nil, []any{"10.0.0.1", nil}}),
		topologytest.Rows(fields("time:time request:string status:string note:string ok:bool"), []any{at(1), "7", "paid", "", true}))
	topologytest.Run(t, topo)
	expect(t, sink, `{"id":"7","status":"200","note":"","hops":["10.0.0.1",null],"request":"7","ok":true,"code":200,"outcome":"paid","time":"1999-12-01T00:00:01Z"}`)
}

func TestExtraKeysOfEveryInputAreKept(t *testing.T) {
	topo, sink := wire(&join.Bolt{By: byID, Kind: "inner", Within: time.Hour}, "",
		topologytest.Rows(fields("id:int extra:json"), []any{1, `{"gender":"male","both":1,"note":null}`}, []any{2, `{}`}),
		topologytest.Rows(fields("id:int extra:json"), []any{1, `{"age":20,"both":2,"note":"<b>"}`}, []any{2, `{}`}))
	topologytest.Run(t, topo)
	expect(t, sink, `{"id":1,"age":20,"both":1,"gender":"male","note":"<b>"}`, `{"id":2}`)
}

func TestLateTuples(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := topologytest.NewFeeder(fields("time:time id:int")...), topologytest.NewFeeder(fields("time:time id:int b:int")...)
		topo, sink := wire(&join.Bolt{By: byID, Kind: "left", Within: 10 * time.Second}, "id b", a, b)
		late := collect(topo, "join.late", "id b _input")
		topologytest.Start(t, topo, engine.Options{})
		feed(a, at(0), 1)
		feed(a, at(20), 2)
		feed(a, at(90), 3)
		time.Sleep(10 * time.Second) // The other input goes idle.
		feed(b, at(29), 2, 5)
		feed(b, at(30), 2, 6)
		expect(t, sink, `{"id":1,"b":null}`, `{"id":2,"b":6}`)
		expect(t, late, `{"id":2,"b":5,"_input":"b"}`)
	})
}

func TestLatestValue(t *testing.T) {
	for _, clock := range []string{"arrival", "event"} {
		synctest.Test(t, func(t *testing.T) {
			a, b := topologytest.NewFeeder(fields("time:time id:int n:int")...), topologytest.NewFeeder(fields("id:int plan:string")...)
			topo, sink := wire(&join.Bolt{By: byID, Kind: "left", Match: "latest", Clock: clock, Lateness: option.None}, "n plan", a, b)
			options := engine.Options{State: t.TempDir()}
			run := topologytest.Start(t, topo, options)
			feed(b, 7, "free")
			feed(a, at(0), 7, 1)
			feed(a, at(1), 8, 2)
			feed(b, 7, "paid")
			run.Kill()
			time.Sleep(24 * time.Hour)
			run = topologytest.Start(t, topo, options)
			feed(a, at(2), 7, 3)
			a.End()
			b.End()
			if err := run.Wait(); err != nil {
				t.Fatal(err)
			}
			expect(t, sink, `{"n":1,"plan":"free"}`, `{"n":2,"plan":null}`, `{"n":3,"plan":"paid"}`)
		})
	}
}

func TestLatestValuesOutlastTheEndOfInput(t *testing.T) {
	options, plans := engine.Options{State: t.TempDir()}, topologytest.Rows(fields("id:int plan:string"), []any{7, "paid"})
	var sink *topologytest.Collector
	for _, rows := range [][][]any{nil, {{7}}} {
		var topo *topology.Topology
		topo, sink = wire(&join.Bolt{By: byID, Kind: "inner", Match: "latest"}, "", topologytest.Rows(fields("id:int"), rows...), plans)
		if err := topologytest.Start(t, topo, options).Wait(); err != nil {
			t.Fatal(err)
		}
	}
	expect(t, sink, `{"id":7,"plan":"paid"}`)
}

func TestHeldTuplesFollowAChangeOfFields(t *testing.T) {
	for _, match := range []string{"all", "latest"} {
		synctest.Test(t, func(t *testing.T) {
			options := engine.Options{State: t.TempDir()}
			start := func(types, names string, as ...[]any) (*topologytest.Running, *topologytest.Collector) {
				b := topologytest.NewFeeder(fields("time:time id:int " + types)...)
				b.Feed(at(0), 7, "200", "x", "new")
				a := topologytest.NewFeeder(fields("time:time id:int")...)
				if as != nil {
					a = topologytest.Rows(fields("time:time id:int"), as...)
					b.End()
				}
				topo, sink := wire(&join.Bolt{By: byID, Kind: "inner", Match: match, Within: time.Minute}, names, a, b)
				return topologytest.Start(t, topo, options), sink
			}
			run, _ := start("status:string gone:string added:string", "gone status")
			time.Sleep(2 * time.Second)
			run.Kill()
			if run, _ = start("status:ip", "status"); !strings.Contains(fmt.Sprint(run.Wait()), `field "status": "200" is not an IP address`) {
				t.Fatalf("a type that does not fit gave %v", run.Wait())
			}
			run, sink := start("status:int gone:string added:string", "status added", []any{at(1), 7})
			if err := run.Wait(); err != nil {
				t.Fatal(err)
			}
			expect(t, sink, `{"status":200,"added":null}`)
		})
	}
}

func TestWindowWaitsForTuplesThatAreHeldByArrival(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := topologytest.NewFeeder(fields("time:time id:int")...), topologytest.NewFeeder(fields("id:int")...)
		topo, _ := wire(&join.Bolt{By: byID, Kind: "left", Within: 20 * time.Second, Clock: "arrival"}, "id", a, b)
		topo.Bolt("hourly", &window.Bolt{Size: time.Hour, Aggregates: []window.Aggregate{{Name: "n", Function: "count"}}}).From("join")
		sink := collect(topo, "hourly", "n")
		run := topologytest.Start(t, topo, engine.Options{})
		for hour := range 20 {
			a.Feed(at(3600*hour), 1)
			feed(a, at(3600*hour), 2)
		}
		time.Sleep(time.Minute)
		if expect(t, sink, slices.Repeat([]string{`{"n":2}`}, 18)...); len(run.DeadLetters()) > 0 {
			t.Error(run.DeadLetters())
		}
	})
}

func TestOneKeyWithManyTuples(t *testing.T) {
	const count = 5000
	var many [][]any
	for n := range count {
		many = append(many, []any{at(n % 10), 1, n})
	}
	topo, sink := wire(&join.Bolt{By: byID, Kind: "inner", Within: time.Minute}, "n",
		topologytest.Rows(fields("time:time id:int n:int"), many...), topologytest.Rows(fields("time:time id:int"), []any{at(0), 1}, []any{at(9), 1}))
	if topologytest.Run(t, topo); sink.Len() != 2*count {
		t.Errorf("got %d pairs, want %d", sink.Len(), 2*count)
	}
}

func TestMistakes(t *testing.T) {
	for want, change := range map[string]func(*join.Bolt){
		"kind: is required":                           func(b *join.Bolt) { b.Kind = "" },
		"within: is required":                         func(b *join.Bolt) { b.Within = 0 },
		"kind: cannot be full with match: latest":     func(b *join.Bolt) { b.Kind, b.Match = "full", "latest" },
		`by: in "b", there is no field "n"`:           func(b *join.Bolt) { b.By = []string{"n"} },
		`time_field: "b" has no field time`:           func(*join.Bolt) {},
		`keys.0.input: the join has no input "c"`:     func(b *join.Bolt) { b.Keys = []join.Key{{Input: "c", By: byID}} },
		"keys.0.by: needs one field for each of id":   func(b *join.Bolt) { b.Keys = []join.Key{{Input: "a", By: []string{"id", "n"}}} },
		`fields.0.from: in "b", there is no field "n`: func(b *join.Bolt) { b.Fields = []join.Field{{Name: "n", Input: "b"}} },
	} {
		bolt := &join.Bolt{By: byID, Kind: "left", Within: time.Minute}
		change(bolt)
		topo, _ := wire(bolt, "", topologytest.Rows(fields("time:time id:int n:int")), topologytest.Rows(fields("id:int")))
		if err := topologytest.Start(t, topo, engine.Options{}).Wait(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
