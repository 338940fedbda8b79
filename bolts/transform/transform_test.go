package transform_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/downspout-go/downspout/bolts/internal/bolttest"
	"github.com/downspout-go/downspout/bolts/transform"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

func fields(all ...transform.Field) *transform.Bolt { return &transform.Bolt{Fields: all} }

var mask = transform.Field{Name: "remote_addr", Expr: "mask_ip(remote_addr)"}

func TestChangesApplyInOrder(t *testing.T) {
	bolt := fields(
		transform.Field{Name: "user", From: "uid"},
		transform.Field{Name: "count", From: "n", Type: tuple.Int},
		transform.Field{Name: "ms", Expr: "took * 1000", Type: tuple.Int},
		transform.Field{Name: "slow", Expr: "ms > 1000 && count > 0"},
		transform.Field{Name: "ms", Expr: "ms + 1"},
	)
	bolttest.JSON(bolt, "user count ms slow", `{"uid":"u1","n":"3","took":1.001}`, `{}`).Gives(t, []string{
		`{"count":3,"user":"u1","ms":1002,"slow":true}`, `{"count":null,"user":null,"ms":null,"slow":false}`,
	})
}

func TestAFailureIsOneDeadLetter(t *testing.T) {
	bolt := fields(transform.Field{Name: "a", Expr: "n * 2"}, transform.Field{Name: "n", Type: tuple.Int})
	run := bolttest.JSON(bolt, "a n", `{"n":1}`, `{"n":"x"}`, `{"n":2}`, `{"n":2.5}`).Gives(t,
		[]string{`{"n":1,"a":2}`, `{"n":2,"a":4}`}, `field "a": n: "x" is not a number`, `"2.5" is not a whole number`)
	if raw := run.DeadLetters()[0].Raw; raw != `{"n":"x"}` {
		t.Errorf("the dead letter holds %s", raw)
	}
}

func TestAnUnusedFieldIsNotComputed(t *testing.T) {
	bolttest.JSON(fields(transform.Field{Name: "a", Expr: "n * 2"}), "n", `{"n":"x"}`).Gives(t, []string{`{"n":"x"}`})
}

