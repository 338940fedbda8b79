package keyed_test

import (
	"context"
	"io"
	"log/slog"
	"testing"
	"time"

	"github.com/downspout-go/downspout/bolts/dedupe"
	"github.com/downspout-go/downspout/bolts/join"
	"github.com/downspout-go/downspout/bolts/window"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/workload"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// traffic is a spout of parsed requests, each of which comes again 20,000 rows later on the stream "again".
type traffic struct {
	rows, sent int
	sample     *tuple.Frame
}

var trafficFields = tuple.MustSchema(
	tuple.Field{Name: "id", Type: tuple.Int}, tuple.Field{Name: "time", Type: tuple.Time}, tuple.Field{Name: "user_id", Type: tuple.String},
	tuple.Field{Name: "uri", Type: tuple.String}, tuple.Field{Name: "user_agent", Type: tuple.String},
	tuple.Field{Name: "bytes", Type: tuple.Uint}, tuple.Field{Name: "request_time", Type: tuple.Float})

func (s *traffic) Declare(d *topology.Declaration) error {
	d.Stream(topology.Default, trafficFields.Fields()...)
	d.Stream("again", trafficFields.Fields()[:3]...)
	return nil
}

func (s *traffic) Open(context.Context, *topology.Task) (topology.Reader, error) { return s, nil }

func (s *traffic) Next(_ context.Context, out topology.SpoutOutput) error {
	const run = 1024
	for stream, first := range map[string]int{topology.Default: s.sent, "again": s.sent - 20*run} {
		frame, from := out.Frame(stream), (first+s.sample.Len())%s.sample.Len()
		for i, field := range frame.Schema().Fields() {
			switch column := frame.Column(i); field.Name {
			case "id", "time":
				for id := int64(first); id < int64(first+run); id++ {
					if field.Name == "id" {
						column.AppendInt(id)
					} else {
						column.AppendInt((1e9 + id/workload.LinesPerSecond) * 1e9)
					}
				}
			default:
				column.AppendRange(s.sample.Named(field.Name), from, from+run)
			}
		}
		frame.EndRows(tuple.Sequence(run))
	}
	if s.sent += run; s.sent >= s.rows {
		return io.EOF
	}
	return nil
}

type discard struct{}

func (discard) Declare(*topology.Declaration) error                               { return nil }
func (d discard) Open(context.Context, *topology.Task) (topology.Executor, error) { return d, nil }
func (discard) Execute(context.Context, *tuple.Frame, topology.Output) error      { return nil }

// BenchmarkBolts gives the cost of one request, with checkpoints. A join has two messages for each.
func BenchmarkBolts(b *testing.B) {
	load, sample := workload.New(1), trafficFields.NewFrame()
	var converter tuple.Converter
	for id := range uint64(1 << 17) {
		e := load.Event(id)
		for i, value := range []any{id, e.Time, e.UserID, e.URI, e.UserAgent, e.Bytes, float64(e.Millis) / 1000} {
			if err := converter.Append(sample.Column(i), value); err != nil {
				b.Fatal(err)
			}
		}
		sample.EndRow(tuple.NoParent)
	}
	count := window.Aggregate{Name: "requests", Function: "count"}
	p95 := window.Aggregate{Name: "p95", Function: "quantile", Field: "request_time", Level: 0.95}
	users := window.Aggregate{Name: "users", Function: "distinct", Field: "user_id"}
	last := window.Aggregate{Name: "last", Function: "last", Field: "uri"}
	id, uri := []string{"id"}, []string{"uri"}
	for _, c := range []struct {
		name string
		bolt topology.Bolt
	}{
		{"tumbling", &window.Bolt{By: uri, Size: time.Minute, Aggregates: []window.Aggregate{count, p95}}},
		{"sliding", &window.Bolt{By: uri, Size: 5 * time.Minute, Slide: time.Minute, Aggregates: []window.Aggregate{count, p95}}},
		{"distinct", &window.Bolt{Size: time.Minute, Aggregates: []window.Aggregate{users}}},
		{"sessions", &window.Bolt{By: []string{"user_id"}, Gap: 5 * time.Minute, Aggregates: []window.Aggregate{count, last}}},
		{"dedupe", &dedupe.Bolt{By: id, Within: time.Minute}},
		{"once", &join.Bolt{By: id, Kind: "inner", Match: "once", Within: 30 * time.Second}},
		{"all", &join.Bolt{By: id, Kind: "inner", Within: 30 * time.Second}},
		{"latest", &join.Bolt{By: []string{"user_id"}, Kind: "left", Match: "latest"}},
	} {
		b.Run(c.name, func(b *testing.B) {
			topo := topology.New("bench")
			topo.Spout("traffic", &traffic{rows: b.N, sample: sample})
			component := topo.Bolt("keyed", c.bolt).From("traffic")
			if _, joins := c.bolt.(*join.Bolt); joins {
				component.From("traffic.again")
			}
			topo.Bolt("discard", discard{}).From("keyed")
			if err := engine.Run(b.Context(), topo, engine.Options{State: b.TempDir(), Log: slog.New(slog.DiscardHandler)}); err != nil {
				b.Fatal(err)
			}
		})
	}
}
