package drpc_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/drpc"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

func exclaim() *drpc.Bolt {
	return drpc.Each(func(t tuple.Tuple, out *drpc.Emitter) error {
		out.Emit(t.String("args") + "!")
		return nil
	}, topology.FieldsOf("result")...)
}

// obedient does what its arguments say.
func obedient() *drpc.Bolt {
	return drpc.Each(func(t tuple.Tuple, out *drpc.Emitter) error {
		switch args := t.String("args"); args {
		case "error":
			return errors.New("no such luck")
		case "panic":
			panic("ouch")
		case "misfit":
			out.Emit("a", "b")
		case "nothing":
		case "twice":
			out.Emit("a")
			out.Emit("b")
		case "hang":
			<-out.Context().Done()
		case "slow":
			time.Sleep(time.Second)
			out.Emit(args)
		default:
			out.Emit(args)
		}
		return nil
	}, topology.FieldsOf("result")...)
}

// ones emits as many ones as its arguments say, and for "endless" never stops.
func ones(running *atomic.Int64) *drpc.Bolt {
	return drpc.Each(func(t tuple.Tuple, out *drpc.Emitter) error {
		running.Add(1)
		defer running.Add(-1)
		for t.String("args") == "endless" {
			out.Emit(1)
		}
		for range t.Int("args") {
			out.Emit(1)
		}
		return nil
	}, topology.FieldsOf("n:int")...)
}

type sum int64

func (s *sum) Execute(t tuple.Tuple, _ *drpc.Emitter) error {
	*s += sum(t.Int("n"))
	return nil
}

func (s *sum) Finish(out *drpc.Emitter) error {
	out.Emit(int64(*s))
	return nil
}

func summing() *drpc.Bolt {
	return drpc.PerCall(func() drpc.Finisher { return new(sum) }, topology.FieldsOf("n:int")...)
}

func expect(t *testing.T, function *drpc.Spout, args, want string) {
	t.Helper()
	if got, err := function.Call(t.Context(), args); got != want || err != nil {
		t.Errorf("%q gave %q, %v; want %q", args, got, err, want)
	}
}

func expectFault(t *testing.T, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(fmt.Sprint(err), text) {
		t.Errorf("got %v; want %q with %q", err, kind, text)
	}
}

func startObedient(t *testing.T, configure func(*drpc.Spout)) (*drpc.Spout, *topologytest.Running) {
	topo := topology.New("test")
	function := drpc.Linear(topo, "obey", drpc.Stage{Name: "do", Bolt: obedient()})
	configure(function)
	return function, topologytest.Start(t, topo, engine.Options{})
}

func TestConcurrentCallsGetTheirOwnResults(t *testing.T) {
	topo := topology.New("test")
	function := drpc.Linear(topo, "count",
		drpc.Stage{Name: "ones", Bolt: ones(new(atomic.Int64)), Tasks: 3, Grouping: topology.Shuffle()},
		drpc.Stage{Name: "parts", Bolt: summing(), Tasks: 5, Grouping: topology.Shuffle()},
		drpc.Stage{Name: "total", Bolt: summing(), Tasks: 4})
	run := topologytest.Start(t, topo, engine.Options{})
	var callers sync.WaitGroup
	for n := range 100 {
		callers.Go(func() { expect(t, function, strconv.Itoa(n*n), strconv.Itoa(n*n)) })
	}
	callers.Wait()
	if err := run.Stop(); err != nil {
		t.Fatal(err)
	}
}

func TestReachOfARandomGraph(t *testing.T) {
	topo := topology.New("test")
	graph, want := randomGraph(40, 3000, 50_000)
	reach := graph.reach(topo)
	topologytest.Start(t, topo, engine.Options{})
	for args, want := range map[string]string{"huge": want, "small": "3", "unheard of": "0"} {
		expect(t, reach, args, want)
	}
}

