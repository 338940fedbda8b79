package topology

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/downspout-go/downspout/tuple"
)

// Windows says how [ProcessWindows] cuts tuples into windows: by Size, or by Count.
type Windows struct {
	// Size is a window's length in event time. One ends at every Slide since the Unix epoch, or else at every Size.
	Size, Slide time.Duration
	// Lateness is as in [Timing].
	Lateness time.Duration
	// Count is the most tuples in a window, in order of arrival. One ends after every CountSlide tuples, or else
	// after every Count.
	Count, CountSlide int
}

// A Window is the tuples of one window.
type Window[In any] struct {
	// Start is in a window of time, and End is not. A window by count has neither.
	Start, End time.Time
	// Tuples are in order, and never empty. The slice must not be changed, and is valid during the call.
	Tuples []In
}

// ProcessWindows returns a bolt that calls process with the tuples of each window, when it closes. Each key of a Fields
// grouping has windows of its own; with another grouping, each task has. In and Out are as for [Process].
//
// The tuples stay in memory and in the checkpoints until their last window, so prefer window.Bolt where one of its
// aggregates will do. An error makes dead letters of the tuples that are in no later window, unless it is [Temporary].
// When all input has ended, every window closes.
func ProcessWindows[In, Out any](windows Windows, process func(w Window[In], emit func(Out)) error) *Basic {
	timing := Timing{ByArrival: windows.Count > 0, Lateness: windows.Lateness}
	windows.Slide = cmp.Or(windows.Slide, windows.Size)
	windows.CountSlide = cmp.Or(windows.CountSlide, windows.Count)
	bolt := newStructBolt(func(task *Task, s *structs[In, Out]) (TupleExecutor, error) {
		w := &windower[In, Out]{structs: s, Windows: windows, process: process, open: map[string]*openTuples[In]{}}
		if err := w.openState(task); err != nil {
			return nil, err
		}
		if windows.Count > 0 {
			return countWindows[In, Out]{w}, nil
		}
		timed := &timeWindows[In, Out]{windower: w}
		var err error
		timed.timeline, err = openTimeline(task, timing, timed)
		timed.timeline.delay = windows.Size
		timed.timeline.hasWindows = true
		return timed.timeline, err
	})
	bolt.declare = append(bolt.declare, windows.check)
	bolt.goBy(timing)
	return bolt
}

func (w Windows) check(d *Declaration) error {
	byTime := w.Slide > 0 && w.Slide <= w.Size && w.Count == 0 && w.CountSlide == 0
	byCount := w.CountSlide > 0 && w.CountSlide <= w.Count && w.Size == 0 && w.Slide == 0
	if !byTime && !byCount {
		return errors.New("its Windows need either a Size or a Count, and a slide that is no longer than that")
	}
	if slices.ContainsFunc(d.Inputs, isKeyed) && !allKeyed(d.Inputs) {
		return errNoKey
	}
	return nil
}

// A windower is what windows of time and by count share. It holds their tuples, which the engine gives back in
// their order after a restart.
type windower[In, Out any] struct {
	*structs[In, Out]
	Windows
	process func(Window[In], func(Out)) error

	open map[string]*openTuples[In]
	// done has how many of a key's open tuples have been in a window by count. Its layout guards windows of time too.
	done    *State[int64]
	taskKey []byte // nil if the tuples have keys
}

// openTuples are those of one key that a window has yet to take.
type openTuples[In any] struct {
	values []In
	held   []Held
}

func (w *windower[In, Out]) openState(task *Task) (err error) {
	layout := fmt.Sprintf("windows of %s every %s", w.Size, w.Slide)
	if w.Count > 0 {
		layout = fmt.Sprintf("windows of %d tuples every %d", w.Count, w.CountSlide)
	}
	if allKeyed(task.Inputs) {
		layout += fmt.Sprintf(" by %v", task.Inputs[0].Grouping.Fields)
	} else {
		layout = perTask(layout, task)
		if w.taskKey, err = ownKey(task); err != nil {
			return err
		}
	}
	w.done, err = openState[int64](task, "windows", layout)
	return err
}

func (w *windower[In, Out]) keyOf(t tuple.Tuple) []byte {
	if w.taskKey != nil {
		return w.taskKey
	}
	return w.done.Key(t)
}

func (w *windower[In, Out]) add(key []byte, value In, held Held) *openTuples[In] {
	open := w.open[string(key)]
	if open == nil {
		open = new(openTuples[In])
		w.open[string(key)] = open
	}
	open.values = append(open.values, value)
	open.held = append(open.held, held)
	return open
}

