package acks

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func expectOutcomes(t *testing.T, tracker *Tracker, want string) {
	t.Helper()
	synctest.Wait()
	got := ""
	tracker.Report(func(id any, failed bool) { got += fmt.Sprint(id, map[bool]string{false: "+", true: "-"}[failed]) })
	if got != want {
		t.Fatalf("the outcomes are %q, want %q", got, want)
	}
}

func TestATreeEndsOnceByItsLastTupleAFailureOrItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracker := NewTracker(time.Minute, func() {})
		sent := Trees{{tracker.Track("a")}, {tracker.Track("b")}, {tracker.Track("c")}, {tracker.Track("d")}}
		tracker.Begin()
		sent.Retain()
		sent.Release() // The spout's own share.
		expectOutcomes(t, tracker, "")

		sent.Select([]int32{0}).Release()
		sent.Of(1)[0].Fail()
		sent.Select([]int32{1}).Release()
		sent.Of(3)[0].Hold(time.Hour)
		expectOutcomes(t, tracker, "a+b-")
		time.Sleep(time.Minute)
		expectOutcomes(t, tracker, "c-")
		time.Sleep(time.Hour)
		expectOutcomes(t, tracker, "d-")
		if tracker.Pending() != 0 {
			t.Errorf("%d trees are pending", tracker.Pending())
		}
	})
}

func TestAnAckWaitsForTheCheckpointThatBeganAfterIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracker := NewTracker(time.Minute, func() {})
		defer tracker.Close()
		var unsaved Unsaved
		finish := func(id string) {
			trees := Trees{{tracker.Track(id)}}
			tracker.Begin()
			unsaved.Add(trees)
			trees.Release()
		}
		finish("a")
		unsaved.AddTo(nil)
		finish("b")
		expectOutcomes(t, tracker, "")
		unsaved.Saved()
		expectOutcomes(t, tracker, "a+")
	})
}