func TestGraphsBranchAndMerge(t *testing.T) {
	for name, grouping := range map[string]topology.Grouping{"by request": drpc.ByRequest(), "global": topology.Global()} {
		t.Run(name, func(t *testing.T) {
			topo, function := topology.New("test"), new(drpc.Spout)
			toLast := &drpc.Bolt{
				Streams: topology.Streams{Direct: map[string][]tuple.Field{"picked": topology.FieldsOf("n:int")}},
				New: func() drpc.Executor {
					return drpc.Func(func(t tuple.Tuple, out *drpc.Emitter) error {
						if out.Input().From != "f" || t.Int("args") == 13 {
							out.EmitDirect(999, "picked", 0)
						}
						out.EmitDirect(out.Task().TaskIDs["right"][1], "picked", 1000)
						return nil
					})
				},
			}
			topo.Spout("f", function)
			topo.Bolt("left", ones(new(atomic.Int64))).Parallelism(2).From("f").From("f.done")
			topo.Bolt("pick", toLast).From("f").From("f.done")
			topo.Bolt("right", summing()).Parallelism(2).Grouped("pick.picked", topology.Direct()).From("pick.done")
			topo.Bolt("merge", summing()).Parallelism(3).Grouped("left", grouping).From("left.done").Grouped("right", grouping).From("right.done")
			topo.Bolt("answer", new(drpc.Return)).From("merge").From("merge.done")
			topologytest.Start(t, topo, engine.Options{})
			_, err := function.Call(t.Context(), "13")
			expectFault(t, err, drpc.ErrFailed, "task 999")
			for n := range 10 {
				expect(t, function, strconv.Itoa(n), strconv.Itoa(1000+n))
			}
		})
	}
}

func TestAPlainBoltAnswersFromItsState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		words, function := topologytest.NewFeeder(topology.FieldsOf("word")...), new(drpc.Spout)
		topo := topology.New("test")
		topo.Spout("words", words)
		topo.Spout("count", function)
		topo.Bolt("counts", topology.EachByKey(func(t tuple.Tuple, count *int, out *topology.Emitter) error {
			if out.Input().From == "words" {
				*count++
			} else {
				out.Emit(t.Int("request"), *count)
			}
			return nil
		}, topology.FieldsOf("request:int", "count:int")...)).Parallelism(4).
			Grouped("words", topology.Fields("word")).Grouped("count", topology.Fields("args"))
		topo.Bolt("answer", new(drpc.Return)).From("counts")
		topologytest.Start(t, topo, engine.Options{})
		for _, word := range strings.Fields("a b a c a b") {
			words.Feed(word)
		}
		synctest.Wait()
		began := time.Now()
		for word, want := range map[string]string{"a": "3", "b": "2", "z": "0"} {
			expect(t, function, word, want)
		}
		if waited := time.Since(began); waited != 0 {
			t.Errorf("the calls waited %s on the fake clock", waited)
		}
	})
}

func TestCallsAreAnsweredWhileASinkHoldsUpTheOtherSpouts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		topo := topology.New("test")
		topo.Spout("flood", topology.Generate(func(_ context.Context, out *topology.SpoutEmitter) error {
			out.Emit(strings.Repeat("x", 100))
			return nil
		}, topology.FieldsOf("line")...))
		topo.Bolt("down", &batching.Bolt{Writer: batching.WriterFunc(func(context.Context, topology.Batch) error {
			return errors.New("the warehouse is down")
		})}).From("flood")
		function := drpc.Linear(topo, "exclaim", drpc.Stage{Name: "add", Bolt: exclaim()})
		topologytest.Start(t, topo, engine.Options{Memory: option.MiB})
		time.Sleep(time.Minute) // The fake clock moves only once the flood has had to stop.
		for range 3 {
			expect(t, function, "still here", "still here!")
		}
	})
}

