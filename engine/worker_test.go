package engine_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

// A topic is a partitioned log in memory. As a spout, each worker reads the partitions whose number it
// equals modulo the workers; as a courier it is an exchange that sometimes loses its replies.
type topic struct {
	fields []tuple.Field
	pace   time.Duration

	mu         sync.Mutex
	partitions [8][][]any
	deliveries int
}

func (t *topic) add(partition int, values ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.partitions[partition] = append(t.partitions[partition], values)
}

func (t *topic) Deliver(_ context.Context, batch topology.Batch) error {
	for _, frame := range batch.Frames {
		for row := range frame.Len() {
			t.add(int(frame.Tuple(row).Int("worker")), frame.Tuple(row).String("message"))
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.deliveries++; t.deliveries%4 == 0 {
		return errors.New("the reply was lost")
	}
	return nil
}

func (t *topic) Declare(d *topology.Declaration) error {
	d.PerWorker = true
	d.Stream(topology.Default, t.fields...)
	return nil
}

func (t *topic) Open(_ context.Context, task *topology.Task) (topology.Reader, error) {
	reader := &topicReader{topic: t, task: task, next: map[int]int{}}
	for partition := task.Worker; partition < len(t.partitions); partition += task.Workers {
		reader.next[partition] = int(task.Positions[fmt.Sprint(partition)].Offset)
		task.SetLag(fmt.Sprint(partition), topology.Behind)
	}
	return reader, nil
}

type topicReader struct {
	*topic
	task *topology.Task
	next map[int]int
}

func (r *topicReader) Next(_ context.Context, out topology.SpoutOutput) error {
	time.Sleep(r.pace)
	r.mu.Lock()
	defer r.mu.Unlock()
	for partition, next := range r.next {
		name, rows := fmt.Sprint(partition), r.partitions[partition]
		out.Partition(name)
		for _, values := range rows[next:min(next+5, len(rows))] {
			frame := out.Frame(topology.Default)
			for i, value := range values {
				if err := new(tuple.Converter).Append(frame.Column(i), value); err != nil {
					return err
				}
			}
			frame.EndRow(tuple.NoParent)
			r.next[partition]++
		}
		out.SetPosition(name, topology.Position{Offset: int64(r.next[partition])})
		r.task.SetLag(name, map[bool]topology.Lag{false: topology.Behind, true: topology.CaughtUp}[r.next[partition] == len(rows)])
	}
	return nil
}

// A fleet runs a topology's workers on one shared state.
type fleet struct {
	t        *testing.T
	state    string
	exchange *topic
	build    func() *topology.Topology
	runs     []*topologytest.Running
}

func newFleet(t *testing.T, build func() *topology.Topology) *fleet {
	exchange := &topic{fields: []tuple.Field{{Name: tuple.RawField, Type: tuple.String}}, pace: 50 * time.Millisecond}
	return &fleet{t: t, state: t.TempDir(), exchange: exchange, build: build}
}

func (f *fleet) start(workers int) {
	f.t.Helper()
	if err := engine.Arrange(f.t.Context(), f.state, workers); err != nil {
		f.t.Fatal(err)
	}
	f.runs = make([]*topologytest.Running, workers)
	for index := range f.runs {
		f.run(index)
	}
}

func (f *fleet) run(index int) {
	worker := &engine.Worker{Index: index, Count: len(f.runs), Dir: f.t.TempDir(), Inbound: f.exchange, Outbound: f.exchange}
	f.runs[index] = topologytest.Start(f.t, f.build(), engine.Options{State: f.state, Worker: worker, Log: quiet.Log})
	synctest.Wait()
}

func (f *fleet) stop() {
	f.t.Helper()
	for _, run := range f.runs {
		if err := run.Stop(); err != nil {
			f.t.Fatal(err)
		}
	}
}

func numbersTopic(rows int) *topic {
	source := &topic{fields: []tuple.Field{idField}, pace: 100 * time.Millisecond}
	for id := range rows {
		source.add(id%len(source.partitions), id)
	}
	return source
}

func TestWorkersThatDieAreReplacedOrChangeInNumberStayExact(t *testing.T) {
	const rows = 2400
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				random, source := rand.New(rand.NewPCG(seed, 8)), numbersTopic(rows)
				sink, letters := &topologytest.Collector{Limits: batching.Limits{Interval: time.Second}}, new(topologytest.Collector)
				f := newFleet(t, func() *topology.Topology { return everything(source, sink, letters) })
				f.start(3)
				var replaced []*topologytest.Running
				for range 12 {
					time.Sleep(time.Duration(random.IntN(8)) * source.pace)
					switch index := random.IntN(len(f.runs)); random.IntN(4) {
					case 0:
						f.stop()
						f.start(1 + random.IntN(5))
					case 1: // The old owner does not know, and goes on.
						replaced = append(replaced, f.runs[index])
						f.run(index)
					default:
						f.runs[index].Kill()
						f.run(index)
					}
				}
				time.Sleep(20 * time.Second)
				// With one worker, the last tuples that the others hold make a full hoard, but for a few.
				f.stop()
				f.start(1)
				time.Sleep(5 * time.Second)
				for id := rows; (sink.Len()+letters.Len()) != id || id == rows; id++ {
					if source.add(0, id); id > rows+7 {
						t.Fatalf("%d rows and %d dead letters arrived of %d", sink.Len(), letters.Len(), id)
					}
					time.Sleep(5 * time.Second)
				}
				expectEverything(t, sink.Len()+letters.Len(), sink, letters)
				if saved := f.runs[0].DeadLetters(); len(saved) != letters.Len() {
					t.Errorf("%d dead letters are saved, of %d", len(saved), letters.Len())
				}
				for _, run := range replaced {
					if err := run.Stop(); err != nil && !errors.Is(err, engine.ErrFenced) {
						t.Errorf("a replaced worker ended with %v", err)
					}
				}
				if manifests, _ := filepath.Glob(filepath.Join(f.state, "*", "*", "checkpoints", "*[0-9]")); len(manifests) > 1+len(replaced) {
					t.Errorf("old checkpoints are left: %v", manifests)
				}
			})
		})
	}
}

