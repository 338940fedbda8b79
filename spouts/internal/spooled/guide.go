package spooled

import (
	"context"
	"fmt"
	"strings"

	"github.com/downspout-go/downspout/internal/disk"
	"github.com/downspout-go/downspout/internal/spool"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
)

// Key names the spout's one partition, and its position. The position's Offset is a position in the spool,
// and its Note starts with the spool's ID.
const Key = "spool"

func checkpoint(saved topology.Position) spool.Checkpoint {
	id, _, _ := strings.Cut(saved.Note, " ")
	return spool.Checkpoint{ID: id, Position: saved.Offset}
}

// Describe returns a line about the task's spool for `downspout check`. It changes nothing.
func Describe(task *topology.Task, limit option.Size) (string, error) {
	backlog, err := spool.Backlog(disk.OS, task.Dir, checkpoint(task.Positions[Key]))
	line := fmt.Sprintf("the spool holds %s that is still to be read, and may grow to %s", option.Size(backlog), limit)
	return line, err
}

// A Guide translates between checkpoints and positions in the spool. [Alone] is the plain one. Copies that
// share their state need another, since a checkpoint may have been taken of some other copy's spool.
type Guide interface {
	// Start returns the position at which reading begins.
	Start() int64
	// Prepare comes before each round of reading. Its error is retried once the spool has run out.
	Prepare(ctx context.Context) error
	// Next returns the next record, which is as a rule the cursor's, or nil if there is none for now. It reports
	// whether a checkpoint has already counted the record.
	Next(ctx context.Context, cursor *spool.Cursor) (record *spool.Record, counted bool, err error)
	// Save returns what a checkpoint should say once all before a position has been read. It returns false
	// while the guide is still looking for the last checkpoint's place.
	Save(position int64) (topology.Position, bool)
	// Delivered returns the position before which the spool can go, now that a checkpoint's rows are
	// delivered. It runs beside the other methods.
	Delivered(saved topology.Position) int64
	// Close ends the reading.
	Close()
}

// Alone returns the Guide of a process whose state is its own.
func Alone(in *Intake, task *topology.Task) Guide { return alone{spool: in.Spool, task: task} }

type alone struct {
	spool *spool.Spool
	task  *topology.Task
}

func (a alone) Start() int64 {
	position, warning := a.spool.Resume(checkpoint(a.task.Positions[Key]))
	if warning != "" {
		a.task.Log.Warn(warning, "spool", a.task.Dir)
	}
	return position
}

func (alone) Next(_ context.Context, cursor *spool.Cursor) (*spool.Record, bool, error) {
	record, err := cursor.Next()
	return record, false, err
}

func (a alone) Save(position int64) (topology.Position, bool) {
	return topology.Position{Offset: position, Note: a.spool.ID()}, true
}

func (a alone) Delivered(saved topology.Position) int64 {
	if checkpoint(saved).ID != a.spool.ID() {
		return 0
	}
	return saved.Offset
}

func (alone) Prepare(context.Context) error { return nil }
func (alone) Close()                        {}
