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

// The fields that bound a window. Its event time, the field time, is its start, or the end of a session or count window.
const (
	StartField = "window_start"
	EndField   = "window_end"
)

// Bolt emits one tuple for each key and window: its bounds, its key and its aggregates. Set one of Size, Gap and Count.
type Bolt struct {
	By         []string      `option:"by" doc:"The fields of the key; each key has its own windows. With none, all tuples share them."`
	Size       time.Duration `option:"size" doc:"The length of a tumbling or sliding window. Windows are aligned to UTC."`
	Slide      time.Duration `option:"slide" doc:"How often a sliding window starts. It must divide size."`
	Gap        time.Duration `option:"gap" doc:"For session windows: a key's session ends when it has had no tuple for longer than this."`
	Count      int           `option:"count" doc:"For count windows: the number of tuples in each, in order of arrival."`
	CountSlide int           `option:"count_slide" doc:"After how many tuples a sliding count window is emitted again. It must divide count."`
	Aggregates []Aggregate   `option:"aggregates,required" doc:"What to work out for each window, as in [{name: requests, function: count}]."`
	Lateness   time.Duration `option:"lateness,none" default:"1m" doc:"How far out of order tuples may be. A window waits this long, in event time, before it closes."`
	Clock      string        `option:"clock" choices:"event,arrival" doc:"Whether time is the field time, or the moment at which a tuple arrives. By default it is the field, if every input has it."`

	clock  string
	key    []int
	fields []tuple.Field // of the default stream
}

// An Aggregate is one result of a window. Nulls do not count.
type Aggregate struct {
	Name     string  `option:"name,required" doc:"The name of the field that holds the result."`
	Function string  `option:"function,required" choices:"count,sum,min,max,avg,first,last,distinct,approx_distinct,quantile,top" doc:"One of count, sum, min, max, avg, first, last, distinct, approx_distinct, quantile and top."`
	Field    string  `option:"field" doc:"The field to aggregate. Without one, count counts tuples."`
	Level    float64 `option:"level" doc:"For quantile: above 0 and up to 1, such as 0.95."`
	K        int     `option:"k" doc:"For top: how many of the most frequent values to list. 10 by default."`
}

// Needs asks for the key, the aggregated fields and the time, and for what is used of the late stream.
func (b *Bolt) Needs(_ context.Context, inquiry topology.Inquiry) (topology.Demand, error) {
	var needs topology.Demand
	for _, name := range b.By {
		needs.Fields = append(needs.Fields, tuple.Field{Name: name, Type: inquiry.Wanted.Type(name)})
	}
	for _, a := range b.Aggregates {
		if a.Field != "" {
			needs = needs.With(a.Field)
		}
		if a.Function == "first" || a.Function == "last" {
			needs = needs.With(tuple.OffsetField)
		}
	}
	return keyed.NeedTime(needs.Union(inquiry.WantedOf(Late)), b.Clock), nil
}

// Declare groups the inputs by the key, and declares the windows and the late stream.
func (b *Bolt) Declare(d *topology.Declaration) error {
	if err := b.checkShape(); err != nil {
		return err
	}
	input, err := d.Input()
	if err != nil {
		return err
	}
	if b.key, err = keyed.GroupBy(d, input, b.By); err != nil {
		return err
	}
	if b.clock, err = keyed.ChooseClock(b.Clock, d.Inputs); err != nil {
		return err
	}
	b.fields = []tuple.Field{{Name: tuple.TimeField, Type: tuple.Time}, {Name: StartField, Type: tuple.Time}, {Name: EndField, Type: tuple.Time}}
	for _, i := range b.key {
		if err := b.addField(input.Fields()[i]); err != nil {
			return option.Under("by", err)
		}
	}
	for i, a := range b.Aggregates {
		result, err := a.resultType(input)
		if err == nil {
			if err = b.addField(tuple.Field{Name: a.Name, Type: result}); err != nil {
				err = option.Under("name", err)
			}
		}
		if err != nil {
			return option.Under(fmt.Sprintf("aggregates.%d", i), err)
		}
	}
	d.Stream(topology.Default, b.fields...)
	d.Stream(Late, input.Fields()...)
	return nil
}

