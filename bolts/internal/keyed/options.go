package keyed

import (
	"fmt"
	"slices"
	"time"

	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// maxSpan keeps sums of times and spans from overflowing.
const maxSpan = 3 * 366 * 24 * time.Hour

// A Span is an option that is a duration.
type Span struct {
	Key    string
	Length time.Duration
}

// CheckSpans refuses a duration that is set, and is too short or too long.
func CheckSpans(spans ...Span) error {
	for _, span := range spans {
		if span.Length > maxSpan || span.Length > 0 && span.Length < time.Millisecond {
			return option.Errorf(span.Key, "must be from 1ms to %dh", maxSpan/time.Hour)
		}
	}
	return nil
}

// Grain returns how late a record that is held for span may expire.
func Grain(span time.Duration) int64 { return int64(min(span/16, time.Second)) }

// Indexes returns where the fields of a key are.
func Indexes(schema *tuple.Schema, by []string) ([]int, error) {
	indexes := make([]int, len(by))
	for i, name := range by {
		var err error
		if indexes[i], err = schema.Lookup(name); err != nil {
			return nil, err
		}
		if slices.Contains(by[:i], name) {
			return nil, fmt.Errorf("%q is listed twice; remove one", name)
		}
	}
	return indexes, nil
}

// GroupBy sends each key of a bolt's merged inputs to one task, and returns where its fields are.
func GroupBy(d *topology.Declaration, input *tuple.Schema, by []string) ([]int, error) {
	d.Single = len(by) == 0
	for i, in := range d.Inputs {
		if _, err := Indexes(in.Schema, by); err != nil {
			return nil, option.Errorf("by", "in %q, %w", in.From, err)
		}
		d.Inputs[i].Grouping = topology.Fields(by...)
		if d.Single {
			d.Inputs[i].Grouping = topology.Global()
		}
	}
	return Indexes(input, by)
}
