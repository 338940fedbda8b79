package rows

import (
	"slices"

	"github.com/downspout-go/downspout/tuple"
)

// A Passer fills the fields of a stream that a bolt passes on from its input.
type Passer struct {
	columns []int // of the stream's schema
	sources []int // for each of those, its place in the input
}

// NewPasser returns the Passer of every field of output that the bolt does not make.
func NewPasser(input, output *tuple.Schema, made []tuple.Field) *Passer {
	p := new(Passer)
	for i, field := range output.Fields() {
		if !slices.ContainsFunc(made, func(other tuple.Field) bool { return other.Name == field.Name }) {
			p.columns = append(p.columns, i)
			p.sources = append(p.sources, input.Index(field.Name))
		}
	}
	return p
}

// Complete gives the last row of frame the values of from, or nulls if that is the zero Tuple.
func (p *Passer) Complete(frame *tuple.Frame, from tuple.Tuple) {
	for i, column := range p.columns {
		if from.Frame() == nil {
			frame.Column(column).AppendNull()
		} else {
			frame.Column(column).AppendRange(from.Frame().Column(p.sources[i]), from.Row(), from.Row()+1)
		}
	}
}
