// Package shell runs a spout that is written in another language, with Storm's multilang protocol.
//
// Each task has a process of its own, which is restarted if it dies or hangs. A tuple that it emits with an
// id gets one ack or fail, so delivery is at least once if the program replays what was not acked.
package shell

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/downspout-go/downspout/internal/multilang"
	"github.com/downspout-go/downspout/internal/rows"
	"github.com/downspout-go/downspout/option"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

type (
	// Program says what is run, and what it emits.
	Program = multilang.Program
	// Stream is one of a program's named streams.
	Stream = multilang.Stream
)

// Spout emits what a program does. A run that drains ends when the program has nothing to emit or to be told.
// A dry run sends it no acks, so that it forgets nothing.
type Spout struct{ Program }

// Declare implements topology.Spout.
func (s *Spout) Declare(d *topology.Declaration) error {
	if len(s.Emits)+len(s.Streams) == 0 {
		return option.Errorf("emits", "is required; list the fields of the program's tuples")
	}
	return multilang.Declare(&s.Program, d)
}

// Check implements topology.Checker.
func (s *Spout) Check(context.Context, *topology.Task) ([]string, error) {
	return multilang.Find(&s.Program)
}

// Open implements topology.Spout. The program is started by Next, when its context is known.
func (s *Spout) Open(_ context.Context, task *topology.Task) (topology.Reader, error) {
	_, err := multilang.Find(&s.Program)
	return &reader{program: &s.Program, task: task, rows: multilang.Writer(&s.Program)}, err
}

type reader struct {
	program *Program
	task    *topology.Task
	rows    rows.Writer
	child   *multilang.Child
	worked  bool // so a fault is worth a restart

	news    []command
	asked   string // the command that the program is answering, perhaps over several calls of Next
	emitted bool   // in that answer
	tracked int
}

type command struct {
	Name string          `json:"command"`
	ID   json.RawMessage `json:"id"`
}

var noID = json.RawMessage(`""`)

// A messageID means something only to the process that gave it.
type messageID struct {
	child *multilang.Child
	id    json.RawMessage
}

func (m messageID) String() string { return string(m.id) }

func (r *reader) Next(ctx context.Context, out topology.SpoutOutput) error {
	r.rows.Begin(out)
	drained, err := r.converse(ctx, out)
	switch {
	case drained:
		return topology.ErrDrained
	case err == nil || ctx.Err() != nil:
		return err
	case r.child != nil:
		r.child.Kill()
		r.child = nil
	}
	if !r.worked {
		return option.Under("command", err)
	}
	r.task.Meter("restarts_total").Add(1)
	return topology.Temporary(err)
}

// gatherLimit is the longest that a tuple waits for others to share its frame.
const gatherLimit = time.Millisecond

func (r *reader) converse(ctx context.Context, out topology.SpoutOutput) (drained bool, err error) {
	if r.child == nil {
		if r.child, err = multilang.Start(ctx, r.program, r.task, nil, func() {}); err != nil {
			return false, err
		}
		r.news, r.asked = []command{{"activate", noID}}, ""
	}
	var due time.Time
	for ctx.Err() == nil && r.rows.Count < tuple.FrameRows {
		if r.asked == "" && !r.ask() {
			break
		}
		var message *multilang.Message
		if r.rows.Count == 0 {
			message, err = r.child.Await(ctx)
			due = time.Now().Add(gatherLimit)
		} else {
			message, err = r.child.Receive(ctx, time.Until(due))
		}
		switch {
		case message == nil:
			return false, err
		case message.Command == "emit":
			r.emit(message, out)
		case message.Command == "error":
			r.emitted = true // pystorm syncs once more as it dies, which must not pass for having nothing to emit.
		case message.Command == "sync":
			idle := r.asked == "next" && !r.emitted
			if r.asked, r.worked = "", true; idle {
				return r.task.Drain && r.tracked+len(r.news) == 0, nil
			}
		}
	}
	return false, nil
}

// ask sends the next command, unless that would ask for more tuples than may be pending.
func (r *reader) ask() bool {
	next := command{"next", noID}
	if len(r.news) > 0 {
		next, r.news = r.news[0], r.news[1:]
	} else if r.task.MaxPending > 0 && r.tracked >= r.task.MaxPending {
		return false
	}
	r.child.SendJSON(next)
	r.asked, r.emitted = next.Name, false
	return true
}

func (r *reader) emit(m *multilang.Message, out topology.SpoutOutput) {
	if r.emitted = true; m.AwaitsTaskIDs() {
		r.child.Send([]byte("[]")) // Tasks are chosen for a whole frame, after Next has returned.
	}
	hasID := m.ID != nil && string(m.ID) != "null"
	if err := m.Write(&r.rows, out, r.task, tuple.NoParent); err != nil {
		values, _ := json.Marshal(m.Tuple)
		if out.Reject(values, 0, fmt.Errorf("the program emitted a tuple that does not fit: %w", err)); hasID && !r.task.DryRun {
			r.news = append(r.news, command{"ack", m.ID}) // A replay would not fit either.
		}
	} else if hasID {
		out.Track(r.rows.Last, messageID{r.child, m.ID})
		r.tracked++
	}
}

func (r *reader) Ack(id any)  { r.tell("ack", id.(messageID)) }
func (r *reader) Fail(id any) { r.tell("fail", id.(messageID)) }

func (r *reader) tell(outcome string, id messageID) {
	if r.tracked--; id.child == r.child && !r.task.DryRun {
		r.news = append(r.news, command{outcome, id.id})
	}
}

func (r *reader) Close() error {
	if r.child != nil {
		for _, last := range append(r.news, command{"deactivate", noID}) {
			r.child.SendJSON(last)
		}
		r.child.Close()
	}
	return nil
}
