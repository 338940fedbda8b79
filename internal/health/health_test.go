package health

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"
)

func TestAComponentShowsItsWorstTroubleFromWhenThatBegan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var board Board
		log := board.Logger(slog.New(slog.DiscardHandler), "edge").With("task", 1)
		reading, spooling := For(log, "reading"), For(log, "spooling")
		expect := func(want Condition) {
			t.Helper()
			if got := board.Condition("edge"); got != want {
				t.Fatalf("got %+v, want %+v", got, want)
			}
		}

		began := time.Now()
		reading.Set(Waiting, "refused")
		time.Sleep(time.Minute)
		reading.Set(Waiting, "timed out")
		expect(Condition{Status: Waiting, Activity: "reading", Cause: "timed out", Since: began})

		spooling.Set(Losing, "full")
		expect(Condition{Status: Losing, Activity: "spooling", Cause: "full", Since: time.Now()})
		if other := board.Condition("parse"); other.Status != Working {
			t.Fatalf("another component is %v", other.Status)
		}

		spooling.Clear()
		reading.Clear()
		expect(Condition{Since: time.Now()})

		time.Sleep(time.Second)
		For(log, "reading").Set(Waiting, "refused")
		expect(Condition{Status: Waiting, Activity: "reading", Cause: "refused", Since: began})
	})
}
