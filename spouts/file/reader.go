package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/topology"
	"github.com/downspout-go/downspout/tuple"
)

// settleTime is how long a file that is not followed gets to finish its last line.
const settleTime = 300 * time.Millisecond

// A reader works in rounds: it lists the files, and reads each that has changed to its end.
type reader struct {
	catalog
	spout *Spout
	task  *topology.Task

	queue   []*logFile // the rest of this round
	pipes   []*pipe
	closed  chan struct{}
	rounds  int
	again   bool // a file moved during this round, so that another may have been missed
	faults  []error
	passed  int64 // bytes of the files that this round is done with
	started bool  // the first file of the queue is being read
	buffer  []byte
	unread  []byte
}

func newReader(spout *Spout, task *topology.Task, pipes []string) *reader {
	r := &reader{
		catalog: newCatalog(task.Positions, task.Log, spout.Follow),
		spout:   spout, task: task, closed: make(chan struct{}), buffer: make([]byte, tuple.FrameBytes),
	}
	r.patient = spout.Follow && !task.Drain
	for _, path := range slices.Compact(pipes) {
		r.pipes = append(r.pipes, &pipe{path: path, lines: newSplitter(task.Log), closed: r.closed})
	}
	return r
}

func (r *reader) Next(ctx context.Context, out topology.SpoutOutput) error {
	defer r.ledger.save(out)
	switch {
	case len(r.queue) > 0:
	case r.rounds == 0, r.again && !r.patient:
		r.startRound(out)
	case len(r.pipes) > 0:
		if err := r.pipes[0].next(ctx, out); !errors.Is(err, io.EOF) {
			return err
		}
		r.task.SetLag(r.pipes[0].path, topology.Ended)
		r.pipes = r.pipes[1:]
		return nil
	case r.patient:
		if err := outage.Sleep(ctx, pollInterval); err != nil {
			return err
		}
		r.startRound(out)
	case len(r.faults) > 0:
		return errors.Join(r.faults...)
	case r.spout.Follow:
		return topology.ErrDrained
	default:
		return io.EOF
	}
	return r.nextOfRound(ctx, out)
}

func (r *reader) startRound(out topology.SpoutOutput) {
	r.rounds++
	r.again = false
	for _, pipe := range r.pipes {
		r.task.SetLag(pipe.path, topology.Behind)
	}
	r.scan(out)
	if !r.patient && len(r.pipes) == 0 {
		for _, f := range r.queue {
			r.task.Meter(topology.ProgressGoal).Add(f.info.Size())
		}
	}
}

// nextOfRound emits a frame of lines, passing over any number of files that have none, or ends the round.
func (r *reader) nextOfRound(ctx context.Context, out topology.SpoutOutput) error {
	for len(r.queue) > 0 {
		f := r.queue[0]
		err := r.read(f, out)
		if err == nil {
			r.task.Meter(topology.ProgressDone).Store(r.passed + f.cursor.raw.pos)
			return nil
		}
		var flushed bool
		if errors.Is(err, io.EOF) {
			if flushed, err = r.reachEnd(ctx, f, out); err != nil {
				return err
			}
		} else {
			r.fail(f, err)
		}
		r.pass(f, err)
		if len(r.queue) > 0 && (flushed || ctx.Err() != nil) {
			return ctx.Err()
		}
	}
	if !r.again {
		r.settleMissing()
	}
	return nil
}

// pass takes the first file off the queue. Err is why it was not read to its end, if it was not.
func (r *reader) pass(f *logFile, err error) {
	r.queue = r.queue[1:]
	r.started, r.unread = false, nil
	r.passed += f.info.Size()
	r.task.Meter(topology.ProgressDone).Store(r.passed)
	if !r.follow {
		r.task.SetLag(f.path, topology.Ended)
	} else if !errors.Is(err, errRewritten) && !errors.Is(err, errUnsettled) {
		r.task.SetLag(f.path, topology.CaughtUp)
	}
}

