package engine_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/disktest"
	"github.com/downspout-go/downspout/internal/disk"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
)

func counting(spout topology.Spout, keys int64, by string, sink topology.Bolt) *topology.Topology {
	topo := topology.New("test")
	topo.Spout("in", spout)
	topo.Bolt("keyed", keyer(keys)).From("in")
	topo.Bolt("count", counter()).Grouped("keyed", topology.Fields(by)).Parallelism(2)
	topo.Bolt("out", sink).From("count")
	return topo
}

func expectError(t *testing.T, err error, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Fatalf("got the error %v, want one with %q", err, want)
		}
	}
}

func TestStateThatATopologyCannotUseIsRefusedByName(t *testing.T) {
	options, sink := engine.Options{State: t.TempDir()}, new(topologytest.Collector)
	finish(t, topologytest.Start(t, counting(finiteNumbers(10, 10), 3, "key", sink), options))

	removed := chain(finiteNumbers(20, 10), sink)
	expectError(t, topologytest.Start(t, removed, options).Wait(), `"count" is no longer in the topology`, "state drop count")
	rekeyed := counting(finiteNumbers(20, 10), 3, "id", sink)
	expectError(t, topologytest.Start(t, rekeyed, options).Wait(), `"count" has changed`, "state drop count")

	if _, err := engine.DropState(t.Context(), options.State, "count", false); err != nil {
		t.Fatal(err)
	}
	finish(t, topologytest.Start(t, rekeyed, options))
	expectIDs(t, sink, upTo(20))
}

func TestDroppingStateKeepsUndeliveredBatches(t *testing.T) {
	dir := t.TempDir()
	interrupted(t, dir, 50)
	_, err := engine.DropState(t.Context(), dir, "out", false)
	expectError(t, err, "44 undelivered rows", "--batches")
	if dropped, err := engine.DropState(t.Context(), dir, "out", true); err != nil || dropped != "44 undelivered rows" {
		t.Errorf("dropped %q, %v", dropped, err)
	}
}

func TestASecondEngineOnOneStateIsRefused(t *testing.T) {
	options := engine.Options{State: t.TempDir()}
	first := topologytest.Start(t, chain(numbers(1, 1), new(topologytest.Collector)), options)
	<-first.Engine().Running()
	if err := topologytest.Start(t, chain(numbers(1, 1), new(topologytest.Collector)), options).Wait(); !errors.Is(err, engine.ErrStateInUse) {
		t.Errorf("the second engine returned %v", err)
	}
}

func TestStatePastItsLimitStopsTheRunWithEverythingSaved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options, sink := engine.Options{State: t.TempDir(), StateMemory: 64 * option.KiB}, new(topologytest.Collector)
		topo := counting(paced{Feeder: finiteNumbers(5000, 100), period: 100 * time.Millisecond}, 2000, "key", sink)
		expectError(t, topologytest.Start(t, topo, options).Wait(), "count: its state has grown", "state_memory")
		options.StateMemory = option.GiB
		finish(t, topologytest.Start(t, topo, options))
		expectIDs(t, sink, upTo(5000))
		expectCounted(t, sink)
	})
}

func recordBytes(t *testing.T, fsys disk.FS) (names map[string]int64, total int64) {
	entries, err := fsys.List("/state/records")
	if err != nil {
		t.Fatal(err)
	}
	names = map[string]int64{}
	for _, entry := range entries {
		names[entry.Name], total = entry.Size, total+entry.Size
	}
	return names, total
}

func TestACheckpointCostsWhatChangedAndOldRecordsGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keys = 5000
		fsys, feeder := disktest.New(), numbers(keys, 1000)
		sink := &topologytest.Collector{Limits: batching.Limits{Size: option.None, Interval: 30 * time.Second}}
		topo := counting(feeder, keys, "key", sink)
		run := topologytest.Start(t, topo, engine.OnDisk(quiet, fsys))
		step := func(rows int) (written, kept int64) {
			before, _ := recordBytes(t, fsys)
			for id := range rows {
				feeder.Feed(id)
			}
			time.Sleep(1500 * time.Millisecond)
			after, kept := recordBytes(t, fsys)
			for name, size := range after {
				written += size - before[name]
			}
			return written, kept
		}
		_, whole := step(0)
		step(1)
		if written, _ := step(1); written == 0 || written > whole/50 {
			t.Errorf("one more tuple wrote %d bytes, beside %d of state and open batch", written, whole)
		}
		for range 20 {
			step(keys)
		}
		time.Sleep(time.Minute)
		if _, kept := step(0); kept > 2*whole {
			t.Errorf("%d bytes are kept for a state that began at under %d", kept, whole)
		}
		run.Kill()
		step(keys)
		feeder.End()
		finish(t, topologytest.Start(t, topo, engine.OnDisk(quiet, fsys)))
		expectCounted(t, sink)
	})
}

// keeping is a spout that keeps a connection.
type keeping struct {
	*topologytest.Feeder
	settings string
	events   *[]string
}

func (k keeping) Open(ctx context.Context, task *topology.Task) (topology.Reader, error) {
	_, err := task.Keep(k.settings, func() (io.Closer, error) {
		*k.events = append(*k.events, "open "+k.settings)
		return k, nil
	})
	if err != nil {
		return nil, err
	}
	return k.Feeder.Open(ctx, task)
}

func (k keeping) Close() error {
	*k.events = append(*k.events, "close "+k.settings)
	return nil
}

func TestASuspendedRunHandsOverWhatItKeeps(t *testing.T) {
	var events []string
	options, feeder, sink := engine.Options{State: t.TempDir(), Keeper: new(engine.Keeper)}, numbers(100, 1), new(topologytest.Collector)
	for _, settings := range []string{"a", "a", "b"} {
		run := topologytest.Start(t, chain(keeping{feeder, settings, &events}, sink), options)
		<-run.Engine().Running()
		run.Engine().Suspend()
		finish(t, run)
	}
	feeder.End()
	finish(t, topologytest.Start(t, chain(feeder, sink), options))
	expectIDs(t, sink, upTo(100))
	if got := strings.Join(events, ", "); got != "open a, close a, open b, close b" {
		t.Errorf("the connection saw: %s", got)
	}
}
