// Package join is the bolt that pairs the tuples of several streams by key. See docs/joins-and-windows.md.
package join

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/downspout-go/downspout/bolts/internal/keyed"
	"github.com/downspout-go/downspout/bolts/relay"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// The streams beside the default one. They have the same fields, and InputField.
const (
	// Expired has the tuples that matched nothing and that the kind of join does not keep.
	Expired = "expired"
	// Late has the tuples that came too late to be matched. If nothing reads it they become dead letters.
	Late = keyed.Late
)

// InputField names the input that an expired or late tuple came from.
const InputField = "_input"

// Bolt joins its first input, the left one, to each of the others. A result has the fields of them all;
// where several have the same name, it is the first value that is not null.
type Bolt struct {
	By        []string      `option:"by,required" doc:"The fields that must be equal. A null equals nothing."`
	Kind      string        `option:"kind,required" choices:"inner,left,full" doc:"Whose unmatched tuples to emit, with nulls: nobody's, the first input's, or every input's."`
	Within    time.Duration `option:"within" doc:"How far in time a match may be from the first input's tuple. With match: latest it is optional, and is how long a value lasts."`
	Match     string        `option:"match" default:"all" choices:"all,once,latest" doc:"all emits every pair, as SQL does. once pairs a tuple with its first partner and frees it. latest takes the key's newest value, as ASOF JOIN does."`
	Keys      []Key         `option:"keys" doc:"For inputs whose key fields have other names than those in by."`
	Fields    []Field       `option:"fields" doc:"Further fields to make, each from one input, for names that several inputs have."`
	Lateness  time.Duration `option:"lateness,none" default:"1m" doc:"How far out of order tuples may be."`
	Clock     string        `option:"clock" choices:"event,arrival" doc:"Whether to go by the event's time, the default, or by the wall clock."`
	TimeField string        `option:"time_field" doc:"The field that holds the event's time, if it is not time."`
	MaxFuture time.Duration `option:"max_future,none" default:"48h" doc:"How far a tuple's time may be ahead of the wall clock. A later one is a dead letter."`
	Idle      time.Duration `option:"idle" doc:"Once the input has been quiet for this long, event time goes on with the wall clock."`

	plan *plan
	time keyed.Time
}

func (b *Bolt) timeOptions() keyed.Time {
	return keyed.Time{Clock: b.Clock, Field: b.TimeField, Lateness: b.Lateness, MaxFuture: b.MaxFuture, Idle: b.Idle}
}

// A Key is one input's names for the fields in By.
type Key struct {
	Input string   `option:"input,required" doc:"The input, as it is written in the bolt's input."`
	By    []string `option:"by,required" doc:"Its key fields, in the order of the join's."`
}

// A Field is a field of one input under a name of its own.
type Field struct {
	Name  string `option:"name,required" doc:"The field's name in the result."`
	Input string `option:"input,required" doc:"The input to take it from."`
	From  string `option:"from" doc:"The field of that input, if it has another name."`
}

// Values of the options kind and match.
const (
	inner, full  = "inner", "full"
	once, latest = "once", "latest"
)

// Needs asks for what is used downstream, the keys and the time.
func (b *Bolt) Needs(_ context.Context, inquiry topology.Inquiry) (topology.Demand, error) {
	needs := inquiry.Wanted
	for _, f := range b.Fields {
		needs = relay.Without(needs, f.Name)
	}
	for _, f := range b.Fields {
		needs = needs.Union(topology.Demand{Fields: []tuple.Field{{Name: f.source(), Type: inquiry.Wanted.Type(f.Name)}}})
	}
	for _, key := range b.Keys {
		// With the type of the field that it stands for, or 007 and 7 would be a match on one side only.
		for i, name := range key.By[:min(len(key.By), len(b.By))] {
			needs = needs.Union(topology.Demand{Fields: []tuple.Field{{Name: name, Type: inquiry.Wanted.Type(b.By[i])}}})
		}
	}
	return b.timeOptions().Need(needs.With(b.By...)), nil
}

func (f Field) source() string { return cmp.Or(f.From, f.Name) }

// Declare groups each input by its key, and declares the streams.
func (b *Bolt) Declare(d *topology.Declaration) error {
	switch {
	case len(d.Inputs) < 2:
		return option.Errorf("input", "a join needs two or more, as in [requests, events]")
	case b.Within == 0 && b.Match != latest:
		return option.Errorf("within", "is required: say how far apart in time a pair may be, as in within: 30s")
	case b.Kind == full && b.Match == latest:
		return option.Errorf("kind", "cannot be full with match: latest; write inner or left")
	}
	err := keyed.CheckSpans(keyed.Span{Key: "within", Length: b.Within})
	if err != nil {
		return err
	}
	if b.plan, err = newPlan(b, d.Inputs); err != nil {
		return err
	}
	timed := d.Inputs
	if b.Match == latest {
		timed = timed[:1] // Values need no time.
	}
	if b.time, err = b.timeOptions().OrArrival(timed).Declare(d, timed); err != nil {
		return err
	}
	for i, side := range b.plan.sides {
		d.Inputs[i].Grouping = topology.Fields(side.by...)
	}
	var fields []tuple.Field
	for _, column := range b.plan.columns {
		fields = append(fields, column.Field)
	}
	d.Stream(topology.Default, fields...)
	fields = append(slices.Clip(fields), tuple.Field{Name: InputField, Type: tuple.String})
	d.Stream(Expired, fields...)
	d.Stream(Late, fields...)
	return nil
}

// Open starts one task.
func (b *Bolt) Open(_ context.Context, task *topology.Task) (topology.Executor, error) {
	e := newExecutor(b, task)
	shape := keyed.Shape{Head: headSize, Grain: keyed.Grain(b.Within)}
	timing := keyed.Timing{Time: b.time, Hold: 2*int64(b.Within) + 2*asOfGrain + shape.Grain}
	if b.Match == latest {
		shape.Grain = asOfGrain
		shape.Sorted = true
		e.matcher = &asOf{e}
		timing.Delay = asOfGrain
	} else {
		m := newInterval(e, shape.Grain)
		e.matcher = m
		timing.Delay = m.holds[1]
	}
	shape.Layout = fmt.Sprintf("join of %s on %s within %s of %s time", b.Match, b.plan.keys(), b.Within, b.time)
	timing.Expire = e.matcher.expire
	var err error
	if e.table, err = keyed.Open(task, shape); err != nil {
		return nil, err
	}
	e.Clock = keyed.NewClock(task, e.table, timing)
	return e, e.adoptFields()
}