func (b *Bolt) addField(field tuple.Field) error {
	if slices.ContainsFunc(b.fields, func(other tuple.Field) bool { return other.Name == field.Name }) {
		return fmt.Errorf("a window already has a field named %q; use another name", field.Name)
	}
	b.fields = append(b.fields, field)
	return nil
}

// maxOverlap bounds the windows that one tuple is in.
const maxOverlap = 10_000

func (b *Bolt) checkShape() error {
	switch {
	case b.Size == 0 && b.Gap == 0 && b.Count == 0:
		return option.Errorf("size", "is required, as in size: 1m; or set gap for sessions, or count for count windows")
	case b.Size > 0 && b.Gap > 0:
		return option.Errorf("gap", "cannot be combined with size; remove one")
	case b.Count > 0 && b.Size+b.Gap > 0:
		return option.Errorf("count", "cannot be combined with size or gap; remove one")
	case b.Slide > 0 && (b.Size == 0 || b.Size%b.Slide != 0):
		return option.Errorf("slide", "needs a size that is a multiple of it, as in size: 5m and slide: 1m")
	case b.CountSlide > 0 && (b.Count == 0 || b.Count%b.CountSlide != 0):
		return option.Errorf("count_slide", "needs a count that is a multiple of it, as in count: 100 and count_slide: 10")
	case b.Slide > 0 && b.Size/b.Slide > maxOverlap:
		return option.Errorf("slide", "would put each tuple in over %d windows; make it longer", maxOverlap)
	case b.CountSlide > 0 && b.Count/b.CountSlide > maxOverlap:
		return option.Errorf("count_slide", "would put each tuple in over %d windows; make it larger", maxOverlap)
	}
	return keyed.CheckSpans(
		keyed.Span{Key: "size", Length: b.Size}, keyed.Span{Key: "slide", Length: b.Slide},
		keyed.Span{Key: "gap", Length: b.Gap}, keyed.Span{Key: "lateness", Length: b.Lateness})
}

// resultType checks the aggregate against the input.
func (a Aggregate) resultType(input *tuple.Schema) (tuple.Type, error) {
	switch {
	case a.Function == "quantile" && !(a.Level > 0 && a.Level <= 1):
		return 0, option.Errorf("level", "must be above 0 and at most 1, such as 0.95 for the 95th percentile")
	case a.Function != "quantile" && a.Level != 0:
		return 0, option.Errorf("level", "is for the function quantile; remove it")
	case a.Function != "top" && a.K != 0:
		return 0, option.Errorf("k", "is for the function top; remove it")
	case a.Field == "" && a.Function == "count":
		return tuple.Int, nil
	case a.Field == "":
		return 0, option.Errorf("field", "is required: name the field to take the %s of", a.Function)
	}
	i, err := input.Lookup(a.Field)
	if err != nil {
		return 0, option.Under("field", err)
	}
	t := input.Fields()[i].Type
	switch a.Function {
	case "count", "distinct", "approx_distinct":
		return tuple.Int, nil
	case "first", "last":
		return t, nil
	case "top":
		if t.IsList() {
			return tuple.ListOf(tuple.String), nil
		}
		return tuple.ListOf(t), nil
	}
	isBound := a.Function == "min" || a.Function == "max"
	switch t = numberType(t); {
	case t == tuple.IP, t == tuple.Time && !isBound:
		return 0, option.Errorf("field", "%q is of type %s, which has no %s; name a field that holds numbers", a.Field, t, a.Function)
	case a.Function == "sum" && t == tuple.Bool:
		return tuple.Int, nil
	case a.Function == "sum", isBound:
		return t, nil
	}
	return tuple.Float, nil
}

// numberType returns the type that values are aggregated as: text is read as a number, and a list is folded.
func numberType(t tuple.Type) tuple.Type {
	if t = t.Item(); t == tuple.String || t == tuple.JSON {
		return tuple.Float
	}
	return t
}

// Open starts one task.
func (b *Bolt) Open(_ context.Context, task *topology.Task) (topology.Executor, error) {
	return newExecutor(b, task)
}
