package deadletter

import (
	"context"
	"errors"
	"io"
	"sync/atomic"

	"github.com/downspout-go/downspout/engine/internal/run"
	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/topology"
)

// Spout emits each dead letter once. The engine opens it with [Box.Stream].
type Spout struct{}

// Declare implements topology.Spout.
func (*Spout) Declare(d *topology.Declaration) error {
	d.PerWorker = true
	d.Stream(topology.Default, shownSchema.Fields()...)
	return nil
}

// Open implements topology.Spout.
func (*Spout) Open(context.Context, *topology.Task) (topology.Reader, error) {
	return nil, errors.New("the spout of dead letters must be added to a topology as it is, and not wrapped")
}

// A Place is a stream's place in the graph.
type Place struct {
	// Revive has the Reader asked again. It ends whenever it has caught up.
	Revive func()
	// Feeds reports whether the stream's tuples can reach a component.
	Feeds func(component string) bool
	// IsStored reports whether a sink is given every one of them, with its message.
	IsStored func() bool
}

// A stream is the Reader of a Spout.
type stream struct {
	box       *Box
	component *run.Component
	place     Place

	through uint64 // the last file that Next has emitted
	files   []checkpoint.LetterFile
	// sent is the checkpoint up to which all letters are in the graph. It trails through by one call of Next.
	sent     atomic.Uint64
	advanced run.Broadcast
	// stored is the last file whose letters a sink has delivered.
	stored atomic.Uint64
}

// Stream returns the Reader of a Spout.
func (b *Box) Stream(component *run.Component, place Place) topology.Reader {
	through := uint64(component.Restored.Positions[checkpoint.LetterPosition].Offset)
	s := &stream{box: b, component: component, place: place, through: through}
	b.streams = append(b.streams, s)
	return s
}

// Next ends whenever it has caught up, so that it keeps no finite run going.
func (s *stream) Next(_ context.Context, out topology.SpoutOutput) error {
	s.noteSent(s.through)
	if len(s.files) == 0 {
		listed := s.box.run.Last.Load().ID
		if err := s.list(); err != nil {
			return topology.Temporary(err)
		}
		if len(s.files) == 0 {
			s.noteSent(listed)
			return io.EOF
		}
	}
	letters, err := Read(s.box.run.Store, s.files[0])
	if err := s.component.SkipDamage(err, "some dead letters"); err != nil {
		return topology.Temporary(err)
	}
	for _, letter := range letters {
		if !letter.streamed && !s.gaveRiseTo(letter) {
			letter.appendTo(out.Frame(topology.Default))
		}
	}
	s.through = s.files[0].ID
	s.files = s.files[1:]
	out.SetPosition(checkpoint.LetterPosition, topology.Position{Offset: int64(s.through)})
	return nil
}

// Commit implements topology.Committer.
func (s *stream) Commit(_ context.Context, positions map[string]topology.Position) error {
	if s.place.IsStored() {
		s.stored.Store(uint64(positions[checkpoint.LetterPosition].Offset))
	}
	return nil
}

func (s *stream) noteSent(id uint64) {
	s.sent.Store(max(id, s.sent.Load()))
	s.advanced.Raise()
}

func (s *stream) list() error {
	files, err := s.box.files()
	if err != nil {
		return err
	}
	for _, file := range files {
		if file.ID > s.through {
			s.files = append(s.files, file)
		}
	}
	return nil
}

// gaveRiseTo reports whether the letter is, or may be, about a tuple of this stream. Emitting it would never end.
func (s *stream) gaveRiseTo(letter Letter) bool {
	if letter.Spout != "" {
		return letter.Spout == s.component.Name
	}
	return s.place.Feeds(letter.Component)
}

// awaitStreams returns once every stream has emitted the files up to id, which a replay is about to delete.
func (b *Box) awaitStreams(id uint64) error {
	for _, s := range b.streams {
		s.place.Revive()
		if err := s.advanced.Await(b.run.Stopping, func() bool { return s.sent.Load() >= id }); err != nil {
			return err
		}
	}
	return nil
}