func TestAsksOnlyForWhatIsUsed(t *testing.T) {
	bolt := fields(transform.Field{Name: "route", Expr: "path_template(path)"}, transform.Field{Name: "size", From: "bytes"})
	bolt.Drop = []string{"referer"}
	p := bolttest.Combined(bolt, "route", "status")
	p.Sink.Demand = p.Sink.Demand.Union(topology.Demand{Fields: []tuple.Field{{Name: "size", Type: tuple.Uint}}})
	plan, err := p.Settle(t)
	if err != nil {
		t.Fatal(err)
	}
	want := []tuple.Field{{Name: "path", Type: tuple.String}, {Name: "status", Type: tuple.Int}, {Name: "bytes", Type: tuple.Uint}}
	if got := plan.Node(bolttest.Name).Input.Fields(); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestMistakes(t *testing.T) {
	for words, bolt := range map[string]*transform.Bolt{
		"fields.0.expr: at character 1 of `staus + 1`: there is no field \"staus\"; did you mean \"status\"?": fields(transform.Field{Name: "a", Expr: "staus + 1"}),
		`fields.0: there is no field "refrer"; did you mean "referer"?`:                                       fields(transform.Field{Name: "a", From: "refrer"}),
		`drop: there is no field "user_agnt"; did you mean "user_agent"?`:                                     {Drop: []string{"user_agnt"}},

		"cannot be combined with expr": fields(transform.Field{Name: "a", From: "status", Expr: "1"}),
		"give it an expr":              fields(transform.Field{Name: "status"}),
		"can never be ip":              fields(transform.Field{Name: "status", Type: tuple.IP}),
		"has been renamed":             fields(transform.Field{Name: "a", From: "status"}, transform.Field{Name: "b", Expr: "status"}),
		"hash needs":                   fields(transform.Field{Name: "a", Expr: "hash(remote_addr)"}),
		"is in drop too":               {Drop: []string{"status"}, Keep: []string{"status"}},
		"nothing to do":                {},
	} {
		bolttest.Combined(bolt, "a", "b").IsRefused(t, words)
	}
}

// everything runs a pipeline whose sink takes all fields and facts, as a user's own bolt does.
func everything(t *testing.T, p bolttest.Pipeline) string {
	p.Sink.Demand = topology.Demand{Rest: true, Facts: true}
	topologytest.Run(t, p.Topology)
	return strings.Join(p.Sink.JSON(), "\n")
}

func TestNothingLeaks(t *testing.T) {
	const line = `{"client_ip":"203.0.113.77","http_x_forwarded_for":"203.0.113.77","email":"s3cret","level":"s3cret","other":{"a":1}}`
	forJSON := &transform.Bolt{Fields: []transform.Field{mask, {Name: "level", Expr: "1"}}, Drop: []string{"email"}}
	forText := &transform.Bolt{Fields: []transform.Field{mask}, Drop: []string{"query", "uri", "request"}}
	for kept, p := range map[string]bolttest.Pipeline{`"other":{"a":1}`: bolttest.JSON(forJSON, "", line), `"path":"/users/42"`: bolttest.Combined(forText)} {
		got := everything(t, p)
		if strings.Contains(got, ".77") || strings.Contains(got, "s3cret") || !strings.Contains(got, `"203.0.113.0"`) || !strings.Contains(got, kept) {
			t.Error(got)
		}
	}
}

func TestANestedAddressDoesNotLeak(t *testing.T) {
	const line = `{"level":"info","ts":1773129600,"request":{"remote_ip":"203.0.113.77","uri":"/"},"status":200,"size":1}`
	bolttest.New(topologytest.Messages(line), "caddy", fields(mask), "remote_addr", "extra").
		Gives(t, []string{`{"remote_addr":"203.0.113.0","level":"info","ts":1773129600,"status":200,"size":1}`})
}

func TestNoSpellingOfAForwardedAddressStaysInExtra(t *testing.T) {
	const line = `{"remote_addr":"203.0.113.77","XFF":"203.0.113.77","hops":[{"X-Forwarded-For":["203.0.113.77"],"n":1}],` +
		`"httpRequest":{"remoteIp":"203.0.113.77","status":200}}`
	bolttest.New(topologytest.Messages(line), "json", fields(mask), "remote_addr", "extra").
		Gives(t, []string{`{"remote_addr":"203.0.113.0","hops":[{"n":1}],"httpRequest":{"status":200}}`})
}

func TestAProxysCopyOfTheAddressDoesNotLeak(t *testing.T) {
	for _, name := range []string{"proxy_protocol_addr", "http_forwarded", "http_cf_connecting_ip", "http_true_client_ip"} {
		bolttest.New(topologytest.Messages(), "$remote_addr $"+name, fields(mask)).IsRefused(t, "would still come out in "+name)
	}
}

func TestACopyMustBeDecidedOn(t *testing.T) {
	bolttest.Combined(&transform.Bolt{Drop: []string{"query"}}).IsRefused(t, "write drop: [request, uri], or keep: [request, uri]")
	bolttest.Combined(fields(mask), "remote_addr", "_raw").IsRefused(t, "would still come out in _raw")
	renamed := &transform.Bolt{Fields: []transform.Field{{Name: "q", From: "query"}, {Name: "q", Expr: "len(q)"}}}
	bolttest.Combined(renamed, "q", "uri").IsRefused(t, "would still come out in uri")

	got := everything(t, bolttest.Combined(&transform.Bolt{Fields: []transform.Field{mask}, Keep: []string{"_raw"}}))
	if !strings.Contains(got, `"_raw":"203.0.113.77`) {
		t.Error(got)
	}
	if got := everything(t, bolttest.Combined(fields(transform.Field{Name: "new", Expr: "1"}))); !strings.Contains(got, `"_raw"`) {
		t.Error(got)
	}
}

func TestManyFramesAndTasks(t *testing.T) {
	var lines, want []string
	for i := range 10_000 {
		if i%997 == 0 {
			lines = append(lines, `{"n":"bad"}`)
			continue
		}
		lines, want = append(lines, fmt.Sprintf(`{"n":%d,"s":"s%[1]d"}`, i)), append(want, fmt.Sprintf(`{"s":"s%d","twice":%d}`, i, 2*i))
	}
	p := bolttest.JSON(fields(transform.Field{Name: "once", Expr: "int(n)"}), "s", lines...)
	sink := &topologytest.Collector{Demand: topology.Demand{}.With("s", "twice")}
	p.Bolt("second", fields(transform.Field{Name: "twice", Expr: "once * 2"})).Grouped(bolttest.Name, topology.Shuffle()).Parallelism(7)
	p.Bolt("all", sink).From("second")
	run := topologytest.Run(t, p.Topology)
	if !slices.Equal(slices.Sorted(slices.Values(sink.JSON())), slices.Sorted(slices.Values(want))) || len(run.DeadLetters()) != 11 {
		t.Errorf("got %d rows and %d dead letters", sink.Len(), len(run.DeadLetters()))
	}
}