// release lets go of a key's first tuples, after a window that ended with err. It reports whether any are left.
func (w *windower[In, Out]) release(key []byte, count int, err error) (left bool) {
	open := w.open[string(key)]
	for _, held := range open.held[:count] {
		if err != nil {
			settleFailed(held, err)
		} else {
			held.Ack()
		}
	}
	open.values = slices.Delete(open.values, 0, count)
	open.held = slices.Delete(open.held, 0, count)
	if len(open.held) == 0 {
		delete(w.open, string(key))
		w.done.Delete(key)
		return false
	}
	return true
}

// call gives the author's function a window. If that fails, what it emitted is taken back.
func (w *windower[In, Out]) call(window Window[In], out *Emitter) error {
	w.out = out
	return out.attempt(nil, func() error { return w.process(window, w.emit) })
}

// timeWindows have one timer for each key, at the end of its next window.
type timeWindows[In, Out any] struct {
	*windower[In, Out]
	timeline *timeline
}

func (w *timeWindows[In, Out]) execute(key []byte, t tuple.Tuple, out *Emitter) (keep bool, err error) {
	in, err := w.read(t, out)
	if err != nil {
		return false, err
	}
	open := w.add(key, *in, out.about)
	if _, isScheduled := w.timeline.schedules.Get(key); !isScheduled {
		w.timeline.add(key, w.firstEnd(w.timeline.now))
	}
	w.keepInOrder(open)
	return true, nil
}

// keepInOrder moves the last tuple to its place. One can be out of order only if Lateness was raised at a restart.
func (*timeWindows[In, Out]) keepInOrder(open *openTuples[In]) {
	for i := len(open.held) - 1; i > 0 && eventTime(open.held[i]) < eventTime(open.held[i-1]); i-- {
		open.held[i], open.held[i-1] = open.held[i-1], open.held[i]
		open.values[i], open.values[i-1] = open.values[i-1], open.values[i]
	}
}

func eventTime(held Held) int64 { return held.Tuple().Time(tuple.TimeField).UnixNano() }

// firstEnd returns the end of the first window that a time is in.
func (w *timeWindows[In, Out]) firstEnd(at int64) int64 {
	slide := int64(w.Slide)
	return at - (at%slide+slide)%slide + slide
}

func (w *timeWindows[In, Out]) fire(key []byte, out *Emitter) error {
	open := w.open[string(key)]
	if open == nil { // Its tuples were tracked, and their spout has not emitted them again.
		return nil
	}
	before := func(at int64) int {
		i, _ := slices.BinarySearchFunc(open.held, at, func(held Held, at int64) int { return cmp.Compare(eventTime(held), at) })
		return i
	}
	end := w.timeline.now
	start := end - int64(w.Size)
	for _, held := range open.held[:before(start)] {
		held.Reject(errors.New("it is late, and its windows have closed while its key has others open"))
	}
	var err error
	if tuples := open.values[before(start):before(end)]; len(tuples) > 0 {
		err = w.call(Window[In]{Start: time.Unix(0, start).UTC(), End: time.Unix(0, end).UTC(), Tuples: tuples}, out)
	}
	if IsTemporary(err) {
		return err
	}
	if w.release(key, before(start+int64(w.Slide)), err) {
		w.timeline.add(key, end+int64(w.Slide))
	}
	return nil
}

func (*timeWindows[In, Out]) expire([]byte) {}

type countWindows[In, Out any] struct{ *windower[In, Out] }

func (w countWindows[In, Out]) Execute(t tuple.Tuple, out *Emitter) error {
	in, err := w.read(t, out)
	if err != nil {
		return err
	}
	key := w.keyOf(t)
	open := w.add(key, *in, out.Hold())
	done, _ := w.done.Get(key)
	if len(open.held)-int(done) < w.CountSlide {
		return nil
	}
	err = w.call(Window[In]{Tuples: open.values}, out)
	if IsTemporary(err) { // This tuple will come again.
		open.values = open.values[:len(open.values)-1]
		open.held = open.held[:len(open.held)-1]
		return err
	}
	kept := min(len(open.held), w.Count-w.CountSlide)
	if w.release(key, len(open.held)-kept, err) {
		*w.done.Update(key) = int64(kept)
	}
	return nil
}

// Finish closes the windows with tuples that no window has had yet.
func (w countWindows[In, Out]) Finish(out *Emitter) error {
	for key, open := range w.open {
		var err error
		if done, _ := w.done.Get([]byte(key)); len(open.held) > int(done) {
			err = w.call(Window[In]{Tuples: open.values}, out)
		}
		if IsTemporary(err) {
			return err
		}
		w.release([]byte(key), len(open.held), err)
	}
	return nil
}
