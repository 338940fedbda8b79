package kafka

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/internal/dev/servertest"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
)

// The session is so long that the test would time out if a restart had to wait for it.
func TestKillsLoseAndDoubleNothing(t *testing.T) {
	f := newFixture(t, 4)
	random := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		spout := f.spout()
		spout.SessionTimeout = 20 * time.Minute
		run := f.start(f.crashing(spout))
		for range random.IntN(8) {
			f.send(200, 0, 1, 2, 3)
			time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond)
		}
		run.Kill()
	}
	f.drain(f.spout())
	f.expect(f.sent)
	f.expectCommitted(len(f.sent))
}

func TestCheckpointWinsOverItsOwnOlderOffsets(t *testing.T) {
	f := newFixture(t, 1)
	f.send(10)
	spout := f.crashing(f.spout())
	spout.neverCommits = true
	run := f.start(spout)
	f.expect(f.sent)
	run.Kill()
	f.expectCommitted(0)
	f.expectNoWarning(f.drain(f.spout()))
	f.expect(f.sent)
	f.expectCommitted(10)
}

func TestOffsetsFollowDeliveryAndLagGrowsMeanwhile(t *testing.T) {
	f := newFixture(t, 1)
	down := make(chan struct{})
	topo := topology.New(f.topic)
	topo.Spout("in", f.spout())
	topo.Bolt("out", &batching.Bolt{Limits: batching.Limits{Size: 100}, Writer: batching.WriterFunc(func(ctx context.Context, _ topology.Batch) error {
		select {
		case <-down:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})}).From("in")
	run := topologytest.Start(t, topo, engine.Options{Memory: 1 << 20})
	servertest.Eventually(t, func() error {
		if f.send(2000); run.Meter("in", "lag_messages") < 20000 {
			return errors.New("the lag does not grow")
		}
		return nil
	})
	f.expectCommitted(0)
	close(down)
	f.expectCommitted(len(f.sent))
	f.expectMeter(run, "lag_messages", 0)
}

// While a start waits for a sink, the spout is open and reads nothing.
func TestThereIsNoLagMeterUntilTheLagIsKnown(t *testing.T) {
	f := newFixture(t, 1)
	f.send(10)
	spout := &openedSpout{*f.spout(), make(chan struct{})}
	e, err := engine.New(f.topology(spout), engine.Options{State: f.state})
	f.must(err)
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- e.Run(ctx) }()
	<-spout.opened
	if lag, shown := e.Meters()["in"]["lag_messages"]; shown {
		t.Errorf("with 10 messages waiting, the lag is shown as %d", lag)
	}
	stop()
	close(spout.opened)
	f.must(<-ended)
}

// An openedSpout opens, and then holds up the start until its channel is closed.
type openedSpout struct {
	Spout
	opened chan struct{}
}

func (s *openedSpout) Open(ctx context.Context, task *topology.Task) (topology.Reader, error) {
	reader, err := s.Spout.Open(ctx, task)
	s.opened <- struct{}{}
	<-s.opened
	return reader, err
}

func TestResetWinsOverTheCheckpoint(t *testing.T) {
	for name, keepsMetadata := range map[string]bool{"as Kafka's tool does": false, "keeping the metadata": true} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1)
			f.send(10)
			f.drain(f.spout())
			fetched, err := f.admin.FetchOffsets(t.Context(), f.topic)
			f.must(err)
			offset, reset := kadm.Offset{Topic: f.topic, At: 7, LeaderEpoch: -1}, kadm.Offsets{}
			if keepsMetadata {
				offset.Metadata = fetched[f.topic][0].Metadata
			}
			reset.Add(offset)
			servertest.Eventually(t, func() error { return f.admin.CommitAllOffsets(t.Context(), f.topic, reset) })

			// A crash before the next commit does not apply the reset a second time.
			spout := f.crashing(f.spout())
			spout.neverCommits = true
			run, want := f.start(spout), slices.Concat(f.sent, f.sent[7:])
			f.expect(want)
			f.expectLog(run, "the group's offsets were reset, and win over the checkpoint")
			run.Kill()
			f.expectNoWarning(f.drain(f.spout()))
			f.expect(want)
		})
	}
}

