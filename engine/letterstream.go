package engine

import (
	"context"
	"io"

	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/topology"
)

// DeadLetters is a spout that emits each dead letter once, with the fields time, component, reason, spout,
// partition, offset, raw and fields. The letters stay in the state directory too. A letter about one of
// these tuples is not emitted, which would never end.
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

type letterReader struct {
	node    *node
	through uint64
	files   []checkpoint.LetterFile
}

// Next ends whenever it has caught up, so that it keeps no finite run going. New letters revive it.
func (r *letterReader) Next(_ context.Context, out topology.SpoutOutput) error {
	e := r.node.engine
	if len(r.files) == 0 {
		files, err := e.store.LetterFiles(e.last.Load())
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
		n := e.node(letter.Component)
		if letter.Spout != r.node.Name && (letter.Spout != "" || n == nil || !n.isBelow(r.node.Name)) {
			letter.appendTo(out.Frame(topology.Default))
		}
	}
	r.through, r.files = r.files[0].ID, r.files[1:]
	out.SetPosition(checkpoint.LetterPosition, topology.Position{Offset: int64(r.through)})
	return nil
}
