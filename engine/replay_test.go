package engine_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

// A mending is a pipeline whose last bolt rejects the ids from 100 up, and which is then changed to mend them:
//
//	in → read → [the bolts between] → picky → out
//	         ↘ other
type mending struct {
	t          *testing.T
	options    engine.Options
	messages   []string
	out, other *topologytest.Collector
}

func newMending(t *testing.T, messages ...string) *mending {
	return &mending{t: t, options: engine.Options{State: t.TempDir()}, messages: messages, out: new(topologytest.Collector), other: new(topologytest.Collector)}
}

// readIDs emits a tuple for each number in a message.
func readIDs() *topology.Basic {
	return topology.Each(func(t tuple.Tuple, out *topology.Emitter) error {
		for word := range strings.FieldsSeq(t.String(tuple.RawField)) {
			out.Emit(word)
		}
		return nil
	}, idField)
}

func mapping(change func(id int64) int64) *topology.Basic {
	return topology.Each(func(t tuple.Tuple, out *topology.Emitter) error {
		out.Emit(change(t.Int("id")))
		return nil
	}, idField)
}

func unchanged() *topology.Basic { return mapping(func(id int64) int64 { return id }) }
func mended() *topology.Basic    { return mapping(func(id int64) int64 { return id % 100 }) }

func (m *mending) run(between ...topology.Bolt) []engine.DeadLetter {
	m.t.Helper()
	topo, from := topology.New("test"), "read"
	topo.Spout("in", topologytest.Messages(m.messages...))
	topo.Bolt("read", readIDs()).From("in")
	topo.Bolt("other", m.other).From("read")
	for i, bolt := range between {
		topo.Bolt(fmt.Sprint("between", i), bolt).From(from)
		from = fmt.Sprint("between", i)
	}
	topo.Bolt("picky", topology.Each(func(t tuple.Tuple, out *topology.Emitter) error {
		if t.Int("id") >= 100 {
			return fmt.Errorf("%d is too large", t.Int("id"))
		}
		out.Emit(t.Int("id"))
		return nil
	}, idField)).From(from)
	topo.Bolt("out", m.out).From("picky")
	return finish(m.t, topologytest.Start(m.t, topo, m.options)).DeadLetters()
}

func (m *mending) replay(between ...topology.Bolt) []engine.DeadLetter {
	m.t.Helper()
	requestReplay(m.t, m.options.State)
	others := m.other.Len()
	letters := m.run(between...)
	if m.other.Len() != others {
		m.t.Fatalf("the replay gave another sink %d rows again", m.other.Len()-others)
	}
	return letters
}

func expectReasons(t *testing.T, letters []engine.DeadLetter, wants ...string) {
	t.Helper()
	if len(letters) != len(wants) {
		t.Fatalf("the dead letters are %+v, want %q", letters, wants)
	}
	for i, want := range wants {
		if !strings.Contains(letters[i].Reason, want) {
			t.Errorf("the reason is %q, want %q", letters[i].Reason, want)
		}
	}
}

func TestAReplayGoesThroughABoltThatWasChanged(t *testing.T) {
	m := newMending(t, "0", "101", "2", "103")
	m.run(unchanged())
	expectReasons(t, m.replay(unchanged()), "101 is too large", "103 is too large") // They keep their messages for the next.
	expectReasons(t, m.replay(mended()))
	expectIDs(t, m.out, upTo(4))
}

func TestAReplayGoesThroughABoltThatWasAddedAndRepeatsNoOtherRowOfItsMessage(t *testing.T) {
	m := newMending(t, "0 101 2", "103", "4 5 106")
	m.run()
	expectReasons(t, m.replay(mended()))
	expectIDs(t, m.out, upTo(7))
}

func TestAMessageWhoseOtherRowsWentElsewhereIsNotRepeatedEither(t *testing.T) {
	// Each row travels in a frame of its own, so the letter sees no sibling.
	oneByOne := topology.Each(func(t tuple.Tuple, out *topology.Emitter) error {
		out.Emit(t.Int("id"))
		out.Flush()
		return nil
	}, idField)
	m := newMending(t, "0 101")
	m.run(oneByOne)
	expectReasons(t, m.replay(oneByOne, mended()))
	expectIDs(t, m.out, upTo(2))
}

func TestALetterThatANewBoltRejectsOrFailsOnStays(t *testing.T) {
	m := newMending(t, "100", "101", "102")
	m.run()
	choosy := topology.Each(func(t tuple.Tuple, out *topology.Emitter) error {
		if t.Int("id") == 101 {
			return errors.New("not that one")
		}
		out.Emit(t.Int("id") % 100)
		return nil
	}, idField)
	expectReasons(t, m.replay(choosy), "between0 rejected it: not that one")
	expectReasons(t, m.replay(mended()))
	expectIDs(t, m.out, upTo(3))
}

func TestAReplayGoesRoundABoltThatHoldsTuplesOnlyAfterSayingSo(t *testing.T) {
	m := newMending(t, "100")
	m.run()
	expectReasons(t, m.replay(hoard(1), mended()), "replay it again to go round them")
	expectReasons(t, m.replay(hoard(1), mended()), "100 is too large")
	expectIDs(t, m.out, nil)
}