func TestEveryGroupingReachesTheTasksOfEveryWorker(t *testing.T) {
	const rows, tasks = 240, 6
	task := tuple.Field{Name: "task", Type: tuple.Int}
	for _, c := range []struct {
		grouping topology.Grouping
		want     func(id int, tasksOfID []int64) bool
		used     int
	}{
		{topology.Shuffle(), func(_ int, got []int64) bool { return len(got) == 1 }, tasks},
		{topology.PartialKey("id"), func(_ int, got []int64) bool { return len(got) == 1 }, tasks},
		{topology.Fields("id"), func(_ int, got []int64) bool { return len(got) == 1 }, tasks},
		{topology.Global(), func(_ int, got []int64) bool { return slices.Equal(got, []int64{0}) }, 1},
		{topology.All(), func(_ int, got []int64) bool { return len(got) == tasks }, tasks},
		{topology.Direct(), func(id int, got []int64) bool { return slices.Equal(got, []int64{int64(id / 8 % tasks)}) }, tasks},
	} {
		synctest.Test(t, func(t *testing.T) {
			// Only the first worker has input, so what the others' tasks get has crossed.
			source, sink := &topic{fields: []tuple.Field{idField}, pace: time.Second}, new(topologytest.Collector)
			for id := range rows {
				source.add(id%3*3, id)
			}
			f := newFleet(t, func() *topology.Topology {
				streams := topology.Streams{Named: map[string][]tuple.Field{"ids": {idField}}}
				if c.grouping.Kind == topology.KindDirect {
					streams = topology.Streams{Direct: streams.Named}
				}
				topo := topology.New("test")
				topo.Spout("in", source)
				topo.Bolt("send", &topology.Basic{Streams: streams, New: func(_ context.Context, self *topology.Task) (topology.TupleExecutor, error) {
					return topology.TupleFunc(func(t tuple.Tuple, out *topology.Emitter) error {
						if id := t.Int("id"); streams.Direct != nil {
							out.EmitDirect(self.TaskIDs["take"][id/8%tasks], "ids", id)
						} else {
							out.EmitTo("ids", id)
						}
						return nil
					}), nil
				}}).From("in")
				topo.Bolt("take", &topology.Basic{Streams: topology.Streams{Emits: []tuple.Field{idField, task}}, New: func(_ context.Context, self *topology.Task) (topology.TupleExecutor, error) {
					return topology.TupleFunc(func(t tuple.Tuple, out *topology.Emitter) error {
						out.Emit(t.Int("id"), self.Index)
						return nil
					}), nil
				}}).Grouped("send.ids", c.grouping).Parallelism(tasks)
				topo.Bolt("out", sink).From("take")
				return topo
			})
			f.start(3)
			time.Sleep(time.Minute)
			byID, used := map[int][]int64{}, map[int64]bool{}
			for _, row := range sink.Tuples() {
				byID[int(row.Int("id"))], used[row.Int("task")] = append(byID[int(row.Int("id"))], row.Int("task")), true
			}
			for id := range rows {
				if !c.want(id, byID[id]) || len(used) != c.used {
					t.Fatalf("%s: id %d went to tasks %v, and %d tasks were used", c.grouping.Kind, id, byID[id], len(used))
				}
			}
		})
	}
}

