package topology_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

func through(spout topology.Spout, bolt topology.Bolt) (*topology.Topology, *topologytest.Collector) {
	topo, sink := topology.New("test"), new(topologytest.Collector)
	topo.Spout("in", spout)
	topo.Bolt("bolt", bolt).From("in")
	topo.Bolt("out", sink).From("bolt")
	return topo, sink
}

func expectText(t *testing.T, got any, want string) {
	t.Helper()
	if text := fmt.Sprint(got); !strings.Contains(text, want) {
		t.Errorf("got %.300s, want %s", text, want)
	}
}

func TestAFailedTupleEmitsNothingAndBecomesADeadLetter(t *testing.T) {
	for want, misbehave := range map[string]func(t tuple.Tuple, out *topology.Emitter) error{
		"refused":                func(tuple.Tuple, *topology.Emitter) error { return errors.New("refused") },
		"the bolt failed":        func(tuple.Tuple, *topology.Emitter) error { return topology.ErrFail },
		"basic_test.go":          func(tuple.Tuple, *topology.Emitter) error { panic("ouch") },
		`no field "nope"`:        func(t tuple.Tuple, _ *topology.Emitter) error { return errors.New(t.String("nope")) },
		"2 fields, but 1 values": func(_ tuple.Tuple, out *topology.Emitter) error { out.Emit("x"); return nil },
		`emitting field "size"`:  func(_ tuple.Tuple, out *topology.Emitter) error { out.Emit("x", "big"); return nil },
		`did you mean "default"`: func(_ tuple.Tuple, out *topology.Emitter) error { out.EmitTo("defaults"); return nil },
		"is not direct":          func(_ tuple.Tuple, out *topology.Emitter) error { out.EmitDirect(3, "default", "x", 1); return nil },
		"held, and then it broke": func(_ tuple.Tuple, out *topology.Emitter) error {
			out.Hold()
			return errors.New("held, and then it broke")
		},
	} {
		topo, sink := through(topologytest.Messages("a", "bad", "c"), topology.Each(func(t tuple.Tuple, out *topology.Emitter) error {
			if out.Emit(t.String("_raw"), 1); t.String("_raw") == "bad" {
				return misbehave(t, out)
			}
			return nil
		}, topology.FieldsOf("word", "size:int")...))
		letters := topologytest.Run(t, topo).DeadLetters()
		if expectText(t, sink.Strings("word"), "[a c]"); len(letters) != 1 || letters[0].Raw != "bad" {
			t.Fatalf("%s: dead letters %v", want, letters)
		}
		expectText(t, letters[0].Reason, want)
	}
}

func TestATemporaryErrorRepeatsThatTupleOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tried []string
		topo, sink := through(topologytest.Messages("a", "b", "c"), topology.Each(func(t tuple.Tuple, out *topology.Emitter) error {
			out.Emit(t.String("_raw"))
			if tried = append(tried, t.String("_raw")); len(tried) == 2 || len(tried) == 3 {
				return topology.Temporary(errors.New("not yet"))
			}
			return nil
		}, topology.FieldsOf("word")...))
		topologytest.Run(t, topo)
		expectText(t, []any{tried, sink.Strings("word")}, "[[a b b b c] [a b c]]")
	})
}

func TestOneTupleMayEmitManyFrames(t *testing.T) {
	topo, sink := through(topologytest.Messages("a"), topology.Each(func(_ tuple.Tuple, out *topology.Emitter) error {
		for n := range 70_000 {
			out.Emit(n)
		}
		return nil
	}, topology.FieldsOf("n:int")...))
	if topologytest.Run(t, topo); sink.Len() != 70_000 || sink.Tuples()[69_999].Int("n") != 69_999 {
		t.Errorf("got %d tuples", sink.Len())
	}
}

type diarist struct{ events []string }

func (d *diarist) Execute(t tuple.Tuple, out *topology.Emitter) error {
	out.Emit(t.String("word"))
	d.events = append(d.events, fmt.Sprint(out.Input().From, out.Sender(), out.Flush(), t.Frame().Schema().Index("unused")))
	return nil
}

