package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/downspout-go/downspout/internal/checkpoint"
	"github.com/downspout-go/downspout/internal/outage"
	"github.com/downspout-go/downspout/tuple"
)

// serveReplays answers the requests that RequestReplay leaves in the state directory. In between it joins
// small files of dead letters, which must not happen during a replay.
func (e *Engine) serveReplays() {
	tracker := outage.Track(e.log, "replaying dead letters")
	for {
		_ = tracker.Retry(e.stopping, e.replay)
		if e.letters.replaying.Swap(false) {
			e.mayEnd.raise()
		}
		if err := e.joinLetters(); err != nil && e.life.Err() == nil {
			e.log.Warn("small files of dead letters could not be joined", "error", err)
		}
		select {
		case <-time.After(checkpointInterval):
		case <-e.stopping.Done():
			return
		}
	}
}

func (e *Engine) replay() error {
	through, err := e.store.ReplayRequest()
	if err != nil || through == 0 {
		return err
	}
	e.letters.replaying.Store(true)
	if err := e.awaitRetirement(); err != nil { // An earlier attempt may have failed midway.
		return err
	}
	files, err := e.store.LetterFiles(e.manifest.Load())
	if err != nil {
		return err
	}
	files = slices.DeleteFunc(files, func(file checkpoint.LetterFile) bool { return file.First > through })
	if err := e.awaitStreams(files); err != nil {
		return err
	}
	count := 0
	for _, file := range files {
		letters, err := readLetters(e.store, file)
		if errors.Is(err, checkpoint.ErrDamaged) {
			e.log.Error("saved data is damaged, and is skipped", "lost", "some dead letters", "error", err)
		} else if err != nil {
			return err
		}
		if err := e.budget.await(e.stopping, nil); err != nil {
			return err
		}
		if err := e.replayFile(file.ID, letters); err != nil {
			return err
		}
		count += len(letters)
	}
	if err := e.awaitRetirement(); err != nil {
		return err
	}
	e.log.Info("replayed the dead letters", "count", count)
	if again, err := e.store.ReplayRequest(); err != nil || again != through {
		return err
	}
	return e.store.EndReplay()
}

// awaitRetirement returns once a checkpoint has deleted every file that was replayed.
func (e *Engine) awaitRetirement() error {
	for {
		saved := e.letters.saved.wait()
		if e.letters.retiring.Load() == 0 {
			return nil
		}
		e.checkpointDue.raise()
		select {
		case <-saved:
		case <-e.stopping.Done():
			return e.stopping.Err()
		}
	}
}

// replayFile feeds a file's letters back in and retires the file, as one step that no cut can split.
func (e *Engine) replayFile(id uint64, letters []DeadLetter) error {
	e.gate.RLock()
	defer e.gate.RUnlock()
	var kept []DeadLetter
	for len(letters) > 0 {
		first, run := letters[0], 1
		for run < len(letters) && run < tuple.FrameRows && letters[run].travelsWith(first) {
			run++
		}
		var left []DeadLetter
		var err error
		switch n := e.node(first.Component); {
		case n == nil || n.Bolt == nil || first.input == fromOutput || first.input == fromOutbox && n.outbox == nil:
			left = letters[:run]
		case first.input == fromOutbox:
			left = n.outbox.readmit(letters[:run])
		default:
			if left, err = n.refeed(letters[:run]); err != nil {
				return err
			}
		}
		kept, letters = append(kept, left...), letters[run:]
		e.letters.replayed.Add(int64(run))
	}
	e.ledger.Lock()
	defer e.ledger.Unlock()
	for _, letter := range kept {
		letter.again = true
		e.post(letter)
	}
	e.letters.retired = append(e.letters.retired, id)
	e.letters.retiring.Add(1)
	return nil
}

func (l DeadLetter) travelsWith(other DeadLetter) bool {
	return l.Component == other.Component && l.input == other.input && l.Spout == other.Spout && l.Partition == other.Partition
}

// fromReplay is the sender of replayed tuples.
const fromReplay = -1

var replayOrigin = tuple.MustSchema(tuple.Field{Name: tuple.RawField, Type: tuple.String}, tuple.Field{Name: tuple.OffsetField, Type: tuple.Int})

// refeed sends letters' tuples to the bolt, and returns those that do not fit its input as it is now.
func (n *node) refeed(letters []DeadLetter) (left []DeadLetter, err error) {
	input := n.inputFor(letters[0].input)
	origin, frame := replayOrigin.NewFrame(), n.Inputs[input].Schema.NewFrame()
	defer origin.Release()
	for _, letter := range letters {
		t, known := letter.Tuple()
		if !known || letter.noteLack(n.missingField(input, t.Frame().Schema())) || appendByName(frame, t, origin.Len()) != nil {
			left = append(left, letter)
			continue
		}
		origin.Column(0).AppendString(letter.Raw)
		origin.Column(1).AppendInt(letter.Offset)
		origin.EndRow(tuple.NoParent)
	}
	origin.SetSource(tuple.Source{Spout: letters[0].Spout, Partition: letters[0].Partition})
	frame.Descend(origin)
	return left, n.inject(input, 0, parcel{frame: frame, sender: fromReplay})
}

// lackNote ends the reason of a letter whose tuple lacks a field. It is also how the next replay knows that
// the user has been told.
func lackNote(field string) string {
	return fmt.Sprintf("; it lacks the field %q, which was not in use then; replay it again to take what it lacks as null", field)
}

// noteLack adds a missing field, if there is one, to the reason, and reports whether that is news.
func (l *DeadLetter) noteLack(field string) bool {
	if field == "" || strings.HasSuffix(l.Reason, lackNote(field)) {
		return false
	}
	l.Reason += lackNote(field)
	return true
}

// readmit makes new batches of rows that the destination refused.
func (o *outbox) readmit(letters []DeadLetter) (left []DeadLetter) {
	open := openBatch{outbox: o}
	defer open.Seal()
	for _, letter := range letters {
		if t, known := letter.Tuple(); known {
			open.Append(t.Frame(), 0, 1)
			open.batch.replayed = true
		} else {
			left = append(left, letter)
		}
	}
	return left
}
