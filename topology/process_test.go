package topology_test

import (
	"context"
	"encoding/json"
	"io"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/downspout-go/downspout/bolts/parse"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

type tier string

type client struct {
	RemoteAddr netip.Addr
	UserID     *uint32
}

type everything struct {
	client
	Time       time.Time
	HTTPStatus uint16
	Plan       tier
	Took       time.Duration `tuple:"request_time"`
	IDs        []int64
	Ratio      float32
	Cached     bool
	Body       []byte
	Headers    map[string]string
	Place      struct{ City string }
	Raw        json.RawMessage
	Skipped    func() `tuple:"-"`
}

// between returns a topology of a spout, the bolt under test and a sink.
func between(spout topology.Spout, bolt topology.Bolt, by ...string) (*topology.Topology, *topologytest.Collector) {
	topo, sink := topology.New("test"), new(topologytest.Collector)
	topo.Spout("in", spout)
	if len(by) > 0 {
		topo.Bolt("bolt", bolt).Grouped("in", topology.Fields(by...)).Parallelism(2)
	} else {
		topo.Bolt("bolt", bolt).From("in")
	}
	topo.Bolt("sink", sink).From("bolt")
	return topo, sink
}

func expectJSON(t *testing.T, sink *topologytest.Collector, want ...string) {
	t.Helper()
	if got := slices.Sorted(slices.Values(sink.JSON())); !slices.Equal(got, want) {
		t.Fatalf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestStructsKeepEveryKindOfValue(t *testing.T) {
	full := everything{
		client: client{netip.MustParseAddr("192.0.2.1"), new(uint32(7))},
		Time:   time.Date(2026, time.March, 10, 8, 0, 0, 0, time.UTC), HTTPStatus: 404, Plan: "gold", Took: 20 * time.Millisecond,
		IDs: []int64{1, -2}, Ratio: 0.5, Cached: true, Body: []byte("b"), Headers: map[string]string{"host": "a"}, Raw: []byte(`[1]`),
	}
	full.Place.City = "Oslo"
	var seen []everything
	topo, sink := between(topology.Produce(func(_ context.Context, emit func(everything)) error {
		emit(full)
		emit(everything{})
		return io.EOF
	}), topology.Process(func(in everything, emit func(everything)) error {
		seen = append(seen, in)
		emit(in)
		return nil
	}))
	topologytest.Run(t, topo)
	expectJSON(t, sink,
		`{"remote_addr":"192.0.2.1","user_id":7,"time":"2026-03-10T08:00:00Z","http_status":404,"plan":"gold","request_time":0.02,`+
			`"ids":[1,-2],"ratio":0.5,"cached":true,"body":"b","headers":{"host":"a"},"place":{"City":"Oslo"},"raw":[1]}`,
		`{"remote_addr":null,"user_id":null,"time":null,"http_status":0,"plan":"","request_time":0,`+
			`"ids":[],"ratio":0,"cached":false,"body":"","headers":null,"place":{"City":""},"raw":null}`)
	if !reflect.DeepEqual(seen[0], full) || seen[1].UserID != nil || !seen[1].Time.IsZero() || seen[1].RemoteAddr.IsValid() {
		t.Errorf("the bolt was given %+v", seen)
	}
}

func refusalOf[In any](t *testing.T) string {
	topo := topology.New("test")
	topo.Spout("in", topologytest.Rows(topology.FieldsOf("status:int", "remote_addr:ip")))
	topo.Bolt("bolt", topology.Consume(func(In) error { return nil })).From("in")
	err := topologytest.Start(t, topo, engine.Options{}).Wait()
	if err == nil {
		t.Fatalf("%T was accepted", new(In))
	}
	return err.Error()
}

func TestStructsAreCheckedAtStart(t *testing.T) {
	type twice struct {
		Status int
		Code   int `tuple:"status"`
	}
	for want, got := range map[string]string{
		`Staus: there is no field "staus"; did you mean "status"?`:   refusalOf[struct{ Staus int }](t),
		`takes a field of type int, and "remote_addr" is of type ip`: refusalOf[struct{ RemoteAddr int }](t),
		"Status: a Go chan int cannot be":                            refusalOf[struct{ Status chan int }](t),
		"has no exported field":                                      refusalOf[struct{ _ int }](t),
		"twice.Status and twice.Code are both":                       refusalOf[twice](t),
		"must be a struct":                                           refusalOf[*twice](t),
	} {
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAValueThatDoesNotFitItsStructIsADeadLetter(t *testing.T) {
	type row struct{ Status uint8 }
	topo, sink := between(topologytest.Rows(topology.FieldsOf("status"), []any{"200"}, []any{"404"}, []any{"-1"}, []any{"ok"}),
		topology.Process(func(in row, emit func(row)) error {
			emit(in)
			return nil
		}))
	letters := topologytest.Run(t, topo).DeadLetters()
	expectJSON(t, sink, `{"status":200}`)
	if len(letters) != 3 || letters[0].Reason != `field "status": 404 does not fit in a Go uint8` {
		t.Errorf("dead letters: %v", letters)
	}
}

func TestPassingOnKeepsEveryOtherField(t *testing.T) {
	type change struct {
		Path  string
		Depth int
	}
	topo, sink := topology.New("test"), new(topologytest.Collector)
	topo.Spout("in", topologytest.Messages(`{"path":"/A/B","depth":"old","team":"a"}`, `{"path":"!","team":"b"}`, `{"path":"/","team":"c"}`))
	topo.Bolt("parse", &parse.Bolt{Format: []string{"json"}}).From("in")
	topo.Bolt("bolt", topology.Process(func(in struct{ Path string }, emit func(change)) error {
		emit(change{strings.ToLower(in.Path), strings.Count(in.Path, "/")})
		if in.Path == "!" {
			panic("its row must be taken back, with the fields that were passed on")
		}
		return nil
	}).PassingOn()).From("parse")
	topo.Bolt("keep", topology.Each(func(_ tuple.Tuple, out *topology.Emitter) error {
		out.Emit()
		return nil
	}).PassingOn()).From("bolt")
	topo.Bolt("sink", sink).From("keep")
	topologytest.Run(t, topo)
	var got []string
	for _, row := range sink.Tuples() {
		got = append(got, row.String("path")+" "+row.String("depth")+" "+row.String(tuple.ExtraField))
	}
	if want := []string{`/a/b 2 {"team":"a"}`, `/ 1 {"team":"c"}`}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTaskStateCountsEachTupleOnce(t *testing.T) {
	feeder, options := topologytest.NewFeeder(topology.FieldsOf("n:int")...), engine.Options{State: t.TempDir()}
	sink := new(topologytest.Collector)
	start := func(tasks int) *topologytest.Running {
		topo := topology.New("test")
		topo.Spout("in", feeder)
		topo.Bolt("sum", &topology.Basic{
			Streams: topology.Streams{Emits: topology.FieldsOf("sum:int")},
			New: func(_ context.Context, task *topology.Task) (topology.TupleExecutor, error) {
				sum, err := topology.OpenTaskState[int64](task, "sum")
				return topology.TupleFunc(func(t tuple.Tuple, out *topology.Emitter) error {
					*sum.Value() += t.Int("n")
					out.Emit(*sum.Value())
					return nil
				}), err
			},
		}).Grouped("in", topology.All()).Parallelism(tasks)
		topo.Bolt("sink", sink).From("sum")
		return topologytest.Start(t, topo, options)
	}
	feeder.Feed(1)
	run := start(2)
	for sink.Len() < 2 {
		time.Sleep(time.Millisecond)
	}
	run.Kill()
	feeder.Feed(2)
	feeder.End()
	if err := start(3).Wait(); err == nil || !strings.Contains(err.Error(), "for each of 3 tasks") {
		t.Fatalf("with another parallelism the start gave %v", err)
	}
	if err := start(2).Wait(); err != nil {
		t.Fatal(err)
	}
	expectJSON(t, sink, `{"sum":1}`, `{"sum":1}`, `{"sum":3}`, `{"sum":3}`)
}