func (d *diarist) Tick(_ time.Time, out *topology.Emitter) error { out.Emit("tick"); return nil }
func (d *diarist) Finish(out *topology.Emitter) error            { out.Emit("finish"); return nil }
func (d *diarist) Close() error                                  { d.events = append(d.events, "close"); return nil }

func TestLifecycle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, spout, topo, sink := new(diarist), topologytest.NewFeeder(topology.FieldsOf("unused", "word")...), topology.New("test"), new(topologytest.Collector)
		topo.Spout("in", spout)
		topo.Bolt("bolt", &topology.Basic{Streams: topology.Streams{Emits: topology.FieldsOf("word")}, Uses: []string{"word"},
			New: func(context.Context, *topology.Task) (topology.TupleExecutor, error) { return d, nil }}).From("in").TickEvery(time.Minute)
		topo.Bolt("out", sink).From("bolt")
		spout.Feed("x", "a")
		time.AfterFunc(150*time.Second, spout.End)
		topologytest.Run(t, topo)
		expectText(t, []any{sink.Strings("word"), d.events}, "[[a tick tick finish] [in1 [3] -1 close]]")
	})
}

func TestMistakesInAComponentEndTheRun(t *testing.T) {
	emitting := func(next topology.ReaderFunc) topology.Spout {
		return topology.Generate(next, topology.FieldsOf("n:int")...)
	}
	pass := topology.Each(func(tuple.Tuple, *topology.Emitter) error { return nil }, topology.FieldsOf("n")...)
	for want, c := range map[string]struct {
		spout topology.Spout
		bolt  topology.Bolt
	}{
		"bolt: a Basic bolt needs":     {topologytest.Messages(), new(topology.Basic)},
		"in: a BasicSpout needs":       {new(topology.BasicSpout), pass},
		`bolt: there is no field "rw"`: {topologytest.Messages(), &topology.Basic{Uses: []string{"rw"}, New: pass.New}},
		`emitting field "n"`:           {emitting(func(_ context.Context, out *topology.SpoutEmitter) error { out.Emit("x"); return nil }), pass},
		"Track must follow Emit":       {emitting(func(_ context.Context, out *topology.SpoutEmitter) error { out.Track(1); return nil }), pass},
		"needs the methods Ack and":    {emitting(func(_ context.Context, out *topology.SpoutEmitter) error { out.Emit(1); out.Track(1); return nil }), pass},
	} {
		topo, _ := through(c.spout, c.bolt)
		expectText(t, topologytest.Start(t, topo, engine.Options{}).Wait(), want)
	}
}

func TestASpoutThatBlocksDoesNotHoldBackWhatItEmitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		words, topo, sink := make(chan string), topology.New("test"), new(topologytest.Collector)
		topo.Spout("in", topology.Generate(func(ctx context.Context, out *topology.SpoutEmitter) error {
			select {
			case word := <-words:
				out.Emit(word)
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}, topology.FieldsOf("word")...))
		topo.Bolt("out", sink).From("in")
		topologytest.Start(t, topo, engine.Options{})
		words <- "a"
		time.Sleep(50 * time.Millisecond)
		expectText(t, sink.Strings("word"), "[a]")
	})
}

func TestASpoutWithPositionsResumes(t *testing.T) {
	options, sink := engine.Options{State: t.TempDir()}, new(topologytest.Collector)
	for _, end := range []int64{2, 5} {
		topo := topology.New("test")
		topo.Spout("in", &topology.BasicSpout{Streams: topology.Streams{Emits: topology.FieldsOf("n:int")},
			New: func(_ context.Context, task *topology.Task) (topology.TupleReader, error) {
				n := task.Positions["next"].Offset
				return topology.ReaderFunc(func(_ context.Context, out *topology.SpoutEmitter) error {
					if n == end {
						return io.EOF
					}
					out.Emit(n)
					n++
					out.SetPosition("next", topology.Position{Offset: n})
					return nil
				}), nil
			}})
		topo.Bolt("out", sink).From("in")
		expectText(t, topologytest.Start(t, topo, options).Wait(), "<nil>")
	}
	expectText(t, sink.Strings("n"), "[0 1 2 3 4]")
}
