package engine_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/disktest"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

// One message becomes fanRows rows of 8 KB, which is four times fanMemory.
const (
	fanRows   = 8000
	fanMemory = 16 * option.MiB
)

// fanOut returns a topology that makes fanRows of one message, and calls between before it emits each.
func fanOut(sink topology.Bolt, between func(row int)) *topology.Topology {
	text := strings.Repeat("x", 8000)
	return chain(finiteNumbers(1, 1), topology.Each(func(_ tuple.Tuple, out *topology.Emitter) error {
		for id := range fanRows {
			between(id)
			out.Emit(id, text)
		}
		return nil
	}, idField, textField), sink)
}

// runWatched runs a fan-out to its end, and fails if the memory in use ever passes the budget by more than the
// rows that an Emitter keeps back at first.
func runWatched(t *testing.T, sink topology.Bolt, options engine.Options) {
	t.Helper()
	var e *engine.Engine
	var peak atomic.Int64
	options.Memory, options.Log = fanMemory, quiet.Log
	e, err := engine.New(fanOut(sink, func(row int) {
		if row%50 == 0 {
			peak.Store(max(peak.Load(), e.Meters()[""]["memory_bytes"]))
		}
	}), options)
	if err == nil {
		err = e.Run(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	if peak.Load() > int64(fanMemory+8*option.MiB) {
		t.Errorf("%d bytes were in use, with a budget of %v", peak.Load(), fanMemory)
	}
}

// idsOnly keeps the test's own memory small.
func idsOnly(sink *topologytest.Collector) *batching.Bolt {
	schema := tuple.MustSchema(idField)
	return &batching.Bolt{Writer: batching.WriterFunc(func(ctx context.Context, batch topology.Batch) error {
		var frames []*tuple.Frame
		for _, frame := range batch.Frames {
			frames = append(frames, frame.View(schema, []*tuple.Column{frame.Named("id")}))
		}
		return sink.Deliver(ctx, topology.Batch{Token: batch.Token, Frames: frames})
	})}
}

func TestOneMessageThatFansOutPastMemoryGivesEveryRowWithinIt(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	for _, options := range []engine.Options{engine.OnDisk(quiet, disktest.New()), {}} {
		sink := new(topologytest.Collector)
		runWatched(t, idsOnly(sink), options)
		expectIDs(t, sink, upTo(fanRows))
	}
	if left, err := os.ReadDir(temporary); err != nil || len(left) > 0 {
		t.Errorf("the run without state left %v, %v", left, err)
	}
}

func TestAFanOutWhoseRowsAreAllRejectedStaysWithinMemory(t *testing.T) {
	options := engine.Options{State: t.TempDir()}
	runWatched(t, topology.Each(func(tuple.Tuple, *topology.Emitter) error { return errors.New("no") }), options)
	saved, err := engine.OpenSaved(t.Context(), options.State)
	if err != nil {
		t.Fatal(err)
	}
	count := 0
	for _, err := range saved.DeadLetters() {
		if err != nil {
			t.Fatal(err)
		}
		count++
	}
	if count != fanRows {
		t.Errorf("there are %d dead letters, want %d", count, fanRows)
	}
}

func TestWhatWasWrittenAheadOfACrashDoesNotCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fsys, sink, letters := disktest.New(), new(topologytest.Collector), new(topologytest.Collector)
		build := func(between func(int)) *topology.Topology {
			topo := fanOut(idsOnly(sink), between)
			topo.Bolt("picky", topology.Each(func(t tuple.Tuple, _ *topology.Emitter) error {
				if t.Int("id")%4 == 0 {
					return errors.New("no")
				}
				return nil
			})).From("step")
			topo.Spout("letters", new(engine.DeadLetters))
			letters.Demand = topology.Demand{}.With("reason")
			topo.Bolt("archive", letters).From("letters")
			return topo
		}
		options := engine.Options{Memory: fanMemory, Log: quiet.Log}
		halfway := make(chan struct{})
		run := topologytest.Start(t, build(func(row int) {
			if row == fanRows*3/4 {
				close(halfway)
				time.Sleep(time.Minute)
			}
		}), engine.OnDisk(options, fsys))
		<-halfway
		synctest.Wait()
		if _, ahead := recordBytes(t, fsys); ahead == 0 {
			t.Fatal("nothing was written ahead")
		}
		run.Kill()

		fsys = fsys.Reboot(rand.New(rand.NewPCG(1, 1)))
		finish(t, topologytest.Start(t, build(func(int) {}), engine.OnDisk(options, fsys)))
		expectIDs(t, sink, upTo(fanRows))
		if _, left := recordBytes(t, fsys); left > 0 || letters.Len() != fanRows/4 {
			t.Errorf("%d bytes of records are left, and there are %d dead letters", left, letters.Len())
		}
	})
}
