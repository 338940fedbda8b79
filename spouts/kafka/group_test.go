package kafka

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
)

func TestSecondCopyIsAStandby(t *testing.T) {
	f := newFixture(t, 4)
	first := f.start(f.crashing(f.spout()))
	f.send(100, 0, 1, 2, 3)
	f.expect(f.sent)

	second := topologytest.Start(t, f.topology(f.spout()), engine.Options{})
	f.expectLog(second, "this one is a standby")
	f.expectMeter(second, "standby", 1)
	f.send(100, 0, 1, 2, 3)
	f.expect(f.sent)

	// A quick restart keeps the topics, and a clean stop hands them over.
	first.Kill()
	first = f.start(f.spout())
	f.send(100, 0, 1, 2, 3)
	f.expect(f.sent)
	if strings.Contains(second.Logs(), "reading from Kafka") {
		t.Error("the standby has read")
	}
	f.expectCommitted(len(f.sent))
	f.must(first.Stop())
	f.send(100, 0, 1, 2, 3)
	f.expect(f.sent)
	f.expectMeter(second, "standby", 0)

	f.expectLog(f.start(f.spout()), "this one is a standby")
	f.send(100, 0, 1, 2, 3)
	f.expect(f.sent)
}

func (f *fixture) twoSpouts(other *Spout) *topology.Topology {
	topo := topology.New(f.topic)
	topo.Spout("in", f.spout())
	topo.Spout("other", other)
	topo.Bolt("out", f.sink).From("in").From("other")
	return topo
}

func TestTwoSpoutsShareTheDefaultGroup(t *testing.T) {
	f := newFixture(t, 2)
	other := f.spout()
	other.Topics = []string{f.topic + "-other"}
	f.createTopic(other.Topics[0])
	for range 2 {
		f.send(10, 0, 1)
		f.produce(f.client(kgo.DefaultProduceTopic(other.Topics[0])), f.records(10)...)
		run := topologytest.Start(t, f.twoSpouts(other), engine.Options{State: f.state, Drain: true})
		f.must(run.Wait())
		f.expect(f.sent)
		f.expectCommitted(len(f.sent))
		f.expectNoWarning(run)
	}
}

func TestTwoSpoutsOnOneTopicAndGroupAreRefused(t *testing.T) {
	f := newFixture(t, 1)
	expectError(t, topologytest.Start(t, f.twoSpouts(f.spout()), engine.Options{}).Wait(), "group: the spout", "give each its own group")
}

func TestTopicsChangeAcrossACrash(t *testing.T) {
	f := newFixture(t, 1)
	f.send(5)
	run := f.start(f.crashing(f.spout()))
	f.expect(f.sent)
	run.Kill()
	spout := f.spout()
	spout.Topics = append(spout.Topics, f.topic+"-more")
	f.createTopic(spout.Topics[1])
	f.produce(f.client(kgo.DefaultProduceTopic(spout.Topics[1])), f.records(5)...)
	f.drain(spout)
	f.expect(f.sent)
	f.expectCommitted(10)
}

func TestACopyOfTheStateFencesTheOriginal(t *testing.T) {
	f := newFixture(t, 1)
	f.drain(f.spout())
	clone := t.TempDir()
	f.must(os.CopyFS(clone, os.DirFS(f.state)))
	original := f.start(f.spout())
	f.expectLog(original, "reading from Kafka")
	topologytest.Start(t, f.topology(f.spout()), engine.Options{State: clone})
	if err := original.Wait(); !errors.Is(err, errFenced) {
		t.Errorf("the original ended with %v", err)
	}
}

func TestGroupOfOtherConsumersIsRefused(t *testing.T) {
	f := newFixture(t, 1)
	f.send(1)
	f.must(f.client(kgo.ConsumerGroup(f.topic), kgo.ConsumeTopics(f.topic)).PollFetches(t.Context()).Err())
	expectError(t, f.start(f.spout()).Wait(), "group: other kinds of consumer are in group")
}

func expectError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got the error %v, want one line with %q", err, part)
		}
	}
}
