package topology_test

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/bolts/window"
	"github.com/downspout-go/downspout/engine"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
)

// at returns a time that is before the start of the fake clock.
func at(seconds int) time.Time { return time.Date(1999, time.December, 1, 0, 0, seconds, 0, time.UTC) }

type visit struct {
	Time time.Time
	User string
	Hits int
}

// visits emits a user's hits, at the time of the first, once there has been none for a minute.
func visits(timing topology.Timing, mayEmit func() error) *topology.Basic {
	return topology.ProcessInTime(timing, func(in struct{ User string }, key *topology.Key[visit], _ func(visit)) error {
		if key.Value.Hits == 0 {
			*key.Value = visit{Time: key.Now(), User: in.User}
		}
		key.Value.Hits++
		key.ClearTimers()
		key.SetTimer(key.Now().Add(time.Minute))
		return nil
	}, func(key *topology.Key[visit], emit func(visit)) error {
		emit(*key.Value)
		if err := mayEmit(); err != nil {
			return err
		}
		key.Delete()
		return nil
	})
}

func always() error { return nil }

func hits() *topologytest.Feeder {
	return topologytest.NewFeeder(topology.FieldsOf("time:time", "user")...)
}

func visitJSON(second int, user string, hits int) string {
	return fmt.Sprintf(`{"time":%q,"user":%q,"hits":%d}`, at(second).Format(time.RFC3339), user, hits)
}

func TestTimersInEventTimeTakeTheirTurnAmongTuplesAtAnyPace(t *testing.T) {
	for _, kills := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			feeder, options := hits(), engine.Options{State: t.TempDir()}
			topo, sink := between(feeder, visits(topology.Timing{}, always), "user")
			run := topologytest.Start(t, topo, options)
			for _, hit := range [][]any{{at(0), "a"}, {at(70), "a"}, {at(30), "a"}, {at(75), "b"}, {at(130), "a"}, {at(400), "b"}} {
				feeder.Feed(hit...)
				if kills {
					time.Sleep(3 * time.Second)
					run.Kill()
					run = topologytest.Start(t, topo, options)
				}
			}
			time.Sleep(3 * time.Second)
			closed := []string{visitJSON(0, "a", 3), visitJSON(75, "b", 1), visitJSON(130, "a", 1)}
			expectJSON(t, sink, closed...)

			feeder.Feed(at(100), "late")
			feeder.End()
			if err := run.Wait(); err != nil {
				t.Fatal(err)
			}
			expectJSON(t, sink, append(closed, visitJSON(400, "b", 1))...)
			if letters := run.DeadLetters(); len(letters) != 1 || !strings.Contains(letters[0].Reason, "raise Lateness") {
				t.Errorf("dead letters: %v", letters)
			}
		})
	}
}

func TestTimersByTheClockOutlastAKill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		feeder, options := hits(), engine.Options{State: t.TempDir()}
		topo, sink := between(feeder, visits(topology.Timing{ByArrival: true}, always), "user")
		run := topologytest.Start(t, topo, options)
		feeder.Feed(nil, "a")
		time.Sleep(30 * time.Second)
		run.Kill()
		topologytest.Start(t, topo, options)
		time.Sleep(29 * time.Second)
		expectJSON(t, sink)
		time.Sleep(2 * time.Second)
		expectJSON(t, sink, `{"time":"2000-01-01T00:00:00Z","user":"a","hits":1}`)
	})
}

func TestATimerThatMustWaitHoldsTheWatermarkAndNoCheckpoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var down atomic.Bool
		down.Store(true)
		feeder, sink, beside := hits(), &topologytest.Collector{Demand: topology.Demand{}.With("n")}, new(topologytest.Collector)
		topo := topology.New("test")
		topo.Spout("in", feeder)
		topo.Bolt("visits", visits(topology.Timing{Lateness: option.None}, func() error {
			if down.Load() {
				return topology.Temporary(errors.New("down"))
			}
			return nil
		})).Grouped("in", topology.Fields("user"))
		// A visit's time is a minute before its timer's.
		count := &window.Bolt{Size: time.Minute, Lateness: time.Minute, Aggregates: []window.Aggregate{{Name: "n", Function: "count"}}}
		topo.Bolt("count", count).From("visits")
		topo.Bolt("sink", sink).From("count")
		other := hits()
		topo.Spout("other", other)
		topo.Bolt("beside", beside).From("other")
		run := topologytest.Start(t, topo, engine.Options{})
		feeder.Feed(at(0), "a")
		feeder.Feed(at(3600), "b")
		time.Sleep(20 * time.Second)
		other.Feed(at(0), "c")
		time.Sleep(2 * time.Second)
		if beside.Len() != 1 {
			t.Error("another branch is held up")
		}
		down.Store(false)
		time.Sleep(time.Minute)
		expectJSON(t, sink, `{"n":1}`)
		if letters := run.DeadLetters(); len(letters) > 0 {
			t.Errorf("dead letters: %v", letters)
		}
	})
}

func TestValuesExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		feeder := hits()
		timing := topology.Timing{Expiry: time.Minute, Lateness: option.None}
		topo, sink := between(feeder, topology.ProcessInTime(timing, func(in struct{ User string }, key *topology.Key[int], emit func(number)) error {
			*key.Value++
			if in.User == "a" {
				emit(number{*key.Value})
			}
			return nil
		}, nil), "user")
		run := topologytest.Start(t, topo, engine.Options{})
		for user := range 5000 {
			feeder.Feed(at(0), fmt.Sprint(user))
		}
		feeder.Feed(at(1), "a")
		time.Sleep(3 * time.Second)
		full := run.Meter("bolt", "state_bytes")
		for _, second := range []int{59, 118, 178, 179} {
			feeder.Feed(at(second), "a")
		}
		time.Sleep(10 * time.Second)
		expectJSON(t, sink, `{"n":1}`, `{"n":1}`, `{"n":2}`, `{"n":3}`)
		if left := run.Meter("bolt", "state_bytes"); left > full/2 {
			t.Errorf("the state had %d bytes, and has %d after nearly all keys have expired", full, left)
		}
	})
}

func TestWindowsByCountGoOnAfterAKill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type listing struct{ Numbers []int }
		feeder, options := topologytest.NewFeeder(topology.FieldsOf("n:int")...), engine.Options{State: t.TempDir()}
		topo, sink := between(feeder, topology.ProcessWindows(topology.Windows{Count: 4, CountSlide: 2}, func(w topology.Window[number], emit func(listing)) error {
			var list listing
			for _, in := range w.Tuples {
				list.Numbers = append(list.Numbers, in.N)
			}
			emit(list)
			if list.Numbers[0] == 2 {
				return errors.New("this window fails")
			}
			return nil
		}))
		for n := range 9 {
			run := topologytest.Start(t, topo, options)
			feeder.Feed(n)
			time.Sleep(2 * time.Second)
			run.Kill()
		}
		feeder.End()
		run := topologytest.Start(t, topo, options)
		if err := run.Wait(); err != nil || len(run.DeadLetters()) != 2 {
			t.Fatal(err, run.DeadLetters())
		}
		expectJSON(t, sink, `{"numbers":[0,1,2,3]}`, `{"numbers":[0,1]}`, `{"numbers":[4,5,6,7]}`, `{"numbers":[6,7,8]}`)
	})
}