func TestFailuresEndTheCallAtOnceAndLeaveNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		function, run := startObedient(t, func(*drpc.Spout) {})
		for args, want := range map[string]string{
			"error": "obey-do: no such luck", "panic": "ouch", "misfit": "1 fields, but 2 values", "nothing": "0 results", "twice": "2 results",
		} {
			_, err := function.Call(t.Context(), args)
			expectFault(t, err, drpc.ErrFailed, want)
			expect(t, function, "fine", "fine")
		}
		_, err := function.Call(t.Context(), "hang")
		expectFault(t, err, drpc.ErrTimeout, "after 30s")
		synctest.Wait()
		if open, letters := run.Meter("obey-do", "calls_open"), run.DeadLetters(); open != 0 || len(letters) != 0 {
			t.Errorf("%d calls are still open, with dead letters %v", open, letters)
		}
		if saved := run.Meter("", "checkpoints_total"); saved != 0 {
			t.Errorf("%d checkpoints were written for calls", saved)
		}
	})
}

func TestLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		function, _ := startObedient(t, func(s *drpc.Spout) { s.MaxArgs, s.MaxCalls = 5, 2 })
		_, err := function.Call(t.Context(), "sixsix")
		expectFault(t, err, drpc.ErrTooLarge, "max_args")
		go expect(t, function, "slow", "slow")
		go expect(t, function, "slow", "slow")
		synctest.Wait()
		_, err = function.Call(t.Context(), "third")
		expectFault(t, err, drpc.ErrBusy, "max_calls is 2")
		time.Sleep(3 * time.Second)
		expect(t, function, "later", "later")
	})
}

func TestAStopFinishesCallsAndACrashFailsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		function, run := startObedient(t, func(*drpc.Spout) {})
		go expect(t, function, "slow", "slow")
		synctest.Wait()
		if err := run.Stop(); err != nil {
			t.Fatal(err)
		}
		_, err := function.Call(t.Context(), "late")
		expectFault(t, err, drpc.ErrShutdown, "")

		function, run = startObedient(t, func(*drpc.Spout) {})
		time.AfterFunc(time.Second, run.Kill)
		began := time.Now()
		_, err = function.Call(t.Context(), "hang")
		if expectFault(t, err, drpc.ErrShutdown, ""); time.Since(began) != time.Second {
			t.Errorf("the call ended after %s on the fake clock", time.Since(began))
		}
	})
}

// The endless call never leaves Execute, on the only task that there is.
func TestAnEndlessCallStarvesNoOtherAndEndsWithItsCaller(t *testing.T) {
	var running atomic.Int64
	topo := topology.New("test")
	function := drpc.Linear(topo, "count", drpc.Stage{Name: "ones", Bolt: ones(&running)}, drpc.Stage{Name: "total", Bolt: summing()})
	run := topologytest.Start(t, topo, engine.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		_, err := function.Call(ctx, "endless")
		ended <- err
	}()
	for running.Load() == 0 {
		time.Sleep(time.Millisecond)
	}
	for range 10 {
		expect(t, function, "7", "7")
	}
	cancel()
	expectFault(t, <-ended, context.Canceled, "")
	for running.Load()+run.Meter("count-ones", "calls_open")+run.Meter("count-total", "calls_open") > 0 {
		time.Sleep(time.Millisecond)
	}
}

func TestMiswiringIsRefused(t *testing.T) {
	for want, wire := range map[string]func(*topology.Topology){
		"add f.done": func(topo *topology.Topology) { topo.Bolt("b", exclaim()).From("f") },
		`as the int field "request"`: func(topo *topology.Topology) {
			topo.Spout("m", topologytest.Messages())
			topo.Bolt("b", new(drpc.Return)).From("m")
		},
		`name the answer "result"`: func(topo *topology.Topology) {
			drpc.Linear(topo, "g", drpc.Stage{Name: "two", Bolt: drpc.Each(nil, topology.FieldsOf("a", "b")...)})
		},
	} {
		topo := topology.New("test")
		topo.Spout("f", new(drpc.Spout))
		wire(topo)
		if err := topologytest.Start(t, topo, engine.Options{}).Wait(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
