package graph

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/downspout-go/downspout/internal/guard"
	"github.com/downspout-go/downspout/internal/rows"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// A trip takes replayed letters through bolts without letting their output into the graph, so that no other
// subscriber of those bolts gets it a second time.
type trip struct {
	origin *tuple.Frame // a row for each letter
	fates  []fate       // likewise
	// rows are what the letters have become so far. Each row's parent is the index of its letter.
	rows *tuple.Frame
	// oneRowEach says that the letters set out as messages. If one makes several rows, most were delivered long ago.
	oneRowEach bool
}

// A fate is what has become of a letter. One with the zero fate is still on its way, or a filter has dropped it.
type fate struct {
	unfit    bool // it must go by another way
	kept     bool // it stays a dead letter
	obstacle error
}

// living returns the rows of the letters that are still on their way, as descendants of their messages.
func (t *trip) living() (frame *tuple.Frame, letters []int32) {
	frame = t.rows.Schema().NewFrame()
	for row, letter := range t.rows.Parents() {
		if fate := t.fates[letter]; !fate.unfit && !fate.kept {
			frame.AppendRange(t.rows, row, row+1)
		}
	}
	letters = slices.Clone(frame.Parents())
	frame.Descend(t.origin)
	frame.SetReplayed()
	return frame, letters
}

// pass has a bolt execute the rows, and keeps what it emits on the stream that leads on.
func (t *trip) pass(h hop, next topology.Input) error {
	in, letters := t.living()
	t.rows = next.Schema.NewFrame()
	if in.Len() == 0 {
		return nil
	}
	r := h.node.graph.run
	out := &detour{trip: t, hop: h, leadsOn: next.Stream, made: make([]tally, len(t.fates))}
	done := make(chan error, 1)
	visit := func(executor topology.Executor) {
		done <- out.execute(executor, in, letters)
	}
	if err := put(r.Stopping, h.node.bolts[0].queue, envelope{visit: visit}); err != nil {
		return err
	}
	select {
	case err := <-done:
		out.judge()
		return h.node.Fault(err)
	case <-r.Stopping.Done():
		return r.Stopping.Err()
	}
}

// A detour is the Output of a bolt that a trip passes.
type detour struct {
	trip    *trip
	hop     hop
	leadsOn string
	made    []tally // by letter

	view    *tuple.Frame
	letters []int32 // for each row of view
	frames  map[string]*tuple.Frame
	// untraceable says that the bolt has done something that cannot be followed back to one letter.
	untraceable bool
}

// A tally is what a bolt has made of one letter.
type tally struct {
	rows, rejected int
	reason         error
	elsewhere      string // another stream that got a row
}

// execute runs on the bolt's own goroutine, and takes over the frame. It returns only an error that may pass.
func (d *detour) execute(executor topology.Executor, in *tuple.Frame, letters []int32) error {
	defer in.Release()
	if d.hop.node.bolts[0].holds.count > 0 || rows.WorksAhead(executor) {
		d.untraceable = true // It might finish those tuples in this call.
		return nil
	}
	d.view = d.hop.node.merge(in)
	d.letters = letters
	d.frames = map[string]*tuple.Frame{}
	rowsBefore, madeBefore := d.trip.rows.Len(), slices.Clone(d.made)
	err := guard.Call(func() error {
		if err := executor.Execute(d.hop.node.graph.run.Life, d.view, d); err != nil {
			return err
		}
		d.Flush()
		return nil
	})
	if err == nil || d.untraceable {
		return nil
	}
	if topology.IsTemporary(err) {
		return err
	}
	d.trip.rows.Truncate(rowsBefore)
	d.made = madeBefore
	if in.Len() == 1 {
		d.made[letters[0]].reject(err)
		return nil
	}
	for row := range int32(in.Len()) { // To find the rows that make it fail.
		if err := d.execute(executor, in.Select([]int32{row}), letters[row:row+1]); err != nil {
			return err
		}
	}
	return nil
}

func (t *tally) reject(reason error) {
	t.rejected++
	t.reason = reason
}

// judge decides the letters' fates, once the bolt has seen them all.
func (d *detour) judge() {
	name := d.hop.node.Name
	for letter, made := range d.made {
		switch fate := &d.trip.fates[letter]; {
		case fate.unfit || fate.kept:
		case d.untraceable, d.trip.oneRowEach && made.rows+made.rejected > 1:
			fate.unfit = true
		case made.rejected > 0:
			fate.kept = true
			fate.obstacle = fmt.Errorf("%s rejected it: %w", name, made.reason)
		case made.rows == 0 && made.elsewhere != "":
			fate.kept = true
			fate.obstacle = fmt.Errorf("%s sent it to the stream %q, which does not lead here", name, made.elsewhere)
		}
	}
}

func (d *detour) Input() int              { return d.hop.input }
func (*detour) Sender() int               { return 0 }
func (*detour) Disorder() []time.Duration { return nil }

func (d *detour) Frame(stream string) *tuple.Frame {
	if d.frames[stream] == nil {
		d.frames[stream] = d.hop.node.bolts[0].stream(stream).schema.NewFrame()
	}
	return d.frames[stream]
}

func (d *detour) Flush() []int {
	for stream, frame := range d.frames {
		if err := frame.Validate(); err != nil {
			panic(err)
		}
		isRead := len(d.hop.node.bolts[0].stream(stream).routes) > 0
		for row, parent := range frame.Parents() {
			switch {
			case parent == tuple.NoParent:
				d.untraceable = true
			case stream == d.leadsOn:
				d.keep(frame, row, d.letters[parent])
			case isRead:
				d.made[d.letters[parent]].elsewhere = stream
			}
		}
		frame.Release()
	}
	clear(d.frames)
	return nil
}

func (d *detour) keep(frame *tuple.Frame, row int, letter int32) {
	rows := d.trip.rows
	d.made[letter].rows++
	if d.made[letter].rows > 1 && d.trip.oneRowEach {
		return
	}
	if d.made[letter].rows > 1 && int64(rows.Size(0, rows.Len())) > d.hop.node.graph.run.Budget.Limit()/4 {
		d.made[letter].reject(errors.New("it makes more rows than a replay can hold in memory"))
		return
	}
	rows.AppendRange(frame, row, row+1)
	rows.Parents()[rows.Len()-1] = letter
}

func (d *detour) Reject(rejected tuple.Tuple, reason error) {
	if rejected.Frame() == d.view {
		d.made[d.letters[rejected.Row()]].reject(reason)
	} else if origin, known := rejected.Origin(); known && origin.Frame() == d.trip.origin {
		d.made[origin.Row()].reject(reason)
	} else {
		d.untraceable = true
	}
}

func (d *detour) Direct(string, int)              { d.untraceable = true }
func (d *detour) Anchor(string, ...topology.Held) { d.untraceable = true }

// Hold ends the call, since what the bolt emitted later would go to all of its subscribers.
func (d *detour) Hold(tuple.Tuple) topology.Held {
	d.untraceable = true
	panic(errors.New("a replay cannot pass through a bolt that holds tuples"))
}