// read emits a frame of the file's lines, or returns io.EOF.
func (r *reader) read(f *logFile, out topology.SpoutOutput) error {
	if !r.started {
		if err := r.start(f); err != nil {
			return err
		}
		r.started = true
	}
	if len(r.unread) == 0 {
		n, err := io.ReadFull(f.cursor.text, r.buffer)
		if n == 0 { // Otherwise the error comes again.
			return err
		}
		r.unread = r.buffer[:n]
	}
	r.unread = f.cursor.lines.split(r.unread, outputFor(f.path, f.series(), out))
	r.noteEmitted(f)
	return nil
}

func (r *reader) noteEmitted(f *logFile) {
	if to := f.cursor.lines.emitted; to.size > 0 && (f.record == nil || to.mark != f.record.mark) {
		f.opening = f.cursor.lines.seen.opening
		r.advance(f, to, f.series(), false)
	}
}

// start finds where to go on in a file. It returns io.EOF if there is nothing to read.
func (r *reader) start(f *logFile) error {
	if f.cursor != nil {
		f.resume()
		return nil
	}
	if err := f.open(); err != nil {
		return err
	}
	isFilling := r.isFilling(f)
	if isFilling && f.endOfTextAfter(0) == 0 {
		return io.EOF // It is all padding so far, and looking through that in each round would be costly.
	}
	known := f.record
	more, err := r.recognise(f)
	if err != nil {
		return err
	}
	isNews := f.record != nil && (f.record != known || r.rounds == 1)
	needsCursor := isFilling && f.record != nil && !f.record.is(repeated)
	if !more && !needsCursor {
		if isNews && f.beside == "" {
			r.log.Info("skipping a file that was read before", "file", f.path)
		}
		return io.EOF
	}
	if err := f.seek(r.log); err != nil {
		return err
	}
	if isNews {
		r.log.Info("skipping the lines of a file that were read before", "file", f.path, "lines", f.cursor.lines.number)
	}
	return nil
}

// isFilling reports whether an open file has to be looked into in every round. Writing into its padding changes
// neither its size nor, through a memory map, its time.
func (r *reader) isFilling(f *logFile) bool { return r.follow && !f.rotated && f.isPadded() }

// reachEnd settles a last line that has no line break, and closes the file unless more may come. It reports
// whether it emitted that line.
func (r *reader) reachEnd(ctx context.Context, f *logFile, out topology.SpoutOutput) (flushed bool, err error) {
	isFilling := r.isFilling(f)
	finished := !r.follow || f.compressed || f.finished() && !isFilling
	c := f.cursor
	if finished && c != nil && c.lines.unfinished() {
		if err := outage.Sleep(ctx, min(settleTime, settleTime-time.Since(f.info.ModTime()))); err != nil {
			return false, err
		}
		if now, err := f.handle.Stat(); err == nil && stampChanged(f.info, now) {
			r.log.Info("leaving a last line that is still being written", "file", f.path, "line", c.lines.number+1)
		} else {
			c.lines.flush(outputFor(f.path, f.series(), out))
			r.noteEmitted(f)
			flushed = true
		}
	}
	isAllRead := f.repeats == nil && (c == nil || !c.lines.unfinished())
	r.describe(f, isAllRead && !isFilling && (f.rotated || !f.isPadded()))
	f.complaint = ""
	f.due = isFilling
	if finished {
		f.close()
	} else if c != nil && !f.appendable() {
		f.cursor = nil
	}
	return flushed, nil
}

// fail puts a file aside, so that the others are still read.
func (r *reader) fail(f *logFile, err error) {
	f.cursor = nil
	f.due = false
	switch {
	case errors.Is(err, errUnsettled):
		f.due = true
		return
	case errors.Is(err, errRewritten):
		f.due, r.again = true, true
		return
	case !r.patient:
		r.faults = append(r.faults, fmt.Errorf("%s: %w", f.path, err))
	case f.handle != nil && f.isFresh():
		f.due = true // It may be in the middle of being compressed.
	default:
		// A change of permissions does not show as a change of the file.
		f.due = f.handle == nil
		if f.complaint != err.Error() {
			f.complaint = err.Error()
			r.task.Log.Error("a file cannot be read; it is tried again when it changes", "file", f.path, "error", err)
		}
	}
	f.close()
}

func (r *reader) Close() error {
	close(r.closed)
	for _, f := range r.files {
		f.close()
	}
	return nil
}
