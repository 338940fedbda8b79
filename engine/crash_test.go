package engine_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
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

// everything saves something of each kind: positions, held tuples, dead letters, keyed state and batches.
// It rejects every tenth id.
func everything(spout topology.Spout, sink, letters topology.Bolt) *topology.Topology {
	topo := topology.New("everything")
	topo.Spout("in", spout)
	topo.Bolt("hold", hoard(7)).From("in")
	topo.Bolt("pick", topology.Each(func(t tuple.Tuple, out *topology.Emitter) error {
		if t.Int("id")%10 == 0 {
			return fmt.Errorf("%d", t.Int("id"))
		}
		out.Emit(t.Int("id"), t.Int("id")%3)
		return nil
	}, idField, tuple.Field{Name: "key", Type: tuple.Int})).From("hold")
	topo.Bolt("count", counter()).Grouped("pick", topology.Fields("key")).Parallelism(2)
	topo.Bolt("out", sink).From("count")
	topo.Spout("letters", new(engine.DeadLetters))
	topo.Bolt("bad", letters).From("letters")
	return topo
}

func expectEverything(t *testing.T, rows int, sink, letters *topologytest.Collector) {
	t.Helper()
	expectIDs(t, sink, slices.DeleteFunc(upTo(rows), func(id int) bool { return id%10 == 0 }))
	expectCounted(t, sink)
	var want []string
	for id := 0; id < rows; id += 10 {
		want = append(want, fmt.Sprint(id))
	}
	if got := letters.Strings("reason"); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Fatalf("the dead letters are %v, want %v", got, want)
	}
}

func TestAPowerCutAtEachStepOfSavingLosesAndDoublesNothing(t *testing.T) {
	const rows = 60
	for step, crashed := 1, true; crashed; step++ {
		synctest.Test(t, func(t *testing.T) {
			random, fsys := rand.New(rand.NewPCG(uint64(step), 2)), disktest.New()
			sink := &topologytest.Collector{Limits: batching.Limits{Size: 12, Interval: option.None}}
			letters := new(topologytest.Collector)
			spout := paced{Feeder: finiteNumbers(rows, 10), period: 100 * time.Millisecond}
			// The second cut falls in the recovery from the first.
			for i, at := range []int{step, 1 + random.IntN(30)} {
				fsys.CrashAt(at)
				run := topologytest.Start(t, everything(spout, sink, letters), engine.OnDisk(quiet, fsys))
				select {
				case <-fsys.Crashed():
				case <-time.After(time.Minute):
					if crashed = i > 0 && crashed; i == 0 && step < 100 {
						t.Fatalf("the whole run took only %d steps", step)
					}
				}
				run.Kill()
				fsys = fsys.Reboot(random)
			}
			run := finish(t, topologytest.Start(t, everything(spout, sink, letters), engine.OnDisk(engine.Options{}, fsys)))
			if strings.Contains(run.Logs(), "damaged") {
				t.Errorf("a crash at step %d left damage", step)
			}
			expectEverything(t, rows, sink, letters)
		})
		if t.Failed() {
			t.Fatalf("the crash was at step %d", step)
		}
	}
}

func TestAFullDiskPausesTheRunUntilThereIsRoom(t *testing.T) {
	for _, fullAfter := range []time.Duration{0, 450 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			fsys, sink, letters := disktest.New(), new(topologytest.Collector), new(topologytest.Collector)
			fsys.SetFull(fullAfter == 0)
			spout := paced{Feeder: finiteNumbers(200, 10), period: 100 * time.Millisecond}
			run := topologytest.Start(t, everything(spout, sink, letters), engine.OnDisk(engine.Options{}, fsys))
			time.Sleep(fullAfter)
			fsys.SetFull(true)
			before := sink.Len()
			time.Sleep(time.Hour)
			if sink.Len() != before {
				t.Error("rows were delivered that could not be saved")
			}
			fsys.SetFull(false)
			finish(t, run)
			expectEverything(t, 200, sink, letters)
			if logs := run.Logs(); strings.Count(logs, "no space left") != 1 || strings.Count(logs, "saving a checkpoint works again") != 1 {
				t.Errorf("want one line as the disk fills and one as it has room, got\n%s", logs)
			}
		})
	}
}

// A shardDown is a sink whose batches are saved compressed, and wait for one of its destinations.
type shardDown struct{ batching.Bolt }

