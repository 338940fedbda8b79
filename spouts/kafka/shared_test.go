package kafka

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
)

func (f *fixture) worker(spout topology.Spout, index, count int) *topologytest.Running {
	f.must(engine.Arrange(f.Context(), f.state, count))
	return topologytest.Start(f, f.topology(spout), engine.Options{State: f.state, Worker: &engine.Worker{Index: index, Count: count, Dir: f.TempDir()}})
}

func (f *fixture) workers(count int) (runs []*topologytest.Running) {
	for index := range count {
		runs = append(runs, f.worker(f.spout(), index, count))
	}
	return runs
}

func (f *fixture) stop(runs ...*topologytest.Running) {
	f.Helper()
	for _, run := range runs {
		f.must(run.Stop())
	}
}

func (f *fixture) resetTo(offset int64) {
	offsets := kadm.Offsets{}
	offsets.AddOffset(f.topic, 1, offset, -1)
	f.must(f.admin.CommitAllOffsets(f.Context(), f.topic, offsets))
}

func TestOneProcessBecomesWorkersThatChangeInNumber(t *testing.T) {
	f := newFixture(t, 4)
	f.send(40, 0, 1, 2, 3)
	f.drain(f.spout())
	for _, count := range []int{3, 5, 2} {
		f.send(40, 0, 1, 2, 3)
		runs := f.workers(count)
		f.expect(f.sent)
		f.expectCommitted(len(f.sent))
		for _, run := range runs {
			f.expectLog(run, "reading from Kafka")
			f.stop(run)
			f.expectNoWarning(run)
		}
	}
}

func TestAWorkerGoesOnFromItsCheckpoint(t *testing.T) {
	f := newFixture(t, 2)
	f.send(20, 0, 1)
	uncommitted := f.crashing(f.spout())
	uncommitted.neverCommits = true
	f.worker(f.spout(), 0, 2)
	replaced := f.worker(uncommitted, 1, 2)
	f.expect(f.sent)
	replaced.Kill()
	f.send(20, 0, 1)
	f.worker(f.spout(), 1, 2)
	f.expectCommitted(len(f.sent))
	f.expect(f.sent)
}

func TestWorkersFollowAResetWhetherStoppedOrRunning(t *testing.T) {
	f := newFixture(t, 2)
	f.send(10, 0)
	f.send(10, 1)
	runs := f.workers(2)
	f.expectCommitted(20)
	f.stop(runs...)

	f.resetTo(4)
	runs = f.workers(3)
	want := slices.Concat(f.sent, f.sent[14:])
	f.expect(want)
	f.expectLog(runs[1], "offsets were reset")
	f.expectCommitted(20)

	f.resetTo(8)
	f.expect(append(want, f.sent[18:]...))
}

func TestEveryWorkerStartsAtLatestButReadsANewPartitionWhole(t *testing.T) {
	f := newFixture(t, 2)
	f.send(10, 0, 1)
	latest := func(index int) *topologytest.Running {
		spout := f.spout()
		spout.Start = "latest"
		run := f.worker(spout, index, 3)
		f.expectLog(run, "reading from Kafka")
		return run
	}
	latest(0)
	latest(1)
	f.stop(latest(2)) // It has no partition yet.
	_, err := f.admin.UpdatePartitions(f.Context(), 3, f.topic)
	f.must(err)
	f.awaitTopic(f.topic, 3)
	f.produce(f.client(), f.records(9, 0, 1, 2)...)
	latest(2)
	f.expect(f.sent[10:])
}

// A process that froze before its first commit makes that commit when it wakes.
func TestAReplacedWorkersFirstCommitChangesNothing(t *testing.T) {
	f := newFixture(t, 1)
	f.send(10)
	run := f.worker(f.spout(), 0, 1)
	f.expectCommitted(10)
	f.stop(run)

	offsets, err := f.admin.FetchOffsets(f.Context(), f.topic)
	f.must(err)
	state, _, _ := strings.Cut(committedPosition(10, noEpoch, offsets[f.topic][0].Metadata).stamp, "/")
	spout := f.crashing(f.spout())
	src, err := spout.source(&topology.Task{Topology: f.topic, Shared: true, Workers: 1, StateID: state})
	f.must(err)
	defer src.client.Close()
	found, err := src.describeOwn(f.Context())
	f.must(err)
	src.measure(f.Context(), found)
	first := src.resume(f.Context(), found, history{restored: true})[found.partitions[0]]
	f.must(src.group.commit(f.Context(), nil, []groupOffset{{f.topic, 0, first.position}}))
	f.expectCommitted(0)

	f.send(10)
	f.worker(f.spout(), 0, 1)
	f.expectCommitted(20)
	f.expect(f.sent)
}

func TestWorkersWaitForACopyWithoutSharedState(t *testing.T) {
	f := newFixture(t, 1)
	alone := topologytest.Start(t, f.topology(f.spout()), engine.Options{})
	f.send(10)
	f.expect(f.sent)
	worker := f.worker(f.spout(), 0, 1)
	f.expectLog(worker, "such as a copy without shared state")
	f.send(10)
	f.expectCommitted(20)
	f.stop(alone)
	f.send(10)
	f.expectCommitted(30)
	f.expect(f.sent)
}
