package keyed

import (
	"cmp"
	"slices"
	"time"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// The values of the clock option.
const (
	ByEvent   = "event"
	ByArrival = "arrival"
)

// Time is the options about time that join, window and dedupe have alike.
type Time struct {
	Clock     string
	Field     string // empty for tuple.TimeField
	Lateness  time.Duration
	MaxFuture time.Duration
	Idle      time.Duration
}

func (t Time) field() string { return cmp.Or(t.Field, tuple.TimeField) }

// String names the clock in the layout of saved state.
func (t Time) String() string {
	if t.field() != tuple.TimeField {
		return t.Clock + " (" + t.Field + ")"
	}
	return t.Clock
}

// Need adds event time to a demand, unless the clock goes by arrival.
func (t Time) Need(demand topology.Demand) topology.Demand {
	if t.Clock == ByArrival {
		return demand
	}
	demand = demand.With(t.field())
	i := slices.IndexFunc(demand.Fields, func(field tuple.Field) bool { return field.Name == t.field() })
	demand.Fields[i].Type = tuple.Time
	return demand
}

// OrArrival chooses the clock of arrival for inputs that a program makes up, with no time and no log behind them.
func (t Time) OrArrival(inputs []topology.Input) Time {
	hasPast := func(input topology.Input) bool {
		offered := input.Schema.Offered()
		return slices.Contains(offered, tuple.TimeField) || slices.Contains(offered, tuple.OffsetField)
	}
	if t.Clock == "" && t.Field == "" && !slices.ContainsFunc(inputs, hasPast) {
		t.Clock = ByArrival
	}
	return t
}

// Declare checks the options against the inputs that must have a time, and returns them with the clock chosen.
func (t Time) Declare(d *topology.Declaration, timed []topology.Input) (Time, error) {
	err := CheckSpans(Span{"lateness", t.Lateness}, Span{"max_future", t.MaxFuture}, Span{"idle", t.Idle})
	switch {
	case err != nil:
		return t, err
	case t.Clock == ByArrival && t.Field != "":
		return t, option.Errorf("time_field", "cannot be combined with clock: arrival; remove one")
	case t.Clock == ByArrival && t.Idle > 0:
		return t, option.Errorf("idle", "is for event time, since the clock of arrival never stands still; remove it")
	case t.Clock == ByArrival:
		return t, nil
	}
	for _, input := range timed {
		if err := t.checkField(input); err != nil {
			return t, err
		}
	}
	t.Clock = ByEvent
	d.TimeField = t.field()
	d.Idle = t.Idle
	return t, nil
}

func (t Time) checkField(input topology.Input) error {
	i, err := input.Schema.Lookup(t.field())
	switch {
	case err != nil && t.Field == "":
		return option.Errorf("time_field", "%q has no field time; name the field that holds the time of the event, "+
			"as in time_field: ts, or write clock: arrival to go by the wall clock", input.From)
	case err != nil:
		return option.Errorf("time_field", "in %q, %w", input.From, err)
	case input.Schema.Fields()[i].Type != tuple.Time:
		return option.Errorf("time_field", "in %q, the field %s is of type %s; give it the type time, or write clock: arrival",
			input.From, t.field(), input.Schema.Fields()[i].Type)
	}
	return nil
}
