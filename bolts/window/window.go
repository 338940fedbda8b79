// Package window is the bolt that sums up each key's tuples over spans of time, sessions or counts.
// See docs/joins-and-windows.md.
package window

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/downspout-go/downspout/bolts/internal/keyed"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// Late is the stream of tuples whose window had closed. If nothing reads it they become dead letters.
const Late = keyed.Late

// The fields that every window has. Its event time, the field time, is its start, or the end of a session
// or count window.
const (
	StartField = "window_start"
	EndField   = "window_end"
	// StatusField is "final" when a window closes, "early" for its result so far, and "late" for a further
	// row that sums up replayed dead letters.
	StatusField = "window_status"
)

const (
	statusFinal = "final"
	statusEarly = "early"
	statusLate  = "late"
)

// Bolt emits one tuple for each key and window: its bounds, its key and its aggregates. Set one of Size,
// Period, Gap and Count.
type Bolt struct {
	By []string `option:"by" doc:"The fields of the key; each key has its own windows. With none, all tuples share them."`

	// Size is the length of a tumbling or sliding window, and Slide is how often a sliding one starts.
	// Period and SlidePeriod say the same as text, which can also name days, weeks and months.
	Size, Slide time.Duration
	Period      string `option:"size" doc:"The length of a window: a duration such as 5m, or 1d, 1w or 1mo."`
	SlidePeriod string `option:"slide" doc:"How often a sliding window starts. It must divide size."`
	Zone        string `option:"zone" doc:"The zone whose days, weeks and months the windows follow, such as Europe/Berlin. By default, UTC."`

	Gap        time.Duration `option:"gap" doc:"For session windows: a key's session ends when it has had no tuple for longer than this."`
	Count      int           `option:"count" doc:"For count windows: the number of tuples in each, in order of arrival."`
	CountSlide int           `option:"count_slide" doc:"After how many tuples a sliding count window is emitted again. It must divide count."`
	Aggregates []Aggregate   `option:"aggregates,required" doc:"What to work out for each window, as in [{name: requests, function: count}]."`
	Empty      time.Duration `option:"empty" doc:"For how long after a key's last window with tuples its empty windows are emitted too."`
	Early      time.Duration `option:"early" doc:"How often, by the wall clock, to emit the results so far of the open windows, with window_status early."`

	Clock     string        `option:"clock" choices:"event,arrival" doc:"Whether to go by the event's time, the default, or by the wall clock."`
	TimeField string        `option:"time_field" doc:"The field that holds the event's time, if it is not time."`
	Lateness  time.Duration `option:"lateness,none" default:"1m" doc:"How long a window waits, in event time, for tuples that are out of order."`
	MaxFuture time.Duration `option:"max_future,none" default:"48h" doc:"How far a tuple's time may be ahead of the wall clock. A later one is a dead letter."`
	Idle      time.Duration `option:"idle" doc:"Once the input has been quiet for this long, event time goes on with the wall clock."`

	time    keyed.Time
	spacing spacing
	key     []int
}

func (b *Bolt) timeOptions() keyed.Time {
	return keyed.Time{Clock: b.Clock, Field: b.TimeField, Lateness: b.Lateness, MaxFuture: b.MaxFuture, Idle: b.Idle}
}

// Needs asks for the key, the aggregated fields and the time, and for what is used of the late stream.
func (b *Bolt) Needs(_ context.Context, inquiry topology.Inquiry) (topology.Demand, error) {
	var needs topology.Demand
	for _, name := range b.By {
		needs.Fields = append(needs.Fields, tuple.Field{Name: name, Type: inquiry.Wanted.Type(name)})
	}
	for _, a := range b.Aggregates {
		needs = needs.With(a.reads()...)
	}
	return b.timeOptions().Need(needs.Union(inquiry.WantedOf(Late))), nil
}