func (s *shardDown) Open(_ context.Context, task *topology.Task) (topology.Executor, error) {
	return batching.Open(task, s.Limits, batching.Target{Columns: batching.Columns(task.Input), Writer: s, Compress: true})
}

func (*shardDown) Deliver(_ context.Context, batch topology.Batch) error {
	stall := topology.Stall{Destination: "shard", Rows: upTo(batch.Len())}
	if len(batch.Stalled) == 0 {
		stall.Err = errors.New("down")
	}
	return &topology.Refusal{Stalls: []topology.Stall{stall}}
}

// interrupted leaves a state directory as a crash during an outage does, after the ids 0 to rows-1.
func interrupted(t *testing.T, dir string, rows int) {
	synctest.Test(t, func(t *testing.T) {
		down := batching.Bolt{Limits: batching.Limits{Size: 20, Interval: option.None}, Writer: failing(errors.New("down"))}
		spout := paced{Feeder: numbers(rows, 25), period: 2 * time.Second}
		run := topologytest.Start(t, everything(spout, &shardDown{down}, &down), engine.Options{State: dir, Log: quiet.Log})
		time.Sleep(time.Minute)
		run.Kill()
	})
}

var writeSample = flag.String("write-sample", "", "write a sample of the current saved format to this folder, such as testdata/state-v3")

// The samples are states that releases have written. Never change one: add the next version's beside it.
func TestSavedStateOfEveryReleasedFormatOpensWhole(t *testing.T) {
	if *writeSample != "" {
		interrupted(t, *writeSample, 100)
	}
	samples, _ := filepath.Glob("testdata/state-v*")
	if len(samples) == 0 {
		t.Fatal("there are no samples")
	}
	for _, sample := range samples {
		dir := t.TempDir()
		if err := os.CopyFS(dir, os.DirFS(sample)); err != nil {
			t.Fatal(err)
		}
		// The source no longer has the first hundred ids, so they can only come from the state.
		spout := topologytest.NewFeeder(idField)
		for id := range 130 {
			spout.Feed(map[bool]int{true: -1, false: id}[id < 100])
		}
		spout.End()
		sink, letters := new(topologytest.Collector), new(topologytest.Collector)
		run := finish(t, topologytest.Start(t, everything(spout, sink, letters), engine.Options{State: dir}))
		expectEverything(t, 130, sink, letters)
		if saved := run.DeadLetters(); len(saved) != 13 || saved[1].Reason != "10" || saved[1].Component != "pick" {
			t.Errorf("%s: the dead letters are %+v", sample, saved)
		}
	}
}

func flipByte(t *testing.T, path string, offset int) {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	data[offset] ^= 0x40
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestADamagedRecordCostsThatRecordOnly(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		down := &batching.Bolt{Limits: batching.Limits{Size: 20}, Writer: failing(errors.New("down"))}
		run := topologytest.Start(t, chain(numbers(100, 100), down), engine.Options{State: dir})
		time.Sleep(time.Minute)
		run.Kill()
	})
	blobs, _ := filepath.Glob(filepath.Join(dir, "records", "*"))
	flipByte(t, blobs[0], 40)
	flipByte(t, filepath.Join(dir, "checkpoint"), 40)

	sink := new(topologytest.Collector)
	run := finish(t, topologytest.Start(t, chain(finiteNumbers(100, 100), sink), engine.Options{State: dir}))
	expectIDs(t, sink, upTo(100)[20:])
	for _, want := range []string{"two copies is damaged", "the record at byte 0 of records/"} {
		if !strings.Contains(run.Logs(), want) {
			t.Errorf("the log lacks %q", want)
		}
	}
}

func TestDamageToDeadLettersSparesTheRestOfTheirFile(t *testing.T) {
	dir := t.TempDir()
	finish(t, topologytest.Start(t, chain(finiteNumbers(200, 200), rejecting(nil)), engine.Options{State: dir}))
	files, _ := filepath.Glob(filepath.Join(dir, "dead-letters", "*"))
	flipByte(t, files[0], 5)

	saved, err := engine.OpenSaved(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	letters, reports := 0, 0
	for _, err := range saved.DeadLetters() {
		if err != nil {
			reports++
		} else {
			letters++
		}
	}
	if letters != 200-64 || reports != 1 {
		t.Errorf("got %d letters and %d reports of damage, want 136 and 1", letters, reports)
	}
}
