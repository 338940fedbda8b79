package engine_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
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

// rejecting passes on the ids below limit, and none if it is nil.
func rejecting(limit *atomic.Int64) *topology.Basic {
	return topology.Each(func(t tuple.Tuple, out *topology.Emitter) error {
		if limit == nil || t.Int("id") >= limit.Load() {
			return errors.New("too large")
		}
		out.Emit(t.Int("id"))
		return nil
	}, idField)
}

func requestReplay(t *testing.T, state string) *engine.Saved {
	t.Helper()
	saved, err := engine.OpenSaved(t.Context(), state)
	if err == nil {
		err = saved.RequestReplay()
	}
	if err != nil {
		t.Fatal(err)
	}
	return saved
}

// wholeFrames converts _raw to id a frame at a time, and knows nothing of bad rows.
type wholeFrames struct{ before func(raw string) error }

func (wholeFrames) Declare(d *topology.Declaration) error {
	d.Stream(topology.Default, idField)
	return nil
}

func (w wholeFrames) Open(context.Context, *topology.Task) (topology.Executor, error) { return w, nil }

func (w wholeFrames) Execute(_ context.Context, in *tuple.Frame, out topology.Output) error {
	frame := out.Frame(topology.Default)
	for row := range in.Len() {
		if err := w.before(in.Tuple(row).String(tuple.RawField)); err != nil {
			return err
		}
		frame.Column(0).AppendInt(in.Tuple(row).Int(tuple.RawField))
		frame.EndRow(row)
	}
	return nil
}

func TestOnlyTheTupleThatFailsOrPanicsIsADeadLetter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		attempts := 0
		convert := wholeFrames{before: func(raw string) error {
			if raw == "refused" {
				return errors.New("no")
			}
			if attempts++; raw == "3" && attempts < 40 {
				return topology.Temporary(errors.New("not yet"))
			}
			return nil
		}}
		var limit atomic.Int64
		limit.Store(100)
		sink, topo := new(topologytest.Collector), topology.New("test")
		topo.Spout("in", topologytest.Messages("0", "oops", "1", "refused", "2", "3", "0999", "4"))
		topo.Bolt("convert", convert).From("in")
		topo.Bolt("limit", rejecting(&limit)).Grouped("convert", topology.Fields("id")).Parallelism(3)
		topo.Bolt("out", sink).From("limit")
		letters := topologytest.Run(t, topo).DeadLetters()

		expectIDs(t, sink, upTo(5))
		var got []string
		for _, l := range letters {
			reason, _, _ := strings.Cut(l.Reason, " (at ")
			got = append(got, fmt.Sprintf("%s@%d %s | %s | %s", l.Spout, l.Offset, l.Raw, l.Component, reason))
		}
		want := []string{
			`in@1 oops | convert | panic: field "_raw": "oops" is not a whole number`,
			`in@3 refused | convert | no`,
			`in@6 0999 | limit | too large`,
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("the dead letters are\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
		if !strings.Contains(letters[0].Reason, "deadletter_test.go:") {
			t.Errorf("%q does not say where the panic was", letters[0].Reason)
		}
	})
}

func TestReplayWhileRunningFeedsEachLetterOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var limit atomic.Int64
		sink, other, state := new(topologytest.Collector), new(topologytest.Collector), t.TempDir()
		topo := chain(numbers(100, 10), rejecting(&limit), sink)
		topo.Bolt("other", other).From("in")
		run := topologytest.Start(t, topo, engine.Options{State: state})
		if time.Sleep(time.Minute); !strings.Contains(run.Logs(), "NEARLY EVERYTHING IS BEING REJECTED") {
			t.Error("the log does not say that everything is rejected")
		}
		for _, passing := range []int{60, 60, 100, 100} {
			limit.Store(int64(passing))
			saved := requestReplay(t, state)
			time.Sleep(time.Minute)
			expectIDs(t, sink, upTo(passing))
			if pending, _ := saved.ReplayPending(); pending || len(run.DeadLetters()) != 100-passing {
				t.Fatalf("pending is %v, with %d dead letters left", pending, len(run.DeadLetters()))
			}
		}
		expectIDs(t, other, upTo(100))
	})
}

