// Package dedupe is the bolt that drops tuples whose key it has seen lately. See docs/joins-and-windows.md.
package dedupe

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/downspout-go/downspout/bolts/internal/keyed"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// The streams beside the default one.
const (
	// Duplicates has the tuples that were not passed on.
	Duplicates = "duplicates"
	// Late has the tuples that came too late to be judged. If nothing reads it they become dead letters.
	Late = keyed.Late
)

// Bolt passes a tuple on unless it has passed one with the same key at about the same time.
type Bolt struct {
	By        []string      `option:"by,required" doc:"The fields that identify a tuple. One in which all of them are null is always passed on."`
	Within    time.Duration `option:"within,required" doc:"How far apart two tuples with the same key may be, and still be duplicates."`
	Lateness  time.Duration `option:"lateness,none" default:"1m" doc:"How far out of order tuples may be, on top of within."`
	Clock     string        `option:"clock" choices:"event,arrival" doc:"Whether to go by the event's time, the default, or by the wall clock."`
	TimeField string        `option:"time_field" doc:"The field that holds the event's time, if it is not time."`
	MaxFuture time.Duration `option:"max_future,none" default:"48h" doc:"How far a tuple's time may be ahead of the wall clock. A later one is a dead letter."`

	time keyed.Time
	key  []int
}

func (b *Bolt) timeOptions() keyed.Time {
	return keyed.Time{Clock: b.Clock, Field: b.TimeField, Lateness: b.Lateness, MaxFuture: b.MaxFuture}
}

// Needs asks for what is used downstream, the key and the time.
func (b *Bolt) Needs(_ context.Context, inquiry topology.Inquiry) (topology.Demand, error) {
	return b.timeOptions().Need(inquiry.Wanted.With(b.By...)), nil
}

// Declare groups the inputs by the key. Every stream has the input's fields.
func (b *Bolt) Declare(d *topology.Declaration) error {
	input, err := d.Input()
	if err != nil {
		return err
	}
	if b.key, err = keyed.GroupBy(d, input, b.By); err != nil {
		return err
	}
	if b.time, err = b.timeOptions().OrArrival(d.Inputs).Declare(d, d.Inputs); err != nil {
		return err
	}
	for _, stream := range []string{topology.Default, Duplicates, Late} {
		d.Stream(stream, input.Fields()...)
	}
	return keyed.CheckSpans(keyed.Span{Key: "within", Length: b.Within})
}

// An executor keeps a record for each tuple that it has passed on. The record has no value: it is due just
// after the tuple's time plus twice within, and its part is that of a keyed.Reach.
//
// A repeat carries the time of the original, so one that is delivered an hour later is an hour out of order.
// That is why a tuple is late only when it is older than the horizon by more than within.
type executor struct {
	*keyed.Clock
	table  *keyed.Table
	key    []int
	within int64
	hold   int64
	reach  keyed.Reach

	passed, repeated, late []int32
	duplicates             *atomic.Int64
}

// Open starts one task.
func (b *Bolt) Open(_ context.Context, task *topology.Task) (topology.Executor, error) {
	table, err := keyed.Open(task, keyed.Shape{
		Layout: fmt.Sprintf("keys %v within %s of %s time", b.By, b.Within, b.time), Grain: keyed.Grain(b.Within),
	})
	if err != nil {
		return nil, err
	}
	e := &executor{
		table: table, key: b.key, within: int64(b.Within), hold: 2*int64(b.Within) + 1,
		reach: keyed.NewReach(b.Within, 1), duplicates: task.Meter("duplicates_total"),
	}
	if b.time.Clock == keyed.ByArrival {
		e.hold = e.within + 1
	}
	e.Clock = keyed.NewClock(task, table, keyed.Timing{
		Time: b.time, Hold: e.hold, Expire: func(r keyed.Ref, _ topology.Output) { table.Remove(r) },
	})
	return e, nil
}

func (e *executor) Execute(_ context.Context, in *tuple.Frame, out topology.Output) error {
	keys, times := e.table.Keys(in, e.key), e.Times(in, out)
	e.reach.Place(e.table, keys, times, 0)
	e.passed, e.repeated, e.late = e.passed[:0], e.repeated[:0], e.late[:0]
	for row, time := range times {
		e.table.Prefetch(keys, row)
		e.BeginRow(row)
		switch {
		case keyed.Nulls(in, e.key, row) == len(e.key):
			e.passed = append(e.passed, int32(row))
		case time == keyed.NoTime || e.IsFuture(time) || time+e.within < e.Closed(keys[row]):
			if e.Refuse(in, row, out) {
				e.late = append(e.late, int32(row))
			}
		case e.hasPassed(keys[row], time):
			e.repeated = append(e.repeated, int32(row))
		default:
			e.table.Add(keys[row], time+e.hold, nil)
			e.passed = append(e.passed, int32(row))
		}
	}
	e.duplicates.Add(int64(len(e.repeated)))
	keyed.Pass(in, e.passed, out, topology.Default)
	keyed.Pass(in, e.repeated, out, Duplicates)
	keyed.Pass(in, e.late, out, Late)
	return nil
}

func (e *executor) hasPassed(key keyed.Key, time int64) bool {
	for range e.reach.Near(e.table, key, 0, time+e.hold, time) {
		return true
	}
	return false
}