func TestCheckpointOutlastsTheGroupsOffsets(t *testing.T) {
	f := newFixture(t, 1)
	f.send(10)
	f.drain(f.spout())
	servertest.Eventually(t, func() error {
		_, err := f.admin.DeleteGroup(t.Context(), f.topic)
		return err
	})
	f.send(5)
	f.expectLog(f.drain(f.spout()), "the group has no offsets, so the checkpoint is used")
	f.expect(f.sent)
	f.expectCommitted(15)
}

func TestLostStateResumesFromTheGroup(t *testing.T) {
	f := newFixture(t, 1)
	f.send(10)
	f.drain(f.spout())
	f.send(5)
	f.state = t.TempDir()
	f.expectLog(f.drain(f.spout()), "rows that it had in flight may repeat")
	f.expect(f.sent)
}

func TestLatestSkipsNothingAfterAnEarlyCrash(t *testing.T) {
	f := newFixture(t, 1)
	f.send(10)
	spout := f.spout()
	spout.Start = "latest"
	run := f.start(spout)
	f.expectLog(run, "reading from Kafka")
	run.Kill()
	f.send(5)
	f.state = t.TempDir() // Whether or not a checkpoint was reached.
	f.drain(spout)
	f.expect(f.sent[10:])
}

func TestRetentionGapIsReported(t *testing.T) {
	f := newFixture(t, 1)
	f.send(10)
	f.drain(f.spout())
	f.send(10)
	expired := kadm.Offsets{}
	expired.AddOffset(f.topic, 0, 16, -1)
	_, err := f.admin.DeleteRecords(t.Context(), expired)
	f.must(err)
	run := f.drain(f.spout())
	f.expect(slices.Concat(f.sent[:10], f.sent[16:]))
	f.expectLog(run, f.topic+"/0 at 16 (6 missed)")
	f.expectMeter(run, "missed_messages_total", 6)
	f.expectMeter(run, "gaps_total", 1)
}

// Each new topic is longer than the old one, so that its offsets alone give nothing away.
func TestRecreatedTopicIsReadFromItsStart(t *testing.T) {
	f := newFixture(t, 1)
	recreate := func(messages int) {
		_, err := f.admin.DeleteTopic(t.Context(), f.topic)
		f.must(err)
		id := func() (id kadm.TopicID) {
			topics, _ := kadm.NewClient(f.client()).ListTopics(t.Context(), f.topic)
			return topics[f.topic].ID
		}
		servertest.Eventually(t, func() error {
			if id() != (kadm.TopicID{}) {
				return errors.New("the broker still has the topic")
			}
			return nil
		})
		f.admin = kadm.NewClient(f.client())
		f.createTopic(f.topic)
		f.produce(f.client(), f.records(messages)...)
	}
	f.send(5)
	f.drain(f.spout())
	recreate(10)
	run := f.start(f.spout())
	f.expect(f.sent)
	f.expectLog(run, "the topic was recreated")
	recreate(20)
	f.expect(f.sent)
	f.expectMeter(run, "gaps_total", 2)
	f.expectCommitted(20)
}

