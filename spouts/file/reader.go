package file

import (
	"bytes"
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
	spout   *Spout
	task    *topology.Task
	ledger  *ledger
	history map[string]int64

	files   []*logFile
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
		spout: spout, task: task, ledger: newLedger(task.Positions),
		closed: make(chan struct{}), buffer: make([]byte, tuple.FrameBytes),
	}
	for _, path := range slices.Compact(pipes) {
		r.pipes = append(r.pipes, &pipe{path: path, lines: newSplitter(task.Log), closed: r.closed})
	}
	return r
}

func (r *reader) endless() bool { return r.spout.Follow && !r.task.Drain }

func (r *reader) Next(ctx context.Context, out topology.SpoutOutput) error {
	switch {
	case len(r.queue) > 0:
		return r.nextOfFile(ctx, out)
	case r.rounds == 0, r.again && !r.endless():
		r.startRound(out)
	case len(r.pipes) > 0:
		if err := r.pipes[0].next(ctx, out); !errors.Is(err, io.EOF) {
			return err
		}
		r.task.SetLag(r.pipes[0].path, topology.Ended)
		r.pipes = r.pipes[1:]
	case r.endless():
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
	return nil
}

func (r *reader) startRound(out topology.SpoutOutput) {
	r.rounds, r.again = r.rounds+1, false
	for _, pipe := range r.pipes {
		r.task.SetLag(pipe.path, topology.Behind)
	}
	r.scan(out)
	if !r.endless() && len(r.pipes) == 0 {
		for _, f := range r.queue {
			r.task.Meter(topology.ProgressGoal).Add(f.info.Size())
		}
	}
}

func (r *reader) nextOfFile(ctx context.Context, out topology.SpoutOutput) error {
	f := r.queue[0]
	err := r.read(f, out)
	if err == nil {
		r.task.Meter(topology.ProgressDone).Store(r.passed + f.cursor.raw.pos)
		return nil
	}
	if errors.Is(err, io.EOF) {
		if err = r.reachEnd(ctx, f, out); err != nil {
			return err
		}
	}
	f.due = false
	if err != nil {
		r.fail(f, err)
	}
	r.queue, r.started, r.unread, r.passed = r.queue[1:], false, nil, r.passed+f.info.Size()
	r.task.Meter(topology.ProgressDone).Store(r.passed)
	if !r.spout.Follow {
		r.task.SetLag(f.path, topology.Ended)
	} else if !errors.Is(err, errRewritten) {
		r.task.SetLag(f.path, topology.CaughtUp)
	}
	return nil
}

// read emits a frame of the file's lines, or returns io.EOF.
func (r *reader) read(f *logFile, out topology.SpoutOutput) error {
	if !r.started {
		if err := r.start(f, out); err != nil {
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
	r.unread = f.cursor.lines.split(r.unread, outputFor(f.path, out))
	r.advance(f, f.cursor.lines.emitted, f.cursor.lines.seen.opening, out)
	return nil
}

// start finds where to go on in a file. It returns io.EOF if there is nothing to read.
func (r *reader) start(f *logFile, out topology.SpoutOutput) error {
	if f.cursor != nil {
		f.cursor.raw.limit, f.cursor.text = f.info.Size(), f.cursor.raw
		return nil
	}
	if err := f.open(); err != nil {
		return err
	}
	if r.isCopy(f, out) {
		return io.EOF
	}
	known, err := f.recognise(r.ledger)
	if err != nil {
		return err
	}
	isNews := known.mark != f.mark && known.mark.size > 0
	f.mark, f.opening = known.mark, known.opening
	if known.whole && isNews && f.beside == "" {
		r.task.Log.Info("skipping a file that was read before", "file", f.path)
	}
	if known.whole || known.mark.size == 0 && r.isHistory(f) {
		return io.EOF
	}
	if err := f.seek(r.task.Log); err != nil {
		return err
	}
	if isNews {
		r.task.Log.Info("skipping the lines of a file that were read before", "file", f.path, "lines", f.cursor.lines.number)
	}
	return nil
}

// isCopy reports whether the file is an unfinished or earlier copy of another that has been read further.
func (r *reader) isCopy(f *logFile, out topology.SpoutOutput) bool {
	start := newFingerprint()
	if err := start.readTo(f.text(), headSize); err != nil && !errors.Is(err, io.EOF) || start.size == 0 {
		return false
	}
	for _, other := range r.files {
		if other == f || other.mark.size <= start.size || !bytes.HasPrefix(other.opening, start.opening) {
			continue
		}
		if whole, is := f.within(other); is {
			if f.mark == (mark{}) {
				r.task.Log.Info("skipping a file that so far repeats the start of another", "file", f.path, "other", other.path)
			}
			// A short one may be a new log that has only its header yet, which is to be read once it grows.
			if whole.size >= headSize {
				f.mark, f.opening = whole, start.opening
				r.ledger.add(whole, out)
			}
			return true
		}
	}
	return false
}

// advance moves a file's mark on. The old mark stays if a copy of the file still ends there.
func (r *reader) advance(f *logFile, to mark, opening []byte, out topology.SpoutOutput) {
	from := f.mark
	if to == from {
		return
	}
	f.mark, f.opening = to, opening
	r.ledger.add(to, out)
	shared := false
	for _, other := range r.files {
		if other.mark == from && from.size > 0 {
			shared, other.cursor = true, nil // Its next lines may be the ones that were just read.
		}
	}
	if !shared {
		r.ledger.remove(from, out)
	}
}

// reachEnd settles a last line that has no line break, and closes the file unless more may come.
func (r *reader) reachEnd(ctx context.Context, f *logFile, out topology.SpoutOutput) error {
	finished := !r.spout.Follow || f.finished() || f.startsWith(gzipMagic)
	if c := f.cursor; finished && c != nil && c.lines.unfinished() {
		if err := outage.Sleep(ctx, min(settleTime, settleTime-time.Since(f.info.ModTime()))); err != nil {
			return err
		}
		if now, err := f.handle.Stat(); err == nil && now.Size() != f.info.Size() {
			r.task.Log.Info("leaving a last line that is still being written", "file", f.path, "line", c.lines.number+1)
		} else {
			c.lines.flush(outputFor(f.path, out))
			r.advance(f, c.lines.emitted, c.lines.seen.opening, out)
		}
	}
	f.complaint = ""
	if finished {
		f.close()
	} else if !f.appendable() {
		f.cursor = nil
	}
	return nil
}

// fail puts a file aside, so that the others are still read.
func (r *reader) fail(f *logFile, err error) {
	f.cursor = nil
	switch {
	case errors.Is(err, errRewritten):
		f.due, r.again = true, true
		return
	case !r.endless():
		r.faults = append(r.faults, fmt.Errorf("%s: %w", f.path, err))
	case f.handle != nil && time.Since(f.info.ModTime()) < time.Second:
		f.due = true // It may be in the middle of being compressed.
	default:
		// A change of permissions does not show as a change of the file.
		if f.due = f.handle == nil; f.complaint != err.Error() {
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
