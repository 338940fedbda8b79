package engine

import (
	"context"
	"io"
	"strings"
	"time"

	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/topology"
)

// DeadLetters is a spout that emits each dead letter once, with the fields time, component, reason, spout,
// partition, offset, raw and fields. The letters stay in the state directory too. One that fails again in a
// replay is not emitted again, and nor is a letter about one of these tuples, which would never end.
type DeadLetters struct{}

// Declare implements topology.Spout.
func (*DeadLetters) Declare(d *topology.Declaration) error {
	d.PerWorker = true
	d.Stream(topology.Default, letterFields...)
	return nil
}

// Open implements topology.Spout.
func (*DeadLetters) Open(_ context.Context, task *topology.Task) (topology.Reader, error) {
	return &letterReader{node: task.Host.(*spoutTask).node, through: uint64(task.Positions[checkpoint.LetterPosition].Offset)}, nil
}

func (n *node) streamsLetters() bool {
	_, streams := n.Spout.(*DeadLetters)
	return streams
}

// streamedMark starts the reason of a letter that was streamed, and then came back from a replay.
const streamedMark = "still rejected after a replay: "

type letterReader struct {
	node    *node
	through uint64
	files   []checkpoint.LetterFile
}

// Next ends whenever it has caught up, so that it keeps no finite run going. New letters revive it.
func (r *letterReader) Next(_ context.Context, out topology.SpoutOutput) error {
	e := r.node.engine
	if len(r.files) == 0 {
		files, err := e.store.LetterFiles(e.manifest.Load())
		if err != nil {
			return topology.Temporary(err)
		}
		for _, file := range files {
			if file.ID > r.through {
				r.files = append(r.files, file)
			}
		}
		if len(r.files) == 0 {
			return io.EOF
		}
	}
	letters, err := readLetters(e.store, r.files[0])
	if err := r.node.reportDamage(err, "some dead letters"); err != nil {
		return topology.Temporary(err)
	}
	for _, letter := range letters {
		if !strings.HasPrefix(letter.Reason, streamedMark) && !r.gaveRiseTo(letter) {
			letter.appendTo(out.Frame(topology.Default))
		}
	}
	r.through, r.files = r.files[0].ID, r.files[1:]
	out.SetPosition(checkpoint.LetterPosition, topology.Position{Offset: int64(r.through)})
	return nil
}

// gaveRiseTo reports whether the letter is, or may be, about a tuple of this stream.
func (r *letterReader) gaveRiseTo(letter DeadLetter) bool {
	if letter.Spout != "" {
		return letter.Spout == r.node.Name
	}
	n := r.node.engine.node(letter.Component)
	return n != nil && n.isBelow(r.node.Name)
}

// awaitStreams returns once every stream of dead letters has emitted the files that a replay is about to take.
func (e *Engine) awaitStreams(files []checkpoint.LetterFile) error {
	for t := range e.spoutTasks {
		if !t.node.streamsLetters() || len(files) == 0 {
			continue
		}
		last := int64(files[len(files)-1].ID)
		for t.revive(); !t.exhausted.Load() && t.node.positions.get(checkpoint.LetterPosition).Offset < last; {
			select {
			case <-time.After(10 * time.Millisecond):
			case <-e.stopping.Done():
				return e.stopping.Err()
			}
		}
	}
	return nil
}