func TestTheNumberOfWorkersChangesOnlyAfterACleanStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, sink := numbersTopic(400), new(topologytest.Collector)
		f := newFleet(t, func() *topology.Topology { return counting(source, 7, "key", sink) })

		// A single process's own directory can become the shared state.
		alone := topologytest.Start(t, f.build(), engine.Options{State: f.state})
		time.Sleep(350 * time.Millisecond)
		if err := alone.Stop(); err != nil {
			t.Fatal(err)
		}
		f.start(2)
		time.Sleep(350 * time.Millisecond)
		expectError(t, engine.Arrange(t.Context(), f.state, 3), "2 workers that have not all stopped cleanly")
		expectError(t, topologytest.Start(t, f.build(), engine.Options{State: f.state}).Wait(), "it is shared state")
		f.stop()
		// A copy can start after another has divided the state, and before any worker has taken its share.
		if err := engine.Arrange(t.Context(), f.state, 3); err != nil {
			t.Fatal(err)
		}
		if exchanged, err := engine.HasExchanged(t.Context(), f.state); !exchanged {
			t.Errorf("the exchange is not found between two layouts (%v)", err)
		}
		f.start(3)
		time.Sleep(time.Minute)
		expectIDs(t, sink, upTo(400))
		expectCounted(t, sink)
		if _, err := os.Stat(filepath.Join(f.state, "checkpoint")); !strings.Contains(fmt.Sprint(err), "no such file") {
			t.Errorf("the single process's checkpoint is left: %v", err)
		}
	})
}

func TestDamageDoesNotBlockAChangeOfWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, sink, letters := numbersTopic(100), new(topologytest.Collector), new(topologytest.Collector)
		f := newFleet(t, func() *topology.Topology { return everything(source, sink, letters) })
		f.start(2)
		time.Sleep(10 * time.Second)
		f.stop()
		blobs, _ := filepath.Glob(filepath.Join(f.state, "*", "*", "records", "*"))
		for _, blob := range blobs {
			flipByte(t, blob, 0)
		}
		before := sink.Len()
		for id := range 7 {
			source.add(0, 101+id)
		}
		f.start(1)
		time.Sleep(10 * time.Second)
		f.stop()
		if sink.Len() < before+7 {
			t.Errorf("%d rows arrived after the change, want at least 7", sink.Len()-before)
		}
		for _, name := range []string{"hold", "count"} {
			if f.runs[0].Meter(name, "damaged_records_total") == 0 {
				t.Errorf("the damage to %s was not counted", name)
			}
		}
	})
}
