package graph

import (
	"fmt"
	"slices"

	"github.com/downspout-go/downspout/engine/internal/deadletter"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// fromReplay is the sender of replayed tuples.
const fromReplay = -1

// AwaitRoom implements deadletter.Graph.
func (g *Graph) AwaitRoom(components []string) error {
	isHeld := func(name string) bool {
		n := g.node(name)
		return n != nil && n.holdUp().held
	}
	return g.run.Budget.Room.Await(g.run.Stopping, func() bool { return !slices.ContainsFunc(components, isHeld) })
}

// A replay gathers what some letters of one component become.
type replay struct {
	to *node
	deadletter.Prepared
}

// Prepare implements deadletter.Graph. A letter should pass through whatever was changed in order to mend it, so it
// starts as far up as is safe: from its message; else from the stream that its tuple came by, if bolts have been put
// in since; else as it is.
func (g *Graph) Prepare(from deadletter.Input, letters []deadletter.Letter) (deadletter.Prepared, error) {
	r := &replay{to: g.node(letters[0].Component)}
	if r.to == nil || r.to.Bolt == nil || from.Stage == deadletter.FromOutput {
		return deadletter.Prepared{Kept: letters}, nil
	}
	letters, err := r.fromMessages(from.Stream, letters)
	recipe := r.to.recipeOf(from.Stream)
	letters = r.keepIf(letters, func(letter *deadletter.Letter) bool { return deadletter.NoteChange(letter, recipe) })
	if err == nil && len(letters) > 0 {
		letters, err = r.fromOldStream(from.Stream, letters)
	}
	switch {
	case err != nil || len(letters) == 0:
	case from.Stage == deadletter.FromOutbox:
		r.readmit(letters)
	default:
		_, err = r.carry(way{{r.to, r.to.inputFor(from.Stream)}}, letters, fromTuple)
	}
	return r.Prepared, err
}

// fromMessages returns the letters that cannot start from their message.
func (r *replay) fromMessages(stream string, letters []deadletter.Letter) ([]deadletter.Letter, error) {
	spout := r.to.graph.node(letters[0].Spout)
	if spout == nil || spout.Spout == nil || spout.IsUrgent() {
		return letters, nil
	}
	ways := r.to.waysFrom(spout, "")
	if r.to.hasInput(stream) {
		ways = slices.DeleteFunc(ways, func(w way) bool { return inputName(w[len(w)-1].subscription()) != stream })
	}
	if len(ways) != 1 || len(ways[0]) == 1 || !ways[0].isRepeatable() {
		return letters, nil
	}
	return r.carry(ways[0], letters, fromMessage)
}

// fromOldStream returns the letters that are to be given to the component as they are.
func (r *replay) fromOldStream(stream string, letters []deadletter.Letter) (asTheyAre []deadletter.Letter, err error) {
	ways := r.to.waysFromStream(stream)
	if r.to.hasInput(stream) || len(ways) == 0 {
		return letters, nil
	}
	if len(ways) == 1 && ways[0].isRepeatable() {
		if letters, err = r.carry(ways[0], letters, fromTuple); err != nil {
			return nil, err
		}
	}
	return r.keepIf(letters, deadletter.NoteBypass), nil
}

// keepIf leaves the letters that have news for the user among the dead letters, and returns the others.
func (r *replay) keepIf(letters []deadletter.Letter, hasNews func(*deadletter.Letter) bool) (others []deadletter.Letter) {
	for _, letter := range letters {
		if hasNews(&letter) {
			r.Kept = append(r.Kept, letter)
		} else {
			others = append(others, letter)
		}
	}
	return others
}

// A start is what a letter sets out as.
type start int

const (
	fromTuple start = iota
	fromMessage
)

// carry takes letters along a way, and returns those that cannot go by it.
func (r *replay) carry(w way, letters []deadletter.Letter, start start) (unfit []deadletter.Letter, err error) {
	origin := deadletter.Origin(letters)
	defer origin.Release()
	trip := &trip{origin: origin, fates: make([]fate, len(letters)), oneRowEach: start == fromMessage}
	trip.board(w[0], letters, start)
	for i, hop := range w[:len(w)-1] {
		if err := trip.pass(hop, w[i+1].subscription()); err != nil {
			return nil, err
		}
	}
	for i, letter := range letters {
		switch fate := trip.fates[i]; {
		case fate.unfit:
			unfit = append(unfit, letter)
		case fate.kept:
			if fate.obstacle != nil {
				letter.Reason = fmt.Sprintf("on its way here in a replay, %v", fate.obstacle)
			}
			r.Kept = append(r.Kept, letter)
		}
	}
	frame, _ := trip.living()
	last := w[len(w)-1]
	r.Feeds = append(r.Feeds, func() error { return last.node.inject(last.input, 0, parcel{frame: frame, sender: fromReplay}) })
	return unfit, nil
}

// board makes the rows with which the letters set out, in the schema of the way's first subscription.
func (t *trip) board(first hop, letters []deadletter.Letter, start start) {
	t.rows = first.subscription().Schema.NewFrame()
	for i := range letters {
		if start == fromMessage {
			message, known := deadletter.Message(letters[i])
			t.fates[i].unfit = !known || first.lacks(message) != "" || appendByName(t.rows, message, i) != nil
		} else {
			saved, known := letters[i].Tuple()
			t.fates[i].kept = !known || deadletter.NoteLack(&letters[i], first.lacks(saved)) || appendByName(t.rows, saved, i) != nil
		}
	}
}

// readmit makes new batches of rows that the destination refused.
func (r *replay) readmit(letters []deadletter.Letter) {
	var rows []tuple.Tuple
	for _, letter := range letters {
		if t, known := letter.Tuple(); known && r.to.outbox != nil {
			rows = append(rows, t)
		} else {
			r.Kept = append(r.Kept, letter)
		}
	}
	if len(rows) > 0 {
		r.Feeds = append(r.Feeds, func() error {
			r.to.outbox.Readmit(rows)
			return nil
		})
	}
}

// isMessage reports whether a frame is a spout's, and not one that has come from another worker.
func (g *Graph) isMessage(frame *tuple.Frame) bool {
	if spout := g.node(frame.Source().Spout); spout != nil {
		for _, schema := range spout.Outputs {
			if schema == frame.Schema() {
				return true
			}
		}
	}
	return deadletter.IsOrigin(frame)
}

// storesLetters reports whether a sink is given every tuple of a stream of dead letters, with its message.
func (n *node) storesLetters() bool {
	raw := tuple.Field{Name: "raw", Type: tuple.String}
	return slices.ContainsFunc(n.below.sinks, func(sink *node) bool {
		i := slices.IndexFunc(sink.Inputs, func(input topology.Input) bool { return input.From == n.Name })
		return i >= 0 && !sink.Spread && sink.Uses(i, raw)
	})
}