// Declare groups the inputs by the key, and declares the windows and the late stream.
func (b *Bolt) Declare(d *topology.Declaration) (err error) {
	if b.spacing, err = b.checkShape(); err != nil {
		return err
	}
	input, err := d.Input()
	if err != nil {
		return err
	}
	if b.key, err = keyed.GroupBy(d, input, b.By); err != nil {
		return err
	}
	options := b.timeOptions()
	if b.Count > 0 {
		options = options.OrArrival(d.Inputs) // These windows are cut by arrival anyway.
	}
	if b.time, err = options.Declare(d, d.Inputs); err != nil {
		return err
	}
	if b.Early > 0 && !d.Wanted.Wants(tuple.Field{Name: StatusField}) {
		return option.Errorf("early", "gives rows that only the field %s tells from final ones, and nothing uses that; "+
			"add it to the table as a String column", StatusField)
	}
	fields, err := b.outputFields(input)
	if err != nil {
		return err
	}
	d.Stream(topology.Default, fields...)
	d.Stream(Late, input.Fields()...)
	return nil
}

func (b *Bolt) outputFields(input *tuple.Schema) ([]tuple.Field, error) {
	var zone *time.Location
	if b.Zone != "" {
		zone = b.spacing.zone // A Date column then gets the window's own day.
	}
	var fields []tuple.Field
	for _, name := range []string{tuple.TimeField, StartField, EndField} {
		fields = append(fields, tuple.Field{Name: name, Type: tuple.Time, Zone: zone})
	}
	add := func(field tuple.Field) error {
		if field.Name == StatusField || slices.ContainsFunc(fields, func(f tuple.Field) bool { return f.Name == field.Name }) {
			return fmt.Errorf("a window already has a field named %q; use another name", field.Name)
		}
		fields = append(fields, field)
		return nil
	}
	for _, i := range b.key {
		if err := add(input.Fields()[i]); err != nil {
			return nil, option.Under("by", err)
		}
	}
	for i, a := range b.Aggregates {
		if err := a.declare(input, add); err != nil {
			return nil, option.Under(fmt.Sprintf("aggregates.%d", i), err)
		}
	}
	return append(fields, tuple.Field{Name: StatusField, Type: tuple.String}), nil
}

// maxOverlap bounds the windows that one tuple is in.
const maxOverlap = 10_000

func (b *Bolt) checkShape() (spacing, error) {
	s, err := newSpacing(b)
	sized := s.panes > 0
	switch {
	case err != nil:
	case !sized && b.Gap == 0 && b.Count == 0:
		err = option.Errorf("size", "is required, as in size: 1m; or set gap for sessions, or count for count windows")
	case sized && b.Gap > 0:
		err = option.Errorf("gap", "cannot be combined with size; remove one")
	case b.Count > 0 && (sized || b.Gap > 0):
		err = option.Errorf("count", "cannot be combined with size or gap; remove one")
	case b.CountSlide > 0 && (b.Count == 0 || b.Count%b.CountSlide != 0):
		err = option.Errorf("count_slide", "needs a count that is a multiple of it, as in count: 100 and count_slide: 10")
	case b.CountSlide > 0 && b.Count/b.CountSlide > maxOverlap:
		err = option.Errorf("count_slide", "would put each tuple in over %d windows; make it larger", maxOverlap)
	case b.Empty > 0 && !sized:
		err = option.Errorf("empty", "is for windows with a size; remove it")
	case b.Early > 0 && (s.panes > 1 || b.Count > 0):
		err = option.Errorf("early", "is for tumbling windows and sessions; remove it")
	default:
		err = keyed.CheckSpans(keyed.Span{Key: "gap", Length: b.Gap},
			keyed.Span{Key: "empty", Length: b.Empty}, keyed.Span{Key: "early", Length: b.Early})
	}
	return s, err
}

// Open starts one task.
func (b *Bolt) Open(_ context.Context, task *topology.Task) (topology.Executor, error) {
	return newExecutor(b, task)
}