func TestALetterThatFailsAgainIsCountedAndStreamedOnce(t *testing.T) {
	holdAndReject := topology.Each(func(_ tuple.Tuple, out *topology.Emitter) error {
		out.Hold().Reject(errors.New("no"))
		return nil
	})
	refuseFirst := &batching.Bolt{Writer: failing(&topology.Refusal{Rejected: map[int]error{0: errors.New("no")}})}
	for _, bolt := range []topology.Bolt{rejecting(nil), holdAndReject, refuseFirst} {
		synctest.Test(t, func(t *testing.T) {
			options, archive, feeder := engine.Options{State: t.TempDir()}, new(topologytest.Collector), numbers(3, 3)
			topo := chain(feeder, bolt)
			topo.Spout("letters", new(engine.DeadLetters))
			topo.Bolt("archive", archive).From("letters")
			run := topologytest.Start(t, topo, options)
			for id := 3; id < 5; id++ {
				time.Sleep(time.Minute)
				requestReplay(t, options.State)
				feeder.Feed(id)
			}
			time.Sleep(time.Minute)
			if kept, counted := len(run.DeadLetters()), run.Meter("out", "dead_letters_total"); kept != 5 || counted != 5 || archive.Len() != 5 {
				t.Errorf("of 5 letters, %d are kept, %d counted and %d streamed", kept, counted, archive.Len())
			}
		})
	}
}

func TestALetterIsStreamedBeforeItIsReplayed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var limit atomic.Int64
		options, archive := engine.Options{State: t.TempDir()}, new(topologytest.Collector)
		topo := chain(paced{Feeder: finiteNumbers(50, 1), period: 2 * time.Second}, rejecting(&limit))
		finish(t, topologytest.Start(t, topo, options))
		limit.Store(25)
		requestReplay(t, options.State)
		topo.Spout("letters", new(engine.DeadLetters))
		topo.Bolt("archive", archive).From("letters")
		if kept := finish(t, topologytest.Start(t, topo, options)).DeadLetters(); len(kept) != 25 || archive.Len() != 50 {
			t.Errorf("%d letters are kept and %d streamed, want 25 and 50", len(kept), archive.Len())
		}
	})
}

func TestDeadLettersAtTheirLimitPauseTheSpoutsAndEvictNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var limit atomic.Int64
		sink, state := new(topologytest.Collector), t.TempDir()
		spout := paced{Feeder: finiteNumbers(5000, 50), period: 100 * time.Millisecond}
		run := topologytest.Start(t, chain(spout, rejecting(&limit), sink), engine.Options{State: state, DeadLetterLimit: 64 * option.KiB})
		time.Sleep(time.Hour)
		if read := int(run.Meter("in", "rows_out_total")); read >= 2500 || len(run.DeadLetters()) != read {
			t.Fatalf("%d rows were read, and %d dead letters kept", read, len(run.DeadLetters()))
		}
		limit.Store(5000)
		requestReplay(t, state)
		finish(t, run)
		expectIDs(t, sink, upTo(5000))
	})
}

func TestASinkOfDeadLettersThatRejectsThemDoesNotLoop(t *testing.T) {
	topo := chain(finiteNumbers(3, 3), rejecting(nil))
	topo.Spout("letters", new(engine.DeadLetters))
	topo.Bolt("archive", topology.Each(func(tuple.Tuple, *topology.Emitter) error { return errors.New("no") })).From("letters")
	if letters := topologytest.Run(t, topo).DeadLetters(); len(letters) != 6 {
		t.Errorf("got %d dead letters, want 3 and one for each of those", len(letters))
	}
}

func TestALargeMessageIsNotCopiedIntoEachOfItsRowsLetters(t *testing.T) {
	message := strings.Repeat(strings.Repeat("x", 99)+"\n", 500)
	split := topology.Each(func(t tuple.Tuple, out *topology.Emitter) error {
		for id := range strings.Count(t.String(tuple.RawField), "\n") {
			out.Emit(id)
		}
		return nil
	}, idField)
	letters := topologytest.Run(t, chain(topologytest.Messages(message, message), split, rejecting(nil))).DeadLetters()
	whole := 0
	for _, letter := range letters {
		if letter.Raw == message {
			whole++
		} else if len(letter.Raw) != 1024 {
			t.Fatalf("a letter has %d bytes of its message", len(letter.Raw))
		}
	}
	if len(letters) != 1000 || whole != 2 {
		t.Errorf("%d of %d letters have their whole message, want one for each of the 2 messages", whole, len(letters))
	}
}

