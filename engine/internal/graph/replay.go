package graph

import (
	"slices"

	"github.com/downspout-go/downspout/engine/internal/deadletter"
	"github.com/downspout-go/downspout/tuple"
)

// fromReplay is the sender of replayed tuples.
const fromReplay = -1

// replayOrigin stands for the messages behind replayed tuples, so that a tuple which fails again keeps its message.
var replayOrigin = tuple.MustSchema(
	tuple.Field{Name: tuple.RawField, Type: tuple.String},
	tuple.Field{Name: tuple.OffsetField, Type: tuple.Int},
)

// AwaitRoom implements deadletter.Graph.
func (g *Graph) AwaitRoom(components []string) error {
	isHeld := func(name string) bool {
		n := g.node(name)
		return n != nil && n.holdUp().held
	}
	return g.run.Budget.Room.Await(g.run.Stopping, func() bool { return !slices.ContainsFunc(components, isHeld) })
}

// Refeed implements deadletter.Graph.
func (g *Graph) Refeed(input string, letters []deadletter.Letter) (left []deadletter.Letter, err error) {
	switch n := g.node(letters[0].Component); {
	case n == nil || n.Bolt == nil || input == deadletter.FromOutput:
		return letters, nil
	case input == deadletter.FromOutbox:
		return n.readmit(letters), nil
	default:
		return n.refeed(n.inputFor(input), letters)
	}
}

// refeed sends letters' tuples to the bolt, and returns those that do not fit its input as it is now.
func (n *node) refeed(input int, letters []deadletter.Letter) (left []deadletter.Letter, err error) {
	origin := replayOrigin.NewFrame()
	defer origin.Release()
	frame := n.Inputs[input].Schema.NewFrame()
	for _, letter := range letters {
		t, known := letter.Tuple()
		fits := known && !deadletter.NoteLack(&letter, n.missingField(input, t.Frame().Schema()))
		if !fits || appendByName(frame, t, origin.Len()) != nil {
			left = append(left, letter)
			continue
		}
		origin.Column(0).AppendString(letter.Raw)
		origin.Column(1).AppendInt(letter.Offset)
		origin.EndRow(tuple.NoParent)
	}
	origin.SetSource(tuple.Source{Spout: letters[0].Spout, Partition: letters[0].Partition})
	frame.Descend(origin)
	return left, n.inject(input, 0, parcel{frame: frame, sender: fromReplay})
}

// readmit makes new batches of rows that the destination refused.
func (n *node) readmit(letters []deadletter.Letter) (left []deadletter.Letter) {
	if n.outbox == nil {
		return letters
	}
	var rows []tuple.Tuple
	for _, letter := range letters {
		if t, known := letter.Tuple(); known {
			rows = append(rows, t)
		} else {
			left = append(left, letter)
		}
	}
	n.outbox.Readmit(rows)
	return left
}
