package engine_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/downspout-go/downspout/batching"
	"github.com/downspout-go/downspout/bolts/window"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/topologytest"
	"github.com/downspout-go/downspout/tuple"
)

const (
	tallyKeys = 8
	// tallyRows fill one window: two for each key.
	tallyRows = 2 * tallyKeys
)

// A tally is a fleet that counts rows by key and second, with no lateness.
type tally struct {
	*fleet
	source *topic
	sink   *topologytest.Collector
	rows   int
	idle   time.Duration
}

func newTally(t *testing.T) *tally {
	c := &tally{
		source: &topic{fields: []tuple.Field{{Name: tuple.TimeField, Type: tuple.Time}, idField}, pace: 100 * time.Millisecond},
		sink:   &topologytest.Collector{Limits: batching.Limits{Interval: time.Second}},
	}
	c.fleet = newFleet(t, func() *topology.Topology {
		topo := topology.New("test")
		topo.Spout("in", c.source)
		topo.Bolt("count", &window.Bolt{
			By: []string{idField.Name}, Size: time.Second, Lateness: option.None, Idle: c.idle,
			Aggregates: []window.Aggregate{{Name: "rows", Function: "count"}},
		}).From("in")
		topo.Bolt("out", c.sink).From("count")
		return topo
	})
	return c
}

// add appends so many seconds of rows, to the first few partitions in turn.
func (c *tally) add(seconds, partitions int) {
	for range seconds * tallyRows {
		c.source.add(c.rows%partitions, time.Unix(9e8, 0).Add(time.Duration(c.rows)*time.Second/tallyRows), c.rows%tallyKeys)
		c.rows++
	}
}

// expectExact waits for all windows but the last, which nothing closes.
func (c *tally) expectExact() {
	c.t.Helper()
	time.Sleep(30 * time.Second)
	seen := map[string]bool{}
	for _, row := range c.sink.Tuples() {
		if seen[fmt.Sprint(row.Time(tuple.TimeField), row.Int(idField.Name))] = true; row.Int("rows") != tallyRows/tallyKeys {
			c.t.Fatalf("a window is wrong: %s", row.AppendJSON(nil))
		}
	}
	if want := (c.rows/tallyRows - 1) * tallyKeys; len(seen) != want || c.sink.Len() != want {
		c.t.Errorf("got %d rows for %d windows, want %d", c.sink.Len(), len(seen), want)
	}
	if late := c.runs[0].DeadLetters(); len(late) > 0 {
		c.t.Errorf("%d tuples are dead letters: %s", len(late), late[0].Reason)
	}
}

func TestWindowsStayExactWhileWorkersDieOrChangeInNumber(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				random, c := rand.New(rand.NewPCG(seed, 9)), newTally(t)
				c.add(150, 8)
				c.start(3)
				for range 8 {
					time.Sleep(time.Duration(random.IntN(12)) * c.source.pace)
					if index := random.IntN(len(c.runs)); random.IntN(2) == 0 {
						c.runs[index].Kill()
						time.Sleep(time.Duration(random.IntN(8)) * c.source.pace)
						c.run(index)
					} else {
						c.stop()
						c.start(1 + random.IntN(4))
					}
				}
				c.expectExact()
			})
		})
	}
}

func TestAWorkerThatWasIdleWhenItDiedIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newTally(t)
		c.add(5, 2) // The third worker has nothing, and holds nothing back.
		c.start(3)
		c.expectExact()
		c.runs[1].Kill()
		c.add(20, 2)
		time.Sleep(20 * time.Second)
		c.run(1)
		c.expectExact()
	})
}

func TestIdleClosesTheLastWindowsInEveryWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newTally(t)
		c.idle = 10 * time.Second
		c.add(5, 2) // The third worker has nothing.
		c.start(3)
		time.Sleep(30 * time.Second)
		if want := 5 * tallyKeys; c.sink.Len() != want || len(c.runs[0].DeadLetters()) > 0 {
			t.Errorf("got %d windows, want %d, and the dead letters %v", c.sink.Len(), want, c.runs[0].DeadLetters())
		}
	})
}

func TestARowIsLateInABacklogWhicheverWorkerCountsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newTally(t)
		start := time.Unix(9e8, 0)
		// The other partitions hold the watermark back, so only its place in its own partition makes a row late.
		for partition := range len(c.source.partitions) {
			c.source.add(partition, start, 0)
		}
		for second := range 30 {
			c.source.add(0, start.Add(time.Duration(second)*time.Second), 0)
		}
		for key := range tallyKeys {
			c.source.add(0, start.Add(10*time.Second), key)
		}
		c.start(3)
		time.Sleep(5 * time.Second)
		if late := len(c.runs[0].DeadLetters()); late != tallyKeys {
			t.Errorf("%d rows are late, want %d", late, tallyKeys)
		}
	})
}
