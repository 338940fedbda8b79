package engine_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

func TestHeldTuplesThatLackAFieldAreRefusedIfTheirHolderUsesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options, feeder, sink := engine.Options{State: t.TempDir()}, numbers(3, 3), new(topologytest.Collector)
		holding := func(uses ...string) *topology.Topology {
			topo, holder := chain(feeder, keyer(2)), hoard(100)
			holder.Uses = uses
			topo.Bolt("hold", holder).From("out")
			topo.Bolt("sink", sink).From("hold")
			return topo
		}
		run := topologytest.Start(t, holding("id"), options)
		time.Sleep(time.Minute)
		run.Kill()
		feeder.End()

		expectError(t, topologytest.Start(t, holding("id", "key"), options).Wait(), `"hold" now uses the field "key"`, "3 held tuples", "state drop hold")
		beside := holding("id")
		beside.Bolt("other", new(topologytest.Collector)).From("out")
		finish(t, topologytest.Start(t, beside, options))
		expectIDs(t, sink, upTo(3))
	})
}

// sendAcross has worker 0 send 40 tuples, with only their id, to the bolt "take" in worker 1. Receive starts
// worker 1 again with another name for that bolt, or other fields.
func sendAcross(t *testing.T, sink *topologytest.Collector) (f *fleet, receive func(to string, uses ...string) *topologytest.Running) {
	source, to, uses := &topic{fields: []tuple.Field{idField}, pace: time.Second}, "take", []string{"id"}
	for id := range 40 {
		source.add(0, id)
	}
	f = newFleet(t, func() *topology.Topology {
		topo, take := chain(source, keyer(2)), topology.Each(func(t tuple.Tuple, out *topology.Emitter) error {
			out.Emit(t.Int("id"))
			return nil
		}, idField)
		take.Uses = uses
		second := topology.Custom(func(int) topology.Chooser {
			return func(_ tuple.Tuple, chosen []int) []int { return append(chosen, 1) }
		})
		topo.Bolt(to, take).Grouped("out", second)
		topo.Bolt("sink", sink).From(to)
		return topo
	})
	f.start(2)
	return f, func(newTo string, newUses ...string) *topologytest.Running {
		f.runs[1].Kill()
		to, uses = newTo, newUses
		f.run(1)
		time.Sleep(time.Minute)
		return f.runs[1]
	}
}

func TestTuplesFromAWorkerOnAnotherConfigAreDeadLettersUntilTheyFit(t *testing.T) {
	for _, c := range []struct {
		to     string
		uses   []string
		reason string
	}{
		{"take", []string{"id", "key"}, `it lacks the field "key"`},
		{"renamed", []string{"id"}, `"take", which is not a bolt here`},
	} {
		synctest.Test(t, func(t *testing.T) {
			sink := new(topologytest.Collector)
			f, receive := sendAcross(t, sink)
			letters := receive(c.to, c.uses...).DeadLetters()
			if len(letters) == 0 || !strings.Contains(letters[0].Reason, c.reason) || sink.Len() != 0 {
				t.Errorf("%d tuples were delivered and there are %d dead letters, want only letters with %q", sink.Len(), len(letters), c.reason)
			}
			receive("take", "id")
			requestReplay(t, f.state)
			time.Sleep(time.Minute)
			expectIDs(t, sink, upTo(40))
		})
	}
}

// single is a bolt that has become one task.
type single struct{ *topology.Basic }

func (s single) Declare(d *topology.Declaration) error {
	d.Single = true
	return s.Basic.Declare(d)
}

func TestAWorkerThatLosesItsTasksOfABoltRefusesToDropTheirState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, sink := numbersTopic(400), new(topologytest.Collector)
		var count topology.Bolt = counter()
		f := newFleet(t, func() *topology.Topology {
			topo := chain(source, keyer(50))
			topo.Bolt("count", count).Grouped("out", topology.Fields("key"))
			topo.Bolt("sink", sink).From("count")
			return topo
		})
		f.start(2)
		time.Sleep(time.Minute)
		f.stop()

		count = single{counter()}
		f.start(2)
		time.Sleep(time.Minute)
		for _, run := range f.runs {
			expectError(t, run.Stop(), `"count"`, "state drop count")
		}
	})
}

func TestASavedValueIsNotReadIntoATypeThatHasNoPlaceForIt(t *testing.T) {
	type before struct{ Count int }
	type after struct{ Total int }
	options := engine.Options{State: t.TempDir()}
	run := func(bolt topology.Bolt) error {
		topo := topology.New("test")
		topo.Spout("in", finiteNumbers(1, 1))
		topo.Bolt("count", bolt).Grouped("in", topology.Fields("id"))
		return topologytest.Start(t, topo, options).Wait()
	}
	if err := run(topology.EachByKey(func(_ tuple.Tuple, v *before, _ *topology.Emitter) error { v.Count++; return nil })); err != nil {
		t.Fatal(err)
	}
	renamed := topology.EachByKey(func(_ tuple.Tuple, v *after, _ *topology.Emitter) error { v.Total++; return nil })
	expectError(t, run(renamed), `unknown field "Count"`, "state drop count")
}
