package parse

import (
	"context"
	"errors"
	"slices"

	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// longestJoined is the most that the parts of one line may come to, with their envelopes.
const longestJoined = 16 << 20

var (
	errPartsTooLong = errors.New("the parts of a line that the container runtime has split come to more than 16 MiB")
	errPartsUnended = errors.New("the input ends in the middle of a line that the container runtime has split")
)

// parts keeps the start of each line that a container runtime has split, until its end comes. They are in the engine's
// checkpoints, so a restart between two parts neither loses nor repeats one.
type parts struct {
	state *topology.State[unfinished]
	key   []byte
}

type unfinished struct {
	Line    []byte `json:"line"`
	Wrapped []byte `json:"wrapped"` // the parts as they came, each on a line, for a dead letter that can be replayed
}

// streamKey names the stream of the line that a route has opened as far as the given envelope. A container's standard
// output and error are split apart from each other, and a shipper mixes many containers.
func (e *executor) streamKey(r *route, depth int) []byte {
	source, key := e.in.Source(), e.parts.key[:0]
	for _, name := range [...]string{source.Spout, source.Partition} {
		key = append(append(key, name...), 0)
	}
	for _, opener := range r.openers[:depth+1] {
		key = opener.AppendStream(key)
	}
	e.parts.key = key
	return key
}

func (e *executor) keepPart(r *route, depth, row int, wrapped, part []byte) {
	key := e.streamKey(r, depth)
	held := e.parts.state.Update(key)
	held.Line = append(held.Line, part...)
	held.Wrapped = append(append(held.Wrapped, wrapped...), '\n')
	if len(held.Wrapped) > longestJoined {
		e.reject(row, held.Wrapped, errPartsTooLong)
		e.parts.state.Delete(key)
	}
}

// joinParts returns the line that ends in last, which is last itself if no parts came before it.
func (e *executor) joinParts(r *route, depth int, wrapped, last []byte) []byte {
	key := e.streamKey(r, depth)
	held, found := e.parts.state.Get(key)
	if !found {
		return last
	}
	// Another container's line may come between the parts, and a container that is killed leaves its line without an end.
	if r.fits(depth+1, last) && !r.fits(depth+1, slices.Concat(held.Line, last)) {
		return last
	}
	e.parts.state.Delete(key)
	e.joined = slices.Concat(held.Wrapped, wrapped)
	return append(held.Line, last...)
}

// A joiner is an executor whose envelopes split long lines.
type joiner struct{ *executor }

// Finish makes dead letters of the lines that the input has ended in the middle of.
func (j joiner) Finish(_ context.Context, out topology.Output) error {
	for key, held := range j.parts.state.All() {
		letter := j.task.Input.NewFrame()
		for i, field := range j.task.Input.Fields() {
			if i == j.text {
				appendText(letter.Column(i), field, held.Wrapped)
			} else {
				letter.Column(i).AppendNull()
			}
		}
		letter.EndRow(tuple.NoParent)
		out.Reject(letter.Tuple(0), errPartsUnended)
		letter.Release()
		j.parts.state.Delete(key)
	}
	return nil
}
