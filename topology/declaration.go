package topology

import (
	"fmt"
	"slices"
	"time"

	"github.com/downspout-go/downspout/tuple"
)

// Default is the name of a component's main stream.
const Default = "default"

// An Input is one subscription of a bolt.
type Input struct {
	From     string
	Stream   string
	Grouping Grouping
	// Schema is the stream's fields that some subscriber uses. It is set by the time of Declare.
	Schema *tuple.Schema
}

// A Declaration is where a component says what it emits and how it must be run.
type Declaration struct {
	// Inputs are a bolt's subscriptions. A bolt that keeps state by key sets their Grouping.
	Inputs []Input
	// Wanted is what a bolt's subscribers use of its streams.
	Wanted Demand
	// Read names the streams of a bolt that have a subscriber.
	Read []string
	// Parallelism is the number of tasks if the user chooses none. It starts at 1.
	Parallelism int
	// Single means one task, whatever the user chooses.
	Single bool
	// Urgent means that a spout is read even when memory is short and others pause. It limits itself.
	Urgent bool
	// PerWorker gives a spout one task in each worker, whatever the user chooses.
	PerWorker bool
	// Confined gives each worker its own copy of a spout and of every bolt below it, so that the tuples
	// never leave the process.
	Confined bool
	// TimeField names the field of its inputs that a [Watermarker] takes for event time, if not tuple.TimeField.
	TimeField string
	// Idle, if set, lets a Watermarker's marks go on with the wall clock once all of its input has been read and
	// has been quiet for so long.
	Idle time.Duration

	streams []StreamSpec
	merged  *tuple.Schema
}

// A StreamSpec is one declared stream.
type StreamSpec struct {
	Name   string
	Fields []tuple.Field
	Direct bool
}

// Declared returns the streams that have been declared, and what [Declaration.Input] returned if it was called.
func (d *Declaration) Declared() (streams []StreamSpec, input *tuple.Schema) {
	return d.streams, d.merged
}

// Stream declares a stream with every field that the component can give it. The engine drops the
// fields that nothing uses.
func (d *Declaration) Stream(name string, fields ...tuple.Field) {
	d.streams = append(d.streams, StreamSpec{Name: name, Fields: fields})
}

// DirectStream declares a stream whose sender names the task for each tuple. It is read with [Direct].
func (d *Declaration) DirectStream(name string, fields ...tuple.Field) {
	d.streams = append(d.streams, StreamSpec{Name: name, Fields: fields, Direct: true})
}

// Input returns the fields of all inputs as one schema, and makes every frame arrive with it: a field
// that its own stream lacks is null. A bolt that tells its inputs apart reads Inputs instead.
func (d *Declaration) Input() (*tuple.Schema, error) {
	if d.merged != nil {
		return d.merged, nil
	}
	var fields []tuple.Field
	for _, input := range d.Inputs {
		for _, field := range input.Schema.Fields() {
			i := slices.IndexFunc(fields, func(other tuple.Field) bool { return other.Name == field.Name })
			if i < 0 {
				fields = append(fields, field)
			} else if fields[i].Type != field.Type {
				return nil, fmt.Errorf("field %q is %s in input %q, but %s in an earlier input", field.Name, field.Type, input.From, fields[i].Type)
			}
		}
	}
	d.merged = tuple.MustSchema(fields...).Keep(func(tuple.Field) bool { return true }, d.schemas()...)
	return d.merged, nil
}

func (d *Declaration) schemas() []*tuple.Schema {
	schemas := make([]*tuple.Schema, len(d.Inputs))
	for i, input := range d.Inputs {
		schemas[i] = input.Schema
	}
	return schemas
}