func TestARowThatOnlyTheDestinationRefusedGoesThroughABoltThatWasAdded(t *testing.T) {
	options, sink := engine.Options{State: t.TempDir()}, new(topologytest.Collector)
	refusing := &batching.Bolt{Writer: failing(&topology.Refusal{Rejected: map[int]error{0: errors.New("no")}})}
	spout := topologytest.Rows([]tuple.Field{idField}, []any{100})
	finish(t, topologytest.Start(t, chain(spout, refusing), options))
	requestReplay(t, options.State)
	finish(t, topologytest.Start(t, chain(spout, mended(), sink), options))
	expectIDs(t, sink, upTo(1))
}

// rejectingInTwoWays rejects every id, the even ones for one cause and the odd ones for another.
func rejectingInTwoWays(mended *bool) *topology.Basic {
	return topology.Each(func(t tuple.Tuple, out *topology.Emitter) error {
		if *mended {
			out.Emit(t.Int("id"))
			return nil
		}
		return fmt.Errorf("%d is %s", t.Int("id"), []string{"even", "odd"}[t.Int("id")%2])
	}, idField)
}

func TestAFilterChoosesWhatIsReplayedOrDropped(t *testing.T) {
	options, sink, isMended := engine.Options{State: t.TempDir()}, new(topologytest.Collector), false
	run := func() []engine.DeadLetter {
		return finish(t, topologytest.Start(t, chain(finiteNumbers(6, 6), rejectingInTwoWays(&isMended), sink), options)).DeadLetters()
	}
	act := func(action func(*engine.Saved, engine.LetterFilter) error, filter engine.LetterFilter) {
		saved, err := engine.OpenSaved(t.Context(), options.State)
		if err = errors.Join(err, action(saved, filter)); err != nil {
			t.Fatal(err)
		}
	}
	run()
	isMended = true
	act((*engine.Saved).RequestReplayOf, engine.LetterFilter{Cause: "# is odd"})
	expectReasons(t, run(), "0 is even", "2 is even", "4 is even")
	expectIDs(t, sink, []int{1, 3, 5})

	act((*engine.Saved).DropDeadLetters, engine.LetterFilter{Component: "other"})
	act((*engine.Saved).DropDeadLetters, engine.LetterFilter{Since: time.Now().Add(time.Hour)})
	expectReasons(t, run(), "0 is even", "2 is even", "4 is even")
	act((*engine.Saved).DropDeadLetters, engine.LetterFilter{Component: "step", Cause: "even"})
	expectReasons(t, run())
}

func TestLettersThatASinkHasStoredMakeRoom(t *testing.T) {
	for _, stores := range []string{"raw", "reason"} {
		synctest.Test(t, func(t *testing.T) {
			const rows = 2000
			archive := &topologytest.Collector{Demand: topology.Demand{}.With(stores)}
			topo := chain(paced{Feeder: numbers(rows, 50), period: time.Second}, rejecting(nil))
			topo.Spout("letters", new(engine.DeadLetters))
			topo.Bolt("archive", archive).From("letters")
			run := topologytest.Start(t, topo, engine.Options{DeadLetterLimit: 64 * option.KiB})
			time.Sleep(5 * time.Minute)
			kept, removed := len(run.DeadLetters()), int(run.Meter("", "dead_letters_removed_total"))
			if kept+removed != archive.Len() {
				t.Errorf("%d letters are kept and %d removed, of %d", kept, removed, archive.Len())
			}
			// A sink that does not take the message has not stored the letter.
			if stores == "raw" && (archive.Len() != rows || kept == 0) || stores != "raw" && removed > 0 {
				t.Errorf("a sink of %s got %d letters, and %d were removed", stores, archive.Len(), removed)
			}
		})
	}
}

func TestLettersAreRemovedAtTheirAgeAndNeverLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		feeder := topologytest.NewFeeder(tuple.Field{Name: tuple.RawField, Type: tuple.String})
		picky := topology.Each(func(t tuple.Tuple, _ *topology.Emitter) error {
			return fmt.Errorf("%q is no good", t.String(tuple.RawField))
		})
		run := topologytest.Start(t, chain(feeder, picky), engine.Options{DeadLetterAge: 10 * time.Minute})
		kept := func() (raws []string) {
			for _, letter := range run.DeadLetters() {
				raws = append(raws, letter.Raw)
			}
			return raws
		}
		feeder.Feed("alice")
		time.Sleep(5 * time.Minute)
		feeder.Feed("bob")
		for _, want := range [][]string{{"alice", "bob"}, {"bob"}, nil} {
			time.Sleep(4 * time.Minute)
			if got := kept(); !slices.Equal(got, want) {
				t.Errorf("the letters are %v, want %v", got, want)
			}
		}
		if logs := run.Logs(); strings.Contains(logs, "alice") || !strings.Contains(logs, "is no good") {
			t.Errorf("the log has\n%s", logs)
		}
	})
}