func TestALetterThatLacksAFieldIsKeptOnceWithTheReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options, sink := engine.Options{State: t.TempDir()}, new(topologytest.Collector)
		finish(t, topologytest.Start(t, chain(finiteNumbers(1, 1), topology.Each(func(t tuple.Tuple, out *topology.Emitter) error {
			out.Emit(t.Int("id"))
			out.Emit(t.Int("id")) // With two rows from one message, a replay cannot start from that.
			return nil
		}, idField), rejecting(nil)), options))
		replay := func() []engine.DeadLetter {
			requestReplay(t, options.State)
			return finish(t, topologytest.Start(t, chain(finiteNumbers(1, 1), keyer(2), sink), options)).DeadLetters()
		}
		if kept := replay(); sink.Len() != 0 || len(kept) != 2 || !strings.HasPrefix(kept[0].Reason, `too large; it lacks the field "key"`) {
			t.Fatalf("the first replay delivered %v, and kept %d letters", sink.JSON(), len(kept))
		}
		if kept := replay(); len(kept) != 0 || !slices.Equal(sink.JSON(), slices.Repeat([]string{`{"id":0,"key":null}`}, 2)) {
			t.Errorf("the second replay delivered %v, and kept %d letters", sink.JSON(), len(kept))
		}
	})
}

func TestTheStreamOfDeadLettersGoesOnAtTheirLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := engine.Options{State: t.TempDir()}
		finish(t, topologytest.Start(t, chain(finiteNumbers(3, 3), rejecting(nil)), options))
		options.DeadLetterLimit = option.KiB
		archive, topo := new(topologytest.Collector), chain(numbers(3, 3), rejecting(nil))
		topo.Spout("letters", new(engine.DeadLetters))
		topo.Bolt("archive", archive).From("letters")
		topologytest.Start(t, topo, options)
		if time.Sleep(time.Minute); archive.Len() != 3 {
			t.Errorf("%d of 3 letters were streamed", archive.Len())
		}
	})
}

func TestATrickleOfDeadLettersIsJoinedAndStaysWholeThroughACrash(t *testing.T) {
	const rows = 600
	synctest.Test(t, func(t *testing.T) {
		var limit atomic.Int64
		sink, letters, state := new(topologytest.Collector), new(topologytest.Collector), t.TempDir()
		topo := chain(paced{Feeder: numbers(rows, 1), period: 2 * time.Second}, rejecting(&limit), sink)
		topo.Spout("letters", new(engine.DeadLetters))
		topo.Bolt("bad", letters).From("letters")
		// At a block of disk for each, the limit would be reached after 400.
		options := engine.Options{State: state, DeadLetterLimit: 1600 * option.KiB, Log: quiet.Log}
		run := topologytest.Start(t, topo, options)
		time.Sleep(100 * time.Second)
		early, folder := t.TempDir(), filepath.Join(state, "dead-letters")
		if err := os.CopyFS(early, os.DirFS(folder)); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Hour)
		run.Kill()
		// As if the crash had come before the joined files were deleted.
		if err := os.CopyFS(folder, os.DirFS(early)); err != nil {
			t.Fatal(err)
		}
		if len(run.DeadLetters()) != rows || letters.Len() != rows {
			t.Fatalf("%d letters are saved and %d streamed, want %d", len(run.DeadLetters()), letters.Len(), rows)
		}
		limit.Store(rows)
		requestReplay(t, state)
		options.ReplayOnly = true
		finish(t, topologytest.Start(t, topo, options))
		expectIDs(t, sink, upTo(rows))
		if left, _ := os.ReadDir(folder); len(left) > 0 {
			t.Errorf("%d files are left", len(left))
		}
	})
}