// These are the cases that a real broker cannot easily be brought to. The leader is in epoch 5, and has 10 to 100.
func TestResumeRules(t *testing.T) {
	id, noID := [16]byte{1}, [16]byte{}
	ours, later, old := newStamp("me", id), newStamp("me", id), newStamp("me", [16]byte{2})
	at := func(offset int64, stamp string) *position { return &position{offset, noEpoch, stamp} }
	in := func(epoch int32, offset int64) *position { return &position{offset, epoch, ours} }
	for name, c := range map[string]struct {
		id           [16]byte
		saved, group *position
		alone        bool
		diverged     int64
		want         int64
		fresh        bool
		says         string
	}{
		"a crash between a new stamp's commit and its checkpoint": {id: id, saved: at(80, ours), group: at(20, later), want: 20, fresh: true},
		"a state from a backup":                                   {id: id, saved: in(5, 20), group: in(5, 80), want: 80, fresh: true, says: "older than the group's"},
		"a standby took over meanwhile":                           {id: id, saved: at(80, ours), group: at(60, newStamp("other", id)), want: 60, fresh: true, says: "another process's"},
		"a late commit for the topic's previous life":             {id: id, saved: at(80, old), group: at(80, old), want: 10, fresh: true, says: "recreated"},
		"a crash just after a recreation was seen":                {id: id, saved: at(80, old), group: at(10, later), want: 10, fresh: true},
		"a broker lost the end of its log":                        {id: id, saved: at(120, ours), group: at(120, ours), want: 90, says: "has lost data"},
		"a recreation before topics had ids":                      {id: noID, saved: in(7, 120), group: in(7, 120), want: 10, says: "taken to be recreated"},
		"an upgrade gave the topic an id":                         {id: id, saved: at(50, newStamp("me", noID)), want: 50, says: "has no offsets"},
		"a new leader's log differs":                              {id: id, saved: in(4, 80), group: in(4, 80), diverged: 60, want: 60, says: "unclean election"},
		"a crash before the group heard of that":                  {id: id, saved: in(5, 70), group: in(4, 80), want: 70},
		"a leader older than the position":                        {id: id, saved: in(6, 120), group: in(6, 120), want: 120, says: "is out of date"},
		"one broker's word for a short log":                       {id: id, saved: at(120, ours), group: at(120, ours), alone: true, want: 120, says: "no other answers"},
		"one broker's word for another topic":                     {id: id, saved: at(80, old), alone: true, want: 10, fresh: true, says: "no other answers"},
	} {
		p := &partition{first: 10, stable: 90, end: 100, start: 90}
		p.place = place{name: "t/0", topic: "t", topicID: c.id, epoch: 5, confirmed: !c.alone}
		past := history{positions: map[string]topology.Position{"t/0": c.saved.saved()}, restored: true}
		if c.group != nil {
			past.offsets = map[string]groupOffset{"t/0": {"t", 0, *c.group}}
		}
		divergences := map[*partition]int64{}
		if c.diverged > 0 {
			divergences[p] = c.diverged
		}
		src := &source{task: &topology.Task{StateID: "me"}, start: latest}
		got := src.choose(p, past, true)
		if doubt := got.fit(p, divergences); doubt != nil {
			got.warning = doubt.Error()
		}
		src.stamp(&got, p, past)
		if got.offset != c.want || got.fresh != c.fresh || !strings.Contains(got.warning, c.says) || c.says == "" && got.warning != "" {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

// The first release saved a stamp and no epoch, in the checkpoint and in the group.
func TestPositionsWithoutAnEpochResume(t *testing.T) {
	f := newFixture(t, 1)
	f.send(10)
	topics, err := f.admin.ListTopics(t.Context(), f.topic)
	f.must(err)
	stamp := fmt.Sprintf("STATE/%x/ABCDEFGHIJKL", [16]byte(topics[f.topic].ID))
	offsets := kadm.Offsets{}
	offsets.Add(kadm.Offset{Topic: f.topic, At: 4, LeaderEpoch: -1, Metadata: "downspout 4 " + stamp})
	servertest.Eventually(t, func() error { return f.admin.CommitAllOffsets(t.Context(), f.topic, offsets) })

	saved := map[string]topology.Position{f.topic + "/0": {Offset: 7, Note: stamp}}
	d := drive(t, f.spout(), topology.Task{StateID: "STATE", Positions: saved})
	d.readUntil(3)
	if got, want := d.reader.positions[f.topic+"/0"], (topology.Position{Offset: 10, Note: stamp + " epoch 0"}); d.total != 3 || got != want {
		t.Errorf("%d rows, up to %+v; want 3, up to %+v", d.total, got, want)
	}
	f.must(d.reader.Commit(t.Context(), d.reader.positions))
	f.expectCommitted(10)
}
